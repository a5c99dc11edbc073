"""The kernels that send rows down a tree.

Rows arrive as a flat array of `cells`: cell (row, column) is at `row * row_step + column * column_step`.
"""

import numpy as np

from ..._runtime import kernel
from ..._runtime.simd.memory import prefetch
from .packed_tree import Router, next_node

BLOCK = 128
_LEVELS_PER_ROUND = 4
_MOST_BYTES_A_STEP = 32


@kernel
def descend_one(router: Router, X: np.ndarray) -> int:
    """The node where the first row of the 2-D `X` stops: its leaf, or the first test at which it spreads."""
    node = np.uint32(0)
    while True:
        child = next_node(router, node, X[0, router.tests[node].column])
        if child == node:
            return node  # type: ignore[return-value]
        node = child


@kernel
def descend(
    router: Router, cells: np.ndarray, row_step: int, column_step: int, stops: np.ndarray, scratch: np.ndarray
) -> None:
    """Write to `stops` the node where each row stops. `scratch` is uint64 (3, BLOCK).

    One row's steps wait for each other, and a processor guesses half its branches wrong. So a block of rows
    goes down a level at a time without branching, and every few levels the rows that have stopped leave it.
    What remains is the wait for memory. Short rows are fetched whole, a block ahead, a little at each step;
    otherwise each step fetches the cell that its row needs next.
    """
    nodes, offsets, rows = scratch[0], scratch[1], scratch[2]
    step, pace = np.uint64(column_step), (row_step + router.usual_depth - 1) // router.usual_depth
    streams = column_step == 1 and pace * cells.itemsize <= _MOST_BYTES_A_STEP
    for start in range(0, len(stops), BLOCK):
        active = np.uint64(BLOCK if start + BLOCK < len(stops) else len(stops) - start)
        for i in range(active):
            nodes[i], offsets[i], rows[i] = 0, (start + np.int64(i)) * row_step, start + np.int64(i)
        ahead, levels = (start + BLOCK) * row_step, router.usual_depth
        while active > 0:
            for _ in range(levels):
                for i in range(active):
                    node = nodes[i]
                    child = nodes[i] = next_node(
                        router, node, cells[offsets[i] + router.tests[node].column * step]
                    )
                    ahead += pace
                    prefetch(  # type: ignore[call-arg]
                        cells, ahead if streams else np.int64(offsets[i] + router.tests[child].column * step)
                    )
            moving = np.uint64(0)
            for i in range(active):
                node, offset, row = nodes[i], offsets[i], rows[i]
                stops[row] = node
                nodes[moving], offsets[moving], rows[moving] = node, offset, row
                if router.plain:
                    moving += np.uint64(router.tests[node].link >> np.uint32(1) != node)
                else:
                    cell = cells[offset + router.tests[node].column * step]
                    moving += np.uint64(next_node(router, node, cell) != node)
            active, levels = moving, _LEVELS_PER_ROUND
