"""Tables, fits and comparisons that the tests of the grower share."""

import numpy as np
import pytest
from naive import splits as naive
from numpy.testing import assert_allclose, assert_array_equal

from nearwood._data import Table
from nearwood._tree.growing import PreparedData, grow
from nearwood._tree.settings import Settings, Targets
from nearwood._tree.values import dense_values

TASKS = [
    ("gini", 2, 1), ("entropy", 2, 1), ("gini", 4, 1), ("entropy", 4, 1), ("gini", 40, 1), ("gini", 3, 2),
    ("squared_error", 0, 1), ("poisson", 0, 1), ("squared_error", 0, 2), ("absolute_error", 0, 1),
    ("absolute_error", 0, 2), ("entropy", 12, 1),
]  # fmt: skip
LEVELS = np.array([0, 0, 0, 0, 0, 5])


def make(seed, n_rows, n_classes, n_outputs, weights=None, missing=False):
    """Smooth, coarse, binary, mostly zero and finely spaced columns, and one of five categories."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 6))
    signal = X[:, :n_outputs] + X[:, 1:2] * X[:, 2:3] + X[:, 3:4] + rng.standard_normal((n_rows, n_outputs))
    X[:, 1], X[:, 2], X[:, 3] = np.round(X[:, 1] * 2), X[:, 2] > 0, np.where(abs(X[:, 3]) > 1, X[:, 3], 0)
    X[:, 4], X[:, 5] = 1.7e9 + np.round(X[:, 4] * 40), rng.integers(5, size=n_rows)
    signal += X[:, 5:] % 2
    if missing:
        X[rng.random(X.shape) < 0.15] = np.nan
    y = (
        np.round(np.exp(signal / 2), 1)
        if not n_classes
        else (signal * n_classes / 4 % n_classes).astype(np.int32)
    )
    w = {None: None, "whole": rng.integers(4, size=n_rows) * 1.0, "any": rng.random(n_rows) ** 3}[weights]
    return X, Targets(y, (n_classes,) * n_outputs if n_classes else (), w)


def fit(X, targets, n_levels=None, **settings):
    n_levels = np.zeros(X.shape[1], int) if n_levels is None else n_levels
    return grow(PreparedData(Table(X), n_levels), targets, Settings(**settings))


def assert_same_tree(
    one, other, exact=("feature", "threshold", "first_child", "missing_branch", "route_branch")
):
    for name in exact:
        assert_array_equal(getattr(one, name), getattr(other, name), err_msg=name)
    assert_allclose(dense_values(one), dense_values(other), rtol=1e-9)


def assert_identical(one, other):
    for name in "feature", "threshold", "first_child", "missing_branch", "route_code", "route_branch":
        assert_array_equal(getattr(one, name), getattr(other, name), err_msg=name)
    for name in "n_rows", "weight", "impurity":
        assert_array_equal(getattr(one, name), getattr(other, name), err_msg=name)


def with_awkward_columns(X, rng):
    """Constant, lost in float32, infinite, rarely not zero, and of many categories."""
    rare = rng.random(len(X)) < 0.03
    many = np.where(np.isnan(X[:, 1]), np.nan, rng.integers(60, size=len(X)))
    rare = rare + 0.5 * (np.arange(len(X)) == len(X) - 1)  # Bytes, but for the last row.
    more = np.zeros(len(X)), 1 + X[:, 0] * 1e-12, np.where(X[:, 0] > 1, np.inf, X[:, 1]), rare, many
    return np.column_stack([X, *more]), np.array([*LEVELS, 0, 0, 0, 0, 60])


def assert_best_splits(nodes, X, targets, nominal, criterion, min_leaf, min_weight=0.0, max_nodes=25):
    w = np.ones(len(X)) if targets.weight is None else targets.weight
    for node, rows in naive.walk(nodes, X, np.flatnonzero(w)):
        y, whole = targets.y[rows], naive.loss(targets.y[rows], w[rows], criterion)
        assert nodes.n_rows[node] == len(rows)
        assert_allclose(nodes.weight[node], w[rows].sum(), rtol=1e-7)
        assert_allclose(nodes.impurity[node], whole / w[rows].sum(), rtol=1e-6, atol=1e-8)
        if node % (1 + len(nodes.feature) // max_nodes) or (y == y[0]).all():
            continue
        best = naive.best_gain(X[rows], y, w[rows], nominal, criterion, min_leaf, min_weight)
        if nodes.n_children[node]:
            left = naive.branches(nodes, node, X[rows, nodes.feature[node]]) == 0
            assert min(left.sum(), (~left).sum()) >= min_leaf
            assert naive.gain(y, w[rows], left, criterion) == pytest.approx(best, abs=1e-9 * whole)
        else:
            assert best == -np.inf
