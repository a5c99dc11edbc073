"""A tree as compiled code reads it, and the one rule that takes a row from a node to the next.

packing.py makes one from `Nodes`.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.struct_list import struct_at

# Four nodes to a cache line. The fields are unsigned because Numba tests every signed index for a minus.
# The first eight bytes hold one of three things: a threshold; where a node's routes are; or, in the spare
# bits of a NaN, where a leaf's values are.
_TEST_FIELDS = {
    "threshold": (np.float64, 0),
    "routes_start": (np.uint32, 0),
    "value_row": (np.uint32, 0),
    "n_codes": (np.uint32, 4),
    "column": (np.uint32, 8),
    "link": (np.uint32, 12),  # 4 * first child + kind
}
TEST = np.dtype(_TEST_FIELDS, align=True)  # type: ignore[call-overload]
# The kinds of test. All but one are thresholds, which differ in where a missing cell goes.
MISSING_LEFT, MISSING_STAYS, MISSING_RIGHT, ROUTES = range(4)
SEARCHED = 1 << 31  # Set in `n_codes` if the routes are found by binary search.


class PackedTree(Struct):
    """A row stays put at a leaf, and at a test where it takes all branches: the next node is the node itself.

    A leaf is its own first child, and sends every cell left as missing. A tree `is_simple` if its tests are
    all MISSING_LEFT or MISSING_RIGHT. Other trees look each branch up in `branches`, a table of entries that
    are `2 ** entry_shift` bits wide: one bit if the tree is binary.

    - The table begins with four entries for each kind of threshold: left, missing, right, and one unused.
    - Routes begin at the word `routes_start`. They have an entry for each code below `n_codes`, and then one
      for all other cells.
    - Routes too scattered for that are SEARCHED, and take whole words: the branch for all other cells, then
      `n_codes` ascending codes, then their branches.
    """

    tests: np.ndarray  # of TEST
    is_simple: bool
    branches: np.ndarray  # uint32
    entry_shift: int
    entry_mask: int
    stay_entry: int  # The entry that stands for all branches at once; -1 if the tree has none.
    mean_depth: float  # The mean number of tests that a training row met.
    usual_depth: int  # The same, rounded and capped.
    # What the leaves predict. Without `value_offsets`, each `value_row` has `n_values` numbers in `values`.
    # With them, these are the table of a `SparseShares`.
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
        # The entry is worked out for a threshold and for routes alike, and then one is masked away, because a
        # jump on the kind of node would be mispredicted.
        kind = test.link & np.uint32(3)
        if_routes = np.uint64(0) - np.uint64(kind == ROUTES)
        n_codes = test.n_codes & if_routes
        code = _as_code(cell)
        if n_codes >= np.uint64(SEARCHED):
            branch = _search_routes(tree.branches, test.routes_start, n_codes - np.uint64(SEARCHED), code)
        else:
            entry = min(code, n_codes) + ((kind * np.uint64(4) + side) & ~if_routes)
            bit = entry << np.uint64(tree.entry_shift)
            word = tree.branches[(test.routes_start & if_routes) + (bit >> np.uint64(5))]
            branch = (word >> (bit & np.uint64(31))) & np.uint64(tree.entry_mask)
        child = np.uint32((test.link >> np.uint32(2)) + branch)
        return np.uint32(node) if np.int64(branch) == tree.stay_entry else child


@inline_subkernel
def _as_code(number: Any) -> Any:
    """A category code as an integer. NaN and negative numbers come out huge, which a cast does not promise.

    Floats from 2**52 count in ones, so the bits of 2**52 + 3 are those of 2**52, plus 3.
    """
    return np.float64(number + 2.0**52).view(np.uint64) - np.float64(2.0**52).view(np.uint64)


@subkernel
def _search_routes(words: np.ndarray, start: Any, n_codes: Any, code: Any) -> Any:
    """The branch for a code, by a binary search without jumps."""
    low = start + np.uint64(1)
    count = n_codes
    while count > np.uint64(1):
        half = count >> np.uint64(1)
        low += half * np.uint64(words[low + half] <= code)
        count -= half
    return np.uint64(words[low + n_codes if words[low] == code else np.uint64(start)])
