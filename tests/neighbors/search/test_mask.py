"""A search with `where` equals a search among the marked rows alone, in every engine."""

import numpy as np
import pytest
from naive.neighbors import full_sort
from neighbors.helpers import ALGORITHMS, all_distances, assert_same, assert_within, force
from numpy.testing import assert_array_equal
from scipy import sparse

from nearwood import KNeighborsRegressor, NearestNeighbors, RadiusNeighborsRegressor
from nearwood._neighbors.search import engine
from nearwood._neighbors.search.inverted_index import SparseSearch
from nearwood._neighbors.search.planner import Planner


@pytest.mark.parametrize("search", ["auto", "exhaustive", *ALGORITHMS, "sparse", "subset", "sparse subset"])
@pytest.mark.parametrize(("n_rows", "n_unique"), [(300, 300), (9000, 9000), (3000, 200)])
def test_compiled_searches(n_rows, n_unique, search, rng, monkeypatch):
    monkeypatch.setattr(engine, "_MIN_THREAD_COST", 1)  # Threads share the rows, and some find none.
    if search != "auto":
        for searcher in Planner, SparseSearch:
            monkeypatch.setattr(searcher, "subset_pays", lambda *_: "subset" in search)
    X = rng.normal(size=(n_unique, 5))[np.arange(n_rows) % n_unique]
    queries = np.vstack([X[:10], rng.normal(size=(290 if search == "subset" else 10, 5))])
    model = NearestNeighbors(n_jobs=3).fit(sparse.csr_array(X) if "sparse" in search else X)
    if search in ("exhaustive", *ALGORITHMS):
        force(model, search)
    all_rows = all_distances(X, queries)
    for mask in rng.random(n_rows) < 0.9, X[:, 0] > 0.5, np.arange(n_rows) >= n_rows - 50:
        distances = np.where(mask, all_rows, np.inf)
        expected = full_sort(distances, 45)
        for k in 1, 9, 45:
            assert_same(model.kneighbors(queries, k, where=mask), [part[:, :k] for part in expected])
        radii = expected[0][:20, 20]
        assert_within(model.radius_neighbors(queries[:20], radii, where=mask), distances[:20], radii)
    assert_same(model.kneighbors(queries, 9), full_sort(all_rows, 9))  # No mask stays behind.


@pytest.mark.parametrize("metric", ["euclidean", "function", "precomputed", "graph"])
def test_a_mask_combines_with_rows_of_weight_zero(metric, rng):
    X = rng.normal(size=(120, 1))
    distances = np.abs(X - X.T)
    rows = {"precomputed": distances, "graph": sparse.csr_array(distances + 1)}.get(metric, X)
    name = {"function": lambda x, y: abs(x - y).sum(), "graph": "precomputed"}.get(metric, metric)
    has_weight, mask = np.arange(120) % 5 > 0, np.arange(120) % 3 > 0
    distances = np.where(has_weight & mask, distances + (metric == "graph"), np.inf)[:6]
    model = KNeighborsRegressor(metric=name).fit(rows, X[:, 0], has_weight)
    assert_same(model.kneighbors(rows[:6], 9, where=mask), full_sort(distances, 9))
    model = RadiusNeighborsRegressor(metric=name).fit(rows, X[:, 0], has_weight)
    assert_within(model.radius_neighbors(rows[:6], 1.3, where=mask), distances, 1.3)


def test_row_numbers_training_rows_and_graphs(data):
    X, _, queries = data
    model, marked = NearestNeighbors(n_neighbors=3).fit(X), [140, 2, 77, 30]
    distances = np.where(np.isin(np.arange(150), marked), all_distances(X, X), np.inf)
    np.fill_diagonal(distances, np.inf)
    assert_same(model.kneighbors(where=marked), full_sort(distances, 3))
    assert_array_equal(model.radius_neighbors_graph(radius=0.5, where=marked).toarray(), distances <= 0.5)
    assert set(model.kneighbors_graph(queries, where=set(marked)).indices) <= set(marked)
    assert model.radius_neighbors_graph(queries, where=[]).nnz == 0


@pytest.mark.parametrize(
    ("where", "message"),
    [
        (np.arange(150) < 4, "where leaves 4 rows to search, but n_neighbors = 5"),
        (np.ones(149, bool), "needs one for each of the 150 rows"),
        (np.arange(150) % 2, "astype"),
        ([3, 150], "holds 150"),
        ([-1], "holds -1"),
        (np.ones(150), "dtype float64"),
        (np.ones((25, 150), bool), "shape"),
    ],
)
def test_refusals(where, message, data):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors().fit(data[0]).kneighbors(data[2], where=where)
