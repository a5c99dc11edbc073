"""Where rows end in a tree when one column at a time is shuffled among them.

A shuffled cell can move a row only at a test on the row's own path. The first test of a column that sends the
new cell another way starts a *detour*, which is followed to its leaf. So the work for a row grows with the
depth of the tree, not with the width of the table.

As in prediction, a block of rows goes down a level at a time, and so do its detours. Their steps then do not
wait for each other.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._data.matrix_view import MatrixView, cell, stored_cell
from ..._runtime import inline_subkernel, kernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import int64, stack_array
from ..predicting.packed_tree import PackedTree, is_leaf, next_node

_BLOCK_ROWS = 64  # One for each bit of a word.
_MOVES_PER_CALL = 1 << 14  # Keeps a call short, and its results in the cache.


class Moves(NamedTuple):
    """With `column` shuffled, the row at `position` ends at `new_leaf` and not at `old_leaf`."""

    position: np.ndarray
    column: np.ndarray
    old_leaf: np.ndarray
    new_leaf: np.ndarray


class _Shuffle(Struct):
    rows: np.ndarray
    donors: np.ndarray
    has_detour: np.ndarray  # For each column, a bit for each row of the block.
    # For each detour. The first four are the `Moves`; `new_leaf` is the node that it has reached so far.
    position: np.ndarray
    column: np.ndarray
    old_leaf: np.ndarray
    new_leaf: np.ndarray
    new_cell: np.ndarray
    moving: np.ndarray  # The detours that have not ended.


def shuffled_leaves(
    tree: PackedTree, matrix: MatrixView, rows: np.ndarray, donors: np.ndarray
) -> Iterator[Moves]:
    """The moves when each of `rows` takes one cell from the row at its position in `donors`.

    Each batch overwrites the last.
    """
    n_columns = len(matrix.address)
    capacity = _MOVES_PER_CALL + _BLOCK_ROWS * min(n_columns, len(tree.tests))
    moves = np.empty((len(Moves._fields), capacity), np.int64)
    shuffle = _Shuffle(
        rows=rows.astype(np.int64),
        donors=donors.astype(np.int64),
        has_detour=np.zeros(n_columns, np.uint64),
        new_cell=np.empty(capacity),
        moving=np.empty(capacity, np.uint64),
        **Moves(*moves)._asdict(),
    )
    start = 0
    while start < len(rows):
        start, n_moves = _find_moves(tree, matrix, shuffle, start)
        yield Moves(*moves[:, :n_moves])


@kernel
def _find_moves(tree: PackedTree, matrix: MatrixView, shuffle: _Shuffle, start: int) -> tuple[int, int]:
    """Take some rows from position `start` on. Returns the next position, and how many moves they gave."""
    stop = min(start + _MOVES_PER_CALL, len(shuffle.rows))
    n_moves = int64(0)
    while start < stop and n_moves < _MOVES_PER_CALL:
        n_rows = min(_BLOCK_ROWS, stop - start)
        first_move = n_moves
        n_moves = _start_detours(tree, matrix, shuffle, start, n_rows, first_move)
        _follow_detours(tree, matrix, shuffle, first_move, n_moves)
        start += n_rows
    return start, n_moves


@inline_subkernel
def _start_detours(
    tree: PackedTree, matrix: MatrixView, shuffle: _Shuffle, start: int, n_rows: int, first_move: int
) -> Any:
    """Send a block of rows down their own paths, and append their detours. Returns where those end."""
    nodes = stack_array(np.uint64, _BLOCK_ROWS)
    moving = stack_array(np.uint64, _BLOCK_ROWS)
    for in_block in range(n_rows):
        nodes[in_block] = 0
        moving[in_block] = in_block
    move = np.uint64(first_move)
    n_active = np.uint64(0 if is_leaf(tree, 0) else n_rows)
    while n_active > 0:
        n_moving = np.uint64(0)
        for i in range(n_active):
            in_block = moving[i]
            position, node = np.uint64(start) + in_block, nodes[in_block]
            column = tree.tests[node].column
            new_cell = _cell(matrix, column, shuffle.donors[position])
            child = next_node(tree, node, _cell(matrix, column, shuffle.rows[position]))
            other_child = next_node(tree, node, new_cell)

            # A jump would be mispredicted, so a detour is always written, and then perhaps not counted.
            shuffle.position[move] = position
            shuffle.column[move] = column
            shuffle.new_leaf[move] = other_child
            shuffle.new_cell[move] = new_cell
            starts_detour = np.uint64(other_child != child) & ~(shuffle.has_detour[column] >> in_block)
            shuffle.has_detour[column] |= starts_detour << in_block
            move += starts_detour

            nodes[in_block] = child
            moving[n_moving] = in_block
            n_moving += np.uint64(not is_leaf(tree, child))
        n_active = n_moving
    for each in range(np.uint64(first_move), move):
        shuffle.old_leaf[each] = nodes[shuffle.position[each] - start]
        shuffle.has_detour[shuffle.column[each]] = 0
    return np.int64(move)


@inline_subkernel
def _follow_detours(tree: PackedTree, matrix: MatrixView, shuffle: _Shuffle, start: int, stop: int) -> None:
    for i in range(stop - start):
        shuffle.moving[i] = start + i
    cells = stack_array(np.float64, 2)  # The row's own and the new one. Indexing chooses without a jump.
    n_active = np.uint64(stop - start)
    while n_active > 0:
        n_moving = np.uint64(0)
        for i in range(n_active):
            move = shuffle.moving[i]
            node = np.uint64(shuffle.new_leaf[move])
            column = tree.tests[node].column
            cells[0] = _cell(matrix, column, shuffle.rows[np.uint64(shuffle.position[move])])
            cells[1] = shuffle.new_cell[move]
            child = next_node(tree, node, cells[np.uint64(column == shuffle.column[move])])
            shuffle.new_leaf[move] = child
            shuffle.moving[n_moving] = move
            n_moving += np.uint64(child != node)
        n_active = n_moving


@inline_subkernel
def _cell(matrix: MatrixView, column: Any, row: int) -> float:
    """`cell`, without a call if the table is dense."""
    return cell(matrix, int64(column), row) if len(matrix.indptr) else stored_cell(matrix, column, row)
