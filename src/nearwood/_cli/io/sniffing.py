"""Where the table is in a text file: its separator, any title above it, and its header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from .. import console
from ..options import FileOptions
from .parsing import MISSING, is_value, simplified, tidy

MAX_LINE_LENGTH = 1 << 24
SPACES = " "  # runs of spaces and tabs
PADDING = " \t\r\n,;\0\x1a\ufeff"  # Spreadsheets pad any row with separators, and some programs pad the file.

_NO_SEPARATOR = "\x1f"
_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", SPACES: "space"}
_ALIGNED_FIELD = re.compile(r'"(?:[^"\n]|"")*"(?!\S)|[^ \t\r\n]+')
_MAX_TITLE_ROWS = 30
_ROWS_JUDGED = 200


class Row(NamedTuple):
    line: int  # the first of the file's lines that it covers, from 0
    next_line: int
    cells: list[str]


class TextLayout(NamedTuple):
    separator: str
    names: list[str]
    has_header: bool
    header: list[str]  # as written; empty if a row of data might look the same
    n_fields: int  # on most lines; any beyond the names must be empty
    n_blank_columns: int  # without a name, at the right edge, and empty in the sample
    first_line: int  # of the data
    sample: list[list[str]]  # the first data rows
    remarks: list[str]


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == SPACES:
        lines, separator = ("\t".join(_ALIGNED_FIELD.findall(line)) + "\n" for line in lines), "\t"
    csv.field_size_limit(4 * MAX_LINE_LENGTH)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        yield Row(line, reader.line_num, cells)
        line = reader.line_num


def is_blank(cells: Sequence[str]) -> bool:
    return not any(cell.strip(PADDING) for cell in cells)


def used_width(cells: Sequence[str]) -> int:
    return next((width for width in range(len(cells), 0, -1) if not is_blank([cells[width - 1]])), 0)


def fits(cells: Sequence[str], width: int) -> bool:
    return len(cells) >= width and is_blank(cells[width:])


def find_layout(
    label: str, lines: list[str], options: FileOptions, known: Collection[str], labels: bool
) -> TextLayout:
    """Judge a file by its first lines. `known` are names to expect; `labels` are likely one column."""
    skip = options.skip or 0
    lines = ["\n"] * min(skip, len(lines)) + lines[skip:]
    separator = options.separator_character or _find_separator(lines, labels, known)
    rows = [row._replace(cells=list(map(tidy, row.cells))) for row in _filled_rows(lines, separator)]
    if not rows:
        raise ValueError(f"{label} holds no rows.")
    n_fields, known = _usual_width(rows), set(map(simplified, known))
    n_titles = 0 if options.skip is not None else _count_title_rows(rows, n_fields, known)
    first, body = rows[n_titles], rows[n_titles + 1 :]
    remarks = [f"{_SEPARATORS.get(separator, repr(separator))}-separated"] * (separator != _NO_SEPARATOR)
    remarks += [f"{console.count(n_titles, 'title line')} ignored"] * bool(n_titles)
    if options.header is not False and _lacks_name_of_row_names(first, body, n_fields, known):
        first.cells.insert(0, "row.names")
        remarks.append("row names first, as R writes them")
    width = min(n_fields, len(first.cells))
    if not fits(first.cells, width) or (width < n_fields and not all(fits(row.cells, width) for row in body)):
        raise ValueError(
            f"{label} has {len(first.cells)} field(s) on line {first.line + 1}, but {n_fields} on most "
            f"lines. If that line is a title, use --skip {first.line + 1}; else check it and --separator."
        )
    others = [row for row in body if row.cells != first.cells]
    if len(others) < len(body) and _count_names_over_values(first, others, width):
        body = others  # The header of a second file must not make the first look like data.
    has_header = options.header if options.header is not None else _is_header(first, body, width, known)
    if has_header is None and not labels:
        raise ValueError(
            f"{label} may or may not have a header: line {first.line + 1} starts with {first.cells[0]!r}. "
            "Use --header or --no-header."
        )
    if has_header is False:
        header, first_line, sample = [""] * width, first.line, _sample([first, *body], width)
    else:
        header, first_line, sample = first.cells[:width], first.next_line, _sample(body, width)
        is_doubtful = options.header is None and len(body) > 3
        if is_doubtful and _count_names_over_values(body[0], body[1:], width) > max(width / 3, 1):
            raise ValueError(
                f"{label} has two rows of names or units, on lines {first.line + 1} and {body[0].line + 1}. "
                f"Remove one, or use --skip {first.line + 1} to take the names from the second."
            )
    remarks.append("no header" if has_header is False else "a header")
    names = [f"column{index + 1}" if is_blank([name]) else name for index, name in enumerate(header)]
    n_blank = width - max(map(used_width, [header, *sample]))
    has_header = has_header is not False
    header = header if has_header and width > 1 and not all(map(is_value, filter(None, header))) else []
    return TextLayout(separator, names, has_header, header, n_fields, n_blank, first_line, sample, remarks)


def _filled_rows(lines: list[str], separator: str) -> list[Row]:
    return [row for row in split_rows(lines, separator) if not is_blank(row.cells)]


def _sample(rows: list[Row], width: int) -> list[list[str]]:
    return [row.cells[:width] for row in rows if len(row.cells) >= width]


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def _find_separator(lines: list[str], labels: bool, known: Collection[str]) -> str:
    """The separator that gives rows of one width, and the most numbers. Ties go to the rarer in text."""
    first = next((line for line in lines if line.strip()), "")
    if (labels and not re.search("[,;\t]", first)) or (len(known) == 1 and first.strip() in known):
        return _NO_SEPARATOR
    regularity, last_row, score = {}, {}, {}
    for separator in _SEPARATORS:
        rows = _filled_rows(lines[:_ROWS_JUDGED], separator)
        if rows and (width := _usual_width(rows)) > 1:
            regular = [row.cells for row in rows if len(row.cells) == width]
            cells = [cell.strip() for row in regular[-10:] for cell in row[:_ROWS_JUDGED]]
            n_values = sum(is_value(cell, with_unit=False) and not set(cell) & set(";\t|") for cell in cells)
            regularity[separator], last_row[separator] = len(regular) / len(rows), regular[-1]
            score[separator] = regularity[separator] + n_values / len(cells) / 4
    if SPACES in score and sum("," in cell and is_value(cell) for cell in last_row[SPACES]) < 2:
        score[SPACES] -= 0.1  # Spaces are common inside fields, but not between numbers such as "1,5 2,5".
    # A space or a bar may be inside a field, as in "5 kg,a" and "1,2,well.|917". It leaves "kg,a" unsplit.
    for weak in {SPACES, "|"} & score.keys():
        unsplit = "".join(cell for cell in last_row[weak] if not is_value(cell))
        for other in set(unsplit) & regularity.keys() - {weak, SPACES}:
            as_wide = weak == SPACES or len(last_row[other]) >= len(last_row[weak])
            if as_wide and regularity[other] >= regularity[weak]:
                score[weak] = 0
    return max(score, key=score.__getitem__, default=_NO_SEPARATOR)


def _count_title_rows(rows: list[Row], width: int, known: set[str]) -> int:
    """Short rows count as a title only above a header, so that no data is ever taken for one."""
    used = max(used_width(row.cells[:width]) for row in rows[:_ROWS_JUDGED])
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if used <= len(row.cells) and used_width(row.cells) <= width and sum(map(bool, row.cells)) > used / 2:
            return index if index and _is_header(row, rows[index + 1 :], width, known) else 0
        if _lacks_name_of_row_names(row, rows[index + 1 :], width, known):
            return index
    return 0


def _lacks_name_of_row_names(first: Row, body: list[Row], width: int, known: set[str]) -> bool:
    """R's header is one name short: the first column, which differs in every row, has none."""
    if len(first.cells) != width - 1 or width < 3 or all(fits(row.cells, width - 1) for row in body):
        return False
    row_names = {row.cells[0] for row in body}
    if len(row_names) < len(body) or all(is_value(name) and not name.isdigit() for name in row_names):
        return False
    if _count_names_over_values(body[0], body[1:], width):  # That is the header, and this a title.
        return False
    return bool(_is_header(first._replace(cells=["", *first.cells]), body, width, known))


def _columns_below(first: Row, body: list[Row], width: int) -> Iterator[tuple[str, list[str]]]:
    sample = _sample(body, width)
    for index, top in enumerate(first.cells[:width]):
        if top not in MISSING:
            yield top, [row[index] for row in sample if row[index] not in MISSING]


def _holds_values(cells: list[str]) -> bool:
    return sum(map(is_value, cells[:20])) > 0.7 * len(cells[:20])


def _count_names_over_values(first: Row, body: list[Row], width: int) -> int:
    columns = _columns_below(first, body, width)
    return sum(not is_value(top) and top not in cells and _holds_values(cells) for top, cells in columns)


def _is_header(first: Row, body: list[Row], width: int, known: set[str]) -> bool | None:
    """True for names, False for data, None where the file does not show which."""
    columns = list(_columns_below(first, body, width))
    if any(simplified(top) in known and top not in cells and not is_value(top) for top, cells in columns):
        return True
    numbered = sum(top == str(index) for index, (top, _) in enumerate(columns))
    if numbered >= max(len(columns) - 1, 2) and (numbered > 4 or columns[-1][0] not in columns[-1][1]):
        # pandas numbers the columns that have no names, but a short row of data can count up too.
        if numbered > 4 or not is_value(columns[-1][0]):
            return True
        if numbered == len(columns):
            return None
    names = _count_names_over_values(first, body, width)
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
