"""Which columns of a table have missing cells."""

import numpy as np

from .._runtime import chunk_ranges, parallel_map
from .table import Table

_MIN_THREAD_CELLS = 2**19  # Fewer are read in the time that a thread takes to wake.


def missing_columns(table: Table, weight: np.ndarray | None = None, threads: int = 1) -> np.ndarray:
    """The positions of the columns in which some row of positive weight has a missing cell."""
    if table.is_sparse:
        if not _has_nan(table.csr().data if table.matrix.format not in ("csr", "csc") else table.matrix.data):
            return np.empty(0, np.int64)
        cells = table.matrix.tocoo()
        is_missing = (
            np.isnan(cells.data) if weight is None else np.isnan(cells.data) & (weight[cells.row] > 0)
        )
        return np.unique(cells.col[is_missing]).astype(np.int64)
    threads = min(threads, table.n_rows * table.n_columns // _MIN_THREAD_CELLS + 1)
    if table.matrix is None:
        suspects = np.flatnonzero(parallel_map(_has_nan, table.columns, threads)).tolist()
    elif any(parallel_map(_has_nan, _parts(table.matrix, threads), threads)):
        suspects = _columns_with_nan(table.matrix, threads)
    else:
        suspects = []
    if suspects and weight is not None and not weight.all():
        suspects = [index for index in suspects if weight[np.isnan(table.columns[index])].any()]
    return np.array(suspects, np.int64)


def _columns_with_nan(matrix: np.ndarray, threads: int) -> list[int]:
    """Not by each column's maximum: NumPy resets the floating-point flags for every row that has a NaN."""
    bands = chunk_ranges(len(matrix), _MIN_THREAD_CELLS // matrix.shape[1])
    found = parallel_map(lambda band: np.isnan(matrix[slice(*band)]).any(axis=0), bands, threads)
    return np.flatnonzero(np.any(found, axis=0)).tolist()


def _parts(matrix: np.ndarray, n_parts: int) -> list[np.ndarray]:
    """Cut along the axis that keeps each part's cells together."""
    if n_parts == 1:
        return [matrix]
    return np.array_split(matrix.T if matrix.flags.f_contiguous and matrix.shape[1] > 1 else matrix, n_parts)


def _has_nan(numbers: np.ndarray) -> bool:
    """The largest number is NaN if any is. Finding it is one quick pass, and copies nothing."""
    return numbers.dtype.kind == "f" and bool(np.isnan(numbers.max(initial=0.0)))
