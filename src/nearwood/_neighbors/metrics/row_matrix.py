"""Rows as kernels read them. The cell type is looked up at run time, so one compilation serves them all."""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.memory import prefetch
from ..._runtime.simd.vector import convert, int64, load, load_scalar

LANES = 16
NO_INDEX, NO_FLOATS = np.empty(0, np.int32), np.empty(0)
_CELLS: dict[str, np.ndarray] = {
    "doubles": NO_FLOATS,
    "singles": np.empty(0, np.float32),
    "octets": np.empty(0, np.uint8),
}
_FIELD = {cells.dtype: name for name, cells in _CELLS.items()}
_NO_STARTS = np.empty(0, np.int64)


class Rows(Struct):
    sparse: bool
    count: int
    width: int
    itemsize: int  # Which of the next three holds the cells, row after row.
    doubles: np.ndarray
    singles: np.ndarray
    octets: np.ndarray
    starts: np.ndarray  # Sparse only, as in CSR.
    columns: np.ndarray
    scales: np.ndarray  # Cosine only: what brings each row to length 1, or 0 for a row of zeros.
    next_copy: np.ndarray  # If not empty: the next row with the same cells, or -1.


def as_rows(matrix: Any) -> Rows:
    """Wrap a C-ordered float64, float32 or uint8 array, or a canonical CSR matrix of floats."""
    sparse = not isinstance(matrix, np.ndarray)
    cells = np.ascontiguousarray(matrix.data) if sparse else matrix.reshape(-1)
    return Rows(
        sparse=sparse,
        count=matrix.shape[0],
        width=matrix.shape[1],
        itemsize=cells.itemsize,
        starts=np.ascontiguousarray(matrix.indptr, np.int64) if sparse else _NO_STARTS,
        columns=np.ascontiguousarray(matrix.indices, np.int32) if sparse else NO_INDEX,
        scales=NO_FLOATS,
        next_copy=NO_INDEX,
        **_CELLS | {_FIELD[cells.dtype]: cells},
    )


@inline_subkernel
def cell(rows: Rows, offset: int) -> Any:
    if rows.itemsize == 8:
        return load_scalar(rows.doubles, offset)
    if rows.itemsize == 4:
        return np.float64(load_scalar(rows.singles, offset))
    return np.float64(load_scalar(rows.octets, offset))


@inline_subkernel
def cells(rows: Rows, offset: int) -> Any:
    """`LANES` cells as float64."""
    if rows.itemsize == 8:
        return load(rows.doubles, offset, LANES)
    if rows.itemsize == 4:
        return convert(load(rows.singles, offset, LANES), np.float64)
    return convert(load(rows.octets, offset, LANES), np.float64)


@inline_subkernel
def extent(rows: Rows, row: int) -> tuple[int, int]:
    """The offsets at which a row's stored cells start and stop."""
    if rows.sparse:
        return rows.starts[row], rows.starts[row + 1]
    return row * rows.width, (row + 1) * rows.width


@inline_subkernel
def following_copy(rows: Rows, row: int) -> int:
    return int64(load_scalar(rows.next_copy, row)) if len(rows.next_copy) else -1


@inline_subkernel
def prefetch_row(rows: Rows, row: int) -> None:
    """Ask for the start of a dense row. The CPU runs ahead through a long one by itself."""
    if len(rows.scales):
        prefetch(rows.scales, row)
    for byte in range(0, min(rows.width * rows.itemsize + 63, 2048), 64):
        if rows.itemsize == 8:
            prefetch(rows.doubles, row * rows.width + (byte >> 3))
        elif rows.itemsize == 4:
            prefetch(rows.singles, row * rows.width + (byte >> 2))
        else:
            prefetch(rows.octets, row * rows.width + byte)
