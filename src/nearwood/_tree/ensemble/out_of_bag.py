"""Judging a forest on its training rows, each by the trees that did not draw it (Breiman, 2001)."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._data import r_squared
from ..settings import LabelledRows
from ..tree import Tree
from .bootstrap import Bootstrap


class BaggedTree(NamedTuple):
    tree: Tree
    seed: int
    bootstrap: Bootstrap

    def is_out_of_bag(self) -> np.ndarray:
        return self.bootstrap.counts(self.seed) == 0


class OutOfBag(NamedTuple):
    values: np.ndarray  # (rows, outputs, classes), with NaN for a row that every tree drew
    score: float


def out_of_bag(
    trees: list[BaggedTree], rows: LabelledRows, metric: Callable[..., float] | None, n_jobs: int | None
) -> OutOfBag:
    total, n_votes = add_up_votes(trees, rows, n_jobs)
    with np.errstate(invalid="ignore"):
        total /= n_votes[:, None, None]
    if not n_votes.all():
        warnings.warn(
            f"Some inputs do not have OOB scores: every tree drew {np.count_nonzero(n_votes == 0):,} of the "
            "rows. Their predictions are NaN, and oob_score_ leaves them out. Use more trees.",
            stacklevel=4,
        )
    y, n_classes, weight = rows.targets
    is_scored = n_votes > 0 if weight is None else (n_votes > 0) & (weight > 0)
    return OutOfBag(total, _score(y[is_scored], total[is_scored], bool(n_classes), metric))


def add_up_votes(
    trees: list[BaggedTree], rows: LabelledRows, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the sum of the values of the trees that did not draw it, and their number."""
    y, n_classes, _ = rows.targets
    total = np.zeros((*y.shape, max(n_classes, default=1)))
    n_votes = np.zeros(len(y), np.int64)
    for bagged in trees:
        is_out = bagged.is_out_of_bag()
        # Predicting all rows costs less than copying out a third of them.
        np.add(total, bagged.tree.values(rows.table, n_jobs), out=total, where=is_out[:, None, None])
        n_votes += is_out
    return total, n_votes


def _score(
    y: np.ndarray, values: np.ndarray, is_classifier: bool, metric: Callable[..., float] | None
) -> float:
    if not len(y):
        return np.nan
    predicted = values.argmax(axis=2) if is_classifier else values[:, :, 0]
    if metric is not None:
        return metric(y[:, 0], predicted[:, 0]) if y.shape[1] == 1 else metric(y, predicted)
    return float((predicted == y).all(axis=1).mean()) if is_classifier else r_squared(y, predicted, None)
