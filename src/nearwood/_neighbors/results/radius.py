"""Keeping all rows within a radius: one list of (query, row) pairs, grouped by query at the end."""

import numpy as np

from ..._runtime import inline_subkernel, kernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import int64, load_scalar, store
from .neighbors import Neighbors
from .sorting import post_increment, put, sort_results


class RadiusResults(Struct):
    query_index: np.ndarray  # uint16, as a block has at most a few thousand queries.
    distances: np.ndarray
    rows: np.ndarray
    counts: np.ndarray  # The pairs of each query.
    length: np.ndarray  # One item: the pairs that were offered, which are too many if they outnumber `rows`.


def new_radius_results(n_queries: int, max_pairs: int) -> RadiusResults:
    """A generous `max_pairs` is cheap, as pages that are never written to take no memory."""
    return RadiusResults(
        query_index=np.empty(max_pairs, np.uint16),
        distances=np.empty(max_pairs),
        rows=np.empty(max_pairs, np.int64),
        counts=np.zeros(n_queries, np.int64),
        length=np.zeros(1, np.int64),
    )


@inline_subkernel
def append_pair(results: RadiusResults, query: int, distance: float, row: int) -> bool:
    """Return whether there was room."""
    at = post_increment(results.length, 0)
    if at >= len(results.rows):
        return False
    store(results.query_index, at, query)
    put(results.distances, results.rows, at, distance, row)
    post_increment(results.counts, query)
    return True


@kernel
def _group_by_query(
    results: RadiusResults, places: np.ndarray, distances: np.ndarray, rows: np.ndarray
) -> None:
    for at in range(len(rows)):
        place = post_increment(places, int64(load_scalar(results.query_index, at)))
        put(distances, rows, place, load_scalar(results.distances, at), load_scalar(results.rows, at))


def has_overflowed(results: RadiusResults) -> bool:
    return bool(results.length[0] > len(results.rows))


def finalize_radius(results: RadiusResults) -> Neighbors:
    """Each query's pairs in order, from a list that has not overflowed."""
    n_pairs = results.length[0]
    neighbors = Neighbors.from_counts(results.counts, np.empty(n_pairs), np.empty(n_pairs, np.int64))
    _group_by_query(results, neighbors.starts.copy(), neighbors.distances, neighbors.rows)
    return sort_results(neighbors)
