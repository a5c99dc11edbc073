"""Sparse tables, whose weak columns are idle or unread, against the same cells as dense arrays."""

import numpy as np
import pytest
import stress
from growing_helpers import assert_same_tree, fit
from scipy import sparse

from nearwood._tree.growing import scheduler, worker
from nearwood._tree.settings import Targets

TASKS = [("gini", 2), ("entropy", 2), ("gini", 5), ("entropy", 5), ("squared_error", 0)]


def words(rng, n_classes, weights, counts):
    """Columns from frequent to rare. The first holds categories. Some cells are negative or missing."""
    n_rows, n_columns = 500, 400
    is_stored = rng.random((n_rows, n_columns)) < 0.004 + 0.6 / np.arange(1, n_columns + 1)
    cells = rng.integers(1, 3, is_stored.shape) if counts else rng.normal(1, 1, is_stored.shape)
    X = np.where(is_stored, cells, 0.0)
    X[:, 0] = is_stored[:, 0] * rng.integers(4, size=n_rows)
    signal = X[:, 20:] @ rng.normal(size=n_columns - 20) + rng.normal(0, 0.5, n_rows)
    X[is_stored & (rng.random(X.shape) < 0.03)] = np.nan
    if n_classes:
        y = np.digitize(signal, np.quantile(signal, [0.3, 0.32, 0.6, 0.9][: n_classes - 1])).astype(np.int32)
    else:  # Below such outliers, targets are rounded anew.
        y = signal * np.where(rng.random(n_rows) < 0.01, 1e6, 1)
    w = {"none": None, "whole": rng.integers(4, size=n_rows) * 1.0, "any": rng.lognormal(0, 3, n_rows)}
    return X, Targets(y[:, None], (n_classes,) if n_classes else (), w[weights])


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
@pytest.mark.parametrize("weights", ["none", "whole", "any"])
@pytest.mark.parametrize(("counts", "min_leaf"), [(False, 1), (True, 1), (False, 3)])
def test_idle_columns_change_nothing(criterion, n_classes, weights, counts, min_leaf, rng, monkeypatch):
    X, targets = words(rng, n_classes, weights, counts)
    n_levels = 4 * (np.arange(X.shape[1]) == 0)
    settings = dict(criterion=criterion, min_samples_leaf=min_leaf)
    plain = fit(X, targets, n_levels, **settings)
    stress.fill_fresh_arrays_with_junk(monkeypatch)
    assert_same_tree(plain, fit(sparse.csr_array(X), targets, n_levels, **settings))
    stress.share_small_fits(monkeypatch)
    assert_same_tree(plain, fit(sparse.csc_array(X), targets, n_levels, threads=3, **settings))


def test_a_chain_leaves_most_columns_idle(rng, monkeypatch):
    X, targets = words(rng, 2, "none", False)
    grow_nodes, idle_shares = worker.grow_nodes, []

    def watch(grower, *arguments):
        outcome = grow_nodes(grower, *arguments)
        bottom = grower.stack.nodes[0]
        idle_shares.append(bottom["n_idle"] / max(bottom["n_idle"] + bottom["n_columns"], 1))
        return outcome

    monkeypatch.setattr(worker, "grow_nodes", watch)
    monkeypatch.setattr(scheduler, "_LONG_CALL_WORK", 1)
    fit(sparse.csr_array(X), targets)
    assert max(idle_shares) > 0.5
