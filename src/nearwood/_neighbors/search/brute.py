"""Brute force with a filter: every row passes through a tile, and only the few that survive are measured."""

from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, parallel_map
from ..._runtime.simd.int_dot import DOTS, instruction
from ..bits import ceil_div
from ..metrics.metric import NEGATED_DOT
from ..metrics.row_matrix import RowMatrix
from ..metrics.transform import FilterTransform, strided_sample, transform_rows
from ..results.collector import Collector
from .brute_scan import PackedPoints, QueryBlock, filter_and_rerank, new_scan
from .costs import CANDIDATE_COST, batched_break_even, distance_cost, tile_cost
from .dataset import SearchDataset
from .engine import QUERY_BLOCK_BYTES, Engine, Span
from .guesses import NO_SAMPLES, guess_margin, samples_for_guess
from .inner_product import normalize_queries, without_centring
from .quantize import N_THRESHOLDS, NO_CODES, quantize_points, quantize_queries
from .tiles import POINTS, QUERIES

# Each panel is fetched from memory once for a block, so even wide queries must come this many at a time.
_MIN_BLOCK_QUERIES, _MAX_BLOCK_QUERIES = 22 * QUERIES, 64 * QUERIES
_MAX_RERANK_COST = 3e8  # Nanoseconds of exact distances in one task, after which Ctrl-C must have its chance.
_SHUFFLED_PER_TASK = 1 << 16
_NO_THRESHOLDS = np.empty((0, 0), np.float32)


def shuffled(chosen: np.ndarray, threads: int) -> np.ndarray:
    """The usual order of the points. In sorted data, every row would be the best so far."""
    order = np.empty_like(chosen)

    def fill(span: Span) -> None:
        chosen.take(strided_sample(len(chosen), span[1], span[0]), out=order[slice(*span)], mode="clip")

    parallel_map(fill, chunk_ranges(len(chosen), _SHUFFLED_PER_TASK), threads)
    return order


def pack_points(
    transform: FilterTransform, rows: RowMatrix, order: np.ndarray, dot: str | None, threads: int
) -> PackedPoints:
    """Codes for the instruction `dot`, or without one, coordinates in the transform's precision."""
    points: Any
    if dot is None:
        points = transform_rows(transform, rows, order, POINTS, threads)
    else:
        points = quantize_points(transform, rows, order, dot, POINTS, threads)
    return PackedPoints(
        is_quantized=dot is not None,
        dot=instruction(dot),
        transform=transform,
        points=points,
        order=order,
        screen=NO_CODES,
    )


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
        self.panels = np.arange(ceil_div(self.n_positions, POINTS), dtype=np.int32)
        n_columns = dataset.rows.n_columns
        rerank_cost = CANDIDATE_COST + distance_cost(dataset.metric, n_columns)
        self.pair_cost = tile_cost(n_columns, packed.transform.term, dot) + (rerank_cost if is_retry else 0)
        self.max_candidates = np.inf if is_retry else _MAX_RERANK_COST / rerank_cost
        query_bytes = 4 * n_columns // (DOTS[dot].columns if dot else 1)
        self.max_block_queries = min(
            max(QUERY_BLOCK_BYTES // query_bytes, _MIN_BLOCK_QUERIES), _MAX_BLOCK_QUERIES
        )

    def _new_block(self, points: Any, margins: np.ndarray, thresholds: np.ndarray) -> QueryBlock:
        dataset = self.dataset
        break_even = batched_break_even(dataset.metric, dataset.rows.n_columns, len(margins))
        return QueryBlock(
            points=points,
            margins=margins,
            thresholds=thresholds,
            screen=NO_CODES,
            screen_thresholds=_NO_THRESHOLDS,
            max_false_positives=self.max_false_positives,
            max_ties=break_even * len(dataset.members) / self.n_positions,
            max_candidates=self.max_candidates,
        )

    def _pack_queries(self, queries: RowMatrix) -> QueryBlock:
        transform = self.packed.transform
        everyone = np.arange(queries.n_rows, dtype=np.int32)
        margins = np.empty((queries.n_rows, 2))
        if transform.term == NEGATED_DOT:
            queries, margins = normalize_queries(transform, queries)
            transform = without_centring(transform)
        if self.dot:
            codes = quantize_queries(transform, queries, everyone, self.dot, self.packed.points)
            return self._new_block(codes, margins, np.empty((N_THRESHOLDS, queries.n_rows), np.float32))
        points = transform_rows(transform, queries, everyone)
        return self._new_block(points, margins, np.empty((1, queries.n_rows), points.dtype))

    def _panels_of(self, span: Span) -> np.ndarray:
        return self.panels[span[0] // POINTS : ceil_div(span[1], POINTS)]

    def scan(self, dataset: SearchDataset, queries: RowMatrix, collector: Collector, span: Span) -> None:
        k, panels = collector.top_k.k, self._panels_of(span)
        if self.guess and k:
            samples = NO_SAMPLES if len(dataset.mask) else samples_for_guess(panels, len(panels), k)
            scan = new_scan(panels, queries.n_rows, guess_margin=guess_margin(k), samples=samples)
        else:
            scan = new_scan(panels, queries.n_rows)
        block = self._pack_queries(queries)
        collector.status[:] = filter_and_rerank(self.packed, block, scan, dataset, queries, collector)
