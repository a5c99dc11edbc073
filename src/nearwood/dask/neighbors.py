"""Neighbours among partitioned rows: each partition is searched where it is, and the results are merged."""

import copy
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, compress
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof
from sklearn.base import clone

from .._data import Table, record_features
from .._neighbors.estimators.parameters import check_parameter
from .._neighbors.metrics.fallback import check_metric
from .._neighbors.metrics.metric_space import MetricSpace, resolve_metric
from .._neighbors.metrics.scaling import fit_scaling
from .._neighbors.search.index import Index
from .._neighbors.voting import training_targets
from .cluster import Cluster, broadcast, reduce
from .partition_schema import Partition, PartitionSchema, ReadOptions, read_partition
from .rounding import check_rounding
from .schema_merge import MergedSchema, merge_schemas, recode_partition

_REFUSED = {
    ("n_neighbors", "auto"): "Choose k on a sample that fits in memory.",
    ("metric", "precomputed"): "Give the rows themselves.",
    ("scale", "standard"): 'Its sums depend on the partitions. Use scale="range", or scale the data first.',
}


@dataclass
class IndexShard:
    """One partition, ready to be searched."""

    index: Index
    first_row: int
    y: np.ndarray
    weight: np.ndarray


@sizeof.register(IndexShard)
def _size(shard: IndexShard) -> int:
    return sizeof([shard.index.matrix, shard.y, shard.weight])


class ShardResults(NamedTuple):
    """Each is (queries, k). Targets and weights travel along, so that no process needs those of all rows."""

    distances: np.ndarray
    rows: np.ndarray
    y: np.ndarray
    weight: np.ndarray


@dataclass
class PartitionedNeighbors:
    """What `fit` makes of a neighbours estimator. Pass it to `predict`, `predict_proba` or `kneighbors`."""

    estimator: Any  # With its parameters, schema and classes, but without rows.
    space: MetricSpace
    shards: list[Delayed]
    n_rows: int  # Of positive weight.

    def checked_count(self, k: int | None) -> int:
        """The number of neighbours to find: `k`, or by default the estimator's."""
        k = self.estimator.n_neighbors if k is None else k
        check_parameter(self.estimator, "n_neighbors", k)
        if k > self.n_rows:
            raise ValueError(f"n_neighbors={k}, but fit saw n_samples={self.n_rows}. Use at most that many.")
        return int(k)

    def search(self, partitions: list[Delayed], k: int) -> list[Delayed]:
        """The `ShardResults` of each partition of queries."""
        space = broadcast(self.space)
        queries = [delayed(_encode)(space, partition) for partition in partitions]
        merge = partial(_merge_results, k)
        merged = [
            reduce(merge, [delayed(_search)(shard, some, k) for shard in self.shards]) for some in queries
        ]
        return (
            [delayed(_with_distances)(space, found) for found in merged]
            if self.space.has_order_keys
            else merged
        )


def fit_neighbors(
    estimator: Any, cluster: Cluster, parts: list[tuple[Any, Any, Any]]
) -> PartitionedNeighbors:
    """`parts` has the tasks of X, y and the weights for each partition."""
    name, params = resolve_metric(estimator.metric, estimator.p, estimator.metric_params)
    options = ReadOptions.of(estimator)
    shared_options = broadcast(options)
    partitions = cluster.keep([delayed(_read)(*part, shared_options) for part in parts])
    contents = cluster.compute([delayed(_contents)(partition) for partition in partitions])
    partitions = list(compress(partitions, contents))  # Leave out the empty ones.
    contents = list(filter(None, contents))
    merged = merge_schemas(contents, options)
    check_rounding(cluster, parts, contents, options)
    if merged.classes:
        estimator._check_classes(merged.classes, merged.n_rows)

    space = MetricSpace(name, params, merged.schema)
    check_metric(space)
    shared_schema, shared_space = broadcast(merged), broadcast(space)
    tasks = [delayed(_extremes)(partition, shared_schema, shared_space) for partition in partitions]
    extremes, counts = zip(*cluster.compute(tasks), strict=True)
    if not any(counts):
        raise ValueError("With this sample_weight every row's weight is zero. At least one must be positive.")
    if estimator.scale or name == "gower":
        space = MetricSpace(name, params, merged.schema, fit_scaling(np.concatenate(extremes), "range"))
        shared_space = broadcast(space)
    else:
        space.refuse_underflow(np.concatenate(extremes))

    first_rows = accumulate((own.n_rows for own in contents), initial=0)
    shards = [
        delayed(_build_shard)(partition, shared_schema, shared_space, estimator.algorithm, first_row)
        for partition, first_row, count in zip(partitions, first_rows, counts, strict=False)
        if count
    ]
    voter = clone(estimator).set_params(n_jobs=1, verbose=False)
    record_features(voter, merged.schema)
    voter.effective_metric_ = name
    voter.effective_metric_params_ = params
    if merged.classes:
        voter._set_classes(merged.classes)
    return PartitionedNeighbors(voter, space, cluster.keep(shards), sum(counts))


def check_neighbors(estimator: Any) -> None:
    estimator._check_parameters()
    for (name, value), advice in _REFUSED.items():
        if getattr(estimator, name) == value:
            raise ValueError(f"{name}={value!r} is not supported on Dask. {advice}")


def _read(X: Any, y: Any, weight: Any, options: ReadOptions) -> Partition | None:
    return read_partition(X, np.zeros(len(X)) if y is None else y, weight, options)


def _contents(part: Partition | None) -> PartitionSchema | None:
    return part.contents if part else None


def _extremes(part: Partition, merged: MergedSchema, space: MetricSpace) -> tuple[np.ndarray, int]:
    """Each column's least and greatest cell among the rows of positive weight, and how many those are."""
    cells, _, weight, _ = recode_partition(part, merged)
    space.check(cells)
    cells = cells if weight is None else cells[weight > 0]
    least = np.fmin.reduce(cells, axis=0, initial=np.nan)
    greatest = np.fmax.reduce(cells, axis=0, initial=np.nan)
    return np.array([least, greatest]), len(cells)


def _build_shard(
    part: Partition, merged: MergedSchema, space: MetricSpace, algorithm: str, first_row: int
) -> IndexShard:
    cells, y, weight, _ = recode_partition(part, merged)
    weight = np.ones(len(y)) if weight is None else weight
    kept = None if weight.all() else np.flatnonzero(weight)
    return IndexShard(Index(space, space.copy_of(Table(cells), 1), algorithm, kept), first_row, y, weight)


def _encode(space: MetricSpace, X: Any) -> np.ndarray:
    if X.shape[0] == 0:
        return np.empty(X.shape)
    table = space.query_schema.read(X)
    return space.queries(table, 0, table.n_rows)


def _search(shard: IndexShard, queries: np.ndarray, k: int) -> ShardResults:
    index = shard.index
    n_queries = queries.shape[0]
    k = min(k, index.n_active)
    distances = np.empty((n_queries, k))
    rows = np.empty((n_queries, k), np.int64)
    for start, stop in index.blocks(n_queries, k, False):
        distances[start:stop], rows[start:stop] = index.nearest_keys(
            queries[start:stop], k, 1, n_queries - start
        )
    return ShardResults(distances, rows + shard.first_row, shard.y[rows], shard.weight[rows])


def _merge_results(k: int, *parts: ShardResults) -> ShardResults:
    """The parts come in the order of their rows, so a stable sort by distance leaves ties in that order."""
    joined = [np.hstack(field) for field in zip(*parts, strict=True)]
    order = np.argsort(joined[0], axis=1, kind="stable")[:, :k]
    return ShardResults(*(np.take_along_axis(field, order, axis=1) for field in joined))


def _with_distances(space: MetricSpace, found: ShardResults) -> ShardResults:
    return found._replace(distances=space.distances_from_keys(found.distances.copy()))


def vote(estimator: Any, method: str, found: ShardResults) -> np.ndarray:
    """The estimator's own `predict` or `predict_proba`, with the rows found as its only rows."""
    model = copy.copy(estimator)
    model._index = None
    model._is_flat = True
    model._targets = training_targets(found.y.reshape(-1, 1), found.weight.ravel())
    model._left_out = found.distances, np.arange(found.y.size).reshape(found.y.shape)
    return getattr(model, method)(None)
