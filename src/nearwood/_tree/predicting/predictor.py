"""Choosing a traversal for a table, and sharing its rows among threads."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ..._data import Table
from ..._runtime import chunk_ranges, parallel_map, thread_count
from ..nodes import ALL_BRANCHES, Nodes
from . import chunks
from .fractional import LeafWeights, traverse_fractional
from .packed_tree import pack
from .sparse_traverse import ZeroPaths, find_zero_paths, traverse_sparse, zero_paths_are_faster
from .traverse import BLOCK_ROWS, NOT_FLOATS, apply_block, apply_row

# The rows that a thread takes at a time. Fewer would not repay waking it, and more would push their results
# out of the cache before they are used. Powers of two would crowd a few cache sets.
_MIN_TASK_ROWS = 3_000
_MAX_TASK_ROWS = 30_000
_TASKS_PER_THREAD = 2  # So that a thread that starts late delays the others less.

# Receives some rows, the end node of each, and batches of the fractions of those whose end node is not a
# leaf. Threads call it at the same time, for different rows. `LeafWeights.row` counts from the first of these
# rows.
Visitor = Callable[[slice, np.ndarray, Iterator[LeafWeights]], None]


class Predictor:
    """Sends rows down one tree."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self.packed = pack(nodes)
        self.has_fractional_rows = bool(nodes.missing_branch.min() == ALL_BRANCHES)

    @cached_property
    def narrow(self) -> chunks.NarrowTree:
        return chunks.narrow_tree(self.packed)

    @cached_property
    def zero_paths(self) -> ZeroPaths:
        return find_zero_paths(self._nodes, self.packed)

    def leaf_of_row(self, table: Table) -> int:
        """The leaf of a dense table's first row, or -1 if the row takes several branches."""
        row = table.matrix
        node = NOT_FLOATS if row is None else apply_row(self.packed, id(row))
        if node == NOT_FLOATS:
            row = table.dense()
            node = apply_row(self.packed, id(row))
        return -1 if self.has_fractional_rows and self._nodes.n_children[node] else node

    def leaves(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """One leaf a row. A row that would take all branches follows the heaviest."""
        result = np.empty(table.n_rows, np.intp)

        def visitor(rows: slice, end_nodes: np.ndarray, batches: Iterator[LeafWeights]) -> None:
            for batch in batches:
                end_nodes[batch.row] = batch.leaf
            result[rows] = end_nodes

        self.visit(table, n_jobs, visitor, heaviest_only=True)
        return result

    def visit(self, table: Table, n_jobs: int | None, visitor: Visitor, heaviest_only: bool = False) -> None:
        """Send every row down the tree, and show `visitor` where they went."""
        if len(self._nodes.feature) == 1:
            return visitor(slice(0, table.n_rows), np.zeros(table.n_rows, np.intp), iter(()))
        threads = thread_count(n_jobs) if table.n_rows > _MIN_TASK_ROWS else 1
        even_share = math.ceil(table.n_rows / (_TASKS_PER_THREAD * threads))
        tasks = chunk_ranges(table.n_rows, min(max(even_share, _MIN_TASK_ROWS), _MAX_TASK_ROWS))
        csr = table.csr() if table.is_sparse else None

        def by_zero_paths(task: tuple[int, int]) -> None:
            visitor(slice(*task), traverse_sparse(self.packed, self.zero_paths, csr, *task), iter(()))

        def by_blocks(task: tuple[int, int]) -> None:
            scratch = np.empty((3, BLOCK_ROWS), np.uint64)
            for start, stop, chunk in read(*task):
                end_nodes = np.empty(stop - start, np.intp)
                chunk.cells.flags.writeable = False  # It is our own view. One compilation serves all input.
                apply_block(*chunk, end_nodes, scratch)
                batches = (
                    traverse_fractional(chunk, end_nodes, heaviest_only)
                    if self.has_fractional_rows
                    else iter(())
                )
                visitor(slice(start, stop), end_nodes, batches)

        if csr is not None and not self.has_fractional_rows and zero_paths_are_faster(self.zero_paths, csr):
            parallel_map(by_zero_paths, tasks, threads)
        else:
            read = self._dense_reader(table) if csr is None else chunks.sparse_reader(self.narrow, csr)
            parallel_map(by_blocks, tasks, threads)

    def _dense_reader(self, table: Table) -> chunks.ChunkReader:
        matrix = table.matrix
        if matrix is not None:
            if matrix.dtype.char in "fd" and matrix.flags.forc and matrix.flags.aligned:
                return chunks.in_place_reader(self.packed, matrix)
            if abs(matrix.strides[1]) <= abs(matrix.strides[0]):
                return chunks.row_reader(self.packed, table)
        return chunks.column_reader(self.narrow, table)
