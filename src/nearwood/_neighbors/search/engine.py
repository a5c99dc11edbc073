"""What all search algorithms have in common, and how their work is shared between threads."""

from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, parallel_map
from ..metrics.distance import Metric, as_queries
from ..metrics.row_matrix import Rows
from ..results.topk import DEFERRED, DONE, SIZE, STATUS, Found, Neighbors, best_of, listed, new_found

Span = tuple[int, int]

# In nanoseconds: the longest that a task should take, and the least that is worth waking a thread for.
_LONGEST, _WORTH_A_THREAD = 2e8, 1.5e5
_NEIGHBOR_COST = 60
QUERY_BYTES = 200_000  # A block of narrow queries stays in the second-level cache while the rows stream past.
_MOST_RESULTS = 1 << 18  # Of one task, so that they stay in the cache.
MOST_PAIRS = 1 << 22  # The results that one search by radius aims to hold at once.


class Engine:
    """One way of searching `count` positions. It may leave queries to the next engine: see `found.STATUS`."""

    metric: Metric
    rows: Rows
    count: int
    pair_cost: float  # Nanoseconds for one query and one position, roughly.
    most_queries = 1024  # In one task.
    block_step = 1  # Blocks of queries are best a multiple of this,
    span_step = 1  # and spans of positions must start at a multiple of this. With 0 they cannot be divided.
    _usual_hits = 0  # For each query of the last search by radius.

    def scan(self, queries: Rows, found: Found, span: Span) -> None:
        raise NotImplementedError

    def visiting_order(self, queries: Any, threads: int) -> np.ndarray | None:
        """An order of the queries that is kinder to the cache than the given one."""
        return None

    def _plan(self, n_queries: int, k: int, threads: int, splits: bool) -> tuple[list[Span], list[Span], int]:
        """Blocks of queries, spans of positions, and threads. A task is one block on one span."""
        each = self.count * self.pair_cost + k * _NEIGHBOR_COST
        work = each * max(n_queries, self.block_step)
        if work < 2 * _WORTH_A_THREAD and n_queries <= self.most_queries:
            return [(0, n_queries)], [(0, self.count)], 1
        threads = max(1, min(threads, int(work / _WORTH_A_THREAD)))
        most_spans = max(1, self.count // (1024 + 64 * k)) if splits else 1
        size = max(1, min(self.most_queries, int(_LONGEST * most_spans / each), _MOST_RESULTS // (k + 1)))
        n_blocks = -(-n_queries // size)
        if n_queries >= 16 * threads or most_spans < threads:
            n_blocks = -(-n_blocks // threads) * threads
        size = -(-n_queries // (n_blocks * self.block_step)) * self.block_step
        blocks = chunk_ranges(n_queries, size)
        n_spans = min(most_spans, max(threads // len(blocks), int(each * size / _LONGEST) + 1))
        edges = [
            self.count * at // n_spans // max(self.span_step, 1) * self.span_step for at in range(n_spans)
        ]
        return blocks, list(zip(edges, [*edges[1:], self.count], strict=True)), threads

    def nearest(self, queries: Any, k: int, threads: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Distances and rows as (query, k), and the status of each query."""
        n_queries = queries.shape[0]
        blocks, spans, threads = self._plan(n_queries, k, threads, self.span_step > 0)

        def search(some: Any, span: Span) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            found = new_found(some.shape[0], k)
            self.scan(as_queries(self.metric, some), found, span)
            return found.distances.reshape(-1, k), found.rows.reshape(-1, k), found.counters[:-1, STATUS]

        if len(blocks) == len(spans) == 1:
            return search(queries, spans[0])
        if len(spans) > 1 and len(blocks) > 2 * threads:  # Else the results of all spans would pile up.
            waves = chunk_ranges(n_queries, threads * blocks[0][1])
            parts = [self.nearest(queries[slice(*wave)], k, threads) for wave in waves]
            distances, rows, status = map(np.concatenate, zip(*parts, strict=True))
            return distances, rows, status
        order = self.visiting_order(queries, threads)
        distances, rows = np.empty((n_queries, len(spans), k)), np.empty((n_queries, len(spans), k), np.int64)
        status = np.empty((n_queries, len(spans)), np.int8)

        def task(pair: tuple[Span, int]) -> None:
            block, part = pair
            chosen = slice(*block) if order is None else order[slice(*block)]
            some = queries[chosen] if order is None else queries.take(chosen, axis=0)
            distances[chosen, part], rows[chosen, part], status[chosen, part] = search(some, spans[part])

        parallel_map(task, [(block, part) for block in blocks for part in range(len(spans))], threads)
        if len(spans) == 1:
            return distances[:, 0], rows[:, 0], status[:, 0]
        return *best_of(distances.reshape(n_queries, -1), rows.reshape(n_queries, -1), k), status.max(axis=1)

    def within(self, queries: Any, radii: np.ndarray, threads: int) -> tuple[list[Neighbors], np.ndarray]:
        """All rows within each query's radius, block by block, and the status of each query.

        Blocks whose results would take too much memory are DEFERRED. A single query never is.
        """
        blocks, (span,), threads = self._plan(len(radii), self._usual_hits, threads, False)
        capacity = max(8 * _MOST_RESULTS, self.block_step * self.rows.count)
        sizes: list[float] = []  # The pairs of each finished block.

        def task(block: Span) -> tuple[Neighbors, np.ndarray]:
            n_queries = block[1] - block[0]
            if block == blocks[0] or sum(sizes) < 1.5 * MOST_PAIRS:
                # Pages that are never written to cost nothing.
                pairs = min(n_queries * self.rows.count, capacity)
                found = new_found(n_queries, 0, radii[slice(*block)], pairs)
                self.scan(as_queries(self.metric, queries[slice(*block)]), found, span)
                if found.counters[-1, SIZE] <= pairs:
                    sizes.append(found.counters[-1, SIZE])
                    neighbors, status = listed(found), found.counters[:-1, STATUS]
                    if status.any():
                        neighbors = neighbors.keeping(status[neighbors.owners()] == DONE)
                    return neighbors, status
            sizes.append(np.inf)
            nothing = Neighbors(np.zeros(n_queries + 1, np.int64), np.empty(0), np.empty(0, np.int64))
            return nothing, np.full(n_queries, DEFERRED)

        parts, statuses = zip(*parallel_map(task, blocks, threads), strict=True)
        status = np.concatenate(statuses)
        self._usual_hits = sum(len(part.rows) for part in parts) // max(np.count_nonzero(status == DONE), 1)
        return list(parts), status
