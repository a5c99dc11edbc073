"""A search under a mask equals a search among the marked rows alone, in every engine."""

import numpy as np
import pytest
from naive.neighbors import full_sort
from neighbors.helpers import ALGORITHMS, all_distances, assert_same, assert_within, force
from scipy import sparse

from nearwood import KNeighborsRegressor
from nearwood._neighbors.results.neighbors import Neighbors


def assert_only_marked_rows_are_found(index, queries, distances, mask):
    distances = np.where(mask, distances, np.inf)
    for k in 1, 9, 45:
        assert_same(index.nearest(queries, k, 3, mask=mask), full_sort(distances, k))
    radii = np.sort(distances)[:, 20]
    found = Neighbors.concatenate(index.within(queries, radii, 3, mask=mask))
    assert_within((found.ragged(found.distances), found.ragged(found.rows)), distances, radii)


@pytest.mark.parametrize("search", ["auto", "exhaustive", *ALGORITHMS, "sparse"])
@pytest.mark.parametrize(("n_rows", "n_unique"), [(300, 300), (9000, 9000), (3000, 200)])
def test_compiled_searches(n_rows, n_unique, search, rng):
    X = rng.normal(size=(n_unique, 5))[np.arange(n_rows) % n_unique]
    queries = np.vstack([X[:10], rng.normal(size=(10, 5))])
    model = KNeighborsRegressor().fit(sparse.csr_array(X) if search == "sparse" else X, X[:, 0])
    index = (model if search == "sparse" else force(model, search))._index
    distances = all_distances(X, queries)
    for mask in rng.random(n_rows) < 0.9, X[:, 0] > 0.5, np.arange(n_rows) >= n_rows - 50:
        assert_only_marked_rows_are_found(index, queries, distances, mask)
    assert_same(index.nearest(queries, 9, 3), full_sort(distances, 9))  # No mask stays behind.


@pytest.mark.parametrize("metric", ["euclidean", "function", "precomputed", "graph"])
def test_a_mask_combines_with_rows_of_weight_zero(metric, rng):
    X = rng.normal(size=(120, 1))
    distances = np.abs(X - X.T)
    rows = {"precomputed": distances, "graph": sparse.csr_array(distances + 1)}.get(metric, X)
    name = {"function": lambda x, y: abs(x - y).sum(), "graph": "precomputed"}.get(metric, metric)
    has_weight, mask = np.arange(120) % 5 > 0, np.arange(120) % 3 > 0
    index = KNeighborsRegressor(metric=name).fit(rows, X[:, 0], has_weight)._index
    distances = np.where(has_weight, distances + (metric == "graph"), np.inf)
    assert_only_marked_rows_are_found(index, rows[:6], distances[:6], mask)
