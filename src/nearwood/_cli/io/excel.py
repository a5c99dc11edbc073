"""A sheet of a workbook. Like a CSV file it may have a title, totals and numbers typed as text."""

import csv
import dataclasses
import io
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from .. import console
from ..options import FileOptions
from .csv import CsvReader
from .parsing import simplified

Rows = list[list[Any]]

_ROWS_SEARCHED = 50


def open_sheet(
    label: str, options: FileOptions, file: IO[bytes], known: Collection[str], labels: bool
) -> CsvReader:
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
        name, rows = _choose_sheet(workbook, _candidates(label, workbook, options.sheet), known)
    except CalamineError as error:
        raise ValueError(f"{label} is not a workbook that can be read ({error}). Save it as CSV.") from None
    decimal = options.decimal or "."
    text = io.StringIO(newline="")
    csv.writer(text).writerows([_as_text(cell, decimal) for cell in row] for row in rows)
    text.seek(0)
    reader = CsvReader(label, dataclasses.replace(options, separator=","), text, 0, known, labels)
    if any(isinstance(cell, float) and cell % 1 for row in rows for cell in row):
        reader.parse_options.decimal = decimal
    reader.parse_options.expects_point = False  # Otherwise, 1.234 is text that someone typed.
    n_sheets = len(workbook.sheet_names)
    reader.remarks[0] = f"sheet {name!r}" + f" of {n_sheets}, which --sheet chooses from" * (n_sheets > 1)
    return reader


def _candidates(label: str, workbook: CalamineWorkbook, wanted: str | None) -> list[str]:
    """The sheet of that name or number, or else all the visible ones."""
    names = workbook.sheet_names
    if wanted is None:
        sheets = workbook.sheets_metadata
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or names
    choices = {str(number): name for number, name in enumerate(names, 1)}
    choices |= {name.casefold(): name for name in names}
    if wanted.casefold() not in choices:
        raise ValueError(f"{label} has no sheet {wanted!r}. It has {console.listing(names)}.")
    return [choices[wanted.casefold()]]


def _choose_sheet(workbook: CalamineWorkbook, names: list[str], known: Collection[str]) -> tuple[str, Rows]:
    """The first sheet that has a column of a `known` name, or else the first that holds anything."""
    wanted, first = set(map(simplified, known)), None
    for name in names:
        rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        if not rows:
            continue
        top = {simplified(str(cell)) for row in rows[:_ROWS_SEARCHED] for cell in row}
        if not wanted or wanted & top:
            return name, rows
        first = first or (name, rows)
    return first or (names[0], [])


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return cell.isoformat() if isinstance(cell, datetime) else str(cell)
