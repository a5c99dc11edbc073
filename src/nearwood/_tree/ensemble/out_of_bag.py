"""Judging a forest on its training rows, each by the trees that did not draw it (Breiman, 2001)."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._data import Table, r_squared
from ..._runtime import chunk_ranges, kernel, parallel_map, thread_count
from ..predicting import Descents, Predictor
from ..predicting.leaf_values import add_scaled_leaf
from ..predicting.packed_tree import PackedTree, PackedTrees, tree_at
from ..settings import Targets
from ..tree import Tree
from .bootstrap import Bootstrap

_TREES_PER_PASS = 64  # Each takes a byte a row meanwhile. A byte must also hold this count.
_MIN_THREADED_ROWS = 2_000  # Packing a tree from fewer is mostly Python's time.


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

    def add_trees(self, trees: Sequence[BaggedTree], table: Table, n_jobs: int | None) -> None:
        """`add` each tree's `out_of_bag_values`, in a few passes whose rows the threads share."""
        for start, stop in chunk_ranges(len(trees), _TREES_PER_PASS):
            self._add_in_one_pass(trees[start:stop], table, n_jobs)

    def _add_in_one_pass(self, trees: Sequence[BaggedTree], table: Table, n_jobs: int | None) -> None:
        is_out = np.empty((len(trees), table.n_rows), bool)

        def prepare(index: int) -> PackedTree:
            tree, seed, bootstrap = trees[index]
            is_out[index] = bootstrap.counts(seed) == 0
            return tree.packed

        def add(rows: slice, descents: Iterator[Descents]) -> None:
            total = self._total[rows].reshape(-1)
            for first, end_nodes, _ in descents:
                _add_votes(predictor.joined, first, end_nodes, is_out, rows.start, total)
            self._n_votes[rows] += is_out[:, rows].sum(axis=0, dtype=np.uint8)

        threads = thread_count(n_jobs) if table.n_rows >= _MIN_THREADED_ROWS else 1
        predictor = Predictor(parallel_map(prepare, range(len(trees)), threads))
        predictor.traverse(table, n_jobs, add)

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


@kernel
def _add_votes(
    trees: PackedTrees,
    first_tree: int,
    end_nodes: np.ndarray,
    is_out: np.ndarray,
    first_row: int,
    total: np.ndarray,
) -> None:
    """As `add_leaf_values`. A row in the bag adds its values times 0, as a jump would be mispredicted."""
    for index in range(len(end_nodes)):
        tree = tree_at(trees, first_tree + index)
        for row in range(end_nodes.shape[1]):
            n_votes = np.float64(is_out[first_tree + index, first_row + row])
            add_scaled_leaf(
                tree, np.uint64(end_nodes[index, row]), n_votes, total, np.uint64(row * tree.n_values)
            )


def _score(
    y: np.ndarray, values: np.ndarray, is_classifier: bool, metric: Callable[..., float] | None
) -> float:
    if not len(y):
        return np.nan
    predicted = values.argmax(axis=2) if is_classifier else values[:, :, 0]
    if metric is not None:
        return metric(y[:, 0], predicted[:, 0]) if y.shape[1] == 1 else metric(y, predicted)
    return float((predicted == y).all(axis=1).mean()) if is_classifier else r_squared(y, predicted, None)
