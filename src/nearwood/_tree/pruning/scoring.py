"""What each split of a tree adds to its score on some rows, from one pass of those rows through the tree."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._data import Table
from ..._runtime import chunk_ranges, kernel
from ..impurity import exponent_for_squares, times_power_of_two
from ..predicting import LeafWeights
from ..settings import LabelledRows, Targets
from ..sparse_shares import MAX_DENSE_CLASSES, SparseShares
from ..topology import parents, sum_of_children, sum_over_subtree
from ..tree import Tree
from ..values import BLOCK_VALUES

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


def target_exponent(targets: Targets, tree: Tree | None = None) -> int:
    """The power of two to divide targets and predictions by, so that squared errors stay in range.

    Without a tree, it holds for any that is grown on some of these targets.
    """
    y, n_classes, weight = targets
    if n_classes:
        return 0
    y = y if weight is None else y[weight > 0]
    return exponent_for_squares(y) if tree is None else exponent_for_squares(y, tree.value)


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
    is_known = arrivals.y >= 0  # A label that training never saw is wrong in any pruning.
    leaf, label, weight = (field[is_known] for field in arrivals)
    if scoring == "balanced_accuracy":  # Every class gets the same total weight.
        totals = np.bincount(label, weight)
        totals = totals[label] * np.count_nonzero(totals) * tree.n_outputs
        weight = np.divide(weight, totals, out=np.zeros(len(weight)), where=totals > 0)
    arrived = sum_over_subtree(parent, np.bincount(leaf, weight, len(parent)))

    # What the rows at each node score if that node predicts them, and if its parent does.
    weighted = _Arrivals(leaf, label, weight)
    if scoring in PROBABILITY_SCORES:
        own, by_parent = _score_shares(tree, output, parent, weighted, arrived, scoring)
    else:
        own, by_parent = _score_labels(tree, output, parent, weighted)
    gain = sum_of_children(parent, own - by_parent)
    return Scores(own[tree.n_children == 0].sum(), gain, ROUNDING * arrived)


def _class_weights(parent: np.ndarray, arrivals: _Arrivals, start: int, stop: int) -> np.ndarray:
    """(nodes, classes): the weight that arrives of each of the classes start:stop."""
    leaf, label, weight = arrivals
    in_block = (start <= label) & (label < stop)
    places = leaf[in_block].astype(np.intp) * (stop - start) + (label[in_block] - start)
    at_leaves = np.bincount(places, weight[in_block], len(parent) * (stop - start))
    return sum_over_subtree(parent, at_leaves.reshape(len(parent), -1))


def _score_labels(
    tree: Tree, output: int, parent: np.ndarray, arrivals: _Arrivals
) -> tuple[np.ndarray, np.ndarray]:
    majority = tree.majority[:, output].copy()
    if tree.n_classes[output] <= MAX_DENSE_CLASSES:
        class_weights = _class_weights(parent, arrivals, 0, tree.n_classes[output])
        every_node = np.arange(len(parent))
        return class_weights[every_node, majority], class_weights[every_node, majority[parent]]
    leaf, label, weight = arrivals
    own, by_parent = np.zeros((2, len(parent)))
    _add_correct(parent, majority, leaf, label.astype(np.intp), weight, own, by_parent)
    return own, by_parent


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


def _score_shares(
    tree: Tree, output: int, parent: np.ndarray, arrivals: _Arrivals, arrived: np.ndarray, scoring: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """These scores are sums over the classes. Many are taken a block at a time, to bound the memory."""
    n_classes = tree.n_classes[output]
    score = _neg_log_loss if scoring == "neg_log_loss" else _neg_brier_score
    own, by_parent = np.zeros((2, len(parent)))
    for start, stop in chunk_ranges(n_classes, max(BLOCK_VALUES // len(parent), MAX_DENSE_CLASSES)):
        class_weights = _class_weights(parent, arrivals, start, stop)
        shares = _predicted_shares(tree, parent, output, start, stop)
        own += score(shares, class_weights, arrived)
        by_parent += score(shares[parent], class_weights, arrived)
    if scoring == "neg_log_loss":
        return own, by_parent
    divisor = 2 if n_classes == 2 else 1  # By convention.
    return (own - arrived) / divisor, (by_parent - arrived) / divisor


def _neg_brier_score(shares: np.ndarray, class_weights: np.ndarray, arrived: np.ndarray) -> np.ndarray:
    """A row of class c costs |p - e_c|^2 = 1 + |p|^2 - 2 p_c. The 1 is left to the caller."""
    return 2 * np.einsum("nc,nc->n", shares, class_weights) - arrived * np.einsum("nc,nc->n", shares, shares)


def _neg_log_loss(shares: np.ndarray, class_weights: np.ndarray, arrived: np.ndarray) -> np.ndarray:
    return np.einsum("nc,nc->n", np.log(np.maximum(shares, _MIN_SHARE)), class_weights)


def _predicted_shares(tree: Tree, parent: np.ndarray, output: int, start: int, stop: int) -> np.ndarray:
    """`tree.value[:, output, start:stop]`, without making the other classes' shares dense."""
    value, weight = tree.nodes.value, tree.nodes.weight[:, None]
    if tree.smoothing or not isinstance(value, SparseShares):
        return tree.value[:, output, start:stop]
    first = output * value.max_classes
    shape = value.n_table_rows, value.n_outputs * value.max_classes
    table = sparse.csr_array((value.share, value.position, value.offsets), shape)
    shares = table[:, first + start : first + stop].toarray()[value.row]
    is_inner = tree.n_children[:, None] > 0
    class_weights = sum_over_subtree(parent, np.where(is_inner, 0.0, shares * weight))
    return np.divide(class_weights, weight, out=shares, where=is_inner)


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
