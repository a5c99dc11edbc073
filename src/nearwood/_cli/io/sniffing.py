"""Where the table is in a text file: its separator, any title above it, and its header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..options import FileOptions
from .parsing import MISSING, is_value, simplified, tidy

SPACES = " "  # runs of spaces and tabs
NO_SEPARATOR = "\x1f"
NAMES = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", SPACES: "space"}

_SPACED_FIELD = re.compile(r'"(?:[^"\n]|"")*"(?!\S)|[^ \t\n]+')
_MOST_TITLE_ROWS = 30
_ROWS_JUDGED = 200


class Row(NamedTuple):
    line: int  # the first of the file's lines that it covers, from 0
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    width: int
    title: list[Row]
    header: list[str] | None
    first_line: int  # of the data
    sample: list[list[str]]  # the first data rows, tidied and as wide as the table


def tab_separated(line: str) -> str:
    """A line of space-aligned fields, with one tab between them."""
    return "\t".join(_SPACED_FIELD.findall(line))


def rows_of(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    """The rows that hold anything."""
    if separator == SPACES:
        lines, separator = (tab_separated(line) + "\n" for line in lines), "\t"
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 0
    try:
        for cells in reader:
            if any(cell.strip().strip(",") for cell in cells):
                yield Row(line, cells)
            line = reader.line_num
    except csv.Error:
        yield Row(line, [])  # A quote that never closes, or a field too long to be a cell.


def used_width(cells: Sequence[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip().strip(",")), default=0)


def fits(cells: Sequence[str], width: int) -> bool:
    return len(cells) == width or used_width(cells) <= width < len(cells)


def find_layout(lines: list[str], options: FileOptions, known: Collection[str], labels: bool) -> Layout:
    """Judge a file by its first lines. `known` are column names that the user or the model expects."""
    skip = options.skip or 0
    lines = ["\n"] * min(skip, len(lines)) + lines[skip:]
    separator = _given_separator(options.separator) or _find_separator(lines, labels, known)
    rows = [Row(line, list(map(tidy, cells))) for line, cells in rows_of(lines, separator) if cells]
    if not rows:
        raise ValueError("holds no rows.")
    width = _usual_width(rows)
    known = {simplified(name) for name in known}
    start = 0 if options.skip is not None else _title_rows(rows, width, known)
    first, body = rows[start], rows[start + 1 :]
    narrower = len(first.cells) < width and all(fits(row.cells, len(first.cells)) for row in body)
    if not (fits(first.cells, width) or narrower):
        raise ValueError(
            f"has {len(first.cells)} field(s) on line {first.line + 1}, but {width} on most lines. "
            f"If that line is a title, use --skip {first.line + 1}; else check it and --separator."
        )
    width = min(width, len(first.cells))
    has_header = options.header if options.header is not None else _is_header(first, body, width, known)
    if has_header is None and not labels:
        raise ValueError(
            f"may or may not have a header: line {first.line + 1} starts with {first.cells[0]!r}. "
            "Use --header or --no-header."
        )
    if has_header is False:
        return Layout(separator, width, rows[:start], None, first.line, _sample(rows[start:], width))
    if (
        len(body) > 3
        and options.header is None
        and _names_over_values(body[0], body[1:], width) > max(width / 3, 1)
    ):
        raise ValueError(
            f"has two rows of names or units, on lines {first.line + 1} and {body[0].line + 1}. "
            f"Remove one, or use --skip {first.line + 1} to take the names from the second."
        )
    after = first.line + 1 + sum(cell.count("\n") for cell in first.cells)
    return Layout(separator, width, rows[:start], first.cells[:width], after, _sample(body, width))


def _sample(rows: list[Row], width: int) -> list[list[str]]:
    return [row.cells[:width] for row in rows if len(row.cells) >= width]


def _given_separator(given: str | None) -> str | None:
    separator = {"\\t": "\t", **{name: mark for mark, name in NAMES.items()}}.get(given or "", given)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"cannot be split by {given!r}. --separator takes one character, 'tab' or 'space'.")
    return separator


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def _find_separator(lines: list[str], labels: bool, known: Collection[str]) -> str:
    """The separator that gives rows of one width, and the most numbers. Ties go to the rarer in text."""
    first = next((line for line in lines if line.strip()), "")
    if (labels and not re.search("[,;\t]", first)) or (len(known) == 1 and first.strip() in known):
        return NO_SEPARATOR
    best, best_score = NO_SEPARATOR, 0.0
    for separator in NAMES:
        rows = list(rows_of(lines[:_ROWS_JUDGED], separator))
        if not rows or (width := _usual_width(rows)) < 2:
            continue
        regular = [row.cells for row in rows if len(row.cells) == width]
        cells = [cell.strip() for row in regular[-10:] for cell in row]
        values = sum(is_value(cell) and not set(cell) & set(";\t|") for cell in cells)
        score = len(regular) / len(rows) + values / len(cells) / 4 - 0.1 * (separator == SPACES)
        if score > best_score:
            best, best_score = separator, score
    return best


def _title_rows(rows: list[Row], width: int, known: set[str]) -> int:
    """Short rows count as a title only above a header, so that no data is ever taken for one."""
    used = max(used_width(row.cells[:width]) for row in rows[:_ROWS_JUDGED])
    for index, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        if used <= len(row.cells) and used_width(row.cells) <= width and sum(map(bool, row.cells)) > used / 2:
            return index if index and _is_header(row, rows[index + 1 :], width, known) else 0
    return 0


def _columns_below(first: Row, body: list[Row], width: int) -> Iterator[tuple[str, list[str]]]:
    sample = _sample(body, width)
    for index, cell in enumerate(first.cells[:width]):
        yield cell, [row[index] for row in sample if row[index] not in MISSING]


def _holds_values(cells: list[str]) -> bool:
    return sum(map(is_value, cells[:20])) > 0.7 * len(cells[:20])


def _names_over_values(first: Row, body: list[Row], width: int) -> int:
    columns = _columns_below(first, body, width)
    return sum(
        top not in MISSING and not is_value(top) and top not in cells and _holds_values(cells)
        for top, cells in columns
    )


def _is_header(first: Row, body: list[Row], width: int, known: set[str]) -> bool | None:
    """True for names, False for data, None where the file does not show which."""
    columns = [(top, cells) for top, cells in _columns_below(first, body, width) if top not in MISSING]
    if any(simplified(top) in known and top not in cells and not is_value(top) for top, cells in columns):
        return True
    numbered = sum(top == str(index) for index, (top, _) in enumerate(columns))
    if numbered >= max(len(columns) - 1, 2) and (numbered > 4 or columns[-1][0] not in columns[-1][1]):
        # pandas numbers the columns that have no names, but a short row of data can count up too.
        if numbered > 4 or not is_value(columns[-1][0]):
            return True
        if numbered == len(columns):
            return None
    names = _names_over_values(first, body, width)
    values = sum(is_value(top) and (not cells or _holds_values(cells)) for top, cells in columns)
    words = [(top, cells) for top, cells in columns if not is_value(top) and not _holds_values(cells)]
    repeated = sum(top in cells for top, cells in words)
    # A word that never returns, in a column whose words all return often, is that column's name.
    names += sum(top not in cells and 0 < 3 * len(set(cells)) <= len(cells) for top, cells in words)
    if not values and not repeated:
        return True if names or body else None
    if 3 * names <= values + repeated:
        return False
    return True if names > values + repeated else None
