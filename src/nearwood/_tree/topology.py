"""Facts that follow from a tree's links: parents, depths, and sums along them."""

import numpy as np

from .._runtime import kernel
from .nodes import Nodes


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate `range(start, start + length)` for each pair."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def parents(nodes: Nodes) -> np.ndarray:
    """Each node's parent; -1 for the root."""
    inner = np.flatnonzero(nodes.n_children)
    counts = nodes.n_children[inner]
    result = np.full(len(nodes.feature), -1, np.intp)
    result[ranges(nodes.first_child[inner], counts)] = np.repeat(inner, counts)
    return result


def sum_of_children(parent: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """For each node, the total `amount` of its children; 0 at leaves."""
    return np.bincount(parent[1:], amount[1:], minlength=len(parent)).astype(np.float64, copy=False)


def sum_over_path(parent: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """For each node, the total `amount` of itself and its ancestors."""
    total = np.array(amount, np.float64)
    _add_parents(parent, total)
    return total


def sum_over_subtree(parent: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """For each node, the total `amount` of itself and its descendants. `amount` may have further axes."""
    total = np.array(amount, np.float64, order="C")
    _add_children(parent, total.reshape(len(parent), -1))
    return total


@kernel
def _add_parents(parent: np.ndarray, total: np.ndarray) -> None:
    for node in range(1, len(parent)):
        total[node] += total[parent[node]]


@kernel
def _add_children(parent: np.ndarray, total: np.ndarray) -> None:
    for node in range(len(parent) - 1, 0, -1):
        for column in range(total.shape[1]):
            total[parent[node], column] += total[node, column]
