"""A forest on partitions. Each worker grows whole trees, from the table or from their samples alone."""

import copy
import dataclasses
import math
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed, delayed

from .._data import Table
from .._runtime import Progress, chunk_ranges
from .._tree.ensemble.base import BaseForest
from .._tree.ensemble.members import Grown, MemberConfig, grow_members, new_members
from .._tree.ensemble.out_of_bag import BaggedTree, Votes
from .._tree.estimators.parameters import Seeds
from .._tree.settings import LabelledRows, Targets
from .cluster import WORKING_SHARE, Cluster, broadcast, on_worker
from .partition_schema import ReadOptions
from .spill import SpillFile, blocks, clear, read_all
from .tree.rows import PartitionedRows, load_rows, targets_in
from .tree.subtrees import bytes_per_row

_SHARED_BYTES_PER_CELL = 8  # What the trees of one task share, beside the cells themselves.
_MAX_TREES_PER_SAMPLE = 16  # Each has a weight for every row that any of them drew.


class _Result(NamedTuple):
    grown: Grown
    out_of_bag: tuple[np.ndarray, np.ndarray] | None = None  # As from `BaggedTree.out_of_bag_values`.


def check_forest(forest: BaseForest) -> None:
    forest._check_parameters()
    if forest._kept_members():
        raise ValueError("warm_start=True is not supported on Dask. Fit a new forest with all the trees.")


def fit_forest(forest: BaseForest, cluster: Cluster, parts: list[tuple[Any, Any, Any]]) -> BaseForest:
    """`parts` has the tasks of X, y and the weights for each partition."""
    fit_id = uuid.uuid4().hex
    try:
        return _fit(forest, load_rows(fit_id, cluster, parts, ReadOptions.of(forest._target_reader())))
    finally:
        cluster.everywhere(clear, fit_id)


def _fit(forest: BaseForest, rows: PartitionedRows) -> BaseForest:
    cluster, merged = rows.cluster, rows.merged
    targets = _fetch_targets(rows)
    config = forest._member_config(merged.schema, targets)
    if merged.classes:
        config.template._check_classes(merged.classes, merged.n_rows)
    if forest.criterion == "poisson":
        config.template._fit_targets(targets.y, None, rows.n_rows)  # It refuses what it would in memory.
    has_all_rows = rows.n_rows == merged.n_rows
    if forest.oob_score and not has_all_rows:
        raise ValueError("On Dask, oob_score takes no rows of weight zero. Filter them out first.")
    trees_per_task, make_task = _plan_tasks(rows, config, bool(forest.oob_score))

    seeds = forest._member_seeds([])
    trees_per_task = min(trees_per_task, math.ceil(len(seeds) / cluster.workers))
    groups = [seeds[start:stop] for start, stop in chunk_ranges(len(seeds), trees_per_task)]
    votes = Votes(targets) if forest.oob_score else None
    grown = []
    with Progress(f"Growing {len(seeds):,} trees", len(seeds), bool(forest.verbose)) as progress:
        # A task may fill its worker's memory, so each worker gets one at a time.
        for start, stop in chunk_ranges(len(groups), cluster.workers):
            for results in cluster.compute(list(map(make_task, groups[start:stop], cluster.addresses))):
                for result in results:
                    grown.append(result.grown)
                    if votes is not None:
                        votes.add(*result.out_of_bag)
                progress.advance(len(results))

    survives = True if merged.schema._numeric and rows.dtype["x"].base == np.float32 else None
    members = new_members(config, merged.classes, seeds, grown, survives, merged.missing_columns)
    # Rows of weight zero were never stored, so with any of them the positions drawn are not the user's.
    bootstraps = dict.fromkeys(seeds, config.bootstrap) if has_all_rows else {}
    return forest._set_fitted(members, bootstraps, votes.result(forest._oob_metric) if votes else None)


def _plan_tasks(
    rows: PartitionedRows, config: MemberConfig, scores_out_of_bag: bool
) -> tuple[int, Callable[[list[int], str], Delayed]]:
    """How many trees fit a worker at once, and a function that makes the task for some seeds at a worker."""
    template = copy.copy(config.template)
    template.n_jobs = rows.cluster.threads
    config = config._replace(template=template)
    n_sampled = min(config.bootstrap.n_draws or rows.n_rows, rows.n_rows)
    settings = template._settings(config.schema, n_sampled, config.n_classes, 1, Seeds(0, 0))
    own_bytes = bytes_per_row(rows, settings)
    shared_bytes = rows.dtype.itemsize + _SHARED_BYTES_PER_CELL * len(config.schema.columns)
    memory = WORKING_SHARE * rows.cluster.memory

    n_trees = int((memory - rows.n_rows * shared_bytes) // (n_sampled * own_bytes))
    if n_trees > 0:
        shared_config = broadcast(config)

        def from_table(seeds: list[int], address: str) -> Delayed:
            with on_worker(address):
                return delayed(_grow_from_table)(rows.spill_files, shared_config, seeds, scores_out_of_bag)

        return n_trees, from_table

    rows_that_fit = int(memory / (own_bytes + shared_bytes))
    if n_sampled > rows_that_fit:
        bootstrap = "" if config.bootstrap.n_draws else "bootstrap=True and "
        advice = f"Set {bootstrap}max_samples={rows_that_fit}, or use" if rows_that_fit else "Use"
        raise ValueError(
            f"Each tree of a forest grows on one worker, and its {n_sampled:,} rows do not fit in "
            f"{rows.cluster.memory:,} bytes. {advice} workers with more memory."
        )
    if scores_out_of_bag:
        raise ValueError(
            "On Dask, oob_score needs workers that can hold the whole table. Leave it out, and score "
            "nearwood.dask.predict on other rows."
        )
    n_trees = min(rows_that_fit // n_sampled, _MAX_TREES_PER_SAMPLE)
    return n_trees, lambda seeds, address: _task_from_samples(rows, config, seeds, address)


def _fetch_targets(rows: PartitionedRows) -> Targets:
    """The client draws every tree's rows, for which it needs their weights."""
    n_classes = rows.merged.n_classes
    parts = rows.cluster.compute([delayed(_read_targets)(file, n_classes) for file in rows.spill_files])
    return _join_targets(parts)


def _read_targets(file: SpillFile, n_classes: tuple[int, ...]) -> Targets:
    return _join_targets([targets_in(records, n_classes) for records in blocks([file])])


def _join_targets(parts: list[Any]) -> Targets:
    weight = None if parts[0].weight is None else np.concatenate([part.weight for part in parts])
    return Targets(np.concatenate([part.y for part in parts]), parts[0].n_classes, weight)


def _grow_from_table(
    files: list[SpillFile], config: MemberConfig, seeds: list[int], scores_out_of_bag: bool
) -> list[_Result]:
    records = read_all(files)
    rows = LabelledRows(Table(records["x"]), targets_in(records, config.n_classes))
    grown = grow_members(config, rows, seeds, config.bootstrap.counts, Progress("", 0, False))
    if not scores_out_of_bag:
        return list(map(_Result, grown))
    bagged = (BaggedTree(each.tree, seed, config.bootstrap) for each, seed in zip(grown, seeds, strict=True))
    values = (tree.out_of_bag_values(rows.table, config.template.n_jobs) for tree in bagged)
    return list(map(_Result, grown, values))


def _task_from_samples(
    rows: PartitionedRows, config: MemberConfig, seeds: list[int], address: str
) -> Delayed:
    """Only the rows that these trees draw move to their worker."""
    bootstrap = config.bootstrap
    drawn = {seed: np.unique(bootstrap.rows(seed), return_counts=True) for seed in seeds}
    positions = np.unique(np.concatenate([own for own, _ in drawn.values()]))
    samples = {seed: (positions.searchsorted(own), counts) for seed, (own, counts) in drawn.items()}
    if bootstrap.weight is not None:  # The worker needs to know only that there were weights.
        config = config._replace(bootstrap=dataclasses.replace(bootstrap, weight=np.empty(0)))

    starts = np.cumsum([0, *rows.lengths])
    by_file = np.split(positions, positions.searchsorted(starts[1:-1]))
    parts = [
        delayed(_select_rows)(file, broadcast(own - start))
        for file, own, start in zip(rows.spill_files, by_file, starts[:-1], strict=True)
        if len(own)
    ]
    arguments = broadcast(config), broadcast(samples)
    with on_worker(address):
        return delayed(_grow_from_samples)(parts, *arguments)


def _select_rows(file: SpillFile, positions: np.ndarray) -> np.ndarray:
    """The records at these ascending positions."""
    selected = []
    start = 0
    for records in blocks([file]):
        first, last = positions.searchsorted([start, start + len(records)])
        selected.append(records[positions[first:last] - start])
        start += len(records)
    return np.concatenate(selected)


def _grow_from_samples(
    parts: list[np.ndarray], config: MemberConfig, samples: dict[int, tuple[np.ndarray, np.ndarray]]
) -> list[_Result]:
    """For each seed, `samples` has the tree's rows among these records, and how often it drew each."""
    records = np.concatenate(parts)
    rows = LabelledRows(Table(records["x"]), targets_in(records, config.n_classes))

    def counts_of(seed: int) -> np.ndarray:
        return np.bincount(*samples[seed], minlength=len(records))

    return list(map(_Result, grow_members(config, rows, list(samples), counts_of, Progress("", 0, False))))
