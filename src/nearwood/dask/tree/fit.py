"""Growing a tree on partitions: its top by passes over all rows, then each subtree on one worker."""

import uuid
from typing import Any

import numpy as np

from ..._tree.estimators.persistence import Fitted
from ..._tree.nodes import Nodes
from ..._tree.pruning.pessimistic import prune_pessimistically
from ..._tree.settings import Settings
from ..cluster import WORKING_SHARE, Cluster
from ..partition_schema import ReadOptions
from ..spill import clear
from .dataset_stats import compute_dataset_stats
from .rows import PartitionedRows, load_rows
from .subtrees import bytes_per_row, grow_in_one_place, grow_subtrees
from .top_levels import TopLevelGrower

_SUPPORTED: dict[str, tuple[Any, ...]] = {
    "criterion": ("gini", "entropy", "log_loss", "gain_ratio", "squared_error", "friedman_mse"),
    "splitter": ("best",),
    "max_features": (None,),
    "monotonic_cst": (None,),
    "pruning": (None, "pessimistic"),
}
_CELLS_NOT_WORTH_SHARING = 1 << 24  # One worker grows their tree in the time that a few passes take.
_MAX_WORKER_ROWS = 1 << 29  # Half of what one fit in memory takes.


def check_tree(estimator: Any) -> None:
    estimator._check_parameters()
    for name, allowed in _SUPPORTED.items():
        value = getattr(estimator, name, allowed[0])
        if not (isinstance(value, str | None) and value in allowed):
            choices = [repr(choice) for choice in allowed if estimator._constraints[name].allows(choice)]
            message = f"{name}={value!r} is not supported on Dask. Use {' or '.join(choices)}."
            if name == "pruning":
                message += " The fitted model's prune method takes validation rows."
            raise ValueError(message)


def fit_tree(estimator: Any, cluster: Cluster, parts: list[tuple[Any, Any, Any]]) -> Any:
    """`parts` has the tasks of X, y and the weights for each partition."""
    fit_id = uuid.uuid4().hex
    try:
        rows = load_rows(fit_id, cluster, parts, ReadOptions.of(estimator))
        merged = rows.merged
        if merged.classes:
            estimator._check_classes(merged.classes, merged.n_rows)
        settings = estimator._settings(merged.schema, rows.n_rows, merged.n_classes, 1, estimator._seeds())
        nodes = _grow(rows, settings._replace(threads=cluster.threads))
    finally:
        cluster.everywhere(clear, fit_id)
    nodes = estimator._apply_size_limits(estimator._new_tree(nodes, merged.schema, merged.n_classes)).nodes
    if estimator.pruning == "pessimistic":
        nodes = prune_pessimistically(nodes, estimator.confidence)
    # Wider cells would take another pass to check, so for them this stays unknown.
    is_float32 = merged.schema._numeric and rows.dtype["x"].base == np.float32
    fitted = Fitted(
        merged.schema,
        merged.classes,
        nodes,
        class_row_weights=merged.class_row_weights,
        survives_float32=True if is_float32 else None,
        missing_columns=merged.missing_columns,
        smoothing=float(estimator.smoothing),
    )
    return estimator._set_fitted(fitted)


def _grow(rows: PartitionedRows, settings: Settings) -> Nodes:
    cluster = rows.cluster
    memory = WORKING_SHARE * cluster.memory
    rows_that_fit = min(int(memory / bytes_per_row(rows, settings)), _MAX_WORKER_ROWS)
    n_columns = len(rows.merged.schema.columns)
    fair_share = max(rows.n_rows // cluster.workers, _CELLS_NOT_WORTH_SHARING // n_columns)
    rows_per_worker = min(rows_that_fit, fair_share)
    if rows.n_rows <= rows_per_worker:
        return grow_in_one_place(rows, settings)

    max_rows = max(rows_per_worker // cluster.threads, 1)  # Of a subtree: each thread grows one.
    top = TopLevelGrower(rows, settings, *compute_dataset_stats(rows, settings))
    small = top.grow(max_rows, memory / cluster.threads)
    return top.finish(grow_subtrees(top, small, max_rows))
