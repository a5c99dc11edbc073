"""Sorted, binned and reused columns all give the tree of the values."""

import numpy as np
import pytest
from growing_helpers import LEVELS, assert_same_tree, fit, make
from scipy import sparse

from nearwood import DecisionTreeClassifier
from nearwood._data import Table
from nearwood._data.matrix_view import matrix_view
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


@pytest.mark.parametrize("max_bins", [2, 3, 32])
@pytest.mark.parametrize("order", ["C", "F"])
def test_each_binned_cell_has_the_bin_of_its_value(order, max_bins, rng):
    """Adjacent columns of up to four values are coded by row, until one shows a new or missing value."""
    n_values = np.r_[[2] * 9, 1, 3, 4, 2, 2, 3, 3, 4, 2, 30, 900, [2] * 10]
    X = (rng.integers(n_values, size=(9000, len(n_values))) * -1.5).astype(np.float32, order=order)
    X[[700, 5000, 8999], [3, 12, 25]] = 7, np.nan, -np.inf
    binned = binning.bin_columns(matrix_view(Table(X)), len(X), max_bins, 2)
    assert binned.features.tolist() == [j for j, cells in enumerate(X.T) if len(np.unique(cells)) <= max_bins]
    starts = binned.n_bins.cumsum() - binned.n_bins
    found = binned.bin_value[starts + binned.codes[: len(X), binned.bin_columns]]
    np.testing.assert_array_equal(found, X[:, binned.features])
