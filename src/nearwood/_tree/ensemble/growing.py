"""Growing many trees from one table, on several threads."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from ..._data import Table
from ..._runtime import parallel_map
from ..growing import PreparedData, grow
from ..growing.fit import prepare
from ..nodes import Nodes
from ..settings import Settings, Targets

Result = TypeVar("Result")

_MIN_THREADED_CELLS = 2**11  # A tree on fewer is mostly Python's time, and threads only pass the GIL about.
_BYTES_A_ROW = 100  # At least half of what a tree allocates.
_MAX_COUNTED_BLOCK = 31 * 2**20  # glibc takes no note of a block above 32 MB.


def grow_trees(
    table: Table,
    n_levels: np.ndarray,
    seeds: Sequence[int],
    plan: Callable[[int], tuple[Targets, Settings]],
    finish: Callable[[Targets, Nodes], Result],
    threads: int,
) -> list[Result]:
    """For each seed, `finish` of the tree that `plan` asks for. Both run on the thread that grows it.

    The plans differ only in their weights, their seeds, and the limits that are shares of the rows.
    """
    if table.n_rows * table.n_columns < _MIN_THREADED_CELLS:
        threads = 1
    data = PreparedData(table, n_levels, reuse=len(seeds) > 1, threads=threads)
    if data.reuse:
        _keep_freed_memory(_BYTES_A_ROW * table.n_rows)
    if threads > 1 and data.reuse:
        prepare(data, *plan(seeds[0]))
    # The last round has fewer trees than threads. They share the threads that would be left idle.
    n_last = len(seeds) % threads

    def grow_one(position: int) -> Result:
        own_threads = threads // n_last if position >= len(seeds) - n_last else 1
        targets, settings = plan(seeds[position])
        return finish(targets, grow(data, targets, settings._replace(threads=own_threads)))

    return parallel_map(grow_one, range(len(seeds)), threads)


def _keep_freed_memory(n_bytes: int) -> None:
    """Have one tree's memory serve the next. Faulting it in anew for each took a tenth of a forest's time.

    glibc gives free memory back to the system once there is twice as much as the largest block that the
    program has freed (see M_MMAP_THRESHOLD in `man mallopt`). This block is never touched.
    """
    np.empty(min(n_bytes, _MAX_COUNTED_BLOCK), np.uint8)
