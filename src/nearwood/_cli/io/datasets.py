"""From files to the labelled rows that an estimator takes."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ..._data import Schema, fit_schema
from ..._data.readers import NumericColumn, RawColumn
from .. import console
from ..options import ColumnOptions, FileOptions
from .column_matching import Features, ReadSettings, as_input, open_for_model
from .columns import is_categorical, is_missing, is_text, plain_numbers, take
from .files import open_table
from .ids import leave_out_ids
from .memory import held_in_memory
from .readers import Columns, TableReader
from .target import Target, read_like, read_target, refuse_class_per_row
from .type_inference import infer_column, infer_columns

_POSITIONS = ("first", "last")


@dataclass
class LabelledTable:
    """Labelled rows."""

    features: Features
    target: Target
    settings: ReadSettings
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # column -> why
    n_unlabelled: int = 0
    named: bool = True  # The model knows the columns by name.

    def __len__(self) -> int:
        return len(self.target.values)

    @property
    def X(self) -> Any:
        return as_input(self.features, len(self), self.named)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.features, dict)

    @property
    def task(self) -> str:
        return "regression" if self.target.classes is None else "classification"

    def columns(self) -> Iterator[tuple[str, RawColumn]]:
        """The features one by one. Those of a sparse matrix are named by their index in the file."""
        if isinstance(self.features, dict):
            yield from self.features.items()
            return
        by_column = self.features.tocsc()
        for index in np.flatnonzero(np.diff(by_column.indptr)):
            values = by_column[:, [index]].toarray()[:, 0]
            yield str(index + self.settings.first_index), NumericColumn(values)

    def take(self, rows: np.ndarray) -> "LabelledTable":
        if isinstance(self.features, dict):
            features = {name: take(cells, rows) for name, cells in self.features.items()}
        else:
            features = self.features[rows]
        weights, groups = (None if values is None else values[rows] for values in (self.weights, self.groups))
        target = self.target.take(rows)
        return dataclasses.replace(self, features=features, target=target, weights=weights, groups=groups)

    def labelled(self) -> "LabelledTable":
        is_labelled = ~np.isnan(self.target.values)
        if not (n_unlabelled := len(self) - int(is_labelled.sum())):
            return self
        console.note(f"Skipped {console.count(n_unlabelled, 'row')} without a label.")
        return dataclasses.replace(self.take(np.flatnonzero(is_labelled)), n_unlabelled=n_unlabelled)

    def facts(self) -> dict[str, Any]:
        first = self.settings.first_index
        names = map(str, range(first, first + self.X.shape[1])) if self.is_sparse else self.features
        return {
            "rows": len(self),
            "rows_without_label": self.n_unlabelled,
            "target": self.settings.target,
            "task": self.task,
            "features": list(names),
            "left_out": self.left_out,
        }


def read_training(
    data: str, columns: ColumnOptions, file: FileOptions, group: str | None = None, classes_only: bool = False
) -> LabelledTable:
    """Read labelled rows, choosing what each column is and reporting every choice."""
    with console.working(f"Reading {data}"), open_table(data, file, expected_names(columns)) as reader:
        if reader.matrix is None:
            dataset = _read_columns(reader, columns, file, group, classes_only)
        elif group or columns != ColumnOptions(columns.target, task=columns.task):
            raise ValueError("LIBSVM files have no named columns to choose from, and hold their own labels.")
        else:
            dataset = _read_sparse(reader, columns.task, classes_only)
    dataset = dataset.labelled()
    if (classes := dataset.target.classes) is not None:
        refuse_class_per_row(len(classes), len(dataset), dataset.settings.target, columns.task is not None)
    _describe(dataset, columns.task is None and not classes_only)
    return dataset


def expected_names(columns: ColumnOptions) -> list[str]:
    return (
        [columns.target] if columns.target and columns.target not in _POSITIONS and not columns.labels else []
    )


def target_column(reader: TableReader, target: str | None) -> str:
    if target is None:
        raise ValueError("Say what to predict: --target COLUMN, or --labels FILE.")
    if target in _POSITIONS and target not in reader.names:
        return reader.names[0 if target == "first" else -1 - reader.n_blank_columns]
    return reader.require(target)


def _read_sparse(reader: TableReader, task: str | None, classes_only: bool) -> LabelledTable:
    (name,) = reader.names
    target = read_target(reader.read([name]).columns[name], reader, name, task, classes_only)
    first_index = 0 if (reader.matrix.indices == 0).any() else 1
    reader.matrix = reader.matrix[:, first_index:]
    reader.describe(len(target.values))
    return LabelledTable(reader.matrix, target, ReadSettings(name, first_index=first_index))


def _read_columns(
    reader: TableReader, columns: ColumnOptions, file: FileOptions, group: str | None, classes_only: bool
) -> LabelledTable:
    target = None if columns.labels else target_column(reader, columns.target)
    group, weight = group and reader.require(group), columns.weight and reader.require(columns.weight)
    dropped = set(reader.require_all(columns.drop))
    categorical = set(reader.require_all(columns.categorical))
    insisted = categorical.union(reader.require_all(columns.use))
    # Which column is the last is known only once all of them have been read.
    needed = {target, group, weight, *reader.names[len(reader.names) - reader.n_blank_columns :]}
    names = [name for name in reader.names if name not in dropped or name in needed]
    with held_in_memory(reader.n_rows(), len(names)):
        cells = reader.read(names).columns
    reader.describe(len(cells[names[0]]))
    file_columns = reader.names[: len(reader.names) - reader.n_blank_columns]

    def read_labels(labels: pa.ChunkedArray, source: TableReader, name: str) -> Target:
        task = columns.task or ("classification" if name in categorical else None)
        return read_target(labels, source, name, task, classes_only)

    target = target and target_column(reader, columns.target)
    dropped |= {name for name in (target, group, weight) if name}
    if not set(file_columns) - dropped:
        raise ValueError(f"{reader.label} has no column to predict from. If it has several, use --separator.")
    if target is None:
        target, labels = _from_label_file(columns, file, reader, cells, read_labels)
    else:
        labels = read_labels(cells[target], reader, target)
    weights = _read_weights(cells[weight], reader, weight, labels) if weight else None
    # Rows without a group are one group.
    groups = infer_column(cells[group], reader, group, True).codes if group else None  # type: ignore[union-attr]
    cells = {name: cells[name] for name in file_columns if name not in dropped and name != target}
    features = infer_columns(cells, reader, categorical)
    pa.default_memory_pool().release_unused()  # Fitting needs the memory that the text took.
    empty = [name for name, column in features.items() if is_missing(column).all()]
    left_out = leave_out_empty(features, empty) | leave_out_ids(features, insisted)
    settings = ReadSettings(target, file_columns, reader.has_header, styles=reader.parse_options.styles)
    settings.missing, settings.not_missing = file.missing or [], file.not_missing or []
    settings.first_year = file.first_year or 0
    return LabelledTable(features, labels, settings, weights, groups, left_out)


def leave_out_empty(features: dict[str, RawColumn], empty: list[str]) -> dict[str, str]:
    if len(empty) == len(features):
        raise ValueError("Apart from the target, no column holds any values.")
    if empty:
        console.note(f"Left out {console.listing(empty)} (no values).")
    for name in empty:
        del features[name]
    return dict.fromkeys(empty, "no values")


def _read_weights(cells: pa.ChunkedArray, reader: TableReader, name: str, target: Target) -> np.ndarray:
    column = infer_column(cells, reader, name)
    if not isinstance(column, NumericColumn) or column.kind != "number":
        raise ValueError(f"--weight needs numbers, and column {name!r} of {reader.label} holds other values.")
    weights = column.values.astype(float)
    is_usable = (np.isfinite(weights) & (weights >= 0)) | np.isnan(target.values)
    if not is_usable.all():
        raise ValueError(
            f"The weight {name!r} is missing, negative or infinite in data row {is_usable.argmin() + 1:,} of "
            f"{reader.label}. Mend it; a weight of 0 leaves a row out."
        )
    return weights


def _from_label_file(
    columns: ColumnOptions,
    file: FileOptions,
    data_reader: TableReader,
    data: Columns,
    read: Callable[[pa.ChunkedArray, TableReader, str], Target],
) -> tuple[str, Target]:
    path, target = str(columns.labels), columns.target
    options = FileOptions(
        file.encoding, decimal=file.decimal, missing=file.missing, not_missing=file.not_missing
    )
    with open_table(path, options, [target] if target else [], labels=True) as reader:
        cells = reader.read(reader.names).columns
        names = reader.names[: len(reader.names) - reader.n_blank_columns]
        candidates = [name for name in names if name not in data or not reader.has_header] or names
        if reader.has_header and len(candidates) == 2 and candidates[0] == "column1":
            del candidates[0]  # An index without a name.
        if target is None and len(candidates) > 1:
            raise ValueError(f"{path} has columns {console.listing(names)}. Choose one with --target.")
        named_by_user = not reader.has_header and len(names) == 1
        name = candidates[0] if target is None or named_by_user else target_column(reader, target)
        n_labels, n_rows = len(cells[name]), len(next(iter(data.values())))
        reader.describe(n_labels)
        if n_labels != n_rows:
            raise ValueError(
                f"{path} has {console.count(n_labels, 'label')} for {console.count(n_rows, 'row')}. "
                "It needs one for each row, in the same order."
            )
        for shared in set(names) & data.keys() - {name} if reader.has_header else ():
            if _comparable(cells[shared], reader) != _comparable(data[shared], data_reader):
                raise ValueError(f"Column {shared!r} differs between the two files. Sort their rows alike.")
        return (target or "target") if named_by_user else name, read(cells[name], reader, name)


def _comparable(cells: pa.ChunkedArray, reader: TableReader) -> list[Any]:
    """A column in a form that does not depend on the format of its file."""
    text = cells if is_text(cells) else cells.cast(pa.string())
    numbers = plain_numbers(text, reader.parse_options)
    return np.nan_to_num(numbers.values).tolist() if isinstance(numbers, NumericColumn) else text.to_pylist()


def _describe(dataset: LabelledTable, guessed: bool) -> None:
    classes, name = dataset.target.classes, dataset.settings.target
    if classes is None:
        console.note(f"Task: regression on {name!r}." + " --task classification overrides." * guessed)
    else:
        hint = " --task regression overrides." * (guessed and classes.dtype.kind == "i")
        listed = console.listing(classes.tolist(), 5)
        console.note(
            f"Task: classification of {name!r} into {console.count(len(classes), 'class')} ({listed}).{hint}"
        )
    if isinstance(dataset.features, dict):
        n_missing = sum(int(np.count_nonzero(is_missing(cells))) for cells in dataset.features.values())
        n_categorical = sum(map(is_categorical, dataset.features.values()))
        console.note(
            f"Using {console.count(len(dataset.features), 'column')}, {n_categorical} of them categorical, "
            f"with {console.count(n_missing, 'missing cell')}."
        )


def read_held_out(
    data: str,
    columns: ColumnOptions,
    file: FileOptions,
    schema: Schema,
    settings: ReadSettings,
    classes: np.ndarray | None,
) -> LabelledTable:
    """Read test or validation rows as the training rows were read. `columns` names the target and weight."""

    def read_labels(labels: pa.ChunkedArray, source: TableReader, name: str) -> Target:
        return read_like(labels, source, name, classes)

    with console.working(f"Reading {data}"), open_for_model(data, file, schema, settings) as matcher:
        reader = matcher.reader
        wanted = columns.target or (settings.target if reader.matrix is None else "first")
        target = None if columns.labels else target_column(reader, wanted)
        weight = columns.weight and reader.require(columns.weight)
        verbatim = [target] if target and classes is not None and matcher.needs_verbatim(classes) else []
        batch = reader.join(list(matcher.batches([name for name in (target, weight) if name], verbatim)))
        features, _ = matcher.features(batch)
        matcher.describe()
        if target is None:
            _, labels = _from_label_file(columns, file, reader, batch.columns, read_labels)
        else:
            labels = read_labels((batch.verbatim if verbatim else batch.columns)[target], reader, target)
        weights = _read_weights(batch.columns[weight], reader, weight, labels) if weight else None
    return LabelledTable(features, labels, settings, weights, named=schema.names is not None).labelled()


def read_like_training(
    data: str, weight: str | None, file: FileOptions, training: LabelledTable
) -> LabelledTable:
    schema, _ = fit_schema(training.X)
    return read_held_out(
        data, ColumnOptions(weight=weight), file, schema, training.settings, training.target.classes
    )
