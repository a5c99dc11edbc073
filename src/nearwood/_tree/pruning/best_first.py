"""A limit on the number of leaves: the splits that best-first growth would make."""

import heapq

import numpy as np

from ..nodes import Nodes
from ..tree import Tree
from .collapse import keep_splits


def best_first(tree: Tree, max_leaves: int) -> Nodes:
    """Starting from the root, keep the available split that lowers impurity most, up to `max_leaves`.

    A multiway split that would pass the limit is skipped. Of equal splits the earlier node goes first.
    """
    if tree.n_leaves <= max_leaves:
        return tree.nodes
    decrease = tree.compute_impurity_decreases().scaled
    keep = np.zeros(tree.node_count, bool)
    frontier = [(0.0, 0)]  # A heap of (-decrease, node).
    n_leaves = 1
    while frontier and n_leaves < max_leaves:
        _, node = heapq.heappop(frontier)
        first, n_children = tree.first_child.item(node), tree.n_children.item(node)
        if n_leaves + n_children - 1 > max_leaves:
            continue
        n_leaves += n_children - 1
        keep[node] = True
        for child in range(first, first + n_children):
            if tree.n_children.item(child):
                heapq.heappush(frontier, (-decrease.item(child), child))
    return keep_splits(tree.nodes, keep)
