"""Searching small nodes by all pairs gives the tree of the other searches, to the last bit."""

import numpy as np
import pytest
import stress
from growing_helpers import TASKS, assert_identical, fit, make, with_awkward_columns
from scipy import sparse

from nearwood._tree.growing import strategy
from nearwood._tree.growing.data import binning
from nearwood._tree.settings import Targets

ONE_OUTPUT = [task[:2] for task in TASKS if task[0] != "absolute_error" and task[2] == 1]


def assert_all_pairs_change_nothing(monkeypatch, *given, **settings):
    found = fit(*given, **settings)
    with monkeypatch.context() as patch:
        patch.setattr(strategy, "MAX_SMALL_ROWS", 0)
        expected = fit(*given, **settings)
    assert len(expected.feature) > 1 or settings["max_features"] == 1
    assert_identical(expected, found)


@pytest.mark.parametrize(("criterion", "n_classes"), ONE_OUTPUT)
@pytest.mark.parametrize("seed", range(12))
def test_all_pairs_give_the_same_tree(criterion, n_classes, seed, monkeypatch):
    rng = np.random.default_rng([seed, n_classes, len(criterion)])
    weights = (None, "whole", "any")[seed % 3]
    X, targets = make(seed, rng.choice([64, 65, 700]), n_classes, 1, weights, missing=seed % 2)
    X, n_levels = with_awkward_columns(X, rng)
    few_levels = X[:, 2], X[:, 1] % 3, np.nan_to_num(X[:, 5]) % 3
    X, n_levels = np.column_stack([X, *few_levels]), np.append(n_levels, [2, 3, 3])
    settings = dict(
        criterion=criterion,
        max_features=(1, 5, None, None)[rng.integers(4)],
        min_samples_leaf=int(rng.choice([1, 1, 3])),
        min_weight_fraction_leaf=rng.choice([0, 0, 0.004]),
        max_depth=6 if seed == 7 else None,
        draw_seed=seed,
        tie_seed=seed,
    )
    if seed % 4 == 0:
        n_levels[:] = 0
    if seed in (4, 8) and n_classes <= 2:
        settings["monotonic"] = rng.integers(-1, 2, len(n_levels)).astype(np.int8)
    if seed < 6:
        monkeypatch.setattr(binning, "MIN_ROWS_TO_BIN", 0)
    stress.fill_fresh_arrays_with_junk(monkeypatch)
    cells = sparse.csc_array(X) if seed >= 10 else X
    assert_all_pairs_change_nothing(monkeypatch, cells, targets, n_levels, **settings)


@pytest.mark.parametrize(("criterion", "n_classes"), ONE_OUTPUT)
def test_rounding_to_16_bits_hides_no_row_that_is_light_or_close(criterion, n_classes, monkeypatch, rng):
    X, targets = make(3, 400, n_classes, 1)
    y = targets.y if n_classes else targets.y * 10.0 ** rng.integers(-9, 9, (400, 1))
    for weight in 10.0 ** rng.uniform(-14, 0, 400), 10.0 ** rng.integers(5, size=400), None:
        uneven = Targets(y, targets.n_classes, weight)
        assert_all_pairs_change_nothing(monkeypatch, X, uneven, criterion=criterion)


@pytest.mark.parametrize("max_features", [None, 600])
def test_more_columns_than_one_batch_holds(max_features, monkeypatch, rng):
    X = rng.integers(3, size=(90, 1500)) * rng.integers(1, 40, 1500).astype(float)
    X[rng.random(X.shape) < 0.02] = np.nan
    targets = Targets(rng.random((90, 1)), ())
    assert_all_pairs_change_nothing(
        monkeypatch, X, targets, criterion="squared_error", max_features=max_features
    )


def test_categories_whose_levels_lie_far_apart(monkeypatch, rng):
    X, targets = make(5, 500, 2, 1, missing=True)
    X[:, 5] = X[:, 5] * 700 + rng.integers(3, size=500)
    for max_features in None, 3:
        n_levels = np.array([0, 0, 0, 0, 0, 3000])
        assert_all_pairs_change_nothing(monkeypatch, X, targets, n_levels, max_features=max_features)


def test_a_fit_reads_nothing_where_the_last_one_had_its_ranks(monkeypatch, rng):
    """A thread keeps its working space. Bounds checks catch a lane that kept its place in a wider table."""
    for n_columns in 2000, 9:
        X = rng.random((40, n_columns))
        X[:, 1:] *= n_columns > 9  # Constant columns leave lanes spare.
        targets = Targets(rng.integers(2, size=(40, 1), dtype=np.int32), (2,))
        fit(X, targets, max_features=4)
    assert_all_pairs_change_nothing(monkeypatch, X, targets, max_features=4)
