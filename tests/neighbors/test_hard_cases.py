"""Inputs that tempt a search into a wrong answer, or into far more time or memory than the job needs."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from neighbors.slow_neighbors import ALGORITHMS, all_distances, assert_same, assert_within, fitted, full_sort
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import nearwood
from nearwood import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from nearwood._neighbors.estimators import base
from nearwood._neighbors.metrics import fallback
from nearwood._neighbors.search import engine, inverted_index, kdtree
from nearwood._neighbors.search.index import Index

PARIS, VERSAILLES, ROME = [48.9, 2.35], [48.8, 2.13], [41.9, 12.5]


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree"])
def test_a_high_power_of_a_far_query_stays_in_range(algorithm, rng):
    model = NearestNeighbors(p=8, algorithm=algorithm).fit(rng.random((50_000, 8)))
    query = np.full((1, 8), 99_999.0)
    distances, rows = model.kneighbors(query)
    assert_array_equal(model.radius_neighbors(query, distances[0, 4])[1][0], rows[0])


@pytest.mark.parametrize("place", [PARIS, [0.5, 120], [-2.0, 0.3]])
def test_haversine_refuses_degrees(place):
    model = NearestNeighbors(n_neighbors=1, metric="haversine")
    with pytest.raises(ValueError, match="numpy.radians"):
        model.fit([place, [0, 0]])
    with pytest.raises(ValueError, match="numpy.radians"):
        model.fit(np.radians([VERSAILLES, ROME])).kneighbors([place])


def test_haversine_takes_the_poles_in_float32():
    X = np.radians([[90, 360], [-90, -180]]).astype(np.float32)
    assert NearestNeighbors(metric="haversine").fit(X).kneighbors(X, 2)[0][0, 1] == pytest.approx(np.pi)


def test_a_stored_model_of_degrees_opens_and_refuses_queries():
    model = NearestNeighbors(n_neighbors=1, metric="haversine").fit(np.radians([VERSAILLES, ROME]))
    model._set_state(model._get_state() | {"rows": np.array([VERSAILLES, ROME])})
    with pytest.raises(ValueError, match="radians"):
        model.kneighbors([PARIS])


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("method", ["kneighbors", "radius_neighbors"])
def test_a_metric_that_returns_nan_is_refused(method, layout):
    X = layout(np.arange(6.0)[:, None])
    model = NearestNeighbors(metric=lambda x, y: np.nan if y.sum() == 4 else 1.0).fit(X)
    with pytest.raises(ValueError, match="NaN as the distance to training row 4"):
        getattr(model, method)(X[:1])


def test_a_named_metric_that_returns_nan_is_refused():
    model = NearestNeighbors(metric="mahalanobis", metric_params={"VI": -np.eye(2)}).fit(np.eye(2))
    with pytest.raises(ValueError, match="gave NaN"):
        model.kneighbors(np.eye(2), 1)


@pytest.mark.parametrize("metric", ["braycurtis", "dice", "sokalsneath"])
def test_rows_of_zeros_are_each_others_neighbours(metric):
    X = np.array([[True, False], [False, False], [True, True]])
    assert_same(NearestNeighbors(metric=metric).fit(X).kneighbors(X[1:2], 1), ([[0]], [[1]]))


def test_negative_distances_cannot_be_inverted():
    X, y = [[1.0], [2], [3]], [10, 20, 30]
    model = KNeighborsRegressor(2, metric=lambda x, y: -x @ y).fit(X, y)
    assert model.predict([[1]]) == 25
    with pytest.raises(ValueError, match="negative distance"):
        model.set_params(weights="distance").predict([[1]])
    assert model.set_params(metric=lambda x, y: abs(x - y).sum() - 1e-16).fit(X, y).predict([[1]]) == 10


@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700])
def test_the_unit_of_the_targets_does_not_change_k(unit, rng):
    X, y = rng.random((60, 2)), rng.random(60)
    scores = [KNeighborsRegressor("auto").fit(X, targets).scores_ for targets in (y, y * unit)]
    assert_array_equal(*scores)


@pytest.mark.parametrize("layout", ["array", "sparse", "frame"])
@pytest.mark.parametrize(
    "name",
    [
        name
        for name in nearwood.__all__
        if name.endswith(("Classifier", "Regressor", "Transformer", "Neighbors"))
    ],
)
def test_models_survive_skops(name, layout, rng):
    model, X, y = getattr(nearwood, name)(), rng.random((40, 3)) / 2, rng.integers(3, size=40)
    if layout == "frame":
        days = pd.date_range("2020-01-01", periods=40)
        X = pd.DataFrame({"size": X[:, 0], "colour": np.array(["red", "blue", None])[y], "day": days})
        model = model.set_params(metric="gower") if "Neighbors" in name else model
    X = sparse.csr_array(X) if layout == "sparse" else X
    method = "predict" if hasattr(model, "predict") else "kneighbors"
    expected = getattr(model.fit(X, y), method)(X)
    stored = skops.io.dumps(model)
    loaded = skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored))
    assert_array_equal(getattr(loaded, method)(X), expected)
    assert clone(loaded).get_params() == model.get_params()


@pytest.mark.parametrize("search", ["auto", "direct", *ALGORITHMS, "sparse", "canberra"])
def test_far_queries_before_near_ones_hold_few_pairs_at_once(search, rng, monkeypatch):
    X = rng.normal(size=(300, 4))
    queries = np.vstack([X[rng.integers(300, size=2200)] + 1e3, X, X[:70] + 1e3, X])
    radius = 3.99 if search == "canberra" else 50
    if search in ("sparse", "canberra"):
        model = NearestNeighbors(metric="euclidean" if search == "sparse" else search, n_jobs=2)
        model.fit(sparse.csr_array(X))
    else:
        model = fitted(X, search, n_jobs=2)
    expected = model.radius_neighbors_graph(queries, radius, mode="distance")

    for module in base, engine, fallback:
        monkeypatch.setattr(module, "MOST_PAIRS", 4000)
    monkeypatch.setattr(engine, "_MOST_RESULTS", 250)
    held, within = [], Index.within

    def counting(*arguments):
        parts = within(*arguments)
        held.append(sum(len(part.rows) for part in parts))
        return parts

    monkeypatch.setattr(Index, "within", counting)
    assert (model.radius_neighbors_graph(queries, radius, mode="distance") != expected).nnz == 0
    assert max(held) <= 10_000 < expected.nnz / 10


def exact_distances_allowed(model, count):
    """Make the sparse search stop after so many exact distances, and list the blocks that it is given."""
    search, blocks = model._index.searcher(), []
    search.postings = search.postings.replace(row_cost=inverted_index._LONGEST_CALL / count)
    scan = search.scan
    search.scan = lambda queries, *rest: (blocks.append(queries.count), scan(queries, *rest))
    return blocks


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "hamming"])
@pytest.mark.parametrize(("n_rows", "kinds"), [(30_000, 20), (2000, 2000)])
def test_one_hot_rows_take_few_exact_distances(n_rows, kinds, metric, rng):
    codes = rng.permutation(n_rows) % kinds
    X = sparse.csr_array((np.ones(n_rows), codes, np.arange(n_rows + 1)))
    model = NearestNeighbors(metric=metric).fit(X)
    blocks = exact_distances_allowed(model, 256 * 50)
    distances, rows = model.kneighbors()
    assert sum(blocks) == n_rows  # No block ran out of its 50 distances for a query.
    expected = all_distances(X.toarray(), X[-9:].toarray(), metric=metric)
    expected[np.arange(9), np.arange(-9, 0)] = np.inf
    assert_same((distances[-9:], rows[-9:]), full_sort(expected, 5))


def test_a_sparse_search_that_measures_much_pauses_for_ctrl_c(rng):
    X = rng.normal(size=(200, 5))
    model, distances = NearestNeighbors().fit(sparse.csr_array(X)), all_distances(X, X[:40])
    blocks = exact_distances_allowed(model, 300)
    assert_same(model.kneighbors(X[:40], 100), full_sort(distances, 100))
    assert len(blocks) > 10
    assert_within(model.radius_neighbors(X[:40], 3), distances, 3)


def test_a_tree_search_that_measures_much_pauses_for_ctrl_c(rng, monkeypatch):
    monkeypatch.setattr(kdtree, "direct_cost", lambda width: kdtree._LONGEST_CALL / 500)
    X = rng.normal(size=(200, 3))
    model = fitted(X, "kd_tree")
    assert_within(model.radius_neighbors(X[:40], 3), all_distances(X, X[:40]), 3)
    assert any(key[0] == "_panels" for key in model._index.searcher().built)  # It handed queries on.


def test_a_copy_does_not_take_the_place_of_an_earlier_row_at_a_right_angle():
    X = np.eye(41)[np.r_[np.arange(40), np.zeros(2000, int)]]
    model = KNeighborsClassifier(30, metric="cosine").fit(sparse.csr_array(X), np.zeros(len(X)))
    assert_array_equal(model.kneighbors(np.eye(41)[40:])[1], [np.arange(30)])
