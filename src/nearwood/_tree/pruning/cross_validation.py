"""Choosing the cost-complexity alpha by cross-validation, from one tree a fold."""

from collections.abc import Callable

import numpy as np

from ..tree import Tree
from .cost_complexity import pruning_path
from .folds import Fold
from .validation import Sample, score_splits


def choose_alpha(
    tree: Tree,
    rows: Sample,
    folds: list[Fold],
    grow: Callable[[Sample], Tree],
    scoring: str | None,
    n_jobs: int | None,
) -> tuple[float, dict[str, np.ndarray]]:
    """The best alpha for `tree`, and the curve that it was read from. Of equal scores the smallest tree wins.

    Each of the tree's prunings is optimal over a range of alphas, and is judged at its geometric middle.
    """
    path = pruning_path(tree.nodes)
    last_of_equals = np.append(path.alphas[1:] > path.alphas[:-1], True)
    starts, n_leaves = path.alphas[last_of_equals], path.n_leaves[last_of_equals]
    n_leaves[0] = tree.n_leaves  # An alpha of 0 keeps even the splits that gain nothing.
    alphas = np.append(np.sqrt(starts[:-1]) * np.sqrt(starts[1:]), starts[-1])
    judged_at = np.append(alphas[:-1], np.inf)

    def curve(fold: Fold) -> np.ndarray:
        fold_tree = grow(rows.take(fold[0]))
        root, gain, _ = score_splits(fold_tree, rows.take(fold[1]), scoring, n_jobs)
        # A split counts in the first `lasts` prunings.
        lasts = np.searchsorted(judged_at, pruning_path(fold_tree.nodes).node_alpha).clip(
            min=judged_at[0] == 0
        )
        return root + np.cumsum(np.bincount(lasts, gain, len(alphas) + 1)[:0:-1])[::-1]

    scores = np.array([curve(fold) for fold in folds])
    mean = scores.mean(axis=0)
    best = np.flatnonzero(~(mean < mean.max() - 1e-12 * abs(mean.max())))[-1]
    results = {
        "ccp_alpha": alphas,
        "n_leaves": n_leaves,
        "mean_test_score": mean,
        "std_test_score": scores.std(axis=0),
    }
    return float(alphas[best]), results
