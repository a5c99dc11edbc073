"""Making a smaller, compact tree out of a larger one."""

import heapq

import numpy as np

from ..nodes import LEAF, Nodes
from ..topology import parents, ranges, sum_over_path
from ..tree import Tree


def keep_splits(nodes: Nodes, keep: np.ndarray) -> Nodes:
    """Turn each node where `keep` is False into a leaf, and drop what was below it. Order is preserved."""
    inner = nodes.n_children > 0
    if not (inner & ~keep).any():
        return nodes
    parent = parents(nodes)
    stays = sum_over_path(parent, ~keep) == ~keep  # No cut on the way here, but perhaps its own.
    kept = np.flatnonzero(stays)
    return rebuild(nodes, kept, np.where(inner[kept] & keep[kept], kept, LEAF))


def rebuild(nodes: Nodes, kept: np.ndarray, tests: np.ndarray) -> Nodes:
    """The tree of the nodes `kept` (ascending), each with the test and children of the node in `tests`.

    `tests` is LEAF for a leaf. The children that it refers to must all be among `kept`.
    """
    inner = tests != LEAF
    new_index = np.empty(len(nodes.feature), np.int32)
    new_index[kept] = np.arange(len(kept))
    n_routes = np.where(inner, np.diff(nodes.route_offsets)[tests], 0)
    routes = ranges(nodes.route_offsets[tests], n_routes)
    return Nodes(
        feature=np.where(inner, nodes.feature[tests], LEAF),
        threshold=np.where(inner, nodes.threshold[tests], np.nan),
        first_child=np.where(inner, new_index[nodes.first_child[tests]], LEAF),
        n_children=np.where(inner, nodes.n_children[tests], 0),
        missing_branch=np.where(inner, nodes.missing_branch[tests], 0),
        route_offsets=np.concatenate([[0], np.cumsum(n_routes)], dtype=np.int64),
        route_code=nodes.route_code[routes],
        route_branch=nodes.route_branch[routes],
        n_rows=nodes.n_rows[kept],
        weight=nodes.weight[kept],
        impurity=nodes.impurity[kept],
        value=nodes.value[kept],
    )


def best_first(tree: Tree, max_leaves: int) -> Nodes:
    """Starting from the root, keep the available split that lowers impurity most, up to `max_leaves`.

    A multiway split that would pass the limit is skipped. Of equal splits the earlier node goes first.
    """
    nodes = tree.nodes
    if tree.n_leaves <= max_leaves:
        return nodes
    decrease = tree.compute_impurity_decreases().scaled.item
    first_child, n_children = nodes.first_child.item, nodes.n_children.item
    keep = np.zeros(len(nodes.feature), bool)
    frontier = [(0.0, 0)]
    room = max_leaves - 1
    while frontier and room > 0:
        _, node = heapq.heappop(frontier)
        if n_children(node) - 1 <= room:
            room -= n_children(node) - 1
            keep[node] = True
            for child in range(first_child(node), first_child(node) + n_children(node)):
                if n_children(child):
                    heapq.heappush(frontier, (-decrease(child), child))
    return keep_splits(nodes, keep)
