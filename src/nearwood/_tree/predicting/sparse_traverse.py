"""Finding the leaves of sparse rows without visiting the nodes at which they hold a zero.

A *zero path* is the path that a row of zeros takes from some node, its head, to a leaf. Every node lies on
one. Only a stored cell can take a row off a zero path, and only to the head of another. So each node, parents
first, tries the stored cells of its column, and moves those rows that are on its path and turn off there.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import kernel
from ..._runtime.jit.struct import Struct
from ..counting_sort import counting_sort
from .packed_tree import PackedTree, columns_of_tests, next_node

_SAMPLED_CELLS = 2_000  # They only choose between two methods, so a rough mean will do.
_STEPS_PER_NODE = 5  # Visiting a node takes as long as this many steps of a plain traversal.


class TestedColumns(NamedTuple):
    """The columns that some trees test."""

    # Each column's position among them, or their number if it is not one. The last entry stands for all the
    # columns beyond it.
    position: np.ndarray
    n_tests: np.ndarray  # For each position and one more: the mean number of a tree's nodes that test it.
    n_nodes: float  # The mean for a tree.


class StoredCells(Struct):
    """The stored cells of some rows, column by column, as in CSC. Only the tested columns are there."""

    position: np.ndarray  # As in `TestedColumns`.
    offsets: np.ndarray  # By position.
    row: np.ndarray
    value: np.ndarray
    n_rows: int


class _CsrRows(Struct):
    indptr: np.ndarray
    indices: np.ndarray


def find_tested_columns(trees: Sequence[PackedTree]) -> TestedColumns:
    counts = np.bincount(np.concatenate([columns_of_tests(tree) for tree in trees]), minlength=1)
    tested = np.flatnonzero(counts)
    position = np.full(len(counts) + 1, len(tested), np.uint32)
    position[tested] = np.arange(len(tested))
    n_nodes = sum(len(tree.tests) for tree in trees)
    return TestedColumns(position, np.append(counts[tested], 0) / len(trees), n_nodes / len(trees))


def zero_paths_are_faster(tested: TestedColumns, mean_depth: float, csr: Any, task_rows: int) -> bool:
    """Whether a tree has fewer stored cells to try than a plain traversal has steps."""
    sample = tested.position.take(csr.indices[:: csr.nnz // _SAMPLED_CELLS + 1], mode="clip")
    tries_per_cell = float(tested.n_tests.take(sample).sum()) / max(len(sample), 1)
    n_rows = csr.shape[0]
    by_paths = tries_per_cell * csr.nnz + _STEPS_PER_NODE * tested.n_nodes * max(n_rows / task_rows, 1)
    return by_paths < mean_depth * n_rows


def stored_cells(tested: TestedColumns, csr: Any, start: int, stop: int) -> StoredCells:
    """Of these rows of a canonical CSR matrix."""
    stored = slice(csr.indptr[start], csr.indptr[stop])
    rows = _CsrRows(
        indptr=csr.indptr[start : stop + 1].astype(np.int64) - stored.start,
        indices=np.ascontiguousarray(csr.indices[stored], np.int32 if csr.shape[1] < 2**31 else np.int64),
    )
    group, row = np.empty((2, len(rows.indices) + 1), np.uint32)
    entry, order = np.empty((2, len(rows.indices) + 1), np.int64)
    offsets = np.empty(len(tested.n_tests), np.int64)
    order = order[: _order_by_column(rows, tested.position, group, row, entry, offsets, order)]
    value = csr.data[stored].take(entry.take(order)).astype(np.float64, copy=False)
    return StoredCells(
        position=tested.position, offsets=offsets, row=row.take(order), value=value, n_rows=stop - start
    )


def traverse_sparse(tree: PackedTree, cells: StoredCells) -> np.ndarray:
    """The rows' leaves, in a tree where a row takes only one branch."""
    head = np.arange(len(tree.tests), dtype=np.uint32)
    leaves = np.zeros(cells.n_rows, np.intp)
    _follow_paths(tree, cells, head, np.empty_like(head), leaves)
    return leaves


@kernel
def _order_by_column(
    rows: _CsrRows,
    position: np.ndarray,
    group: np.ndarray,
    row_of: np.ndarray,
    entry_of: np.ndarray,
    offsets: np.ndarray,
    order: np.ndarray,
) -> int:
    """List the entries of the tested columns, find their `order` by column, and return their number."""
    last_column, n_tested = np.uint64(len(position) - 1), np.uint32(len(offsets) - 1)
    n_listed = np.uint64(0)
    for row in range(len(rows.indptr) - 1):
        for entry in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
            # Every entry is written, and the next overwrites it unless its column is tested.
            own_group = position[min(np.uint64(rows.indices[entry]), last_column)]
            group[n_listed] = own_group
            row_of[n_listed] = row
            entry_of[n_listed] = entry
            n_listed += np.uint64(own_group != n_tested)
    counting_sort(group[:n_listed], offsets, order)
    return np.int64(n_listed)  # type: ignore[return-value]


@kernel
def _follow_paths(
    tree: PackedTree, cells: StoredCells, head: np.ndarray, end: np.ndarray, path_of: np.ndarray
) -> None:
    """`path_of` has the head of each row's path, which is the root at first. It leaves with their leaves.

    `head` comes in with each node's own number. `end` gets the last node of the path from each head.
    """
    for node in range(np.uint32(len(head))):
        own_head = head[node]
        child_at_zero = next_node(tree, np.uint32(node), 0.0)
        head[child_at_zero] = own_head
        end[own_head] = node
        if child_at_zero == node:
            continue
        position = np.uint64(cells.position[tree.tests[node].column])
        for at in range(
            np.uint64(cells.offsets[position]), np.uint64(cells.offsets[position + np.uint64(1)])
        ):
            row = cells.row[at]
            child = next_node(tree, np.uint32(node), cells.value[at])
            turns_off = (path_of[row] == own_head) & (child != child_at_zero)
            path_of[row] += (
                np.int64(child) - np.int64(own_head)
            ) * turns_off  # A jump would be mispredicted.
    for row in range(len(path_of)):
        path_of[row] = end[np.uint64(path_of[row])]
