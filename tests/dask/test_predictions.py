"""Lazy predictions, and neighbours among partitioned rows."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask import delayed
from numpy.testing import assert_array_equal
from partition_helpers import cut
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import nearwood.dask
from nearwood import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
)


@pytest.fixture
def grid(rng):
    """So coarse that most distances tie, across partitions too."""
    X = rng.integers(4, size=(300, 3)) * [1.0, 1.0, 7.0]
    return X, (X[:, 0] + rng.integers(2, size=300)).astype(int)


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), C45Classifier(), KNeighborsClassifier()], ids=str
)
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_arrays_give_arrays(model, method, grid):
    X, y = grid
    model = clone(model).fit(X, np.array(list("abcde"))[y])
    lazy, expected = getattr(nearwood.dask, method)(model, cut(X).rechunk({1: 2})), getattr(model, method)(X)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(lazy.compute(), expected)


@pytest.mark.parametrize(
    "model", [DecisionTreeRegressor(), KNeighborsRegressor(), DecisionTreeClassifier()], ids=str
)
def test_several_outputs(model, grid):
    X, y = grid
    model = clone(model).fit(X, np.column_stack([y, -y]))
    assert_array_equal(nearwood.dask.predict(model, cut(X)).compute(), model.predict(X), strict=True)


def test_frames_keep_their_index(grid):
    X, y = grid
    table = pd.DataFrame({"x": X[:, 0], "word": X[:, 1].astype(str)}, index=np.arange(300) * 2)
    model = DecisionTreeClassifier().fit(table, np.where(y > 1, "high", "low"))
    parts = dd.from_pandas(table, npartitions=4)
    labels, shares = nearwood.dask.predict(model, parts), nearwood.dask.predict_proba(model, parts)
    assert labels.divisions == parts.divisions
    assert labels.compute().to_dict() == dict(zip(table.index, model.predict(table), strict=True))
    assert_array_equal(shares["low"].compute(), model.predict_proba(table)[:, 1])


def test_nothing_runs_until_asked_and_a_refit_does_not_show(grid):
    X, y = grid
    reads, model = [], DecisionTreeRegressor().fit(X, y)
    lazy = nearwood.dask.predict(
        model, da.from_delayed(delayed(lambda: reads.append(1) or X)(), X.shape, float)
    )
    expected = model.predict(X)
    model.fit(X, -y)
    assert reads == []
    assert_array_equal(lazy.compute(), expected)


@pytest.mark.parametrize(
    "params", [{}, {"metric": "manhattan", "scale": "range"}, {"metric": "cosine"}], ids=str
)
def test_neighbours_are_those_of_one_table(params, grid):
    X, _ = grid
    spread = nearwood.dask.fit(
        NearestNeighbors(n_neighbors=9, **params), cut(X)
    )  # More than one partition has.
    expected = NearestNeighbors(n_neighbors=9, **params).fit(X).kneighbors(X + 0.5)
    for found, wanted in zip(nearwood.dask.kneighbors(spread, cut(X + 0.5)), expected, strict=True):
        assert_array_equal(found.compute(), wanted, strict=True)


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(4, tie_break="nearest", class_weight={0: 2}),
        KNeighborsRegressor(weights="distance"),
    ],
    ids=str,
)
def test_votes_are_those_of_one_table(model, grid, rng):
    X, y = grid
    table = pd.DataFrame(
        {"x": X[:, 0], "z": np.where(X[:, 2], X[:, 2], np.nan), "word": np.sort(X[:, 1]).astype(str)}
    )
    model, weight = clone(model).set_params(metric="gower"), rng.integers(3, size=300) * (np.arange(300) > 5)
    spread = nearwood.dask.fit(model, cut(table), y, weight)
    assert_array_equal(
        nearwood.dask.predict(spread, cut(table)).compute(), model.fit(table, y, weight).predict(table)
    )


def test_mistakes_are_named(grid):
    X, y = grid
    with pytest.raises(NotFittedError):
        nearwood.dask.predict(DecisionTreeClassifier(), cut(X))
    with pytest.raises(TypeError, match="Dask array or data frame"):
        nearwood.dask.predict(DecisionTreeClassifier().fit(X, y), X)
    with pytest.raises(TypeError, match="has no predict_proba"):
        nearwood.dask.predict_proba(DecisionTreeRegressor().fit(X, y), cut(X))
    with pytest.raises(ValueError, match="n_neighbors=301"):
        nearwood.dask.kneighbors(nearwood.dask.fit(NearestNeighbors(), cut(X)), cut(X), 301)


def test_squares_too_small_for_float64_are_handled_as_in_memory(rng):
    X = rng.normal(size=(300, 2))
    model = NearestNeighbors(n_neighbors=20, metric="sqeuclidean")
    with pytest.raises(ValueError, match="products could underflow"):
        nearwood.dask.fit(model, cut(X * 1e-200))
    X[::7] *= 1e-200
    found = nearwood.dask.kneighbors(nearwood.dask.fit(model, cut(X)), cut(X))
    for part, wanted in zip(found, model.fit(X).kneighbors(X), strict=True):
        assert_array_equal(part.compute(), wanted, strict=True)
