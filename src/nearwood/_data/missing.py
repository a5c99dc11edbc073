"""Which columns of a table have missing cells."""

import numpy as np

from .table import Table


def missing_columns(table: Table, weight: np.ndarray | None = None) -> np.ndarray:
    """The positions of the columns in which some row of positive weight has a missing cell."""
    if table.is_sparse:
        if not _has_nan(table.csr().data if table.matrix.format not in ("csr", "csc") else table.matrix.data):
            return np.empty(0, np.int64)
        cells = table.matrix.tocoo()
        is_missing = (
            np.isnan(cells.data) if weight is None else np.isnan(cells.data) & (weight[cells.row] > 0)
        )
        return np.unique(cells.col[is_missing]).astype(np.int64)
    if table.matrix is None:
        suspects = [index for index, cells in enumerate(table.columns) if _has_nan(cells)]
    elif _has_nan(table.matrix):
        suspects = np.flatnonzero(np.isnan(table.matrix.max(axis=0))).tolist()
    else:
        suspects = []
    if suspects and weight is not None and not weight.all():
        suspects = [index for index in suspects if weight[np.isnan(table.columns[index])].any()]
    return np.array(suspects, np.int64)


def _has_nan(numbers: np.ndarray) -> bool:
    """The largest number is NaN if any is. Finding it is one quick pass, and copies nothing."""
    return numbers.dtype.kind == "f" and bool(np.isnan(numbers.max(initial=0.0)))
