"""From neighbours to answers, by a weighted vote or mean. Nothing here knows how they were found."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from .._runtime.jit.struct import Struct
from .metrics.row_matrix import NO_FLOATS
from .results.neighbors import Neighbors

NO_NEIGHBORS = -1  # The winning class of a query that has none.
_NEIGHBORS_PER_TASK = 1 << 16
_NEGATIVE_BY_ROUNDING = -1e-6  # As in one minus the cosine of two equal rows.


class TrainingTargets(Struct):
    targets: np.ndarray  # (row, output): int32 class codes, or float64 values.
    weights: np.ndarray  # Each row's own weight. Empty if all are 1.

    def __init__(self, targets: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(targets=targets, weights=weights)

    def __reduce__(self) -> tuple[Any, ...]:
        """A plain call of the class, which is the only form that skops stores."""
        return TrainingTargets, (self.targets, self.weights)


def training_targets(targets: np.ndarray, weights: np.ndarray | None) -> TrainingTargets:
    weights = NO_FLOATS if weights is None else _below_one(weights, weights.max())
    return TrainingTargets(np.ascontiguousarray(targets), weights)


def _below_one(values: np.ndarray, largest: Any) -> np.ndarray:
    """Divided by the power of two just above `largest`, which keeps sums in range and changes no result."""
    _, exponent = np.frexp(largest)
    return np.ldexp(values, -exponent)


class WeightedNeighbors(Struct):
    """The fields of `Neighbors`, and how they are to be weighted."""

    starts: np.ndarray
    distances: np.ndarray
    rows: np.ndarray
    by_distance: int
    custom_weights: np.ndarray  # From the user's function. Empty without one.


def weigh_neighbors(
    neighbors: Neighbors, weights: Any, shape: Callable[[np.ndarray], np.ndarray]
) -> WeightedNeighbors:
    """`weights` is the estimator's parameter. `shape` arranges flat distances as such a function expects."""
    starts, distances, rows = neighbors
    by_distance = weights == "distance"
    if by_distance and len(distances) and (least := distances[distances.argmin()]) < 0:
        if least < _NEGATIVE_BY_ROUNDING:
            raise ValueError(
                f'The metric gave a negative distance, {least:g}, which weights="distance" cannot invert. '
                'Use weights="uniform", or a function of the distances.'
            )
        distances = np.maximum(distances, 0)
    custom = _call_weights(weights, shape(distances.copy()), neighbors) if callable(weights) else NO_FLOATS
    return WeightedNeighbors(
        starts=starts, distances=distances, rows=rows, by_distance=int(by_distance), custom_weights=custom
    )


def _call_weights(function: Any, distances: np.ndarray, neighbors: Neighbors) -> np.ndarray:
    result = function(distances)
    is_ragged = distances.dtype == object
    if is_ragged:
        has_same_shape = list(map(np.shape, result)) == list(map(np.shape, distances))
    else:
        has_same_shape = np.shape(result) == distances.shape
    if not has_same_shape:
        raise ValueError("The weights function must return one weight for each distance, in the same shape.")
    weights = np.array(np.concatenate(list(result)) if is_ragged else result, np.float64).reshape(-1)
    if not (weights >= 0).all():
        raise ValueError(
            "The weights function returned NaN or a negative weight. Weights must be zero or more."
        )
    query = neighbors.query_index()
    is_infinite = np.isinf(weights)  # As from 1 / 0. Such neighbours alone decide.
    query_has_infinite = np.bincount(query, is_infinite)[query] > 0
    weights = np.where(query_has_infinite, is_infinite, weights)
    query_total = np.bincount(query, weights)[query]
    if not query_total.all():
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Change the weights function so that it "
            "gives at least one neighbor of every query a positive weight."
        )
    return _below_one(weights, query_total)


@inline_subkernel
def _neighbor_weight(neighbors: WeightedNeighbors, training: TrainingTargets, first: int, at: int) -> float:
    """The weight of the neighbour at `at`, for the query whose nearest is at `first`."""
    weight = training.weights[neighbors.rows[at]] if len(training.weights) else 1.0
    if len(neighbors.custom_weights):
        return weight * neighbors.custom_weights[at]
    nearest, distance = neighbors.distances[first], neighbors.distances[at]
    if not neighbors.by_distance or distance == nearest:
        return weight
    # In proportion to 1 / distance, but it cannot overflow, and beside an exact match it is 0.
    return weight * (nearest / distance)


def _in_parallel(task: Callable[[tuple[int, int]], None], neighbors: WeightedNeighbors, threads: int) -> None:
    n_queries = len(neighbors.starts) - 1
    queries_per_task = n_queries * _NEIGHBORS_PER_TASK // max(len(neighbors.rows), 1)
    parallel_map(task, chunk_ranges(n_queries, queries_per_task), threads)


@kernel
def _count_votes(
    neighbors: WeightedNeighbors,
    training: TrainingTargets,
    output: int,
    start: int,
    stop: int,
    ties_to_nearest: bool,
    votes: np.ndarray,
    winners: np.ndarray,
    shares: np.ndarray,
) -> None:
    """`votes` is zeros, one a class. Only the neighbours' classes are touched, as there may be very many."""
    for query in range(start, stop):
        first, last = neighbors.starts[query], neighbors.starts[query + 1]
        total_weight = 0.0
        for at in range(first, last):
            weight = _neighbor_weight(neighbors, training, first, at)
            votes[training.targets[neighbors.rows[at], output]] += weight
            total_weight += weight
        winner, winning_votes = NO_NEIGHBORS, -1.0
        for at in range(first, last):
            label = training.targets[neighbors.rows[at], output]
            wins_tie = (votes[label] == winning_votes) & (label < winner) & (not ties_to_nearest)
            winner = label if (votes[label] > winning_votes) | wins_tie else winner
            winning_votes = max(winning_votes, votes[label])
            if len(shares):
                shares[query, label] = votes[label] / total_weight
        winners[query] = winner
        for at in range(first, last):
            votes[training.targets[neighbors.rows[at], output]] = 0.0


def majority_vote(
    neighbors: WeightedNeighbors,
    training: TrainingTargets,
    output: int,
    n_classes: int,
    *,
    ties_to_nearest: bool = False,
    as_shares: bool = False,
    threads: int = 1,
) -> np.ndarray:
    """Each query's class code, or NO_NEIGHBORS. With `as_shares`, each class's share of its vote instead."""
    n_queries = len(neighbors.starts) - 1
    winners = np.empty(n_queries, np.int64)
    shares = np.zeros((n_queries if as_shares else 0, n_classes))

    def count(span: tuple[int, int]) -> None:
        _count_votes(
            neighbors, training, output, *span, ties_to_nearest, np.zeros(n_classes), winners, shares
        )

    _in_parallel(count, neighbors, threads)
    return shares if as_shares else winners


@kernel
def _weighted_means(
    neighbors: WeightedNeighbors, training: TrainingTargets, start: int, stop: int, means: np.ndarray
) -> None:
    for query in range(start, stop):
        first, last = neighbors.starts[query], neighbors.starts[query + 1]
        for output in range(means.shape[1]):
            weighted_sum = total_weight = 0.0
            for at in range(first, last):
                weight = _neighbor_weight(neighbors, training, first, at)
                weighted_sum += weight * training.targets[neighbors.rows[at], output]
                total_weight += weight
            mean = weighted_sum / total_weight
            if np.isinf(mean):  # The sum overflowed, which a sum of shares does not.
                mean = 0.0
                for at in range(first, last):
                    share = _neighbor_weight(neighbors, training, first, at) / total_weight
                    mean += share * training.targets[neighbors.rows[at], output]
            means[query, output] = mean


def weighted_mean(neighbors: WeightedNeighbors, training: TrainingTargets, threads: int = 1) -> np.ndarray:
    """As (query, output). NaN for a query without neighbours."""
    means = np.empty((len(neighbors.starts) - 1, training.targets.shape[1]))
    _in_parallel(lambda span: _weighted_means(neighbors, training, *span, means), neighbors, threads)
    return means
