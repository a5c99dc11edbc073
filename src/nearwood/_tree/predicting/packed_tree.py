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


def columns_of_tests(tree: PackedTree) -> np.ndarray:
    """The column of each inner node."""
    is_inner = first_children(tree.tests) != np.arange(len(tree.tests))
    return tree.tests["column"][is_inner]


def tested_columns(tree: PackedTree) -> np.ndarray:
    return np.flatnonzero(np.bincount(columns_of_tests(tree), minlength=1))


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
    side = _side(test.threshold, cell)
    if tree.is_simple:
        # With children 5 and 6, a link of 20 turns sides (0, 1, 2) into (5, 5, 6), and 22 into (5, 6, 6).
        return np.uint32((test.link + side + side) >> np.uint32(2))
    else:
        first_child = test.link >> np.uint32(2)
        if test.high_half == SEARCHED:
            branch = _search_routes(tree.branches, test.routes_start, cell)
        else:
            # Both entries are worked out, because a jump on the kind of node would be mispredicted. The
            # choice is a product, as LLVM turns a conditional expression back into that jump.
            kind = np.int64(test.link & np.uint32(3))
            if_routes = _routes_entry(test.routes_start, test.threshold, cell)
            if_threshold = 4 * kind + np.int64(side)
            has_routes = (kind + 1) >> 2  # 1 for ROUTES, which is 3, and 0 for the other kinds.
            branch = _branch_at(tree, if_threshold + (if_routes - if_threshold) * has_routes)
        return np.uint32(node) if branch == tree.stay_entry else np.uint32(first_child + branch)


@subkernel
def find_branches(tree: PackedTree, node: int, cells: np.ndarray, branches: np.ndarray) -> None:
    """The step of `next_node` for many cells at one node, in a tree that has fractional rows.

    It writes each cell's branch, or one more than the last if it takes them all.
    """
    test = tree.tests[node]
    threshold, routes_start, kind = test.threshold, test.routes_start, np.int64(test.link) & 3
    all_branches = np.int64(tree.n_children[node])  # `stay_entry` is no less.
    if test.high_half == SEARCHED:
        for at in range(len(cells)):
            branches[at] = min(_search_routes(tree.branches, routes_start, cells[at]), all_branches)
    elif kind == ROUTES:
        for at in range(len(cells)):
            branch = _branch_at(tree, _routes_entry(routes_start, threshold, cells[at]))
            branches[at] = min(branch, all_branches)
    else:
        if_missing = min(_branch_at(tree, 4 * kind + 1), all_branches)
        for at in range(len(cells)):
            side = np.int64(_side(threshold, cells[at]))
            branches[at] = if_missing if side == 1 else side >> 1


@inline_subkernel
def _side(threshold: float, cell: Any) -> Any:
    """0 for left, 1 for missing and 2 for right. Every comparison with NaN is false."""
    return np.uint32(cell > threshold) + np.uint32(not cell <= threshold)


@inline_subkernel
def _routes_entry(routes_start: Any, n_codes: float, cell: Any) -> Any:
    code = np.int64(maximum(minimum(np.float64(cell), n_codes), -1.0))  # NaN becomes `n_codes`.
    return routes_start + code


@inline_subkernel
def _branch_at(tree: PackedTree, entry: Any) -> Any:
    bit = np.uint64(entry << tree.entry_shift)
    return np.int64(tree.branches[bit >> np.uint64(6)] >> (bit & np.uint64(63))) & tree.entry_mask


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
