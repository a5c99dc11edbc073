"""The grower's splits against the naive search."""

import numpy as np
import pytest
from growing_helpers import LEVELS, TASKS, assert_best_splits, fit, make
from naive import splits as naive

from nearwood._tree.settings import Targets


@pytest.mark.parametrize(("criterion", "n_classes", "n_outputs"), TASKS)
@pytest.mark.parametrize(
    ("weights", "missing", "min_leaf"), [(None, False, 1), ("whole", True, 4), ("any", True, 1)]
)
def test_every_split_is_a_best_split(criterion, n_classes, n_outputs, weights, missing, min_leaf):
    absolute = criterion == "absolute_error"  # Its naive loss takes quadratic time.
    X, targets = make(min_leaf, 90 if absolute else 220, n_classes, n_outputs, weights, missing)
    n_levels = LEVELS * missing
    nodes = fit(X, targets, n_levels, criterion=criterion, min_samples_leaf=min_leaf)
    assert_best_splits(nodes, X, targets, n_levels > 0, criterion, min_leaf)


@pytest.mark.parametrize(("n_rows", "n_levels"), [(40, 10), (700, 4)])
def test_absolute_error_finds_subsets_that_no_order_of_means_holds(n_rows, n_levels, rng):
    X = rng.integers(n_levels, size=(n_rows, 1)).astype(float)
    y = X % 2 + rng.random(X.shape) / 10
    y[:n_levels] = 1000 * X[:n_levels] ** 2  # Outliers decide the means, but not the medians.
    X[-3:] = np.nan
    targets = Targets(y, ())
    nodes = fit(X, targets, np.array([n_levels]), criterion="absolute_error")
    assert_best_splits(nodes, X, targets, [True], "absolute_error", 1, max_nodes=1)


@pytest.mark.parametrize(("criterion", "n_classes", "n_outputs"), TASKS[:5] + TASKS[6:8] + TASKS[-1:])
@pytest.mark.parametrize("weights", [None, "any"])
def test_skipped_blocks_hide_no_better_cut(criterion, n_classes, n_outputs, weights):
    X, targets = make(3, 4500, n_classes, n_outputs, weights)
    X = np.round(X[:, [0, 3]], 2)
    nodes = fit(X, targets, criterion=criterion, min_weight_fraction_leaf=0.05)
    total = len(X) if weights is None else targets.weight.sum()
    assert_best_splits(nodes, X, targets, [False] * 2, criterion, 1, 0.05 * total, max_nodes=4)


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("gini", 2), ("squared_error", 0), ("absolute_error", 0)]
)
def test_monotonic_constraints_hold_everywhere(criterion, n_classes):
    X, targets = make(2, 500, n_classes, 1)
    nodes = fit(X, targets, criterion=criterion, monotonic=np.array([1, -1, 0, 0, 0, 0], np.int8))

    def predict(X):
        found = np.empty(len(X))
        for node, rows in naive.walk(nodes, X, np.arange(len(X))):
            found[rows] = nodes.value[node, 0, -1]
        return found

    assert {0, 1} <= set(nodes.feature)
    assert (predict(X + [0.7, 0, 0, 0, 0, 0]) >= predict(X)).all()
    assert (predict(X + [0, 1, 0, 0, 0, 0]) <= predict(X)).all()


def test_ties_and_draws_favour_no_column():
    x = np.arange(8.0)[:, None]
    targets = Targets((x > 3).astype(np.int32), (2,))
    tied = [fit(np.tile(x, 4), targets, tie_seed=seed).feature[0] for seed in range(200)]
    drawn = [fit(np.tile(x, 4), targets, draw_seed=seed, max_features=1).feature[0] for seed in range(200)]
    assert min(np.bincount(tied, minlength=4).min(), np.bincount(drawn, minlength=4).min()) > 30


@pytest.mark.parametrize(("n_missing", "n_children"), [(100, 200), (400, 0)])
def test_c45_does_not_multiply_its_rows_by_hundreds(n_missing, n_children):
    level = np.arange(4000) % 200
    X = np.where(np.arange(4000) < n_missing, np.nan, level)[:, None]
    targets = Targets((level % 2).astype(np.int32)[:, None], (2,))
    nodes = fit(X, targets, np.array([200]), algorithm="c45", criterion="gain_ratio")
    assert nodes.n_children[0] == n_children
