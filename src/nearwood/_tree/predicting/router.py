"""A tree's tests, packed for compiled code, and the one rule that takes a row from a node to the next."""

from typing import Any

import numpy as np

from ..._runtime import inline
from ..._runtime.bundle import Bundle
from ..nodes import SPREAD, Nodes

# All that a numeric test needs, four nodes to a cache line. `link` is twice the first child, plus 1 if
# missing cells take branch 1. A leaf links to itself under a threshold that nothing exceeds, so rows rest.
# The fields are unsigned because Numba tests every signed index for being negative.
TEST = np.dtype([("threshold", np.float64), ("column", np.uint32), ("link", np.uint32)], align=True)


class Router(Bundle):
    tests: np.ndarray
    plain: bool  # Every test is a threshold, and sends missing cells down one branch.
    usual_depth: int  # about the mean number of tests that a training row met
    first_child: np.ndarray
    n_children: np.ndarray
    missing_branch: np.ndarray
    route_offsets: np.ndarray
    route_code: np.ndarray
    route_branch: np.ndarray
    weight: np.ndarray


def pack(nodes: Nodes, column: np.ndarray) -> Router:
    """`column` says for each inner node where in a row its cell is."""
    inner = nodes.n_children > 0
    tests = np.empty(len(inner), TEST)
    tests["threshold"] = np.where(inner, nodes.threshold, np.inf)
    tests["column"] = column * inner
    tests["link"] = 2 * np.where(inner, nodes.first_child, np.arange(len(inner))) + (
        nodes.missing_branch == 1
    )
    plain = not len(nodes.route_code) and bool(nodes.missing_branch.min() != SPREAD)
    with np.errstate(over="ignore"):
        usual_depth = round(min(max((nodes.weight / nodes.weight[0] * inner).sum(), 1), 32))
    return Router(tests=tests, plain=plain, usual_depth=usual_depth, **nodes._asdict())


@inline
def next_node(router: Router, node: Any, cell: Any) -> Any:
    """The child that a row with this cell goes to; `node` itself at a leaf, or where the row must spread."""
    test = router.tests[node]
    if router.plain:
        # Add 0 to go left and 2 to go right. NaN adds 1, which carries if the link is odd.
        halves = np.uint32(cell > test.threshold) + np.uint32(not cell <= test.threshold)
        return np.uint32((test.link + halves) >> np.uint32(1))
    else:
        child = np.uint32(test.link >> np.uint32(1))
        if cell == cell and test.threshold == test.threshold:
            return np.uint32(child + np.uint32(cell > test.threshold))
        branch = _listed_branch(router, node, cell)
        return np.uint32(node) if branch == SPREAD else np.uint32(child + branch)


@inline
def _listed_branch(router: Router, node: Any, cell: Any) -> Any:
    """The branch of a category code, or the missing branch if the node does not list the cell."""
    low = np.uint64(router.route_offsets[node])
    count = np.uint64(router.route_offsets[node + np.uint32(1)]) - low
    if count > np.uint64(0) and cell >= 0:
        # A node that lists every code, as multiway nodes do, needs no search.
        if cell < count and router.route_code[low + np.uint64(cell)] == cell:
            return router.route_branch[low + np.uint64(cell)]
        while count > np.uint64(1):
            half = count >> np.uint64(1)
            low += half * np.uint64(router.route_code[low + half] <= cell)
            count -= half
        if router.route_code[low] == cell:
            return router.route_branch[low]
    return router.missing_branch[node]
