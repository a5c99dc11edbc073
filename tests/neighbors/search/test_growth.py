"""Inputs that tempt a search into far more work or memory than the job needs. Work is counted, not timed."""

import numpy as np
import pytest
from naive.neighbors import full_sort
from neighbors.helpers import ALGORITHMS, all_distances, assert_same, assert_within, fitted
from scipy import sparse

from nearwood import NearestNeighbors
from nearwood._neighbors.estimators import mixins
from nearwood._neighbors.search import brute, engine, inverted_index, kdtree, pairwise
from nearwood._neighbors.search.index import Index


@pytest.mark.parametrize("search", ["auto", "exhaustive", *ALGORITHMS, "sparse", "canberra"])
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

    for module in mixins, engine, pairwise:
        monkeypatch.setattr(module, "MAX_PAIRS", 4000)
    monkeypatch.setattr(engine, "_MAX_TASK_RESULTS", 250)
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
    search.index = search.index.replace(rerank_cost=inverted_index._MAX_CALL_COST / count)
    scan = search.scan
    search.scan = lambda dataset, queries, *rest: (
        blocks.append(queries.n_rows),
        scan(dataset, queries, *rest),
    )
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
    monkeypatch.setattr(kdtree, "exact_cost", lambda width: kdtree._MAX_CALL_COST / 500)
    X = rng.normal(size=(200, 3))
    model = fitted(X, "kd_tree")
    assert_within(model.radius_neighbors(X[:40], 3), all_distances(X, X[:40]), 3)
    assert any(key[0] == "_packed_points" for key in model._index.searcher().built)  # It handed queries on.


def test_brute_force_that_measures_much_retries_in_shorter_tasks(rng, monkeypatch):
    monkeypatch.setattr(brute, "_MAX_RERANK_COST", 1e5)
    X, queries = rng.normal(size=(3000, 6)), np.full((8, 6), 1e4)
    model = fitted(X, "portable", p=8)
    assert_same(model.kneighbors(queries), full_sort(all_distances(X, queries, p=8), 5))
    first, retry = (made for key, made in model._index.searcher().built.items() if key[0] == "_brute_search")
    assert retry.pair_cost > 10 * first.pair_cost


def test_a_tree_whose_mask_hides_a_whole_region_gives_way_to_a_new_one(rng):
    X, queries = rng.random((50_000, 2)), rng.random((3000, 2)) / 10
    for mask, is_rebuilt in (rng.random(len(X)) < 0.8, False), (X[:, 0] > 0.2, True):
        index = fitted(X, "kd_tree")._index.restricted(mask)
        distances, rows = NearestNeighbors().fit(X[mask]).kneighbors(queries)
        assert_same(index.nearest(queries, 5, 2), (distances, np.flatnonzero(mask)[rows]))
        assert (index.segments[0]._subset is not None) == is_rebuilt
