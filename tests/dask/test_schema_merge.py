"""However a table is cut, its partitions together are read as the table is in memory."""

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from partition_helpers import assert_same_tree, cut
from sklearn.base import clone

import nearwood.dask
from nearwood import DecisionTreeClassifier, ID3Classifier, KNeighborsClassifier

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


def test_integers_that_merge_only_across_partitions_are_refused_as_in_memory():
    X = pd.DataFrame({"id": np.where(EARLY, 2**60, 2**60 + 1)})
    with pytest.raises(ValueError, match="'id'"):
        DecisionTreeClassifier().fit(X, EARLY)
    with pytest.raises(ValueError, match="'id'"):
        nearwood.dask.fit(DecisionTreeClassifier(), cut(X), EARLY)
