"""Permutation importance on out-of-bag rows (Breiman, 2001, section 10)."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch

from ..._data import encode_labels, read_numbers
from ..._data.matrix_view import MatrixView, matrix_view
from ..._data.validation import check
from ..._runtime import Progress, parallel_map, thread_count
from ..estimators.parameters import CONSTRAINTS, make_seeds
from ..settings import Targets
from .base import BaseForest, bagged_trees
from .out_of_bag import BaggedTree
from .shuffling import shuffled_leaves


def oob_importances(forest: Any, X: Any, y: Any, *, random_state: Any = None) -> Bunch:
    """How much each tree's score on its out-of-bag rows falls when a column is shuffled among them.

    Unlike `feature_importances_`, this does not favour columns with many values. The score is accuracy or R²,
    averaged over the outputs, and with the weights of `fit`.

    Parameters
    ----------
    forest : a nearwood forest, fitted with `bootstrap=True`
    X, y : its training rows, in the same order
    random_state : int, RandomState or Generator, default=None
        For the shuffles. None gives the same ones every time.

    Returns
    -------
    A Bunch as from scikit-learn's `permutation_importance`: `importances` of shape (n_features, n_trees), and
    their `importances_mean` and `importances_std`.
    """
    if not isinstance(forest, BaseForest):
        kind = type(forest)
        raise TypeError(f"oob_importances takes a nearwood forest, not {kind.__module__}.{kind.__name__}.")
    forest._checked_trees()
    check("random_state", random_state, CONSTRAINTS["random_state"], "oob_importances")
    table = forest.schema_.read(X, forest)
    classes = forest._classes
    y = encode_labels(y, classes, table.n_rows) if classes else read_numbers(y, table.n_rows)
    trees = _trees_grown_on(forest, Targets(y, tuple(map(len, classes))))
    weight = trees[-1].bootstrap.weight
    weight = np.ones(len(y)) if weight is None else weight / weight.max()
    unit = None if classes else _spread(y, weight)
    matrix = matrix_view(table)
    seed = make_seeds(random_state, False).draws

    with Progress("Shuffling the columns", len(trees), bool(forest.verbose)) as progress:

        def score_falls(tree: BaggedTree) -> np.ndarray | None:
            falls = _score_falls(tree, matrix, y, weight, unit, seed)
            progress.advance(1)
            return falls

        found = parallel_map(score_falls, trees, thread_count(forest.n_jobs))
    by_tree = [falls for falls in found if falls is not None]
    if not by_tree:
        raise ValueError("Every tree drew all the rows, so none is out of bag. Lower max_samples.")
    importances = np.column_stack(by_tree)
    return Bunch(
        importances_mean=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
        importances=importances,
    )


def _trees_grown_on(forest: BaseForest, targets: Targets) -> list[BaggedTree]:
    if trees := bagged_trees(forest.estimators_, forest._bootstraps, targets):
        return trees
    if not any(bootstrap.n_draws for bootstrap in forest._bootstraps.values()):
        raise ValueError(
            "The forest has no out-of-bag rows on record. Fit it with bootstrap=True, and on Dask without "
            "rows of weight zero."
        )
    raise ValueError(
        "y is not that of fit. oob_importances needs the training rows, in the same order. For other rows, "
        "use sklearn.inspection.permutation_importance."
    )


def _score_falls(
    bagged: BaggedTree,
    matrix: MatrixView,
    y: np.ndarray,
    weight: np.ndarray,
    unit: np.ndarray | None,
    seed: int,
) -> np.ndarray | None:
    """For each column, in one tree; None if no row is out of its bag. `unit` is None for classes."""
    rows = bagged.out_of_bag_rows()
    rows = rows[weight[rows] > 0]
    if not len(rows):
        return None
    donors = np.random.default_rng([seed, bagged.seed]).permutation(rows)
    tree = bagged.tree.expanded()
    predicted = tree.leaf_majority if unit is None else tree.value[:, :, 0]
    y, weight = y.take(rows, axis=0), weight.take(rows)

    def loss(actual: np.ndarray, leaf: np.ndarray) -> np.ndarray:
        error = predicted.take(leaf, axis=0) - actual
        by_output = error != 0 if unit is None else (error / unit) ** 2
        return sum(by_output.T) / y.shape[1]  # `mean` is slow along a short axis.

    rise = np.zeros(len(matrix.address))
    for moves in shuffled_leaves(bagged.tree.packed, matrix, rows, donors):
        actual = y.take(moves.position, axis=0)
        change = loss(actual, moves.new_leaf) - loss(actual, moves.old_leaf)
        rise += np.bincount(moves.column, change * weight.take(moves.position), len(rise))
    return rise / weight.sum()


def _spread(y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each output's standard deviation, or 1 if that is 0. No square leaves the range of float64."""
    y, weight = y[weight > 0], weight[weight > 0]
    _, exponent = np.frexp(np.abs(y).max(axis=0))
    scaled = np.ldexp(y, -exponent)
    deviation = scaled - np.average(scaled, axis=0, weights=weight)
    spread = np.ldexp(np.sqrt(np.average(deviation**2, axis=0, weights=weight)), exponent)
    return np.where(spread > 0, spread, 1.0)
