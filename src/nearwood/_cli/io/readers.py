"""Files as named columns of raw cells. DuckDB parses; what the cells mean is decided in `columns`."""

import glob
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np

from .. import console
from ..options import FileOptions
from . import parsing

Raw = dict[str, np.ndarray]

_BATCH_CELLS = 1 << 22


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    return quoted(glob.escape(str(path.absolute())))  # DuckDB takes every path for a pattern.


class Sheet:
    """An open file. Text comes as object arrays; anything else may be a masked array."""

    names: list[str]
    typed: bool  # the file says what each column is, so its text is only ever text
    has_header = True
    zoned: Collection[str] = ()
    _hive = "hive_partitioning = false"

    def __init__(self, data: str, database: duckdb.DuckDBPyConnection, options: FileOptions) -> None:
        self.label, self._database = "standard input" if data == "-" else data, database
        missing = frozenset((*parsing.MISSING, *map(parsing.tidy, options.missing or ())))
        self.notation = parsing.Notation(options.decimal, bool(options.decimal), options.date_format, missing)
        self.remarks: list[str] = []

    def read(self, names: Sequence[str], as_text: Collection[str], meanwhile: Callable[[], object]) -> Raw:
        """All rows. `meanwhile` runs on this thread while DuckDB works."""
        raise NotImplementedError

    def batches(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[Raw]:
        """All rows in order, a bounded number at a time."""
        raise NotImplementedError

    def n_rows(self) -> int:
        """An estimate, where counting would mean reading the file."""
        raise NotImplementedError

    def describe(self, n_rows: int) -> None:
        size = f"{console.count(n_rows, 'row')}, {console.count(len(self.names), 'column')}"
        console.note(f"Read {self.label}: {'; '.join([size, *self.remarks])}.")

    def find(self, name: str) -> str | None:
        """The column of this name, or the only one that differs from it just in case or spacing."""
        if name in self.names:
            return name
        alike = [own for own in self.names if parsing.simplified(own) == parsing.simplified(name)]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            hint = console.suggestion(name, self.names) or f" It has {console.listing(self.names)}."
            raise ValueError(f"{self.label} has no column {name!r}.{hint}")
        return found

    def require_all(self, lists: Sequence[str] | None) -> list[str]:
        """The columns in comma-separated lists. A name that holds a comma is given on its own."""
        names = [[item] if self.find(item) else item.split(",") for item in lists or ()]
        return list(dict.fromkeys(self.require(name.strip()) for group in names for name in group))

    def _fetch(self, query: str, names: Sequence[str], meanwhile: Callable[[], object] | None = None) -> Raw:
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(lambda: self._database.sql(query).fetchnumpy())
            try:
                if meanwhile:
                    meanwhile()
                return dict(zip(names, result.result().values(), strict=True))  # type: ignore[arg-type]
            except BaseException:
                self._database.interrupt()
                raise

    def _parquet_batches(self, file: Path, selection: str, names: Sequence[str], size: int) -> Iterator[Raw]:
        source = f"read_parquet({path_literal(file)}, file_row_number = true, {self._hive})"
        ((n_rows,),) = self._database.sql(f"SELECT count(*) FROM {source}").fetchall()
        for start in range(0, n_rows, size):
            rows = f"file_row_number >= {start} AND file_row_number < {start + size}"
            yield self._fetch(f"SELECT {selection} FROM {source} WHERE {rows}", names)


def batch_rows(n_columns: int, bytes_a_row: int = 0) -> int:
    rows = _BATCH_CELLS // max(n_columns, bytes_a_row // 8)
    return min(max(rows // 2048, 1) * 2048, 1 << 17)  # DuckDB works on 2,048 rows at a time.


class ParquetSheet(Sheet):
    typed = True

    def __init__(
        self, data: str, database: duckdb.DuckDBPyConnection, options: FileOptions, files: list[Path]
    ) -> None:
        super().__init__(data, database, options)
        self.files = files
        if files != [Path(data)] and all("=" in file.parent.name for file in files):
            self._hive = "hive_partitioning = true"  # A folder such as year=2024 holds a column's value.
        listed = ", ".join(map(path_literal, files))
        self._source = f"read_parquet([{listed}], union_by_name = true, {self._hive})"
        relation = database.sql(f"FROM {self._source}")
        self.types = dict(zip(relation.columns, map(str, relation.types), strict=True))
        self.names = [name for name in self.types if not name.startswith("__index_level_")]
        self.zoned = {name for name, kind in self.types.items() if kind == "TIMESTAMP WITH TIME ZONE"}
        if len(files) > 1:
            self.remarks.append(console.count(len(files), "file"))

    def _selection(self, names: Sequence[str]) -> str:
        parts = []
        for index, name in enumerate(names):
            column, kind = '"' + name.replace('"', '""') + '"', self.types[name]
            if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION")):
                raise ValueError(f"Column {name!r} of {self.label} holds lists or records. Use --drop.")
            if kind == "TIME":
                column = f"to_microseconds(epoch_us({column}))"
            elif kind in ("BLOB", "UUID") or kind.startswith("ENUM"):
                column += "::VARCHAR"
            parts.append(f"{column} AS c{index}")
        return ", ".join(parts)

    def n_rows(self, having: str | None = None) -> int:
        """All rows, or those with a value in one column."""
        rows = self._source if having is None else self._values(having)
        return int(self._database.sql(f"SELECT count(*) FROM {rows}").fetchall()[0][0])

    def first_rows(self, names: Sequence[str]) -> Raw:
        query = f"SELECT {self._selection(names)} FROM {self._source} LIMIT {batch_rows(len(names))}"
        return self._fetch(query, names)

    def holds_whole_numbers(self, name: str) -> bool:
        if self.types[name] not in ("FLOAT", "DOUBLE"):
            return "INT" in self.types[name] and self.types[name] != "INTERVAL"
        query = f"SELECT bool_and(c0 = floor(c0) AND abs(c0) < 1e15) FROM {self._values(name)}"
        return bool(self._database.sql(query).fetchall()[0][0])

    def distinct(self, name: str, most: int) -> np.ndarray:
        return self._fetch(f"SELECT DISTINCT c0 FROM {self._values(name)} LIMIT {most}", [name])[name]

    def _values(self, name: str) -> str:
        present = "NOT isnan(c0)" if self.types[name] in ("FLOAT", "DOUBLE") else "c0 IS NOT NULL"
        return f"(SELECT {self._selection([name])} FROM {self._source}) WHERE {present}"

    def read(self, names: Sequence[str], as_text: Collection[str], meanwhile: Callable[[], object]) -> Raw:
        return self._fetch(f"SELECT {self._selection(names)} FROM {self._source}", names, meanwhile)

    def batches(self, names: Sequence[str], as_text: Collection[str]) -> Iterator[Raw]:
        for file in self.files:
            yield from self._parquet_batches(file, self._selection(names), names, batch_rows(len(names)))
