"""The neighbours of one row, and each one's share of the vote."""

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
    model = model._snapshot()
    is_number = not hasattr(model, "classes_")
    if isinstance(model, SupervisedNeighbors):
        (found,) = model._weighted_neighbors(table, 1)
        rows = found.rows
        distances = found.distances
        targets = _targets(model, rows)
        votes = _votes(found, model._targets)
    else:
        by_radius = getattr(model, "n_neighbors", None) is None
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


def has_weighted_votes(model: Any) -> bool:
    """Whether some neighbours count for more than others, by their distance, their class or their row."""
    if not isinstance(model, SupervisedNeighbors):
        return False
    return model.weights not in ("uniform", None) or len(model._targets.weights) > 0


def _targets(model: Any, rows: np.ndarray) -> list[Any]:
    outputs = list(model._targets.targets[rows].T)
    if hasattr(model, "classes_"):
        outputs = [labels[codes] for labels, codes in zip(model._classes, outputs, strict=True)]
    plain_outputs = [list(map(to_builtin, output)) for output in outputs]
    return plain_outputs[0] if len(outputs) == 1 else list(zip(*plain_outputs, strict=True))


def _votes(found: WeightedNeighbors, training: TrainingTargets) -> list[Any]:
    """Take the model's own vote, with each neighbour as a class of its own."""
    count = len(found.rows)
    if count == 0:
        return []
    own_class = np.zeros((len(training.targets), 1), np.int32)
    own_class[found.rows, 0] = np.arange(count)
    return majority_vote(
        found, TrainingTargets(targets=own_class, weights=training.weights), 0, count, as_shares=True
    )[0].tolist()
