"""The bottom of the tree: a small node's rows move to one worker, where the ordinary grower takes over."""

from typing import NamedTuple

import numpy as np
from dask.delayed import delayed

from ..._data import Table
from ..._runtime import Progress
from ..._tree.growing import PreparedData, grow, grow_subtree
from ..._tree.growing.fit_state import GlobalStats
from ..._tree.nodes import Nodes
from ..._tree.settings import Settings, Targets, bytes_to_grow
from ..cluster import broadcast
from ..spill import SpillFile, read_all
from .rows import PartitionedRows, targets_in
from .top_levels import SetAsideNodes, TopLevelGrower, TopNode

_MIN_TASK_SHARE = 4  # Small nodes share a task until it has about 1 / this of the rows that one may have.
# To estimate the memory of a subtree's nodes, while they are both in the grower's buffers and in the tree.
_BYTES_PER_NODE = 200
_BYTES_PER_VALUE = 16
_TYPICAL_SUBTREE_ROWS = 1e5


class _Plan(NamedTuple):
    """What a worker needs beside the rows."""

    n_levels: np.ndarray
    n_classes: tuple[int, ...]
    settings: Settings


def _plan(rows: PartitionedRows, settings: Settings) -> _Plan:
    return _Plan(rows.merged.schema.n_levels, rows.merged.n_classes, settings)


def bytes_per_row(rows: PartitionedRows, settings: Settings) -> float:
    """At the peak of growing: the row itself, the grower's copy of it, and its share of the nodes."""
    max_leaves = 2.0 ** min(settings.max_depth or 64, 64)
    nodes_per_row = min(1 / settings.min_samples_leaf, max_leaves / _TYPICAL_SUBTREE_ROWS)
    node_bytes = _BYTES_PER_NODE + _BYTES_PER_VALUE * (sum(rows.merged.n_classes) or 1)
    return (
        rows.dtype.itemsize + bytes_to_grow(1, len(rows.merged.schema.columns)) + nodes_per_row * node_bytes
    )


def grow_in_one_place(rows: PartitionedRows, settings: Settings) -> Nodes:
    """The whole tree, for rows that fit one worker."""
    task = delayed(_grow_whole_tree)(rows.spill_files, broadcast(_plan(rows, settings)))
    return rows.cluster.compute([task])[0]


def grow_subtrees(top: TopLevelGrower, small: list[SetAsideNodes], max_rows: int) -> dict[int, Nodes]:
    """The subtree of each small node, by its number."""
    groups = [
        ([nodes[at] for at in positions], files.select(positions))
        for nodes, files in small
        if nodes
        for positions in _group_into_tasks(nodes, max_rows // _MIN_TASK_SHARE + 1)
    ]
    groups.sort(key=lambda group: -group[0][0].n_rows)  # The largest start first.
    plan = broadcast(_plan(top.rows, top.settings._replace(threads=1)))
    known = broadcast(top.known)
    tasks = [delayed(_grow_group)(broadcast(nodes), plan, known, *parts) for nodes, parts in groups]
    with Progress("Growing the subtrees", 1, top.settings.verbose and bool(tasks)):
        grown = top.rows.cluster.compute(tasks)
    return {number: subtree for of_task in grown for number, subtree in of_task.items()}


def _group_into_tasks(nodes: list[TopNode], task_rows: int) -> list[np.ndarray]:
    """Runs of positions in `nodes`. A node of `task_rows` or more is alone; smaller ones add up to that."""
    task_of_node = np.cumsum([min(node.n_rows, task_rows) for node in nodes]) // task_rows
    return np.split(np.arange(len(nodes)), np.flatnonzero(np.diff(task_of_node)) + 1)


def _grow_whole_tree(files: list[SpillFile], plan: _Plan) -> Nodes:
    return grow(*_read_rows(files, plan), plan.settings)


def _grow_group(group: list[TopNode], plan: _Plan, known: GlobalStats, *files: SpillFile) -> dict[int, Nodes]:
    subtrees = {}
    for at, node in enumerate(group):
        own = [file.select_extents([at], len(group)) for file in files]
        subtrees[node.number] = grow_subtree(
            *_read_rows(own, plan), plan.settings, known, node.pending, node.used_up
        )
    return subtrees


def _read_rows(files: list[SpillFile], plan: _Plan) -> tuple[PreparedData, Targets]:
    records = read_all(files)
    return PreparedData(Table(records["x"]), plan.n_levels), targets_in(records, plan.n_classes)
