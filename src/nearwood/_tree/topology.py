"""The links between nodes: what follows from them, and making a new tree out of some nodes of another."""

from typing import Any

import numpy as np

from .._runtime import inline_subkernel, kernel
from .._runtime.jit.struct import Struct
from .._runtime.simd.vector import int64, maximum
from .nodes import LEAF, Nodes
from .sparse_shares import SparseShares, concatenate, of_leaves
from .values import copy_shares

# Nodes in any order and without links, by the name of each array. There is one entry a node in each of
# `PER_NODE_FIELDS` and in "n_routes". "route_code" and "route_branch" list the routes, node after node.
NodeFields = dict[str, Any]
PER_NODE_FIELDS = (
    "value",
    "feature",
    "threshold",
    "n_children",
    "missing_branch",
    "n_rows",
    "weight",
    "impurity",
)
_TEST_OF_A_LEAF = {"feature": LEAF, "threshold": np.nan, "n_children": 0, "missing_branch": 0}


def offsets_of(counts: np.ndarray) -> np.ndarray:
    """Where each of some consecutive runs starts, and where the last ends: (2, 0, 3) gives (0, 2, 2, 5)."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate `range(start, start + length)` for each pair."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def parents(nodes: Nodes) -> np.ndarray:
    """Each node's parent; -1 for the root."""
    inner = np.flatnonzero(nodes.n_children)
    counts = nodes.n_children[inner]
    result = np.full(len(nodes.feature), -1, np.intp)
    result[ranges(nodes.first_child[inner], counts)] = np.repeat(inner, counts)
    return result


def breadth_first_links(n_children: np.ndarray) -> np.ndarray:
    """Each node's `first_child`, if the children come in the order of their parents."""
    children_before = n_children.cumsum(dtype=np.int32) - n_children
    return np.where(n_children, 1 + children_before, LEAF)


class _Branches(Struct):
    first_child: np.ndarray
    n_children: np.ndarray
    weight: np.ndarray
    missing_branch: np.ndarray


def replace_by_heaviest(nodes: Nodes, marker: int, last_of_equals: bool = False) -> None:
    """Wherever `missing_branch` is `marker`, change it to the branch that most training weight took."""
    _replace_by_heaviest(_Branches(**nodes._asdict()), marker, last_of_equals)


@kernel
def _replace_by_heaviest(tree: _Branches, marker: int, last_of_equals: bool) -> None:
    for node in range(len(tree.weight)):
        # Whether a node is a leaf cannot be predicted, so a leaf takes the same steps, on the root's weight.
        first = maximum(int64(tree.first_child[node]), 0)
        n_children = maximum(int64(tree.n_children[node]), 1)
        best = heaviest_branch(tree.weight, first, n_children, last_of_equals)
        tree.missing_branch[node] += (best - marker) * (tree.missing_branch[node] == marker)


@inline_subkernel
def heaviest_branch(weight: np.ndarray, first_child: int, n_children: int, last_of_equals: bool) -> int:
    best = int64(0)
    for branch in range(1, n_children - 1):  # The last is apart, so that a binary tree runs no loop.
        best = _heavier(weight, first_child, best, branch, last_of_equals)
    return _heavier(weight, first_child, best, n_children - 1, last_of_equals)


@inline_subkernel
def _heavier(weight: np.ndarray, first: int, earlier: int, later: int, last_of_equals: bool) -> int:
    lead = weight[np.uint64(first + later)] - weight[np.uint64(first + earlier)]
    return earlier + (later - earlier) * ((lead > 0) | ((lead == 0) & last_of_equals))


def weight_per_case(nodes: Nodes) -> float:
    """A weight of 1 is one case. But if the mean weight is below 1, then that is one case."""
    return min(1.0, float(nodes.weight[0] / nodes.n_rows[0]))


def sum_of_children(parent: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """For each node, the total `amount` of its children; 0 at leaves."""
    return np.bincount(parent[1:], amount[1:], minlength=len(parent)).astype(np.float64, copy=False)


def sum_over_path(parent: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """For each node, the total `amount` of itself and its ancestors. `amount` may have further axes."""
    total = np.array(amount, np.float64, order="C")
    _add_parents(parent, total.reshape(len(parent), -1))
    return total


def path_lengths(parent: np.ndarray) -> np.ndarray:
    """The number of nodes from the root to each node, both included."""
    return sum_over_path(parent, np.ones(len(parent))).astype(np.int64)


def sum_over_subtree(parent: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """For each node, the total `amount` of itself and its descendants. `amount` may have further axes."""
    total = np.array(amount, np.float64, order="C")
    _add_children(parent, total.reshape(len(parent), -1))
    return total


@kernel
def _add_parents(parent: np.ndarray, total: np.ndarray) -> None:
    for node in range(1, len(parent)):
        for column in range(total.shape[1]):
            total[node, column] += total[parent[node], column]


@kernel
def _add_children(parent: np.ndarray, total: np.ndarray) -> None:
    for node in range(len(parent) - 1, 0, -1):
        for column in range(total.shape[1]):
            total[parent[node], column] += total[node, column]


def node_fields(nodes: Nodes) -> NodeFields:
    fields = {name: getattr(nodes, name) for name in (*PER_NODE_FIELDS, "route_code", "route_branch")}
    return fields | {"n_routes": np.diff(nodes.route_offsets)}


def take_nodes(fields: NodeFields, order: np.ndarray, first_child: np.ndarray | None = None) -> Nodes:
    """The tree whose node `i` is node `order[i]` of `fields`. Pruning and Dask end here.

    `first_child` gives the new tree's links, and a node whose link is LEAF loses its test. Without it,
    `order` must be breadth first, which implies the links. `fields` is emptied as it is read, so that little
    more than one tree's memory is held at a time.
    """
    taken: dict[str, Any] = {name: fields.pop(name).take(order, axis=0) for name in PER_NODE_FIELDS}
    if first_child is None:
        first_child = breadth_first_links(taken["n_children"])
    else:
        is_leaf = first_child == LEAF
        for name, at_leaf in _TEST_OF_A_LEAF.items():
            np.putmask(taken[name], is_leaf, at_leaf)

    n_routes = fields.pop("n_routes")
    route_offsets = np.zeros(len(order) + 1, np.int64)
    routes = np.empty(0, np.intp)
    if len(fields["route_code"]):
        n_taken = np.where(first_child == LEAF, 0, n_routes[order])
        route_offsets = offsets_of(n_taken)
        routes = ranges(offsets_of(n_routes)[order], n_taken)
    return Nodes(
        first_child=first_child,
        route_offsets=route_offsets,
        route_code=fields.pop("route_code")[routes],
        route_branch=fields.pop("route_branch")[routes],
        **taken,
    )


def subset_of_nodes(nodes: Nodes, kept: np.ndarray, tests: np.ndarray) -> Nodes:
    """A tree with a node in the place of each of `kept`, which ascend.

    Each is a copy of the node in `tests`, whose children must be among `kept`. Where `tests` is LEAF, it is
    the node in `kept` made a leaf.
    """
    is_leaf = tests == LEAF
    if isinstance(nodes.value, SparseShares):
        new_leaves = kept[is_leaf & (nodes.n_children[kept] > 0)]
        nodes = nodes._replace(value=copy_shares(nodes, new_leaves, new_leaves))
    new_number = np.empty(len(nodes.feature), np.int32)
    new_number[kept] = np.arange(len(kept))
    first_child = np.where(is_leaf, LEAF, new_number[nodes.first_child[tests]])
    return take_nodes(node_fields(nodes), np.where(is_leaf, kept, tests), first_child)


def graft(top: Nodes, subtrees: dict[int, Nodes]) -> tuple[Nodes, np.ndarray]:
    """Put each subtree in the place of that leaf of `top`, and number the result breadth first.

    Also returns the new number of each node of `top`.
    """
    trees = [top, *subtrees.values()]
    roots = offsets_of(np.array([len(tree.feature) for tree in trees]))
    first_child = np.concatenate([tree.first_child + root for tree, root in zip(trees, roots, strict=False)])
    parts = [node_fields(tree) for tree in trees]
    fields: NodeFields = {}
    if any(isinstance(tree.value, SparseShares) for tree in trees):
        fields["value"] = concatenate([of_leaves(tree.value, tree.n_children) for tree in trees])
    fields |= {
        name: np.concatenate([part[name] for part in parts]) for name in parts[0] if name not in fields
    }

    replacement = np.arange(roots[-1])  # A node stands for itself, or for the root of the subtree on it.
    replacement[list(subtrees)] = roots[1:-1]
    levels = [replacement[:1]]
    while len(level := levels[-1]):
        children = ranges(first_child[level], fields["n_children"][level])
        levels.append(replacement[children])
    order = np.concatenate(levels)

    new_number = np.empty_like(replacement)
    new_number[order] = np.arange(len(order))
    return take_nodes(fields, order), new_number[replacement[: len(top.feature)]]
