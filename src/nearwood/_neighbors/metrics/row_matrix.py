"""Rows as the distance kernels read them: one after another in memory, a vector of cells at a time.

The cell type is looked up at run time, so that one compilation serves them all. Trees read a table by column
and in any layout, through `_data/matrix_view.py`, which has no vector loads.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, subkernel
from ..._runtime.aligned import CACHE_LINE
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.memory import prefetch
from ..._runtime.simd.vector import convert, load, load_scalar, reinterpret, where

LANES = 16  # Columns in a vector. It fixes the order of summation, so it is the same on every CPU.
CELL_TYPES = tuple(map(np.dtype, [np.float64, np.float32, np.float16, np.uint8, np.int8]))
NO_INDICES = np.empty(0, np.int32)
NO_FLOATS = np.empty(0)
_NO_FLOAT32, _NO_STARTS = np.empty(0, np.float32), np.empty(0, np.int64)
_MAX_PREFETCH_BYTES = 2048  # Further into a long row, the CPU runs ahead by itself.
_FLOAT16_VECTOR_BYTES = 2 * LANES


class RowMatrix(Struct):
    is_sparse: bool
    n_rows: int
    n_columns: int
    itemsize: int
    cell_bytes: np.ndarray  # The cells as uint8, from which float16, uint8 and int8 are read.
    float64: np.ndarray  # The cells if they have this type, and else empty.
    float32: np.ndarray
    sign_bit: int  # 128 for int8, and otherwise 0. A byte b stands for (b ^ sign_bit) - sign_bit.
    indptr: np.ndarray  # Sparse only, as in CSR.
    indices: np.ndarray
    inverse_norms: np.ndarray  # Cosine only: what brings each row to length 1, or 0 for a row of zeros.


def row_matrix(matrix: Any) -> RowMatrix:
    """Wrap a C-ordered array of one of the `CELL_TYPES`, or a canonical CSR matrix of float64 or float32."""
    is_sparse = not isinstance(matrix, np.ndarray)
    cells = np.ascontiguousarray(matrix.data) if is_sparse else matrix.reshape(-1)
    itemsize = cells.itemsize
    n_rows, n_columns = matrix.shape
    return RowMatrix(
        is_sparse=is_sparse,
        n_rows=n_rows,
        n_columns=n_columns,
        itemsize=itemsize,
        cell_bytes=cells.view(np.uint8),
        float64=cells if itemsize == 8 else NO_FLOATS,
        float32=cells if itemsize == 4 else _NO_FLOAT32,
        sign_bit=128 if itemsize == 1 and cells.dtype == np.int8 else 0,
        indptr=np.ascontiguousarray(matrix.indptr, np.int64) if is_sparse else _NO_STARTS,
        indices=np.ascontiguousarray(matrix.indices, np.int32) if is_sparse else NO_INDICES,
        inverse_norms=NO_FLOATS,
    )


@inline_subkernel
def row_extent(rows: RowMatrix, row: int) -> tuple[int, int]:
    """The offsets at which a row's stored cells start and stop."""
    if rows.is_sparse:
        return load_scalar(rows.indptr, row), load_scalar(rows.indptr, row + 1)
    return row * rows.n_columns, (row + 1) * rows.n_columns


@inline_subkernel
def _decode_float16(bits: Any) -> Any:
    """The float64 that 16 bits stand for, or a vector of them. Not every CPU has an instruction for this.

    A float32 has 13 more bits of fraction, and an exponent that counts from 127 and not from 15. So 1.0,
    which is 0x3C00, becomes (0x3C00 << 13) + (112 << 23) = 0x3F80_0000.
    """
    magnitude = bits & 0x7FFF
    is_finite = magnitude < 0x7C00
    exponent_shift = where(is_finite, np.int32(112 << 23), np.int32(224 << 23))  # All ones stay all ones.
    normal = reinterpret(convert(magnitude * (1 << 13) + exponent_shift, np.int32), np.float32)
    size = where(magnitude >= 0x400, normal, convert(magnitude, np.float32) * 2.0**-24)
    return convert(where(bits == magnitude, size, size * -1.0), np.float64)


@subkernel
def _load_float16(cell_bytes: np.ndarray, offset: int) -> float:
    low, high = (
        np.int32(load_scalar(cell_bytes, 2 * offset)),
        np.int32(load_scalar(cell_bytes, 2 * offset + 1)),
    )
    return _decode_float16((high << 8) | low)


@inline_subkernel
def load_cell(rows: RowMatrix, offset: int) -> Any:
    """One stored cell as float64."""
    if rows.itemsize == 8:
        return load_scalar(rows.float64, offset)
    if rows.is_sparse or rows.itemsize == 4:
        return np.float64(load_scalar(rows.float32, offset))
    if rows.itemsize == 2:
        return _load_float16(rows.cell_bytes, offset)
    return np.float64((np.int32(load_scalar(rows.cell_bytes, offset)) ^ rows.sign_bit) - rows.sign_bit)


@inline_subkernel
def load_cells(rows: RowMatrix, offset: int) -> Any:
    """`LANES` stored cells as float64."""
    if rows.itemsize == 8:
        return load(rows.float64, offset, LANES)
    if rows.itemsize == 4:
        return convert(load(rows.float32, offset, LANES), np.float64)
    if rows.itemsize == 2:
        bits = reinterpret(load(rows.cell_bytes, 2 * offset, _FLOAT16_VECTOR_BYTES), np.uint16)
        return _decode_float16(convert(bits, np.int32))
    octets = convert(load(rows.cell_bytes, offset, LANES), np.int32)
    return convert((octets ^ rows.sign_bit) - rows.sign_bit, np.float64)


@inline_subkernel
def row_scale(rows: RowMatrix, row: int) -> float:
    """What a row's cells are multiplied by before they are compared."""
    return load_scalar(rows.inverse_norms, row) if len(rows.inverse_norms) else 1.0


@inline_subkernel
def prefetch_cells(rows: RowMatrix, row: int, column: int) -> None:
    """Start to load `LANES` cells of a dense row. Spread over a loop, such requests are seldom dropped."""
    byte = (row * rows.n_columns + column) * rows.itemsize
    prefetch(rows.cell_bytes, byte)
    prefetch(rows.cell_bytes, byte + LANES * rows.itemsize // 2)


@inline_subkernel
def prefetch_row(rows: RowMatrix, row: int) -> None:
    """Start to load a dense row into the cache."""
    if len(rows.inverse_norms):
        prefetch(rows.inverse_norms, row)
    row_bytes = rows.n_columns * rows.itemsize
    byte = row * row_bytes
    last = byte + min(row_bytes, _MAX_PREFETCH_BYTES) - 1
    prefetch(rows.cell_bytes, last)  # A row may begin in the middle of a line, and so reach into one more.
    while byte < last:
        prefetch(rows.cell_bytes, byte)
        byte += CACHE_LINE
