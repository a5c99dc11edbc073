"""A forest grown on partitions is the one grown in memory."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from partition_helpers import assert_same_tree, cut
from sklearn.base import clone

import nearwood as nw
import nearwood.dask

N = 2000
ONLY_SAMPLES_FIT = "400kB"


@pytest.fixture
def table(rng):
    X = pd.DataFrame({name: rng.normal(size=N) for name in "abcd"})
    X["town"] = [f"town {code}" for code in np.sort(rng.integers(30, size=N))]
    X.loc[::7, "a"] = np.nan
    return X, ((X["a"] > 0) ^ (X["town"] < "town 2")).astype(int) + (X["b"] > 1)


def check_forest(forest, X, y, weight=None, memory_limit=None):
    found = nearwood.dask.fit(clone(forest), cut(X), cut(y), cut(weight), memory_limit=memory_limit)
    expected = clone(forest).fit(X, y, weight)
    for one, other in zip(found, expected, strict=True):
        assert_same_tree(one, other)
        assert one.get_params() == other.get_params()
    return found, expected


@pytest.mark.parametrize("memory_limit", [None, ONLY_SAMPLES_FIT])
@pytest.mark.parametrize(
    "forest",
    [
        nw.RandomForestClassifier(),
        nw.RandomForestClassifier(class_weight="balanced", min_samples_leaf=0.02),
        nw.RandomForestClassifier(class_weight="balanced_subsample"),
        nw.ExtraTreesRegressor(bootstrap=True, criterion="poisson"),
    ],
    ids=repr,
)
def test_the_forest_is_the_one_from_memory(forest, memory_limit, table):
    forest = clone(forest).set_params(n_estimators=5, max_samples=120, random_state=0)
    found, expected = check_forest(forest, *table, memory_limit=memory_limit)
    assert_array_equal(found.estimators_samples_, expected.estimators_samples_)


@pytest.mark.parametrize("kind", [nw.RandomForestRegressor, nw.ExtraTreesClassifier])
def test_weights_with_zeros(kind, table, rng):
    found, _ = check_forest(kind(3, max_depth=5, random_state=0), *table, rng.integers(3, size=N))
    assert not hasattr(found, "estimators_samples_")


def test_out_of_bag_answers_are_the_same_in_several_rounds(table):
    forest = nw.RandomForestClassifier(7, max_samples=200, oob_score=True, random_state=0)
    found, expected = check_forest(forest, *table, memory_limit="1.3MB")
    assert_array_equal(found.oob_decision_function_, expected.oob_decision_function_)
    assert found.oob_score_ == expected.oob_score_
    with pytest.raises(ValueError, match="hold the whole table"):
        check_forest(forest, *table, memory_limit=ONLY_SAMPLES_FIT)


@pytest.mark.parametrize("kind", [nw.RandomForestClassifier, nw.ExtraTreesRegressor])
def test_the_refusal_names_a_sample_that_fits(kind, table):
    forest = kind(2, random_state=0)
    with pytest.raises(ValueError, match="do not fit") as refusal:
        check_forest(forest, *table, memory_limit=ONLY_SAMPLES_FIT)
    assert ("bootstrap=True" in str(refusal.value)) != forest.bootstrap
    max_samples = int(re.search(r"max_samples=(\d+)", str(refusal.value))[1])
    forest.set_params(bootstrap=True, max_samples=max_samples)
    check_forest(forest, *table, memory_limit=ONLY_SAMPLES_FIT)
