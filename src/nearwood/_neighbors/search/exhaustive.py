"""Searches that measure every pair, and so have nothing to build."""

import numpy as np

from ..._runtime import inline_subkernel, kernel
from ..._runtime.simd.vector import count_trailing_zeros, load_scalar, minimum, movemask, stack_array, store
from ..metrics.distance import ABREAST, RISING_CODES, SQUARES, UNIT_SQUARES, Metric, finished, fold_abreast
from ..metrics.lower_bounds import aligned
from ..metrics.row_matrix import LANES, Rows, cell, cells, prefetch_row
from ..results.topk import Found, close, consider, listed, new_found, offer
from .engine import QUERY_BYTES, Engine, Span

_LINED_UP_CELLS = 2048
_FEWEST_PAIRS = 1 << 15  # Smaller searches are spared the set-up, and a compilation.


def direct_cost(width: int) -> float:
    """Nanoseconds for one exact distance."""
    return 8 + 0.15 * width + 0.5 * (width % LANES)


def abreast_cost(metric: Metric, width: int, n_queries: int) -> float:
    """The same with rows abreast, which are lined up once for all queries. Infinity if they cannot be."""
    if metric.code not in RISING_CODES:
        return np.inf
    return 0.8 + width * ((0.11 if metric.term == SQUARES else 0.15) + 0.5 / n_queries)


def abreast_share(metric: Metric, width: int, n_queries: int) -> float:
    """The share of all pairs that cost as much to measure one at a time as all do abreast."""
    return abreast_cost(metric, width, n_queries) / (8 + direct_cost(width))


@kernel
def _scan_singly(metric: Metric, rows: Rows, start: int, stop: int, queries: Rows, found: Found) -> None:
    for row in range(start, stop):
        for query in range(queries.count):
            consider(metric, rows, row, queries, query, found, found.k)
    for query in range(queries.count):
        close(found, query)


@inline_subkernel
def _line_up(rows: Rows, first: int, last: int, points: np.ndarray) -> None:
    """Write some rows as (group, column, row of the group), and send for as many that follow."""
    some, whole = stack_array(np.float64, LANES), rows.width & -LANES
    for place in range(last - first):
        prefetch_row(rows, last + place)
        source, target = (first + place) * rows.width, (place & -ABREAST) * rows.width + place % ABREAST
        for column in range(0, whole, LANES):
            store(some, 0, cells(rows, source + column))
            for lane in range(LANES):
                store(points, target + (column + lane) * ABREAST, load_scalar(some, lane))
        for column in range(whole, rows.width):
            store(points, target + column * ABREAST, cell(rows, source + column))


@kernel
def _scan_abreast(
    metric: Metric,
    rows: Rows,
    start: int,
    stop: int,
    queries: Rows,
    points: np.ndarray,
    refused: np.ndarray,
    found: Found,
) -> None:
    """`refused` is the least sum that each query has turned down, or NaN: no later row can win with it."""
    sums, is_plain = stack_array(np.float64, ABREAST), metric.term == SQUARES
    for factor in metric.factors:
        is_plain &= factor == 1
    for first in range(start, stop, len(points) * ABREAST):
        last = min(first + len(points) * ABREAST, stop)
        _line_up(rows, first, last, points)
        for query in range(queries.count):
            for group in range((last - first + ABREAST - 1) // ABREAST):
                if is_plain:  # Constants give the common cases loops of their own. This one has no factors.
                    lanes = fold_abreast(UNIT_SQUARES, metric, points, group, queries, query)
                elif metric.term == SQUARES:
                    lanes = fold_abreast(SQUARES, metric, points, group, queries, query)
                else:
                    lanes = fold_abreast(metric.term, metric, points, group, queries, query)
                leader = first + group * ABREAST
                mask = (
                    ~movemask(lanes >= load_scalar(refused, query)) & (1 << min(last - leader, ABREAST)) - 1
                )
                store(sums, 0, lanes)
                while mask:
                    row, summed = (
                        leader + count_trailing_zeros(mask),
                        load_scalar(sums, count_trailing_zeros(mask)),
                    )
                    exact = finished(summed, metric, rows, row, queries, query)
                    if not offer(found, query, exact, row, found.k) and 1e-280 < summed < 1e280:
                        store(refused, query, minimum(load_scalar(refused, query), summed))
                    mask &= mask - 1
    for query in range(queries.count):
        close(found, query)


class Direct(Engine):
    """Suits small tables, a handful of queries, and queries for which no filter can rule much out."""

    def __init__(self, metric: Metric, rows: Rows) -> None:
        self.metric, self.rows, self.count = metric, rows, rows.count
        self.pair_cost = direct_cost(rows.width)
        self.most_queries = min(max(QUERY_BYTES // (8 * rows.width), 16), 256)

    def cost(self, n_queries: int) -> float:
        """Nanoseconds for each pair."""
        return min(self.pair_cost, abreast_cost(self.metric, self.rows.width, n_queries))

    def scan(self, queries: Rows, found: Found, span: Span) -> None:
        if queries.count * self.count < _FEWEST_PAIRS or self.cost(queries.count) == self.pair_cost:
            _scan_singly(self.metric, self.rows, *span, queries, found)
        else:
            groups = max(_LINED_UP_CELLS // (ABREAST * queries.width), 1)
            points = aligned((groups, queries.width, ABREAST), np.float64)
            _scan_abreast(
                self.metric, self.rows, *span, queries, points, np.full(queries.count, np.nan), found
            )


class FullSort(Direct):
    """Sorts all rows, which beats a heap where a good share of them are wanted."""

    span_step = 0

    def __init__(self, metric: Metric, rows: Rows) -> None:
        super().__init__(metric, rows)
        self.most_queries = min(self.most_queries, 2**16 // rows.count + 1)

    def scan(self, queries: Rows, found: Found, span: Span) -> None:
        everything = new_found(queries.count, 0, pairs=queries.count * self.count)
        super().scan(queries, everything, span)
        for kept, part in zip((found.distances, found.rows), listed(everything)[1:], strict=True):
            kept.reshape(-1, found.k)[:] = part.reshape(-1, self.count)[:, : found.k]
