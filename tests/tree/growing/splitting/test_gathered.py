"""Columns that are gathered at each node give the tree of columns that are kept in order, to the last bit."""

import numpy as np
import pytest
import stress
from growing_helpers import LEVELS, TASKS, assert_identical, fit, make, with_awkward_columns
from scipy import sparse

from nearwood import RandomForestClassifier
from nearwood._data import Table
from nearwood._data.matrix_view import matrix_view
from nearwood._tree.growing import PreparedData, fit_state, grow, strategy
from nearwood._tree.growing.data import prepared, ranks
from nearwood._tree.growing.splitting import rank_bins
from nearwood._tree.settings import Settings, Targets

WITH_BOUNDS = [task for task in TASKS if task[0] != "absolute_error"]


def grown(monkeypatch, gathers, *given, **settings):
    monkeypatch.setattr(fit_state, "pays_to_gather", lambda *_: gathers)
    return fit(*given, **settings)


@pytest.mark.parametrize(("criterion", "n_classes", "n_outputs"), WITH_BOUNDS)
@pytest.mark.parametrize("seed", range(8))
def test_gathered_columns_give_the_tree_of_sorted_ones(criterion, n_classes, n_outputs, seed, monkeypatch):
    rng = np.random.default_rng([seed, n_classes, n_outputs, len(criterion)])
    weights = (None, "whole", "any")[seed % 3]
    X, targets = make(seed, rng.integers(300, 1200), n_classes, n_outputs, weights, missing=seed % 2)
    X, n_levels = with_awkward_columns(X, rng)
    settings = dict(
        criterion=criterion,
        max_features=(1, 3, None)[rng.integers(3)],
        random_splits=seed >= 6,
        min_samples_leaf=int(rng.choice([1, 1, 4])),
        min_weight_fraction_leaf=rng.choice([0, 0, 0.01]),
        draw_seed=seed,
    )
    if seed in (2, 4):
        n_levels[:] = 0
    if seed == 4 and n_outputs == 1 and n_classes <= 2:
        settings["monotonic"] = rng.integers(-1, 2, len(n_levels)).astype(np.int8)
    expected = grown(monkeypatch, False, X, targets, n_levels, **settings)
    assert len(expected.feature) > 1
    stress.fill_fresh_arrays_with_junk(monkeypatch)
    assert_identical(expected, grown(monkeypatch, True, X, targets, n_levels, **settings))
    assert_identical(expected, grown(monkeypatch, True, sparse.csr_array(X), targets, n_levels, **settings))

    # Many levels of coarse bins, a batch for each column, and threads that share nodes.
    for name, value in ("MAX_BINS", 16), ("MAX_PAIRED", 8), ("_BATCH_CELLS", 1), ("_MIN_LISTS", 1):
        monkeypatch.setattr(rank_bins, name, value)
    monkeypatch.setattr(strategy, "MAX_SMALL_ROWS", 0)
    stress.share_small_fits(monkeypatch)
    cells = sparse.csc_array(X) if rng.random() < 0.3 else X
    assert_identical(expected, grown(monkeypatch, True, cells, targets, n_levels, threads=3, **settings))


def test_ranks_of_three_bytes_and_cuts_that_all_tie(monkeypatch, rng):
    """Each value has a row of each class, so no bound rules out any bin of the first column."""
    values = np.repeat(rng.permutation(70_000), 2)
    X = np.column_stack([values, values % 300, values * 0]).astype(np.float32)
    targets = Targets(np.arange(len(X), dtype=np.int32)[:, None] % 2, (2,))
    settings = dict(max_features=2, max_depth=3)
    expected = grown(monkeypatch, False, X, targets, **settings)
    assert_identical(expected, grown(monkeypatch, True, X, targets, **settings))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_some_rows_of_shared_ranks_give_the_tree_of_those_rows(form, rng, monkeypatch):
    X, targets = make(4, 400, 0, 1, "any", missing=True)
    data = PreparedData(Table(form(X)), LEVELS, reuse=True)
    settings = dict(criterion="squared_error", max_features=2)
    for rows in rng.permutation(400)[:300], rng.integers(400, size=400):
        expected = grown(monkeypatch, False, X[rows], targets.take(rows), LEVELS, **settings)
        monkeypatch.setattr(fit_state, "pays_to_gather", lambda *_: True)
        assert_identical(expected, grow(data, targets, Settings(**settings), rows))


def test_a_row_of_ranks_has_a_bit_for_each_binary_column():
    X = np.arange(70_000)[:, None] % np.array([2, 256, 257, *[2] * 8])
    ranked = ranks.rank_columns(matrix_view(Table(X)), len(X), np.zeros(X.shape[1], int), 2)
    assert ranked.columns["mask"].tolist() == [1, 255, 2**24 - 1, *[1] * 8]
    assert len(ranked.data) == (1 + 3 + 2) * len(X) + ranks.WORD


def test_a_forest_ranks_its_columns_once(monkeypatch):
    calls = []
    monkeypatch.setattr(
        prepared, "rank_columns", lambda *given: calls.append(1) or ranks.rank_columns(*given)
    )
    X, targets = make(0, 200, 2, 1)
    RandomForestClassifier(6, n_jobs=2).fit(X, targets.y[:, 0])
    assert len(calls) == 1
