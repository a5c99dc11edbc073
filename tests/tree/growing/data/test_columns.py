"""Sorted, binned and reused columns all give the tree of the values."""

import numpy as np
import pytest
from growing_helpers import LEVELS, assert_same_tree, fit, make
from scipy import sparse

from nearwood import DecisionTreeClassifier
from nearwood._data import Table
from nearwood._tree.growing import PreparedData, grow
from nearwood._tree.growing.data import binning, prepared, presort
from nearwood._tree.settings import Settings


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
