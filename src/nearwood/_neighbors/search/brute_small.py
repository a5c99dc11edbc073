"""The search by codes for tables so short that exact distances, not the tile, take the time.

A screen measures every row that is among the best so far. This keeps all the dot products of a query, and
measures the likeliest rows first. Their distances set a limit that few others pass.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, kernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import (
    count_trailing_zeros,
    int64,
    load,
    load_scalar,
    maximum,
    movemask,
    reduce_max,
    splat,
    store,
    where,
)
from ..metrics.distance import Metric, distance
from ..metrics.row_matrix import Rows, prefetch_row
from ..results.topk import BLURRED, STATUS, Found, keep_in_order
from .brute import Block, Panels, Screen, set_test
from .engine import Span
from .exhaustive import direct_cost
from .tiles import POINTS, QUERIES, closeness, code_dots, is_close

_LARGEST_K, _MOST_ROWS = 40, 1 << 13
_CACHED_BYTES = 1 << 18
RANKING_COST = 0.2  # Nanoseconds for each pair, beyond the tile.


def ranking_pays(n_rows: int, width: int, k: int) -> bool:
    spared = (2 * k + 14) * (25 + direct_cost(width))
    return 0 < k <= _LARGEST_K and n_rows <= _MOST_ROWS and n_rows * RANKING_COST < spared


class Ranks(Struct):
    dots: np.ndarray  # float32 (query, position), for as many queries as go through the panels together.
    tops: np.ndarray  # The current query's highest score in each of a few times k buckets.
    hits: np.ndarray  # A panel above its mask.
    rows: np.ndarray  # The rows to measure,
    distances: np.ndarray  # and their distances.


@inline_subkernel
def _fill_dots(panels: Panels, block: Block, first: int, last: int, dots: np.ndarray) -> None:
    stride = dots.shape[1]
    for panel in range(stride // POINTS):
        for query in range(first, last, QUERIES):
            a, b, c, d, e, f = code_dots(panels.dot, panels.points, panel, block.points, query // QUERIES)
            at = (query - first) * stride + panel * POINTS
            store(dots, at, a)
            store(dots, at + stride, b)
            store(dots, at + 2 * stride, c)
            store(dots, at + 3 * stride, d)
            store(dots, at + 4 * stride, e)
            store(dots, at + 5 * stride, f)


@inline_subkernel
def _score(panels: Panels, block: Block, query: int, scores: np.ndarray, tops: np.ndarray, k: int) -> Any:
    """Turn dot products into scores of `closeness`. Return one that k of them reach, and seldom many more."""
    best = np.float32(-np.inf)
    for panel in range(len(scores) // POINTS):
        dots = load(scores, panel * POINTS, POINTS)
        store(scores, panel * POINTS, closeness(dots, panels.points, panel, block.tests, query))
    for at in range(len(panels.order), len(scores)):
        store(scores, at, best)
    for bucket in range(0, len(tops), POINTS):
        top = splat(best, POINTS)
        for at in range(bucket, len(scores), len(tops)):
            top = maximum(load(scores, at, POINTS), top)
        store(tops, bucket, top)
    for bucket in range(0, len(tops), POINTS):
        top, as_high = load(tops, bucket, POINTS), splat(np.int32(0), POINTS)
        for at in range(len(tops)):
            as_high += where(top <= load_scalar(tops, at), np.int32(1), np.int32(0))
        best = maximum(reduce_max(where(as_high >= k, top, -np.inf)), best)
    return best


@inline_subkernel
def _note(ranks: Ranks, n_hits: int, panel: int, passed: Any) -> int:
    """Add a panel to the hits if any of it passed, without a branch."""
    store(ranks.hits, n_hits, panel << 32 | movemask(passed))
    return n_hits + (movemask(passed) != 0)


@inline_subkernel
def _list_rows(panels: Panels, ranks: Ranks, n_hits: int, rows: Rows) -> int:
    count = 0
    for hit in ranks.hits[:n_hits]:
        first, mask = (hit >> 32) * POINTS, hit & 0xFFFFFFFF
        while mask and first + count_trailing_zeros(mask) < len(panels.order):
            store(ranks.rows, count, load_scalar(panels.order, first + count_trailing_zeros(mask)))
            prefetch_row(rows, load_scalar(ranks.rows, count))
            count, mask = count + 1, mask & mask - 1
    return count


@kernel
def _rank(
    panels: Panels, block: Block, ranks: Ranks, metric: Metric, rows: Rows, queries: Rows, found: Found
) -> int:
    """Answer queries until the tile has let too much through. Return how many."""
    together, k, measured = len(ranks.dots), found.k, 0
    for query in range(queries.count):
        if measured > (query + 4) * (block.patience * len(panels.order) + 4 * k + 16):
            return query
        if query % together == 0:
            _fill_dots(panels, block, query, min(query + together, queries.count), ranks.dots)
        scores, size, cut = ranks.dots[query % together], int64(0), np.float32(0)
        for is_second in range(2):  # The likeliest rows, then the others that may be within the limit.
            limit = load_scalar(found.distances, query * k + k - 1) if size == k else np.inf
            set_test(panels, block, metric, query, limit)
            n_hits = int64(0)
            if is_second:
                for panel in range(len(scores) // POINTS):
                    some = load(scores, panel * POINTS, POINTS)
                    close = is_close(some, panels.points, panel, block.tests, query)
                    n_hits = _note(ranks, n_hits, panel, close & (some < cut))
            else:
                cut = _score(panels, block, query, scores, ranks.tops, k)
                for panel in range(len(scores) // POINTS):
                    n_hits = _note(ranks, n_hits, panel, load(scores, panel * POINTS, POINTS) >= cut)
            count = _list_rows(panels, ranks, n_hits, rows)
            for at in range(count):  # In a loop of their own, the distances overlap.
                store(
                    ranks.distances, at, distance(metric, rows, load_scalar(ranks.rows, at), queries, query)
                )
            for at in range(count):
                exact, row = load_scalar(ranks.distances, at), load_scalar(ranks.rows, at)
                size = keep_in_order(found, query, size, exact, rows, row)
            measured += count
    return queries.count


class Ranked(Screen):
    def __init__(self, metric: Metric, rows: Rows, panels: Panels, tile: str | None, patience: float) -> None:
        super().__init__(metric, rows, panels, tile, False, patience)
        self.span_step = 0
        # Panels that do not stay in the cache must serve many queries each time they are fetched.
        self.together = QUERIES * (1 if panels.points.words.nbytes <= _CACHED_BYTES else 8)
        self.most_queries = min(max(2**17 // rows.width, 2 * self.together), 2048)

    def scan(self, queries: Rows, found: Found, span: Span) -> None:
        n_panels = len(self.panels.points.words)
        ranks = Ranks(
            dots=np.empty((self.together, n_panels * POINTS), np.float32),
            tops=np.empty(-(-3 * found.k // POINTS) * POINTS, np.float32),
            hits=np.empty(n_panels, np.int64),
            rows=np.empty(self.count, np.int64),
            distances=np.empty(self.count),
        )
        done = _rank(
            self.panels, self._block(queries, found.k), ranks, self.metric, self.rows, queries, found
        )
        found.counters[done:, STATUS] = BLURRED
