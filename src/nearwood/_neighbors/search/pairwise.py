"""Picking neighbours from distances that come ready made: blocks of a full matrix, or a sparse graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ..._runtime import chunk_ranges, parallel_map
from ..bits import ceil_div
from ..metrics.fallback import BLOCK_CELLS, FallbackMetric
from ..results.neighbors import Neighbors
from ..results.sorting import sort_results
from ..results.topk import select_top_k
from .engine import MAX_PAIRS

_MIN_THREAD_QUERIES = 64


class PairwiseSearch:
    """For a metric that is not compiled: every pair is computed, and nothing is ruled out."""

    def __init__(self, metric: FallbackMetric) -> None:
        self.metric = metric

    def _each_block(self, task: Callable[[np.ndarray, slice], Any], queries: Any, threads: int) -> list[Any]:
        """Call `task(distances, block)` for each block of queries."""
        n_queries = queries.shape[0]
        in_memory = BLOCK_CELLS // max(self.metric.matrix.shape)
        size = min(in_memory, max(_MIN_THREAD_QUERIES, ceil_div(n_queries, threads)))
        blocks = [slice(*span) for span in chunk_ranges(n_queries, size)]
        threads = threads if self.metric.is_thread_safe else 1
        return parallel_map(lambda block: task(self.metric.distances(queries[block]), block), blocks, threads)

    def nearest(self, queries: Any, k: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
        parts = self._each_block(lambda distances, _: select_top_k(distances, None, k), queries, threads)
        distances, rows = map(np.concatenate, zip(*parts, strict=True))
        return distances, rows

    def within(self, queries: Any, radii: np.ndarray, threads: int) -> list[Neighbors]:
        """Answers only the first queries: as many as fit in memory even if they take in every row."""

        def select(distances: np.ndarray, block: slice) -> Neighbors:
            is_near = distances <= radii[block, None]
            rows = np.ascontiguousarray(is_near.nonzero()[1], np.int64)
            found = Neighbors.from_counts(is_near.sum(axis=1), distances[is_near].astype(np.float64), rows)
            return sort_results(found)

        n_queries = max(threads, MAX_PAIRS // self.metric.matrix.shape[0])
        return self._each_block(select, queries[:n_queries], threads)


def check_graph_format(metric: Any, X: Any) -> None:
    if metric == "precomputed" and sparse.issparse(X) and X.format in ("bsr", "dia", "dok"):
        raise TypeError(
            f"Sparse matrix in {X.format!r} format is not supported due to its handling of explicit zeros, "
            "which in a graph are neighbors at distance 0. Build the graph as CSR."
        )


def graph_edges(graph: Any, allowed_rows: np.ndarray | None) -> Neighbors:
    """The stored entries of a sparse matrix of distances, in order. What is not stored is no neighbour."""
    edges = Neighbors(
        graph.indptr.astype(np.int64), graph.data.astype(np.float64), graph.indices.astype(np.int64)
    )
    return sort_results(edges if allowed_rows is None else edges.filter(np.isin(edges.rows, allowed_rows)))


def first_edges(edges: Neighbors, k: int) -> tuple[np.ndarray, np.ndarray]:
    if (fewest := np.diff(edges.starts).min()) < k:
        raise ValueError(
            f"{k} neighbors per samples are required, but some samples have only {fewest}. Precompute the "
            "graph with more neighbors, or lower n_neighbors."
        )
    chosen = edges.starts[:-1, None] + np.arange(k)
    return edges.distances[chosen], edges.rows[chosen]
