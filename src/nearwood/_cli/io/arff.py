"""Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any

import arff
import pyarrow as pa

from ..options import FileOptions
from .readers import InMemoryReader

_DECLARATION = re.compile(r"""\s*@attribute\s+("[^"]*"|'[^']*'|[^\s{]+)\s*(\{.*\}|.*?)\s*(?:%.*)?$""", re.I)
_NUMERIC = ("numeric", "real", "integer")
_DEFAULT_DATES = "yyyy-MM-dd'T'HH:mm:ss"
_JAVA_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "dd": "%d", "HH": "%H"}
_JAVA_DATE_FIELDS |= {"mm": "%M", "ss": "%S", "SSS": "%f", "'": ""}


class ArffReader(InMemoryReader):
    def __init__(self, label: str, options: FileOptions, text: IO[str]) -> None:
        date_formats: list[str | None] = []
        try:
            content = arff.load(_with_plain_declarations(text, date_formats))
            attributes = content["attributes"]
            cells = list(zip(*content["data"], strict=True)) or [()] * len(attributes)
            columns = list(map(_column, cells, attributes, date_formats))
        except UnicodeError:
            raise
        except (arff.ArffException, ValueError) as error:
            raise ValueError(f"Cannot read {label} as ARFF: {error}") from None
        super().__init__(label, options, pa.table(columns, [name for name, _ in attributes]))
        self.remarks.append("ARFF")


def _with_plain_declarations(lines: IO[str], date_formats: list[str | None]) -> Iterator[str]:
    """The lines, with each attribute declared as the library needs, and its date format noted.

    The library has no dates, and would cut the fraction off an `integer`, which to Weka is any number.
    """
    for line in lines:
        if declared := _DECLARATION.match(line.rstrip()):
            name, kind = declared.groups()
            is_date = kind.lower().startswith("date")
            written = re.sub(r"""^(["'])(.*)\1$""", r"\2", kind[len("date") :].strip()).replace("\\", "")
            date_formats.append((written or _DEFAULT_DATES) if is_date else None)
            kind = "string" if is_date else "numeric" if kind.lower().startswith(_NUMERIC) else kind
            line = f"@attribute {name} {kind}"
        yield re.sub(r"^\s*(@relation)\b.*", r"\1 table", line, flags=re.I)


def _column(cells: tuple[Any, ...], attribute: tuple[str, Any], date_format: str | None) -> pa.Array:
    if date_format:
        pattern = re.sub("|".join(_JAVA_DATE_FIELDS), lambda field: _JAVA_DATE_FIELDS[field[0]], date_format)
        return pa.array([cell and datetime.strptime(cell, pattern) for cell in cells], pa.timestamp("us"))
    return pa.array(cells, pa.float64() if attribute[1] == "NUMERIC" else pa.string())
