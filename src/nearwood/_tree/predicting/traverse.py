"""The kernels that send dense rows down a tree.

A row's *end node* is its leaf or, in C4.5, the first test whose cell it misses. `fractional.py` goes on from
there. Rows arrive as a flat array of `cells`: cell (row, column) is at `row * row_step + column *
column_step`.
"""

import numpy as np

from ..._runtime import kernel
from ..._runtime.simd.memory import load_at, prefetch
from .packed_tree import PackedTree, next_node

BLOCK_ROWS = (
    128  # Enough loads in flight to hide the wait for memory, and few enough to stay in the L1 cache.
)
_LEVELS_PER_ROUND = 4  # Dropping the finished rows costs about one level, so it is not done at every one.
_MAX_PREFETCH_BYTES = 32  # At each step. Half a cache line, so that fetching whole rows skips none.

NOT_FLOATS = -2
# Where NumPy's stable ABI puts three pointers in an array object, and the type's letter in a dtype object.
_DATA_OFFSET = object.__basicsize__
_STRIDES_OFFSET = object.__basicsize__ + 24
_DTYPE_OFFSET = object.__basicsize__ + 40
_LETTER_OFFSET = object.__basicsize__ + 9
_FLOAT32, _FLOAT64 = ord("f"), ord("d")


@kernel
def apply_row(tree: PackedTree, array: int) -> int:
    """The end node of the first row of the 2-D array of this `id`, or NOT_FLOATS.

    Taking the array itself would need a compilation for each dtype, layout and read-only flag, and asking
    Python for its address would take longer than the traversal.
    """
    dtype = load_at(load_at(array + _DTYPE_OFFSET, np.int64) + _LETTER_OFFSET, np.uint8)
    if dtype != _FLOAT32 and dtype != _FLOAT64:
        return NOT_FLOATS
    first_cell = load_at(array + _DATA_OFFSET, np.int64)
    strides = load_at(array + _STRIDES_OFFSET, np.int64)
    column_stride = load_at(strides + 8, np.int64)
    node = np.uint32(0)
    while True:
        address = first_cell + np.int64(tree.tests[node].column) * column_stride
        cell = np.float64(load_at(address, np.float32)) if dtype == _FLOAT32 else load_at(address, np.float64)
        child = next_node(tree, node, cell)
        if child == node:
            return np.int64(node)  # type: ignore[return-value]
        node = child


@kernel
def apply_block(
    tree: PackedTree,
    cells: np.ndarray,
    row_step: int,
    column_step: int,
    end_nodes: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Write each row's end node to `end_nodes`. `scratch` is uint64 (3, BLOCK_ROWS).

    One row's steps wait for each other, and a processor guesses half its branches wrong. So a block of rows
    goes down a level at a time without branching, and every few levels the rows that have ended leave it.
    What remains is the wait for memory. Short rows are prefetched whole, a block ahead, a little at each
    step; otherwise each step prefetches the cell that its row needs next.
    """
    nodes, offsets, rows = scratch[0], scratch[1], scratch[2]  # Of each row that is still in the block.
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
                end_nodes[row] = node
                nodes[n_moving], offsets[n_moving], rows[n_moving] = node, offset, row
                if tree.is_simple:
                    first_child = tree.tests[node].link >> np.uint32(1)
                    n_moving += np.uint64(first_child != node)
                else:
                    cell = cells[offset + tree.tests[node].column * step]
                    n_moving += np.uint64(next_node(tree, node, cell) != node)
            n_active = n_moving
            n_levels = _LEVELS_PER_ROUND
