"""Turning inner nodes into leaves, which is how every pruner ends."""

import numpy as np

from ..._runtime import kernel
from ..nodes import LEAF, Nodes
from ..topology import parents, subset_of_nodes, sum_over_path


def keep_splits(nodes: Nodes, keep: np.ndarray) -> Nodes:
    """Turn each node where `keep` is False into a leaf, and drop what was below it. Order is preserved."""
    inner = nodes.n_children > 0
    is_cut = inner & ~keep
    if not is_cut.any():
        return nodes
    n_cuts_above = sum_over_path(parents(nodes), is_cut) - is_cut
    kept = np.flatnonzero(n_cuts_above == 0)
    return subset_of_nodes(nodes, kept, np.where(inner[kept] & keep[kept], kept, LEAF))


def prune_bottom_up(nodes: Nodes, parent: np.ndarray, gain: np.ndarray, min_gain: np.ndarray) -> Nodes:
    """Children first, keep a split if its `gain` and that of the splits kept below it reach `min_gain`."""
    keep = np.empty(len(parent), bool)
    _choose_splits(parent, gain.copy(), min_gain, keep)
    return keep_splits(nodes, keep)


@kernel
def _choose_splits(
    parent: np.ndarray, subtree_gain: np.ndarray, min_gain: np.ndarray, keep: np.ndarray
) -> None:
    for node in range(len(parent) - 1, -1, -1):
        keep[node] = subtree_gain[node] >= min_gain[node]
        if keep[node] and node > 0:
            subtree_gain[parent[node]] += subtree_gain[node]
