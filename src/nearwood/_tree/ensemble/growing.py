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
    if threads > 1 and data.reuse:
        prepare(data, *plan(seeds[0]))
    # The last round has fewer trees than threads. They share the threads that would be left idle.
    n_last = len(seeds) % threads

    def grow_one(position: int) -> Result:
        own_threads = threads // n_last if position >= len(seeds) - n_last else 1
        targets, settings = plan(seeds[position])
        return finish(targets, grow(data, targets, settings._replace(threads=own_threads)))

    return parallel_map(grow_one, range(len(seeds)), threads)
