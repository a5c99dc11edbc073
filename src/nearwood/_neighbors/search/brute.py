"""Brute force with a filter: every row passes through a tile, and only the few that survive are measured."""

import math
from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, per_level_kernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.int_dot import DOTS, Instruction, instruction
from ..._runtime.simd.vector import count_trailing_zeros, int64, load_scalar, stack_array
from ..bits import first_lanes, round_up
from ..metrics.lower_bounds import error_margins, filter_radius, max_bound_sum
from ..metrics.metric import NEGATED_DOT, Metric
from ..metrics.row_matrix import RowMatrix, prefetch_row
from ..metrics.transform import FilterTransform, strided_sample, transform_rows
from ..results.collector import Collector
from ..results.status import DONE, FILTER_TOO_LOOSE, TOO_MANY_TIES, UNANSWERED
from .costs import CANDIDATE_COST, batched_break_even, distance_cost, tile_cost
from .dataset import LOST_TIE, TOO_FAR, SearchDataset, masked_out_lanes, rerank_candidate
from .engine import QUERY_BLOCK_BYTES, Engine, Span
from .inner_product import least_product, normalize_queries, without_centring
from .quantize import quantize, set_product_thresholds, set_thresholds, typical_row
from .tiles import POINTS, QUERIES, difference_tile, quantized_tile

_TYPICAL_SAMPLE_ROWS = 33
# Each panel is fetched from memory once for a block, so even wide queries must come this many at a time.
_MIN_BLOCK_QUERIES, _MAX_BLOCK_QUERIES = 22 * QUERIES, 64 * QUERIES
# Limits start loose, so every query may measure this many rows in vain before its filter is judged.
_FREE_MISSES, _FREE_MISSES_PER_NEIGHBOR = 300, 3
_MAX_RERANK_COST = 3e8  # Nanoseconds of exact distances in one task, after which Ctrl-C must have its chance.


class PackedPoints(Struct):
    """The rows as a tile reads them, in panels of `POINTS`."""

    is_quantized: bool
    dot: Instruction
    transform: FilterTransform
    points: Any  # `QuantizedRows`, or coordinates as (panel, column, point).
    order: np.ndarray  # The row at each position.
    typical_length: float  # Of a row, if they are quantized.


class QueryBlock(Struct):
    """Queries on their way through the panels."""

    points: Any  # Like those of `PackedPoints`, in groups of `QUERIES`.
    margins: np.ndarray  # Each query's `error_margins` for floats, or the pair from `normalize_queries`.
    thresholds: np.ndarray  # Each query's limit, as its tile needs it.
    hits: np.ndarray  # (query, mask of points) pairs, for the last two panels.
    guess_margin: float  # For `_guess_capacity`, in standard deviations. With 0 nothing is guessed.
    max_false_positives: float  # The share of all pairs that may be too far before a finer tile pays.
    max_ties: float  # The share that may tie with the limit before it pays to measure all.
    max_candidates: float  # That one call may measure.


def pack_points(
    transform: FilterTransform, rows: RowMatrix, chosen: np.ndarray, dot: str | None, threads: int
) -> PackedPoints:
    """Codes for the instruction `dot`, or without one, coordinates in the transform's precision.

    The rows are shuffled: in sorted data, every row would be the best so far.
    """
    order = chosen[strided_sample(len(chosen), len(chosen))]
    points: Any
    if dot is None:
        typical_length = 0.0
        points = transform_rows(transform, rows, order, POINTS, threads)
    else:
        typical_length, share = typical_row(transform, rows, order[:_TYPICAL_SAMPLE_ROWS], dot)
        points = quantize(
            transform,
            rows,
            order,
            dot,
            group_size=POINTS,
            are_queries=False,
            min_error_share=share,
            threads=threads,
        )
    return PackedPoints(
        is_quantized=dot is not None,
        dot=instruction(dot),
        transform=transform,
        points=points,
        order=order,
        typical_length=typical_length,
    )


@inline_subkernel
def set_limit(
    packed: PackedPoints, block: QueryBlock, metric: Metric, query: int, max_distance: float
) -> None:
    """From now on, let the tile pass only the rows that may be within `max_distance` of this query."""
    transform = packed.transform
    if packed.is_quantized:
        if transform.term == NEGATED_DOT:
            least = least_product(transform, max_distance, block.margins[query, 0], block.margins[query, 1])
            set_product_thresholds(block.points, query, least, block.thresholds[query])
        else:
            radius = filter_radius(metric, max_distance, (transform.unit * transform.error_factor, 0.0))
            set_thresholds(block.points, query, radius, packed.typical_length, block.thresholds[query])
    else:
        margins = block.margins[query, 0], block.margins[query, 1]
        block.thresholds[query, 0] = max_bound_sum(transform, metric, max_distance, margins)


@inline_subkernel
def _tile(packed: PackedPoints, panel: int, block: QueryBlock, group: int, masks: np.ndarray) -> bool:
    if packed.is_quantized:
        return quantized_tile(packed.dot, packed.points, panel, block.points, group, block.thresholds, masks)
    return difference_tile(
        packed.transform, packed.points, panel, block.points, group, block.thresholds, masks
    )


@inline_subkernel
def _filter_panel(
    packed: PackedPoints, panel: int, n_points: int, block: QueryBlock, n_queries: int, dataset: SearchDataset
) -> int:
    """List the hits of all queries among a panel's first points, and prefetch their rows. Return how many."""
    masks = stack_array(np.int64, QUERIES)
    hits = block.hits[panel % 2]
    first = panel * POINTS
    open_points = first_lanes(n_points)  # Those that are neither padding nor known to be masked out.
    n_hits = prefetched = 0
    for group in range(len(block.thresholds) // QUERIES):
        if not _tile(packed, panel, block, group, masks):
            continue
        wanted = 0
        for member in range(QUERIES):
            wanted |= load_scalar(masks, member)
        wanted &= open_points & ~prefetched
        if len(dataset.mask):
            open_points &= ~masked_out_lanes(dataset, packed.order, first, wanted)
            wanted &= open_points
        for member in range(min(QUERIES, n_queries - group * QUERIES)):
            mask = load_scalar(masks, member) & open_points
            hits[n_hits, 0] = group * QUERIES + member
            hits[n_hits, 1] = mask
            n_hits += mask != 0  # An empty hit is overwritten, which spares a branch.
        prefetched |= wanted
        while wanted:
            prefetch_row(dataset.rows, int64(load_scalar(packed.order, first + count_trailing_zeros(wanted))))
            wanted &= wanted - 1
    return n_hits


@inline_subkernel
def _guess_capacity(k: int, share: float, margin: float) -> int:
    """How many of the k nearest lie in this share of the shuffled rows, at most, for nearly every query.

    Their number is binomial, and this is its mean plus `margin` standard deviations, plus a little for the
    skew at small means. Keeping only so many tightens the limit early. Where the guess was too low, a query
    ends with fewer than k rows, and is searched again without guessing.
    """
    return min(k, int(k * share + margin * np.sqrt(k * share * (1 - share)) + 2.4))


@per_level_kernel
def _filter_and_rerank(
    packed: PackedPoints,
    start: int,
    stop: int,
    block: QueryBlock,
    dataset: SearchDataset,
    queries: RowMatrix,
    collector: Collector,
) -> int:
    """Pass all queries over a span of positions. Return DONE, or why they were given up."""
    n_queries, top_k = queries.n_rows, collector.top_k
    for query in range(n_queries):
        if not packed.is_quantized:
            at = query // QUERIES * QUERIES * queries.n_columns + query % QUERIES
            margins = error_margins(packed.transform, block.points, at, int64(QUERIES))
            block.margins[query, 0], block.margins[query, 1] = margins
        set_limit(packed, block, dataset.metric, query, collector.max_distance[query])

    # The hits of one panel are measured after the next is filtered, by when their rows are in the cache.
    n_waiting = n_candidates = n_too_far = n_ties = 0
    for panel in range(start // POINTS, (stop - 1) // POINTS + 2):
        first = panel * POINTS
        n_hits = 0
        if first < stop:
            n_hits = _filter_panel(packed, panel, min(stop - first, POINTS), block, n_queries, dataset)
        if n_waiting:
            n_seen = first - start
            if block.guess_margin:
                top_k.capacity[0] = _guess_capacity(
                    top_k.k, min(n_seen / (stop - start), 1.0), block.guess_margin
                )
            hits = block.hits[(panel + 1) % 2]
            for hit in range(n_waiting):
                query, mask = hits[hit, 0], hits[hit, 1]
                while mask:
                    row = int64(load_scalar(packed.order, first - POINTS + count_trailing_zeros(mask)))
                    outcome = rerank_candidate(dataset, row, queries, query, collector)
                    n_candidates += 1
                    n_too_far += outcome == TOO_FAR
                    n_ties += outcome == LOST_TIE
                    mask &= mask - 1
                set_limit(packed, block, dataset.metric, query, collector.max_distance[query])
            free_misses = _FREE_MISSES + _FREE_MISSES_PER_NEIGHBOR * top_k.capacity[0]
            if n_too_far > n_queries * (block.max_false_positives * n_seen + free_misses):
                return FILTER_TOO_LOOSE
            if n_ties > n_queries * (block.max_ties * n_seen + free_misses):
                return TOO_MANY_TIES
            if n_candidates > block.max_candidates:
                return UNANSWERED
        n_waiting = n_hits
    return DONE


class FilteredBruteForce(Engine):
    """A first attempt guesses limits, and its tasks are sized as if few rows passed the tile.

    Where either proves wrong it leaves queries UNANSWERED, for a retry that assumes neither.
    """

    span_step = POINTS
    block_step = QUERIES

    def __init__(
        self,
        dataset: SearchDataset,
        packed: PackedPoints,
        dot: str | None,
        max_false_positives: float,
        is_retry: bool,
    ) -> None:
        self.dataset, self.packed, self.dot = dataset, packed, dot
        self.max_false_positives = max_false_positives
        self.guess = not is_retry and not len(dataset.next_duplicate)  # Duplicates are not evenly spread.
        self.n_positions = len(packed.order)
        n_columns = dataset.rows.n_columns
        rerank_cost = CANDIDATE_COST + distance_cost(dataset.metric, n_columns)
        self.pair_cost = tile_cost(n_columns, packed.transform.term, dot) + (rerank_cost if is_retry else 0)
        self.max_candidates = np.inf if is_retry else _MAX_RERANK_COST / rerank_cost
        query_bytes = 4 * n_columns // (DOTS[dot].columns if dot else 1)
        self.max_block_queries = min(
            max(QUERY_BLOCK_BYTES // query_bytes, _MIN_BLOCK_QUERIES), _MAX_BLOCK_QUERIES
        )

    def _pack_queries(self, queries: RowMatrix, k: int) -> QueryBlock:
        transform = self.packed.transform
        everyone = np.arange(queries.n_rows, dtype=np.int32)
        n_padded = round_up(queries.n_rows, QUERIES)  # The padding gets thresholds that nothing passes.
        margins = np.empty((queries.n_rows, 2))
        if transform.term == NEGATED_DOT:
            queries, margins = normalize_queries(transform, queries)
            transform = without_centring(transform)
        points: Any
        if self.dot:
            share = self.packed.points.min_error_share
            points = quantize(
                transform,
                queries,
                everyone,
                self.dot,
                group_size=QUERIES,
                are_queries=True,
                min_error_share=share,
            )
            thresholds = np.full((n_padded, 3), np.nan, np.float32)
        else:
            points = transform_rows(transform, queries, everyone, QUERIES)
            thresholds = np.full((n_padded, 1), -1, points.dtype)
        guess_margin = 2.6 + 0.15 * math.log(k + 1)  # A larger k has more moments at which to guess wrong.
        break_even = batched_break_even(self.dataset.metric, queries.n_columns, queries.n_rows)
        return QueryBlock(
            points=points,
            margins=margins,
            thresholds=thresholds,
            hits=np.empty((2, n_padded + 1, 2), np.int64),
            guess_margin=guess_margin if self.guess and k else 0.0,
            max_false_positives=self.max_false_positives,
            max_ties=break_even * len(self.dataset.members) / self.n_positions,
            max_candidates=self.max_candidates,
        )

    def scan(self, dataset: SearchDataset, queries: RowMatrix, collector: Collector, span: Span) -> None:
        block = self._pack_queries(queries, collector.top_k.k)
        collector.status[:] = _filter_and_rerank(self.packed, *span, block, dataset, queries, collector)
