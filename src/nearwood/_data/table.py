"""A table in which every cell is a number and NaN means missing."""

from typing import Any, Literal

import numpy as np
from scipy import sparse

_BLOCK_CELLS = 1 << 16


class Table:
    """Holds a 2-D array, a sparse matrix or a list of columns, and never writes to them.

    `matrix` is the array or sparse matrix, often the caller's own, or None if there are only columns.
    Cells are native integers, float32 or float64.
    """

    __slots__ = ("_columns", "is_sparse", "matrix", "n_columns", "n_rows")

    def __init__(self, cells: Any) -> None:
        self._columns: list[np.ndarray] | None = None
        self.matrix: Any = None
        if type(cells) is list:
            self._columns = cells
            self.is_sparse = False
            self.n_rows, self.n_columns = len(cells[0]), len(cells)
        else:
            self.matrix = cells
            self.is_sparse = type(cells) is not np.ndarray
            self.n_rows, self.n_columns = cells.shape

    @property
    def columns(self) -> list[np.ndarray]:
        """One array a column. A sparse table is made dense for this."""
        if self._columns is None:
            self._columns = list((self.dense(order="F") if self.is_sparse else self.matrix).T)
        return self._columns

    def dense(self, start: int = 0, stop: int | None = None, order: Literal["C", "F"] = "C") -> np.ndarray:
        """These rows as float32 if that loses nothing, else as float64. May be a view of the input."""
        if self.matrix is not None:
            block = self.csr_rows(start, stop).toarray() if self.is_sparse else self.matrix[start:stop]
            return np.asarray(block, dtype=_float_type([block]), order=order)
        parts = [column[start:stop] for column in self.columns]
        block = np.empty((len(parts[0]), len(parts)), dtype=_float_type(parts), order=order)
        # Rows of a C-ordered block are filled a few at a time, so that they stay in the cache.
        step = max(_BLOCK_CELLS // len(parts), 1024) if order == "C" else max(len(block), 1)
        for first in range(0, len(block), step):
            for target, part in zip(block[first : first + step].T, parts, strict=True):
                target[:] = part[first : first + step]
        return block

    def csr_rows(self, start: int, stop: int | None) -> Any:
        """Some rows of `csr()`."""
        if self.matrix is None or not self.is_sparse:
            return sparse.csr_array(self.dense(start, stop))
        self.matrix = self.csr()  # Convert once, however many blocks are asked for.
        return self.matrix[start:stop]

    def csr(self) -> Any:
        """Float32 or float64 CSR with sorted indices and no duplicates. May share the input's arrays."""
        return self._compressed(sparse.csr_array)

    def csc(self) -> Any:
        """As `csr`, by column."""
        return self._compressed(sparse.csc_array)

    def _compressed(self, layout: Any) -> Any:
        if not self.is_sparse:
            return layout(self.dense())
        matrix = self.canonical(layout)
        return matrix.astype(_float_type([matrix.data]), copy=False)

    def canonical(self, layout: Any) -> Any:
        """The sparse matrix in this layout and its own number type, with sorted indices and no duplicates."""
        matrix = self.matrix if isinstance(self.matrix, layout) else layout(self.matrix)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix

    def take(self, rows: np.ndarray | slice) -> "Table":
        """The rows at these positions, or under this mask."""
        if self.matrix is None:
            return Table([column[rows] for column in self.columns])
        is_row_major = not self.is_sparse and self.matrix.flags.c_contiguous
        if is_row_major and isinstance(rows, np.ndarray) and rows.dtype.kind == "i":
            return Table(self.matrix.take(rows, axis=0))  # This is quicker than a subscript.
        return Table((self.csr() if self.is_sparse else self.matrix)[rows])


def _float_type(arrays: list[np.ndarray]) -> type:
    """Float32 if it holds every cell, which for whole numbers is up to 2^24; else float64."""
    if any(array.dtype == np.float64 for array in arrays):
        return np.float64
    wide = (array for array in arrays if array.dtype.kind != "f" and array.itemsize > 2 and array.size)
    return np.float32 if all(a.min() >= -(2**24) and a.max() <= 2**24 for a in wide) else np.float64
