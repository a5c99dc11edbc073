"""Lazy predictions, with the partitions of the input."""

import copy
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed
from sklearn.utils.validation import check_is_fitted

from .cluster import broadcast
from .expression import map_partitions_by_graph
from .neighbors import PartitionedNeighbors, vote
from .partitions import check_table, partitions_of


def predict(model: Any, X: Any) -> Any:
    """The model's predictions: a Dask array for an array, a Dask series with X's index for a data frame.

    Each worker gets the model once. Several outputs give a two-dimensional array, or a data frame.
    """
    return _lazily("predict", model, X)


def predict_proba(model: Any, X: Any) -> Any:
    """As `predict`, with a column for each of the model's classes."""
    return _lazily("predict_proba", model, X)


def kneighbors(model: PartitionedNeighbors, X: Any, n_neighbors: int | None = None) -> tuple[Any, Any]:
    """Dask arrays of the distances and the rows of each query's neighbours, in order of distance, then row.

    `model` comes from `nearwood.dask.fit`. Rows are positions in the whole collection that it was fitted on.
    """
    if not isinstance(model, PartitionedNeighbors):
        raise TypeError(f"Expected a neighbours model from nearwood.dask.fit, not {type(model).__name__}.")
    check_table(X)
    k = model.checked_count(n_neighbors)
    hits = model.search(partitions_of(X), k)
    shape = 0, k
    return (
        _as_array([part.distances for part in hits], X, np.empty(shape)),
        _as_array([part.rows for part in hits], X, np.empty(shape, np.int64)),
    )


def _lazily(method: str, model: Any, X: Any) -> Any:
    check_table(X)
    is_partitioned = isinstance(model, PartitionedNeighbors)
    estimator = model.estimator if is_partitioned else copy.copy(model)  # A later refit must not show.
    check_is_fitted(estimator)
    nothing = _no_answers(estimator, method)
    if hasattr(estimator, "n_jobs"):
        estimator.n_jobs = 1  # Dask's threads take a partition each.
    shared, columns = broadcast(estimator), list(estimator.classes_) if method == "predict_proba" else None
    k = model.checked_count(None) if is_partitioned else 0
    neighbors = model if is_partitioned else None

    def answers(partitions: list[Delayed]) -> list[Delayed]:
        hits = neighbors.search(partitions, k) if neighbors else [None] * len(partitions)
        return [
            delayed(_answer)(shared, method, *given, nothing) for given in zip(partitions, hits, strict=True)
        ]

    def frames(partitions: list[Delayed]) -> list[Delayed]:
        return [
            delayed(_as_frame)(*given, columns) for given in zip(answers(partitions), partitions, strict=True)
        ]

    if isinstance(X, da.Array):
        return _as_array(answers(partitions_of(X)), X, nothing)
    return map_partitions_by_graph(X, frames, _as_frame(nothing, X._meta, columns))


def _no_answers(estimator: Any, method: str) -> np.ndarray:
    """What the method would return for no rows."""
    if not hasattr(estimator, method):
        raise TypeError(f"{type(estimator).__name__} has no {method}.")
    classes = getattr(estimator, "classes_", None)
    if method == "predict_proba":
        if isinstance(classes, list):
            raise ValueError("predict_proba on Dask takes a model of one output. Use predict.")
        return np.empty((0, len(estimator.classes_)))
    if isinstance(classes, list):
        alike = len({labels.dtype.kind for labels in classes}) == 1
        return np.empty((0, len(classes)), np.result_type(*classes) if alike else object)
    if classes is not None:
        return classes[:0]
    if not getattr(estimator, "_is_flat", True):
        return np.empty((0, estimator._targets.targets.shape[1]))
    return np.empty((0, estimator.n_outputs_) if getattr(estimator, "n_outputs_", 1) > 1 else 0)


def _answer(estimator: Any, method: str, X: Any, hits: Any, nothing: np.ndarray) -> np.ndarray:
    if X.shape[0] == 0:
        return nothing
    return getattr(estimator, method)(X) if hits is None else vote(estimator, method, hits)


def _as_frame(answers: np.ndarray, X: Any, columns: list[Any] | None) -> Any:
    if answers.ndim == 1:
        return pd.Series(
            answers, X.index, answers.dtype if answers.dtype.kind != "U" else object, "prediction"
        )
    return pd.DataFrame(answers, X.index, columns)


def _as_array(parts: list[Delayed], X: Any, nothing: np.ndarray) -> da.Array:
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    blocks = zip(parts, lengths, strict=True)
    return da.concatenate(
        [da.from_delayed(part, (n, *nothing.shape[1:]), meta=nothing) for part, n in blocks]
    )
