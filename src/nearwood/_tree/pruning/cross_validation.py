"""Choosing the cost-complexity alpha by cross-validation, from one tree a fold."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import Progress, parallel_map
from ..impurity import times_power_of_two
from ..nodes import Nodes
from ..settings import LabelledRows, bytes_to_grow
from ..tree import Tree
from .collapse import keep_splits
from .cost_complexity import Path, group_splits, pruning_path
from .folds import Fold
from .scoring import score_splits, target_exponent

# Grows a tree on the rows at some positions, or with None on all. Keywords replace fields of its `Settings`.
Grow = Callable[..., Tree]

_MAX_EXTRA_BYTES = 2**30  # For growing trees side by side. Larger trees keep all threads busy on their own.
_TIE = 1e-12  # Mean scores closer than this share of the best differ only by rounding.


class CrossValidation(NamedTuple):
    """The estimator's `ccp_alpha_` and `cv_results_`."""

    alpha: float
    results: dict[str, np.ndarray]


class _FoldScores(NamedTuple):
    """A fold's tree on its validation rows. Only the splits that change its score are listed."""

    unpruned: float
    gain: np.ndarray
    alpha: np.ndarray  # At which each split goes, in units of `2**exponent`.
    exponent: int


def prune_by_cross_validation(
    rows: LabelledRows, folds: list[Fold], grow: Grow, scoring: str | None, threads: int, verbose: bool
) -> tuple[Nodes, CrossValidation]:
    """The best pruning of the tree of all the rows."""
    y_exponent = target_exponent(rows.targets)
    n_trees = 1 + len(folds)
    n_at_once = min(threads, n_trees, 1 + _MAX_EXTRA_BYTES // _bytes_for_a_tree(rows))
    trees_report = verbose and n_at_once == 1  # Side by side, they would overwrite each other's lines.
    progress = Progress("Growing the trees", n_trees, verbose and not trees_report)

    def grow_and_score(task: tuple[Fold | None, int]) -> Any:
        fold, own_threads = task
        tree = grow(fold and fold[0], threads=own_threads, verbose=trees_report)
        progress.advance(1)
        if fold is None:
            return tree, pruning_path(tree)
        unpruned, gain, _ = score_splits(tree, rows.take(fold[1]), scoring, own_threads, y_exponent)
        groups, changes_score = group_splits(tree), np.flatnonzero(gain != 0)
        return _FoldScores(unpruned, gain[changes_score], groups.alpha[changes_score], groups.exponent)

    results = []
    with progress:
        for batch in _share_threads([None, *folds], n_at_once, threads):
            results += parallel_map(grow_and_score, batch, n_at_once)
    (tree, path), *fold_scores = results
    return _choose_pruning(tree, path, fold_scores, y_exponent, threads)


def _bytes_for_a_tree(rows: LabelledRows) -> int:
    table = rows.table
    n_cells = table.matrix.nnz if table.is_sparse else table.n_rows * table.n_columns
    return bytes_to_grow(table.n_rows, n_cells)


def _share_threads(trees: list[Any], n_at_once: int, threads: int) -> list[list[tuple[Any, int]]]:
    """Two batches of (tree, its threads): those that grow `n_at_once`, and then the few that are left over.

    Six trees on four threads are four with one thread each, and then two with two.
    """
    n_even = len(trees) - len(trees) % n_at_once
    batches = []
    for batch in trees[:n_even], trees[n_even:]:
        width = min(n_at_once, len(batch))
        # The first trees get the spare threads: six trees on 16 get 3, 3, 3, 3, 2 and 2.
        batches.append([(tree, threads // width + (at < threads % width)) for at, tree in enumerate(batch)])
    return batches


def _choose_pruning(
    tree: Tree, path: Path, folds: list[_FoldScores], y_exponent: int, threads: int
) -> tuple[Nodes, CrossValidation]:
    """Each pruning is optimal over a range of alphas, and is scored at the geometric middle of that range.

    Of equal scores the smallest tree wins.
    """
    is_last_of_equals = np.append(path.alphas[1:] > path.alphas[:-1], True)
    range_starts = path.alphas[is_last_of_equals]
    n_leaves = path.n_leaves[is_last_of_equals]
    n_leaves[0] = tree.n_leaves  # An alpha of 0 keeps even the splits that gain nothing.
    middles = np.sqrt(range_starts[:-1]) * np.sqrt(range_starts[1:])
    alphas = np.append(middles, range_starts[-1])
    scored_at = np.append(middles, np.inf)  # The last pruning is the root alone, in every fold.

    def score_each_pruning(fold: _FoldScores) -> np.ndarray:
        node_alpha = times_power_of_two(fold.alpha, fold.exponent - path.exponent)
        first_pruning_without = np.searchsorted(scored_at, node_alpha)
        if scored_at[0] == 0:
            first_pruning_without = first_pruning_without.clip(min=1)
        # Counting down from the whole tree keeps small errors from drowning in the large error of the root.
        lost = np.bincount(first_pruning_without, fold.gain, len(alphas))
        return fold.unpruned - np.cumsum(lost)

    scores = np.array(parallel_map(score_each_pruning, folds, threads))
    mean = scores.mean(axis=0)
    std = np.hypot.reduce(scores - mean, axis=0, initial=0.0) / np.sqrt(len(folds))  # Squares could overflow.
    best = np.flatnonzero(mean >= mean.max() - _TIE * abs(mean.max()))[-1]
    results = {
        "ccp_alpha": times_power_of_two(alphas, path.exponent),
        "n_leaves": n_leaves,
        "mean_test_score": times_power_of_two(mean, 2 * y_exponent),
        "std_test_score": times_power_of_two(std, 2 * y_exponent),
    }
    nodes = keep_splits(tree.nodes, path.node_alpha > alphas[best]) if alphas[best] > 0 else tree.nodes
    return nodes, CrossValidation(float(results["ccp_alpha"][best]), results)
