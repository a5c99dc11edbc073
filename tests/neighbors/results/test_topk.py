import numpy as np
import pytest
from naive.neighbors import full_sort
from neighbors.helpers import assert_same
from numpy.testing import assert_array_equal

from nearwood._neighbors.results.collector import collect, radius_collector, top_k_collector
from nearwood._neighbors.results.neighbors import Neighbors
from nearwood._neighbors.results.radius import finalize_radius, has_overflowed
from nearwood._neighbors.results.sorting import sort_results
from nearwood._neighbors.results.status import DONE, UNANSWERED
from nearwood._neighbors.results.topk import finalize_top_k, new_top_k, select_top_k, sorted_insert
from nearwood._runtime import kernel

DISTANCES = {
    "spread": lambda rng, shape: rng.random(shape),
    "tied": lambda rng, shape: rng.integers(3, size=shape).astype(float),
    "equal": lambda rng, shape: np.ones(shape),
    "signed": lambda rng, shape: rng.normal(size=shape),
    "every size": lambda rng, shape: 10.0 ** rng.integers(-300, 300, size=shape),
    "infinite": lambda rng, shape: np.where(rng.random(shape) < 0.5, np.inf, rng.random(shape)),
}


@kernel
def offer_rows(collector, distances, rows):
    for row in rows:
        for query in range(len(distances)):
            collect(collector, query, distances[query, row], row)


@kernel
def insert_rows(top_k, distances, rows):
    for query in range(len(distances)):
        size = 0
        for row in rows:
            size = min(size + sorted_insert(top_k, query, size, distances[query, row], row), top_k.k)


@pytest.mark.parametrize("kind", DISTANCES)
@pytest.mark.parametrize("k", [1, 2, 24, 25, 300])
def test_heaps_and_sorted_lists_keep_the_first_k_whatever_the_order_of_arrival(k, kind, rng):
    distances, arrival = DISTANCES[kind](rng, (4, 300)), rng.permutation(300)
    expected = full_sort(distances, k)

    collector = top_k_collector(4, k)
    offer_rows(collector, distances, arrival)
    assert_same((collector.max_distance, collector.max_row), [part[:, -1] for part in expected])
    assert_same(finalize_top_k(collector.top_k, collector.status), expected)
    assert (collector.status == DONE).all()

    lists = new_top_k(4, k)
    insert_rows(lists, distances, arrival)
    assert_same((lists.distances, lists.rows), expected)

    assert_same(select_top_k(distances, None, k), expected)
    assert_same(select_top_k(distances[:, arrival], np.tile(arrival, (4, 1)), k), expected)


def test_a_capacity_that_was_too_small_leaves_the_query_unanswered():
    distances = np.array([[1.0, 2, 3, 4], [4, 3, 2, 1]])
    collector = top_k_collector(2, 3)
    collector.top_k.capacity[0] = 2
    offer_rows(collector, distances, np.arange(3))
    collector.top_k.capacity[0] = 3
    offer_rows(collector, distances, np.array([3]))
    _, rows = finalize_top_k(collector.top_k, collector.status)
    assert collector.status.tolist() == [UNANSWERED, DONE]
    assert rows[1].tolist() == [3, 2, 1]


def test_a_radius_takes_in_its_edge_and_notices_when_the_list_is_full():
    distances, radii = np.array([[2.0, 1, 3, 2], [5, 5, 5, 0]]), np.array([2.0, 0])
    collector = radius_collector(radii, 4)
    offer_rows(collector, distances, np.array([3, 2, 1, 0]))
    assert not has_overflowed(collector.in_radius)
    assert [part.tolist() for part in finalize_radius(collector.in_radius)] == [
        [0, 3, 4],
        [1, 2, 2, 0],
        [1, 0, 3, 3],
    ]

    collector = radius_collector(radii, 3)
    offer_rows(collector, distances, np.arange(4))
    assert has_overflowed(collector.in_radius)


@pytest.mark.parametrize("kind", DISTANCES)
def test_results_of_any_length_are_sorted_by_distance_and_then_row(kind, rng):
    counts = np.array([0, 1, 24, 25, 0, 127, 128, 129, 5000])
    distances, rows = DISTANCES[kind](rng, counts.sum()), rng.permutation(counts.sum())
    neighbors = Neighbors.from_counts(counts, distances.copy(), rows.copy())
    order = np.lexsort([rows, distances, neighbors.query_index()])
    assert_array_equal(sort_results(neighbors).rows, rows[order])
    assert_array_equal(neighbors.distances, distances[order])
