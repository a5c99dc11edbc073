"""Brute force for tables so short that the exact distances, not the tile, take the time.

`FilteredBruteForce` measures every row that is among the best so far, though most are pushed out again. This
keeps all the dot products of a query and measures the likeliest rows first. Their distances set a limit that
few others pass.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, per_level_kernel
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
from ..bits import round_up
from ..metrics.distance import distance
from ..metrics.row_matrix import RowMatrix, prefetch_row
from ..results.collector import Collector
from ..results.status import FILTER_TOO_LOOSE
from ..results.topk import SORTED, TopK, sorted_kth_distance
from .brute import FilteredBruteForce
from .brute_scan import PackedPoints, QueryBlock, set_limit
from .costs import SCORE_COST, exact_cost
from .dataset import SearchDataset, insert_candidate, masked_out_positions
from .engine import Span
from .tiles import POINTS, QUERIES, dot_products, similarity, similarity_passes

_MAX_K = 40  # Finding the cut takes time quadratic in k.
_MAX_ROWS = 1 << 13  # The scores of a group of queries must stay in the cache.
_BUCKETS_PER_NEIGHBOR = 3  # With so many, few of the k best rows share a bucket.
_CACHED_BYTES = 1 << 18  # Panels that are larger must serve many queries each time that they are fetched.
_MIN_WIDE_COLUMNS = 2048  # Such panels take longer to fetch than the scores of twice the queries.
_BLOCK_CELLS, _MAX_BLOCK_QUERIES = 1 << 17, 2048


def suits_small_table(n_rows: int, n_columns: int, k: int) -> bool:
    """Whether scoring every pair costs less than the candidates that it spares."""
    n_spared = 2 * k + 14
    cost_of_each = 25 + exact_cost(n_columns)
    return 0 < k <= _MAX_K and n_rows <= _MAX_ROWS and n_rows * SCORE_COST < n_spared * cost_of_each


class CandidateBuffers(Struct):
    scores: np.ndarray  # float32 (query, position), for the queries that go through the panels together.
    bucket_best: np.ndarray  # The current query's highest score in each of some buckets of positions.
    hits: np.ndarray  # A panel's number above its mask of points: 0x2_0000_0005 is points 0 and 2 of panel 2.
    rows: np.ndarray  # The rows to measure,
    distances: np.ndarray  # and their distances.
    skipped: np.ndarray  # The positions that are padding, or masked out.


@inline_subkernel
def _store_dot_products(
    packed: PackedPoints, block: QueryBlock, start: int, stop: int, out: np.ndarray
) -> None:
    stride = out.shape[1]
    for panel in range(stride // POINTS):
        for query in range(start, stop, QUERIES):
            last = stop - 1  # It fills up the last tile.
            six = (
                query,
                min(query + 1, last),
                min(query + 2, last),
                min(query + 3, last),
                min(query + 4, last),
                min(query + 5, last),
            )
            a, b, c, d, e, f = dot_products(packed.dot, packed.points, panel, block.points, six)
            at = (query - start) * stride + panel * POINTS
            store(out, at, a)
            store(out, at + stride, b)
            store(out, at + 2 * stride, c)
            store(out, at + 3 * stride, d)
            store(out, at + 4 * stride, e)
            store(out, at + 5 * stride, f)


@inline_subkernel
def _to_similarities(packed: PackedPoints, block: QueryBlock, query: int, scores: np.ndarray) -> None:
    """Turn a query's dot products into its `similarity` to each point, in place."""
    for panel in range(len(scores) // POINTS):
        dots = load(scores, panel * POINTS, POINTS)
        store(scores, panel * POINTS, similarity(dots, packed.points, panel, block.thresholds, query))


@inline_subkernel
def _cut_for_top_k(scores: np.ndarray, bucket_best: np.ndarray, k: int) -> Any:
    """A score that at least k reach, and seldom many more: the k-th highest of the buckets' best."""
    n_buckets = len(bucket_best)
    cut = np.float32(-np.inf)
    for bucket in range(0, n_buckets, POINTS):
        best = splat(cut, POINTS)
        for at in range(bucket, len(scores), n_buckets):
            best = maximum(load(scores, at, POINTS), best)
        store(bucket_best, bucket, best)
    for bucket in range(0, n_buckets, POINTS):
        best = load(bucket_best, bucket, POINTS)
        n_as_high = splat(np.int32(0), POINTS)
        for other in range(n_buckets):
            n_as_high += where(best <= load_scalar(bucket_best, other), np.int32(1), np.int32(0))
        cut = maximum(reduce_max(where(n_as_high >= k, best, -np.inf)), cut)
    return cut


@inline_subkernel
def _add_hit(buffers: CandidateBuffers, n_hits: int, panel: int, passed: Any) -> int:
    """List a panel if any of its points passed, without a branch. Return the new number of hits."""
    mask = movemask(passed)
    store(buffers.hits, n_hits, (panel << 32) | mask)
    return n_hits + (mask != 0)


@inline_subkernel
def _rows_of_hits(packed: PackedPoints, buffers: CandidateBuffers, n_hits: int, rows: RowMatrix) -> int:
    """List and prefetch them. Return how many there are."""
    count = 0
    for hit in buffers.hits[:n_hits]:
        first = (hit >> 32) * POINTS
        mask = hit & 0xFFFF_FFFF
        while mask and first + count_trailing_zeros(mask) < len(packed.order):
            row = int64(load_scalar(packed.order, first + count_trailing_zeros(mask)))
            store(buffers.rows, count, row)
            prefetch_row(rows, row)
            count += 1
            mask &= mask - 1
    return count


@per_level_kernel
def _search(
    packed: PackedPoints,
    block: QueryBlock,
    buffers: CandidateBuffers,
    dataset: SearchDataset,
    queries: RowMatrix,
    top_k: TopK,
) -> int:
    """Answer queries until the tile has let too much through. Return how many."""
    together = len(buffers.scores)
    n_panels = buffers.scores.shape[1] // POINTS
    allowed_per_query = block.max_false_positives * len(packed.order) + 4 * top_k.k + 16
    n_measured = 0
    for query in range(queries.n_rows):
        if n_measured > (query + 4) * allowed_per_query:  # The 4 keeps one hard query from deciding.
            return query
        if query % together == 0:
            _store_dot_products(packed, block, query, min(query + together, queries.n_rows), buffers.scores)
        scores = buffers.scores[query % together]
        size = int64(0)
        cut = np.float32(0)
        for is_second_pass in range(2):  # The likeliest rows, then the others that may be within the limit.
            set_limit(packed, block, dataset.metric, query, sorted_kth_distance(top_k, query, size))
            n_hits = int64(0)
            if is_second_pass:
                for panel in range(n_panels):
                    some = load(scores, panel * POINTS, POINTS)
                    passed = similarity_passes(some, packed.points, panel, block.thresholds, query)
                    n_hits = _add_hit(buffers, n_hits, panel, passed & (some < cut))
            else:
                _to_similarities(packed, block, query, scores)
                for position in buffers.skipped:
                    store(scores, position, -np.inf)
                cut = _cut_for_top_k(scores, buffers.bucket_best, top_k.k)
                for panel in range(n_panels):
                    n_hits = _add_hit(buffers, n_hits, panel, load(scores, panel * POINTS, POINTS) >= cut)
            count = _rows_of_hits(packed, buffers, n_hits, dataset.rows)
            for at in range(count):  # In a loop of their own, the CPU works on several distances at once.
                row = load_scalar(buffers.rows, at)
                store(buffers.distances, at, distance(dataset.metric, dataset.rows, row, queries, query))
            for at in range(count):
                row, exact = load_scalar(buffers.rows, at), load_scalar(buffers.distances, at)
                size = insert_candidate(dataset, row, exact, top_k, query, size)
            n_measured += count
        if size == top_k.k:
            top_k.heap_sizes[query] = SORTED
    return queries.n_rows


class SmallTableBruteForce(FilteredBruteForce):
    """Only for top-k, and only with quantized points."""

    can_split_rows = False

    def __init__(
        self, dataset: SearchDataset, packed: PackedPoints, dot: str | None, max_false_positives: float
    ) -> None:
        super().__init__(dataset, packed, dot, max_false_positives, is_retry=False)
        self.padding = np.arange(self.n_positions, round_up(self.n_positions, POINTS))
        self.together = QUERIES * (1 if packed.points.words.nbytes <= _CACHED_BYTES else 8)
        if dataset.rows.n_columns >= _MIN_WIDE_COLUMNS:
            self.together *= 2
        in_cache = _BLOCK_CELLS // dataset.rows.n_columns
        self.max_block_queries = min(max(in_cache, 2 * self.together), _MAX_BLOCK_QUERIES)

    def scan(self, dataset: SearchDataset, queries: RowMatrix, collector: Collector, span: Span) -> None:
        top_k = collector.top_k
        n_panels = len(self.packed.points.words)
        skipped = self.padding
        if len(dataset.mask):
            skipped = np.concatenate([masked_out_positions(dataset, self.packed.order), skipped])
        buffers = CandidateBuffers(
            scores=np.empty((self.together, n_panels * POINTS), np.float32),
            bucket_best=np.empty(round_up(_BUCKETS_PER_NEIGHBOR * top_k.k, POINTS), np.float32),
            hits=np.empty(n_panels, np.int64),
            rows=np.empty(self.n_positions, np.int64),
            distances=np.empty(self.n_positions),
            skipped=skipped,
        )
        n_answered = _search(self.packed, self._pack_queries(queries), buffers, dataset, queries, top_k)
        collector.status[n_answered:] = FILTER_TOO_LOOSE
