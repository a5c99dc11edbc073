"""The training rows of a tree, in spill files on the workers' disks.

A row is a record of its cells `x`, its class code or target `y` and, if there are weights, its weight `w`.
"""

from collections.abc import Callable, Iterator
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed, delayed

from ..._tree.settings import Targets
from ..cluster import Cluster, broadcast, reduce
from ..partition_schema import Partition, PartitionSchema, ReadOptions, read_partition
from ..rounding import check_rounding
from ..schema_merge import MergedSchema, merge_schemas, recode_partition
from ..spill import SpillFile, share_by_links, spill

_ROWS_AT_ONCE = 4096  # Few enough to stay in the cache while they are turned from columns into rows.
# Of a worker's memory, for the files of one task. The scheduler refuses a task whose inputs exceed that
# memory, though they are on disk.
_PASS_SHARE = 0.5


class PartitionedRows(NamedTuple):
    """The rows of positive weight, all in the merged codes."""

    cluster: Cluster
    spill_files: list[Delayed]
    lengths: list[int]
    merged: MergedSchema
    dtype: np.dtype

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    def batches(self, share: float) -> list[list[Delayed]]:
        """The files as lists for one task each, of about this share of a worker's memory."""
        sizes = [n_rows * self.dtype.itemsize for n_rows in self.lengths]
        return self.cluster.batches(self.spill_files, sizes, share)

    def map_reduce(self, task: Callable[..., Any], argument: Any, merge: Callable[..., Any]) -> Any:
        """One pass: call `task(argument, *files)` where the files are, and merge what it returns.

        The files are not one argument, because Dask takes milliseconds to optimise each list of tasks.
        """
        shared = broadcast(argument)
        parts = [delayed(task)(shared, *batch) for batch in self.batches(_PASS_SHARE)]
        return self.cluster.compute([reduce(merge, parts)])[0]


def cells_in(records: np.ndarray) -> np.ndarray:
    """A contiguous matrix that starts each row with its cells. Its further columns mean nothing."""
    return records.view(records["x"].dtype).reshape(len(records), -1)


def weights_in(records: np.ndarray) -> np.ndarray | None:
    return records["w"].copy() if "w" in (records.dtype.names or ()) else None


def targets_in(records: np.ndarray, n_classes: tuple[int, ...]) -> Targets:
    y = records["y"].astype(np.int32 if n_classes else np.float64)
    return Targets(y[:, None], n_classes, weights_in(records))


def load_rows(
    fit_id: str, cluster: Cluster, parts: list[tuple[Any, Any, Any]], options: ReadOptions
) -> PartitionedRows:
    """Read the partitions, once. Only those whose own codes are not the merged ones are written twice."""
    share_by_links(cluster, fit_id)
    shared_options = broadcast(options)
    files = cluster.persist([delayed(_load)(fit_id, *part, shared_options) for part in parts])
    descriptions = cluster.compute([delayed(_describe)(file) for file in files])
    files = list(compress(files, descriptions))  # Leave out the empty partitions.
    descriptions = list(filter(None, descriptions))
    schemas = [contents for contents, _ in descriptions]
    merged = merge_schemas(schemas, options)
    check_rounding(cluster, parts, schemas, options)

    fits_float32 = merged.fits_float32 and all(contents.fits_float32 for contents, _ in descriptions)
    _, _, first_weights = parts[0]
    is_weighted = first_weights is not None or merged.class_factors is not None
    dtype = _record_type(len(merged.schema.columns), fits_float32, is_weighted)
    shared_schema = broadcast(merged)
    final_files = []
    for file, (contents, n_rows) in zip(files, descriptions, strict=True):
        if n_rows:
            is_final = _has_merged_codes(contents, merged) and contents.fits_float32 == fits_float32
            final_files.append(file if is_final else delayed(_rewrite)(file, shared_schema, dtype))
    rows = partitioned_rows(cluster, final_files, merged, dtype)
    if not rows.n_rows:
        raise ValueError("With this sample_weight every row's weight is zero. At least one must be positive.")
    return rows


def partitioned_rows(
    cluster: Cluster, files: list[Delayed], merged: MergedSchema, dtype: np.dtype
) -> PartitionedRows:
    """Run these tasks, and keep those of their files that have rows."""
    files = cluster.persist(files)
    lengths = cluster.compute([delayed(attrgetter("n_rows"))(file) for file in files])
    return PartitionedRows(
        cluster, list(compress(files, lengths)), list(filter(None, lengths)), merged, dtype
    )


def _has_merged_codes(contents: PartitionSchema, merged: MergedSchema) -> bool:
    has_same_classes = not merged.classes or contents.classes.tolist() == merged.classes[0].tolist()
    return has_same_classes and contents.schema == merged.schema and merged.class_factors is None


def _record_type(n_columns: int, fits_float32: bool, is_weighted: bool) -> np.dtype:
    fields: list[Any] = [("x", "f4" if fits_float32 else "f8", (n_columns,)), ("y", "f8")]
    if is_weighted:
        fields.append(("w", "f8"))
    return np.dtype(fields)


def _as_records(part: Partition, dtype: np.dtype) -> Iterator[np.ndarray]:
    """A few rows at a time, without those of weight zero."""
    buffer = np.empty(_ROWS_AT_ONCE, dtype)
    for start in range(0, len(part.y), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        records = buffer[: len(part.y) - start]
        records["x"] = part.cells[rows]
        records["y"] = part.y[rows]
        if part.weight is None:
            yield records
        else:
            records["w"] = part.weight[rows]
            yield records[records["w"] > 0]


def _load(fit_id: str, X: Any, y: Any, weight: Any, options: ReadOptions) -> SpillFile | None:
    part = read_partition(X, y, weight, options)
    if part is None:
        return None
    dtype = _record_type(part.cells.shape[1], part.contents.fits_float32, weight is not None)
    return spill(fit_id, dtype, _as_records(part, dtype), part.contents)


def _describe(file: SpillFile | None) -> tuple[PartitionSchema, int] | None:
    return (file.metadata, file.n_rows) if file else None


def _rewrite(file: SpillFile, merged: MergedSchema, dtype: np.dtype) -> SpillFile:
    records = file.read_into(np.empty(file.n_rows, file.dtype))
    part = Partition(records["x"], records["y"], weights_in(records), file.metadata)
    return spill(file.fit_id, dtype, _as_records(recode_partition(part, merged), dtype))
