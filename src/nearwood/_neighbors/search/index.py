"""Finding the neighbours of some queries among some rows, whatever the metric and the storage."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..._runtime import chunk_ranges, parallel_map
from ..metrics.fallback import FallbackMetric
from ..metrics.lower_bounds import BOUNDED_TERMS
from ..metrics.metric_space import MetricSpace
from ..metrics.norms import prepare_rows
from ..results.neighbors import Neighbors, count_pairs
from ..results.status import DEFERRED, NOT_DONE
from .dataset import new_dataset
from .exhaustive import ExhaustiveSearch
from .inverted_index import SparseSearch
from .pairwise import PairwiseSearch, first_edges, graph_edges
from .planner import Planner, Step

BLOCK_CELLS = 1 << 23  # Of queries, and of results, that are worked on at once.
_MAX_SIZE = 2**31 - 64  # Rows and columns are numbered in int32, with room for a vector of padding.


class Index:
    """Searches `matrix`, which came from `space.copy_of`, or only its `active_rows`.

    Queries come from `space.queries`. Results are in the order (distance, row), so those of several indexes
    merge with `select_top_k`. Search structures are built on first use, and are never pickled.

    Both searches take:

    - `n_queries_left`, the queries of the whole job that are still to come. It tells what is worth building.
    - `exclude`, one row for each query that it must not find.
    - `mask`, a bool for each row of `matrix`: only rows that it marks are found. Unlike `active_rows`, which
      the structures are built on, it may differ from one search to the next.
    """

    def __init__(
        self, space: MetricSpace, matrix: Any, algorithm: str = "auto", active_rows: np.ndarray | None = None
    ) -> None:
        if max(matrix.shape) >= _MAX_SIZE:
            raise ValueError(
                f"A neighbour search holds fewer than 2**31 rows and columns, not {matrix.shape}."
            )
        self.space, self.algorithm, self.active_rows = space, algorithm, active_rows
        self.is_sparse = sparse.issparse(matrix)
        self.matrix: Any = matrix if self.is_sparse else np.ascontiguousarray(matrix)
        self.n_active = matrix.shape[0] if active_rows is None else len(active_rows)
        self._searcher: Any = None
        if self.is_sparse:
            space.embed(matrix)  # Some metrics refuse sparse rows, and should do so now.

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.space, self.matrix, self.algorithm, self.active_rows)

    def searcher(self, threads: int = 1) -> Any:
        """A `Planner` where there is a choice of engines, and otherwise the one search that applies."""
        if self._searcher is None:
            self._searcher = self._new_searcher(threads)
        return self._searcher

    def _new_searcher(self, threads: int) -> Any:
        metric, matrix = self.space.metric, self.space.embed(self.matrix)
        if metric is None:
            return PairwiseSearch(FallbackMetric(self.space, matrix, self.active_rows))
        if self.active_rows is not None:
            matrix = matrix[self.active_rows]
        dataset = new_dataset(metric, prepare_rows(metric, matrix, threads))
        if metric.term not in BOUNDED_TERMS:
            return ExhaustiveSearch(dataset)
        if self.is_sparse:
            return SparseSearch(dataset, threads)
        return Planner(dataset, matrix, "kd_tree" if self.algorithm == "ball_tree" else self.algorithm)

    def blocks(self, n_queries: int, k: int, are_sparse: bool) -> list[tuple[int, int]]:
        """Ranges of queries that keep memory bounded."""
        cells_per_query = 1 if are_sparse and self.is_sparse else self.matrix.shape[1]
        return chunk_ranges(n_queries, BLOCK_CELLS // max(k, cells_per_query))

    def nearest(
        self,
        queries: Any,
        k: int,
        threads: int,
        n_queries_left: int = 0,
        exclude: np.ndarray | None = None,
        mask: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows as (query, k). There must be k rows to find, or with `exclude` one more."""
        if self._is_graph(queries):
            return first_edges(_without(self._graph_edges(queries, mask), exclude), k)
        queries, mask = self._like_rows(queries), self._over_active_rows(mask)
        wanted = k if exclude is None else k + 1
        if self.space.metric is None:
            distances, rows = self.searcher().nearest(queries, wanted, threads, mask)
        else:
            steps = self._steps(queries.shape[0], n_queries_left, wanted, threads)
            distances, rows = _nearest_by_steps(steps, queries, wanted, threads, mask)
        if self.active_rows is not None:
            rows = self.active_rows[rows]
        if exclude is None:
            return distances, rows
        is_other = rows != exclude[:, None]
        is_other[is_other.all(axis=1), -1] = False  # The excluded row was not among them, so drop the last.
        return distances[is_other].reshape(-1, k), rows[is_other].reshape(-1, k)

    def within(
        self,
        queries: Any,
        radii: np.ndarray,
        threads: int,
        n_queries_left: int = 0,
        exclude: np.ndarray | None = None,
        mask: np.ndarray | None = None,
    ) -> list[Neighbors]:
        """The rows at no more than each query's radius, in parts for one range of queries after another.

        To keep memory bounded this may answer only the first of the queries, or none if there are several.
        """
        if self._is_graph(queries):
            edges = self._graph_edges(queries, mask)
            return [_without(edges.filter(edges.distances <= radii[edges.query_index()]), exclude)]
        queries, mask = self._like_rows(queries), self._over_active_rows(mask)
        searcher = self.searcher(threads)
        if self.space.metric is None:
            parts = searcher.within(queries, radii, threads, mask)
        else:
            steps = self._steps(len(radii), n_queries_left, 0, threads)
            parts = _within_by_steps(steps, queries, radii, threads, mask)
        sizes = [part.n_queries for part in parts]
        if parts and isinstance(searcher, Planner):
            searcher.share_within_radius = count_pairs(parts) / (sum(sizes) * self.n_active)
        if self.active_rows is not None:
            parts = [part._replace(rows=self.active_rows[part.rows]) for part in parts]
        if exclude is None:
            return parts
        excluded = np.split(exclude, np.cumsum(sizes, dtype=int))[:-1]
        return parallel_map(lambda pair: _without(*pair), zip(parts, excluded, strict=True), threads)

    def _steps(self, n_queries: int, n_queries_left: int, k: int, threads: int) -> Iterator[Step]:
        searcher = self.searcher(threads)
        if not isinstance(searcher, Planner):
            return itertools.repeat((NOT_DONE, lambda: searcher))
        searcher.n_queries_seen += n_queries
        return searcher.steps(max(n_queries_left, n_queries), k, threads)

    def _like_rows(self, queries: Any) -> Any:
        """Queries that are embedded as the rows are, and sparse exactly if they are."""
        if self.space.name == "precomputed":
            return queries
        if self.is_sparse:
            return sparse.csr_array(queries, dtype=np.float64)
        if not isinstance(queries, np.ndarray):
            queries = queries.toarray()
        is_widened_later = self.space.metric is not None and not self.space.scales_cells  # Block by block.
        return self.space.embed(np.ascontiguousarray(queries, None if is_widened_later else np.float64))

    def _over_active_rows(self, mask: np.ndarray | None) -> np.ndarray | None:
        return mask if mask is None or self.active_rows is None else mask[self.active_rows]

    def _is_graph(self, queries: Any) -> bool:
        return self.space.name == "precomputed" and sparse.issparse(queries)

    def _graph_edges(self, graph: Any, mask: np.ndarray | None) -> Neighbors:
        if mask is None:
            return graph_edges(graph, self.active_rows)
        marked = np.flatnonzero(mask)
        return graph_edges(
            graph, marked if self.active_rows is None else np.intersect1d(marked, self.active_rows)
        )


def _nearest_by_steps(
    steps: Iterator[Step], queries: Any, k: int, threads: int, mask: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Give all queries to the first engine, and those that it gives up to the next."""
    _, engine = next(steps)
    distances, rows, status = engine().nearest(queries, k, threads, mask)
    while np.count_nonzero(status):
        wanted, engine = next(steps)
        if len(left := np.flatnonzero(status & wanted)):
            distances[left], rows[left], status[left] = engine().nearest(queries[left], k, threads, mask)
    return distances, rows


def _within_by_steps(
    steps: Iterator[Step], queries: Any, radii: np.ndarray, threads: int, mask: np.ndarray | None
) -> list[Neighbors]:
    """The same by radius, up to the first query that an engine defers."""
    _, engine = next(steps)
    parts, status = engine().within(queries, radii, threads, mask)
    while True:
        if len(deferred := np.flatnonzero(status == DEFERRED)):
            status = status[: deferred[0]]
            parts = _first_queries(parts, len(status))
        if not status.any():
            return parts
        wanted, engine = next(steps)
        if len(left := np.flatnonzero(status & wanted)):
            later_parts, status[left] = engine().within(queries[left], radii[left], threads, mask)
            parts = _fill_in(parts, later_parts, left)


def _first_queries(parts: list[Neighbors], n_queries: int) -> list[Neighbors]:
    first = []
    for part in parts:
        if size := min(part.n_queries, n_queries):
            first.append(part.of_queries(0, size))
        n_queries -= size
    return first


def _fill_in(parts: list[Neighbors], later_parts: list[Neighbors], queries: np.ndarray) -> list[Neighbors]:
    """Take the results of some `queries` from `later_parts`. They come in runs, so nothing is copied."""
    all_parts = parts + later_parts
    sizes = [part.n_queries for part in all_parts]
    n_queries = sum(sizes[: len(parts)])
    # For each query, the part that holds its results and its place there.
    part_of = np.repeat(np.arange(len(all_parts)), sizes)
    place_of = np.concatenate([np.arange(size) for size in sizes])
    part_of[queries] = part_of[n_queries:]
    place_of[queries] = place_of[n_queries:]
    starts_a_run = (np.diff(part_of[:n_queries]) != 0) | (np.diff(place_of[:n_queries]) != 1)
    edges = [0, *(np.flatnonzero(starts_a_run) + 1), n_queries]
    return [
        all_parts[part_of[start]].of_queries(place_of[start], place_of[start] + stop - start)
        for start, stop in itertools.pairwise(edges)
    ]


def _without(neighbors: Neighbors, exclude: np.ndarray | None) -> Neighbors:
    if exclude is None:
        return neighbors
    return neighbors.filter(neighbors.rows != exclude[neighbors.query_index()])
