"""What the readers of all formats have in common. What the cells mean is decided in `type_inference`."""

import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from .. import console
from ..options import FileOptions
from .parsing import ParseOptions, simplified

Columns = dict[str, pa.ChunkedArray]

_BATCH_CELLS = 1 << 22
_MAX_BATCH_ROWS = 1 << 17
# Saved models know categories of bytes by this spelling.
_BYTE_SPELLING = [chr(b) if 32 <= b < 127 and chr(b) not in "\\'\"" else f"\\x{b:02X}" for b in range(256)]


class Batch(NamedTuple):
    """Some rows of a file."""

    columns: Columns  # as text, numbers, booleans or times; missing cells are null
    verbatim: Columns  # exactly as the file has them


class TableReader:
    """An open file. A format supplies the column names and `_tables`."""

    typed = True  # The file says what each column is, so its text is only ever text.
    has_header = True
    n_blank_columns = 0  # Unnamed columns at the right edge that have been empty so far.
    matrix: Any = None  # The features, if the format holds them as a sparse matrix and not as columns.

    def __init__(self, label: str, options: FileOptions, names: Sequence[str]) -> None:
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise ValueError(
                f"{label} has more than one column named {console.listing(repeated)}. Rename one."
            )
        self.label, self.names = label, list(names)
        self.parse_options = ParseOptions.of(options)
        self.remarks: list[str] = []

    def _tables(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """All rows in order, a bounded number at a time, with at least these columns."""
        raise NotImplementedError

    def n_rows(self) -> int:
        """An estimate, where counting would mean reading the file; 0 if there is none."""
        return 0

    def quotes(self, word: str) -> bool:
        """Whether the file is seen to put this word in quotes where it means the word itself."""
        return False

    def batches(self, names: Sequence[str], verbatim: Sequence[str] = ()) -> Iterator[Batch]:
        for table in self._tables(list(dict.fromkeys([*names, *verbatim]))):
            columns = {name: with_simple_type(table[name], name) for name in names}
            yield Batch(columns, {name: table[name] for name in verbatim})

    def read(self, names: Sequence[str], verbatim: Sequence[str] = ()) -> Batch:
        return self.join(list(self.batches(names, verbatim)))

    def join(self, batches: Sequence[Batch]) -> Batch:
        if not batches:
            raise ValueError(f"{self.label} has no data rows.")
        return Batch(*map(_concatenate, zip(*batches, strict=True)))

    def describe(self, n_rows: int) -> None:
        n_columns = len(self.names) - self.n_blank_columns
        n_columns += 0 if self.matrix is None else self.matrix.shape[1]
        found = [f"{console.count(n_rows, 'row')}, {console.count(n_columns, 'column')}", *self.remarks]
        if self.n_blank_columns:
            found.append(f"{console.count(self.n_blank_columns, 'empty column')} ignored")
        console.note(f"Read {self.label}: {'; '.join(found)}.")

    def rename(self, names: Sequence[str]) -> None:
        """Name the first columns of a file that has no header. The others are blank."""
        self.n_blank_columns = len(self.names) - len(names)
        self.names = [*names, *[""] * self.n_blank_columns]
        vars(self).pop("_names_like", None)

    @cached_property
    def _names_like(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.names:
            found.setdefault(simplified(name), []).append(name)
        return found

    def find(self, name: str) -> str | None:
        """The column of this name, or the only one that differs from it just in case or spacing."""
        alike = self._names_like.get(simplified(name), [])
        return name if name in alike else alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            hint = console.suggestion(name, self.names) or f" It has {console.listing(self.names)}."
            raise ValueError(f"{self.label} has no column {name!r}.{hint}")
        return found

    def require_all(self, lists: Sequence[str] | None) -> list[str]:
        """The columns in comma-separated lists. A name that holds a comma is given on its own."""
        names = [[item] if self.find(item) else item.split(",") for item in lists or ()]
        return list(dict.fromkeys(self.require(name.strip()) for group in names for name in group))


class InMemoryReader(TableReader):
    """A format that its library reads whole."""

    def __init__(self, label: str, options: FileOptions, table: pa.Table) -> None:
        super().__init__(label, options, table.column_names)
        self._table = table

    def _tables(self, names: Sequence[str]) -> Iterator[pa.Table]:
        size = batch_rows(len(names))
        return (self._table.slice(start, size) for start in range(0, len(self._table), size))


def batch_rows(n_columns: int) -> int:
    return min(max(_BATCH_CELLS // max(n_columns, 1), 1024), _MAX_BATCH_ROWS)


def _concatenate(parts: Sequence[Columns]) -> Columns:
    return {
        name: pa.chunked_array([chunk for part in parts for chunk in part[name].chunks], first.type)
        for name, first in parts[0].items()
    }


def with_simple_type(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """The column as `pa.string()`, numbers, booleans, dates or durations."""
    kind, types = column.type, pa.types
    if types.is_nested(kind):
        raise ValueError(f"Column {name!r} holds lists or records. Leave it out, as with --drop.")
    if types.is_dictionary(kind):
        return with_simple_type(column.cast(kind.value_type), name)
    if kind == pa.bool8():
        return column.cast(pa.int8()).cast(pa.bool_())
    if kind == pa.uuid():
        return _spelt(column.cast(kind.storage_type), lambda value: str(uuid.UUID(bytes=value)))
    if isinstance(kind, pa.BaseExtensionType):
        return with_simple_type(column.cast(kind.storage_type), name)
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(kind):
        return _spelt(column, lambda value: "".join(map(_BYTE_SPELLING.__getitem__, value)))
    if types.is_time(kind):
        return column.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    if kind in (pa.large_string(), pa.string_view(), pa.null()):
        return column.cast(pa.string())
    return column


def _spelt(column: pa.ChunkedArray, spell: Any) -> pa.ChunkedArray:
    encoded = column.cast(pa.large_binary()).combine_chunks().dictionary_encode()
    spellings = pa.array(map(spell, encoded.dictionary.to_pylist()), pa.string())
    return pa.chunked_array([spellings.take(encoded.indices)])
