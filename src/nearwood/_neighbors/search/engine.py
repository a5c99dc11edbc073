"""What all search algorithms have in common: their work is cut into tasks, which threads share."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, parallel_map
from ..bits import ceil_div, round_up
from ..lines import empty_lines, gather_lines, scatter_lines
from ..metrics.norms import prepare_queries
from ..metrics.row_matrix import RowMatrix
from ..results.collector import PADDING_ROW, Collector, pad_top_k, radius_collector, top_k_collector
from ..results.neighbors import Neighbors, count_pairs
from ..results.radius import finalize_radius, has_overflowed
from ..results.status import DEFERRED, DONE, UNANSWERED
from ..results.topk import finalize_top_k, select_top_k
from .costs import NEIGHBOR_COST
from .dataset import SearchDataset, with_mask

Span = tuple[int, int]
TopKResult = tuple[np.ndarray, np.ndarray, np.ndarray]  # Distances and rows as (query, k), and each status.
PlanStep = tuple[
    int, Callable[[], "Engine"]
]  # The statuses of the queries that an engine takes, and its maker.

QUERY_BLOCK_BYTES = 200_000  # So many stay in the second-level cache while the rows stream past.
MAX_PAIRS = 1 << 22  # The results that a search by radius aims to hold at once: 64 MB.
MAX_TASK_COST = 2e8  # Nanoseconds. Ctrl-C takes effect between tasks.
_MIN_THREAD_COST = 1.5e5  # Nanoseconds of work that are worth waking a thread for.
_TURNS_PER_THREAD, _MIN_TURN_COST, _MIN_TURN_QUERIES = 8, 3e6, 384
_MAX_TASK_RESULTS = 1 << 18  # So many stay in the cache.
_RADIUS_HEADROOM = 8  # A task has room for this many times the pairs that it is planned for.
_MIN_BLOCK_QUERIES = 16  # With fewer for each thread, it is better to share out the rows.
_MIN_SPAN_ROWS, _SPAN_ROWS_PER_NEIGHBOR = 1024, 64  # Each span finds its own k, which must stay a small cost.


class Engine:
    """One search algorithm. It may give queries up, and say so in their status; another then takes them.

    An engine holds rows in an order of its own, and without their duplicates, so it counts in positions.
    """

    dataset: SearchDataset
    n_positions: int
    pair_cost: float  # Nanoseconds for one query and one position, roughly.
    max_block_queries = 1024
    block_step = 1  # A block of queries is best a multiple of this.
    has_uneven_blocks = False  # Whether some take much longer than others, so that threads need more turns.
    can_split_rows = True  # Whether `scan` takes any span of positions,
    span_step = 1  # so long as it starts at a multiple of this.
    _usual_pairs = 0  # For each query of the last search by radius.

    def scan(self, dataset: SearchDataset, queries: RowMatrix, collector: Collector, span: Span) -> None:
        """Offer the collector every row of the span that may be within a query's `max_distance`."""
        raise NotImplementedError

    def query_order(self, queries: Any, threads: int) -> np.ndarray | None:
        """An order of the queries that is kinder to the cache than the given one, as int32."""
        return None

    def _plan(
        self, n_queries: int, k: int, threads: int, split_rows: bool
    ) -> tuple[list[Span], list[Span], int]:
        """Blocks of queries, spans of positions, and threads. A task is one block on one span."""
        query_cost = self.n_positions * self.pair_cost + k * NEIGHBOR_COST
        total_cost = query_cost * max(n_queries, self.block_step)
        if total_cost < 2 * _MIN_THREAD_COST and n_queries <= self.max_block_queries:
            return [(0, n_queries)], [(0, self.n_positions)], 1
        threads = max(1, min(threads, int(total_cost / _MIN_THREAD_COST)))
        min_span = _MIN_SPAN_ROWS + _SPAN_ROWS_PER_NEIGHBOR * k
        max_spans = max(1, self.n_positions // min_span) if split_rows else 1

        in_time = int(MAX_TASK_COST * max_spans / query_cost)
        in_cache = _MAX_TASK_RESULTS // (k + 1)
        n_blocks = ceil_div(n_queries, max(1, min(self.max_block_queries, in_time, in_cache)))
        if n_queries >= _MIN_BLOCK_QUERIES * threads or max_spans < threads:
            n_blocks = round_up(n_blocks, threads)
        if self.has_uneven_blocks and threads > 1:
            n_turns = min(_TURNS_PER_THREAD, int(total_cost / (threads * _MIN_TURN_COST)))
            n_blocks = max(n_blocks, min(n_turns, n_queries // (threads * _MIN_TURN_QUERIES)) * threads)
        block_size = round_up(ceil_div(n_queries, n_blocks), self.block_step)
        blocks = chunk_ranges(n_queries, block_size)

        for_threads = threads // len(blocks)
        for_time = int(query_cost * block_size / MAX_TASK_COST) + 1
        n_spans = min(max_spans, max(for_threads, for_time))
        starts = [self.n_positions * span // n_spans for span in range(n_spans)]
        edges = [start - start % self.span_step for start in starts] + [self.n_positions]
        return blocks, list(itertools.pairwise(edges)), threads

    def _under_mask(self, mask: np.ndarray | None) -> SearchDataset:
        """An engine that is built on only some of the rows is built on those that the mask marks."""
        if mask is None or len(self.dataset.members) < self.dataset.rows.n_rows:
            return self.dataset
        return with_mask(self.dataset, mask)

    def _top_k_task(self, dataset: SearchDataset, queries: Any, k: int, span: Span) -> TopKResult:
        collector = top_k_collector(queries.shape[0], k)
        self.scan(dataset, prepare_queries(dataset.metric, queries), collector, span)
        if len(dataset.mask) and span != (0, self.n_positions):  # It may leave a span fewer than k rows.
            pad_top_k(collector)
        return *finalize_top_k(collector.top_k, collector.status), collector.status

    def nearest(self, queries: Any, k: int, threads: int, mask: np.ndarray | None = None) -> TopKResult:
        dataset = self._under_mask(mask)
        n_queries = queries.shape[0]
        blocks, spans, threads = self._plan(n_queries, k, threads, self.can_split_rows)
        if len(spans) == 1 and (order := self.query_order(queries, threads)) is not None:
            return self._nearest_in_order(dataset, queries, order, k, blocks, threads)
        if len(blocks) == len(spans) == 1:
            return self._top_k_task(dataset, queries, k, spans[0])
        if len(spans) > 1 and len(blocks) > 2 * threads:  # The results of all spans would pile up.
            waves = chunk_ranges(n_queries, threads * blocks[0][1])
            parts = [self.nearest(queries[start:stop], k, threads, mask) for start, stop in waves]
            distances, rows, status = map(np.concatenate, zip(*parts, strict=True))
            return distances, rows, status

        distances = np.empty((n_queries, len(spans), k))
        rows = np.empty((n_queries, len(spans), k), np.int64)
        status = np.empty((n_queries, len(spans)), np.int8)

        def run_task(task: tuple[Span, int]) -> None:
            block, span = slice(*task[0]), task[1]
            result = self._top_k_task(dataset, queries[block], k, spans[span])
            distances[block, span], rows[block, span], status[block, span] = result

        parallel_map(run_task, itertools.product(blocks, range(len(spans))), threads)
        if len(spans) == 1:
            return distances[:, 0], rows[:, 0], status[:, 0]
        distances, rows = select_top_k(distances.reshape(n_queries, -1), rows.reshape(n_queries, -1), k)
        status = status.max(axis=1)
        if len(dataset.mask):  # Only damaged cells in a mapped file could leave padding among the best.
            status[(status == DONE) & (rows[:, -1] == PADDING_ROW)] = UNANSWERED
        return distances, rows, status

    def _nearest_in_order(
        self,
        dataset: SearchDataset,
        queries: np.ndarray,
        order: np.ndarray,
        k: int,
        blocks: list[Span],
        threads: int,
    ) -> TopKResult:
        """`blocks` are ranges of `order`."""
        distances = empty_lines(len(order), k, np.float64, threads)
        rows = empty_lines(len(order), k, np.int64, threads)
        status = np.zeros(len(order), np.int8)

        def run_task(block: Span) -> None:
            chosen = order[slice(*block)]
            found = self._top_k_task(dataset, gather_lines(queries, chosen), k, (0, self.n_positions))
            scatter_lines(distances, chosen, found[0])
            scatter_lines(rows, chosen, found[1])
            if np.count_nonzero(found[2]):
                status[chosen] = found[2]

        parallel_map(run_task, blocks, threads)
        return distances, rows, status

    def within(
        self, queries: Any, radii: np.ndarray, threads: int, mask: np.ndarray | None = None
    ) -> tuple[list[Neighbors], np.ndarray]:
        """All rows within each query's radius, block by block, and the status of each query.

        Blocks whose results would take too much memory are DEFERRED. A single query never is.
        """
        dataset = self._under_mask(mask)
        n_rows = len(dataset.members)
        blocks, (span,), threads = self._plan(len(radii), self._usual_pairs, threads, split_rows=False)
        max_task_pairs = max(_RADIUS_HEADROOM * _MAX_TASK_RESULTS, self.block_step * n_rows)
        pairs_of_blocks: list[float] = []  # Of those finished so far, by any thread.

        def run_task(block: Span) -> tuple[Neighbors, np.ndarray]:
            start, stop = block
            if start == 0 or sum(pairs_of_blocks) < 1.5 * MAX_PAIRS:
                collector = radius_collector(radii[start:stop], min((stop - start) * n_rows, max_task_pairs))
                self.scan(dataset, prepare_queries(dataset.metric, queries[start:stop]), collector, span)
                if not has_overflowed(collector.in_radius):
                    neighbors, status = finalize_radius(collector.in_radius), collector.status
                    pairs_of_blocks.append(len(neighbors.rows))
                    if status.any():
                        neighbors = neighbors.filter(status[neighbors.query_index()] == DONE)
                    return neighbors, status
            pairs_of_blocks.append(np.inf)  # This defers all later blocks.
            return Neighbors.empty(stop - start), np.full(stop - start, DEFERRED, np.int8)

        results = parallel_map(run_task, blocks, threads)
        parts = [neighbors for neighbors, _ in results]
        status = np.concatenate([status for _, status in results])
        self._usual_pairs = count_pairs(parts) // max(int(np.count_nonzero(status == DONE)), 1)
        return parts, status
