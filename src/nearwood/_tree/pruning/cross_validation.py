"""Choosing the cost-complexity alpha by cross-validation, from one tree a fold."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..impurity import times_power_of_two
from ..nodes import Nodes
from ..settings import LabelledRows
from ..tree import Tree
from .collapse import keep_splits
from .cost_complexity import pruning_path
from .folds import Fold
from .scoring import score_splits, target_exponent

_TIE = 1e-12  # Mean scores closer than this share of the best differ only by rounding.


class CrossValidation(NamedTuple):
    """The estimator's `ccp_alpha_` and `cv_results_`."""

    alpha: float
    results: dict[str, np.ndarray]


def prune_by_cross_validation(
    tree: Tree,
    rows: LabelledRows,
    folds: list[Fold],
    grow: Callable[[np.ndarray], Tree],
    scoring: str | None,
    n_jobs: int | None,
) -> tuple[Nodes, CrossValidation]:
    """The best pruning of `tree`, which was grown on all the rows. `grow` grows a tree on some of them.

    Each pruning is optimal over a range of alphas, and is scored at the geometric middle of that range. Of
    equal scores the smallest tree wins.
    """
    path = pruning_path(tree)
    is_last_of_equals = np.append(path.alphas[1:] > path.alphas[:-1], True)
    range_starts = path.alphas[is_last_of_equals]
    n_leaves = path.n_leaves[is_last_of_equals]
    n_leaves[0] = tree.n_leaves  # An alpha of 0 keeps even the splits that gain nothing.
    middles = np.sqrt(range_starts[:-1]) * np.sqrt(range_starts[1:])
    alphas = np.append(middles, range_starts[-1])
    scored_at = np.append(middles, np.inf)  # The last pruning is the root alone, in every fold.
    y_exponent = target_exponent(tree, rows.targets)

    def score_each_pruning(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        fold_tree = grow(train)
        scores = score_splits(fold_tree, rows.take(test), scoring, n_jobs, y_exponent)
        fold_path = pruning_path(fold_tree)
        node_alpha = times_power_of_two(fold_path.node_alpha, fold_path.exponent - path.exponent)
        first_pruning_without = np.searchsorted(scored_at, node_alpha)
        if scored_at[0] == 0:
            first_pruning_without = first_pruning_without.clip(min=1)
        # Counting down from the whole tree keeps small errors from drowning in the large error of the root.
        lost = np.bincount(first_pruning_without, scores.gain, len(alphas))
        return scores.unpruned - np.cumsum(lost)

    scores = np.array([score_each_pruning(train, test) for train, test in folds])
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
