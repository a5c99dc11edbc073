"""The bottom of the tree: a small node's rows move to one worker, where the ordinary grower takes over."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from dask.delayed import delayed

from ..._data import Table
from ..._runtime import Progress
from ..._tree.growing import PreparedData, grow, grow_subtree
from ..._tree.nodes import Nodes
from ..._tree.settings import Settings, Targets, bytes_to_grow
from ..cluster import broadcast, on_worker
from ..spill import SpillFile, block_rows, spill
from .histograms import Scales, by_node
from .rows import PartitionedRows, weights_in
from .top_levels import Node, TopLevelGrower

_GROUPED_SHARE = 0.1  # Of a worker's memory: a shelf passes through it known, should Dask choose to move one.


class Plan(NamedTuple):
    n_levels: np.ndarray
    n_classes: tuple[int, ...]
    settings: Settings


def _plan(rows: PartitionedRows, settings: Settings) -> Plan:
    return Plan(rows.merged.schema.n_levels, tuple(map(len, rows.merged.classes)), settings)


def bytes_a_row(rows: PartitionedRows, settings: Settings) -> float:
    """At the peak of growing: the row itself, the grower's copy of it, and its share of the nodes."""
    n_values = sum(map(len, rows.merged.classes)) or 1
    n_nodes = min(1 / settings.min_samples_leaf, 2.0 ** min(settings.max_depth or 64, 64) / 1e5)
    return (
        rows.dtype.itemsize
        + bytes_to_grow(1, len(rows.merged.schema.columns))
        + n_nodes * (200 + 16 * n_values)
    )


def _gather(pieces: list[SpillFile], plan: Plan) -> tuple[Table, Targets]:
    records, done = np.empty(sum(piece.n_rows for piece in pieces), pieces[0].dtype), 0
    for piece in pieces:
        done += len(piece.read_into(records[done : done + piece.n_rows]))
    y = records["y"].astype(np.int32 if plan.n_classes else np.float64)
    return Table(records["x"]), Targets(y[:, None], plan.n_classes, weights_in(records))


def _grow_all(spill_files: list[SpillFile], plan: Plan) -> Nodes:
    table, targets = _gather(spill_files, plan)
    return grow(PreparedData(table, plan.n_levels), targets, plan.settings)


def grow_in_one_place(rows: PartitionedRows, settings: Settings) -> Nodes:
    return rows.cluster.compute([delayed(_grow_all)(rows.spill_files, broadcast(_plan(rows, settings)))])[0]


def _group_by_node(batch: list[SpillFile], where: tuple[Nodes, np.ndarray]) -> SpillFile:
    """The rows again, with a stretch for each small node in each block."""
    counts, as_bytes = [], np.dtype((np.void, batch[0].dtype.itemsize))  # NumPy copies these faster.
    buffer = np.empty(block_rows(batch), as_bytes)

    def sorted_blocks() -> Iterator[np.ndarray]:
        for records, rows, starts in by_node(batch, *where):
            counts.append(np.diff(starts))
            yield records.view(as_bytes).take(rows, out=buffer[: len(rows)], mode="clip")

    return spill(batch[0].fit_id, batch[0].dtype, sorted_blocks()).split_into_extents(np.concatenate(counts))


def _grow_below(node: Node, pieces: list[SpillFile], plan: Plan, scales: Scales) -> Nodes:
    table, targets = _gather(pieces, plan)
    data = PreparedData(table, plan.n_levels)
    return grow_subtree(data, targets, plan.settings, scales.known, node.pending, node.used)


def _grow_group(group: list[Node], pieces: list[SpillFile], plan: Plan, scales: Scales) -> dict[int, Nodes]:
    return {
        node.number: _grow_below(
            node, [piece.select_extents([at], len(group)) for piece in pieces], plan, scales
        )
        for at, node in enumerate(group)
    }


def grow_subtrees(top: TopLevelGrower, max_rows: int) -> dict[int, Nodes]:
    """The subtree of each small node, by its number."""
    small, cluster = sorted(top.small, key=lambda node: -node.n_rows), top.rows.cluster
    if not small:
        return {}
    # Neighbours in this order share a task while they are tiny, so that there are not many more than needed.
    group_of = np.cumsum([min(node.n_rows, max_rows // 4 + 1) for node in small]) // (max_rows // 4 + 1)
    groups = np.split(np.arange(len(small)), np.flatnonzero(np.diff(group_of)) + 1)
    where = broadcast((top.nodes(), np.array([node.number for node in small])))
    grouped = cluster.persist(
        [delayed(_group_by_node)(batch, where) for batch in top.rows.batches(_GROUPED_SHARE)]
    )
    pieces = []
    for spilled, location in zip(grouped, cluster.locations(grouped), strict=True):
        with on_worker(location):
            pieces.append([delayed(SpillFile.select_extents)(spilled, group, len(small)) for group in groups])
    plan, scales = broadcast(_plan(top.rows, top.settings._replace(threads=1))), broadcast(top.scales)
    tasks = [
        delayed(_grow_group)(broadcast([small[at] for at in group]), own, plan, scales)
        for group, *own in zip(groups, *pieces, strict=True)
    ]
    with Progress("Growing the subtrees", 1, top.settings.verbose):
        return {number: nodes for grown in cluster.compute(tasks) for number, nodes in grown.items()}
