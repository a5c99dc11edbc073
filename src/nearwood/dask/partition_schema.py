"""Reading one partition as if it were the only one, and noting what `schema_merge.py` must know of it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from .._data import Schema, Table, encode_labels, fit_labels, fit_schema, read_numbers, read_weights
from .._data.containers import open_input
from .._data.inference import has_few_whole_values, has_nanoseconds
from .._data.missing import missing_columns
from .._data.readers import DictionaryColumn, NumericColumn, distinct, read_column
from .._data.scalars import MAX_EXACT_INT
from .._data.spelling import Text


class ReadOptions(NamedTuple):
    """The parameters of an estimator that decide how its rows are read."""

    categorical_features: Any
    whole_number_levels: int
    is_classifier: bool
    class_weight: Any

    @classmethod
    def of(cls, estimator: Any) -> "ReadOptions":
        return cls(
            estimator.categorical_features,
            getattr(estimator, "_whole_number_levels", 0),
            is_classifier(estimator),
            getattr(estimator, "class_weight", None),
        )

    @property
    def infers_categories(self) -> bool:
        return isinstance(self.categorical_features, str) and self.categorical_features == "auto"

    @property
    def class_weight_rule(self) -> Any:
        """`class_weight` may be a list with one rule for the one output."""
        return self.class_weight[0] if isinstance(self.class_weight, list) else self.class_weight


class PartitionSchema(NamedTuple):
    """What one partition holds, in its own codes. Rows of weight zero say nothing about a column."""

    schema: Schema
    has_cells: np.ndarray  # For each column, whether any cell is not missing.
    missing_columns: np.ndarray  # See the function of that name.
    declared: frozenset[int]  # The columns whose type lists their categories.
    few_values: dict[int, np.ndarray]  # The distinct values of the numeric columns that could be categories.
    rounded_columns: list[int]  # Those with whole numbers or times that float64 may have rounded.
    classes: np.ndarray  # Empty for regression, which has one entry in each of the next two.
    class_totals: np.ndarray  # The sample weight of each class.
    weight_ranges: np.ndarray  # (2, classes): the least and the greatest positive sample weight, or 0.
    n_rows: int
    fits_float32: bool
    is_all_text: bool  # Whether it is an array of nothing but text.


class Partition(NamedTuple):
    cells: np.ndarray  # (rows, columns), of floats.
    y: np.ndarray  # Class codes or numbers.
    weight: np.ndarray | None
    contents: PartitionSchema


def read_partition(X: Any, y: Any, weight: Any, options: ReadOptions) -> Partition | None:
    """None if it is empty."""
    if sparse.issparse(X):
        raise ValueError("Sparse partitions are not supported. Make them dense, or fit in memory.")
    n_rows = len(X)
    for name, values in ("y", y), ("sample_weight", weight):
        if np.ndim(values) and len(values) != n_rows:
            raise ValueError(
                f"A partition has {n_rows} rows of X but {len(values)} of {name}. Take both from one "
                "collection, or partition them alike."
            )
    if n_rows == 0:
        return None
    classes, y = _read_targets(y, n_rows, options)
    if weight is not None:  # Only all partitions together need a positive weight.
        weight = read_weights(weight, n_rows) if np.any(weight) else np.zeros(n_rows)
    class_of_row = y if options.is_classifier else np.zeros(n_rows, np.intp)

    source = open_input(X)
    is_counted = rows_that_count(weight, classes, class_of_row, options)
    # Whether text holds numbers or categories depends on the other partitions too.
    schema, table = fit_schema(
        source, options.categorical_features, weight=is_counted, keep_text=True, n_jobs=1
    )
    counted = table if is_counted is None else table.take(is_counted)
    cells = table.dense(order="F" if table.matrix is not None and table.matrix.flags.f_contiguous else "C")
    has_cells = np.array([_has_cells(column) for column in counted.columns])
    is_text = np.array([has_text(column.categories or ()) for column in schema.columns])
    contents = PartitionSchema(
        schema=schema,
        has_cells=has_cells,
        missing_columns=missing_columns(counted),
        declared=_declared_columns(source, schema),
        few_values=_few_values(counted, schema, options),
        rounded_columns=_rounded_columns(source, table, schema),
        classes=classes,
        class_totals=np.bincount(class_of_row, weight).astype(float),
        weight_ranges=_weight_ranges(weight, class_of_row, len(classes) or 1),
        n_rows=n_rows,
        fits_float32=cells.dtype == np.float32,
        is_all_text=not source.typed and bool((is_text | ~has_cells).all()),
    )
    return Partition(cells, y, weight, contents)


def has_text(categories: Sequence[Any]) -> bool:
    return any(isinstance(category, Text) for category in categories)


def _read_targets(y: Any, n_rows: int, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    """The classes, if there are any, and each row's class code or number."""
    if options.is_classifier:
        classes, targets = fit_labels(y, n_rows)
    else:
        classes, targets = [np.empty(0)], read_numbers(y, n_rows)
    if targets.shape[1] > 1:
        raise ValueError(f"y has {targets.shape[1]} columns, but several outputs are not supported on Dask.")
    return classes[0], targets[:, 0]


def rows_that_count(
    weight: np.ndarray | None, classes: np.ndarray, class_of_row: np.ndarray, options: ReadOptions
) -> np.ndarray | None:
    """A mask of the rows that neither their own weight nor their class's makes absent. None for all."""
    is_counted = None if weight is None else weight > 0
    rule = options.class_weight_rule
    if isinstance(rule, Mapping) and (absent := [label for label, factor in rule.items() if factor == 0]):
        is_present = encode_labels(classes, [np.array(absent, object)])[class_of_row, 0] < 0
        is_counted = is_present if is_counted is None else is_counted & is_present
    return None if is_counted is None or is_counted.all() else is_counted


def _has_cells(column: np.ndarray) -> bool:
    return not (np.isnan(column[:1]).all() and np.isnan(column).all())  # The first cell usually settles it.


def _declared_columns(source: Any, schema: Schema) -> frozenset[int]:
    columns = source.columns if schema.n_levels.any() else ()  # A matrix of numbers has none.
    return frozenset(
        index for index, column in enumerate(columns) if schema.n_levels[index] and _is_declared(column)
    )


def _is_declared(column: Any) -> bool:
    cells = read_column(column[:1])
    return isinstance(cells, DictionaryColumn) and cells.declared


def _few_values(table: Table, schema: Schema, options: ReadOptions) -> dict[int, np.ndarray]:
    max_values = options.whole_number_levels if options.infers_categories else 0
    return {
        index: distinct(cells)[0]
        for index, cells in enumerate(table.columns)
        if schema.columns[index].kind in ("number", "boolean") and has_few_whole_values(cells, max_values)
    }


def _rounded_columns(source: Any, table: Table, schema: Schema) -> list[int]:
    found = []
    for index, (column, cells) in enumerate(zip(schema.columns, table.columns, strict=True)):
        if column.kind in ("datetime", "duration"):
            given = read_column(source.dense_columns()[index])
            if isinstance(given, NumericColumn) and given.times is not None and has_nanoseconds(given.times):
                found.append(index)
        elif column.kind == "number" and _has_long_numbers(cells):
            given = read_column(source.dense_columns()[index])
            if isinstance(given, DictionaryColumn) or given.values.dtype.kind in "iu":
                found.append(index)
    return found


def _has_long_numbers(cells: np.ndarray) -> bool:
    return cells.itemsize == 8 and max(np.fmax.reduce(cells), -float(np.fmin.reduce(cells))) >= MAX_EXACT_INT


def _weight_ranges(weight: np.ndarray | None, class_of_row: np.ndarray, n_classes: int) -> np.ndarray:
    if weight is None:
        return np.ones((2, n_classes))
    greatest = np.zeros(n_classes)
    np.maximum.at(greatest, class_of_row, weight)
    least = greatest.copy()
    np.minimum.at(least, class_of_row, np.where(weight > 0, weight, np.inf))
    return np.array([least, greatest])
