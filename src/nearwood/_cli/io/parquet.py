"""Parquet files, and folders and patterns of them, as one table."""

import glob
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from .. import console
from ..options import FileOptions
from .readers import TableReader, batch_rows

MAGIC = b"PAR1"

_NAME = re.compile(r"\.(parquet|parq|pq)(\.(gzip|gz|snappy|zstd|zst|brotli|lz4))?$", re.I)
_NO_PARTITION_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL", "")


class Fragment(NamedTuple):
    """Some row groups of one file: all that a process needs to read its part of the table."""

    path: Path
    row_groups: list[int]
    partition: dict[str, pa.Scalar]  # the columns that its folders give, such as year=2024

    def tables(self, schema: pa.Schema) -> Iterator[pa.Table]:
        """Its rows with these columns and types. A column that the file lacks is missing."""
        with pq.ParquetFile(self.path, pre_buffer=False, buffer_size=1 << 16) as file:
            stored = set(file.schema_arrow.names)
            wanted = [name for name in schema.names if name in stored]
            for batch in file.iter_batches(batch_rows(len(schema)), self.row_groups, wanted):
                columns = [
                    batch[field.name].cast(field.type)
                    if field.name in stored
                    else pa.repeat(self.partition.get(field.name, pa.NA).cast(field.type), len(batch))
                    for field in schema
                ]
                yield pa.table(columns, schema.names)


class ParquetReader(TableReader):
    def __init__(self, data: str, options: FileOptions, files: list[Path], known: Collection[str]) -> None:
        partitions = _partitions(files, _root(data), known)
        schemas, self._group_bytes, self._n_rows = [], [], 0
        for path, partition in zip(files, partitions, strict=True):
            with _open(path) as file:
                stored, metadata = file.schema_arrow, file.metadata
            names = set(stored.names)
            from_folders = [(name, value.type) for name, value in partition.items() if name not in names]
            schemas.append(pa.schema([*stored, *from_folders]))
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            self._group_bytes.append([max(g.total_byte_size, 8 * g.num_rows * g.num_columns) for g in groups])
            self._n_rows += metadata.num_rows
        self._schema = _unify(data, schemas).with_metadata(stored.metadata or {})
        self._files = [
            Fragment(path.absolute(), list(range(len(sizes))), partition)
            for path, sizes, partition in zip(files, self._group_bytes, partitions, strict=True)
        ]
        super().__init__(data, options, column_names(self._schema))
        self.remarks += [console.count(len(files), "file")] * (len(files) > 1)

    def n_rows(self) -> int:
        return self._n_rows

    def schema(self, names: Sequence[str]) -> pa.Schema:
        return pa.schema(map(self._schema.field, names))

    def fragments(self, max_bytes: int) -> Iterator[Fragment]:
        """The table in order, in parts of about this size, or of one row group if that is larger."""
        for file, sizes in zip(self._files, self._group_bytes, strict=True):
            part_of = [end // max_bytes for end in itertools.accumulate(sizes)]
            for _, groups in itertools.groupby(file.row_groups, part_of.__getitem__):
                yield file._replace(row_groups=list(groups))

    def _tables(self, names: Sequence[str]) -> Iterator[pa.Table]:
        schema = self.schema(names)
        for file in self._files:
            yield from filter(len, file.tables(schema) if file.row_groups else ())


def column_names(schema: pa.Schema) -> list[str]:
    """pandas stores its index last. One that has a name comes first, as in CSV; others are left out."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = [name for name in schema.names if not name.startswith("__index_level_")]
    return sorted(names, key=lambda name: name not in index)


def parquet_files(data: str) -> list[Path]:
    """The Parquet files that a path, folder or pattern names, in order; none if it names another file."""
    path = Path(data)
    if path.is_dir():
        found = list(path.rglob("*"))
    elif data != "-" and not path.exists() and glob.escape(data) != data:
        found = list(map(Path, glob.glob(data, recursive=True)))
    else:
        return [path] if data != "-" and path.is_file() and _starts_as_parquet(path) else []
    depth = len(_root(data).parts)
    found = [file for file in found if not any(map(_is_hidden, file.parts[depth:])) and _is_parquet(file)]
    if not found:
        raise ValueError(f"{data} holds no .parquet files. Files of other kinds are read one at a time.")
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def has_parquet_name(name: str) -> bool:
    return bool(_NAME.search(name))


def _is_parquet(path: Path) -> bool:
    return path.is_file() and (has_parquet_name(path.name) if path.suffix else _starts_as_parquet(path))


def _starts_as_parquet(path: Path) -> bool:
    """A text file may start with the name PAR1 too."""
    with path.open("rb") as file:
        start = file.read(len(MAGIC) + 1)
    return start.startswith(MAGIC) and start[-1] < ord(" ") and not start[-1:].isspace()


def _is_hidden(name: str) -> bool:
    """Writers keep logs and unfinished copies under names such as _delta_log and _temporary."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _root(data: str) -> Path:
    """What the user named: a file, a folder, or the folder in which a pattern starts."""
    if Path(data).exists():
        return Path(data)
    return Path(*itertools.takewhile(lambda part: glob.escape(part) == part, Path(data).parts))


def _open(path: Path) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(path)
    except pa.ArrowInvalid as error:
        raise ValueError(f"{path} is not a whole Parquet file: {error}") from None


def _partitions(files: list[Path], root: Path, known: Collection[str]) -> list[dict[str, pa.Scalar]]:
    """For each file, the values in the names of its folders.

    The root and the folders above it count only for a `known` column, so that a model which was fitted on
    `events` can predict `events/year=2024`.
    """
    written = []
    for file in files:
        values = {}
        for depth, folder in enumerate(file.parent.parts):
            name, equals, value = map(unquote, folder.partition("="))
            if name and equals and (depth >= len(root.parts) or name in known):
                values[name] = None if value in _NO_PARTITION_VALUE else value
        written.append(values)
    names = dict.fromkeys(name for values in written for name in values)
    typed = {name: _partition_column([values.get(name) for values in written]) for name in names}
    return [{name: column[index] for name, column in typed.items()} for index in range(len(files))]


def _partition_column(values: list[str | None]) -> pa.Array:
    """Whole numbers or dates if all are; otherwise text, as for codes such as 01."""
    text = pa.array(values, pa.string())
    if not any(re.fullmatch(r"0\w+", value or "") for value in values):
        for kind in pa.int64(), pa.date32(), pa.timestamp("us"):
            try:
                return text.cast(kind)
            except pa.ArrowInvalid:
                continue
    return text


def _unify(label: str, schemas: list[pa.Schema]) -> pa.Schema:
    """All the files' columns, each in a type that holds its values in every file."""
    if all(schema == schemas[0] for schema in schemas):
        return schemas[0]
    decoded = [pa.schema((field.name, _value_type(field.type)) for field in schema) for schema in schemas]
    try:
        return pa.unify_schemas(decoded, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"The files of {label} disagree. {error}. Save them with one type.") from None


def _value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind
