"""CSV and its relatives."""

import contextlib
import gzip
import io
import re
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import duckdb

from .. import console
from ..options import FileOptions
from . import parsing
from .readers import Raw, Sheet, batch_rows, path_literal, quoted
from .sniffing import NAMES, NO_SEPARATOR, SPACES, find_layout, fits, rows_of, tab_separated

_SAMPLE_CHARACTERS = 1 << 17
_BLOCK_CHARACTERS = 1 << 17
_TAIL_BYTES = 1 << 22
_TOTAL = re.compile(r'[\s,;|"]*((grand )?totals?|sum|summe|合计|总计):?"?(\s*[,;\t|]|\s\s)', re.I)


class TextSheet(Sheet):
    """Delimited text. Python decodes it into a plain UTF-8 copy of the data rows, which DuckDB reads."""

    typed = False

    def __init__(
        self,
        data: str,
        database: duckdb.DuckDBPyConnection,
        options: FileOptions,
        scratch: Path,
        known: Collection[str],
        labels: bool,
    ) -> None:
        super().__init__(data, database, options)
        self._copy = scratch / "rows.csv"
        # DuckDB compares every cell with every word for "missing". A first letter rules most of them out.
        self._absent = {word[0] for word in self.notation.missing if word}
        try:
            with _open_text(data, options.encoding) as text:
                head = _head(text, options)
                ended = not head[-1]
                judged = (
                    "".join(head).rstrip().split("\n")[: -options.footer]
                    if ended and options.footer
                    else None
                )
                try:
                    lines = head if judged is None else [line + "\n" for line in judged]
                    self._layout = find_layout(lines, options, known, labels)
                except ValueError as error:
                    raise ValueError(f"{self.label} {error}") from None
                self._write_copy("".join(head[self._layout.first_line :]), text)
        except UnicodeError:
            raise ValueError(
                f"{self.label} is not {options.encoding or 'UTF-8'} text. Name its encoding with --encoding, "
                "such as cp1252, gbk, shift_jis or utf-16."
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{self.label} is not a whole gzip file: {error}.") from None
        self._cut_footer(options.footer)
        self._name_columns()
        self._judge_numbers()

    def _write_copy(self, block: str, rest: IO[str]) -> None:
        separator, n_empty = self._layout.separator, 0
        empty_row = re.compile(rf"\n[ \t,{re.escape(separator)}]+(?=\n)")
        with self._copy.open("wb") as copy:
            while block := block + rest.read(_BLOCK_CHARACTERS) + rest.readline():
                block, emptied = empty_row.subn("\n", "\n" + block.removesuffix("\n") + "\n")
                n_empty += emptied
                if separator == SPACES:
                    block = "\n".join(map(tab_separated, block.split("\n")))
                elif '"' in block and '  "' in block:  # DuckDB allows one space before a quote.
                    block = re.sub(rf'([\n{re.escape(separator)}]) +"', r'\1"', block)
                self._absent = {initial for initial in self._absent if initial not in block}
                copy.write(block[1:].encode())
                block = ""
        if n_empty and self._layout.width > 1:
            self.remarks.append(f"{console.count(n_empty, 'empty row')} ignored")

    def _cut_footer(self, footer: int | None) -> None:
        with self._copy.open("r+b") as copy:
            start = copy.seek(max(copy.seek(0, io.SEEK_END) - _TAIL_BYTES, 0))
            tail = copy.read().rstrip(b"\n")
            for _ in range(footer or 0):
                tail = tail.rpartition(b"\n")[0].rstrip(b"\n")
            copy.truncate(start + len(tail))
        if not (start or tail):
            raise ValueError(f"{self.label} has no data rows.")
        *before, last = tail[-_SAMPLE_CHARACTERS:].decode(errors="replace").split("\n")
        if footer is None and before and (total := _TOTAL.match(last)) and not any(map(_TOTAL.match, before)):
            raise ValueError(
                f"The last line of {self.label} starts with {total[1]!r}, like a row of totals. "
                "Use --footer 1 to ignore it, or --footer 0 if it is data."
            )

    def _name_columns(self) -> None:
        layout = self._layout
        self.has_header = layout.header is not None
        given = [name if name.strip(",") else "" for name in layout.header or [""] * layout.width]
        self.all_names = [name or f"column{index + 1}" for index, name in enumerate(given)]
        if repeated := [name for name, times in Counter(self.all_names).items() if times > 1]:
            raise ValueError(
                f"{self.label} has more than one column named {console.listing(repeated)}. Rename one."
            )
        while (
            len(given) > 1
            and not given[-1]
            and not any(row[len(given) - 1].strip(",") for row in layout.sample)
        ):
            given.pop()
        self.names = self.all_names[: len(given)]
        found = ["a header" if self.has_header else f"no header, so the last is column{len(given)}"]
        if layout.separator != NO_SEPARATOR:
            found.insert(0, f"{NAMES.get(layout.separator, repr(layout.separator))}-separated")
        if layout.title:
            found.append(f"{console.count(len(layout.title), 'title line')} ignored")
        if len(given) < layout.width:
            found.append(f"{console.count(layout.width - len(given), 'empty column')} ignored")
        self.remarks[:0] = found

    def n_rows(self) -> int:
        sample = self._layout.sample
        characters = sum(len(cell) + 1 for row in sample for cell in row)
        return self._copy.stat().st_size * len(sample) // max(characters, 1)

    def rename(self, names: Sequence[str]) -> None:
        """Name the first columns of a file that has no header."""
        self.names, self.all_names = list(names), [*names, *self.all_names[len(names) :]]

    def _judge_numbers(self) -> None:
        """Find the decimal mark, and the columns that DuckDB may be able to read as numbers by itself."""
        notation = self.notation
        seen = [set(column) - notation.missing for column in zip(*self._layout.sample, strict=True)]
        if notation.decimal is None:
            marked = {word for column in seen for word in column if re.fullmatch(r"\W?[\d ]*[.,]\d.*", word)}
            notation.decimal = parsing.decimal_mark(marked)
            doubtful = "[.,]" if self._layout.separator == ";" else ","
            if notation.decimal is None and not any(re.search(doubtful, word) for word in marked):
                notation.decimal = "."
        if notation.decimal == ",":
            self.remarks.append("decimal commas")
        fraction = rf"(\{notation.decimal}\d+)?([eE][+-]?\d+)?" if notation.decimal else ""
        plain, small = re.compile(rf"-?(0|[1-9]\d*){fraction}"), re.compile(r"-?\d{1,4}")
        self._numeric = {i for i, column in enumerate(seen) if column and all(map(plain.fullmatch, column))}
        self._small = {i for i in self._numeric if all(map(small.fullmatch, seen[i]))}

    def _source(self, numeric: Collection[int]) -> str:
        layout, missing = self._layout, [w for w in self.notation.missing if w[:1] not in self._absent]
        separator = "\t" if layout.separator == SPACES else layout.separator
        types = {f"c{i}": "DOUBLE" if i in numeric else "VARCHAR" for i in range(layout.width)}
        nulls = [pad + word for word in missing for pad in ("", " ") if not {separator, '"'} & set(word)]
        settings = f"columns = {types}, delim = {quoted(separator)}"
        settings += f", nullstr = [{', '.join(map(quoted, nulls))}]"
        if texts := [name for name, kind in types.items() if kind == "VARCHAR"]:
            settings += f", force_not_null = {texts}"
        if self.notation.decimal == "," != separator:
            settings += ", decimal_separator = ','"
        return f"""read_csv({path_literal(self._copy)}, auto_detect = false, header = false,
            quote = '"', escape = '"', hive_partitioning = false, buffer_size = {1 << 23}, {settings})"""

    def _parse(self, names: Sequence[str], as_text: Collection[str], use: Callable[[str], Any]) -> Any:
        """Run `use(query)`, with as many columns read as numbers as the whole file allows."""
        position = {name: index for index, name in enumerate(self.all_names)}
        wanted = [position[name] for name in names]
        numeric = self._numeric.intersection(position[name] for name in names if name not in as_text)

        def query(numeric: set[int], small: set[int]) -> str:
            # Small whole numbers, the most common kind, leave DuckDB in a quarter of the memory.
            narrow = "if(c{0}::SMALLINT <> c{0}, error('a fraction'), c{0}::SMALLINT)"
            parts = [
                (narrow if i in numeric and i in small else "c{0}").format(i) + f" AS c{i}" for i in wanted
            ]
            return f"SELECT {', '.join(parts)} FROM {self._source(numeric)}"

        try:
            with contextlib.suppress(duckdb.ConversionException, duckdb.InvalidInputException):
                return use(query(numeric, self._small))
            with contextlib.suppress(duckdb.ConversionException):
                return use(query(self._numeric_throughout(numeric), set()))
            return use(query(set(), set()))
        except duckdb.InvalidInputException:
            self._explain_bad_row()
            raise

    def _numeric_throughout(self, numeric: set[int]) -> set[int]:
        if not numeric:
            return numeric
        missing = ", ".join(map(quoted, self.notation.missing))
        cell = "translate(c{0}, ',.', '.x')" if self.notation.decimal == "," else "c{0}"
        tests = [
            f"bool_and(try_cast({cell.format(i)} AS DOUBLE) IS NOT NULL OR c{i} IN ({missing}))"
            for i in numeric
        ]
        (passed,) = self._database.sql(f"SELECT {', '.join(tests)} FROM {self._source(())}").fetchall()
        return {index for index, holds in zip(numeric, passed, strict=True) if holds}

    def _explain_bad_row(self) -> None:
        layout = self._layout
        with self._copy.open(encoding="utf-8") as copy:
            for line, cells in rows_of(copy, "\t" if layout.separator == SPACES else layout.separator, True):
                where = f"Line {layout.first_line + line + 1} of {self.label}"
                if not cells:
                    raise ValueError(
                        f'{where} has a quote that does not end its field. Inside quotes, write "".'
                    )
                if not fits(cells, layout.width):
                    raise ValueError(
                        f"{where} has {console.count(len(cells), 'field')}, but the table has "
                        f"{layout.width}. Mend it (a value that holds the separator needs quotes), or use "
                        "--footer for closing lines."
                    )

    def read(self, names: Sequence[str], as_text: Collection[str], meanwhile: Callable[[], object]) -> Raw:
        raw: Raw = self._parse(names, as_text, lambda query: self._fetch(query, names, meanwhile))
        return raw

    def batches(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[Raw]:
        # Several threads would hold back any number of rows to keep them in order.
        self._database.execute("SET threads = 1")
        size = batch_rows(len(names), self._copy.stat().st_size // max(self.n_rows(), 1))
        # Parsing the whole file first finds a bad line before any output, and Parquet can be read in parts.
        parsed = self._copy.with_suffix(".parquet")
        how = f"(FORMAT parquet, ROW_GROUP_SIZE {size})"
        self._parse(
            names, as_text, lambda q: self._database.execute(f"COPY ({q}) TO {quoted(str(parsed))} {how}")
        )
        self._copy.unlink()
        yield from self._parquet_batches(
            parsed, ", ".join(f"#{i + 1}" for i in range(len(names))), names, size
        )


def _open_text(data: str, encoding: str | None) -> IO[str]:
    suffix = Path(data).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".zip"):
        raise ValueError(f"{data} is not text or Parquet. Save or unpack the table as CSV first.")
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not an encoding that Python knows.") from None
    if data == "-":
        return io.TextIOWrapper(sys.stdin.buffer, encoding or "utf-8-sig")
    return (gzip.open if suffix == ".gz" else open)(data, "rt", encoding=encoding or "utf-8-sig")  # type: ignore[operator]


def _head(text: IO[str], options: FileOptions) -> list[str]:
    """Enough lines to judge the file by. The last is empty if the file ends there."""
    lines = [text.readline().removeprefix("\ufeff")]
    size, skip = 0, options.skip or 0
    while lines[-1] and (size < _SAMPLE_CHARACTERS or len(lines) < skip + 50):
        lines.append(text.readline())
        size += len(lines[-1]) * (len(lines) > skip)
    return lines
