"""However a table is cut, its partitions together are read as the table is in memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from partition_helpers import assert_same_tree, cut
from sklearn.base import clone

import nearwood.dask
from nearwood import DecisionTreeClassifier, ID3Classifier, KNeighborsClassifier, NearestNeighbors

N = 100
ROW = np.arange(N)
EARLY = ROW < 30  # The rows of the first two partitions.


def cells(early, late, dtype=object):
    """Values that alternate, and differ between the early and the late partitions."""
    return pd.Series([(early if row < 30 else late)[row % 2] for row in range(N)], dtype=dtype)


COLUMNS = {
    "whole text, then amounts": cells(["1", "2"], ["1.5", "2.25"]),
    "whole text, then words": cells(["1", "2"], ["a", "2"]),
    "amounts and blanks": cells([" ", ""], ["1.5", "2.25"]),
    "bytes, then text": cells([b"wet", b"dry"], ["wet", "fog"]),
    "missing, then words": cells([None, None], ["a", "b"]),
    "missing, then booleans": cells([None, None], [True, False], "boolean"),
    "missing, then dates": cells([None, None], ["2020-01-01", "2021-01-01"], "datetime64[us]"),
    "whole numbers, then fractions": cells([1, 2], [1, 2.5], float),
    "nullable integers": cells([1, None], [3, 4], "Int64"),
    "few values in each, many in all": pd.Series(ROW // 5),
    "intervals": pd.Series(pd.cut(ROW, 4)),
    "ordered categories": pd.Series(pd.Categorical.from_codes(ROW // 40, ["z", "y", "x", "w"], ordered=True)),
    "large integers": pd.Series(2**60 + 2**20 * ROW),
    "narrow, then wide numbers": pd.Series(np.where(EARLY, ROW, 2**24 + ROW)),
}


@pytest.fixture(autouse=True)
def cells_as_given():
    """Dask would turn a column of objects into text."""
    with dask.config.set({"dataframe.convert-string": False}):
        yield


@pytest.mark.parametrize("weight", [None, ~EARLY * 1.0, EARLY * 1.0], ids=["all", "late", "early"])
@pytest.mark.parametrize("name", COLUMNS)
def test_each_kind_of_column(name, weight, rng):
    X, y = pd.DataFrame({"cells": COLUMNS[name], "x": rng.random(N)}), rng.integers(3, size=N)
    for tree in DecisionTreeClassifier(), ID3Classifier():
        assert_same_tree(nearwood.dask.fit(clone(tree), cut(X), y, weight), tree.fit(X, y, weight))
    neighbors = KNeighborsClassifier(metric="gower")
    found = nearwood.dask.predict_proba(nearwood.dask.fit(neighbors, cut(X), y, weight), cut(X))
    assert_array_equal(found.compute(), neighbors.fit(X, y, weight).predict_proba(X))


def close_pair(gap):
    """Far-apart numbers in each of two partitions. Only the largest of each are as close as `gap`."""
    numbers = 2**60 + 2**20 * np.arange(10_000)
    numbers[4_999] = numbers[-1] + gap
    return pd.Series(numbers)


@pytest.mark.parametrize("memory_limit", [None, "400kB"], ids=["one pass", "buckets"])
@pytest.mark.parametrize("estimator", [DecisionTreeClassifier(), NearestNeighbors()], ids=["tree", "search"])
@pytest.mark.parametrize("dtype", ["int64", "Int64", "object", "datetime64[ns]"])
def test_values_that_merge_only_across_partitions_are_refused_as_in_memory(dtype, estimator, memory_limit):
    X, y = pd.DataFrame({"id": close_pair(1).astype(dtype)}), np.arange(10_000) > 7_000
    if dtype != "int64":
        X.iloc[0, 0] = None
    with pytest.raises(ValueError, match="'id' .* cannot tell apart") as in_memory:
        clone(estimator).fit(X, y)
    with pytest.raises(ValueError, match="'id'") as on_dask:
        nearwood.dask.fit(clone(estimator), dd.from_pandas(X, npartitions=2), y, memory_limit=memory_limit)
    assert str(on_dask.value) == str(in_memory.value)


@pytest.mark.parametrize(("gap", "last_weight"), [(0, 1), (1, 0)], ids=["equal", "weight zero"])
def test_long_integers_that_do_not_merge_are_fitted(gap, last_weight):
    X, y = pd.DataFrame({"id": close_pair(gap) + 1}), np.arange(10_000) > 7_000
    weight = np.append(np.ones(9_999), last_weight)
    found = nearwood.dask.fit(DecisionTreeClassifier(), dd.from_pandas(X, npartitions=2), y, weight)
    assert_same_tree(found, DecisionTreeClassifier().fit(X, y, weight))


def test_neighbours_refuse_a_label_for_each_row():
    ids = np.arange(100_001)
    with pytest.raises(ValueError, match="Is it a regression target"):
        nearwood.dask.fit(KNeighborsClassifier(), dd.from_pandas(pd.DataFrame({"x": ids}), 2), ids)
