"""What each split of a tree adds to its score on some rows, from one pass of those rows through the tree."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._data import Table
from ..._runtime import kernel
from ..impurity import exponent_for_squares, times_power_of_two
from ..predicting import LeafWeights
from ..settings import LabelledRows, Targets
from ..sparse_shares import MAX_DENSE_CLASSES
from ..topology import parents, sum_of_children, sum_over_subtree
from ..tree import Tree

PROBABILITY_SCORES = ("brier", "neg_brier_score", "neg_log_loss")
CLASS_SCORES = ("accuracy", "balanced_accuracy", *PROBABILITY_SCORES)
NUMBER_SCORES = ("squared_error", "neg_mean_squared_error")

ROUNDING = 1e-11  # A generous bound on the relative error of a sum of many floats.
_MIN_SHARE = np.finfo(np.float64).eps  # In the log loss, as in scikit-learn's. A share of 0 then costs 36.


class Scores(NamedTuple):
    """Higher is better. A pruned tree scores `unpruned` less the `gain` of each split that it lacks."""

    unpruned: float
    gain: np.ndarray
    rounding: np.ndarray  # For each node, the most that rounding could add to the gains at and below it.


class _Arrivals(NamedTuple):
    """One entry for each row, or fraction of a row, that reaches a leaf."""

    leaf: np.ndarray
    y: np.ndarray  # Of one output.
    weight: np.ndarray  # Over all outputs, these add up to 1.


def target_exponent(tree: Tree, targets: Targets) -> int:
    """The power of two to divide targets and predictions by, so that squared errors stay in range."""
    y, n_classes, weight = targets
    return 0 if n_classes else exponent_for_squares(tree.value, y if weight is None else y[weight > 0])


def score_splits(
    tree: Tree, rows: LabelledRows, scoring: str | None, n_jobs: int | None, y_exponent: int
) -> Scores:
    """A fraction of a row counts at each node with the share that arrives. Outputs are averaged.

    Squared errors are those of targets in units of `2**y_exponent`.
    """
    y, n_classes, weight = rows.targets
    weight = np.ones(len(y)) if weight is None else weight / weight.max()
    row, leaf, share = _leaf_weights(tree, rows.table, n_jobs)
    weight = weight[row] * share / (weight.sum() * tree.n_outputs)
    parent = parents(tree.nodes)
    outputs = []
    for output in range(tree.n_outputs):
        if n_classes:
            arrivals = _Arrivals(leaf, y[row, output], weight)
            outputs.append(_score_classes(tree, output, parent, arrivals, scoring))
        else:
            value = times_power_of_two(tree.value[:, output, 0], -y_exponent)
            target = times_power_of_two(np.where(weight > 0, y[row, output], 0.0), -y_exponent)
            outputs.append(_score_squared_error(value, parent, _Arrivals(leaf, target, weight)))
    return Scores._make(np.sum(field, axis=0) for field in zip(*outputs, strict=True))


def _leaf_weights(tree: Tree, table: Table, n_jobs: int | None) -> LeafWeights:
    """Where all the rows end, in row order, so that sums do not depend on how threads divided them."""
    by_first_row: dict[int, list[LeafWeights]] = {}

    def visitor(rows: slice, end_nodes: np.ndarray, batches: Iterator[LeafWeights]) -> None:
        whole = np.flatnonzero(tree.n_children[end_nodes] == 0)
        found = [LeafWeights(whole + rows.start, end_nodes[whole], np.ones(len(whole)))]
        found += [LeafWeights(row + rows.start, leaf.copy(), share.copy()) for row, leaf, share in batches]
        by_first_row[rows.start] = found

    tree.predictor.visit(table, n_jobs, visitor)
    parts = [part for first_row in sorted(by_first_row) for part in by_first_row[first_row]]
    joined = LeafWeights._make(np.concatenate(field) for field in zip(*parts, strict=True))
    if not tree.predictor.has_fractional_rows:
        return joined
    order = np.argsort(joined.row, kind="stable")
    return LeafWeights._make(field[order] for field in joined)


def _score_classes(
    tree: Tree, output: int, parent: np.ndarray, arrivals: _Arrivals, scoring: str | None
) -> Scores:
    leaf, label, weight = arrivals
    n_nodes, n_classes = tree.node_count, tree.n_classes[output]
    known = label >= 0  # A label that training never saw is wrong in any pruning.
    if n_classes > MAX_DENSE_CLASSES and scoring not in PROBABILITY_SCORES:
        return _score_many_classes(
            tree, output, parent, _Arrivals._make(part[known] for part in arrivals), scoring
        )
    at_leaves = np.bincount(leaf[known] * n_classes + label[known], weight[known], n_nodes * n_classes)
    class_weights = sum_over_subtree(parent, at_leaves.reshape(n_nodes, n_classes))
    if scoring == "balanced_accuracy":  # Every class gets the same total weight.
        present = class_weights[0] > 0
        class_weights[:, present] /= class_weights[0, present] * np.count_nonzero(present) * tree.n_outputs
    arrived = class_weights.sum(axis=1)
    every_node = np.arange(n_nodes)

    def accuracy(predicting: np.ndarray) -> np.ndarray:
        return class_weights[every_node, tree.majority[predicting, output]]

    def neg_brier_score(predicting: np.ndarray) -> np.ndarray:
        """A row of class c costs |p - e_c|^2 = 1 + |p|^2 - 2 p_c. Two classes halve it, by convention."""
        shares = tree.value[predicting, output, :n_classes]
        squares = arrived * (1 + np.einsum("nc,nc->n", shares, shares))
        return (2 * np.einsum("nc,nc->n", shares, class_weights) - squares) / (2 if n_classes == 2 else 1)

    def neg_log_loss(predicting: np.ndarray) -> np.ndarray:
        shares = tree.value[predicting, output, :n_classes]
        return np.einsum("nc,nc->n", np.log(np.maximum(shares, _MIN_SHARE)), class_weights)

    # What the rows at each node score if that node predicts them, and if its parent does.
    by_shares = neg_log_loss if scoring == "neg_log_loss" else neg_brier_score
    score = by_shares if scoring in PROBABILITY_SCORES else accuracy
    own = score(every_node)
    gain = sum_of_children(parent, own - score(parent))
    return Scores(own[tree.n_children == 0].sum(), gain, ROUNDING * arrived)


def _score_many_classes(
    tree: Tree, output: int, parent: np.ndarray, arrivals: _Arrivals, scoring: str | None
) -> Scores:
    """Accuracy, without a weight for each class at each node."""
    leaf, label, weight = arrivals
    if scoring == "balanced_accuracy":
        totals = np.bincount(label, weight)
        weight = weight / (
            np.where(totals > 0, totals, 1.0)[label] * np.count_nonzero(totals) * tree.n_outputs
        )
    own, by_parent = np.zeros((2, len(parent)))
    _add_correct(parent, tree.majority[:, output].copy(), leaf, label.astype(np.intp), weight, own, by_parent)
    arrived = sum_over_subtree(parent, np.bincount(leaf, weight, len(parent)))
    return Scores(
        own[tree.n_children == 0].sum(), sum_of_children(parent, own - by_parent), ROUNDING * arrived
    )


@kernel
def _add_correct(
    parent: np.ndarray,
    majority: np.ndarray,
    leaf: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray,
    own: np.ndarray,
    by_parent: np.ndarray,
) -> None:
    """Of the rows that pass each node, add up those that it gets right, and those that its parent does."""
    for row in range(len(leaf)):
        node = leaf[row]
        while node >= 0:
            own[node] += weight[row] * (majority[node] == label[row])
            by_parent[node] += weight[row] * (node > 0 and majority[parent[node]] == label[row])
            node = parent[node]


def _score_squared_error(value: np.ndarray, parent: np.ndarray, arrivals: _Arrivals) -> Scores:
    """Errors are summed about each node's own value and shifted on the way up, so that nothing cancels.

    If a child's value lies `shift` above its parent's, the parent would predict a row of error e with an
    error of e + shift. So the split gains the sum of (e + shift)^2 - e^2 = shift (2 e + shift).
    """
    leaf, y, weight = arrivals

    def at_leaves(amount: np.ndarray) -> np.ndarray:
        return np.bincount(leaf, amount, len(parent))

    error = y - value[leaf]
    shift = value - value[parent]
    arrived = sum_over_subtree(parent, at_leaves(weight))
    errors = sum_over_subtree(parent, at_leaves(weight * error) + sum_of_children(parent, arrived * shift))
    gain = sum_of_children(parent, shift * (2 * errors + arrived * shift))
    squares_at_leaves = at_leaves(weight * error**2)
    squares = sum_over_subtree(parent, squares_at_leaves + gain)
    return Scores(-squares_at_leaves.sum(), gain, ROUNDING * np.abs(squares))
