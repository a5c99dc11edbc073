"""The kernels that send rows down a tree.

Rows arrive as a flat array of `cells`: cell (row, column) is at `row * row_step + column * column_step`.
"""

import numpy as np

from ..._runtime import kernel
from .router import Router, next_node

BLOCK = 256
_LEVELS_PER_ROUND = 4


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
    """Write to `stops` the node where each row stops. `scratch` is uint64 (4, BLOCK).

    One row's steps wait for each other, and a processor guesses half its branches wrong. So a block of rows
    goes down a level at a time without branching, and every few levels the rows that have stopped leave it.
    """
    step = np.uint64(column_step)
    for start in range(0, len(stops), BLOCK):
        active = min(BLOCK, len(stops) - start)
        for i in range(active):
            scratch[0, i], scratch[1, i], scratch[2, i] = 0, (start + i) * row_step, start + i
        while active > 0:
            for _ in range(_LEVELS_PER_ROUND):
                for i in range(active):
                    node = scratch[0, i]
                    cell = cells[scratch[1, i] + router.tests[node].column * step]
                    scratch[0, i], scratch[3, i] = next_node(router, node, cell), node
            moving = np.uint64(0)
            for i in range(active):
                node, offset, row, before = scratch[0, i], scratch[1, i], scratch[2, i], scratch[3, i]
                stops[row] = node
                scratch[0, moving], scratch[1, moving], scratch[2, moving] = node, offset, row
                moving += np.uint64(node != before)
            active = np.int64(moving)  # type: ignore[assignment]
