"""One fit from start to end: set up its state, let the scheduler grow the nodes, and make a tree of them."""

from collections.abc import Collection

import numpy as np

from ..._runtime import Progress
from ..nodes import Nodes
from ..settings import Settings, Targets
from .algorithms import algorithm_of
from .assembly import assemble
from .criteria.criterion import ENTROPY, KINDS
from .criteria.entropy_poisson import LN2
from .criteria.statistics import WEIGHT
from .data.prepared import PreparedData
from .fit_state import FitState, GlobalStats, new_fit_state
from .grower import BUILD_HISTOGRAMS, CHOOSE_FEATURES, ROOT_STATS, SEARCH
from .memory import NoRoomForNodes, explain_memory
from .records import USED_UP
from .scheduler import Scheduler
from .tasks import SubtreeTask


def grow(data: PreparedData, targets: Targets, settings: Settings, rows: np.ndarray | None = None) -> Nodes:
    """Grow an unpruned tree on these rows of the data and the targets, or on all.

    With `max_leaf_nodes`, the tree contains the best-first one.
    """
    n_rows = data.table.n_rows if rows is None else len(rows)
    with Progress("Growing the tree", n_rows, settings.verbose) as progress:
        try:
            return _grow(new_fit_state(data, targets, settings, rows), progress)
        except MemoryError as error:
            n_nodes = error.n_nodes if isinstance(error, NoRoomForNodes) else None
            raise MemoryError(explain_memory(data.table, targets, settings, n_nodes)) from None


def prepare(data: PreparedData, targets: Targets, settings: Settings) -> None:
    """Rank or sort the columns now, if fits like this one will share that work."""
    new_fit_state(data, targets, settings)


def grow_subtree(
    data: PreparedData,
    targets: Targets,
    settings: Settings,
    known: GlobalStats,
    node: np.ndarray,
    used_up: Collection[int],
) -> Nodes:
    """Grow what a larger tree has below a PENDING_NODE, from that node's rows alone.

    `used_up` are the features on which a split above it has a branch for each value.
    """
    fit = new_fit_state(data, targets, settings, known=known)
    for name in "depth", "path", "weight_quantum", "y_quantum", "y_offset":
        fit.root[name] = node[name]
    fit.root_columns["status"][list(used_up)] = USED_UP
    return _grow(fit, Progress("", 0, False))


def _grow(fit: FitState, progress: Progress) -> Nodes:
    scheduler, root = Scheduler(fit, progress), SubtreeTask.root(fit)
    scheduler.worker(0).run(root, ROOT_STATS)
    chunks = scheduler.grow(root.detach(0) if fit.rows.has_fractional_rows else root)
    settings, value_shape, threads = fit.settings, fit.layout.value_shape, fit.threads
    matrix, n_rows, scales = fit.columns.matrix, fit.n_rows, (fit.weight_scale, fit.target_scale)
    fit.rows.entries.resize(0, refcheck=False)  # A caller may still hold the state.
    del scheduler, root, fit  # Assembly needs their memory.
    try:
        nodes = assemble(chunks, value_shape, threads)
    except MemoryError:
        raise NoRoomForNodes(sum(len(chunk.records) for chunk in chunks)) from None
    del chunks
    algorithm = algorithm_of(settings)
    algorithm.route_missing(nodes)
    if algorithm.move_thresholds:
        algorithm.move_thresholds(nodes, matrix, n_rows, threads)
    restore_scales(nodes, settings, *scales)
    return nodes


def restore_scales(nodes: Nodes, settings: Settings, weight_scale: float, target_scale: float) -> None:
    """From the grower's units of weight and target to the user's."""
    if weight_scale != 1:
        nodes.weight[:] *= weight_scale
    if target_scale != 1:
        with np.errstate(over="ignore"):
            nodes.value[:] *= target_scale
            nodes.impurity[:] *= target_scale
            if settings.criterion == "squared_error":
                nodes.impurity[:] *= target_scale


def score_columns(data: PreparedData, targets: Targets, settings: Settings) -> np.ndarray:
    """The fall in impurity, or the gain ratio, of each column's best split at the root; 0 without one."""
    fit = new_fit_state(data, targets, settings)._replace(every_column=True)
    scheduler, root = Scheduler(fit, Progress("", 0, False)), SubtreeTask.root(fit)
    scheduler.worker(0).run(root, ROOT_STATS | BUILD_HISTOGRAMS | CHOOSE_FEATURES)
    node, scores = root.nodes[0], np.zeros(data.table.n_columns)
    if not node["splittable"]:
        return scores
    scheduler.share_columns([root], SEARCH)
    splits = root.stack.splits[: node["n_columns"]]
    gains_something = splits["score"] > 0
    splits = splits[gains_something]
    with np.errstate(all="ignore"):
        if settings.criterion == "gain_ratio":
            scale = 1 / splits["split_info"]
        else:
            unit = LN2 if KINDS[settings.criterion] == ENTROPY else 1
            scale = (node["y_quantum"] * fit.target_scale) ** 2 / unit / root.stack.totals[0, WEIGHT]
        features = root.stack.columns[0, : node["n_columns"]]["feature"]
        scores[features[gains_something]] = splits["score"] * scale
    return scores
