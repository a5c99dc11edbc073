"""CSV and its relatives, read once, in blocks of whole rows, with every cell as text."""

import io
import re
from collections.abc import Collection, Iterator, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..._runtime import thread_count
from .. import console
from ..options import FileOptions
from .parsing import MISSING, decimal_mark
from .prefetch import map_ahead
from .readers import Batch, TableReader
from .sniffing import MAX_LINE_LENGTH, SPACES, Layout, find_layout, fits, is_blank, split_rows, used_width

_HEAD_LENGTH, _HEAD_LINES = 1 << 17, 50  # The layout is judged by at least this many characters and lines.
_BLOCK_LENGTH = 1 << 22
_MIN_BLOCK_LENGTH_PER_COLUMN = 2000  # Each column of each block costs some calls, however few its rows.
_TOTALS = re.compile(r'[\s,;|"]*((grand )?totals?|sum|summe|合计|总计):?"?(\s*[,;\t|]|\s\s)', re.I)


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

        def parse(block: tuple[int, str]) -> tuple[list[pa.ChunkedArray], list[pa.ChunkedArray], int]:
            cells, n_empty_rows = self._parse(*block, self._null_words)
            words_lost = cells and any(cells[position[name]].null_count for name in verbatim)
            return cells, self._parse(*block, [])[0] if words_lost else cells, n_empty_rows

        for cells, as_written, n_empty_rows in map_ahead(parse, self._blocks(), thread_count(None)):
            self._n_empty_rows += n_empty_rows
            while self.n_blank_columns and _holds_text(cells[-self.n_blank_columns :]):
                self.n_blank_columns -= 1
            if cells and len(cells[0]):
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
            end = self._end_of_rows(text)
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

    def _end_of_rows(self, text: str) -> int:
        """Where the last row ends whose quotes are all closed."""
        rows = _rows_pattern(self._layout.separator, padding=" *")
        if self._layout.separator == SPACES or '"' not in text or _matches(f"^{rows}$", text.encode()):
            return len(text)
        return re.match(rows, text).end()  # type: ignore[union-attr]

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

    def _parse(self, n_lines: int, text: str, null_words: list[str]) -> tuple[list[pa.ChunkedArray], int]:
        """The block's columns, and how many empty rows it had. A null word in quotes stays text."""
        width, separator, data = len(self.names), self._layout.separator, text.encode()
        n_empty_rows = 0
        if width > 1 and _may_have_empty_rows(data, separator):
            lines, kept = list(io.StringIO(text, newline="")), []
            for row in split_rows(lines, separator):
                n_empty_rows += len(row.cells) > 1 and is_blank(row.cells)
                kept += [] if is_blank(row.cells) else lines[row.line : row.next_line]
            data = "".join(kept).encode()
        columns = _parse_standard(data, self._layout, null_words)
        if columns and not _holds_text(columns[width:]):
            return columns[:width], n_empty_rows
        rows = []
        for line, _, cells in split_rows(io.StringIO(text, newline=""), separator):
            if is_blank(cells) and width > 1:
                continue
            if fits(cells := cells or [""], width):
                rows.append(cells[:width])
            else:
                raise ValueError(
                    f"Line {n_lines + line + 1} of {self.label} has {console.count(len(cells), 'field')}, "
                    f"but the table has {width}. Mend it (a value that holds the separator needs quotes), "
                    "or use --footer for closing lines."
                )
        unquoted = pa.array([word for word in null_words if f'"{word}"' not in text], pa.string())
        columns = [pa.chunked_array([cells], pa.string()) for cells in zip(*rows, strict=True)]
        return [pc.if_else(pc.is_in(cells, unquoted), None, cells) for cells in columns], n_empty_rows


def _end_of_data(lines: list[str], footer: int) -> int:
    """How many lines are left without the footer, and without the blank lines around it."""
    filled = [index for index, line in enumerate(lines) if not is_blank([line])]
    return filled[-footer - 1] + 1 if len(filled) > footer else 0


def _rows_pattern(separator: str, padding: str) -> str:
    """A regular expression for any number of rows. `padding` may stand around a field's quotes."""
    separator = re.escape(separator)
    field = rf'(?:{padding}"[^"]*(?:""[^"]*)*"{padding}| *(?:[^ "{separator}\r\n][^{separator}\r\n]*)?)'
    return rf"(?:{field}(?:{separator}{field})*[\r\n])*"


def _parse_standard(data: bytes, layout: Layout, null_words: list[str]) -> list[pa.ChunkedArray] | None:
    """Arrow is fast, but has no aligned columns, ragged rows, or spaces around quotes."""
    separator, names = layout.separator, list(map(str, range(layout.n_fields)))
    if separator == SPACES or not separator.isascii():
        return None
    if b'"' in data and not _matches(f"^{_rows_pattern(separator, padding='')}$", data):
        return None
    reading = pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, ignore_empty_lines=len(names) > 1
    )
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    as_text.null_values, as_text.strings_can_be_null = null_words, True
    as_text.quoted_strings_can_be_null = False
    try:
        return pyarrow.csv.read_csv(pa.py_buffer(data), reading, parsing, as_text).columns
    except pa.ArrowInvalid:
        return None


def _may_have_empty_rows(data: bytes, separator: str) -> bool:
    """A pattern that starts with one known byte is found far faster than one that starts with a choice."""
    empty_row = rf'[ \t,"{re.escape(separator)}]+[\r\n]'
    return any(_matches(start + empty_row, data) for start in ("^", "\n", "\r"))


def _matches(pattern: str, data: bytes) -> bool:
    """`re.search`, but many times faster, and without holding up other threads."""
    offsets = pa.array([0, len(data)], pa.int64()).buffers()[1]
    uncopied = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])
    return bool(pc.match_substring_regex(uncopied, pattern)[0].as_py())


def _holds_text(columns: Sequence[pa.ChunkedArray]) -> bool:
    return any(used_width(column.unique().drop_null().to_pylist()) for column in columns)
