"""Where rows end in a tree when one column at a time is shuffled among them.

Only a column that a row's path tests can move the row, and only from its first test on. So the work for a
row grows with the depth of the tree, not with the width of the table.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._data.matrix_view import MatrixView, cell
from ..._runtime import inline_subkernel, kernel
from ..._runtime.simd.vector import int64
from ..predicting.packed_tree import PackedTree, is_leaf, next_node

_MOVES_PER_CALL = 1 << 16  # Keeps a call short, and its results in the cache.


class Moves(NamedTuple):
    """With `column` shuffled, `row` ends at `new_leaf` and not at `old_leaf`."""

    row: np.ndarray
    column: np.ndarray
    old_leaf: np.ndarray
    new_leaf: np.ndarray


def shuffled_leaves(
    tree: PackedTree, matrix: MatrixView, rows: np.ndarray, donors: np.ndarray
) -> Iterator[Moves]:
    """The moves when each of `rows` takes one cell from the row at its position in `donors`."""
    n_columns = len(matrix.address)
    moves = np.empty((_MOVES_PER_CALL + n_columns, len(Moves._fields)), np.int64)
    last_row = np.full(n_columns, -1, np.int64)
    pairs = np.column_stack([rows, donors]).astype(np.int64)
    while len(pairs):
        n_done, n_moves = _find_moves(tree, matrix, pairs, last_row, moves)
        yield Moves(*moves[:n_moves].T.copy())
        pairs = pairs[n_done:]


@kernel
def _find_moves(
    tree: PackedTree, matrix: MatrixView, pairs: np.ndarray, last_row: np.ndarray, moves: np.ndarray
) -> tuple[int, int]:
    """Returns how many pairs were done, and how many `moves` they gave.

    `last_row` has, for each column, the last row in which it was shuffled.
    """
    n_done = 0
    n_moves = 0
    while n_done < min(len(pairs), _MOVES_PER_CALL) and n_moves < _MOVES_PER_CALL:
        row = pairs[n_done, 0]
        old_leaf = _descend(tree, matrix, np.uint32(0), row, -1, 0.0)
        node = np.uint32(0)
        while node != old_leaf:
            column = int64(tree.tests[node].column)
            if last_row[column] != row:
                last_row[column] = row
                new_leaf = _descend(tree, matrix, node, row, column, cell(matrix, column, pairs[n_done, 1]))
                if new_leaf != old_leaf:
                    moves[n_moves, 0] = row
                    moves[n_moves, 1] = column
                    moves[n_moves, 2] = old_leaf
                    moves[n_moves, 3] = new_leaf
                    n_moves += 1
            node = next_node(tree, node, cell(matrix, column, row))
        n_done += 1
    return n_done, n_moves


@inline_subkernel
def _descend(
    tree: PackedTree, matrix: MatrixView, node: Any, row: int, replaced: Any, new_cell: float
) -> Any:
    """The leaf below `node` of a row that has `new_cell` in the column `replaced`."""
    while not is_leaf(tree, node):
        column = int64(tree.tests[node].column)
        node = next_node(tree, node, new_cell if column == replaced else cell(matrix, column, row))
    return node
