"""What a tree remembers of its training weights, so that its readers can tell weights from row counts."""

import numpy as np

from ..nodes import Nodes
from ..predicting import Predictor
from ..settings import LabelledRows, Targets
from ..sparse_shares import MAX_DENSE_CLASSES
from ..topology import parents, ranges, sum_over_subtree

_MAX_COUNTS = 2**22  # 16 MB.


def class_row_weights(targets: Targets) -> np.ndarray | None:
    """For each class of the first output, the weight that all its rows have. None if no row was weighted.

    It is NaN throughout if some class has rows of different weights. Regression counts as one class.
    """
    y, n_classes, weight = targets
    if weight is None:
        return None
    codes = y[:, 0] if n_classes else np.zeros(len(y), np.intp)
    if not weight.all():  # A row of weight zero counts as absent.
        codes = codes[weight > 0]
        weight = weight[weight > 0]
    by_class = np.ones(n_classes[0] if n_classes else 1)
    by_class[codes] = weight
    if not np.array_equal(by_class[codes], weight):
        return np.full(len(by_class), np.nan)
    return None if (by_class == 1).all() else by_class


def class_counts(
    nodes: Nodes,
    rows: LabelledRows,
    train: np.ndarray | None,
    row_weights: np.ndarray | None,
    n_jobs: int | None,
) -> np.ndarray | None:
    """(nodes, classes): the rows of each class, among those at the positions `train` or else among all.

    None if they follow from the nodes and `row_weights`, for anything but one column of labels, and if many
    classes would make them far larger than the tree.
    """
    y, n_classes, weight = rows.targets
    if weight is None or row_weights is None or not np.isnan(row_weights[0]) or len(n_classes) != 1:
        return None
    n_counts = len(nodes.feature) * n_classes[0]
    if n_classes[0] > MAX_DENSE_CLASSES and n_counts > _MAX_COUNTS:
        return None
    places = Predictor.of(nodes).leaves(rows.table, n_jobs) * n_classes[0] + y[:, 0]
    counted = weight > 0 if train is None else train[weight[train] > 0]
    at_leaves = np.bincount(places[counted], minlength=n_counts).reshape(-1, n_classes[0])
    return sum_over_subtree(parents(nodes), at_leaves).astype(np.int32)


def counts_after_pruning(counts: np.ndarray | None, nodes: Nodes, pruned: Nodes) -> np.ndarray | None:
    """The `class_counts` of a tree that is `nodes` with some subtrees cut off."""
    if counts is None:
        return None
    old_number = np.zeros(len(pruned.feature), np.intp)
    level = np.zeros(1, np.intp)
    while len(level):
        n_children = pruned.n_children[level]
        children = ranges(pruned.first_child[level], n_children)
        old_number[children] = ranges(nodes.first_child[old_number[level]], n_children)
        level = children
    return counts[old_number]
