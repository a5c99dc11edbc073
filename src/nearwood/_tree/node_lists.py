"""A tree's arrays as lists about the inner nodes and lists about the leaves, made in one pass."""

from typing import NamedTuple

import numpy as np

from .._runtime import inline_subkernel, kernel
from .._runtime.jit.struct import Struct
from .._runtime.simd.vector import int64, minimum
from .nodes import Nodes

# The lists of whole numbers: four about the inner nodes, then three about the leaves.
FIRST_CHILD, FEATURE, MISSING_BRANCH, N_ROUTES, N_ROWS, WEIGHT, LEAVES = range(7)
_N_LISTS = LEAVES + 1
_HUGE_WEIGHT = 2.0**62  # Much more would overflow an int64.


class NodeLists(NamedTuple):
    whole: list[np.ndarray]  # int64
    limits: list[list[int]]  # Of each of those, a range that holds its numbers and 0.
    threshold: np.ndarray
    max_children: int
    is_breadth_first: bool
    has_whole_weights: bool  # At the leaves. If not, their list is of no use.


class _NodeArrays(Struct):
    n_children: np.ndarray
    first_child: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_branch: np.ndarray
    route_offsets: np.ndarray
    n_rows: np.ndarray
    weight: np.ndarray


def node_lists(nodes: Nodes) -> NodeLists:
    n_inner = np.count_nonzero(nodes.n_children)
    n_leaves = len(nodes.n_children) - n_inner
    # The kernel writes one item beyond each list.
    lists, threshold = np.empty((_N_LISTS, max(n_inner, n_leaves) + 1), np.int64), np.empty(n_inner + 1)
    limits = np.empty((_N_LISTS, 2), np.int64)
    facts = _list_nodes(_NodeArrays(**nodes._asdict()), lists, threshold, limits)
    whole = [*lists[:N_ROWS, :n_inner], *lists[N_ROWS:, :n_leaves]]
    return NodeLists(whole, limits.tolist(), threshold[:n_inner], *facts)


@kernel
def _list_nodes(
    nodes: _NodeArrays, lists: np.ndarray, threshold: np.ndarray, limits: np.ndarray
) -> tuple[int, bool, bool]:
    """Return the last three fields of `NodeLists`."""
    n_inner = n_leaves = np.uint64(0)
    max_children, has_whole_weights = 0, True
    for node in range(len(nodes.n_children)):
        # Whether a node is a leaf cannot be predicted, so it goes in every list, and stays in its own.
        is_leaf = nodes.n_children[node] == 0
        max_children = max(max_children, nodes.n_children[node])
        lists[FIRST_CHILD, n_inner] = nodes.first_child[node]
        lists[FEATURE, n_inner] = nodes.feature[node]
        lists[MISSING_BRANCH, n_inner] = nodes.missing_branch[node]
        lists[N_ROUTES, n_inner] = nodes.route_offsets[node + 1] - nodes.route_offsets[node]
        threshold[n_inner] = nodes.threshold[node]
        whole_weight = int64(minimum(nodes.weight[node], _HUGE_WEIGHT))
        has_whole_weights &= (whole_weight == nodes.weight[node]) | (not is_leaf)
        lists[N_ROWS, n_leaves] = nodes.n_rows[node]
        lists[WEIGHT, n_leaves] = whole_weight
        lists[LEAVES, n_leaves] = node
        n_inner += np.uint64(not is_leaf)
        n_leaves += np.uint64(is_leaf)
    for which in range(_N_LISTS):
        _note_limits(lists[which], int64(n_inner if which < N_ROWS else n_leaves), limits[which])
    is_breadth_first = True
    for at in range(int64(n_inner) - 1):
        is_breadth_first &= lists[FIRST_CHILD, at] < lists[FIRST_CHILD, at + 1]
    return max_children, is_breadth_first, has_whole_weights


@inline_subkernel
def _note_limits(numbers: np.ndarray, length: int, limits: np.ndarray) -> None:
    low = high = 0
    for at in range(length):
        low = min(low, numbers[at])
        high = max(high, numbers[at])
    limits[0], limits[1] = low, high
