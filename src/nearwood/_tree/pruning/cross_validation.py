"""Choosing the cost-complexity alpha by cross-validation, from one tree a fold."""

from collections.abc import Callable

import numpy as np

from ..impurity import times_power_of_two
from ..nodes import Nodes
from ..tree import Tree
from .collapse import keep_splits
from .cost_complexity import pruning_path
from .folds import Fold
from .holdout import Sample, score_splits, target_exponent


def prune_by_cross_validation(
    tree: Tree,
    rows: Sample,
    folds: list[Fold],
    grow: Callable[[Sample], Tree],
    scoring: str | None,
    n_jobs: int | None,
) -> tuple[Nodes, float, dict[str, np.ndarray]]:
    """The best pruning of `tree`, its alpha, and the curve of scores. Of equals the smallest tree wins.

    Each of the tree's prunings is optimal over a range of alphas, and is judged at its geometric middle.
    """
    path = pruning_path(tree)
    last_of_equals = np.append(path.alphas[1:] > path.alphas[:-1], True)
    starts, n_leaves = path.alphas[last_of_equals], path.n_leaves[last_of_equals]
    n_leaves[0] = tree.n_leaves  # An alpha of 0 keeps even the splits that gain nothing.
    alphas = np.append(np.sqrt(starts[:-1]) * np.sqrt(starts[1:]), starts[-1])
    judged_at = np.append(alphas[:-1], np.inf)
    y_exponent = target_exponent(tree, rows.targets)

    def curve(fold: Fold) -> np.ndarray:
        train, test = fold
        fold_tree = grow(rows.take(train))
        unpruned, gain, _ = score_splits(fold_tree, rows.take(test), scoring, n_jobs, y_exponent)
        fold_path = pruning_path(fold_tree)
        node_alpha = times_power_of_two(fold_path.node_alpha, fold_path.exponent - path.exponent)
        first_without = np.searchsorted(
            judged_at, node_alpha
        )  # For each split, the first pruning to lack it.
        if judged_at[0] == 0:
            first_without = first_without.clip(min=1)
        # Counting down from the whole tree keeps small errors from drowning in the large error of the root.
        lost = np.bincount(first_without, gain, len(alphas))
        return unpruned - np.cumsum(lost)

    scores = np.array([curve(fold) for fold in folds])
    mean = scores.mean(axis=0)
    best = np.flatnonzero(mean >= mean.max() - 1e-12 * abs(mean.max()))[-1]
    std = np.hypot.reduce(scores - mean, axis=0, initial=0.0) / np.sqrt(len(folds))  # Squares could overflow.
    results = {
        "ccp_alpha": times_power_of_two(alphas, path.exponent),
        "n_leaves": n_leaves,
        "mean_test_score": times_power_of_two(mean, 2 * y_exponent),
        "std_test_score": times_power_of_two(std, 2 * y_exponent),
    }
    nodes = keep_splits(tree.nodes, path.node_alpha > alphas[best]) if alphas[best] > 0 else tree.nodes
    return nodes, float(results["ccp_alpha"][best]), results
