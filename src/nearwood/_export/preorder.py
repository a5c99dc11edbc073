"""The preorder traversal that the texts and pictures share. Nothing recurses, so depth is no limit."""

from itertools import compress
from operator import not_
from typing import NamedTuple

import numpy as np

from .._tree.nodes import Nodes
from .._tree.topology import parents, ranges


class Preorder(NamedTuple):
    """The nodes shown, parents before children and siblings in order. Each list has one entry a visit."""

    node: list[int]
    depth: list[int]
    parent: list[int]  # the parent's position in this order; -1 at the root
    branch: list[int]  # which of its parent's branches leads here
    is_end: list[bool]  # a leaf, or a node whose subtree is cut off
    cut: dict[int, tuple[int, int]]  # node -> the (levels, leaves) cut off below it

    @property
    def ends(self) -> list[int]:
        return list(compress(self.node, self.is_end))

    @property
    def inner(self) -> list[int]:
        return list(compress(self.node, map(not_, self.is_end)))


def preorder(nodes: Nodes, max_depth: int | None = None) -> Preorder:
    """Visit depth first, stopping at the nodes of depth `max_depth`. The root has depth 0."""
    depth_of = np.zeros(len(nodes.feature), np.intp)
    level = np.zeros(1, np.intp)
    depth = 0
    while len(level) and depth != max_depth:
        level = ranges(nodes.first_child[level], nodes.n_children[level])
        depth += 1
        depth_of[level] = depth
    n_children_shown = nodes.n_children.copy()
    n_children_shown[level] = 0

    first_child = nodes.first_child.data
    stop = (nodes.first_child + n_children_shown).data
    order = []
    pending = [0]
    while pending:
        node = pending.pop()
        order.append(node)
        pending += range(stop[node] - 1, first_child[node] - 1, -1)

    shown = np.array(order)
    position = np.empty(len(depth_of), np.intp)
    position[shown] = np.arange(len(shown))
    parent_node = parents(nodes)[shown[1:]]
    return Preorder(
        node=order,
        depth=depth_of[shown].tolist(),
        parent=[-1, *position[parent_node].tolist()],
        branch=[0, *(shown[1:] - nodes.first_child[parent_node]).tolist()],
        is_end=(n_children_shown[shown] == 0).tolist(),
        cut=_subtree_sizes(nodes, level[nodes.n_children[level] > 0]),
    )


def _subtree_sizes(nodes: Nodes, roots: np.ndarray) -> dict[int, tuple[int, int]]:
    """The number of levels and of leaves below each root."""
    n_levels = np.zeros(len(roots), np.int64)
    n_leaves = np.zeros(len(roots), np.int64)
    level = roots
    root_of = np.arange(len(roots))
    depth = 0
    while len(level):
        n_children = nodes.n_children[level]
        n_levels[root_of] = depth
        np.add.at(n_leaves, root_of[n_children == 0], 1)
        level = ranges(nodes.first_child[level], n_children)
        root_of = np.repeat(root_of, n_children)
        depth += 1
    sizes = zip(n_levels.tolist(), n_leaves.tolist(), strict=True)
    return dict(zip(roots.tolist(), sizes, strict=True))
