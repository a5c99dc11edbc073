"""CSV and its relatives, read once, in blocks of whole rows, with every cell as text."""

import functools
import io
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..._runtime import thread_count
from .. import console
from ..options import FileOptions
from .parsing import MISSING, decimal_mark, tidy
from .prefetch import map_ahead
from .readers import Batch, TableReader
from .sniffing import MAX_LINE_LENGTH, PADDING, SPACES, find_layout, fits, is_blank, split_rows, used_width

Cells = list[pa.ChunkedArray]  # the columns of one block

_HEAD_LENGTH, _HEAD_LINES = 1 << 17, 50  # The layout is judged by at least this many characters and lines.
_BLOCK_LENGTH = 1 << 22
_MIN_BLOCK_LENGTH_PER_COLUMN = 2000  # Each column of each block costs some calls, however few its rows.
_TOTALS = re.compile(r'[\s,;|"]*((grand )?totals?|sum|summe|合计|总计):?"?(\s*[,;\t|]|\s\s)', re.I)
_QUOTED = '"[^"]*(?:""[^"]*)*"'
_END_OF_FIELD = "\x1f"  # ASCII's unit separator


class CsvReader(TableReader):
    typed = False

    def __init__(
        self, label: str, options: FileOptions, text: IO[str], size: int, known: Collection[str], labels: bool
    ) -> None:
        """`text` keeps its line ends, and `size` is its length if known. See `find_layout` for the rest."""
        self.label, self._text, self._footer = label, text, options.footer
        head = [self._read_line().removeprefix("\ufeff")]
        length = 0
        while head[-1] and (length < _HEAD_LENGTH or len(head) < (options.skip or 0) + _HEAD_LINES):
            head.append(self._read_line())
            length += len(head[-1]) * (len(head) > (options.skip or 0))
        lines = head if head[-1] else head[: _end_of_data(head, options.footer or 0)]
        self._layout = layout = find_layout(label, lines, options, known, labels)
        super().__init__(label, options, layout.names)
        self.has_header, self.remarks = layout.has_header, layout.remarks
        self.n_blank_columns = layout.n_blank_columns
        self._head = "".join(head[layout.first_line :])
        self._n_empty_rows = 0
        self._n_rows = size * len(head) // max(length, 1)
        self._null_words = sorted(self.parse_options.missing.intersection(MISSING))
        self.parse_options.expects_point = layout.separator != ";"
        self.parse_options.decimal = options.decimal or decimal_mark(set().union(*layout.sample))
        self.remarks += ["decimal commas"] * (self.parse_options.decimal == ",")

    def n_rows(self) -> int:
        return self._n_rows

    def quotes(self, word: str) -> bool:
        return f'"{word}"' in self._head

    def batches(self, names: Sequence[str], verbatim: Sequence[str] = ()) -> Iterator[Batch]:
        position = {name: index for index, name in enumerate(self.names)}
        parse = functools.partial(self._cells, [position[name] for name in verbatim])
        for cells, as_written, n_empty_rows in map_ahead(parse, self._blocks(), thread_count(None)):
            self._n_empty_rows += n_empty_rows
            while self.n_blank_columns and _holds_text(cells[-self.n_blank_columns :]):
                self.n_blank_columns -= 1
            if len(cells[0]):
                columns = {name: cells[position[name]] for name in names}
                yield Batch(columns, {name: as_written[position[name]] for name in verbatim})
        if self._n_empty_rows:
            self.remarks.append(f"{console.count(self._n_empty_rows, 'empty row')} ignored")

    def _read_line(self) -> str:
        if len(line := self._text.readline(MAX_LINE_LENGTH)) == MAX_LINE_LENGTH:
            raise ValueError(
                f"{self.label} has a line that is too long: the limit is {len(line):,} characters."
            )
        return line

    def _blocks(self) -> Iterator[tuple[int, str]]:
        """Runs of whole rows, each with the number of lines before it."""
        n_lines, text, is_last = self._layout.first_line, self._head, False
        length = max(_BLOCK_LENGTH, _MIN_BLOCK_LENGTH_PER_COLUMN * len(self.names))
        while not is_last:
            following = self._text.read(length) + self._read_line()
            if is_last := len(following) < length:
                text = self._without_footer(text + following)
            if end := _end_of_rows(text, self._layout.separator):
                yield n_lines, text[:end]
            n_lines += text.count("\n", 0, end)
            if "\r" in text:
                n_lines += text.count("\r", 0, end) - text.count("\r\n", 0, end)
            if end < len(text) and (is_last or len(text) - end > MAX_LINE_LENGTH):
                raise ValueError(
                    f"Line {n_lines + 1} of {self.label} has a quote that does not end its field. Inside "
                    f'quotes, write "". No row may be longer than {MAX_LINE_LENGTH:,} characters.'
                )
            text = text[end:] + following

    def _without_footer(self, text: str) -> str:
        lines = list(io.StringIO(text, newline=""))
        end = _end_of_data(lines, self._footer or 0)
        totals = self._footer is None and end > 1 and _TOTALS.match(lines[end - 1])
        if totals and not any(map(_TOTALS.match, lines[: end - 1])):
            raise ValueError(
                f"The last line of {self.label} starts with {totals[1]!r}, like a row of totals. "
                "Use --footer 1 to ignore it, or --footer 0 if it is data."
            )
        self._n_empty_rows += sum(self._layout.separator in line and is_blank([line]) for line in lines[end:])
        return "".join(lines[:end]).rstrip("\r\n") + "\n" * bool(end)

    def _cells(self, verbatim: list[int], block: tuple[int, str]) -> tuple[Cells, Cells, int]:
        """A block's columns, the same with the `verbatim` ones as written, and its number of empty rows."""
        n_lines, text = block
        layout, width = self._layout, len(self.names)
        try:
            cells, n_skipped = _parse(text, layout.separator, layout.n_fields, self._null_words)
        except pa.ArrowInvalid:
            self._refuse_bad_row(n_lines, text)
            raise
        if _holds_text(cells[width:]) or len(_rows_of(layout.header, cells)):
            self._refuse_bad_row(n_lines, text)
        empty_row = [""] * width if width > 1 else []
        as_written = cells
        if any(cells[index].null_count for index in verbatim) or len(_rows_of(empty_row, cells)):
            as_written, _ = _parse(text, layout.separator, layout.n_fields, [])  # A row of NAs is not empty.
        if len(empty := _rows_of(empty_row, as_written)):
            kept = np.delete(np.arange(len(cells[0])), empty)
            cells, as_written = ([column.take(kept) for column in part] for part in (cells, as_written))
        return cells[:width], as_written[:width], n_skipped + len(empty)

    def _refuse_bad_row(self, n_lines: int, text: str) -> None:
        """Arrow does not count lines, so the row is looked for again."""
        width, n_fields = len(self.names), self._layout.n_fields
        for line, _, cells in split_rows(io.StringIO(text, newline=""), self._layout.separator):
            place = f"Line {n_lines + line + 1} of {self.label}"
            if self._layout.header and list(map(tidy, cells[:width])) == self._layout.header:
                raise ValueError(f"{place} repeats the header, as where files were joined. Remove it.")
            if not is_blank(cells) and not (len(cells) == n_fields and fits(cells, width)):
                raise ValueError(
                    f"{place} has {console.count(len(cells), 'field')}, but the table has "
                    f"{width if len(cells) == n_fields else n_fields}. Mend it (a value that holds the "
                    "separator needs quotes), or use --footer for closing lines."
                )


def _parse(text: str, separator: str, n_fields: int, null_words: list[str]) -> tuple[Cells, int]:
    """Rows as columns of text, and how many short empty rows were skipped. A quoted word is never null."""
    whole, delimiter, n_columns = pa.array([text], pa.large_string()), separator, n_fields
    if substitution := _plain_separators(text, separator):
        whole = pc.replace_substring_regex(whole, *substitution)
        delimiter, n_columns = _END_OF_FIELD, n_fields + 1
    data, names = whole[0].as_buffer(), list(map(str, range(n_columns)))
    skipped = []

    def skip_if_empty(row: pyarrow.csv.InvalidRow) -> str:
        skipped.append(row.number)
        return "error" if row.text.strip(f'{PADDING}"{delimiter}') else "skip"

    reading = pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
    parsing = pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
    parsing.ignore_empty_lines, parsing.invalid_row_handler = n_fields > 1, skip_if_empty
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    as_text.null_values, as_text.strings_can_be_null = null_words, True
    as_text.quoted_strings_can_be_null = False
    return pyarrow.csv.read_csv(data, reading, parsing, as_text).columns[:n_fields], len(skipped)


def _plain_separators(text: str, separator: str) -> tuple[str, str] | None:
    """Arrow needs one byte between fields. If there are more, a substitution that ends each with one.

    Each match is one whole field, so nothing inside a cell can change: `a, "b, c"` becomes `a|"b, c"|`.
    """
    if separator == SPACES:
        return rf"[ \t]*({_QUOTED}|[^ \t\r\n]+)[ \t]*", rf"\1{_END_OF_FIELD}"
    mark = re.escape(separator)
    if not separator.isascii() or (
        '"' in text and not _matches(f"^{_rows_pattern(separator, _QUOTED)}$", text)
    ):
        return rf"(?: *({_QUOTED}) *|([^{mark}\r\n]*))(?:{mark}|([\r\n]+))", rf"\1\2{_END_OF_FIELD}\3"
    return None


def _end_of_data(lines: list[str], footer: int) -> int:
    """How many lines are left without the footer, and without the blank lines around it."""
    filled = (end for end in range(len(lines), 0, -1) if not is_blank([lines[end - 1]]))
    return next(itertools.islice(filled, footer, None), 0)


def _rows_pattern(separator: str, quoted: str) -> str:
    """A regular expression for any number of rows, given one for a field in quotes."""
    marks, indent = (r" \t", "") if separator == SPACES else (re.escape(separator), " *")
    field = rf'(?:{quoted}|{indent}(?:[^ "{marks}\r\n][^{marks}\r\n]*)?)'
    return rf"(?:{field}(?:[{marks}]{field})*[\r\n])*"


def _end_of_rows(text: str, separator: str) -> int:
    """Where the last row ends whose quotes are all closed. Arrow would read on past a stray quote."""
    rows = _rows_pattern(separator, _QUOTED if separator == SPACES else f" *{_QUOTED} *")
    if '"' not in text or _matches(f"^{rows}$", text):
        return len(text)
    return re.match(rows, text).end()  # type: ignore[union-attr]


def _matches(pattern: str, text: str) -> bool:
    """`re.search`, but many times faster, and without holding up other threads."""
    return bool(pc.match_substring_regex(text, pattern).as_py())


def _rows_of(words: list[str], cells: Cells) -> np.ndarray:
    """The rows that hold these words, where null counts as "". No words match no rows."""
    rows = np.arange(len(cells[0]) if words else 0)
    for word, column in zip(words, cells, strict=False):
        if not len(rows):
            break
        rows = rows[pc.equal(pc.utf8_trim(column.take(rows), PADDING), word).fill_null(not word).to_numpy()]
    return rows


def _holds_text(columns: Cells) -> bool:
    return any(used_width(column.unique().drop_null().to_pylist()) for column in columns)
