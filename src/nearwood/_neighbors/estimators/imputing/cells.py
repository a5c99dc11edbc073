"""The user's own cells: blanking those that mean "missing", and giving a table its own types back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ...._data import Column, RawInput, Schema, open_input
from ...._data.column import OpenColumn, as_dictionary
from ...._data.containers import as_frame, row_as_dict
from ...._data.readers import NumericColumn, library_of, read_column, without_unused_levels
from ...._data.scalars import to_builtin
from ...._data.spelling import Text, parse_text

TIME_TYPES = {"datetime": "datetime64[us]", "duration": "timedelta64[us]"}


class OutputColumn(NamedTuple):
    column: Column
    numbers: np.ndarray  # As the column encodes them. A category that fit did not see has `unseen_code`.
    source: int | None  # Its position in the input. None for a column that is not from there.
    unseen: np.ndarray | None = None  # Those categories, in the order of their rows.


def open_by_name(X: Any, schema: Schema) -> RawInput:
    """As for any model, rows that name their cells may have them in another order than at fit, and more."""
    if schema._is_named_row(X):
        X = row_as_dict(X)
    elif isinstance(X, list | tuple) and X and schema.names and schema._is_named_row(X[0]):
        X = [row_as_dict(row) if schema._is_named_row(row) else row for row in X]
    source = open_input(X)
    has_keys = isinstance(X[0] if isinstance(X, list | tuple) else X, Mapping)
    if not (has_keys and schema.names and set(schema.names) <= set(source.names or ())):
        return source
    named = dict(zip(source.names or (), source.columns, strict=True))
    columns = [named[name] for name in schema.names]
    return replace(source, shape=(len(source), len(columns)), names=schema.names, columns=columns)


def without_marker(source: RawInput, marker: Any) -> RawInput:
    """The same table with a missing cell wherever it holds `marker`, such as -1 or "?"."""
    marker = to_builtin(marker)
    if marker is None:
        return source
    if source.matrix is not None:
        return replace(source, matrix=_blank_numbers(source.matrix, marker))
    return replace(source, columns=[_blank_column(part, marker) for part in source.columns])


def _blank_numbers(numbers: np.ndarray, marker: Any) -> np.ndarray:
    return np.where(numbers == marker, np.nan, numbers) if isinstance(marker, Real) else numbers


def _blank_column(part: Any, marker: Any) -> Any:
    cells = read_column(part)
    if isinstance(cells, NumericColumn):
        is_number = cells.kind == "number"  # A marker of 0 is neither False nor the start of 1970.
        return cells._replace(values=_blank_numbers(cells.values, marker)) if is_number else cells
    marked = [code for code, level in enumerate(cells.levels) if _is_marker(to_builtin(level), marker)]
    if not marked:
        return cells
    return without_unused_levels(
        cells._replace(codes=np.where(np.isin(cells.codes, marked), -1, cells.codes))
    )


def _is_marker(value: Any, marker: Any) -> bool:
    if isinstance(value, Text) and isinstance(marker, Real):  # "-1" in a column of numbers read as text.
        value = parse_text(value)
    return type(value) is not bool and value == marker


def unseen_categories(column: Column, part: Any, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and values of the cells that are encoded as NaN without being missing, and so must be kept."""
    cells = as_dictionary(read_column(part))
    values = np.fromiter([*map(to_builtin, cells.levels), None], object)  # The code -1 takes the last.
    holds_text = "category" in column.value_kinds  # If it does not, text such as "NA" spells a missing cell.
    is_value = np.array(
        [
            value is not None and (holds_text or not isinstance(value, Text) or parse_text(value) is not None)
            for value in values
        ]
    )
    rows = np.flatnonzero(np.isnan(numbers) & is_value[cells.codes])
    return rows, values[cells.codes[rows]]


def typed_table(X: Any, outputs: Sequence[OutputColumn], names: Sequence[Any]) -> Any:
    """A data frame of X's library if that is pandas or polars, and else an array of objects."""
    library = library_of(as_frame(X))
    if library == "pandas":
        import pandas as pd

        parts = [_pandas_column(X, output) for output in outputs]
        return pd.concat(parts, axis=1, keys=names).set_axis(X.index)
    if library == "polars":
        import polars as pl

        return pl.DataFrame(
            [_polars_column(X, output).alias(name) for output, name in zip(outputs, names, strict=True)]
        )
    return np.column_stack([_objects(output) for output in outputs])


def _decoded(output: OutputColumn) -> np.ndarray:
    """An array of floats, booleans, times in UTC or, for categories, objects."""
    column, numbers = output.column, output.numbers
    if column.kind == "number":
        return numbers
    if column.kind == "boolean":
        return numbers.astype(bool) if np.isin(numbers, (0, 1)).all() else numbers
    if column.kind in TIME_TYPES:
        return np.round(numbers * 1e6).astype(np.int64).astype(TIME_TYPES[column.kind])
    values = np.fromiter(column.categories or (), object)[numbers.astype(np.intp)]
    if output.unseen is not None:
        values[numbers == OpenColumn.unseen_code] = output.unseen
    return values


def _objects(output: OutputColumn) -> np.ndarray:
    if output.column.kind in TIME_TYPES:
        return np.fromiter(map(output.column.decode, output.numbers.tolist()), object)
    return _decoded(output).astype(object)


def _pandas_column(X: Any, output: OutputColumn) -> Any:
    import pandas as pd

    filled = pd.Series(_decoded(output)).infer_objects()
    if output.source is None:
        return filled
    original = X.iloc[:, output.source].reset_index(drop=True)
    if output.column.kind == "category" and isinstance(original.dtype, pd.CategoricalDtype):
        added = [value for value in filled.unique() if value not in original.cat.categories]
        return filled.astype(original.cat.add_categories(added).dtype)
    if output.column.zoned and output.column.kind == "datetime":
        filled = filled.dt.tz_localize("UTC")
    if output.column.kind in TIME_TYPES and original.dtype.kind in "mM" and original.notna().any():
        return original.fillna(filled.astype(original.dtype))  # This keeps the zone, and nanoseconds.
    return filled


def _polars_column(X: Any, output: OutputColumn) -> Any:
    import polars as pl

    values = _decoded(output)
    filled = pl.Series(values.tolist() if values.dtype == object else values, strict=False)
    if output.source is None:
        return filled
    original = X.to_series(output.source)
    if output.column.kind == "category" and isinstance(original.dtype, pl.Enum):
        categories = pl.concat([original.dtype.categories, filled.cast(pl.String)])
        return filled.cast(pl.String).cast(pl.Enum(categories.unique(maintain_order=True)))
    if output.column.kind == "category" and original.dtype == pl.Categorical:
        return filled.cast(pl.String).cast(original.dtype)
    if output.column.zoned and output.column.kind == "datetime":
        filled = filled.dt.replace_time_zone("UTC")
    if output.column.kind in TIME_TYPES and original.dtype.is_temporal():
        return original.fill_null(filled.cast(original.dtype))  # This keeps the zone, and nanoseconds.
    return filled
