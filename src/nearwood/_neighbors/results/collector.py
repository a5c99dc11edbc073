"""What a search hands its rows to.

A search reads a query's `max_distance`, skips whatever is provably farther, and calls `collect` for the rest.
It need not know which kind of result is wanted: a radius is a fixed `max_distance`, and top-k one that falls
as better rows arrive. The kind is chosen at run time, so that each search is compiled once for both.
"""

import numpy as np

from ..._runtime import subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import load_scalar, store
from .radius import RadiusResults, append_pair, new_radius_results
from .sorting import is_after
from .topk import TopK, heap_push, heap_worst, new_top_k

_ANY_ROW = np.iinfo(np.int64).max
PADDING_ROW = _ANY_ROW - 1
_NO_TOP_K = new_top_k(0, 0)
_NO_RADIUS_RESULTS = new_radius_results(0, 0)


class Collector(Struct):
    """A query holds every row offered so far that is not after (max_distance, max_row) in the order."""

    by_radius: int  # Which of the next two is in use. The other is empty.
    top_k: TopK
    in_radius: RadiusResults
    max_distance: np.ndarray
    max_row: np.ndarray
    status: np.ndarray  # See `status.py`.


def top_k_collector(n_queries: int, k: int) -> Collector:
    return _collector(n_queries, np.inf, new_top_k(n_queries, k), _NO_RADIUS_RESULTS)


def radius_collector(radii: np.ndarray, max_pairs: int) -> Collector:
    return _collector(len(radii), radii, _NO_TOP_K, new_radius_results(len(radii), max_pairs))


def _collector(n_queries: int, limit: float | np.ndarray, top_k: TopK, in_radius: RadiusResults) -> Collector:
    max_distance = np.empty(n_queries)
    max_distance[:] = limit  # For one query this takes a third of the time of `np.full`.
    max_row = np.empty(n_queries, np.int64)
    max_row.fill(_ANY_ROW)
    return Collector(
        by_radius=int(top_k is _NO_TOP_K),
        top_k=top_k,
        in_radius=in_radius,
        max_distance=max_distance,
        max_row=max_row,
        status=np.zeros(n_queries, np.int8),
    )


def pad_top_k(collector: Collector) -> None:
    """Fill up the heaps of queries that kept every row they were offered, and still have fewer than k."""
    top_k = collector.top_k
    was_never_full = collector.max_row == _ANY_ROW
    is_empty = was_never_full[:, None] & (np.arange(top_k.k) >= top_k.heap_sizes[:, None])
    top_k.distances[is_empty] = np.inf
    top_k.rows[is_empty] = PADDING_ROW
    top_k.heap_sizes[was_never_full] = top_k.k


@subkernel
def collect(collector: Collector, query: int, distance: float, row: int) -> bool:
    """Offer a row at its exact distance. Return whether it was kept, for now."""
    if is_after(
        distance, row, load_scalar(collector.max_distance, query), load_scalar(collector.max_row, query)
    ):
        return False
    if collector.by_radius:
        has_room = append_pair(collector.in_radius, query, distance, row)
        if not has_room:  # The list will be thrown away. This limit ends the search soon.
            store(collector.max_distance, query, -np.inf)
        return has_room
    if heap_push(collector.top_k, query, distance, row):
        worst_distance, worst_row = heap_worst(collector.top_k, query)
        store(collector.max_distance, query, worst_distance)
        store(collector.max_row, query, worst_row)
    return True
