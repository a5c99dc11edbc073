"""The bottom of the tree: a small node's rows move to one worker, where the ordinary grower takes over."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from dask.delayed import delayed

from .._data import Table
from .._runtime import Progress
from .._tree.growing import grow, grow_job
from .._tree.growing.job import prepare
from .._tree.growing.state import USED
from .._tree.nodes import Nodes
from .._tree.settings import Settings, Targets, bytes_to_grow
from .cluster import at_home, once
from .rows import Rows, weights_in
from .shelf import Shelf, block_rows, shelve
from .tally import GRID, Scales, by_node, round_terms, terms_of
from .top import Node, Top

_DEALT_SHARE = 0.1  # Of a worker's memory: a shelf passes through it whole, should Dask choose to move one.


class Plan(NamedTuple):
    n_levels: np.ndarray
    n_classes: tuple[int, ...]
    settings: Settings


def _plan(rows: Rows, settings: Settings) -> Plan:
    return Plan(rows.common.schema.n_levels, tuple(map(len, rows.common.classes)), settings)


def bytes_a_row(rows: Rows, settings: Settings) -> float:
    """At the peak of growing: the row itself, the grower's copy of it, and its share of the nodes."""
    n_values = sum(map(len, rows.common.classes)) or 1
    n_nodes = min(1 / settings.min_samples_leaf, 2.0 ** min(settings.max_depth or 64, 64) / 1e5)
    return (
        rows.dtype.itemsize
        + bytes_to_grow(1, len(rows.common.schema.columns))
        + n_nodes * (200 + 16 * n_values)
    )


def _gather(pieces: list[Shelf], plan: Plan) -> tuple[Table, Targets]:
    records, done = np.empty(sum(piece.n_rows for piece in pieces), pieces[0].dtype), 0
    for piece in pieces:
        done += len(piece.read_into(records[done : done + piece.n_rows]))
    y = records["y"].astype(np.int32 if plan.n_classes else np.float64)
    return Table(records["x"]), Targets(y[:, None], plan.n_classes, weights_in(records))


def _grow_all(shelves: list[Shelf], plan: Plan) -> Nodes:
    table, targets = _gather(shelves, plan)
    return grow(table, plan.n_levels, targets, plan.settings)


def grow_in_one_place(rows: Rows, settings: Settings) -> Nodes:
    return rows.cluster.compute([delayed(_grow_all)(rows.shelves, once(_plan(rows, settings)))])[0]


def _deal(lane: list[Shelf], where: tuple[Nodes, np.ndarray]) -> Shelf:
    """The rows again, with a stretch for each small node in each block."""
    counts, as_bytes = [], np.dtype((np.void, lane[0].dtype.itemsize))  # NumPy copies these faster.
    buffer = np.empty(block_rows(lane), as_bytes)

    def sorted_blocks() -> Iterator[np.ndarray]:
        for records, rows, starts in by_node(lane, *where):
            counts.append(np.diff(starts))
            yield records.view(as_bytes).take(rows, out=buffer[: len(rows)], mode="clip")

    return shelve(lane[0].fit, lane[0].dtype, sorted_blocks()).divided(np.concatenate(counts))


def _grow_below(node: Node, pieces: list[Shelf], plan: Plan, scales: Scales) -> Nodes:
    table, targets = _gather(pieces, plan)
    job = prepare(table, plan.n_levels, targets, plan.settings, scales.whole)
    for name in "depth", "path", "unit", "step", "centre":
        job.root[name] = node.frame[name]
    job.spans["drawn"][list(node.used)] = USED
    if scales.whole.fractional or not scales.classify:  # The node may keep its parent's grid.
        terms = terms_of(targets.y[:, 0] / scales.whole.target_scale, targets.weight, scales, table.n_rows)
        round_terms(terms, np.array([node.grid], GRID))
        job.rows.amounts[:] = terms.amount
        if scales.whole.fractional:
            job.rows.weights[:] = terms.weight
        del terms
    return grow_job(job, plan.settings, Progress("", 0, False))


def _grow_batch(batch: list[Node], pieces: list[Shelf], plan: Plan, scales: Scales) -> dict[int, Nodes]:
    return {
        node.number: _grow_below(node, [piece.stretches([at], len(batch)) for piece in pieces], plan, scales)
        for at, node in enumerate(batch)
    }


def grow_subtrees(top: Top, most_rows: int) -> dict[int, Nodes]:
    """The subtree of each small node, by its number."""
    small, cluster = sorted(top.small, key=lambda node: -node.n_rows), top.rows.cluster
    if not small:
        return {}
    # Neighbours in this order share a task while they are tiny, so that there are not many more than needed.
    batch_of = np.cumsum([min(node.n_rows, most_rows // 4 + 1) for node in small]) // (most_rows // 4 + 1)
    batches = np.split(np.arange(len(small)), np.flatnonzero(np.diff(batch_of)) + 1)
    where = once((top.nodes(), np.array([node.number for node in small])))
    dealt = cluster.persist([delayed(_deal)(lane, where) for lane in top.rows.lanes(_DEALT_SHARE)])
    pieces = []
    for shelf, home in zip(dealt, cluster.homes(dealt), strict=True):
        with at_home(home):
            pieces.append([delayed(Shelf.stretches)(shelf, batch, len(small)) for batch in batches])
    plan, scales = once(_plan(top.rows, top.settings._replace(threads=1))), once(top.scales)
    tasks = [
        delayed(_grow_batch)(once([small[at] for at in batch]), own, plan, scales)
        for batch, *own in zip(batches, *pieces, strict=True)
    ]
    with Progress("Growing the subtrees", 1, top.settings.verbose):
        return {number: nodes for grown in cluster.compute(tasks) for number, nodes in grown.items()}
