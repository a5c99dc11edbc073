"""Adding up what the leaves predict."""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, kernel
from .packed_tree import PackedTree, PackedTrees, is_leaf, tree_at


@kernel
def add_leaf_values(
    trees: PackedTrees, first_tree: int, end_nodes: np.ndarray, scale: float, sums: np.ndarray
) -> None:
    """Add to each row of `sums`, in the order of the trees, `scale` times the values of its leaves.

    `end_nodes` is (trees, rows), from `first_tree` on, and `sums` is flat. What an inner node adds means
    nothing.
    """
    for index in range(len(end_nodes)):
        tree = tree_at(trees, first_tree + index)
        for row in range(end_nodes.shape[1]):
            node = np.uint64(end_nodes[index, row])
            add_scaled_leaf(tree, node, scale, sums, np.uint64(row * tree.n_values))


@kernel
def add_leaf_value(tree: PackedTree, leaf: int, sums: np.ndarray) -> None:
    """The same for one leaf of one tree."""
    add_scaled_leaf(tree, np.uint64(leaf), 1.0, sums, np.uint64(0))


@inline_subkernel
def add_scaled_leaf(tree: PackedTree, leaf: Any, scale: float, sums: np.ndarray, start: Any) -> None:
    n_values = np.uint64(tree.n_values)
    if len(tree.value_offsets):
        if is_leaf(tree, leaf):  # C4.5's rows can end at an inner node, which has no `value_row`.
            value_row = np.uint64(tree.tests[leaf].value_row)
            first = np.uint64(tree.value_offsets[value_row])
            for entry in range(first, np.uint64(tree.value_offsets[value_row + np.uint64(1)])):
                sums[start + np.uint32(tree.value_positions[entry])] += scale * tree.values[entry]
    elif n_values == 1:  # Setting up a loop would take longer than the sum.
        sums[start] += scale * tree.values[leaf]
    else:
        for position in range(n_values):
            sums[start + position] += scale * tree.values[leaf * n_values + position]
