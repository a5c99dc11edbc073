"""A table's cells as kernels read them: in place, whatever their dtype and layout.

A column is described by an address, a stride and a dtype, which are looked up at run time. So one compilation
serves arrays in either order, the separate columns of a frame and sparse matrices, and nothing is copied.
Every cell is read as a float64, and -0.0 as 0.0.
"""

from typing import Any

import numpy as np

from .._runtime import inline_subkernel, subkernel
from .._runtime.jit.struct import Struct
from .._runtime.simd.memory import load_at
from .._runtime.simd.vector import int64
from .table import Table

_FLOAT32, _FLOAT64, _INT64, _INT32, _INT16, _INT8, _UINT8 = range(7)
DTYPES = {np.dtype(name): code for code, name in enumerate(["f4", "f8", "i8", "i4", "i2", "i1", "u1"])}
DTYPES[np.dtype(bool)] = _UINT8
_NO_ROWS, _NO_OFFSETS = np.empty(0, np.int32), np.empty(0, np.int64)


class MatrixView(Struct):
    """Made by `matrix_view`. It keeps the memory that it points to alive, as its attribute `owner`."""

    address: np.ndarray  # Of each column's first cell; of its first stored value if the table is sparse.
    stride: np.ndarray  # Bytes from one of a column's cells to the next.
    dtype: np.ndarray  # Each column's code in `DTYPES`.
    row_of: np.ndarray  # The table's row for each row of the view. Empty if they are the same.
    indptr: np.ndarray  # As in CSC. Empty if the table is dense.
    indices: np.ndarray

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A MatrixView holds addresses of this process. Pickle its table instead.")


def matrix_view(table: Table, rows: np.ndarray | None = None) -> MatrixView:
    """A view of these rows of the table, or of all."""
    row_of = _NO_ROWS if rows is None else rows.astype(np.int32)
    indptr, indices = _NO_OFFSETS, _NO_ROWS
    address, stride, dtype = np.empty((3, table.n_columns), np.int64)
    owner: Any
    if table.is_sparse:
        matrix = _without_zeros(table.csc() if rows is None else table.csc()[rows].sorted_indices())
        owner = np.ascontiguousarray(_readable(matrix.data))
        row_of = _NO_ROWS
        indptr = matrix.indptr.astype(np.int64)
        indices = np.ascontiguousarray(matrix.indices, np.int32)
        address[:] = owner.ctypes.data + indptr[:-1] * owner.itemsize
        stride[:] = owner.itemsize
        dtype[:] = DTYPES[owner.dtype]
    elif table.matrix is not None:
        owner = _readable(table.matrix)
        address[:] = owner.ctypes.data + np.arange(table.n_columns) * owner.strides[1]
        stride[:] = owner.strides[0]
        dtype[:] = DTYPES[owner.dtype]
    else:
        owner = [_readable(column) for column in table.columns]
        address[:] = [column.ctypes.data for column in owner]
        stride[:] = [column.strides[0] for column in owner]
        dtype[:] = [DTYPES[column.dtype] for column in owner]
    return MatrixView(
        address=address,
        stride=stride,
        dtype=dtype,
        row_of=row_of,
        indptr=indptr,
        indices=indices,
        owner=owner,
    )


def _readable(array: np.ndarray) -> np.ndarray:
    """The array itself, or a copy as floats if its dtype is a rare one."""
    if array.dtype in DTYPES:
        return array
    return array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)


def _without_zeros(matrix: Any) -> Any:
    if not matrix.data.all():
        matrix = matrix.copy()
        matrix.eliminate_zeros()
    return matrix


@inline_subkernel
def _number_at(address: int, dtype: int) -> float:
    if dtype == _FLOAT32:
        return np.float64(load_at(address, np.float32))
    if dtype == _FLOAT64:
        return load_at(address, np.float64)
    if dtype == _INT64:
        return np.float64(load_at(address, np.int64))
    if dtype == _INT32:
        return np.float64(load_at(address, np.int32))
    if dtype == _INT16:
        return np.float64(load_at(address, np.int16))
    return np.float64(load_at(address, np.int8) if dtype == _INT8 else load_at(address, np.uint8))


@subkernel
def read_cells(view: MatrixView, column: int, start: int, stop: int, out: np.ndarray) -> None:
    """Copy a range of a column's rows, or of its stored values if it is sparse."""
    address, stride, dtype = view.address[column], view.stride[column], view.dtype[column]
    if dtype == _FLOAT32 and len(view.row_of) == 0:  # The commonest cases have loops without tests.
        for i in range(stop - start):
            out[i] = load_at(address + (start + i) * stride, np.float32) + 0.0
    elif dtype == _FLOAT64 and len(view.row_of) == 0:
        for i in range(stop - start):
            out[i] = load_at(address + (start + i) * stride, np.float64) + 0.0
    else:
        for i in range(stop - start):
            row = view.row_of[start + i] if len(view.row_of) else start + i
            out[i] = _number_at(address + row * stride, dtype) + 0.0


@subkernel
def read_rows(view: MatrixView, column: int, rows: np.ndarray, out: np.ndarray) -> None:
    """Copy a dense column's cells in these rows."""
    address, stride, dtype = view.address[column], view.stride[column], view.dtype[column]
    if dtype == _FLOAT32 and len(view.row_of) == 0:
        for i in range(len(rows)):
            out[i] = load_at(address + rows[i] * stride, np.float32) + 0.0
    elif dtype == _FLOAT64 and len(view.row_of) == 0:
        for i in range(len(rows)):
            out[i] = load_at(address + rows[i] * stride, np.float64) + 0.0
    else:
        for i in range(len(rows)):
            row = view.row_of[np.uint32(rows[i])] if len(view.row_of) else rows[i]
            out[i] = _number_at(address + row * stride, dtype) + 0.0


@inline_subkernel
def stored_cell(view: MatrixView, column: int, index: int) -> float:
    """A dense column's cell in row `index`, or a sparse column's stored value number `index`."""
    index = int64(view.row_of[index]) if len(view.row_of) else index
    return _number_at(view.address[column] + index * view.stride[column], view.dtype[column]) + 0.0


@subkernel
def cell(view: MatrixView, column: int, row: int) -> float:
    """Any cell, dense or sparse. In a sparse column this is a binary search."""
    if len(view.indptr):
        low, high = view.indptr[column], view.indptr[column + 1]
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if view.indices[middle] < row else (low, middle)
        if low == view.indptr[column + 1] or view.indices[low] != row:
            return 0.0
        row = low - view.indptr[column]
    return stored_cell(view, column, row)
