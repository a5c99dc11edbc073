"""Learning each column's unit for `scale="range"` and `scale="standard"`."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._runtime import chunk_ranges

_BLOCK_CELLS = 1 << 18  # Of a temporary array.


def fit_scaling(matrix: Any, scale: str) -> tuple[np.ndarray, np.ndarray]:
    """Each column's (minimum, range) or (mean, standard deviation), over its known cells."""
    if sparse.issparse(matrix):
        low, high = matrix.min(axis=0).toarray().ravel(), matrix.max(axis=0).toarray().ravel()
    else:
        low, high = np.fmin.reduce(matrix, axis=0), np.fmax.reduce(matrix, axis=0)
    low = np.nan_to_num(low.astype(np.float64))
    high = np.nan_to_num(high.astype(np.float64))
    with np.errstate(over="ignore"):
        extent = np.minimum(high - low, np.finfo(float).max)
    if scale == "range":
        return low, extent
    unit = np.where(extent > 0, extent, 1)  # In this unit no square overflows.
    moment = _sparse_moment if sparse.issparse(matrix) else _dense_moment
    mean = low + moment(matrix, low, unit, 1) * unit
    return mean, np.sqrt(moment(matrix, mean, unit, 2)) * unit


def _dense_moment(matrix: np.ndarray, centre: np.ndarray, unit: np.ndarray, power: int) -> np.ndarray:
    """Each column's mean of `((cell - centre) / unit) ** power`."""
    n_rows, n_columns = matrix.shape
    sums, n_known = np.zeros(n_columns), np.zeros(n_columns)
    for start, stop in chunk_ranges(n_rows, _BLOCK_CELLS // n_columns):
        terms = ((matrix[start:stop] - centre) / unit) ** power
        is_known = terms == terms
        sums += terms.sum(axis=0, where=is_known)
        n_known += is_known.sum(axis=0)
    return sums / np.maximum(n_known, 1)


def _sparse_moment(matrix: Any, centre: np.ndarray, unit: np.ndarray, power: int) -> np.ndarray:
    n_rows, n_columns = matrix.shape
    columns = matrix.indices
    stored = np.bincount(columns, ((matrix.data - centre[columns]) / unit[columns]) ** power, n_columns)
    n_zeros = n_rows - np.bincount(columns, minlength=n_columns)
    return (stored + n_zeros * (-centre / unit) ** power) / n_rows
