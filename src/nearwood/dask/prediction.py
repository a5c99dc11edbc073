"""Lazy predictions, with the partitions of the input."""

import copy
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed
from sklearn.utils.validation import check_is_fitted

from .cluster import broadcast
from .expression import TaskBuilder, map_partitions_by_graph
from .neighbors import PartitionedNeighbors, ShardResults, vote
from .partitions import check_table, partitions_of


def predict(model: Any, X: Any) -> Any:
    """The model's predictions: a Dask array for an array, a Dask series with X's index for a data frame.

    Each worker gets the model once. Several outputs give a two-dimensional array, or a data frame.
    """
    return _call_lazily("predict", model, X)


def predict_proba(model: Any, X: Any) -> Any:
    """As `predict`, with a column for each of the model's classes."""
    return _call_lazily("predict_proba", model, X)


def kneighbors(model: PartitionedNeighbors, X: Any, n_neighbors: int | None = None) -> tuple[Any, Any]:
    """Dask arrays of the distances and the rows of each query's neighbours, in order of distance, then row.

    `model` comes from `nearwood.dask.fit`. Rows are positions in the whole collection that it was fitted on.
    """
    if not isinstance(model, PartitionedNeighbors):
        raise TypeError(f"Expected a neighbours model from nearwood.dask.fit, not {type(model).__name__}.")
    check_table(X)
    k = model.checked_count(n_neighbors)
    results = model.search(partitions_of(X), k)
    return (
        _as_array([part.distances for part in results], X, np.empty((0, k))),
        _as_array([part.rows for part in results], X, np.empty((0, k), np.int64)),
    )


def _call_lazily(method: str, model: Any, X: Any) -> Any:
    check_table(X)
    estimator = model.estimator if isinstance(model, PartitionedNeighbors) else model
    check_is_fitted(estimator)
    empty = _empty_result(estimator, method)
    if isinstance(model, PartitionedNeighbors):
        array_tasks = _voting_tasks(model, method, empty)
    else:
        array_tasks = _model_tasks(model, method, empty)
    if isinstance(X, da.Array):
        return _as_array(array_tasks(partitions_of(X)), X, empty)

    columns = list(estimator.classes_) if method == "predict_proba" else None

    def frame_tasks(partitions: list[Delayed]) -> list[Delayed]:
        pairs = zip(array_tasks(partitions), partitions, strict=True)
        return [delayed(_as_frame)(result, partition, columns) for result, partition in pairs]

    return map_partitions_by_graph(X, frame_tasks, _as_frame(empty, X._meta, columns))


def _model_tasks(model: Any, method: str, empty: np.ndarray) -> TaskBuilder:
    model = copy.copy(model)  # A later refit must not show.
    if hasattr(model, "n_jobs"):
        model.n_jobs = 1  # Dask's threads take a partition each.
    shared = broadcast(model)
    return lambda partitions: [delayed(_call)(shared, method, partition, empty) for partition in partitions]


def _call(model: Any, method: str, X: Any, empty: np.ndarray) -> np.ndarray:
    return getattr(model, method)(X) if X.shape[0] else empty


def _voting_tasks(model: PartitionedNeighbors, method: str, empty: np.ndarray) -> TaskBuilder:
    k = model.checked_count(None)
    shared = broadcast(model.estimator)
    return lambda partitions: [
        delayed(_vote)(shared, method, found, empty) for found in model.search(partitions, k)
    ]


def _vote(estimator: Any, method: str, found: ShardResults, empty: np.ndarray) -> np.ndarray:
    return vote(estimator, method, found) if len(found.rows) else empty


def _empty_result(estimator: Any, method: str) -> np.ndarray:
    """What the method would return for no rows. Dask takes the result's type and shape from it."""
    if not hasattr(estimator, method):
        raise TypeError(f"{type(estimator).__name__} has no {method}.")
    classes = getattr(estimator, "classes_", None)  # A list if there are several outputs.
    if method == "predict_proba":
        if isinstance(classes, list):
            raise ValueError("predict_proba on Dask takes a model of one output. Use predict.")
        return np.empty((0, len(estimator.classes_)))
    if isinstance(classes, list):
        are_alike = len({labels.dtype.kind for labels in classes}) == 1
        return np.empty((0, len(classes)), np.result_type(*classes) if are_alike else object)
    if classes is not None:
        return classes[:0]
    if not getattr(estimator, "_is_flat", True):  # A neighbours regressor whose y had columns.
        return np.empty((0, estimator._targets.targets.shape[1]))
    n_outputs = getattr(estimator, "n_outputs_", 1)
    return np.empty((0, n_outputs) if n_outputs > 1 else 0)


def _as_frame(result: np.ndarray, X: Any, columns: list[Any] | None) -> Any:
    if result.ndim == 1:
        dtype = object if result.dtype.kind == "U" else result.dtype
        return pd.Series(result, X.index, dtype, "prediction")
    return pd.DataFrame(result, X.index, columns)


def _as_array(parts: list[Delayed], X: Any, empty: np.ndarray) -> da.Array:
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    blocks = [
        da.from_delayed(part, (n_rows, *empty.shape[1:]), meta=empty)
        for part, n_rows in zip(parts, lengths, strict=True)
    ]
    return da.concatenate(blocks)
