"""Finding the neighbours of some queries among some rows, whatever the metric and the storage."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from ..._runtime import chunk_ranges, parallel_map
from ..metrics.distance import measured
from ..metrics.fallback import Pairwise, edges_of, first_edges
from ..metrics.metric_space import MetricSpace
from ..results.topk import DEFERRED, NOT_DONE, Neighbors
from .inverted_index import SparseSearch
from .planner import Step, Strategy

BLOCK_CELLS = 1 << 23  # Of queries, and of results, that are worked on at once.


class Index:
    """Searches `matrix`, which came from `space.copy_of`, or only its `kept` rows.

    Queries come from `space.queries`. Results are in the order (distance, row), so those of several indexes
    merge with `found.best_of`. Search structures are built on first use, and are never pickled.

    In the searches, `job` is the number of queries still to come, these included, and `own` gives each query
    a row that it must not find.
    """

    def __init__(
        self, space: MetricSpace, matrix: Any, algorithm: str = "auto", kept: np.ndarray | None = None
    ) -> None:
        if max(matrix.shape) >= 2**31 - 64:
            raise ValueError(
                f"A neighbour search holds fewer than 2**31 rows and columns, not {matrix.shape}."
            )
        self.is_sparse = sparse.issparse(matrix)
        self.space, self.algorithm, self.kept = space, algorithm, kept
        self.matrix: Any = matrix if self.is_sparse else np.ascontiguousarray(matrix)
        self.n_active = matrix.shape[0] if kept is None else len(kept)
        self._searcher: Any = None
        if self.is_sparse:
            space.placed(matrix)  # Some metrics refuse.

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.space, self.matrix, self.algorithm, self.kept)

    def searcher(self, threads: int = 1) -> Any:
        if self._searcher is None:
            metric, matrix = self.space.metric, self.space.placed(self.matrix)
            if metric is None:
                self._searcher = Pairwise(self.space, matrix, self.kept)
                return self._searcher
            matrix = matrix if self.kept is None else matrix[self.kept]
            rows = measured(metric, matrix, threads)
            algorithm = "kd_tree" if self.algorithm == "ball_tree" else self.algorithm
            self._searcher = (
                SparseSearch(metric, rows, threads)
                if self.is_sparse
                else Strategy(metric, rows, matrix, algorithm)
            )
        return self._searcher

    def blocks(self, n_queries: int, k: int, are_sparse: bool) -> list[tuple[int, int]]:
        """Spans of queries that keep memory bounded."""
        width = 1 if are_sparse and self.is_sparse else self.matrix.shape[1]
        return chunk_ranges(n_queries, BLOCK_CELLS // max(k, width))

    def _alike(self, queries: Any) -> Any:
        """Queries that are sparse exactly if the rows are."""
        if self.space.name == "precomputed":
            return queries
        if self.is_sparse:
            return sparse.csr_array(queries, dtype=np.float64)
        queries = queries if isinstance(queries, np.ndarray) else queries.toarray()
        later = self.space.metric is not None and not self.space.moves_cells  # Engines widen block by block.
        return self.space.placed(np.ascontiguousarray(queries, None if later else np.float64))

    def _steps(self, n_queries: int, job: int, k: int, threads: int) -> Iterable[Step]:
        searcher = self.searcher(threads)
        if self.is_sparse:
            return itertools.repeat((NOT_DONE, lambda: searcher))  # It takes up where it left off.
        searcher.served += n_queries
        return searcher.steps(max(job, n_queries), k, threads)

    def _is_graph(self, queries: Any) -> bool:
        return self.space.name == "precomputed" and sparse.issparse(queries)

    def nearest(
        self, queries: Any, k: int, threads: int, job: int = 0, own: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows as (query, k). The caller makes sure that there are enough rows."""
        if self._is_graph(queries):
            return first_edges(_without(edges_of(queries, self.kept), own), k)
        distances, rows = self._nearest(self._alike(queries), k + (own is not None), threads, job)
        rows = rows if self.kept is None else self.kept[rows]
        if own is None:
            return distances, rows
        others = rows != own[:, None]
        others[others.all(axis=1), -1] = False  # Earlier copies of the row have crowded it out.
        return distances[others].reshape(-1, k), rows[others].reshape(-1, k)

    def _nearest(self, queries: Any, k: int, threads: int, job: int) -> tuple[np.ndarray, np.ndarray]:
        if self.space.metric is None:
            return self.searcher().nearest(queries, k, threads)
        steps = iter(self._steps(queries.shape[0], job, k, threads))
        distances, rows, status = next(steps)[1]().nearest(queries, k, threads)
        while status.any():
            wanted, engine = next(steps)
            if len(left := np.flatnonzero(status & wanted)):
                distances[left], rows[left], status[left] = engine().nearest(queries[left], k, threads)
        return distances, rows

    def within(
        self, queries: Any, radii: np.ndarray, threads: int, job: int = 0, own: np.ndarray | None = None
    ) -> list[Neighbors]:
        """The rows at no more than each query's radius, for one run of queries after another.

        To keep memory bounded this may answer only the first of the queries, or none if there are several.
        """
        if self._is_graph(queries):
            edges = edges_of(queries, self.kept)
            return [_without(edges.keeping(edges.distances <= radii[edges.owners()]), own)]
        parts = self._within(self._alike(queries), radii, threads, job)
        if self.kept is not None:
            parts = [part._replace(rows=self.kept[part.rows]) for part in parts]
        if own is None:
            return parts
        owns = np.split(own, np.cumsum([len(part.starts) - 1 for part in parts], dtype=int))[:-1]
        return parallel_map(lambda pair: _without(*pair), zip(parts, owns, strict=True), threads)

    def _within(self, queries: Any, radii: np.ndarray, threads: int, job: int) -> list[Neighbors]:
        if self.space.metric is None:
            return self.searcher().within(queries, radii, threads)
        steps = iter(self._steps(len(radii), job, 0, threads))
        parts, status = next(steps)[1]().within(queries, radii, threads)
        while True:
            if len(deferred := np.flatnonzero(status == DEFERRED)):
                status = status[: deferred[0]]
                parts = _first(parts, len(status))
            if not status.any():
                break
            wanted, engine = next(steps)
            if len(left := np.flatnonzero(status & wanted)):
                more, status[left] = engine().within(queries[left], radii[left], threads)
                parts = _merged(parts, more, left)
        if parts and not self.is_sparse:
            self.searcher().share_within = sum(len(part.rows) for part in parts) / (
                len(status) * self.n_active
            )
        return parts


def _first(parts: list[Neighbors], n_queries: int) -> list[Neighbors]:
    """The results of the first so many queries."""
    first = []
    for part in parts:
        if size := min(len(part.starts) - 1, n_queries):
            first.append(part.between(0, size))
        n_queries -= size
    return first


def _merged(found: list[Neighbors], more: list[Neighbors], queries: np.ndarray) -> list[Neighbors]:
    """Fill in the results of some `queries`, which had none. They come in runs, so nothing is copied."""
    parts = found + more
    sizes = [len(part.starts) - 1 for part in parts]
    sources = np.array([np.repeat(np.arange(len(parts)), sizes), np.concatenate([*map(np.arange, sizes)])])
    sources, later = np.split(sources, [sum(sizes[: len(found)])], axis=1)
    sources[:, queries] = later
    part, place = sources
    edges = [0, *np.flatnonzero((np.diff(part) != 0) | (np.diff(place) != 1)) + 1, len(part)]
    return [parts[part[a]].between(place[a], place[a] + b - a) for a, b in itertools.pairwise(edges)]


def _without(found: Neighbors, own: np.ndarray | None) -> Neighbors:
    return found if own is None else found.keeping(found.rows != own[found.owners()])
