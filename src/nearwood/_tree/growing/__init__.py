"""One grower for CART, ID3 and C4.5. docs/architecture.md has a map."""

import numpy as np

from ..._data import Table
from ..._runtime import Progress, parallel_map
from ..nodes import Nodes
from ..settings import Settings, Targets
from .assembly import assemble
from .buffers import Task
from .data.column_kinds import column_values
from .decimals import cover_decimals
from .fit_state import Job, prepare
from .grower import COUNT_BINS, SEARCH, SETTLE, START
from .memory import NoRoomForNodes, explain_memory
from .scheduler import Schedule
from .state import WEIGHT


def grow(table: Table, n_levels: np.ndarray, targets: Targets, settings: Settings) -> Nodes:
    """Grow a tree, unpruned. With `max_leaf_nodes`, a tree that contains the best-first one."""
    with Progress("Growing the tree", table.n_rows, settings.verbose) as progress:
        try:
            return grow_job(prepare(table, n_levels, targets, settings), settings, progress)
        except MemoryError as error:
            n_nodes = error.n_nodes if isinstance(error, NoRoomForNodes) else None
            raise MemoryError(explain_memory(table, targets, settings, n_nodes)) from None


def grow_job(job: Job, settings: Settings, progress: Progress) -> Nodes:
    schedule, root = Schedule(job, settings.max_leaf_nodes, progress), Task.root(job)
    schedule.worker(0).advance(root, START)
    pages = schedule.finish(root.detach(0) if job.spreads else root)
    del schedule, root
    # Nothing points into it any more, and assembly needs the memory.
    job.rows.entries.resize(0, refcheck=False)
    n_nodes = sum(len(page["parent"]) for page in pages)
    try:
        nodes = assemble(pages, job.value_shape, job.threads)
    except MemoryError:
        raise NoRoomForNodes(n_nodes) from None
    restore_scales(nodes, job, settings)
    if settings.algorithm == "c45":
        _snap_thresholds(nodes, job, len(job.rows.origin))
    return nodes


def restore_scales(nodes: Nodes, job: Job, settings: Settings) -> None:
    """From the job's units of weight and target to the user's."""
    nodes.weight[:] *= job.weight_scale
    if job.target_scale != 1:
        with np.errstate(over="ignore"):
            nodes.value[:] *= job.target_scale
            for _ in range(2 if settings.criterion == "squared_error" else 1):
                nodes.impurity[:] *= job.target_scale


def _snap_thresholds(nodes: Nodes, job: Job, n_rows: int) -> None:
    """C4.5 lowers each threshold to the nearest value in the training set."""
    tests = np.flatnonzero(~np.isnan(nodes.threshold))

    def snap(column: int) -> None:
        values = np.sort(column_values(job.columns.source, column, n_rows))
        here = tests[nodes.feature[tests] == column]
        lowered = values[np.searchsorted(values, nodes.threshold[here], "right") - 1]
        nodes.threshold[here] = cover_decimals(lowered, values)

    parallel_map(snap, np.unique(nodes.feature[tests]).tolist(), job.threads)


def score_columns(table: Table, n_levels: np.ndarray, targets: Targets, settings: Settings) -> np.ndarray:
    """The fall in impurity, or the gain ratio, of each column's best split at the root; 0 without one."""
    job = prepare(table, n_levels, targets, settings)
    job = job._replace(rules=job.rules.replace(every_column=1))
    schedule, root = Schedule(job, None, Progress("", 0, False)), Task.root(job)
    schedule.worker(0).advance(root, START | COUNT_BINS | SETTLE)
    frame, scores = root.frames[0], np.zeros(table.n_columns)
    if frame["open"]:
        schedule.share_columns([root], SEARCH)
        offers = root.stack.offers[: frame["n_spans"]]
        with np.errstate(all="ignore"):
            per_gain = (frame["step"] * job.target_scale) ** 2 / (np.log(2) if job.rules.logarithmic else 1)
            found = offers["score"] * (
                1 / offers["split_info"] if job.rules.ratio else per_gain / root.stack.totals[0, WEIGHT]
            )
        scores[root.stack.spans[0, : len(offers)]["column"]] = np.where(offers["score"] > 0, found, 0.0)
    return scores
