"""Dask collections as lists of partitions, with the labels and weights cut to match."""

from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask import compute, is_dask_collection
from dask.delayed import Delayed, delayed

from .cluster import broadcast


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
        return list(_in_whole_rows(collection).to_delayed().ravel())
    # Optimised apart, two selections of one frame would each get their own grouping of files into partitions,
    # and their own run of a shuffle, which orders rows differently every time.
    return list(collection.to_delayed(optimize_graph=False))


def _in_whole_rows(array: da.Array) -> da.Array:
    if max(array.numblocks[1:], default=1) == 1:
        return array
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def align_with(X: Any, values: Any, name: str) -> list[Delayed | None]:
    """The values for each partition of X. Rows are matched by position, never by a frame's index."""
    n_partitions = X.numblocks[0] if isinstance(X, da.Array) else X.npartitions
    if values is None:
        return [None] * n_partitions
    if is_dask_collection(values):
        parts = partitions_of(values)
        can_compare = _knows_lengths(X) and _knows_lengths(values)  # If not, each partition checks its own.
        if len(parts) == n_partitions and (not can_compare or values.chunks[0] == X.chunks[0]):
            return list(parts)
        values = _as_array(values)
    elif np.ndim(values) == 0:
        return [broadcast(values)] * n_partitions
    lengths = _lengths(X)
    if len(values) != sum(lengths):
        raise ValueError(f"X has {sum(lengths)} rows, but {name} has {len(values)}.")
    if isinstance(values, da.Array):
        return list(partitions_of(values.rechunk({0: lengths})))
    rows = getattr(values, "iloc", values)
    stops = np.cumsum(lengths).tolist()
    return [broadcast(rows[stop - length : stop]) for stop, length in zip(stops, lengths, strict=True)]


def _knows_lengths(collection: Any) -> bool:
    return isinstance(collection, da.Array) and not np.isnan(collection.shape[0])


def _lengths(collection: Any) -> tuple[int, ...]:
    if _knows_lengths(collection):
        return collection.chunks[0]
    return compute(*map(delayed(len), partitions_of(collection)))


def _as_array(values: Any) -> da.Array:
    """One value a row, in chunks of known length."""
    if _knows_lengths(values):
        return values
    dtype = np.asarray(values._meta).dtype
    parts = zip(partitions_of(values), _lengths(values), strict=True)
    return da.concatenate([da.from_delayed(delayed(np.ravel)(part), (n,), dtype) for part, n in parts])
