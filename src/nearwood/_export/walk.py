"""The one walk over a tree. Nothing recurses, so depth is no limit."""

from itertools import compress
from numbers import Integral
from operator import not_
from typing import NamedTuple

import numpy as np

from .._tree.nodes import Nodes
from .._tree.topology import ranges


class Walk(NamedTuple):
    """The nodes shown, parents before children and siblings in order. Each list has one entry a visit."""

    node: list[int]
    depth: list[int]
    parent: list[int]  # the parent's position in this walk; -1 at the root
    branch: list[int]  # which of its parent's branches leads here
    is_end: list[bool]  # a leaf, or a node whose subtree is cut off
    cut: dict[int, tuple[int, int]]  # node -> the (levels, leaves) cut off below it

    @property
    def ends(self) -> list[int]:
        return list(compress(self.node, self.is_end))

    @property
    def inner(self) -> list[int]:
        return list(compress(self.node, map(not_, self.is_end)))


def walk(nodes: Nodes, max_depth: int | None = None) -> Walk:
    """Visit depth first, stopping at the nodes of depth `max_depth`. The root has depth 0."""
    depth_of = np.zeros(len(nodes.feature), np.intp)
    level, depth = np.zeros(1, np.intp), 0
    while len(level) and depth != max_depth:
        level, depth = ranges(nodes.first_child[level], nodes.n_children[level]), depth + 1
        depth_of[level] = depth
    n_shown = nodes.n_children.copy()
    n_shown[level] = 0

    first_child, stop = nodes.first_child.data, (nodes.first_child + n_shown).data
    order, pending = [], [0]
    while pending:
        order.append(node := pending.pop())
        pending += range(stop[node] - 1, first_child[node] - 1, -1)

    shown = np.array(order)
    inner = np.flatnonzero(n_shown[shown])
    parent = np.full(len(depth_of), -1)
    parent[ranges(nodes.first_child[shown[inner]], n_shown[shown[inner]])] = np.repeat(
        inner, n_shown[shown[inner]]
    )
    parent = parent[shown]
    branch = np.where(parent < 0, 0, shown - nodes.first_child[shown[parent]])
    cut = _sizes(nodes, level[nodes.n_children[level] > 0])
    return Walk(
        order, depth_of[shown].tolist(), parent.tolist(), branch.tolist(), (n_shown[shown] == 0).tolist(), cut
    )


def check_count(name: str, value: int | None, least: int = 0) -> None:
    """Raise unless the parameter is None or a whole number of at least `least`."""
    if value is not None and (not isinstance(value, Integral) or value < least):
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def _sizes(nodes: Nodes, roots: np.ndarray) -> dict[int, tuple[int, int]]:
    levels, leaves = np.zeros((2, len(roots)), np.int64)
    level, owner, depth = roots, np.arange(len(roots)), 0
    while len(level):
        counts = nodes.n_children[level]
        levels[owner] = depth
        np.add.at(leaves, owner[counts == 0], 1)
        level, owner, depth = ranges(nodes.first_child[level], counts), np.repeat(owner, counts), depth + 1
    return dict(zip(roots.tolist(), zip(levels.tolist(), leaves.tolist(), strict=True), strict=True))
