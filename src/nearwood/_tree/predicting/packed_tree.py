"""A tree as compiled code reads it, and the one rule that takes a row from a node to the next.

packing.py makes one from `Nodes`.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.struct_list import struct_at
from ..._runtime.simd.vector import maximum, minimum

# Four nodes to a cache line. The fields are unsigned because Numba tests every signed index for a minus.
# A node without a threshold keeps a position in the low half of that float: of its routes, or of its values.
_TEST_FIELDS = {
    "threshold": (np.float64, 0),
    "routes_start": (np.uint32, 0),
    "value_row": (np.uint32, 0),
    "high_half": (np.uint32, 4),
    "column": (np.uint32, 8),
    "link": (np.uint32, 12),  # 4 * first child + kind
}
TEST = np.dtype(_TEST_FIELDS, align=True)  # type: ignore[call-overload]
# The kinds of test. All but one are thresholds, which differ in where a missing cell goes.
MISSING_LEFT, MISSING_STAYS, MISSING_RIGHT, ROUTES = range(4)
# The `high_half` of a leaf, and of routes that are found by binary search. Both make the threshold a NaN.
AT_LEAF, SEARCHED = 0x7FF80000, 0xFFFFFFFF


class PackedTree(Struct):
    """A row stays put at a leaf, and at a test where it takes all branches: the next node is the node itself.

    A leaf is its own first child, and sends every cell left as missing. A tree `is_simple` if its tests are
    all MISSING_LEFT or MISSING_RIGHT. Other trees look each branch up in `branches`, a table of entries that
    are `2 ** entry_shift` bits wide: one bit if the tree is binary.

    - The table begins with four entries for each kind of threshold: left, missing, right, and one unused.
    - Routes have an entry for each code from -1 to n, where code 0 is at `routes_start`. The first and the
      last stand for all other cells. The threshold is n, plus the fraction that its low half makes.
    - Routes too scattered for that are SEARCHED, and take whole words from `routes_start` on. The first has
      their number in its high half, and the rest have ascending codes there. The low halves are branches,
      the first of them for all other cells.
    """

    tests: np.ndarray  # of TEST
    is_simple: bool
    branches: np.ndarray  # uint64
    entry_shift: int
    entry_mask: int
    stay_entry: int  # The entry that stands for all branches at once; -1 if the tree has none.
    mean_depth: float  # The mean number of tests that a training row met.
    usual_depth: int  # The same, rounded and capped.
    # What the leaves predict. Without `value_offsets`, each node has `n_values` numbers in `values`. With
    # them, these are the table of a `SparseShares`, and each leaf has its `value_row` there.
    n_values: int
    values: np.ndarray
    value_offsets: np.ndarray
    value_positions: np.ndarray
    # As in `Nodes` if a row can take all branches, and otherwise empty.
    first_child: np.ndarray
    n_children: np.ndarray
    weight: np.ndarray


class PackedTrees(Struct):
    """One tree or many. Whoever holds this must keep them all alive."""

    prototype: PackedTree  # One of them, which `is_simple` only if all are.
    addresses: np.ndarray


def first_children(tests: np.ndarray) -> np.ndarray:
    return tests["link"] >> 2


def missing_branches(tests: np.ndarray) -> np.ndarray:
    """Of a simple tree's tests."""
    return (tests["link"] & 3) // MISSING_RIGHT


def tested_columns(tree: PackedTree) -> np.ndarray:
    is_inner = first_children(tree.tests) != np.arange(len(tree.tests))
    return np.flatnonzero(np.bincount(tree.tests["column"][is_inner], minlength=1))


@inline_subkernel
def tree_at(trees: PackedTrees, index: Any) -> Any:
    return struct_at(trees.prototype, trees.addresses[index])


@inline_subkernel
def is_leaf(tree: PackedTree, node: Any) -> Any:
    return tree.tests[node].link >> np.uint32(2) == np.uint32(node)


@inline_subkernel
def next_node(tree: PackedTree, node: Any, cell: Any) -> Any:
    """Where a row with this cell goes from `node`."""
    test = tree.tests[node]
    # Every comparison with NaN is false, so `side` is 0 for left, 1 for missing and 2 for right.
    side = np.uint32(cell > test.threshold) + np.uint32(not cell <= test.threshold)
    if tree.is_simple:
        # With children 5 and 6, a link of 20 turns sides (0, 1, 2) into (5, 5, 6), and 22 into (5, 6, 6).
        return np.uint32((test.link + side + side) >> np.uint32(2))
    else:
        branches, entry_shift, entry_mask = tree.branches, tree.entry_shift, tree.entry_mask
        if test.high_half == SEARCHED:
            branch = _search_routes(branches, test.routes_start, cell)
        else:
            # Both entries are worked out, because a jump on the kind of node would be mispredicted. The
            # choice is a product, as LLVM turns a conditional expression back into that jump.
            kind = np.int64(test.link & np.uint32(3))
            code = np.int64(maximum(minimum(np.float64(cell), test.threshold), -1.0))  # NaN becomes n.
            if_routes = test.routes_start + code
            if_threshold = 4 * kind + np.int64(side)
            has_routes = (kind + 1) >> 2  # 1 for ROUTES, which is 3, and 0 for the other kinds.
            entry = if_threshold + (if_routes - if_threshold) * has_routes
            bit = np.uint64(entry << entry_shift)
            branch = np.int64(branches[bit >> np.uint64(6)] >> (bit & np.uint64(63))) & entry_mask
        child = np.uint32((test.link >> np.uint32(2)) + branch)
        return np.uint32(node) if branch == tree.stay_entry else child


@subkernel
def _search_routes(words: np.ndarray, start: Any, cell: Any) -> Any:
    """The cell's branch, by a binary search without jumps."""
    half_word = np.uint64(32)
    count = words[start] >> half_word
    low = start + np.uint64(1)
    while count > np.uint64(1):
        half = count >> np.uint64(1)
        low += half * np.uint64(np.int64(words[low + half] >> half_word) <= cell)
        count -= half
    is_listed = np.int64(words[low] >> half_word) == cell
    return np.int64(np.uint32(words[low if is_listed else np.uint64(start)]))
