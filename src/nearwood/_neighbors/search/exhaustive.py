"""Searches that measure every pair exactly, and so have nothing to build."""

import numpy as np

from ..._runtime import inline_subkernel, kernel, per_level_kernel
from ..._runtime.aligned import aligned_zeros
from ..._runtime.simd.vector import (
    count_trailing_zeros,
    int64,
    load_scalar,
    minimum,
    movemask,
    stack_array,
    store,
)
from ..bits import first_lanes
from ..metrics.distance import BATCH, finalize_distance, sum_terms_batched
from ..metrics.metric import SQUARES, UNIT_SQUARES
from ..metrics.row_matrix import LANES, RowMatrix, load_cell, load_cells, prefetch_row
from ..metrics.transform import PREFETCH_AHEAD
from ..results.collector import Collector, collect, radius_collector
from ..results.radius import finalize_radius
from ..results.topk import SORTED
from .costs import batched_cost, distance_cost
from .dataset import SearchDataset, is_allowed, rerank_candidate
from .engine import QUERY_BLOCK_BYTES, Engine, Span

_TRANSPOSED_CELLS = 2048  # 16 kB, which stay in the first-level cache while all queries pass.
_MIN_BATCHED_PAIRS = 1 << 15  # Smaller searches are spared the set-up, and a compilation.
_MAX_SORTED_PAIRS = 1 << 16  # In one task of a full sort.
# Well inside this range a distance depends on its sum alone, as nothing is rescaled.
_MIN_PLAIN_SUM, _MAX_PLAIN_SUM = 1e-280, 1e280


@inline_subkernel
def _row_at(dataset: SearchDataset, position: int) -> int:
    """Past the end, this is the last member."""
    return int64(load_scalar(dataset.members, min(position, len(dataset.members) - 1)))


@kernel
def _scan_pairs(
    dataset: SearchDataset, start: int, stop: int, queries: RowMatrix, collector: Collector
) -> None:
    has_gaps = not dataset.rows.is_sparse and len(dataset.members) < dataset.rows.n_rows
    for position in range(start, stop):
        if has_gaps:  # The CPU cannot guess which row comes next.
            prefetch_row(dataset.rows, _row_at(dataset, position + PREFETCH_AHEAD))
        row = int64(load_scalar(dataset.members, position))
        for query in range(queries.n_rows):
            rerank_candidate(dataset, row, queries, query, collector)


@inline_subkernel
def _transpose(dataset: SearchDataset, start: int, stop: int, batches: np.ndarray) -> None:
    """Write some members as (batch, column, row of the batch), and prefetch as many that follow."""
    rows = dataset.rows
    n_columns = rows.n_columns
    in_vectors = n_columns & -LANES
    cells = stack_array(np.float64, LANES)
    for place in range(stop - start):
        prefetch_row(rows, _row_at(dataset, stop + place))
        source = _row_at(dataset, start + place) * n_columns
        member = place % BATCH
        target = (place - member) * n_columns + member
        for column in range(0, in_vectors, LANES):
            store(cells, 0, load_cells(rows, source + column))
            for lane in range(LANES):
                store(batches, target + (column + lane) * BATCH, load_scalar(cells, lane))
        for column in range(in_vectors, n_columns):
            store(batches, target + column * BATCH, load_cell(rows, source + column))


@per_level_kernel
def _scan_batches(
    dataset: SearchDataset,
    start: int,
    stop: int,
    queries: RowMatrix,
    collector: Collector,
    batches: np.ndarray,
    least_refused: np.ndarray,
) -> None:
    """`least_refused` is the least sum that each query has turned down, or NaN. It cannot win later."""
    metric, rows = dataset.metric, dataset.rows
    is_plain_euclidean = metric.term == SQUARES
    for factor in metric.factors:
        is_plain_euclidean &= factor == 1
    totals = stack_array(np.float64, BATCH)
    for first in range(start, stop, len(batches) * BATCH):
        last = min(first + len(batches) * BATCH, stop)
        _transpose(dataset, first, last, batches)
        for query in range(queries.n_rows):
            for batch in range((last - first + BATCH - 1) // BATCH):
                # Constant terms give the common cases loops of their own. The first term has no factors.
                if is_plain_euclidean:
                    sums = sum_terms_batched(UNIT_SQUARES, metric, batches, batch, queries, query)
                elif metric.term == SQUARES:
                    sums = sum_terms_batched(SQUARES, metric, batches, batch, queries, query)
                else:
                    sums = sum_terms_batched(metric.term, metric, batches, batch, queries, query)
                batch_start = first + batch * BATCH
                hopeless = movemask(sums >= load_scalar(least_refused, query))
                passed = first_lanes(min(last - batch_start, BATCH)) & ~hopeless
                store(totals, 0, sums)
                while passed:
                    lane = count_trailing_zeros(passed)
                    passed &= passed - 1
                    row, total = _row_at(dataset, batch_start + lane), load_scalar(totals, lane)
                    if not is_allowed(dataset, row):
                        continue
                    exact = finalize_distance(total, metric, rows, row, queries, query)
                    is_refused = not collect(collector, query, exact, row)
                    if is_refused and _MIN_PLAIN_SUM < abs(total) < _MAX_PLAIN_SUM:
                        store(least_refused, query, minimum(load_scalar(least_refused, query), total))


class ExhaustiveSearch(Engine):
    """Suits small tables, a handful of queries, and queries for which no filter can rule much out."""

    def __init__(self, dataset: SearchDataset) -> None:
        self.dataset = dataset
        self.n_positions, n_columns = len(dataset.members), dataset.rows.n_columns
        self.pair_cost = distance_cost(dataset.metric, n_columns)
        self.max_block_queries = min(max(QUERY_BLOCK_BYTES // (8 * n_columns), 16), 256)

    def best_pair_cost(self, n_queries: int) -> float:
        """Nanoseconds for each pair, in batches if that is cheaper."""
        return min(self.pair_cost, batched_cost(self.dataset.metric, self.dataset.rows.n_columns, n_queries))

    def scan(self, dataset: SearchDataset, queries: RowMatrix, collector: Collector, span: Span) -> None:
        is_small = queries.n_rows * self.n_positions < _MIN_BATCHED_PAIRS
        if is_small or queries.is_sparse or self.best_pair_cost(queries.n_rows) == self.pair_cost:
            _scan_pairs(dataset, *span, queries, collector)
            return
        n_batches = max(_TRANSPOSED_CELLS // (BATCH * queries.n_columns), 1)
        batches = aligned_zeros((n_batches, queries.n_columns, BATCH), np.float64)
        _scan_batches(dataset, *span, queries, collector, batches, np.full(queries.n_rows, np.nan))


class FullSort(ExhaustiveSearch):
    """Sorts all rows, which beats a heap where k is a good share of them."""

    can_split_rows = False

    def __init__(self, dataset: SearchDataset) -> None:
        super().__init__(dataset)
        self.max_block_queries = min(self.max_block_queries, _MAX_SORTED_PAIRS // self.n_positions + 1)

    def scan(self, dataset: SearchDataset, queries: RowMatrix, collector: Collector, span: Span) -> None:
        n_queries, top_k = queries.n_rows, collector.top_k
        everything = radius_collector(np.full(n_queries, np.inf), n_queries * self.n_positions)
        super().scan(dataset, queries, everything, span)
        neighbors = finalize_radius(everything.in_radius)
        top_k.distances[:] = neighbors.distances.reshape(n_queries, -1)[:, : top_k.k]
        top_k.rows[:] = neighbors.rows.reshape(n_queries, -1)[:, : top_k.k]
        top_k.heap_sizes[:] = SORTED
