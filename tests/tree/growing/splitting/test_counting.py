"""Rows without weights are counted in vector lanes and packed bits. Weighted ones are added one by one."""

import numpy as np
import pytest
import stress
from growing_helpers import assert_same_tree, fit

from nearwood._tree.settings import Targets


@pytest.mark.parametrize("n_classes", [2, 3, 32])
@pytest.mark.parametrize("max_levels", [2, 4])
def test_copies_of_a_row_are_split_as_its_weight_is(n_classes, max_levels, rng, monkeypatch):
    n_rows = 2500
    numbers = rng.standard_normal((n_rows, 4))
    few_valued = rng.integers(rng.integers(2, max_levels + 1, 40), size=(n_rows, 40))
    signal = numbers @ [1, 1, 0.5, 0] + few_valued[:, 3::11].sum(axis=1) + rng.normal(0, 0.5, n_rows)
    y = (signal * n_classes / 6 % n_classes).astype(np.int32)[:, None]
    numbers[:, 1] = np.round(numbers[:, 1] * 20)  # Ties.
    numbers[rng.random(n_rows) < 0.1, 2] = np.nan
    X, copies = np.column_stack([few_valued, numbers]), rng.integers(1, 4, n_rows)
    settings = dict(min_weight_fraction_leaf=0.001)

    weighted = fit(X, Targets(y, (n_classes,), copies * 1.0), **settings)
    stress.fill_fresh_arrays_with_junk(monkeypatch)
    repeated = X.repeat(copies, axis=0), Targets(y.repeat(copies, axis=0), (n_classes,))
    assert_same_tree(weighted, fit(*repeated, **settings))
    stress.share_small_fits(monkeypatch)
    assert_same_tree(weighted, fit(*repeated, threads=3, **settings))
