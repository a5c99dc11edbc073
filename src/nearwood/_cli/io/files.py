"""Opening whatever the user names as data."""

import contextlib
import glob
import os
import re
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import duckdb

from ..._store.container import MAGIC
from ..._tree.settings import bytes_to_grow
from ..options import FileOptions
from .csv import TextSheet
from .readers import ParquetSheet, Sheet


def parquet_files(data: str) -> list[Path]:
    """The Parquet files that a path, folder or pattern names; none if it names text."""
    path = Path(data)
    if path.is_dir():
        found = [file for file in path.rglob("*") if _is_parquet(file) and file.name[0] not in "._"]
    elif data != "-" and not path.exists() and glob.escape(data) != data:
        found = [file for file in map(Path, glob.glob(data, recursive=True)) if _is_parquet(file)]
    else:
        return [path] if path.suffix.lower() in (".parquet", ".pq") and path.stat() else []
    if not found:
        raise ValueError(f"{data} holds no .parquet files. Text files are read one at a time.")
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq") and path.is_file()


@contextlib.contextmanager
def open_sheet(
    data: str, options: FileOptions, known: Collection[str] = (), labels: bool = False
) -> Iterator[Sheet]:
    """`known` are column names to expect. With `labels`, the file is likely a single column."""
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"--decimal takes '.' or ',', not {options.decimal!r}.")
    with tempfile.TemporaryDirectory(prefix="nearwood-") as folder, connect(Path(folder)) as database:
        files = parquet_files(data)
        _refuse_model(Path(data))
        try:
            if files:
                yield ParquetSheet(data, database, options, files)
            else:
                yield TextSheet(data, database, options, Path(folder), known, labels)
        except duckdb.OutOfMemoryException:
            raise MemoryError from None
        except duckdb.Error as error:
            raise ValueError(f"Cannot read {data}: {str(error).splitlines()[0]}") from None


def _refuse_model(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(len(MAGIC) + 4)
        if start.startswith(MAGIC) and b"\0" in start:
            raise ValueError(f"{path} is a saved model, not a table. Only predict and show take a model.")


def connect(scratch: Path) -> duckdb.DuckDBPyConnection:
    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config=settings | {"temp_directory": str(scratch / "spill")})
    database.execute("SET enable_progress_bar = false")
    database.execute("SET enable_external_file_cache = false")  # It would keep all that was streamed.
    return database


def bytes_to_fit(n_rows: int, n_columns: int) -> int:
    """The table as float64, and a tree's working copy of it."""
    return 8 * n_rows * n_columns + bytes_to_grow(n_rows, n_rows * n_columns)


def out_of_memory(n_rows: int, n_columns: int) -> MemoryError:
    return MemoryError(
        f"Not enough memory: about {n_rows:,} rows of {n_columns:,} columns need some "
        f"{bytes_to_fit(n_rows, n_columns) / 1e9:.2g} GB. From Parquet files, nearwood fit "
        "--memory-limit SIZE grows the tree in less, and --scheduler ADDRESS on a Dask cluster."
    )


@contextlib.contextmanager
def held_in_memory(n_rows: int, n_columns: int) -> Iterator[None]:
    """Explain a lack of memory, before the system kills the process if it is certain."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else None
    try:
        if installed and bytes_to_fit(n_rows, n_columns) > 3 * installed:  # Narrow types need a third.
            raise MemoryError
        yield
    except (MemoryError, duckdb.OutOfMemoryException):
        raise out_of_memory(n_rows, n_columns) from None
