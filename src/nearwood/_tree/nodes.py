"""A tree as parallel arrays: the one layout that growing, pruning, prediction and the exports share."""

from typing import Any, NamedTuple

import numpy as np

LEAF = -1  # The `feature` and `first_child` of a leaf.
ALL_BRANCHES = -1  # The `missing_branch` of a C4.5 test.


class Nodes(NamedTuple):
    """Node 0 is the root. Siblings are adjacent and come after their parent.

    A row at an inner node takes branch `b` to node `first_child + b`:

    - a missing cell (NaN) takes `missing_branch`. If that is ALL_BRANCHES, as in C4.5, the row takes every
      branch with that child's share of the children's `weight`;
    - at a node with routes, the cell is a category code. It takes the branch listed for that code, and counts
      as missing if there is none;
    - otherwise it takes branch 0 if `cell <= threshold`, else branch 1. The cell may be a category code here
      too. With a threshold of +inf, the test only asks whether the cell is missing.

    A leaf that no training row reached has weight 0 and its parent's `value`.

    With many classes, `value` is `SparseShares`, which holds only the leaves'. values.py reads either form.
    """

    feature: np.ndarray  # int32; LEAF where there is no test
    threshold: np.ndarray  # float64; NaN at leaves and at nodes with routes
    first_child: np.ndarray  # int32; LEAF at leaves
    n_children: np.ndarray  # int32; 0 at leaves
    missing_branch: np.ndarray  # int32; 0 at leaves
    route_offsets: np.ndarray  # int64, one more than there are nodes: node i owns routes [i] to [i + 1]
    route_code: np.ndarray  # int32; ascending within a node
    route_branch: np.ndarray  # int32
    n_rows: np.ndarray  # int64: training rows that arrived, whole or in part
    weight: np.ndarray  # float64: their total weight
    impurity: np.ndarray  # float64; entropy is in bits
    value: Any  # float64 (nodes, outputs, most classes or 1): class shares, or the predicted number


DTYPES: Any = Nodes._make(  # Of each field.
    np.dtype(name) for name in ("i4", "f8", "i4", "i4", "i4", "i8", "i4", "i4", "i8", "f8", "f8", "f8")
)
