"""Growing many trees from one table, on several threads."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from ..._data import Table
from ..._runtime import parallel_map
from ..growing import PreparedData, grow
from ..nodes import Nodes
from ..settings import Settings, Targets

Result = TypeVar("Result")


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
    data = PreparedData(table, n_levels, reuse=len(seeds) > 1, threads=threads)
    threads_a_tree = max(threads // len(seeds), 1)

    def grow_one(seed: int) -> Result:
        targets, settings = plan(seed)
        return finish(targets, grow(data, targets, settings._replace(threads=threads_a_tree)))

    return parallel_map(grow_one, seeds, threads)
