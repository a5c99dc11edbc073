"""JSON lines: one object for each row."""

import io
import json
import re
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ..options import FileOptions
from .readers import InMemoryReader
from .sniffing import MAX_LINE_LENGTH

# Python writes a missing cell as NaN, even among strings. This quote can only be a key's end.
_NAN = re.compile(r'"(?<![\\\s:,\[{]"): ?NaN\b')


class JsonLinesReader(InMemoryReader):
    typed = False  # JSON has no dates, so they come as text.

    def __init__(self, label: str, options: FileOptions, text: IO[str]) -> None:
        data = _NAN.sub('":null', text.read()).encode()
        try:
            table = _read(data, {})
        except pa.ArrowInvalid as error:
            raise ValueError(f"Cannot read {label} as JSON lines. {_explain(data, error)}") from None
        if exact := {name: kind for name in table.column_names if (kind := _exact_type(table[name]))}:
            table = _read(data, exact).select(table.column_names)
        if len(table) == 1 and all(map(pa.types.is_nested, table.schema.types)):
            raise ValueError(f"{label} is one JSON document. Save it as JSON lines: an object for each row.")
        super().__init__(label, options, table)
        self.remarks.append("JSON lines")


def _read(data: bytes, types: dict[str, pa.DataType]) -> pa.Table:
    blocks = pyarrow.json.ReadOptions(block_size=MAX_LINE_LENGTH)
    parsing = pyarrow.json.ParseOptions(explicit_schema=pa.schema(types))
    return pyarrow.json.read_json(pa.py_buffer(data), blocks, parsing)


def _exact_type(column: pa.ChunkedArray) -> pa.DataType | None:
    """Arrow's guess changes two kinds of cell: text that looks like a date, and very long whole numbers."""
    if pa.types.is_timestamp(column.type):
        return pa.string()
    if pa.types.is_floating(column.type) and 2**63 <= (pc.max(pc.abs(column)).as_py() or 0) < 1e38:
        return pa.decimal128(38) if pc.all(pc.equal(column, pc.floor(column))).as_py() else None
    return None


def _explain(data: bytes, error: Exception) -> str:
    """Arrow does not say on which line it failed."""
    for number, line in enumerate(io.BytesIO(data), 1):
        try:
            if line.strip() and not isinstance(json.loads(line), dict):
                return f"Line {number} is not an object."
        except ValueError as syntax_error:
            return f"Line {number} is not JSON: {getattr(syntax_error, 'msg', syntax_error)}."
    return f"{error}. Each key must hold one type, or null."
