"""From neighbours to answers. Nothing here knows how they were found."""

from typing import Any

import numpy as np

from .._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from .._runtime.jit.struct import Struct
from .metrics.row_matrix import NO_FLOATS
from .results.topk import Neighbors

NO_NEIGHBORS = -1


class TrainingTargets(Struct):
    targets: np.ndarray  # (row, output): int32 class codes, or float64 values.
    weights: np.ndarray  # Each row's own weight; empty if all are 1.

    def __init__(self, targets: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(targets=targets, weights=weights)

    def __reduce__(self) -> tuple[Any, ...]:
        """A plain call of the class, which is the only form that skops stores."""
        return TrainingTargets, (self.targets, self.weights)


def training_targets(targets: np.ndarray, weights: np.ndarray | None) -> TrainingTargets:
    # A power of two changes no result, and keeps the sums in range.
    scaled = NO_FLOATS if weights is None else np.ldexp(weights, -np.frexp(weights.max())[1])
    return TrainingTargets(targets=np.ascontiguousarray(targets), weights=scaled)


class WeightedNeighbors(Struct):
    """The neighbours of some queries, and how much each has to say."""

    starts: np.ndarray
    distances: np.ndarray
    rows: np.ndarray
    by_distance: int
    given: np.ndarray  # From the user's function; empty without one.


def poll(neighbors: Neighbors, weights: Any, shaped: Any) -> WeightedNeighbors:
    """`shaped()` gives the distances as a weight function expects them."""
    given = _call_weights(weights, shaped(), neighbors) if callable(weights) else NO_FLOATS
    starts, distances, rows = neighbors
    if weights == "distance" and (least := distances.min(initial=0)) < 0:
        if least < -1e-6:  # Above this it is rounding, as in one minus the cosine of equal rows.
            raise ValueError(
                f'The metric gave a negative distance, {least:g}, which weights="distance" cannot invert. '
                'Use weights="uniform", or a function of the distances.'
            )
        distances = np.maximum(distances, 0)
    return WeightedNeighbors(
        starts=starts, distances=distances, rows=rows, by_distance=int(weights == "distance"), given=given
    )


def _call_weights(function: Any, distances: np.ndarray, neighbors: Neighbors) -> np.ndarray:
    result = function(distances)
    if distances.dtype == object:
        fits = list(map(np.shape, result)) == list(map(np.shape, distances))
        result = np.concatenate(list(result)) if fits else result
    else:
        fits = np.shape(result) == distances.shape
    if not fits:
        raise ValueError("The weights function must return one weight for each distance, in the same shape.")
    given, owners = np.array(result, np.float64).reshape(-1), neighbors.owners()
    if not (given >= 0).all():
        raise ValueError(
            "The weights function returned NaN or a negative weight. Weights must be zero or more."
        )
    infinite = np.isinf(given)  # As from 1 / 0: such neighbours alone decide.
    given = np.where(np.bincount(owners, infinite)[owners] > 0, infinite, given)
    sums = np.bincount(owners, given)[owners]
    if not sums.all():
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Change the weights function so that it "
            "gives at least one neighbor of every query a positive weight."
        )
    return np.ldexp(given, -np.frexp(sums)[1])


@inline_subkernel
def _say(poll: WeightedNeighbors, voters: TrainingTargets, first: int, at: int) -> float:
    """The weight of one neighbour in the vote of a query whose nearest is at `first`."""
    weight = voters.weights[poll.rows[at]] if len(voters.weights) else 1.0
    if len(poll.given):
        return weight * poll.given[at]
    if not poll.by_distance or poll.distances[at] == poll.distances[first]:
        return weight
    return weight * (poll.distances[first] / poll.distances[at])  # Exact matches leave the others no say.


@kernel
def _tally(
    poll: WeightedNeighbors,
    voters: TrainingTargets,
    output: int,
    start: int,
    stop: int,
    to_nearest: bool,
    votes: np.ndarray,
    winners: np.ndarray,
    shares: np.ndarray,
) -> None:
    for query in range(start, stop):
        first, last, cast = poll.starts[query], poll.starts[query + 1], 0.0
        for at in range(first, last):
            say = _say(poll, voters, first, at)
            votes[voters.targets[poll.rows[at], output]] += say
            cast += say
        winner, most = NO_NEIGHBORS, -1.0
        for at in range(first, last):
            label = voters.targets[poll.rows[at], output]
            wins = (votes[label] > most) | ((votes[label] == most) & (label < winner) & (not to_nearest))
            winner, most = label if wins else winner, max(most, votes[label])
            if len(shares):
                shares[query, label] = votes[label] / cast
        for at in range(first, last):
            votes[voters.targets[poll.rows[at], output]] = 0.0
        winners[query] = winner


def _in_spans(task: Any, poll: WeightedNeighbors, threads: int) -> None:
    n_queries = len(poll.starts) - 1
    parallel_map(task, chunk_ranges(n_queries, (n_queries << 16) // max(len(poll.rows), 1)), threads)


def majority_vote(
    poll: WeightedNeighbors,
    voters: TrainingTargets,
    output: int,
    n_classes: int,
    to_nearest: bool,
    with_shares: bool,
    threads: int,
) -> np.ndarray:
    """Each query's class code, or NO_NEIGHBORS; or else the share of each class in its vote."""
    winners = np.empty(len(poll.starts) - 1, np.int64)
    shares = np.zeros((len(winners) if with_shares else 0, n_classes))

    def count(span: tuple[int, int]) -> None:
        _tally(poll, voters, output, *span, to_nearest, np.zeros(n_classes), winners, shares)

    _in_spans(count, poll, threads)
    return shares if with_shares else winners


@kernel
def _average(
    poll: WeightedNeighbors, voters: TrainingTargets, start: int, stop: int, means: np.ndarray
) -> None:
    for query in range(start, stop):
        first, last = poll.starts[query], poll.starts[query + 1]
        for output in range(means.shape[1]):
            summed = cast = 0.0
            for at in range(first, last):
                say = _say(poll, voters, first, at)
                summed, cast = summed + say * voters.targets[poll.rows[at], output], cast + say
            means[query, output] = summed / cast


def average(poll: WeightedNeighbors, voters: TrainingTargets, threads: int) -> np.ndarray:
    """Weighted means as (query, output); NaN without neighbours."""
    means = np.empty((len(poll.starts) - 1, voters.targets.shape[1]))
    _in_spans(lambda span: _average(poll, voters, span[0], span[1], means), poll, threads)
    return means
