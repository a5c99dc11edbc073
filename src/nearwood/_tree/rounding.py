"""What rounding the cells to float32, as scikit-learn does, would do to a tree's answers.

The thresholds cannot tell: the two values that one lies between may be any distance apart. So `fit` finds
out while it has the rows, and `to_sklearn` relies on that.
"""

from collections.abc import Sequence

import numpy as np

from .._data import Schema, Table
from .._runtime import for_each
from .compact import CompactNodes
from .nodes import ALL_BRANCHES, Nodes
from .predicting import Predictor

MAX_FLOAT32 = float(np.finfo(np.float32).max)
_MAX_EXACT_INT = 2**24  # Float32 holds every whole number up to here.
AS_DECIMALS = "as_decimals"  # The rows survive, but only with `thresholds_for_decimals`.
_MAX_CHECKED_COLUMNS = 256  # Each takes about 50 microseconds, which on a wider table may outlast the fit.
_BLOCK_CELLS = 2**16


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
    inner, threshold = np.flatnonzero(nodes.n_children > 0), nodes.threshold.copy()
    threshold[inner] = _last_double_on_left(thresholds_for_float32(nodes).take(inner))
    moved = nodes._replace(threshold=threshold)
    leaves = Predictor.of(moved).leaves(table, n_jobs)
    # Rows cross a threshold in one direction only, so the highest test that any crosses changes the counts.
    counts = np.bincount(leaves, minlength=len(nodes.n_rows))
    if np.array_equal(counts, np.where(nodes.n_children, 0, nodes.n_rows)):
        return True
    # The counts also differ if rows were held out, had no weight, or were divided by C4.5.
    return np.array_equal(leaves, Predictor.of(nodes).leaves(table, n_jobs))


def all_survive_float32(
    schema: Schema, trees: Sequence[Nodes | CompactNodes], table: Table, threads: int
) -> bool | str | None:
    """The same for a forest, without sending the rows down its trees: True, AS_DECIMALS, or None if in doubt.

    The rows survive if rounding takes no cell across any threshold on its column.
    """
    if not schema._numeric:
        return None
    if _holds_float32(table):
        return True
    if table.is_sparse or table.n_columns > _MAX_CHECKED_COLUMNS:
        return None
    feature = np.concatenate([nodes.feature for nodes in trees])
    threshold = np.concatenate([nodes.threshold for nodes in trees])
    in_doubt: list[int] = []

    def check(worker: int, column: int) -> None:
        if not in_doubt:
            thresholds = np.unique(threshold[feature == column])
            moved = _last_double_on_left(thresholds_for_decimals(thresholds))
            ordered = np.sort(table.columns[column]).astype(np.float64, copy=False)
            if (ordered.searchsorted(thresholds, "right") != ordered.searchsorted(moved, "right")).any():
                in_doubt.append(column)

    for_each(check, range(table.n_columns), threads if len(feature) >= _BLOCK_CELLS else 1)
    return None if in_doubt else AS_DECIMALS


def thresholds_for_decimals(thresholds: np.ndarray) -> np.ndarray:
    """Move each threshold that is a short decimal just so far that this decimal keeps its side in float32.

    A tree that drew 0.1 and 0.3 cuts at 0.2. A row that it did not draw may hold 0.2, and that rounds up.
    """
    with np.errstate(all="ignore"):
        scale = 10.0 ** (6 - np.floor(np.log10(np.abs(thresholds))))  # Float32 holds 7 digits.
        decimal = np.rint(thresholds * scale) / scale
        is_decimal = np.abs(decimal - thresholds) <= 1e-10 * np.abs(thresholds)
        rounded = to_float32(decimal).astype(np.float64)
        keeps_left = np.maximum(thresholds, rounded)
        keeps_right = np.minimum(thresholds, np.nextafter(rounded, -np.inf))
    return np.where(is_decimal, np.where(decimal <= thresholds, keeps_left, keeps_right), thresholds)


def _holds_float32(table: Table) -> bool:
    """Whether rounding changes no cell."""
    if table.is_sparse:
        arrays = [table.csr().data]
    else:
        arrays = table.columns if table.matrix is None else [table.matrix]
    for array in arrays:
        if np.can_cast(array.dtype, np.float32):
            continue
        step = max(_BLOCK_CELLS // max(array[:1].size, 1), 1)
        for start in range(0, len(array), step):
            block = array[start : start + step]
            with np.errstate(all="ignore"):
                if (np.abs(block.astype(np.float32) - block) > 0).any():  # Missing cells give NaN.
                    return False
    return True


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
