"""The pass that every bottom-up pruner shares."""

import numpy as np

from ..._runtime import kernel
from ..nodes import Nodes
from .collapse import keep_splits


def prune_bottom_up(nodes: Nodes, parent: np.ndarray, gain: np.ndarray, bar: np.ndarray | float) -> Nodes:
    """Children first, keep a split if its `gain` and that of the splits kept below it reach `bar`."""
    keep = np.empty(len(parent), bool)
    _choose(parent, gain.copy(), np.full(len(parent), bar), keep)
    return keep_splits(nodes, keep)


@kernel
def _choose(parent: np.ndarray, total: np.ndarray, bar: np.ndarray, keep: np.ndarray) -> None:
    for node in range(len(parent) - 1, -1, -1):
        keep[node] = total[node] >= bar[node]
        if keep[node] and node > 0:
            total[parent[node]] += total[node]
