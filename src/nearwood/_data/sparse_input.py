"""Sparse matrices from users, checked so that no kernel reads outside an array."""

from typing import Any

import numpy as np
from scipy import sparse

from .readers import native_numbers
from .scalars import exceeds_float64


def checked_matrix(matrix: Any) -> Any:
    """The matrix as CSR or CSC, in a number type that kernels take. May share the input's arrays."""
    try:
        own = _to_compressed(matrix)
    except ValueError as error:
        raise ValueError(f"The sparse matrix is malformed: {error}. Build it again from its cells.") from None
    if own.dtype.kind == "b" and not own.has_canonical_format:  # True stored twice is True, not 2.
        own = own.copy()
        own.sum_duplicates()
    return native_numbers(own)


def _to_compressed(matrix: Any) -> Any:
    """The matrix as CSR or CSC. SciPy's conversions trust the indices, so they are checked first."""
    if matrix.format == "coo":  # The constructor checks.
        matrix = sparse.coo_array((matrix.data, (matrix.row, matrix.col)), shape=matrix.shape)
    elif matrix.format == "dia":
        matrix = sparse.dia_array((matrix.data, matrix.offsets), shape=matrix.shape)
    elif matrix.format == "bsr":
        _check_indices(sparse.bsr_array(matrix))
    elif matrix.format == "lil":
        lengths = list(map(len, matrix.rows))
        if len(lengths) != matrix.shape[0] or lengths != list(map(len, matrix.data)):
            raise ValueError("its lists of columns and of values differ in length")
    layout = sparse.csc_array if matrix.format == "csc" else sparse.csr_array
    own = layout(matrix)  # Shares the arrays but not the flags, which SciPy caches and may be stale.
    _check_indices(own)
    return own


def _check_indices(compressed: Any) -> None:
    compressed.check_format(full_check=True)
    looks_empty = compressed.indptr[-1] <= 0  # Then SciPy looks no further.
    if looks_empty and compressed.indptr.any():
        raise ValueError("indptr must be a non-decreasing sequence")


def is_sparse_number_type(dtype: Any) -> bool:
    """Whether this type of pandas stores numbers and leaves out the zeros."""
    fill_value = getattr(dtype, "fill_value", None)
    omits_zeros = isinstance(fill_value, int | float | np.generic) and fill_value == 0
    return omits_zeros and dtype.subtype.kind in "biuf"


def matrix_of_frame(frame: Any) -> Any:
    """A frame of sparse columns as CSC, or None if no one type holds them all. pandas needs one type."""
    columns = [series.array for _, series in frame.items()]
    data = np.concatenate([column.sp_values for column in columns])
    if data.dtype.kind == "f" and any(exceeds_float64(column.sp_values) for column in columns):
        return None
    if data.dtype == np.float16:  # SciPy has no such type.
        data = data.astype(np.float32)
    rows = np.concatenate([column.sp_index.indices for column in columns])
    offsets = np.cumsum([0, *(column.npoints for column in columns)])
    return sparse.csc_array((data, rows, offsets), frame.shape)


def stored_and_zero(matrix: Any, index: int) -> np.ndarray:
    """The stored cells of a CSC column, then one zero if any cell is not stored."""
    stored = matrix.data[matrix.indptr[index] : matrix.indptr[index + 1]]
    return stored if len(stored) == matrix.shape[0] else np.append(stored, stored.dtype.type(0))
