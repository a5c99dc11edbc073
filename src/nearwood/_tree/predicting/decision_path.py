"""The nodes that each row passes through, found by climbing back from its leaves."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from ..._data import Table
from ..._runtime import chunk_ranges, kernel, parallel_map, thread_count
from ..topology import offsets_of, path_lengths
from .fractional import LeafWeights
from .predictor import Predictor

_TASK_PATHS = 20_000  # A thread takes this many at a time, which is about a millisecond's work.
_MIN_TASK_ROWS = 2_000  # Fewer would not repay bringing each tree into the cache.


def path_matrix(
    predictor: Predictor, table: Table, parent: np.ndarray, n_jobs: int | None
) -> sparse.csr_matrix:
    """(rows, nodes): 1 where a row or part of it arrives in one tree."""
    all_end_nodes = np.empty(table.n_rows, np.intp)
    fractions: list[tuple[np.ndarray, np.ndarray]] = []  # Rows, and leaves that they reach in part.

    def visitor(rows: slice, end_nodes: np.ndarray, batches: Iterator[LeafWeights]) -> None:
        all_end_nodes[rows] = end_nodes
        fractions.extend((batch.row + rows.start, batch.leaf.copy()) for batch in batches)

    predictor.visit(table, n_jobs, visitor)
    paths = paths_to(all_end_nodes[None], [parent], thread_count(n_jobs))
    if fractions:
        rows, leaves = map(np.concatenate, zip(*fractions, strict=True))
        leaves, which = np.unique(leaves, return_inverse=True)
        reaches = sparse.csr_matrix((np.ones_like(rows), (rows, which)), shape=(table.n_rows, len(leaves)))
        paths = (paths + reaches @ paths_to(leaves[None], [parent], 1)).sorted_indices()
        paths.data[:] = 1
    return paths


def paths_to(ends: np.ndarray, parents: Sequence[np.ndarray], threads: int) -> sparse.csr_matrix:
    """`ends` is (trees, rows). A row has a 1 for each node on its paths, with the trees side by side."""
    n_trees, n_rows = ends.shape
    first_nodes = offsets_of(np.array([len(parent) for parent in parents])).tolist()
    lengths = np.array([path_lengths(parent).take(own) for parent, own in zip(parents, ends, strict=True)])
    offsets = offsets_of(lengths.T.ravel())  # Of the paths, row by row.
    row_offsets = offsets[::n_trees]
    visited = np.empty(offsets[-1], np.int32 if max(offsets[-1], first_nodes[-1]) < 2**31 else np.int64)
    ones = np.empty(offsets[-1], np.intp)

    def fill(task: tuple[int, int]) -> None:
        start, stop = task
        for tree, parent in enumerate(parents):
            own_offsets = offsets[start * n_trees + tree :]
            _climb(parent, first_nodes[tree], ends[tree, start:stop], own_offsets, n_trees, visited)
        ones[row_offsets[start] : row_offsets[stop]] = 1

    parallel_map(fill, chunk_ranges(n_rows, max(_TASK_PATHS // n_trees, _MIN_TASK_ROWS)), threads)
    return sparse.csr_matrix(
        (ones, visited, row_offsets.astype(visited.dtype)), shape=(n_rows, first_nodes[-1])
    )


@kernel
def _climb(
    parent: np.ndarray, first_node: int, ends: np.ndarray, offsets: np.ndarray, step: int, visited: np.ndarray
) -> None:
    """Every `step`-th offset is this tree's. Counting to it, the CPU need not wait to see the root."""
    for row in range(len(ends)):
        node = ends[row]
        for place in range(offsets[row * step + 1] - 1, offsets[row * step] - 1, -1):
            visited[np.uint64(place)] = first_node + node
            node = parent[np.uint64(node)]
