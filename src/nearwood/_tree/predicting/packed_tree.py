"""A tree's tests, packed for compiled code, and the one rule that takes a row from a node to the next."""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, subkernel
from ..._runtime.jit.struct import Struct
from ..nodes import ALL_BRANCHES, Nodes

# Four nodes to a cache line. The fields are unsigned because Numba tests every signed index for a minus.
TEST = np.dtype([("threshold", np.float64), ("column", np.uint32), ("link", np.uint32)], align=True)


class Router(Struct):
    """Rows rest at leaves, and where they must spread: there, the next node is the node itself.

    A tree is `plain` if every test is a threshold and sends missing cells one way. Then `link` is twice the
    first child, plus 1 if missing cells take branch 1. A leaf has a threshold that nothing exceeds.

    In other trees `link` is twice the position of the node's entries in `exits`, plus 1 if it has routes.
    A threshold has three exits: left, missing and right. Routes have one for each code below `threshold`,
    then one for all other cells. Routes too scattered for that have NaN there, and are searched.
    """

    tests: np.ndarray
    exits: np.ndarray
    plain: bool
    usual_depth: int  # `mean_depth`, rounded and capped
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


def pack(nodes: Nodes) -> Router:
    inner = nodes.n_children > 0
    first = np.where(inner, nodes.first_child, np.arange(len(inner)))
    tests = np.empty(len(inner), TEST)
    tests["threshold"] = np.where(inner, nodes.threshold, np.inf)
    tests["column"] = nodes.feature * inner
    plain = not len(nodes.route_code) and bool(nodes.missing_branch.min() != ALL_BRANCHES)
    if plain:
        tests["link"], exits = 2 * first + nodes.missing_branch, np.empty(0, np.uint32)
    else:
        exits = _list_exits(nodes, first, tests)
    usual_depth = round(min(max(mean_depth(nodes), 1), 32))
    return Router(tests=tests, exits=exits, plain=plain, usual_depth=usual_depth, **nodes._asdict())


def _list_exits(nodes: Nodes, first: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """Return `exits`, and point `tests` at them."""
    n_routes = np.diff(nodes.route_offsets)
    routed, other = np.flatnonzero(n_routes), np.flatnonzero(n_routes == 0)
    span = nodes.route_code[nodes.route_offsets[routed + 1] - 1].astype(np.intp) + 1
    listed = span <= 8 * n_routes[routed] + 128
    listed &= np.cumsum(span * listed) < 2**29  # Links have 31 bits.
    n_exits = np.full(len(first), 3)
    n_exits[routed] = span * listed + 1
    start = np.cumsum(n_exits) - n_exits
    missing = np.where(
        nodes.missing_branch == ALL_BRANCHES, np.arange(len(first)), first + nodes.missing_branch
    )
    exits = np.repeat(missing.astype(np.uint32), n_exits)
    exits[start[other]], exits[start[other] + 2] = first[other], first[other] + (nodes.n_children[other] > 0)
    owner, in_list = np.repeat(routed, n_routes[routed]), np.repeat(listed, n_routes[routed])
    exits[(start[owner] + nodes.route_code)[in_list]] = (first[owner] + nodes.route_branch)[in_list]
    tests["threshold"][routed] = np.where(listed, span, np.nan)
    tests["link"] = 2 * start + (n_routes > 0)
    return exits


@inline_subkernel
def next_node(router: Router, node: Any, cell: Any) -> Any:
    """Where a row with this cell goes from `node`."""
    test = router.tests[node]
    side = np.uint32(cell > test.threshold) + np.uint32(not cell <= test.threshold)  # left, missing, right
    if router.plain:
        return np.uint32((test.link + side) >> np.uint32(1))  # A missing cell's 1 carries if the link is odd.
    else:
        start, routed = test.link >> np.uint32(1), test.link & np.uint32(1)
        if test.threshold != test.threshold:
            return _search_routes(router, node, cell, router.exits[start])
        # Both kinds of exit are worked out, as a branch on the kind of node would be mispredicted.
        code, limit = _whole(cell), _whole(test.threshold)
        return router.exits[start + side + ((code if code < limit else limit) - side) * routed]


@inline_subkernel
def _whole(number: Any) -> Any:
    """A code as an integer; NaN and negative numbers come out huge. Floats near 2**52 count in ones."""
    return np.float64(number + 2.0**52).view(np.uint64) - np.float64(2.0**52).view(np.uint64)


@subkernel
def _search_routes(router: Router, node: Any, cell: Any, otherwise: Any) -> Any:
    low = np.uint64(router.route_offsets[node])
    count = np.uint64(router.route_offsets[node + np.uint32(1)]) - low
    while count > np.uint64(1):
        half = count >> np.uint64(1)
        low += half * np.uint64(router.route_code[low + half] <= cell)
        count -= half
    found = np.uint32(router.first_child[node] + router.route_branch[low])
    return found if router.route_code[low] == cell else otherwise
