"""The bottom of the tree: a small node's rows move to one worker, where the ordinary grower takes over."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from dask.delayed import delayed

from ..._data import Table
from ..._runtime import Progress
from ..._tree.growing import PreparedData, grow, grow_subtree
from ..._tree.growing.fit_state import GlobalStats
from ..._tree.nodes import Nodes
from ..._tree.refining.histograms import RowSorter
from ..._tree.settings import Settings, Targets, bytes_to_grow
from ..cluster import broadcast, on_worker
from ..spill import SpillFile, block_rows, blocks, read_all, spill
from .rows import PartitionedRows, cells_in, targets_in
from .top_levels import TopLevelGrower, TopNode

_SORTED_SHARE = 0.1  # Of a worker's memory, for one file: should Dask move a file, all of it is in memory.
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


def grow_subtrees(top: TopLevelGrower, small: list[TopNode], max_rows: int) -> dict[int, Nodes]:
    """The subtree of each small node, by its number."""
    if not small:
        return {}
    cluster = top.rows.cluster
    small = sorted(small, key=lambda node: -node.n_rows)  # The largest start first.
    groups = _group_into_tasks(small, max_rows // _MIN_TASK_SHARE + 1)

    # Each worker sorts its own rows by node, so that a task then fetches only those that it needs.
    leaves = broadcast((top.nodes(), np.array([node.number for node in small])))
    batches = top.rows.batches(_SORTED_SHARE)
    sorted_files = cluster.persist([delayed(_sort_by_node)(batch, leaves) for batch in batches])
    parts_of_each_file = []
    for file, location in zip(sorted_files, cluster.locations(sorted_files), strict=True):
        with on_worker(location):
            parts_of_each_file.append(
                [delayed(SpillFile.select_extents)(file, group, len(small)) for group in groups]
            )

    plan = broadcast(_plan(top.rows, top.settings._replace(threads=1)))
    known = broadcast(top.known)
    tasks = [
        delayed(_grow_group)(broadcast([small[at] for at in group]), parts, plan, known)
        for group, *parts in zip(groups, *parts_of_each_file, strict=True)
    ]
    with Progress("Growing the subtrees", 1, top.settings.verbose):
        return {number: nodes for grown in cluster.compute(tasks) for number, nodes in grown.items()}


def _group_into_tasks(nodes: list[TopNode], task_rows: int) -> list[np.ndarray]:
    """Runs of positions in `nodes`. A node of `task_rows` or more is alone; smaller ones add up to that."""
    task_of_node = np.cumsum([min(node.n_rows, task_rows) for node in nodes]) // task_rows
    return np.split(np.arange(len(nodes)), np.flatnonzero(np.diff(task_of_node)) + 1)


def _sort_by_node(batch: list[SpillFile], leaves: tuple[Nodes, np.ndarray]) -> SpillFile:
    """The rows in a new file, which has an extent for each of the leaves in each block."""
    sorter = RowSorter(*leaves, block_rows(batch))
    as_bytes = np.dtype((np.void, batch[0].dtype.itemsize))  # NumPy copies these faster than records.
    buffer = np.empty(block_rows(batch), as_bytes)
    counts = []

    def sorted_blocks() -> Iterator[np.ndarray]:
        for records in blocks(batch):
            rows, offsets = sorter.sort(cells_in(records))
            counts.append(np.diff(offsets))
            yield records.view(as_bytes).take(rows, out=buffer[: len(rows)], mode="clip")

    file = spill(batch[0].fit_id, batch[0].dtype, sorted_blocks())
    return file.split_into_extents(np.concatenate(counts))


def _grow_whole_tree(files: list[SpillFile], plan: _Plan) -> Nodes:
    return grow(*_read_rows(files, plan), plan.settings)


def _grow_group(
    group: list[TopNode], files: list[SpillFile], plan: _Plan, known: GlobalStats
) -> dict[int, Nodes]:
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
