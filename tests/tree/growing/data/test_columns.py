"""Sorted, binned and reused columns all give the tree of the values."""

import numpy as np
import pytest
import stress
from growing_helpers import LEVELS, TASKS, assert_same_tree, fit, make
from scipy import sparse

from nearwood import DecisionTreeClassifier
from nearwood._data import Table
from nearwood._tree.growing import PreparedData, fit_state, grow
from nearwood._tree.growing.data import binning, prepared, presort
from nearwood._tree.settings import Settings


@pytest.mark.parametrize(("criterion", "n_classes", "n_outputs"), TASKS[:1] + TASKS[3:7] + TASKS[8:9])
@pytest.mark.parametrize("random_splits", [False, True])
@pytest.mark.parametrize(("weights", "missing"), [(None, False), ("whole", True)])
def test_columns_sorted_at_the_node_give_the_same_tree(
    criterion, n_classes, n_outputs, random_splits, weights, missing, monkeypatch
):
    X, targets = make(9, 900, n_classes, n_outputs, weights, missing)
    X = np.column_stack(
        [X, np.zeros((len(X), 4)), 1 + X[:, 0] * 1e-12, np.where(X[:, 0] > 1, np.inf, X[:, 1])]
    )
    settings = dict(criterion=criterion, max_features=3, random_splits=random_splits)
    monkeypatch.setattr(fit_state, "pays_to_sort_at_node", lambda *_: False)
    kept_in_order = fit(X, targets, **settings)
    monkeypatch.setattr(fit_state, "pays_to_sort_at_node", lambda *_: True)
    stress.fill_fresh_arrays_with_junk(monkeypatch)
    assert_same_tree(kept_in_order, fit(X, targets, **settings))
    stress.share_small_fits(monkeypatch)
    assert_same_tree(kept_in_order, fit(sparse.csr_array(X), targets, threads=3, **settings))
    assert_same_tree(kept_in_order, fit(X, targets, threads=3, **settings))


@pytest.mark.parametrize("dtype", ["f4", "i8", "i4", "i2", "i1", "u1", "u2", "u4", "u8"])
def test_every_dtype_gives_the_tree_of_its_values(dtype):
    X, targets = make(0, 200, 2, 1)
    X = np.round(X[:, :4] * 10) + (60 if dtype.startswith("u") else 0)
    assert_same_tree(fit(X.astype(dtype)[:, ::-1], targets), fit(X[:, ::-1].copy(), targets))


@pytest.mark.parametrize("scale", [1e-300, 1e-50, 1e60, 1e300])
@pytest.mark.parametrize("min_rows", [0, 1000])
def test_values_beyond_float32_keep_their_order(scale, min_rows, monkeypatch):
    monkeypatch.setattr(presort, "MIN_ROWS_TO_DROP_ZEROS", min_rows)
    X, targets = make(0, 300, 2, 1)
    X = np.column_stack([X[:, :4], np.where(X[:, 0] > 1, np.inf, X[:, 4] - 1.7e9)])
    fields = "feature", "first_child", "n_rows"
    assert_same_tree(fit(X * scale, targets), fit(X, targets), fields)
    assert_same_tree(fit(sparse.csc_array(X * scale), targets), fit(X, targets), fields)


@pytest.mark.parametrize(
    ("n_classes", "settings"),
    [
        (2, {}),
        (4, {"criterion": "entropy"}),
        (0, {"criterion": "absolute_error"}),
        (3, {"algorithm": "c45", "criterion": "gain_ratio"}),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("weights", [None, "whole"])
def test_reused_data_gives_the_trees_of_fresh_data(n_classes, settings, form, weights, rng, monkeypatch):
    monkeypatch.setattr(binning, "MIN_ROWS_TO_BIN", 0)
    monkeypatch.setattr(presort, "MIN_ROWS_TO_DROP_ZEROS", 0)
    X, targets = make(4, 400, n_classes, 1, weights, missing=True)
    data = PreparedData(Table(form(X)), LEVELS, reuse=True)
    complete = np.flatnonzero(~np.isnan(X).any(axis=1))
    for rows in None, rng.permutation(400)[:300], complete, rng.integers(400, size=400), None:
        chosen = np.arange(400) if rows is None else rows
        fresh = fit(form(X[chosen]), targets.take(chosen), LEVELS, **settings)
        assert_same_tree(grow(data, targets, Settings(**settings), rows), fresh)


def test_reused_data_is_sorted_once(monkeypatch):
    calls = []
    monkeypatch.setattr(
        prepared, "sort_columns", lambda *given: calls.append(1) or presort.sort_columns(*given)
    )
    X, targets = make(0, 200, 2, 1)
    DecisionTreeClassifier(pruning="cross_validated").fit(X, targets.y[:, 0])
    assert len(calls) == 1
