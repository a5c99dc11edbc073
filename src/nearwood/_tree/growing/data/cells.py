"""The caller's cells, read in place whatever their dtype and layout."""

from typing import Any

import numpy as np

from ...._data import Table
from ...._runtime import cold_subkernel, inline_subkernel, subkernel
from ...._runtime.simd.memory import load_at
from ..state import Source, signed

DTYPES = {np.dtype(name): code for code, name in enumerate(["f4", "f8", "i8", "i4", "i2", "i1", "u1"])}
DTYPES[np.dtype(bool)] = DTYPES[np.dtype("u1")]
_NO_ROWS, _NO_OFFSETS = np.empty(0, np.int32), np.empty(0, np.int64)


def _readable(array: np.ndarray) -> np.ndarray:
    if array.dtype in DTYPES:
        return array
    return array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)


def open_source(table: Table, rows: np.ndarray | None) -> tuple[Source, Any]:
    """Describe these rows of the table, or all. The second result owns the memory: keep it alive."""
    row_of = _NO_ROWS if rows is None else rows.astype(np.int32)
    indptr, indices, n_columns = _NO_OFFSETS, _NO_ROWS, table.n_columns
    owner: Any
    if table.is_sparse:
        matrix = table.csc() if rows is None else table.csc()[rows].sorted_indices()
        if not matrix.data.all():
            matrix = matrix.copy()
            matrix.eliminate_zeros()
        owner = np.ascontiguousarray(_readable(matrix.data))
        row_of, indptr = _NO_ROWS, matrix.indptr.astype(np.int64)
        indices = np.ascontiguousarray(matrix.indices, np.int32)
        layout = owner.ctypes.data + indptr[:-1] * owner.itemsize, owner.itemsize, DTYPES[owner.dtype]
    elif table.matrix is not None:
        owner = _readable(table.matrix)
        layout = (
            owner.ctypes.data + np.arange(n_columns) * owner.strides[1],
            owner.strides[0],
            DTYPES[owner.dtype],
        )
    else:
        owner = [_readable(column) for column in table.columns]
        layout = tuple(zip(*((c.ctypes.data, c.strides[0], DTYPES[c.dtype]) for c in owner), strict=True))
    address, stride, dtype = described = np.empty((3, n_columns), np.int64)
    described[0], described[1], described[2] = layout
    return Source(
        address=address, stride=stride, dtype=dtype, row_of=row_of, indptr=indptr, indices=indices
    ), owner


@inline_subkernel
def _number_at(address: int, dtype: int) -> float:
    if dtype == 0:
        return np.float64(load_at(address, np.float32))
    if dtype == 1:
        return load_at(address, np.float64)
    if dtype == 2:
        return np.float64(load_at(address, np.int64))
    if dtype == 3:
        return np.float64(load_at(address, np.int32))
    if dtype == 4:
        return np.float64(load_at(address, np.int16))
    return np.float64(load_at(address, np.int8) if dtype == 5 else load_at(address, np.uint8))


@subkernel
def read_cells(source: Source, column: int, start: int, stop: int, out: np.ndarray) -> None:
    """Copy a stretch of a column's rows, or of its stored values if it is sparse. -0.0 becomes 0.0."""
    address, stride, dtype = source.address[column], source.stride[column], source.dtype[column]
    if dtype == 0 and len(source.row_of) == 0:
        for i in range(stop - start):
            out[i] = load_at(address + (start + i) * stride, np.float32) + 0.0
    else:
        for i in range(stop - start):
            row = source.row_of[start + i] if len(source.row_of) else start + i
            out[i] = _number_at(address + row * stride, dtype) + 0.0


@subkernel
def read_rows(source: Source, column: int, rows: np.ndarray, out: np.ndarray) -> None:
    """Copy a dense column's cells in these training rows."""
    address, stride, dtype = source.address[column], source.stride[column], source.dtype[column]
    for i in range(len(rows)):
        row = source.row_of[np.uint32(rows[i])] if len(source.row_of) else rows[i]
        out[i] = _number_at(address + row * stride, dtype) + 0.0


@inline_subkernel
def stored_cell(source: Source, column: int, index: int) -> float:
    """The value in a training row of a dense column; of a sparse one, its stored value at this index."""
    index = signed(source.row_of[index]) if len(source.row_of) else index
    return _number_at(source.address[column] + index * source.stride[column], source.dtype[column]) + 0.0


@cold_subkernel
def cell(source: Source, column: int, row: int) -> float:
    """The value in a training row."""
    if len(source.indptr):
        low, high = source.indptr[column], source.indptr[column + 1]
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if source.indices[middle] < row else (low, middle)
        if low == source.indptr[column + 1] or source.indices[low] != row:
            return 0.0
        row = low - source.indptr[column]
    return stored_cell(source, column, row)
