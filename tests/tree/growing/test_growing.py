"""The grower against itself, on every path that should not matter."""

import numpy as np
import pytest
import stress
from growing_helpers import LEVELS, TASKS, assert_same_tree, fit, make
from scipy import sparse

from nearwood._tree.growing.data import binning, presort

ALL_KINDS = [dict(criterion=c, n_classes=k, n_outputs=m) for c, k, m in TASKS] + [
    dict(criterion="gini", n_classes=2, n_outputs=1, max_features=2),
    dict(criterion="squared_error", n_classes=0, n_outputs=1, random_splits=True),
    dict(criterion="absolute_error", n_classes=0, n_outputs=1, random_splits=True),
    dict(criterion="entropy", n_classes=3, n_outputs=1, algorithm="id3"),
    dict(criterion="gain_ratio", n_classes=3, n_outputs=1, algorithm="c45"),
]


@pytest.mark.parametrize("kind", ALL_KINDS, ids=lambda kind: "-".join(map(str, kind.values())))
@pytest.mark.parametrize("weights", [None, "whole", "any"])
def test_layout_counting_and_threads_change_nothing(kind, weights, monkeypatch):
    settings = dict(kind)
    X, targets = make(5, 700, settings.pop("n_classes"), settings.pop("n_outputs"), weights, missing=True)
    plain = fit(X, targets, LEVELS, **settings)
    assert len(plain.feature) > 20
    stress.fill_fresh_arrays_with_junk(monkeypatch)
    assert_same_tree(plain, fit(sparse.csr_array(X), targets, LEVELS, **settings))
    monkeypatch.setattr(presort, "MIN_ROWS_TO_DROP_ZEROS", 0)
    assert_same_tree(plain, fit(X, targets, LEVELS, **settings))
    monkeypatch.setattr(binning, "MIN_ROWS_TO_BIN", 0)
    assert_same_tree(plain, fit(np.asfortranarray(X), targets, LEVELS, **settings))
    stress.share_small_fits(monkeypatch)
    assert_same_tree(plain, fit(X, targets, LEVELS, threads=3, **settings))
