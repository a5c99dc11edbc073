"""A Dask data frame that Dask knows to hold one row for each row of another, in the same order.

Dask joins two frames by position only if both derive from one source through blockwise steps. Any others it
joins by index, and the index of files written without one starts again in each file. `map_partitions` is
blockwise, but allows one task a partition, where a search of partitioned neighbours takes many. So here is a
step that counts as blockwise while Dask plans, and then turns into any graph of tasks.
"""

import uuid
from collections.abc import Callable
from functools import cached_property
from typing import Any

from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Blockwise, Expr
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias

TaskBuilder = Callable[[list[Delayed]], list[Delayed]]


def map_partitions_by_graph(frame: Any, build_tasks: TaskBuilder, meta: Any) -> Any:
    """`build_tasks` gets the partitions of `frame`, as Dask finally cuts it, and gives a task for each."""
    return new_collection(_RowWise(frame.expr, _Recipe(build_tasks, meta)))


class _Recipe:
    """Dask names a step after a hash of its operands. This one has a random name, so no model is hashed."""

    def __init__(self, build_tasks: TaskBuilder, meta: Any) -> None:
        self.build_tasks = build_tasks
        self.meta = meta
        self.token = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self.token


class _RowWiseTasks(Expr):
    _parameters = ["frame", "recipe"]

    @cached_property
    def _meta(self) -> Any:
        return self.recipe.meta

    def _divisions(self) -> Any:
        return self.frame.divisions

    def _layer(self) -> dict[Any, Any]:
        # Dask supplies the tasks of `frame` itself, so its partitions stand here as keys without a graph.
        name = self.frame._name
        no_tasks = HighLevelGraph({name: {}}, {name: set()})
        partitions = [Delayed((name, index), no_tasks, layer=name) for index in range(self.npartitions)]
        results = self.recipe.build_tasks(partitions)
        layer = dict(HighLevelGraph.merge(*(result.dask for result in results)))
        for index, result in enumerate(results):
            layer[self._name, index] = Alias((self._name, index), result.key)
        return layer


class _RowWise(Blockwise):
    _parameters = ["frame", "recipe"]

    @cached_property
    def _meta(self) -> Any:
        return self.recipe.meta

    def _lower(self) -> Expr:
        return _RowWiseTasks(self.frame, self.recipe)
