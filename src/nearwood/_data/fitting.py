"""Making the schema of a training table, column by column."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .column import Column
from .column_map import map_columns
from .containers import Name, RawInput, is_sequence, open_input
from .feature_names import repeated_names
from .inference import fit_column
from .readers import DictionaryColumn, NumericColumn, RawColumn, read_column, take_rows
from .scalars import Kind, exceeds_float64
from .schema import Schema
from .sparse_input import stored_and_zero
from .spelling import Text
from .table import Table


class _Options(NamedTuple):
    names: Sequence[Name | None]
    categorical: Sequence[bool | None]  # for each column, what the user said; None where the cells decide
    from_dtype: bool
    keep_text: bool
    whole_number_levels: int
    rows: np.ndarray | None  # those that decide; None for all

    def deciding(self, cells: RawColumn) -> RawColumn:
        return cells if self.rows is None else take_rows(cells, self.rows)

    def is_categorical(self, index: int, cells: RawColumn) -> bool | None:
        said = self.categorical[index]
        if isinstance(cells, NumericColumn):
            return said
        if self.from_dtype:
            return cells.declared
        if self.keep_text and said is None and any(isinstance(level, Text) for level in cells.levels):
            return True
        return said


def fit_schema(
    X: Any,
    categorical_features: Any = "auto",
    *,
    whole_number_levels: int = 0,
    weight: np.ndarray | None = None,
    keep_text: bool = False,
    n_jobs: int | None = None,
) -> tuple[Schema, Table]:
    """Decide what each column of X is, and encode it.

    Under "auto", words and categorical types are categories, and so are columns of booleans or whole numbers
    with at most `whole_number_levels` values. Rows whose `weight` is zero are encoded, but decide nothing.
    `keep_text` leaves all text as categories, for when X is only a part of the table.
    """
    source = open_input(X)
    n_columns = source.shape[1]
    if source.names is not None and len(set(source.names)) < n_columns:
        raise ValueError(
            f"Column names must be unique, but these are repeated: {repeated_names(source.names)}."
        )
    categorical = _chosen_columns(categorical_features, source)
    may_have_categories = any(categorical) or (whole_number_levels and categorical[0] is None)
    if source.matrix is not None and not may_have_categories and not _has_long_integers(source.matrix):
        return _numeric_schema(source), Table(source.matrix)
    options = _Options(
        names=source.names or [None] * n_columns,
        categorical=categorical,
        from_dtype=isinstance(categorical_features, str) and categorical_features == "from_dtype",
        keep_text=keep_text,
        whole_number_levels=whole_number_levels,
        rows=None if weight is None or weight.all() else np.flatnonzero(weight),
    )
    if sparse.issparse(source.matrix):
        return _fit_sparse(source, options)
    return _fit_dense(source, options, n_jobs)


def _matrix_kind(source: RawInput) -> Kind:
    return "boolean" if source.boolean else "number"


def _numeric_schema(source: RawInput) -> Schema:
    kind = _matrix_kind(source)
    if source.names is None:
        return Schema([Column(None, kind)] * source.shape[1])
    return Schema(Column(name, kind) for name in source.names)


def _fit_dense(source: RawInput, options: _Options, n_jobs: int | None) -> tuple[Schema, Table]:
    parts = source.dense_columns()
    all_text = False
    if not source.typed:
        parts = map_columns(lambda index: read_column(source.columns[index]), source, n_jobs)
        all_text = all(_is_text(options.deciding(cells)) for cells in parts)

    def fit(index: int) -> tuple[Column, np.ndarray]:
        cells = read_column(parts[index])
        if source.boolean and isinstance(cells, NumericColumn):
            cells = cells._replace(kind="boolean")
        deciding = options.deciding(cells)
        categorical = options.is_categorical(index, deciding)
        column, numbers = fit_column(
            options.names[index], deciding, categorical, options.whole_number_levels, all_text
        )
        return column, numbers if options.rows is None else column.encode(cells, strict=False)

    fitted = map_columns(fit, source, n_jobs)
    schema = Schema(column for column, _ in fitted)
    if source.matrix is not None and schema._numeric:
        return schema, Table(source.matrix)
    return schema, Table([numbers for _, numbers in fitted])


def _fit_sparse(source: RawInput, options: _Options) -> tuple[Schema, Table]:
    by_column = Table(source.matrix).canonical(sparse.csc_array)
    deciding = by_column if options.rows is None else by_column[options.rows]

    def fit(index: int) -> Column:
        cells = NumericColumn(stored_and_zero(deciding, index), _matrix_kind(source))
        return fit_column(
            options.names[index], cells, options.categorical[index], options.whole_number_levels
        )[0]

    schema = Schema(map_columns(fit, source, 1))
    return schema, Table(source.matrix if schema._numeric else schema.encode_sparse(by_column))


def _has_long_integers(matrix: Any) -> bool:
    return exceeds_float64(matrix.data if sparse.issparse(matrix) else matrix)


def _is_text(cells: RawColumn) -> bool:
    return isinstance(cells, DictionaryColumn) and set(map(type, cells.levels)) <= {str, bytes, type(None)}


def _chosen_columns(categorical_features: Any, source: RawInput) -> Sequence[bool | None]:
    """For each column, whether the user made it categorical; None where the cells decide."""
    n_columns = source.shape[1]
    if categorical_features is None:
        return [False] * n_columns
    if isinstance(categorical_features, str) and categorical_features in ("auto", "from_dtype"):
        return [None if categorical_features == "auto" else False] * n_columns
    if not is_sequence(categorical_features):
        raise ValueError(
            f'categorical_features={categorical_features!r} is not valid. Use "auto", "from_dtype", None, '
            "or a list of column names, positions or booleans."
        )
    listed = [item.item() if isinstance(item, np.generic) else item for item in categorical_features]
    if listed and all(type(item) is bool for item in listed):
        if len(listed) != n_columns:
            raise ValueError(f"categorical_features has {len(listed)} booleans for {n_columns} columns.")
        return listed
    position = {name: index for index, name in enumerate(source.names or ())}
    chosen = [False] * n_columns
    for item in listed:
        if type(item) is str and item in position:
            chosen[position[item]] = True
        elif type(item) is int and 0 <= item < n_columns:
            chosen[item] = True
        else:
            raise ValueError(
                f"categorical_features lists {item!r}, which is neither a column name of X nor a position "
                f"from 0 to {n_columns - 1}."
            )
    return chosen
