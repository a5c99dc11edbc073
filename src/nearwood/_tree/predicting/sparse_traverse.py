"""Finding the leaves of sparse rows without visiting the nodes at which they hold a zero.

A *zero path* is the path that a row of zeros takes from some node, its head, to a leaf. Every node lies on
one. Only a stored cell can take a row off a zero path, and only to the head of another. So each stored cell
tries the nodes that test its column, each path remembers the first place at which the row leaves it, and the
row then jumps from path to path.
"""

from typing import Any

import numpy as np

from ..._runtime import kernel
from ..._runtime.jit.struct import Struct
from ..counting_sort import counting_sort
from .packed_tree import PackedTree, is_leaf, next_node

_SAMPLED_CELLS = 2_000  # They only choose between two methods, so a rough mean will do.
_STEPS_TO_FIND_PATHS = 4  # For each node, finding the paths takes as long as this many steps of a traversal.
_ROW_UNIT = 2**32  # More than any node's number.


class ZeroPaths(Struct):
    nodes_by_column: np.ndarray  # The inner nodes, ordered by the column that they test; then the leaves.
    # Where each column's nodes start, and where the last end. The last column has none, and stands for all
    # the columns beyond it.
    column_offsets: np.ndarray
    child_at_zero: np.ndarray  # For each node, where a zero goes from it.
    head: np.ndarray  # For each node, the first of its path.
    leaf: np.ndarray  # For each node, the last of its path.


class CsrRows(Struct):
    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray


def find_zero_paths(tree: PackedTree) -> ZeroPaths:
    n_nodes = len(tree.tests)
    column_offsets = np.empty(int(tree.tests["column"].max()) + 4, np.uint32)  # The leaves have the last.
    paths = ZeroPaths(
        nodes_by_column=np.empty(n_nodes, np.uint32),
        column_offsets=column_offsets[:-1],
        child_at_zero=np.empty(n_nodes, np.uint32),
        head=np.arange(n_nodes, dtype=np.uint32),
        leaf=np.arange(n_nodes, dtype=np.uint32),
    )
    _link_paths(tree, paths)
    _order_by_column(tree, np.empty(n_nodes, np.uint32), column_offsets, paths.nodes_by_column)
    return paths


def zero_paths_are_faster(tree: PackedTree, paths: ZeroPaths, csr: Any, n_trees: int, task_rows: int) -> bool:
    """Whether the stored cells have fewer nodes to try than a plain traversal has steps, in such trees."""
    last_column = len(paths.column_offsets) - 2
    columns = csr.indices[:: csr.nnz // _SAMPLED_CELLS + 1].clip(max=last_column)
    n_tried = paths.column_offsets[columns + 1] - paths.column_offsets[columns]
    tried_per_cell = float(n_tried.sum()) / max(len(columns), 1)
    n_rows = csr.shape[0]
    by_paths = tried_per_cell * csr.nnz
    if n_trees > 1:  # Each task finds the paths again.
        by_paths += (_STEPS_TO_FIND_PATHS * len(tree.tests) + last_column) * max(n_rows / task_rows, 1)
    # The plain traversal also spends about one step on each stored cell, to make it dense for all the trees.
    return by_paths < tree.mean_depth * n_rows + csr.nnz / n_trees


def csr_rows(csr: Any, start: int, stop: int) -> CsrRows:
    """These rows of a canonical CSR matrix."""
    stored = slice(csr.indptr[start], csr.indptr[stop])
    return CsrRows(
        indptr=csr.indptr[start : stop + 1].astype(np.int64) - stored.start,
        indices=np.ascontiguousarray(csr.indices[stored], np.int32 if csr.shape[1] < 2**31 else np.int64),
        data=np.ascontiguousarray(csr.data[stored]),
    )


def traverse_sparse(tree: PackedTree, paths: ZeroPaths, rows: CsrRows) -> np.ndarray:
    """The rows' leaves, in a tree where a row takes only one branch."""
    leaves = np.empty(len(rows.indptr) - 1, np.intp)
    _follow_paths(tree, paths, rows, np.zeros(len(paths.head), np.int64), leaves)
    return leaves


@kernel
def _link_paths(tree: PackedTree, paths: ZeroPaths) -> None:
    for node in range(len(paths.head)):
        child = next_node(tree, np.uint32(node), 0.0)
        paths.child_at_zero[node] = child
        paths.head[child] = paths.head[node]
    for node in range(len(paths.head) - 1, -1, -1):
        paths.leaf[node] = paths.leaf[paths.child_at_zero[node]]


@kernel
def _order_by_column(tree: PackedTree, groups: np.ndarray, offsets: np.ndarray, order: np.ndarray) -> None:
    for node in range(len(groups)):  # A leaf's column is 0.
        groups[node] = tree.tests[node].column + is_leaf(tree, node) * (len(offsets) - 2)
    counting_sort(groups, offsets, order)


@kernel
def _follow_paths(
    tree: PackedTree, paths: ZeroPaths, rows: CsrRows, exits: np.ndarray, leaves: np.ndarray
) -> None:
    """`exits` starts as zeros. For each head it holds the node that the row leaves that path for.

    It need not be cleared between rows, as each row adds its own stamp, which is lower than all before it.
    Row 0 writes node 7 as -1 * 2**32 + 7, and row 1 writes node 9 as -2 * 2**32 + 9. The least entry is thus
    the latest row's, and of that row's the one nearest the head.
    """
    last_column = np.uint64(len(paths.column_offsets) - 2)
    for row in range(len(leaves)):
        stamp = -(row + 1) * _ROW_UNIT
        for entry in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
            column = min(np.uint64(rows.indices[entry]), last_column)
            for at in range(paths.column_offsets[column], paths.column_offsets[column + np.uint64(1)]):
                node = paths.nodes_by_column[at]
                child = next_node(tree, node, rows.data[entry])
                head = paths.head[node]
                exits[head] = min(exits[head], 0 if child == paths.child_at_zero[node] else stamp + child)
        head = 0
        while exits[head] - stamp < _ROW_UNIT:
            head = exits[head] - stamp
        leaves[row] = paths.leaf[head]
