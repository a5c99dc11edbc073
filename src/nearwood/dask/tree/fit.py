"""Growing a tree on partitions: its top by passes over all rows, then each subtree on one worker."""

import uuid
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ..._tree.estimators.persistence import Fitted
from ..._tree.pruning.pessimistic import prune_pessimistically
from ..._tree.topology import graft
from ..cluster import Cluster
from ..schema_merge import Reading
from ..spill import clear
from .rows import compute_dataset_stats, load_rows
from .subtrees import bytes_a_row, grow_in_one_place, grow_subtrees
from .top_levels import TopLevelGrower

_SUPPORTED: dict[str, tuple[Any, ...]] = {
    "criterion": ("gini", "entropy", "log_loss", "gain_ratio", "squared_error", "friedman_mse"),
    "splitter": ("best",),
    "max_features": (None,),
    "monotonic_cst": (None,),
    "pruning": (None, "pessimistic"),
}
_WORKING_SHARE = 0.35  # Of a worker's memory. The rest is for Python, Dask and rows in transit.
_CELLS_NOT_WORTH_SHARING = 1 << 24  # One worker grows their tree in the time that a few passes take.


def check_tree(estimator: Any) -> None:
    estimator._check_parameters()
    for name, allowed in _SUPPORTED.items():
        value = getattr(estimator, name, allowed[0])
        if not (isinstance(value, str | None) and value in allowed):
            choices = " or ".join(
                repr(choice) for choice in allowed if estimator._constraints[name].allows(choice)
            )
            advice = " The fitted model's prune method takes validation rows." * (name == "pruning")
            raise ValueError(f"{name}={value!r} is not supported on Dask. Use {choices}.{advice}")


def fit_tree(estimator: Any, cluster: Cluster, parts: list[tuple[Any, Any, Any]]) -> Any:
    fit = uuid.uuid4().hex
    try:
        return _fit_tree(fit, estimator, cluster, parts)
    finally:
        cluster.everywhere(clear, fit)


def _fit_tree(fit: str, estimator: Any, cluster: Cluster, parts: list[tuple[Any, Any, Any]]) -> Any:
    reading = Reading(
        estimator.categorical_features,
        estimator._whole_number_levels,
        is_classifier(estimator),
        getattr(estimator, "class_weight", None),
    )
    rows = load_rows(fit, cluster, parts, reading)
    schema, classes, _ = rows.common
    settings = estimator._settings(schema, rows.n_rows, tuple(map(len, classes)), 1, estimator._seeds())
    settings = settings._replace(threads=cluster.threads)

    memory = _WORKING_SHARE * cluster.memory
    fitting = min(int(memory / bytes_a_row(rows, settings)), 2**29)
    fair_share = max(rows.n_rows // cluster.workers, _CELLS_NOT_WORTH_SHARING // len(schema.columns))
    if rows.n_rows <= min(fitting, fair_share):
        nodes = grow_in_one_place(rows, settings)
    else:
        max_rows = max(min(fitting, fair_share) // cluster.threads, 1)
        top = TopLevelGrower(rows, settings, *compute_dataset_stats(rows, settings))
        top.grow(max_rows, memory / cluster.threads)
        nodes = top.decide_missing(*graft(top.nodes(), grow_subtrees(top, max_rows)))
    nodes = estimator._apply_size_limits(estimator._new_tree(nodes, schema, tuple(map(len, classes)))).nodes
    if estimator.pruning == "pessimistic":
        nodes = prune_pessimistically(nodes, estimator.confidence)
    row_weights = None
    if rows.common.class_factors is not None and parts[0][2] is None:  # Each class's rows share one weight.
        row_weights = np.where(rows.common.class_factors > 0, rows.common.class_factors, 1.0)
    return estimator._set_fitted(Fitted(schema, classes, nodes, row_weights))
