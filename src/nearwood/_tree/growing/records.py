"""The small records that the grower's kernels read and write, and two casts that they use throughout."""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel

# In a kernel, one item of a structured array is a pointer into it, and its fields are attributes.
Record = Any
# Numba tests each signed index for being negative, and turns signed plus unsigned into a float. So hot loops
# cast their indices to `unsigned`, and `signed` widens any integer: `int()` would keep its type.
signed: Any = np.int64
unsigned: Any = np.uint64

# A node that is yet to be split, or to be made a leaf.
PENDING_NODE = np.dtype(
    [
        ("start", "i8"),  # Its rows are start:stop in `RowState`.
        ("stop", "i8"),
        ("depth", "i8"),
        ("parent", "i8"),  # The parent's id (see `NodeBuffer`); -1 at the root.
        ("branch", "i8"),
        ("path", "u8"),  # A hash of the branches that lead here, which seeds its random choices.
        ("n_columns", "i8"),  # How many COLUMN_RANGEs it has.
        ("density", "f8"),  # About the share of their cells that is stored.
        ("n_idle", "i8"),  # How many IDLE_COLUMNs it has besides,
        ("drift", "f8"),  # and how far the mean has drifted since the first became idle (criteria/drift.py).
        ("free_row", "i8"),  # Children with fractional rows may be built from here on,
        ("free_entry", "i8"),  # and their sorted columns from here on.
        ("splittable", "i8"),  # It is impure, and no limit forbids splitting it.
        ("needs_histogram", "i8"),  # Its histograms cannot be had by subtracting its sibling's.
        ("features_chosen", "i8"),
        ("weight_quantum", "f8"),  # What 1 stands for in its weights (see data/fixed_point.py).
        ("y_quantum", "f8"),  # Its mean target is y_offset + y_quantum * sum / weight.
        ("y_offset", "f8"),
        ("lower", "f8"),  # Monotonic constraints keep its prediction between these two.
        ("upper", "f8"),
        ("priority", "f8"),  # The least gain of the splits above it, for best-first growth.
        ("impurity", "f8"),
    ],
    align=True,
)

# One column at one node. A *sorted* column is a range of entries, and a *binned* one a range of bins.
COLUMN_RANGE = np.dtype(
    [
        ("start", "i8"),
        ("stop", "i8"),
        ("feature", "i4"),  # The column's index in the table.
        ("bin_column", "i4"),  # Its index in `BinnedColumns.codes`, or NOT_BINNED.
        ("kind", "i4"),  # See data/column_kinds.py.
        ("status", "i2"),  # SEARCHED, SKIPPED or USED_UP.
        ("n_missing_bins", "i2"),  # 1 if its last bin is for missing cells.
    ],
    align=True,
)
NOT_BINNED = -1
USED_UP, SKIPPED, SEARCHED = -1, 0, 1  # A column is used up below a split with a branch for each value.

# A sparse column that is set aside (see splitting/idle_columns.py).
IDLE_COLUMN = np.dtype(
    [
        ("start", "i8"),
        ("n_entries", "i4"),
        ("feature", "i4"),
        ("base", "f8"),  # On the scale of criteria/drift.py, its bound is base + slope * the node's drift.
        ("slope", "f8"),  # The weight of its entries, on that scale.
    ],
    align=True,
)

# The best split of one column. Its `gain` and `score` are minus infinity if there is none.
SPLIT_INFO = np.dtype(
    [
        ("gain", "f8"),
        ("score", "f8"),  # The gain, less any penalty for having many categories.
        ("cut", "i8"),  # Which split it is (see splitting/splitter.py).
        ("threshold", "f8"),  # NaN unless it was drawn at random.
        ("middle", "f8"),  # Midway between the two sides' predictions, for monotonic constraints.
        ("split_info", "f8"),  # The denominator of the gain ratio.
    ],
    align=True,
)

# A finished node. Most fields are those of `Nodes`.
NODE_RECORD = np.dtype(
    [
        ("parent", "i8"),
        ("n_rows", "i8"),
        ("threshold", "f8"),
        ("weight", "f8"),
        ("impurity", "f8"),
        ("priority", "f8"),  # The least gain of its own split and those above; -1 at a leaf.
        ("branch", "i4"),
        ("feature", "i4"),
        ("n_children", "i4"),
        ("missing_branch", "i4"),
        ("n_routes", "i4"),
        ("sample_below", "i4"),  # A split leaves its threshold NaN for now. It lies between the
        ("sample_above", "i4"),  # cells of these two rows of the table.
    ],
    align=True,
)
UNDECIDED = -2  # The `missing_branch` of a split at which no training row missed the cell.
LEFT_OUT_ZERO = -1  # In place of a sample: any of those whose zeros a sorted column leaves out.

_CACHE_LINE_BYTES = 128


def root_node(n_rows: int, is_classifier: bool, fractional_weights: bool) -> np.ndarray:
    """An array of one PENDING_NODE. An infinite quantum is one that is yet to be chosen."""
    root = np.zeros(1, PENDING_NODE)
    node = root[0]
    node["stop"] = node["free_row"] = n_rows
    node["parent"] = -1
    node["needs_histogram"] = 1
    node["weight_quantum"] = np.inf if fractional_weights else 1.0
    node["y_quantum"] = 1.0 if is_classifier else np.inf
    node["lower"] = -np.inf
    node["upper"] = node["priority"] = np.inf
    return root


def unshared_zeros(length: int, dtype: Any = np.float64) -> np.ndarray:
    """A small array that one thread keeps writing to. It shares no cache line with another thread's."""
    padding = _CACHE_LINE_BYTES // np.dtype(dtype).itemsize + 1
    return np.zeros(length + 2 * padding, dtype)[padding:-padding]


@inline_subkernel
def copy_column(target: Record, source: Record) -> None:
    """Field by field: Numba would copy a whole record a byte at a time."""
    target.start, target.stop = source.start, source.stop
    target.feature, target.bin_column, target.kind = source.feature, source.bin_column, source.kind
    target.status, target.n_missing_bins = source.status, source.n_missing_bins


@inline_subkernel
def copy_node(nodes: np.ndarray, target: int, source: int) -> None:
    nodes[target] = nodes[source]
