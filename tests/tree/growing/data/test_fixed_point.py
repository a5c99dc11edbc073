"""Rounding weights and targets loses nothing that matters."""

import numpy as np
import pytest
from growing_helpers import TASKS, assert_best_splits, assert_same_tree, fit, make
from naive import splits as naive
from numpy.testing import assert_allclose

from nearwood._tree.settings import Targets


@pytest.mark.parametrize(("criterion", "n_classes", "n_outputs"), TASKS)
def test_a_whole_weight_is_that_many_copies(criterion, n_classes, n_outputs):
    X, targets = make(7, 300, n_classes, n_outputs, "whole", missing=True)
    copies = np.repeat(np.arange(len(X)), targets.weight.astype(int))
    repeated = fit(X[copies], Targets(targets.y[copies], targets.n_classes), criterion=criterion)
    assert_same_tree(fit(X, targets, criterion=criterion), repeated)
    assert_same_tree(fit(X, targets._replace(weight=targets.weight / 10), criterion=criterion), repeated)


def test_an_outlier_or_a_tiny_weight_does_not_blur_the_other_rows():
    X, targets = make(1, 150, 0, 1, "any")
    targets.y[0], targets.weight[X[:, 0] > 0] = 1e12, targets.weight[X[:, 0] > 0] * 1e-30
    X[0] = -1e10
    nodes = fit(X, targets, criterion="squared_error")
    for node, rows in naive.walk(nodes, X, np.arange(len(X))):
        if nodes.n_children[node] == 0:
            assert_allclose(targets.y[rows], nodes.value[node, 0, 0])
    targets = targets._replace(weight=None)
    assert_best_splits(
        fit(X, targets, criterion="squared_error"), X, targets, [False] * 6, "squared_error", 1
    )
