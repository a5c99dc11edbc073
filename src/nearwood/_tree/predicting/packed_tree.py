"""A tree's tests, packed for compiled code, and the one rule that takes a row from a node to the next."""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, subkernel
from ..._runtime.jit.struct import Struct
from ..nodes import ALL_BRANCHES, Nodes
from ..topology import offsets_of

# Four nodes to a cache line. The fields are unsigned because Numba tests every signed index for a minus.
TEST = np.dtype([("threshold", np.float64), ("column", np.uint32), ("link", np.uint32)], align=True)

# A test of categories gets a table entry for every code up to its highest, unless that is over this many
# entries a route plus a few cache lines. The table then stays in proportion to the tree.
_MAX_ENTRIES_PER_ROUTE = 8
_FREE_ENTRIES = 128
_MAX_TABLE_ENTRIES = 2**29  # A link has 31 bits for a position in the table, which thresholds fill too.
_MAX_USUAL_DEPTH = 32  # Beyond this, depths vary so much that most rows would idle at their leaves.


class PackedTree(Struct):
    """A row stays put at a leaf, and at a test where it takes all branches: the next node is the node itself.

    A tree `is_simple` if every test is a threshold and sends missing cells one way. Then `link` is twice the
    first child, plus 1 if missing cells take branch 1. A leaf has a threshold that nothing exceeds.

    In other trees `link` is twice the position of the node's entries in `child_table`, plus 1 if it has
    routes. A threshold has three entries: left, missing and right. Routes have one for each code below
    `threshold`, then one for all other cells. Routes too scattered for that have a `threshold` of NaN and
    only the last entry, and are found by binary search.
    """

    tests: np.ndarray  # of TEST
    child_table: np.ndarray
    is_simple: bool
    usual_depth: int  # `mean_depth`, rounded and capped
    # The rest are as in `Nodes`.
    first_child: np.ndarray
    n_children: np.ndarray
    route_offsets: np.ndarray
    route_code: np.ndarray
    route_branch: np.ndarray
    weight: np.ndarray


def mean_depth(nodes: Nodes) -> float:
    """The mean number of tests that a training row met."""
    with np.errstate(over="ignore"):
        return float((nodes.weight * (nodes.n_children > 0) / nodes.weight[0]).sum())


def pack(nodes: Nodes) -> PackedTree:
    inner = nodes.n_children > 0
    first_child = np.where(inner, nodes.first_child, np.arange(len(inner)))  # A leaf leads to itself.
    tests = np.empty(len(inner), TEST)
    tests["threshold"] = np.where(inner, nodes.threshold, np.inf)
    tests["column"] = nodes.feature * inner
    is_simple = not len(nodes.route_code) and bool(nodes.missing_branch.min() != ALL_BRANCHES)
    if is_simple:
        tests["link"] = 2 * first_child + nodes.missing_branch
        child_table = np.empty(0, np.uint32)
    else:
        child_table = _build_child_table(nodes, first_child, tests)
    usual_depth = round(min(max(mean_depth(nodes), 1), _MAX_USUAL_DEPTH))
    return PackedTree(
        tests=tests, child_table=child_table, is_simple=is_simple, usual_depth=usual_depth, **nodes._asdict()
    )


def _build_child_table(nodes: Nodes, first_child: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """Return `child_table`, and point `tests` at it."""
    n_nodes = len(first_child)
    n_routes = np.diff(nodes.route_offsets)
    routed = np.flatnonzero(n_routes)
    unrouted = np.flatnonzero(n_routes == 0)
    n_codes = nodes.route_code[nodes.route_offsets[routed + 1] - 1].astype(np.intp) + 1
    is_tabled = n_codes <= _MAX_ENTRIES_PER_ROUTE * n_routes[routed] + _FREE_ENTRIES
    is_tabled &= np.cumsum(n_codes * is_tabled) < _MAX_TABLE_ENTRIES
    n_entries = np.full(n_nodes, 3)
    n_entries[routed] = n_codes * is_tabled + 1
    start = offsets_of(n_entries)[:-1]

    # Every entry leads where a missing cell goes, unless it is overwritten below.
    takes_all = nodes.missing_branch == ALL_BRANCHES
    if_missing = np.where(takes_all, np.arange(n_nodes), first_child + nodes.missing_branch)
    table = np.repeat(if_missing.astype(np.uint32), n_entries)
    table[start[unrouted]] = first_child[unrouted]
    table[start[unrouted] + 2] = first_child[unrouted] + (nodes.n_children[unrouted] > 0)
    route_node = np.repeat(routed, n_routes[routed])
    route_is_tabled = np.repeat(is_tabled, n_routes[routed])
    route_entry = start[route_node] + nodes.route_code
    route_child = first_child[route_node] + nodes.route_branch
    table[route_entry[route_is_tabled]] = route_child[route_is_tabled]

    tests["threshold"][routed] = np.where(is_tabled, n_codes, np.nan)
    tests["link"] = 2 * start + (n_routes > 0)
    return table


@inline_subkernel
def next_node(tree: PackedTree, node: Any, cell: Any) -> Any:
    """Where a row with this cell goes from `node`."""
    test = tree.tests[node]
    # Every comparison with NaN is false, so `side` is 0 for left, 1 for missing and 2 for right.
    side = np.uint32(cell > test.threshold) + np.uint32(not cell <= test.threshold)
    if tree.is_simple:
        # With children 5 and 6, a link of 10 turns sides (0, 1, 2) into (5, 5, 6), and 11 into (5, 6, 6).
        return np.uint32((test.link + side) >> np.uint32(1))
    else:
        start = test.link >> np.uint32(1)
        has_routes = test.link & np.uint32(1)
        if test.threshold != test.threshold:
            return _search_routes(tree, node, cell, tree.child_table[start])
        # The entry is `side` at a threshold and `code` at routes. Both are worked out, because a branch on
        # the kind of node would be mispredicted.
        code = _as_code(cell)
        n_codes = _as_code(test.threshold)
        code = code if code < n_codes else n_codes
        return tree.child_table[start + side + (code - side) * has_routes]


@inline_subkernel
def _as_code(number: Any) -> Any:
    """A category code as an integer. NaN and negative numbers come out huge, which a cast does not promise.

    Floats from 2**52 count in ones, so the bits of 2**52 + 3 are those of 2**52, plus 3.
    """
    return np.float64(number + 2.0**52).view(np.uint64) - np.float64(2.0**52).view(np.uint64)


@subkernel
def _search_routes(tree: PackedTree, node: Any, cell: Any, otherwise: Any) -> Any:
    """A binary search of the node's routes, without branches."""
    low = np.uint64(tree.route_offsets[node])
    count = np.uint64(tree.route_offsets[node + np.uint32(1)]) - low
    while count > np.uint64(1):
        half = count >> np.uint64(1)
        low += half * np.uint64(tree.route_code[low + half] <= cell)
        count -= half
    child = np.uint32(tree.first_child[node] + tree.route_branch[low])
    return child if tree.route_code[low] == cell else otherwise
