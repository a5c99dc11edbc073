"""Trees that are large enough to be built in buckets, and searched by sorted batches of queries."""

import numpy as np
import pytest
from neighbors.helpers import TABLES, assert_same, fitted
from numpy.testing import assert_array_equal

from nearwood._neighbors.metrics.transform import strided_sample
from nearwood._neighbors.search import kdtree, kdtree_build


@pytest.fixture(autouse=True)
def small_buckets(monkeypatch):
    monkeypatch.setattr(kdtree_build, "_MIN_BUCKETED_ROWS", 2000)
    monkeypatch.setattr(kdtree_build, "_SAMPLE_STEP", 4)
    monkeypatch.setattr(kdtree_build, "_MIN_TASK_CELLS", 100)
    monkeypatch.setattr(kdtree, "_CACHED_BYTES", 0)
    monkeypatch.setattr(kdtree, "_MIN_SORTED_QUERIES", 100)


def check_against_exhaustive(X, queries, **parameters):
    model = fitted(X, "kd_tree", n_jobs=3, **parameters)
    for k in 1, 20:
        assert_same(
            model.kneighbors(queries, k), fitted(X, "exhaustive", **parameters).kneighbors(queries, k)
        )
    return model._index.searcher()._tree_search(1, np.float32)


@pytest.mark.parametrize("table", TABLES)
def test_a_tree_of_buckets_equals_measuring_all(table, rng):
    both = TABLES[table](rng.normal(size=(5300, rng.choice([1, 3, 9]))), rng)
    check_against_exhaustive(both[:5000], both[4990:])


@pytest.mark.parametrize("metric", ["nan_euclidean", "gower"])
def test_missing_cells_find_a_bucket(metric, rng):
    both = np.where(rng.random((5300, 3)) < 0.2, np.nan, rng.normal(size=(5300, 3)))
    check_against_exhaustive(both[:5000], both[4990:], metric=metric)


def test_a_sample_of_equal_rows_leaves_buckets_empty(rng):
    X = rng.normal(size=(5000, 2))
    X[strided_sample(5000, 1250)] = 0
    model = fitted(X, "kd_tree", n_jobs=3)
    planner = model._index.searcher()
    planner.built["_unique_rows",] = planner.dataset, planner.dataset.members  # Keep the duplicates.
    assert_same(model.kneighbors(X[:300]), fitted(X, "exhaustive").kneighbors(X[:300]))
    assert_array_equal(np.sort(planner._tree_search(1, np.float32).tree.order), np.arange(5000))


def test_threads_do_not_change_the_tree(rng):
    X = rng.normal(size=(20_000, 2))
    first, second = (fitted(X, "kd_tree")._index.searcher()._tree_search(n, np.float32).tree for n in (1, 5))
    assert_array_equal(first.order, second.order)
