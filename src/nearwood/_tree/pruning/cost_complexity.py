"""Minimal cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984), in O(n log n).

A split's alpha is the price of a leaf at which it stops paying: the weighted impurity that it removes, over
the leaves that it adds. A weak split above strong ones stays for as long as they all pay together, and then
they all go at once. So, from the bottom up, each split forms a *group* with the strongest groups below it,
for as long as they raise its alpha. This gives the same trees as pruning the weakest link again and again.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime import kernel, subkernel
from ..impurity import times_power_of_two
from ..nodes import Nodes
from ..topology import parents
from ..tree import Tree
from .collapse import keep_splits

_NONE = -1
# Groups wait in skew heaps, strongest on top. A node links to its two subheaps and to the heap of its
# subtree.
_LEFT, _RIGHT, _BELOW = range(3)


class Path(NamedTuple):
    """The nested trees that pruning passes through: the whole tree, then one more for each weakest link.

    Alphas and impurities are in units of `2**exponent`.
    """

    alphas: np.ndarray
    added_impurity: np.ndarray  # the weighted impurity of each tree's leaves, less that of the whole tree's
    n_leaves: np.ndarray
    node_alpha: np.ndarray  # for each node, the least alpha at which its split is gone; 0 at leaves
    exponent: int


class Groups(NamedTuple):
    """One entry for each node. Alphas and gains are in units of `2**exponent`."""

    alpha: np.ndarray  # The least at which its split is gone; 0 at leaves.
    heads_group: np.ndarray
    gain: np.ndarray  # At a head, the weighted impurity that its group removes,
    leaves: np.ndarray  # and the leaves that it adds.
    exponent: int


def group_splits(tree: Tree) -> Groups:
    parent = parents(tree.nodes)
    gain, exponent = tree.compute_impurity_decreases()
    leaves = np.maximum(tree.n_children - 1.0, 0.0)  # That each split adds.
    alpha = np.zeros(len(parent))
    heads_group = tree.n_children > 0
    heap_links = np.full((len(parent), 3), _NONE, np.intp)
    _group_splits(parent, gain, leaves, alpha, heads_group, heap_links)
    return Groups(alpha, heads_group, gain, leaves, exponent)


def pruning_path(tree: Tree) -> Path:
    alpha, heads_group, gain, leaves, exponent = group_splits(tree)
    heads = np.flatnonzero(heads_group)
    heads = heads[np.argsort(alpha[heads], kind="stable")]
    return Path(
        alphas=np.append(0.0, alpha[heads]),
        added_impurity=np.cumsum(np.append(0.0, gain[heads])),
        n_leaves=np.cumsum(np.append(tree.n_leaves, -leaves[heads])).astype(np.intp),
        node_alpha=alpha,
        exponent=exponent,
    )


def prune_at(tree: Tree, alpha: float) -> Nodes:
    """The smallest tree of least impurity + alpha * leaves. As in scikit-learn, 0 prunes nothing."""
    if alpha == 0:
        return tree.nodes
    groups = group_splits(tree)
    return keep_splits(tree.nodes, groups.alpha > times_power_of_two(alpha, -groups.exponent))


@kernel
def _group_splits(
    parent: np.ndarray,
    gain: np.ndarray,
    leaves: np.ndarray,
    alpha: np.ndarray,
    heads_group: np.ndarray,
    links: np.ndarray,
) -> None:
    """Fill `alpha`. Where `heads_group` stays True, `gain` and `leaves` become the whole group's."""
    for node in range(len(parent) - 1, -1, -1):
        if heads_group[node]:
            top = links[node, _BELOW]
            alpha[node] = gain[node] / leaves[node]
            while top != _NONE and alpha[top] >= alpha[node]:
                heads_group[top] = False
                gain[node] += gain[top]
                leaves[node] += leaves[top]
                alpha[node] = gain[node] / leaves[node]
                top = _merge_heaps(links, alpha, links[top, _LEFT], links[top, _RIGHT])
            if node > 0:
                links[node, _LEFT] = top
                links[parent[node], _BELOW] = _merge_heaps(links, alpha, links[parent[node], _BELOW], node)
    for node in range(1, len(parent)):
        if leaves[node] > 0 and not heads_group[node]:
            alpha[node] = alpha[parent[node]]


@subkernel
def _merge_heaps(links: np.ndarray, alpha: np.ndarray, one: int, other: int) -> int:
    """Merge two skew heaps and return the top. Each step down the right side swaps a node's subheaps."""
    if one == _NONE or (other != _NONE and alpha[other] > alpha[one]):
        one, other = other, one
    top = one
    while other != _NONE:
        rest = links[one, _RIGHT]
        if rest == _NONE or alpha[other] > alpha[rest]:
            rest, other = other, rest
        links[one, _RIGHT], links[one, _LEFT] = links[one, _LEFT], rest
        one = rest
    return top
