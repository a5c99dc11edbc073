"""Every split of small random trees against the naive search: criterion x categories x missing x weights."""

import numpy as np
import pytest
from naive import splits as naive

from nearwood._data import Table
from nearwood._tree.growing import PreparedData, grow
from nearwood._tree.settings import Settings, Targets

TASKS = [
    ("gini", 2), ("gini", 4), ("entropy", 2), ("entropy", 4),
    ("squared_error", 0), ("poisson", 0), ("absolute_error", 0),
]  # fmt: skip


def random_case(rng, criterion, n_classes, categories, missing, weights):
    n_rows = int(rng.integers(6, 30))
    X = rng.integers(5, size=(n_rows, 2)).astype(float)
    if missing:
        X[rng.random(X.shape) < 0.2] = np.nan
    if n_classes:
        y = rng.integers(n_classes, size=(n_rows, 1), dtype=np.int32)
    else:
        y = 10 * rng.random((n_rows, 1))
        if criterion == "poisson":  # Whole categories of zeros, which cannot be a side of their own.
            y[1:][(X[1:, 0] < 2) | (rng.random(n_rows - 1) < 0.3)] = 0
    w = {"none": np.ones(n_rows), "whole": rng.integers(4, size=n_rows), "any": rng.random(n_rows) ** 3}
    w = np.append(1.0, w[weights][1:])
    return X, np.array([5, 5]) * categories, Targets(y, (n_classes,) if n_classes else (), w)


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
@pytest.mark.parametrize("categories", [False, True], ids=["numbers", "categories"])
@pytest.mark.parametrize("missing", [False, True], ids=["complete", "missing"])
@pytest.mark.parametrize("weights", ["none", "whole", "any"])
def test_every_split_gains_what_the_best_one_does(criterion, n_classes, categories, missing, weights, rng):
    for min_leaf in 1, 1, 3:
        X, n_levels, targets = random_case(rng, criterion, n_classes, categories, missing, weights)
        settings = Settings(criterion=criterion, min_samples_leaf=min_leaf)
        nodes = grow(PreparedData(Table(X), n_levels), targets, settings)
        for node, rows in naive.walk(nodes, X, np.flatnonzero(targets.weight)):
            y, w = targets.y[rows], targets.weight[rows]
            if (y == y[0]).all():
                assert nodes.n_children[node] == 0
                continue
            found = -np.inf
            if nodes.n_children[node]:
                left = naive.branches(nodes, node, X[rows, nodes.feature[node]]) == 0
                found = naive.gain(y, w, left, criterion)
            best = naive.best_gain(X[rows], y, w, n_levels > 0, criterion, min_leaf)
            assert found == pytest.approx(best, abs=1e-9 * naive.loss(y, w, criterion))
