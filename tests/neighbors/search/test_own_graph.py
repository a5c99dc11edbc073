"""Testing each pair of a table's own rows once finds what testing it twice does."""

import itertools

import numpy as np
import pytest
from neighbors.helpers import TABLES, assert_same, fitted

from nearwood._neighbors.search import own_graph, planner
from nearwood._runtime.simd.int_dot import available_dots

pytestmark = pytest.mark.skipif(not available_dots(), reason="only integer tiles have a mutual test")


@pytest.fixture(autouse=True)
def statuses(monkeypatch):
    """Lets small tables take this path, and lists how each attempt ended."""
    ended = []
    collect = own_graph.OwnGraphBruteForce._collect

    def recording(*arguments):
        ended.append(collect(*arguments))
        return ended[-1]

    monkeypatch.setattr(own_graph.OwnGraphBruteForce, "_collect", recording)
    monkeypatch.setattr(own_graph, "_MIN_JOB_COST", 0)
    monkeypatch.setattr(own_graph, "_MIN_PART_ROWS", 150)
    monkeypatch.setattr(own_graph, "_MAX_CALL_QUERIES", 100)
    monkeypatch.setattr(planner.Planner, "_suits_small_table", lambda self, k: False)
    return ended


@pytest.mark.parametrize("n_parts", [2, 4, 10])
def test_every_two_parts_meet_once_and_none_is_in_two_places(n_parts):
    rounds = list(own_graph._rounds(n_parts))
    pairs = sorted(tuple(sorted(pair)) for pairs in rounds for pair in pairs)
    assert pairs == list(itertools.combinations_with_replacement(range(n_parts), 2))
    assert all(sorted(itertools.chain(*pairs)) == list(range(n_parts)) for pairs in rounds[1:])


@pytest.mark.parametrize("table", TABLES)
def test_the_graph_equals_measuring_all(table, statuses, rng):
    X = TABLES[table](rng.normal(size=(rng.integers(600, 1000), rng.choice([2, 20, 70]))), rng)
    for metric, k in ("euclidean", 7), ("cosine", 1), ("euclidean", 60):
        expected = fitted(X, "exhaustive", metric=metric).kneighbors(None, k)
        for dot in available_dots():
            assert_same(fitted(X, dot, metric=metric, n_jobs=3).kneighbors(None, k), expected)
    assert statuses


def test_a_copy_of_the_rows_counts_as_them_and_a_changed_one_does_not(statuses, rng):
    X = rng.normal(size=(4000, 12)).astype(np.float32)
    model, reference = fitted(X, "brute", n_neighbors=2), fitted(X, "kd_tree", n_neighbors=2)
    model._index.searcher().dots = available_dots()
    queries = X.astype(np.float64)
    assert_same(model.kneighbors(queries), reference.kneighbors(queries))
    assert statuses == [own_graph.DONE]
    queries[-1, -1] += 1e-9
    assert_same(model.kneighbors(queries), reference.kneighbors(queries))
    assert len(statuses) == 1
