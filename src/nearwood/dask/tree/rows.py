"""The training rows of a tree on their shelves: putting them there, and what is known of them all.

A row is a record of its cells `x`, its class code or target `y` and, if there are weights, its weight `w`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed, delayed

from ..._tree.growing.data.column_kinds import column_kinds, max_plain_levels
from ..._tree.growing.data.fixed_point import scale_for_squares
from ..._tree.growing.data.weights import scale_of_weights, whole_total
from ..._tree.growing.fit_state import GlobalStats
from ..._tree.settings import Settings
from ..cluster import Cluster, broadcast, reduce
from ..partition_schema import Partition, ReadOptions, read_partition
from ..schema_merge import MergedSchema, merge_schemas, recode_partition
from ..spill import SpillFile, blocks, spill

_ROWS_AT_ONCE = 4096  # Few enough to stay in the cache while they are turned from columns into rows.
# The scheduler refuses a task whose inputs exceed a worker's memory, though they are on disk.
_PASS_SHARE = 0.5
_SAMPLE_ROWS, _SAMPLE_CELLS = 1 << 14, 1 << 22


def record_type(n_columns: int, narrow: bool, weighted: bool) -> np.dtype:
    return np.dtype([("x", "f4" if narrow else "f8", (n_columns,)), ("y", "f8"), *[("w", "f8")] * weighted])


def cells_in(records: np.ndarray) -> np.ndarray:
    """A contiguous matrix that starts each row with its cells."""
    return records.view(records["x"].dtype).reshape(len(records), -1)


def weights_in(records: np.ndarray) -> np.ndarray | None:
    return records["w"].copy() if "w" in (records.dtype.names or ()) else None


def _records(part: Partition, dtype: np.dtype) -> Iterator[np.ndarray]:
    """Without the rows of weight zero."""
    buffer = np.empty(_ROWS_AT_ONCE, dtype)
    columns: tuple[Any, ...] = part.cells, part.y, part.weight
    for start in range(0, len(part.y), _ROWS_AT_ONCE):
        records = buffer[: len(part.y) - start]
        for name, values in zip(dtype.names or (), columns, strict=False):
            records[name] = values[start : start + _ROWS_AT_ONCE]
        yield records if part.weight is None else records[records["w"] > 0]


def _load(fit: str, X: Any, y: Any, weight: Any, options: ReadOptions) -> SpillFile | None:
    part = read_partition(X, y, weight, options)
    if part is None:
        return None
    dtype = record_type(part.cells.shape[1], part.contents.fits_float32, weight is not None)
    return spill(fit, dtype, _records(part, dtype), part.contents)


def _rewrite(spilled: SpillFile, merged: MergedSchema, dtype: np.dtype) -> SpillFile:
    records = spilled.read_into(np.empty(spilled.n_rows, spilled.dtype))
    part = recode_partition(
        Partition(records["x"], records["y"], weights_in(records), spilled.metadata), merged
    )
    return spill(spilled.fit_id, dtype, _records(part, dtype))


def _describe(spilled: SpillFile | None) -> Any:
    return spilled and (spilled.metadata, spilled.n_rows)


class PartitionedRows(NamedTuple):
    cluster: Cluster
    spill_files: list[Delayed]
    lengths: list[int]
    merged: MergedSchema
    dtype: np.dtype

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    def batches(self, share: float) -> list[list[Delayed]]:
        return self.cluster.batches(self.spill_files, [n * self.dtype.itemsize for n in self.lengths], share)

    def map_reduce(
        self, task: Callable[[list[SpillFile], Any], Any], argument: Any, merge: Callable[..., Any]
    ) -> Any:
        """One pass: run the task on the shelves where they are, and merge what it returns."""
        shared = broadcast(argument)
        parts = [delayed(task)(batch, shared) for batch in self.batches(_PASS_SHARE)]
        return self.cluster.compute([reduce(merge, parts)])[0]


def load_rows(
    fit: str, cluster: Cluster, parts: list[tuple[Any, Any, Any]], options: ReadOptions
) -> PartitionedRows:
    """Read the partitions, once. Only those whose own codes are not the common ones are written twice."""
    how = broadcast(options)
    spill_files = cluster.persist([delayed(_load)(fit, *part, how) for part in parts])
    found = zip(
        spill_files, cluster.compute([delayed(_describe)(spilled) for spilled in spill_files]), strict=True
    )
    loaded = [(spilled, described[0], described[1]) for spilled, described in found if described]
    merged = merge_schemas([contents for _, contents, _ in loaded], options)
    narrow = all(contents.fits_float32 for _, contents, _ in loaded) and merged.fits_float32
    weighted = parts[0][2] is not None or merged.class_factors is not None
    dtype, shared = record_type(len(merged.schema.columns), narrow, weighted), broadcast(merged)
    spill_files = []
    for spilled, contents, n_rows in loaded:
        same_classes = not merged.classes or contents.classes.tolist() == merged.classes[0].tolist()
        conforms = same_classes and (contents.schema, contents.fits_float32) == (merged.schema, narrow)
        if n_rows:
            ready = conforms and merged.class_factors is None
            spill_files.append(spilled if ready else delayed(_rewrite)(spilled, shared, dtype))
    spill_files = cluster.persist(spill_files)
    lengths = cluster.compute([delayed(attrgetter("n_rows"))(spilled) for spilled in spill_files])
    if not any(lengths):
        raise ValueError("With this sample_weight every row's weight is zero. At least one must be positive.")
    return PartitionedRows(
        cluster, list(compress(spill_files, lengths)), list(filter(None, lengths)), merged, dtype
    )


class DatasetStats(NamedTuple):
    sample: np.ndarray  # Some rows' cells. They only steer the search, and never show in the tree.
    extremes: np.ndarray  # The least and the greatest, of the targets and of the weights.
    weight: float
    level_counts: dict[int, np.ndarray]


def _merge(*parts: DatasetStats) -> DatasetStats:
    extremes = np.concatenate([part.extremes for part in parts])
    return DatasetStats(
        np.concatenate([part.sample for part in parts]),
        np.array([extremes.min(axis=0), extremes.max(axis=0)]),
        sum(part.weight for part in parts),
        {j: np.sum([part.level_counts[j] for part in parts], axis=0) for j in parts[0].level_counts},
    )


def _count(batch: list[SpillFile], wanted: tuple[float, dict[int, int]]) -> DatasetStats:
    (share, n_levels), rng = wanted, np.random.default_rng(0)
    found: list[DatasetStats] = []
    for records in blocks(batch):
        x, y, weight = records["x"], records["y"], weights_in(records)
        weight = np.ones(len(y)) if weight is None else weight
        stats = DatasetStats(
            x[rng.integers(len(x), size=int(share * len(x)) + 1)],
            np.array([[y.min(), weight.min()], [y.max(), weight.max()]]),
            float(weight.sum()),
            {
                j: np.bincount(x[~np.isnan(x[:, j]), j].astype(np.intp), minlength=n)
                for j, n in n_levels.items()
            },
        )
        found = [_merge(*found, stats)]
    return found[0]


def _whole_total(batch: list[SpillFile], scale: float) -> float:
    return sum(whole_total(records["w"], scale) for records in blocks(batch))


def compute_dataset_stats(rows: PartitionedRows, settings: Settings) -> tuple[GlobalStats, np.ndarray]:
    """What the grower would learn from all rows before it starts, and a sample of them."""
    n_levels = rows.merged.schema.n_levels
    suspects = {j: n for j, n in enumerate(n_levels.tolist()) if n > max_plain_levels(settings)}
    share = min(1.0, min(_SAMPLE_ROWS, _SAMPLE_CELLS / len(n_levels)) / rows.n_rows)
    stats = rows.map_reduce(_count, (share, suspects), _merge)
    (lowest, lightest), (highest, heaviest) = stats.extremes.tolist()
    total_at = partial(rows.map_reduce, _whole_total, merge=lambda *totals: sum(totals))
    scale, fractional = scale_of_weights(lightest, heaviest, rows.n_rows, total_at)
    known = GlobalStats(
        kinds=column_kinds(n_levels, settings, stats.level_counts.__getitem__, 1),
        weighted=lightest < heaviest,
        weight_scale=scale,
        fractional=fractional,
        total_weight=stats.weight / scale if fractional else float(round(stats.weight / scale)),
        target_scale=1.0 if rows.merged.classes else scale_for_squares(max(highest, -lowest)),
    )
    return known, stats.sample
