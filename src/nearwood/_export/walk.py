"""The one walk over a tree. Nothing recurses, so depth is no limit."""

from itertools import compress
from numbers import Integral
from operator import not_
from typing import NamedTuple

import numpy as np

from .._tree.nodes import Nodes
from .._tree.shape import ranges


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
    first_child, n_children = memoryview(nodes.first_child), memoryview(nodes.n_children)
    visits: list[tuple[int, int, int, int]] = []
    pending = [(0, 0, -1, 0)]
    while pending:
        visit = node, depth, _, _ = pending.pop()
        if n_children[node] and depth != max_depth:
            for branch in range(n_children[node] - 1, -1, -1):
                pending.append((first_child[node] + branch, depth + 1, len(visits), branch))
        visits.append(visit)
    order, depths, parents, branches = map(list, zip(*visits, strict=True))

    shown = np.array(order)
    is_leaf = nodes.n_children[shown] == 0
    is_cut = ~is_leaf & (np.array(depths) == max_depth if max_depth is not None else False)
    return Walk(order, depths, parents, branches, (is_leaf | is_cut).tolist(), _sizes(nodes, shown[is_cut]))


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
