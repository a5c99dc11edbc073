"""The nodes that each row passes through, found by climbing back from its leaves."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..._data import Table
from ..._runtime import chunk_ranges, kernel, parallel_map, thread_count
from ..topology import offsets_of
from .fractional import LeafWeights
from .predictor import Predictor

_TASK_ROWS = 20_000  # A thread takes this many paths at a time, which is about a millisecond's work.


def path_matrix(
    predictor: Predictor, table: Table, parent: np.ndarray, depth: np.ndarray, n_jobs: int | None
) -> sparse.csr_matrix:
    """(rows, nodes): 1 where a row or part of it arrives. `depth` counts the nodes on each node's path."""
    all_end_nodes = np.empty(table.n_rows, np.intp)
    fractions: list[tuple[np.ndarray, np.ndarray]] = []  # Rows, and leaves that they reach in part.

    def visitor(rows: slice, end_nodes: np.ndarray, batches: Iterator[LeafWeights]) -> None:
        all_end_nodes[rows] = end_nodes
        fractions.extend((batch.row + rows.start, batch.leaf.copy()) for batch in batches)

    predictor.visit(table, n_jobs, visitor)
    paths = _paths_to(all_end_nodes, parent, depth, thread_count(n_jobs))
    if fractions:
        rows, leaves = map(np.concatenate, zip(*fractions, strict=True))
        leaves, which = np.unique(leaves, return_inverse=True)
        reaches = sparse.csr_matrix((np.ones_like(rows), (rows, which)), shape=(table.n_rows, len(leaves)))
        paths = (paths + reaches @ _paths_to(leaves, parent, depth, 1)).sorted_indices()
        paths.data[:] = 1
    return paths


def _paths_to(ends: np.ndarray, parent: np.ndarray, depth: np.ndarray, threads: int) -> sparse.csr_matrix:
    """A row for each of `ends`, with a 1 for each node from the root to it."""
    offsets = offsets_of(depth[ends])
    visited = np.empty(offsets[-1], np.int32 if offsets[-1] < 2**31 else np.int64)
    ones = np.empty(offsets[-1], np.intp)

    def fill(task: tuple[int, int]) -> None:
        start, stop = task
        _climb(parent, ends[start:stop], offsets[start : stop + 1], visited)
        ones[offsets[start] : offsets[stop]] = 1

    parallel_map(fill, chunk_ranges(len(ends), _TASK_ROWS), threads)
    return sparse.csr_matrix((ones, visited, offsets.astype(visited.dtype)), shape=(len(ends), len(parent)))


@kernel
def _climb(parent: np.ndarray, ends: np.ndarray, offsets: np.ndarray, visited: np.ndarray) -> None:
    for row in range(len(ends)):
        node = ends[row]
        for place in range(offsets[row + 1] - 1, offsets[row] - 1, -1):
            visited[np.uint64(place)] = node
            node = parent[np.uint64(node)]
