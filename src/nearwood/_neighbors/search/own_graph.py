"""Brute force for queries that are the table's own rows, which tests and measures each pair only once.

The shuffled rows are cut into parts. First each part is searched for its own rows. Then parts meet in pairs,
as in a round-robin tournament. A pair of rows counts for both, yet no two threads write to the same heap.
"""

from collections.abc import Iterator

import numpy as np

from ..._runtime import chunk_ranges, parallel_map
from ..._runtime.aligned import aligned_zeros
from ..bits import ceil_div, round_up
from ..lines import gather_lines, scatter_lines
from ..metrics.metric import NEGATED_DOT
from ..metrics.norms import prepare_queries
from ..results.collector import Collector, top_k_collector
from ..results.status import DONE
from ..results.topk import finalize_top_k
from .brute import FilteredBruteForce
from .brute_scan import PackedPoints, QueryBlock, filter_and_rerank, new_scan
from .dataset import SearchDataset
from .engine import MAX_TASK_COST, QUERY_BLOCK_BYTES, Span, TopKResult
from .guesses import NO_SAMPLES, guess_capacity, guess_margin, samples_for_guess
from .quantize import BIAS, ERROR, MINUS_OWN_BIAS, OWN_ERROR, quantize_queries
from .tiles import POINTS, QUERIES

_MIN_JOB_COST = 3e7  # Nanoseconds of tiles, below which the rounds cost more than they save.
_USUAL_PARTS = 12  # With fewer, the guessed limits tighten too late.
_MIN_PART_ROWS = 768
_MIN_CALL_QUERIES, _MAX_CALL_QUERIES = 22 * QUERIES, 240 * QUERIES


def _rounds(n_parts: int) -> Iterator[list[tuple[int, int]]]:
    """Each part with itself, and then every pair once, by the circle method. `n_parts` is even."""
    yield [(part, part) for part in range(n_parts)]
    last = n_parts - 1
    for turn in range(last):
        around = [((turn + step) % last, (turn - step) % last) for step in range(1, n_parts // 2)]
        yield [(turn, last), *around]


class OwnGraphBruteForce(FilteredBruteForce):
    """Only with quantized points. `matrix` holds the rows. Other queries are searched as usual."""

    def __init__(
        self,
        dataset: SearchDataset,
        packed: PackedPoints,
        dot: str,
        max_false_positives: float,
        matrix: np.ndarray,
    ) -> None:
        super().__init__(dataset, packed, dot, max_false_positives, is_retry=False)
        self.matrix = matrix

    def _are_own_rows(self, queries: np.ndarray) -> bool:
        return (
            len(queries) == len(self.matrix) == self.n_positions  # So no row is left out as a duplicate.
            and self.n_positions**2 * self.pair_cost >= _MIN_JOB_COST
            and self.packed.transform.term != NEGATED_DOT  # Its queries are not coded as its points are.
            and np.array_equal(queries[0], self.matrix[0])
            and np.array_equal(queries, self.matrix)
        )

    def _parts(self, threads: int) -> list[Span]:
        """An even number of ranges of positions."""
        n_rows = self.n_positions
        for_time = int(n_rows * (self.pair_cost / MAX_TASK_COST) ** 0.5) + 1
        n_parts = round_up(max(_USUAL_PARTS, for_time), 2 * threads)
        n_parts = min(n_parts, round_up(max(n_rows // _MIN_PART_ROWS, for_time), 2))
        n_panels = ceil_div(n_rows, POINTS)
        edges = [min(n_panels * part // n_parts * POINTS, n_rows) for part in range(n_parts + 1)]
        return list(zip(edges, edges[1:], strict=False))

    def _pack_own_rows(self, threads: int) -> QueryBlock:
        packed, dot = self.packed, self.dot
        assert dot is not None
        codes = quantize_queries(
            packed.transform, self.dataset.rows, packed.order, dot, packed.points, threads
        )
        coefficients = packed.points.point_coefficients
        thresholds = aligned_zeros((MINUS_OWN_BIAS + 1, len(coefficients) * POINTS), np.float32)
        thresholds[OWN_ERROR] = coefficients[:, ERROR].ravel()
        thresholds[MINUS_OWN_BIAS] = -coefficients[:, BIAS].ravel()
        return self._new_block(codes, np.empty((self.n_positions, 2)), thresholds)

    def _meet(
        self, block: QueryBlock, collector: Collector, asking: Span, asked: Span, leniency: float
    ) -> int:
        """Search one part for the rows of another, and the other way round. Return the status."""
        query_bytes = block.points.words.shape[1] * block.points.words.itemsize
        max_queries = min(max(QUERY_BLOCK_BYTES // query_bytes, _MIN_CALL_QUERIES), _MAX_CALL_QUERIES)
        order, panels = self.packed.order[slice(*asking)], self._panels_of(asked)
        is_mutual = asking != asked
        samples = NO_SAMPLES if is_mutual else samples_for_guess(panels, len(self.panels), collector.top_k.k)
        size = round_up(ceil_div(len(order), len(order) // max_queries + 1), QUERIES)
        for start, stop in chunk_ranges(len(order), size):
            queries = prepare_queries(self.dataset.metric, gather_lines(self.matrix, order[start:stop]))
            scan = new_scan(
                panels, stop - start, asking[0] + start, is_mutual, samples=samples, leniency=leniency
            )
            if status := filter_and_rerank(self.packed, block, scan, self.dataset, queries, collector):
                return status
        return DONE

    def _collect(self, collector: Collector, parts: list[Span], threads: int) -> int:
        """Play all rounds. Return DONE, or why they were given up."""
        block, k = self._pack_own_rows(threads), collector.top_k.k
        for n_met, pairs in enumerate(_rounds(len(parts)), 1):
            collector.top_k.capacity[0] = guess_capacity(k, n_met / len(parts), guess_margin(k))
            meetings = [(parts[first], parts[second], 1 / n_met) for first, second in pairs]
            if status := max(
                parallel_map(lambda meeting: self._meet(block, collector, *meeting), meetings, threads)
            ):
                return status
        return DONE

    def nearest(
        self, queries: np.ndarray, k: int, threads: int, mask: np.ndarray | None = None
    ) -> TopKResult:
        if mask is not None or not self._are_own_rows(queries):
            return super().nearest(queries, k, threads, mask)
        parts, collector = self._parts(threads), top_k_collector(len(queries), k)
        top_k = collector.top_k
        distances, rows = np.empty_like(top_k.distances), np.empty_like(top_k.rows)
        status = np.full(len(queries), self._collect(collector, parts, threads), np.int8)
        if status[0] != DONE:
            return distances, rows, status

        def finish(part: Span) -> None:
            own = slice(*part)
            order = self.packed.order[own]
            heaps = top_k.replace(
                distances=top_k.distances[own], rows=top_k.rows[own], heap_sizes=top_k.heap_sizes[own]
            )
            for result, lines in zip(
                (distances, rows), finalize_top_k(heaps, collector.status[own]), strict=True
            ):
                scatter_lines(result, order, lines)
            status[order] = collector.status[own]

        parallel_map(finish, parts, threads)
        return distances, rows, status
