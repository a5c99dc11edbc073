"""Scoring every split of a tree on rows that it has not seen, and pruning by that score."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._data import Table
from ..impurity import exponent_for_squares, times_power_of_two
from ..nodes import Nodes
from ..predicting import Pieces
from ..settings import Targets
from ..topology import parents, sum_of_children, sum_over_subtree
from ..tree import Tree
from .bottom_up import prune_bottom_up
from .collapse import keep_splits

HOLDOUT_METHODS = ("pre", "post", "reduced_error")
CLASS_SCORES = ("accuracy", "balanced_accuracy", "brier", "neg_brier_score")
NUMBER_SCORES = ("squared_error", "neg_mean_squared_error")

_ROUNDING = 1e-11


class Sample(NamedTuple):
    """Rows with their targets."""

    table: Table
    targets: Targets

    def take(self, rows: np.ndarray) -> "Sample":
        y, n_classes, weight = self.targets
        return Sample(
            self.table.take(rows), Targets(y[rows], n_classes, None if weight is None else weight[rows])
        )


class Scores(NamedTuple):
    """Higher is better. A pruned tree scores `unpruned` less the `gain` of each split that it lacks."""

    unpruned: float
    gain: np.ndarray
    noise: np.ndarray  # for each node, the most that rounding could add to gains at and below it


def prune_by_validation(
    tree: Tree, rows: Sample, method: str, scoring: str | None, n_jobs: int | None
) -> Nodes:
    _, gain, noise = score_splits(tree, rows, scoring, n_jobs, target_exponent(tree, rows.targets))
    if method == "pre":  # Splits are chosen on training rows, so cutting from the top equals stopping early.
        return keep_splits(tree.nodes, gain > noise)
    bar = -noise if method == "post" else np.nextafter(noise, np.inf)
    return prune_bottom_up(tree.nodes, parents(tree.nodes), gain, bar)


def target_exponent(tree: Tree, targets: Targets) -> int:
    """The power of two to divide targets and predictions by, so that squared errors stay in range."""
    y, n_classes, weight = targets
    return 0 if n_classes else exponent_for_squares(tree.value, y if weight is None else y[weight > 0])


def score_splits(
    tree: Tree, rows: Sample, scoring: str | None, n_jobs: int | None, y_exponent: int
) -> Scores:
    """A row that spreads counts at each node with the share that arrives. Outputs are averaged.

    Squared errors are those of targets in units of `2**y_exponent`.
    """
    y, n_classes, weight = rows.targets
    weight = np.ones(len(y)) if weight is None else weight / weight.max()
    row, leaf, share = _pieces(tree, rows.table, n_jobs)
    weight = weight[row] * share / (weight.sum() * tree.n_outputs)
    parent = parents(tree.nodes)
    if n_classes:
        outputs = [
            _score_classes(tree, output, parent, leaf, y[row, output], weight, scoring)
            for output in range(tree.n_outputs)
        ]
    else:
        value = times_power_of_two(tree.value[:, :, 0], -y_exponent)
        y = times_power_of_two(np.where(weight[:, None] > 0, y[row], 0.0), -y_exponent)
        outputs = [
            _score_numbers(value[:, output], parent, leaf, y[:, output], weight)
            for output in range(tree.n_outputs)
        ]
    return Scores._make(np.sum(field, axis=0) for field in zip(*outputs, strict=True))


def _pieces(tree: Tree, table: Table, n_jobs: int | None) -> Pieces:
    found: dict[int, list[Pieces]] = {}

    def visitor(rows: slice, stops: np.ndarray, batches: Iterator[Pieces]) -> None:
        whole = np.flatnonzero(tree.n_children[stops] == 0)
        found[rows.start] = [
            Pieces(whole + rows.start, stops[whole], np.ones(len(whole))),
            *(Pieces(row + rows.start, leaf.copy(), share.copy()) for row, leaf, share in batches),
        ]

    tree.predictor.visit(table, n_jobs, visitor)
    pieces = Pieces(
        *map(np.concatenate, zip(*(part for key in sorted(found) for part in found[key]), strict=True))
    )
    if not tree.predictor.spreads:
        return pieces
    order = np.argsort(pieces.row, kind="stable")  # Sums must not depend on how rows were chunked.
    return Pieces(*(field[order] for field in pieces))


def _score_classes(
    tree: Tree,
    output: int,
    parent: np.ndarray,
    leaf: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray,
    scoring: str | None,
) -> Scores:
    n_nodes, n_classes = tree.node_count, tree.n_classes[output]
    known = label >= 0  # A label that training never saw is wrong in any pruning.
    at_leaves = np.bincount(leaf[known] * n_classes + label[known], weight[known], n_nodes * n_classes)
    counts = sum_over_subtree(parent, at_leaves.astype(float, copy=False).reshape(n_nodes, n_classes))
    if scoring == "balanced_accuracy":
        present = counts[0] > 0
        counts[:, present] /= counts[0, present] * np.count_nonzero(present) * tree.n_outputs
    arrived = counts.sum(axis=1)
    every = np.arange(n_nodes)

    def score_as(node: np.ndarray) -> np.ndarray:
        """What the rows at each node score if the given node predicts them."""
        if scoring not in ("brier", "neg_brier_score"):
            return counts[every, tree.majority[node, output]]
        shares = tree.value[node, output, :n_classes]
        squares = arrived * (1 + np.einsum("nc,nc->n", shares, shares))
        return (2 * np.einsum("nc,nc->n", shares, counts) - squares) / (2 if n_classes == 2 else 1)

    own = score_as(every)
    return Scores(
        own[tree.n_children == 0].sum(), sum_of_children(parent, own - score_as(parent)), _ROUNDING * arrived
    )


def _score_numbers(
    value: np.ndarray, parent: np.ndarray, leaf: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> Scores:
    """Errors are summed about each node's own value and shifted on the way up, so that nothing cancels."""

    def at_leaves(amount: np.ndarray) -> np.ndarray:
        return np.bincount(leaf, amount, len(parent))

    error, shift = y - value[leaf], value - value[parent]
    arrived = sum_over_subtree(parent, at_leaves(weight))
    errors = sum_over_subtree(parent, at_leaves(weight * error) + sum_of_children(parent, arrived * shift))
    gain = sum_of_children(parent, shift * (2 * errors + arrived * shift))
    squares_at_leaves = at_leaves(weight * error**2)
    squares = sum_over_subtree(parent, squares_at_leaves + gain)
    return Scores(-squares_at_leaves.sum(), gain, _ROUNDING * np.abs(squares))
