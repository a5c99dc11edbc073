"""The neighbours of one row, and how much each has to say."""

from typing import Any, NamedTuple

import numpy as np

from .._data import Table
from .._data.scalars import to_builtin
from .._neighbors.estimators.supervised import SupervisedNeighbors
from .._neighbors.voting import TrainingTargets, WeightedNeighbors, majority_vote
from .formatting import answer_text, count_text, percent_text, short_number_text

_MAX_LINES = 50


class Neighbor(NamedTuple):
    row: int  # its position in the training table
    distance: float
    target: Any  # its label or number, a tuple for several outputs, or None if the model has no targets
    vote: float | None  # its share of the vote, after all weights


def neighbor_steps(model: Any, X: Any, table: Table) -> tuple[list[Neighbor], list[str]]:
    is_number = not hasattr(model, "classes_")
    if isinstance(model, SupervisedNeighbors):
        (poll,) = model._weighted_neighbors(table, 1)
        rows, distances = poll.rows, poll.distances
        targets, votes = _targets(model, rows), _votes(poll, model._targets)
    else:
        by_radius = model.n_neighbors is None
        (distances,), (rows,) = model.radius_neighbors(X) if by_radius else model.kneighbors(X)
        targets = votes = [None] * len(rows)
    neighbors = list(map(Neighbor, rows.tolist(), distances.tolist(), targets, votes))

    lines = []
    for row, distance, target, vote in neighbors[:_MAX_LINES]:
        says = (
            "" if vote is None else f": {answer_text(target, is_number)} ({percent_text(vote)} of the vote)"
        )
        lines.append(f"row {row} at distance {short_number_text(distance, 4)}{says}")
    if len(neighbors) > _MAX_LINES:
        lines.append(f"... and {count_text(len(neighbors) - _MAX_LINES, 'more neighbour')}")
    return neighbors, lines or ["No training row is within the radius."]


def _targets(model: Any, rows: np.ndarray) -> list[Any]:
    outputs = list(model._targets.targets[rows].T)
    if hasattr(model, "classes_"):
        outputs = [labels[codes] for labels, codes in zip(model._classes, outputs, strict=True)]
    plain_outputs = [list(map(to_builtin, output)) for output in outputs]
    return plain_outputs[0] if len(outputs) == 1 else list(zip(*plain_outputs, strict=True))


def _votes(poll: WeightedNeighbors, voters: TrainingTargets) -> list[Any]:
    """Hold the model's own election, with each neighbour as a class of its own."""
    count = len(poll.rows)
    if count == 0:
        return []
    alone = np.zeros((len(voters.targets), 1), np.int32)
    alone[poll.rows, 0] = np.arange(count)
    return majority_vote(
        poll, TrainingTargets(targets=alone, weights=voters.weights), 0, count, False, True, 1
    )[0].tolist()
