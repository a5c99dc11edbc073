"""C4.5's thresholds are training values, so many later cells lie exactly on one."""

import numpy as np
from numpy.testing import assert_array_equal

from nearwood import C45Classifier


def test_a_tree_fitted_on_float32_reads_the_same_decimals_in_float64(rng):
    X = rng.integers(-40, 40, size=(600, 3)) / 10
    y = (X.sum(axis=1) + rng.normal(size=600)) > 0
    model = C45Classifier(pruning=None).fit(X.astype(np.float32), y)
    assert_array_equal(model.apply(X), model.apply(X.astype(np.float32)))


def test_a_decimal_and_its_float32_can_still_be_told_apart():
    X, y = [[float(np.float32(0.7))]] * 4 + [[0.7]] * 4, [0] * 4 + [1] * 4
    assert C45Classifier().fit(X, y).predict(X).tolist() == y
