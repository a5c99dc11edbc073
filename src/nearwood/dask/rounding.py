"""Refusing whole numbers or times that float64 would merge, where the two lie in different partitions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.delayed import delayed

from .._data.containers import open_input
from .._data.inference import refuse_merged_cells, refuse_merged_numbers
from .._data.readers import DictionaryColumn, NumericColumn, read_column, take_rows
from .cluster import WORKING_SHARE, Cluster, broadcast
from .partition_schema import PartitionSchema, ReadOptions, read_partition, rows_that_count

_BYTES_PER_VALUE = 40  # The value, and the copies that joining, sorting and rounding make of it.
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by it mixes every bit into the upper half.


def check_rounding(
    cluster: Cluster,
    parts: list[tuple[Any, Any, Any]],
    contents: Sequence[PartitionSchema],
    options: ReadOptions,
) -> None:
    """Read the partitions again if a column may have been rounded, and compare its values in one task.

    Values too many for a worker are hashed into buckets, one for each pass. The hash is of the rounded
    value, so two that merge share a bucket.
    """
    indices = sorted({index for own in contents for index in own.rounded_columns})
    if not indices or len(contents) == 1:
        return
    n_values = len(indices) * sum(own.n_rows for own in contents)
    n_buckets = math.ceil(n_values * _BYTES_PER_VALUE / (WORKING_SHARE * cluster.memory))
    names = contents[0].schema.names
    labels = [names[index] if names else index for index in indices]
    shared_options = broadcast(options)
    for bucket in range(n_buckets):
        found = [delayed(_exact_values)(*part, shared_options, indices, bucket, n_buckets) for part in parts]
        cluster.compute([delayed(_compare)(labels, found)])


def _exact_values(
    X: Any, y: Any, weight: Any, options: ReadOptions, indices: list[int], bucket: int, n_buckets: int
) -> list[np.ndarray] | None:
    """For each of these columns, the cells that fall in the bucket, as they were given."""
    part = read_partition(X, np.zeros(len(X)) if y is None else y, weight, options)
    if part is None:
        return None
    is_counted = rows_that_count(part.weight, part.contents.classes, part.y, options)
    columns = open_input(X).dense_columns()
    found = []
    for index in indices:
        rounded = part.cells[:, index].astype(np.float64)
        hashes = (rounded.view(np.uint64) * _GOLDEN_RATIO) >> 32
        is_wanted = (hashes % n_buckets == bucket) & ~np.isnan(rounded)
        if is_counted is not None:
            is_wanted &= is_counted
        cells = take_rows(read_column(columns[index]), is_wanted)
        if isinstance(cells, DictionaryColumn):
            found.append(np.array(cells.levels, object))
        else:
            found.append(np.unique(cells.values if cells.times is None else cells.times))
    return found


def _compare(labels: list[Any], found: list[list[np.ndarray] | None]) -> None:
    for label, *arrays in zip(labels, *filter(None, found), strict=True):
        arrays = [values for values in arrays if len(values)]
        kinds = {values.dtype.kind for values in arrays}
        try:
            if kinds in ({"i"}, {"u"}):
                refuse_merged_cells(NumericColumn(np.concatenate(arrays)), categorical=False)
            elif kinds in ({"M"}, {"m"}):
                times = np.concatenate(arrays)
                refuse_merged_cells(NumericColumn(times, times=times), categorical=False)
            else:  # One array of these types would round them.
                refuse_merged_numbers([value for values in arrays for value in values.tolist()])
        except ValueError as error:
            raise ValueError(f"Column {label!r} {error}") from None
