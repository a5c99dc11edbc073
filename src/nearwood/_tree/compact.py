"""A tree's nodes without what follows from the rest: the form of a file, a pickle and a forest's members."""

import math
from typing import Any, NamedTuple

import numpy as np

from .node_lists import FEATURE, FIRST_CHILD, LEAVES, MISSING_BRANCH, N_ROUTES, N_ROWS, WEIGHT, node_lists
from .nodes import DTYPES, LEAF, Nodes
from .predicting.packed_tree import ROUTES, PackedTree, first_children, missing_branches
from .sparse_shares import MAX_DENSE_CLASSES, SparseShares, deduplicate
from .topology import breadth_first_links, offsets_of, parents, sum_over_subtree
from .values import class_impurities, dense_values

IMPURITIES = ("gini", "entropy")
_NARROW_TYPES = [
    (np.dtype(name), np.iinfo(name).min, np.iinfo(name).max) for name in ("u1", "i1", "u2", "i4")
]
_NOTHING = np.empty(0, np.uint8)


class CompactNodes(NamedTuple):
    """The fields of `Nodes`, with whole numbers in the narrowest type that holds them."""

    n_children: np.ndarray  # For each node.
    # For each inner node.
    first_child: np.ndarray  # Empty if the nodes are in breadth-first order.
    feature: np.ndarray
    threshold: np.ndarray
    missing_branch: np.ndarray
    n_routes: np.ndarray  # Empty if there are none.
    # For each route.
    route_code: np.ndarray
    route_branch: np.ndarray
    # For each node; or for each leaf, and then an inner node has the sum of its children.
    n_rows: np.ndarray
    weight: np.ndarray
    # For each node; or one of IMPURITIES, to be worked out from sparse shares.
    impurity: Any
    value: Any  # Dense, or `SparseShares`.


def compact(nodes: Nodes) -> CompactNodes:
    """Leave out all that inner nodes have from their leaves, which takes for granted that they add up.

    They do in a tree as grown, but for C4.5's counts of rows and for monotonic constraints. With fractional
    weights, the last digits can differ.
    """
    lists = node_lists(nodes)
    leaves = lists.whole[LEAVES]

    def narrow(which: int) -> np.ndarray:
        numbers = lists.whole[which]
        return numbers.astype(_narrowest(*lists.limits[which])) if len(numbers) else _NOTHING

    impurity: Any = nodes.impurity
    value = nodes.value
    if value.shape[2] > 1:  # Classes. Means and variances cannot be had again to the bit.
        impurity = _name_impurity(nodes)
        value = deduplicate(value, leaves)
        value = value._replace(row=value.row.astype(_narrowest(0, value.n_table_rows - 1)))
    has_narrow_weights = lists.has_whole_weights and _narrowest(*lists.limits[WEIGHT]) != np.int64
    return CompactNodes(
        n_children=nodes.n_children.astype(_narrowest(0, lists.max_children)),
        first_child=_NOTHING if lists.is_breadth_first else narrow(FIRST_CHILD),
        feature=narrow(FEATURE),
        threshold=lists.threshold,
        missing_branch=narrow(MISSING_BRANCH),
        n_routes=narrow(N_ROUTES) if len(nodes.route_code) else _NOTHING,
        route_code=narrowed(nodes.route_code),
        route_branch=narrowed(nodes.route_branch),
        n_rows=narrow(N_ROWS),
        weight=narrow(WEIGHT) if has_narrow_weights else nodes.weight.take(leaves),
        impurity=impurity,
        value=value,
    )


def compact_exactly(nodes: Nodes) -> CompactNodes:
    """As `compact`, but keep each array that would not come back to the bit."""
    small = compact(nodes)
    derived = outline(small)
    kept: dict[str, Any] = {}
    for name in "n_rows", "weight":
        if not np.array_equal(getattr(derived, name), getattr(nodes, name)):
            kept[name] = narrowed(getattr(nodes, name))
    if isinstance(small.value, SparseShares):
        if isinstance(nodes.value, np.ndarray) and not np.array_equal(dense_values(derived), nodes.value):
            kept |= {"value": nodes.value, "impurity": nodes.impurity}
        elif not np.array_equal(class_impurities(derived, small.impurity == "entropy"), nodes.impurity):
            kept["impurity"] = nodes.impurity
    return small._replace(**kept)


def expand(small: CompactNodes) -> Nodes:
    nodes = outline_with_impurity(small)
    return nodes._replace(value=dense_values(nodes)) if nodes.value.shape[2] <= MAX_DENSE_CLASSES else nodes


def outline_with_impurity(small: CompactNodes) -> Nodes:
    """As `expand`, but sparse shares stay sparse."""
    nodes = outline(small)
    impurity = small.impurity
    if isinstance(impurity, str):
        impurity = class_impurities(nodes, impurity == "entropy")
    return nodes._replace(impurity=impurity)


def outline(small: CompactNodes) -> Nodes:
    """As much of `expand` as prediction needs: there is no `impurity`, and sparse shares stay sparse."""
    nodes = expand_tests(small)
    parent = parents(nodes)
    leaves = np.flatnonzero(nodes.n_children == 0)

    def for_each_node(amounts: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if len(amounts) < len(parent):
            at_leaves = np.zeros(len(parent))
            at_leaves[leaves] = amounts
            amounts = sum_over_subtree(parent, at_leaves)
        return amounts.astype(dtype, copy=False)

    return nodes._replace(
        n_rows=for_each_node(small.n_rows, DTYPES.n_rows), weight=for_each_node(small.weight, DTYPES.weight)
    )


def expand_tests(small: CompactNodes) -> Nodes:
    """The tests, links, routes and `value`. No kernel runs, so the links need not have been checked."""
    n_children = small.n_children.astype(DTYPES.n_children)
    inner = np.flatnonzero(n_children)

    def for_each_node(at_inner: np.ndarray, at_leaves: float, dtype: np.dtype) -> np.ndarray:
        array = np.full(len(n_children), at_leaves, dtype)
        if len(at_inner):
            array[inner] = at_inner
        return array

    if len(small.first_child):
        first_child = for_each_node(small.first_child, LEAF, DTYPES.first_child)
    else:
        first_child = breadth_first_links(n_children)
    return Nodes(
        feature=for_each_node(small.feature, LEAF, DTYPES.feature),
        threshold=for_each_node(small.threshold, np.nan, DTYPES.threshold),
        first_child=first_child,
        n_children=n_children,
        missing_branch=for_each_node(small.missing_branch, 0, DTYPES.missing_branch),
        route_offsets=offsets_of(for_each_node(small.n_routes, 0, DTYPES.route_offsets)),
        route_code=small.route_code.astype(DTYPES.route_code),
        route_branch=small.route_branch.astype(DTYPES.route_branch),
        n_rows=_NOTHING,
        weight=_NOTHING,
        impurity=_NOTHING,
        value=small.value,
    )


class PackedNodes(NamedTuple):
    """Compact nodes that are ready to predict. What the packed tree holds is not held a second time."""

    packed: PackedTree
    # Without `n_children` if the tree is binary. Its branches are then bits, and `n_routes` has no zeros.
    rest: CompactNodes

    @classmethod
    def of(cls, packed: PackedTree, small: CompactNodes) -> "PackedNodes":
        rest = small._replace(feature=_NOTHING, threshold=_NOTHING)
        if packed.is_simple:
            rest = rest._replace(n_children=_NOTHING, missing_branch=_NOTHING)
        elif packed.stay_entry < 0 and ((small.n_children == 0) | (small.n_children == 2)).all():
            rest = rest._replace(
                n_children=_NOTHING,
                missing_branch=np.packbits(small.missing_branch),
                n_routes=small.n_routes[small.n_routes > 0],
                route_branch=np.packbits(small.route_branch),
            )
        if isinstance(small.value, SparseShares):
            rest = rest._replace(value=small.value._replace(row=_NOTHING))
        return cls(packed, rest)

    def unpack(self) -> CompactNodes:
        tests = self.packed.tests
        is_inner = first_children(tests) != np.arange(len(tests))
        inner = tests.take(np.flatnonzero(is_inner))
        small = self.rest._replace(feature=narrowed(inner["column"]), threshold=inner["threshold"].copy())
        if not len(small.n_children):
            small = small._replace(n_children=2 * is_inner.astype(np.uint8))
            if self.packed.is_simple:
                small = small._replace(missing_branch=narrowed(missing_branches(inner)))
            else:
                n_routes = np.zeros(len(inner), small.n_routes.dtype)
                n_routes[(inner["link"] & 3) == ROUTES] = small.n_routes
                small = small._replace(
                    missing_branch=np.unpackbits(small.missing_branch, count=len(inner)),
                    n_routes=n_routes,
                    route_branch=np.unpackbits(small.route_branch, count=len(small.route_code)),
                )
        if len(small.n_routes):
            small.threshold[small.n_routes > 0] = np.nan
        if isinstance(small.value, SparseShares):
            small = small._replace(value=small.value._replace(row=narrowed(tests["value_row"] * ~is_inner)))
        return small


def _name_impurity(nodes: Nodes) -> str:
    """Which of IMPURITIES the root has. Entropy in bits is at least twice Gini's impurity."""
    is_sparse = isinstance(nodes.value, SparseShares)
    by_output = (dense_values(nodes, np.zeros(1, np.intp)) if is_sparse else nodes.value)[0]
    shares = [share for share in by_output.ravel().tolist() if share > 0]
    gini = sum(share * (1 - share) for share in shares) / len(by_output)
    entropy = -sum(share * math.log2(share) for share in shares) / len(by_output)
    return "entropy" if nodes.impurity[0] > (gini + entropy) / 2 else "gini"


def _narrowest(low: float, high: float) -> np.dtype:
    for dtype, least, most in _NARROW_TYPES:
        if least <= low and high <= most:
            return dtype
    return np.dtype(np.int64)


def narrowed(array: np.ndarray) -> np.ndarray:
    """The same numbers in the narrowest type of integer, if one of up to 32 bits holds them."""
    if not len(array):
        return _NOTHING
    dtype = _narrowest(array.min(), array.max())
    if dtype == np.int64:
        return array
    narrow = array.astype(dtype)
    return narrow if array.dtype.kind != "f" or (narrow == array).all() else array
