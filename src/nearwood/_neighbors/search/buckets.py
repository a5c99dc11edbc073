"""Sorting rows into buckets, by making the cuts of a small k-d tree again, on all threads.

The top of a large tree is made this way, and queries are brought together with those near them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._runtime import chunk_ranges, kernel, parallel_map
from ..._runtime.simd.vector import load_scalar, store
from ..bits import ceil_div
from .kdtree_nodes import partition

_MIN_TASK_ROWS = 1 << 12
_TASK_CELLS = 1 << 18  # So many stay in the cache,
_MIN_ROWS_PER_BUCKET = 16  # but each cut in each task has a fixed cost too.
_MIN_THREADED_ROWS = 1 << 18  # Fewer are moved to their places sooner than a thread wakes.


class BucketCuts(NamedTuple):
    """Each of the `CUT`s splits the bucket `start`, and makes its upper part the bucket `middle`."""

    cuts: np.ndarray
    n_columns: int


def bucket_cuts(cuts: np.ndarray, n_columns: int) -> BucketCuts:
    """From the cuts that made a tree. Its leaves become the buckets, in the order of their positions."""
    leaf_starts = np.sort(cuts["middle"])
    for field in "start", "middle":
        cuts[field] = leaf_starts.searchsorted(cuts[field], "right")
    return BucketCuts(cuts.copy(), n_columns)


@kernel
def _repeat_cuts(
    cuts: np.ndarray, points: np.ndarray, order: np.ndarray, scratch: np.ndarray, ranges: np.ndarray
) -> None:
    """Sort `order` by bucket, and write where each bucket starts and stops in it."""
    starts, stops = ranges[0], ranges[1]
    starts[0], stops[0] = 0, len(order)
    for cut in cuts:
        start, stop = starts[cut.start], stops[cut.start]
        middle = partition(points, order, scratch, start, stop, cut.column, cut.value)
        stops[cut.start] = starts[cut.middle] = middle
        stops[cut.middle] = stop


@kernel
def _place_buckets(
    order: np.ndarray, first: int, ranges: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    for bucket in range(len(places)):
        start, place = ranges[0, bucket], places[bucket]
        for at in range(ranges[1, bucket] - start):
            store(out, place + at, first + load_scalar(order, start + at))


def sort_into_buckets(
    top: BucketCuts, n_points: int, points_of: Callable[[int, int], np.ndarray], threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the points in the order of their buckets, and the edges of the buckets among them.

    Each task calls `points_of(start, stop)` for the coordinates of its own range.
    """
    n_buckets = len(top.cuts) + 1
    max_task_rows = max(_TASK_CELLS // top.n_columns, _MIN_ROWS_PER_BUCKET * n_buckets)
    n_tasks = threads * ceil_div(n_points, max_task_rows * threads)
    spans = chunk_ranges(n_points, max(ceil_div(n_points, n_tasks), min(_MIN_TASK_ROWS, max_task_rows)))
    ranges = np.empty((len(spans), 2, n_buckets), np.int64)

    def sort_span(task: int) -> np.ndarray:
        start, stop = spans[task]
        order = np.arange(stop - start, dtype=np.int32)
        _repeat_cuts(top.cuts, points_of(start, stop), order, np.empty_like(order), ranges[task])
        return order

    orders = parallel_map(sort_span, range(len(spans)), threads)
    counts = ranges[:, 1] - ranges[:, 0]
    totals = counts.cumsum(axis=0)
    edges = np.zeros(n_buckets + 1, np.int64)
    totals[-1].cumsum(out=edges[1:])
    places = edges[:-1] + totals - counts
    out = np.empty(n_points, np.int32)
    parallel_map(
        lambda task: _place_buckets(orders[task], spans[task][0], ranges[task], places[task], out),
        range(len(spans)),
        threads if n_points >= _MIN_THREADED_ROWS else 1,
    )
    return out, edges
