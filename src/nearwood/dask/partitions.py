"""Dask collections as lists of partitions, with the labels and weights cut to match."""

from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask import is_dask_collection
from dask.delayed import Delayed

from .cluster import once


def check_table(X: Any) -> None:
    if not isinstance(X, da.Array | dd.DataFrame):
        raise TypeError(
            f"X must be a Dask array or data frame, not {type(X).__name__}. "
            "Data that fits in memory goes to the estimator's own methods."
        )
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array of rows and columns, got the shape {X.shape}.")


def partitions_of(collection: Any) -> list[Delayed]:
    """One task for each run of whole rows, in order."""
    if isinstance(collection, da.Array):
        return list(whole_rows(collection).to_delayed().ravel())
    return list(collection.to_delayed())


def whole_rows(array: da.Array) -> da.Array:
    return (
        array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
        if max(array.numblocks[1:], default=1) > 1
        else array
    )


def beside(X: Any, values: Any, name: str) -> list[Delayed | None]:
    """The values for each partition of X. Rows are matched by position, never by a frame's index."""
    n_partitions = X.numblocks[0] if isinstance(X, da.Array) else X.npartitions
    if values is None:
        return [None] * n_partitions
    if is_dask_collection(values):
        parts = partitions_of(values)
        unknown = not (_knows_lengths(X) and _knows_lengths(values))
        if len(parts) == n_partitions and (unknown or values.chunks[0] == X.chunks[0]):
            return list(parts)
        values = _with_lengths(values)
    elif np.ndim(values) == 0:
        return [once(values)] * n_partitions
    lengths = X.chunks[0] if _knows_lengths(X) else _with_lengths(X).chunks[0]
    if len(values) != sum(lengths):
        raise ValueError(f"X has {sum(lengths)} rows, but {name} has {len(values)}.")
    if isinstance(values, da.Array):
        return list(partitions_of(values.rechunk({0: lengths})))
    rows, stops = getattr(values, "iloc", values), np.cumsum(lengths).tolist()
    return [once(rows[stop - length : stop]) for stop, length in zip(stops, lengths, strict=True)]


def _knows_lengths(collection: Any) -> bool:
    return isinstance(collection, da.Array) and not np.isnan(collection.shape[0])


def _with_lengths(collection: Any) -> da.Array:
    if isinstance(collection, da.Array):
        return collection if _knows_lengths(collection) else collection.copy().compute_chunk_sizes()
    return collection.to_dask_array(lengths=True)
