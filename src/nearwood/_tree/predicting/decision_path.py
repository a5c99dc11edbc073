"""The nodes that each row passes through, found by climbing back from its leaves."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..._data import Table
from ..._runtime import chunk_ranges, kernel, parallel_map, thread_count
from .predictor import Pieces, Predictor

_ROWS_AT_ONCE = 20_000


def path_matrix(
    predictor: Predictor, table: Table, parent: np.ndarray, depth: np.ndarray, n_jobs: int | None
) -> sparse.csr_matrix:
    """(rows, nodes): 1 where a row or part of it arrives. `depth` counts the nodes on each node's path."""
    reached = np.empty(table.n_rows, np.intp)
    parts: list[tuple[np.ndarray, np.ndarray]] = []

    def visitor(rows: slice, stops: np.ndarray, batches: Iterator[Pieces]) -> None:
        reached[rows] = stops
        parts.extend((pieces.row + rows.start, pieces.leaf.copy()) for pieces in batches)

    predictor.visit(table, n_jobs, visitor)
    paths = _paths_to(reached, parent, depth, thread_count(n_jobs))
    if parts:
        rows, leaves = map(np.concatenate, zip(*parts, strict=True))
        leaves, which = np.unique(leaves, return_inverse=True)
        pieces = sparse.csr_matrix((np.ones_like(rows), (rows, which)), shape=(table.n_rows, len(leaves)))
        paths = (paths + pieces @ _paths_to(leaves, parent, depth, 1)).sorted_indices()
        paths.data[:] = 1
    return paths


def _paths_to(ends: np.ndarray, parent: np.ndarray, depth: np.ndarray, threads: int) -> sparse.csr_matrix:
    offsets = np.concatenate([[0], np.cumsum(depth[ends])])
    visited = np.empty(offsets[-1], np.int32 if offsets[-1] < 2**31 else np.int64)
    ones = np.empty(offsets[-1], np.intp)

    def task(span: tuple[int, int]) -> None:
        start, stop = span
        _climb(parent, ends[start:stop], offsets[start : stop + 1], visited)
        ones[offsets[start] : offsets[stop]] = 1

    parallel_map(task, chunk_ranges(len(ends), _ROWS_AT_ONCE), threads)
    return sparse.csr_matrix((ones, visited, offsets.astype(visited.dtype)), shape=(len(ends), len(parent)))


@kernel
def _climb(parent: np.ndarray, ends: np.ndarray, offsets: np.ndarray, visited: np.ndarray) -> None:
    for row in range(len(ends)):
        node = ends[row]
        for place in range(offsets[row + 1] - 1, offsets[row] - 1, -1):
            visited[np.uint64(place)] = node
            node = parent[np.uint64(node)]
