"""Whatever users pass as X, as a matrix of numbers or as a list of columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .readers import library_of, native_numbers
from .scalars import is_long_double_beyond_float64, may_be_rounded
from .sparse_input import checked_matrix, is_sparse_number_type, matrix_of_frame

Name = str | int

_SHORT_COLUMN = 2_000  # rows: quicker to copy than to get out of pandas as a Series
_SMALL_FRAME = 1 << 20  # cells


@dataclass
class RawInput:
    """Has either `matrix`, numeric and perhaps sparse, or `columns`, each fit for `read_column`."""

    shape: tuple[int, int]
    names: tuple[Name, ...] | None = None
    matrix: Any = None
    columns: Sequence[Any] = ()
    boolean: bool = False  # the matrix held booleans
    typed: bool = True  # Each column could have had its own type, unlike those of an array or of rows.

    def __len__(self) -> int:
        return self.shape[0]

    def dense_columns(self) -> Sequence[Any]:
        """`columns`, or those of a dense `matrix`."""
        return self.columns if self.matrix is None else list(self.matrix.T)


def open_input(X: Any, as_numbers: bool = False) -> RawInput:
    """`as_numbers` says that every cell will be compared as float64, so columns need not keep their types."""
    source = _open(X, as_numbers)
    for size, what in zip(source.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"Found array with 0 {what}(s) (shape={source.shape}) while a minimum of 1 is required."
            )
    return source


def _open(X: Any, as_numbers: bool) -> RawInput:
    if isinstance(X, np.ndarray):
        return _from_array(X)
    if isinstance(X, RawInput):
        return X
    if sparse.issparse(X):
        return _from_sparse(X)
    if isinstance(X, Mapping):
        return _from_mapping(X)
    if isinstance(X, list | tuple):
        return _from_rows(X, as_numbers)
    if X is None:
        raise ValueError("Expected array-like (array or non-string sequence), got None.")
    frame = as_frame(X)
    if frame is None:
        if isinstance(X, Iterator):
            raise TypeError(f"A {type(X).__name__} can be read only once. Pass a list of its rows.")
        return _from_array(np.asarray(X))
    library, names = library_of(frame), names_of(frame)
    if library == "pandas":
        return _from_pandas(frame, names, as_numbers)
    return RawInput(frame.shape, names, columns=frame.get_columns() if library == "polars" else frame.columns)


def as_frame(X: Any) -> Any:
    """X as a data frame of pandas, polars or Arrow, or None if it is no data frame."""
    if type(X).__name__ == "LazyFrame":
        raise TypeError("A lazy frame has no rows yet. Call .collect() on it first.")
    if not hasattr(type(X), "columns") or isinstance(X, RawInput):
        return None
    if library_of(X):
        return X
    if hasattr(type(X), "__arrow_c_stream__"):
        import pyarrow

        return pyarrow.table(X)
    if hasattr(type(X), "__dataframe__"):
        import pyarrow.interchange

        return pyarrow.interchange.from_dataframe(X)
    return None


def names_of(frame: Any) -> tuple[Name, ...]:
    library = library_of(frame)
    if library == "pandas":
        return _builtin_names(frame.columns.tolist())
    return tuple(frame.columns if library == "polars" else frame.column_names)


def _builtin_names(names: list[Any]) -> tuple[Name, ...]:
    if set(map(type, names)) <= {str, int}:
        return tuple(names)
    return tuple(int(name) if isinstance(name, int | np.integer) else str(name) for name in names)


def _check_two_dimensions(shape: tuple[int, ...]) -> None:
    if len(shape) > 2:
        raise ValueError(f"Found array with dim {len(shape)}, while dim <= 2 is required: rows and columns.")
    if len(shape) < 2:
        raise ValueError(
            f"Expected 2D array, got {'1D' if shape else 'scalar'} array instead (shape={shape}).\n"
            "Reshape your data either using array.reshape(-1, 1) if your data has a single feature "
            "or array.reshape(1, -1) if it contains a single sample."
        )


def _from_array(array: np.ndarray) -> RawInput:
    if array.dtype.names and array.ndim == 1:
        names = array.dtype.names
        return RawInput((len(array), len(names)), names, columns=[array[name] for name in names])
    _check_two_dimensions(array.shape)
    shape = (array.shape[0], array.shape[1])
    if np.ma.is_masked(array):
        return RawInput(shape, columns=list(array.T), typed=False)
    array = np.asarray(array)
    if array.dtype.kind not in "biufc" or is_long_double_beyond_float64(array):
        return RawInput(shape, columns=list(array.T), typed=False)
    return RawInput(shape, matrix=native_numbers(array), boolean=array.dtype.kind == "b")


def _from_sparse(matrix: Any) -> RawInput:
    _check_two_dimensions(matrix.shape)
    return RawInput(matrix.shape, matrix=checked_matrix(matrix), boolean=matrix.dtype.kind == "b")


def is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping) and np.iterable(value)


def _from_mapping(X: Mapping[Any, Any]) -> RawInput:
    """Named columns, or one row of named cells."""
    columns = list(X.values())
    if not all(map(is_sequence, columns)):
        columns = [[cell] for cell in columns]
    lengths = dict(zip(X, map(len, columns), strict=True))
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The columns have different lengths: {lengths}.")
    return RawInput(
        (len(columns[0]) if columns else 0, len(columns)), _builtin_names(list(X)), columns=columns
    )


def _from_rows(rows: Sequence[Any], as_numbers: bool) -> RawInput:
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: [cell_of(row, name) for row in rows] for name in names}
        return replace(_from_mapping(columns), typed=False)
    if not rows or not is_sequence(rows[0]):
        _check_two_dimensions((len(rows),))
    width = len(rows[0])
    for index, row in enumerate(rows):
        if not (type(row) is list or is_sequence(row)) or len(row) != width:
            raise ValueError(f"Row {index} does not have {width} cells, as the first row does.")
    # NumPy would turn numbers beside text into text and booleans beside numbers into numbers, and drop masks.
    is_numeric = all(isinstance(cell, int | float | np.number) and type(cell) is not bool for cell in rows[0])
    if is_numeric and not isinstance(rows[0], np.ma.MaskedArray):
        array = np.asarray(rows)
        if array.dtype.kind in "iufc" and (as_numbers or not may_be_rounded(array)):
            return _from_array(array)
    if width and is_sequence(next(iter(rows[0]))):
        _check_two_dimensions((len(rows), width, 0))
    return RawInput((len(rows), width), columns=list(zip(*rows, strict=True)), typed=False)


def is_series(X: Any) -> bool:
    return library_of(X) == "pandas" and hasattr(X, "to_dict") and X.ndim == 1


def field_names(row: Any) -> Sequence[Any]:
    """The names in a named tuple, a NumPy record or a row from a database; none for any other row."""
    if isinstance(row, np.void):
        return row.dtype.names or ()
    if hasattr(type(row), "_fields"):
        return row._fields
    return row.keys() if type(row).__module__ == "sqlite3" else ()


def row_as_dict(row: Any) -> dict[Any, Any]:
    """A pandas Series, or a row with `field_names`."""
    return row.to_dict() if is_series(row) else dict(zip(field_names(row), row, strict=True))


def cell_of(row: Mapping[Any, Any], name: Any) -> Any:
    if name not in row:
        if name == 0:
            raise ValueError(
                "The row has no key 0. If the model was fitted without column names, give it a list of rows, "
                "or the keys 0, 1, ..."
            )
        raise ValueError(f"The row has no key {name!r}. Give every column; None stands for a missing cell.")
    return row[name]


def _from_pandas(frame: Any, names: tuple[Name, ...], as_numbers: bool) -> RawInput:
    dtypes = set(frame.dtypes.tolist())
    if dtypes and all(map(is_sparse_number_type, dtypes)):
        matrix = matrix_of_frame(frame)
        if matrix is not None:
            return replace(_from_sparse(matrix), names=names)
    numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    # One matrix is quickest to read, unless making it means copying a large frame.
    small = frame.size < _SMALL_FRAME or len(frame) < _SHORT_COLUMN
    if numeric and len(dtypes) == 1 and (small or _is_one_block(frame)):
        return replace(_from_array(frame.to_numpy()), names=names)
    if numeric and as_numbers and small:
        return replace(_from_array(frame.to_numpy(np.float64)), names=names)
    return RawInput(frame.shape, names, columns=[series for _, series in frame.items()])


def _is_one_block(frame: Any) -> bool:
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy())
