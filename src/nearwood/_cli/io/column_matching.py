"""Reading a later file against the columns that a model was fitted on."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ..._data import Column, Schema
from ..._data.containers import RawInput
from ..._data.readers import DictionaryColumn, RawColumn
from .. import console
from ..options import FileOptions
from .columns import is_missing
from .files import open_table
from .readers import Batch, TableReader
from .type_inference import cast_to_schema

_STRPTIME_FIRST_YEAR = 1969

Features: TypeAlias = dict[str, RawColumn] | sparse.csr_array


@dataclass
class ReadSettings:
    """What the command saves beside a model, so that later files are read as the training file was."""

    target: str = "prediction"
    file_columns: list[str] = field(default_factory=list)
    had_header: bool = True
    missing: list[str] = field(default_factory=list)
    not_missing: list[str] = field(default_factory=list)
    styles: dict[str, str] = field(default_factory=dict)
    first_year: int = 0  # of two-digit years; 0 if the user did not say
    first_index: int = 1  # of a LIBSVM file's features

    @classmethod
    def of(cls, model: Any) -> "ReadSettings":
        stored = (getattr(model, "metadata_", None) or {}).get("command", {})
        settings = cls()
        for name, default in dataclasses.asdict(settings).items():
            value = stored.get(name, default) if isinstance(stored, dict) else None
            items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
            if type(value) is not type(default) or not all(isinstance(item, str) for item in items):
                raise ValueError(f"The model file is damaged: its {name!r} is {value!r}.")
            setattr(settings, name, value)
        if "first_year" not in stored and any("%y" in style for style in settings.styles.values()):
            settings.first_year = _STRPTIME_FIRST_YEAR  # Release 0.1.0 fitted on years read this way.
        return settings


def as_input(features: Features, n_rows: int, named: bool = True) -> Any:
    """The features as an estimator takes them."""
    if not isinstance(features, dict):
        return features
    names = tuple(features) if named else None
    return RawInput((n_rows, len(features)), names, columns=list(features.values()))


@contextlib.contextmanager
def open_for_model(
    data: str, file: FileOptions, schema: Schema, settings: ReadSettings
) -> Iterator["Matcher"]:
    file = dataclasses.replace(
        file,
        header=file.header if file.header is not None or settings.had_header else False,
        missing=[*settings.missing, *(file.missing or ())],
        not_missing=[*settings.not_missing, *(file.not_missing or ())],
        first_year=file.first_year or settings.first_year or None,
    )
    with open_table(data, file, list(map(str, schema.names or ()))) as reader:
        reader.parse_options.styles.update(settings.styles)
        yield Matcher(reader, schema, settings)


class Matcher:
    """Finds a model's columns in another file, and reads them as the model expects."""

    def __init__(self, reader: TableReader, schema: Schema, settings: ReadSettings) -> None:
        self.reader, self._schema, self._settings = reader, schema, settings
        self._wanted = list(map(str, schema.names or ()))
        self._names = self._locate()  # the file's name for each of the model's columns
        self._columns = dict(zip(self._names, schema.columns, strict=False))
        self._literal = {name for name, c in self._columns.items() if self.needs_verbatim(c.categories or ())}
        self._empty = set(self._names)
        self._unseen: dict[str, tuple[int, Any]] = {}
        self.n_rows = 0

    def _locate(self) -> list[str]:
        reader, n_columns = self.reader, len(self._schema.columns)
        if reader.matrix is not None:
            if self._wanted:
                raise ValueError(f"{reader.label} is LIBSVM, but the model was fitted on named columns.")
            return []
        if not self._wanted:
            if not self._may_have(n_columns):
                raise ValueError(
                    f"The model was fitted on {console.count(n_columns, 'unnamed column')}, "
                    f"but {reader.label} has {len(reader.names)}."
                )
            return reader.names[:n_columns]
        if not reader.has_header:
            self._name_by_position()
        names = list(map(self._in_file, self._wanted))
        if absent := [name for name in names if reader.find(name) is None]:
            hint = console.suggestion(absent[0], set(reader.names) - set(self._wanted))
            raise ValueError(f"{reader.label} lacks {console.listing(absent)}, which the model needs.{hint}")
        return list(map(reader.require, names))

    def _in_file(self, name: str) -> str:
        """Release 0.1.0 saved Parquet's columns t and T as t and T_1."""
        stem, _, number = name.rpartition("_")
        if not number.isdigit() or self.reader.find(name) or stem not in self.reader.names:
            return name
        trained = self._settings.file_columns
        was_renamed = stem not in trained and stem.lower() in map(str.lower, trained)
        return stem if was_renamed else name

    def _may_have(self, n_columns: int) -> bool:
        """A last column that is blank so far may be a stray separator, or may fill later."""
        return len(self.reader.names) - self.reader.n_blank_columns <= n_columns <= len(self.reader.names)

    def _name_by_position(self) -> None:
        whole = self._settings.file_columns or self._wanted
        without_target = [name for name in whole if name != self._settings.target]
        fitting = [names for names in (whole, without_target, self._wanted) if self._may_have(len(names))]
        if not fitting or any(names != fitting[0][: len(names)] for names in fitting):
            raise ValueError(
                f"{self.reader.label} has no header and {console.count(len(self.reader.names), 'column')}"
                f"{', the last of them empty' * bool(self.reader.n_blank_columns)}; the training file had "
                f"{len(whole)}. Give it a header, to say which is which."
            )
        self.reader.rename(fitting[0])
        self.reader.remarks.append("columns go by position")

    def needs_verbatim(self, values: Iterable[Any]) -> bool:
        """Whether the model knows a value, such as NA, that this file's reader would take for missing."""
        words = self.reader.parse_options.missing.intersection(values)
        return not self.reader.typed and not all(map(self.reader.quotes, words))

    def batches(self, others: Sequence[str] = (), verbatim: Sequence[str] = ()) -> Iterator[Batch]:
        """The rows, with the model's columns, the `others`, and some columns as they are written."""
        names = [*self._names, *others] or self.reader.names
        return self.reader.batches(names, [*verbatim, *self._literal])

    def features(self, batch: Batch) -> tuple[Features, int]:
        """The next rows' features, and how many rows they are."""
        first_row, n_rows = self.n_rows, len(next(iter(batch.columns.values())))
        self.n_rows += n_rows
        if self.reader.matrix is not None:
            return self._sparse_features(self.reader.matrix[first_row : self.n_rows]), n_rows
        features = {}
        for name, column in self._columns.items():
            cells = (batch.verbatim if name in self._literal else batch.columns)[name]
            found = cast_to_schema(cells, self.reader, name, column, first_row)
            features[name if column.name is None else column.name] = found
            if name in self._empty and not is_missing(found).all():
                self._empty.remove(name)
            if column.categories is not None and not column.redacted_kinds:
                self._count_unseen(name, column, found)
        return features, n_rows  # type: ignore[return-value]

    def _sparse_features(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """A feature beyond the training file's last was zero in every training row, and is left out."""
        first = self._settings.first_index
        if first and (matrix.indices == 0).any():
            raise ValueError(f"{self.reader.label} numbers its features from 0, and the model from 1.")
        matrix.resize(matrix.shape[0], first + len(self._schema.columns))
        return matrix[:, first:]

    def _count_unseen(self, name: str, column: Column, cells: RawColumn) -> None:
        unseen = np.isnan(column.encode(cells, strict=False)) & ~is_missing(cells)
        if unseen.any():
            row = unseen.argmax()
            is_coded = isinstance(cells, DictionaryColumn)
            example = cells.levels[cells.codes[row]] if is_coded else cells.values[row].item()  # type: ignore[union-attr]
            n_before, example = self._unseen.get(name, (0, example))
            self._unseen[name] = n_before + int(unseen.sum()), example

    def describe(self) -> None:
        self.reader.describe(self.n_rows)
        if self._empty:
            console.note(f"There are no values in {console.listing(sorted(self._empty))}.")
        for name, (n_cells, example) in self._unseen.items():
            console.note(
                f"Column {name!r} has {console.count(n_cells, 'cell')} of a category not seen in training, "
                f"such as {example!r}; trees count them as missing."
            )
