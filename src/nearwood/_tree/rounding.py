"""What rounding the cells to float32, as scikit-learn does, would do to a tree's answers.

The thresholds cannot tell: the two values that one lies between may be any distance apart. So `fit` finds
out while it has the rows, and `to_sklearn` relies on that.
"""

import numpy as np

from .._data import Schema, Table
from .nodes import ALL_BRANCHES, Nodes
from .predicting import Predictor

MAX_FLOAT32 = float(np.finfo(np.float32).max)
_MAX_EXACT_INT = 2**24  # Float32 holds every whole number up to here.


def to_float32(values: np.ndarray) -> np.ndarray:
    """The nearest finite float32; NaN stays."""
    return np.clip(values, -MAX_FLOAT32, MAX_FLOAT32).astype(np.float32)


def floor_to_float32(values: np.ndarray) -> np.ndarray:
    nearest = to_float32(values)
    is_above = (nearest > values) & (nearest > -MAX_FLOAT32)
    return np.nextafter(nearest, np.float32(-np.inf), out=nearest, where=is_above)


def thresholds_for_float32(nodes: Nodes) -> np.ndarray:
    """What rounded cells are compared with.

    C4.5's thresholds are training values, which must still go left when they are rounded up.
    """
    is_c45 = nodes.missing_branch == ALL_BRANCHES
    if not is_c45.any():
        return nodes.threshold
    return np.where(is_c45, np.maximum(nodes.threshold, to_float32(nodes.threshold)), nodes.threshold)


def survives_float32(schema: Schema, nodes: Nodes, table: Table, n_jobs: int | None) -> bool | None:
    """Whether every row reaches the same leaf once it is rounded. None unless all columns hold numbers."""
    if not schema._numeric:
        return None
    if _is_harmless_for_types(nodes, table):
        return True
    # Moving the thresholds has the effect of rounding the cells, without a copy of the table.
    moved = nodes._replace(threshold=_last_double_on_left(thresholds_for_float32(nodes)))
    leaves = Predictor(moved).leaves(table, n_jobs)
    # Rows cross a threshold in one direction only, so the highest test that any crosses changes the counts.
    counts = np.bincount(leaves, minlength=len(nodes.n_rows))
    if np.array_equal(counts, np.where(nodes.n_children, 0, nodes.n_rows)):
        return True
    # The counts also differ if rows were held out, had no weight, or were divided by C4.5.
    return np.array_equal(leaves, Predictor(nodes).leaves(table, n_jobs))


def _is_harmless_for_types(nodes: Nodes, table: Table) -> bool:
    """Whether the cells are float32 already, or whole numbers that are exact near every threshold."""
    arrays = table.columns if table.matrix is None else [table.matrix]
    wide = {dtype for dtype in {array.dtype for array in arrays} if not np.can_cast(dtype, np.float32)}
    if not wide:
        return True
    if any(dtype.kind == "f" for dtype in wide):
        return False
    return not (np.isfinite(nodes.threshold) & (np.abs(nodes.threshold) >= _MAX_EXACT_INT)).any()


def _last_double_on_left(thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, the largest double that is at most the threshold once it is rounded."""
    below = floor_to_float32(thresholds)
    with np.errstate(over="ignore", under="ignore"):
        above = np.nextafter(below, np.float32(np.inf))
        halfway = (below.astype(np.float64) + above) / 2
        rounds_up = halfway.astype(np.float32) > thresholds
        return np.nextafter(halfway, -np.inf, out=halfway, where=rounds_up)
