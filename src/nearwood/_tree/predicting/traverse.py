"""The kernels that send dense rows down trees.

A row's *end node* is its leaf or, in C4.5, the first test whose cell it misses. `fractional.py` goes on from
there. Rows arrive as a flat array of `cells`: cell (row, column) is at `row * row_step + column *
column_step`.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, kernel
from ..._runtime.simd.memory import load_at, prefetch
from ..._runtime.simd.vector import stack_array
from .packed_tree import PackedTree, PackedTrees, is_leaf, next_node, tree_at

# Enough loads in flight to hide the wait for memory, and few enough to stay in the L1 cache.
BLOCK_ROWS = 128
_LEVELS_PER_ROUND = 4  # Dropping the finished rows costs about one level, so it is not done at every one.
_MAX_PREFETCH_BYTES = 32  # At each step. Half a cache line, so that fetching whole rows skips none.
_NODES_PER_CACHE_LINE = 4
_MAX_READ_NODES_PER_ROW = 128  # Fewer rows miss so few cache lines that reading all would take longer.
_MAX_READ_NODES = 2**19  # 8 MB. More would not stay in the cache.

NOT_FLOATS = -2
# Where NumPy's stable ABI puts three pointers in an array object, and the type's letter in a dtype object.
_DATA_OFFSET = object.__basicsize__
_STRIDES_OFFSET = object.__basicsize__ + 24
_DTYPE_OFFSET = object.__basicsize__ + 40
_LETTER_OFFSET = object.__basicsize__ + 9
_FLOAT32, _FLOAT64 = ord("f"), ord("d")


@inline_subkernel
def _first_row(array: int) -> tuple[int, int, int]:
    """The type's letter, the first cell's address and the columns' stride of the 2-D array of this `id`.

    Taking the array itself would need a compilation for each dtype, layout and read-only flag, and asking
    Python for its address would take longer than the traversal. Making a `MatrixView` takes four times as
    long as the whole of `predict`.
    """
    letter = load_at(load_at(array + _DTYPE_OFFSET, np.int64) + _LETTER_OFFSET, np.uint8)
    strides = load_at(array + _STRIDES_OFFSET, np.int64)
    return letter, load_at(array + _DATA_OFFSET, np.int64), load_at(strides + 8, np.int64)


@inline_subkernel
def _step_row(tree: PackedTree, node: Any, row: tuple[int, int, int]) -> Any:
    letter, first_cell, column_stride = row
    address = first_cell + np.int64(tree.tests[node].column) * column_stride
    cell = np.float64(load_at(address, np.float32)) if letter == _FLOAT32 else load_at(address, np.float64)
    return next_node(tree, node, cell)


@kernel
def apply_row(tree: PackedTree, array: int) -> int:
    """The end node of the first row of the array of this `id`, or NOT_FLOATS."""
    row = _first_row(array)
    if row[0] != _FLOAT32 and row[0] != _FLOAT64:
        return NOT_FLOATS
    node = np.uint32(0)
    while True:
        child = _step_row(tree, node, row)
        if child == node:
            return np.int64(node)  # type: ignore[return-value]
        node = child


@kernel
def apply_row_to_all(trees: PackedTrees, array: int, end_nodes: np.ndarray) -> int:
    """The same for every tree, into zeroed `end_nodes` of shape (trees, 1). Returns 0 or NOT_FLOATS.

    A forest seldom fits the cache. So a block of trees takes each step together, and waits for memory once.
    """
    row = _first_row(array)
    if row[0] != _FLOAT32 and row[0] != _FLOAT64:
        return NOT_FLOATS
    moving = stack_array(np.uint64, BLOCK_ROWS)  # The trees in which the row has not ended.
    for start in range(0, len(end_nodes), BLOCK_ROWS):
        n_active = np.uint64(min(BLOCK_ROWS, len(end_nodes) - start))
        for i in range(n_active):
            moving[i] = start + np.int64(i)
        while n_active > 0:
            n_moving = np.uint64(0)
            for i in range(n_active):
                index = moving[i]
                tree = tree_at(trees, index)
                node = np.uint32(end_nodes[index, 0])
                child = _step_row(tree, node, row)
                prefetch(tree.tests, np.int64(child))  # type: ignore[call-arg]
                end_nodes[index, 0] = child
                moving[n_moving] = index
                n_moving += np.uint64(child != node)
            n_active = n_moving
    return 0


@kernel
def apply_block(
    trees: PackedTrees,
    cells: np.ndarray,
    row_step: int,
    column_step: int,
    cells_are_cold: bool,
    first_tree: int,
    end_nodes: np.ndarray,
) -> None:
    """Write each row's end node to `end_nodes`, which is (trees, rows), in the trees from `first_tree` on."""
    for index in range(len(end_nodes)):
        tree = tree_at(trees, first_tree + index)
        prefetches = cells_are_cold and first_tree + index == 0
        if len(trees.addresses) > 1:
            end_nodes[index, 0] = _read_into_cache(tree, end_nodes.shape[1])  # Overwritten below.
        _apply_tree(tree, cells, row_step, column_step, prefetches, end_nodes[index])


@inline_subkernel
def _read_into_cache(tree: PackedTree, n_rows: int) -> int:
    """The other trees have pushed this one out of the cache, and reading it in order is ten times quicker.

    A processor drops prefetches that come this fast. So these are loads, whose sum the caller must keep.
    """
    total = 0
    if len(tree.tests) <= min(_MAX_READ_NODES_PER_ROW * n_rows, _MAX_READ_NODES):
        for node in range(0, len(tree.tests), _NODES_PER_CACHE_LINE):
            total += tree.tests[np.uint64(node)].link
    return total


@inline_subkernel
def _apply_tree(
    tree: PackedTree,
    cells: np.ndarray,
    row_step: int,
    column_step: int,
    prefetches: bool,
    end_nodes: np.ndarray,
) -> None:
    """Send the rows down one tree.

    One row's steps wait for each other, and a processor guesses half its branches wrong. So a block of rows
    goes down a level at a time without branching, and every few levels the rows that have ended leave it.
    What remains is the wait for memory. If it `prefetches`, short rows are fetched whole, a block ahead, a
    little at each step; otherwise each step fetches the cell that its row needs next. Rows that are in the
    cache, from being copied or from an earlier tree, go a third quicker without that.
    """
    # Of each row that is still in the block.
    nodes = stack_array(np.uint64, BLOCK_ROWS)
    offsets = stack_array(np.uint64, BLOCK_ROWS)
    rows = stack_array(np.uint64, BLOCK_ROWS)
    n_rows = len(end_nodes)
    step = np.uint64(column_step)
    cells_per_step = (row_step + tree.usual_depth - 1) // tree.usual_depth
    fetches_rows = column_step == 1 and cells_per_step * cells.itemsize <= _MAX_PREFETCH_BYTES
    for start in range(0, n_rows, BLOCK_ROWS):
        n_active = np.uint64(BLOCK_ROWS if start + BLOCK_ROWS < n_rows else n_rows - start)
        for i in range(n_active):
            nodes[i] = 0
            offsets[i] = (start + np.int64(i)) * row_step
            rows[i] = start + np.int64(i)
        in_next_block = (start + BLOCK_ROWS) * row_step
        n_levels = tree.usual_depth
        while n_active > 0:
            for _ in range(n_levels):
                if not prefetches:
                    for i in range(n_active):
                        node = nodes[i]
                        nodes[i] = next_node(tree, node, cells[offsets[i] + tree.tests[node].column * step])
                    continue
                for i in range(n_active):
                    node = nodes[i]
                    child = next_node(tree, node, cells[offsets[i] + tree.tests[node].column * step])
                    nodes[i] = child
                    in_next_block += cells_per_step
                    if fetches_rows:
                        wanted = in_next_block
                    else:
                        wanted = np.int64(offsets[i] + tree.tests[child].column * step)  # type: ignore[assignment]
                    prefetch(cells, wanted)  # type: ignore[call-arg]

            # Each row is copied to the front, where the next overwrites it unless it is still moving.
            n_moving = np.uint64(0)
            for i in range(n_active):
                node, offset, row = nodes[i], offsets[i], rows[i]
                if tree.is_simple:
                    is_moving = not is_leaf(tree, node)
                else:  # Only a step tells whether a row has stopped at a missing cell.
                    child = next_node(tree, node, cells[offset + tree.tests[node].column * step])
                    is_moving = child != node
                    node = np.uint64(child)
                end_nodes[row] = node
                nodes[n_moving], offsets[n_moving], rows[n_moving] = node, offset, row
                n_moving += np.uint64(is_moving)
            n_active = n_moving
            n_levels = _LEVELS_PER_ROUND
