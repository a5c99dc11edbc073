"""Choosing a traversal for a table, and sharing its rows among threads."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._data import Table
from ..._runtime import chunk_ranges, parallel_map, thread_count
from ..._runtime.lazy import cached_property
from ..nodes import Nodes
from . import chunks
from .fractional import LeafWeights, traverse_fractional
from .leaf_values import add_leaf_values
from .packed_tree import PackedTree
from .packing import join, pack
from .sparse_traverse import (
    TestedColumns,
    find_tested_columns,
    stored_cells,
    traverse_sparse,
    zero_paths_are_faster,
)
from .traverse import BLOCK_ROWS, NOT_FLOATS, apply_block, apply_row, apply_row_to_all

# A descent is one row's way down one tree. A thread takes no fewer at a time than repay waking it, and no
# more rows than stay in the cache until their results are used. Powers of two would crowd a few cache sets.
_MIN_TASK_DESCENTS = 3_000
_MAX_TASK_ROWS = 30_000
_MAX_SHARED_CELLS = 1 << 19  # Of rows that several trees read: they must stay in the cache meanwhile.
_TASKS_PER_THREAD = 2  # So that a thread that starts late delays the others less.
_DESCENTS_PER_CALL = 16_000  # Few rows go through several trees in one call of a kernel.


class Descents(NamedTuple):
    """Where some rows ended in some consecutive trees."""

    first_tree: int
    end_nodes: np.ndarray  # (trees, rows)
    chunk: chunks.Chunk | None = None  # The rows' cells, if an end node may not be a leaf.


# Receives some rows, and their descents through all the trees in order. Each overwrites the last. Threads
# call it at the same time, for different rows.
Action = Callable[[slice, Iterator[Descents]], None]
# The same for one tree: some rows, the end node of each, and batches of the fractions of those whose end node
# is not a leaf. `LeafWeights.row` counts from the first of these rows.
Visitor = Callable[[slice, np.ndarray, Iterator[LeafWeights]], None]


class Predictor:
    """Sends rows down one tree, or down many in which no row takes several branches."""

    def __init__(self, trees: Sequence[PackedTree]) -> None:
        self.trees = list(trees)
        self._first = trees[0]
        self.joined = join(trees)
        self._min_task_rows = max(_MIN_TASK_DESCENTS // len(trees), BLOCK_ROWS // 4)
        self.has_fractional_rows = any(tree.stay_entry >= 0 for tree in trees)
        if self.has_fractional_rows and len(trees) > 1:
            raise ValueError("A C4.5 tree divides rows among its branches, so it cannot be part of a forest.")

    @classmethod
    def of(cls, nodes: Nodes) -> "Predictor":
        """One that finds a tree's leaves, and knows nothing of their values."""
        return cls([pack(nodes)])

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.trees,)  # Without the addresses.

    # One tree or many.

    def traverse(
        self, table: Table, n_jobs: int | None, action: Action, max_rows: int = _MAX_TASK_ROWS
    ) -> None:
        """Send every row down every tree, at most `max_rows` at a time, and show `action` where they went."""
        min_rows = self._min_task_rows
        threads = thread_count(n_jobs) if table.n_rows > min_rows else 1
        even_share = math.ceil(table.n_rows / (_TASKS_PER_THREAD * threads))
        task_rows = min(max(even_share, min_rows), _MAX_TASK_ROWS, max_rows)
        if len(self.trees) > 1 and not table.is_sparse:
            task_rows = min(task_rows, max(_MAX_SHARED_CELLS // table.n_columns, BLOCK_ROWS))
        csr = table.csr() if table.is_sparse else None

        def by_zero_paths(task: tuple[int, int]) -> None:
            action(slice(*task), self._follow_zero_paths(csr, *task))

        def by_blocks(task: tuple[int, int]) -> None:
            for start, stop, chunk in read(*task):
                action(slice(start, stop), self._descend(chunk, stop - start))

        if csr is not None and self._prefers_zero_paths(csr, task_rows):
            parallel_map(by_zero_paths, chunk_ranges(table.n_rows, task_rows), threads)
        else:
            read = self._reader(table, csr)
            parallel_map(by_blocks, chunk_ranges(table.n_rows, task_rows), threads)

    def add_values(self, descents: Descents, sums: np.ndarray, scale: float = 1.0) -> None:
        """Add the leaves' values to the rows of a contiguous array."""
        add_leaf_values(self.joined, descents.first_tree, descents.end_nodes, scale, sums.reshape(-1))

    def descend_row(self, table: Table) -> Descents:
        """Send a dense table's first row down all the trees."""
        end_nodes = np.zeros((len(self.trees), 1), np.intp)
        row = table.matrix
        if row is None or apply_row_to_all(self.joined, id(row), end_nodes) == NOT_FLOATS:
            row = table.dense()
            apply_row_to_all(self.joined, id(row), end_nodes)
        return Descents(0, end_nodes)

    # One tree.

    def leaf_of_row(self, table: Table) -> int:
        """The leaf of a dense table's first row, or -1 if the row takes several branches."""
        row = table.matrix
        node = NOT_FLOATS if row is None else apply_row(self._first, id(row))
        if node == NOT_FLOATS:
            row = table.dense()
            node = apply_row(self._first, id(row))
        return -1 if self.has_fractional_rows and self._first.n_children[node] else node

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
        if len(self._first.tests) == 1:
            return visitor(slice(0, table.n_rows), np.zeros(table.n_rows, np.intp), iter(()))

        def action(rows: slice, descents: Iterator[Descents]) -> None:
            for _, end_nodes, chunk in descents:
                batches = (
                    iter(()) if chunk is None else traverse_fractional(chunk, end_nodes[0], heaviest_only)
                )
                visitor(rows, end_nodes[0], batches)

        self.traverse(table, n_jobs, action)

    # The traversals.

    def _descend(self, chunk: chunks.Chunk, n_rows: int) -> Iterator[Descents]:
        chunk.cells.flags.writeable = False  # It is our own view. One compilation serves all input.
        n_trees = len(self.trees)
        trees_per_call = min(_DESCENTS_PER_CALL // n_rows + 1, n_trees)
        room = np.empty((trees_per_call, n_rows), np.intp)
        for first in range(0, n_trees, trees_per_call):
            end_nodes = room[: n_trees - first]
            apply_block(*chunk, first, end_nodes)
            yield Descents(first, end_nodes, chunk if self.has_fractional_rows else None)

    def _reader(self, table: Table, csr: Any) -> chunks.ChunkReader:
        matrix = table.matrix
        if csr is None and matrix is not None:
            if matrix.dtype.char in "fd" and matrix.flags.forc and matrix.flags.aligned:
                return chunks.in_place_reader(self.joined, matrix)
            if abs(matrix.strides[1]) <= abs(matrix.strides[0]):
                return chunks.row_reader(self.joined, table)
        # One tree may test few of the columns. Many test nearly all, and share the cost of copying them.
        if len(self.trees) == 1 < len(self._first.tests):
            narrow = self._narrow
        else:
            narrow = chunks.NarrowTrees(np.arange(table.n_columns), self.joined)
        return chunks.column_reader(narrow, table) if csr is None else chunks.sparse_reader(narrow, csr)

    @cached_property
    def _narrow(self) -> chunks.NarrowTrees:
        return chunks.narrow_tree(self._first)

    @cached_property
    def _tested_columns(self) -> TestedColumns:
        return find_tested_columns(self.trees)

    def _prefers_zero_paths(self, csr: Any, task_rows: int) -> bool:
        if self.has_fractional_rows:
            return False
        return zero_paths_are_faster(self._tested_columns, self._first.mean_depth, csr, task_rows)

    def _follow_zero_paths(self, csr: Any, start: int, stop: int) -> Iterator[Descents]:
        cells = stored_cells(self._tested_columns, csr, start, stop)
        for index, tree in enumerate(self.trees):
            yield Descents(index, traverse_sparse(tree, cells)[None])
