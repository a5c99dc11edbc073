"""Judging a forest on its training rows, each by the trees that did not draw it (Breiman, 2001)."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._data import Table, r_squared
from ..settings import Targets
from ..tree import Tree
from .bootstrap import Bootstrap


class BaggedTree(NamedTuple):
    tree: Tree
    seed: int
    bootstrap: Bootstrap

    def out_of_bag_rows(self) -> np.ndarray:
        return np.flatnonzero(self.bootstrap.counts(self.seed) == 0)

    def out_of_bag_values(self, table: Table, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The rows that the tree did not draw, and its (rows, outputs, classes) values for them."""
        rows = self.out_of_bag_rows()
        # Predicting all rows costs less than copying out a third of them.
        return rows, self.tree.values(table, n_jobs).take(rows, axis=0)


class OutOfBag(NamedTuple):
    values: np.ndarray  # (rows, outputs, classes), with NaN for a row that every tree drew
    score: float


class Votes:
    """For each training row, the sum of the values of the trees that did not draw it, and their number."""

    def __init__(self, targets: Targets) -> None:
        self._targets = targets
        self._total = np.zeros((*targets.y.shape, max(targets.n_classes, default=1)))
        self._n_votes = np.zeros(len(targets.y), np.int64)

    def add(self, rows: np.ndarray, values: np.ndarray) -> None:
        self._total[rows] += values
        self._n_votes[rows] += 1

    def result(self, metric: Callable[..., float] | None) -> OutOfBag:
        has_votes = self._n_votes > 0
        if not has_votes.all():
            warnings.warn(
                f"Some inputs do not have OOB scores: every tree drew {np.count_nonzero(~has_votes):,} of "
                "the rows. Their predictions are NaN, and oob_score_ leaves them out. Use more trees.",
                stacklevel=3,
            )
        with np.errstate(invalid="ignore"):
            mean = self._total / self._n_votes[:, None, None]
        y, n_classes, weight = self._targets
        is_scored = has_votes if weight is None else has_votes & (weight > 0)
        return OutOfBag(mean, _score(y[is_scored], mean[is_scored], bool(n_classes), metric))


def _score(
    y: np.ndarray, values: np.ndarray, is_classifier: bool, metric: Callable[..., float] | None
) -> float:
    if not len(y):
        return np.nan
    predicted = values.argmax(axis=2) if is_classifier else values[:, :, 0]
    if metric is not None:
        return metric(y[:, 0], predicted[:, 0]) if y.shape[1] == 1 else metric(y, predicted)
    return float((predicted == y).all(axis=1).mean()) if is_classifier else r_squared(y, predicted, None)
