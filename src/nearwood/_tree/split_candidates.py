"""The test that each column offers at a node, and the textbook measures of it.

The tests come from the grower itself, as trees of one split on one column. Such a tree is called a stump.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._data import Table
from .growing import PreparedData, grow, score_columns
from .growing.algorithms import algorithm_of
from .growing.criteria.criterion import ENTROPY, GINI
from .growing.data.column_kinds import kinds_among_rows
from .measures import gain_of_codes, impurity_of_codes
from .nodes import ALL_BRANCHES, LEAF, Nodes
from .predicting import Predictor
from .settings import Settings, Targets
from .topology import parents, subset_of_nodes

_ROUNDING = 1e-13  # Of the largest deviation from the mean.


class Measures(NamedTuple):
    """Of a split. Several outputs are averaged, and regression has only a gain: the fall in variance."""

    gain: float
    gain_ratio: float | None
    gini_index: float | None


def column_cells(table: Table, column: int) -> np.ndarray:
    """A sparse table must be CSC, without duplicates."""
    if not table.is_sparse:
        return table.columns[column]
    matrix = table.matrix
    stored = slice(matrix.indptr[column], matrix.indptr[column + 1])
    cells = np.zeros(table.n_rows, matrix.dtype)
    cells[matrix.indices[stored]] = matrix.data[stored]
    return cells


def stump_at(nodes: Nodes, node: int) -> Nodes:
    """An inner node and its children, as a stump on column 0."""
    children = nodes.first_child[node] + np.arange(nodes.n_children[node])
    stump = subset_of_nodes(nodes, np.append(node, children), np.append(node, np.full(len(children), LEAF)))
    stump.feature[0] = 0
    return stump


def branches_taken(stump: Nodes, cells: np.ndarray) -> np.ndarray:
    """Each cell's branch, or ALL_BRANCHES."""
    taken = np.empty(len(cells), np.intp)

    def visitor(rows: slice, end_nodes: np.ndarray, _: Iterator[Any]) -> None:
        taken[rows] = np.where(end_nodes > 0, end_nodes - 1, ALL_BRANCHES)

    Predictor.of(stump).visit(Table([cells]), 1, visitor)
    return taken


def weights_at(nodes: Nodes, node: int, table: Table, weight: np.ndarray) -> np.ndarray:
    """How much of each row's weight arrives at a node."""
    parent = parents(nodes)
    weight = weight.copy()
    while node > 0 and len(rows := np.flatnonzero(weight)):
        above = parent[node]
        stump = stump_at(nodes, above)
        taken = branches_taken(stump, column_cells(table, nodes.feature[above])[rows])
        share = nodes.weight[node] / stump.weight[1:].sum()
        weight[rows] *= np.where(taken == ALL_BRANCHES, share, taken == node - nodes.first_child[above])
        node = above
    return weight


def settings_at(settings: Settings, weight_share: float) -> Settings:
    """For a stump on a node with this share of the weight: the best test that a leaf's size allows."""
    return settings._replace(
        max_depth=1,
        min_samples_split=2,
        min_weight_fraction_leaf=min(settings.min_weight_fraction_leaf / weight_share, 1.0),
        min_impurity_decrease=0.0,
        max_features=None,
        max_leaf_nodes=None,
        random_splits=False,
        threads=1,
        verbose=False,
    )


def with_column_kinds(settings: Settings, table: Table, n_levels: np.ndarray, weight: np.ndarray) -> Settings:
    """The table has all training rows: they decide whether a column seems to hold names."""
    kinds = kinds_among_rows(table, np.flatnonzero(weight), n_levels, algorithm_of(settings).levels, 1)
    return settings._replace(column_kinds=kinds)


def best_stumps(
    table: Table, n_levels: np.ndarray, targets: Targets, settings: Settings
) -> Iterator[tuple[np.ndarray, Nodes | None, float | None]]:
    """For each column: its cells, its best split if it has any, and the score that the grower gives that.

    There is no score where C4.5 rules out the whole column. The split is then the one that ID3 would make.
    """
    kinds = settings.column_kinds
    assert kinds is not None
    if settings.algorithm == "c45" and targets.weight is not None:
        settings = settings._replace(weights_are_cases=bool(targets.weight.mean() < 1))
    scores = score_columns(PreparedData(table, n_levels), targets, settings) / targets.y.shape[1]
    for column, score in enumerate(scores.tolist()):
        cells, only = column_cells(table, column), slice(column, column + 1)
        data = PreparedData(Table([cells]), n_levels[only])
        signs = None if settings.monotonic is None else settings.monotonic[only]
        stump = grow(data, targets, settings._replace(column_kinds=kinds[only], monotonic=signs))
        if stump.n_children[0]:
            yield cells, stump, score
        else:
            yield cells, _id3_stump(data, cells, targets) if settings.algorithm == "c45" else None, None


def _id3_stump(data: PreparedData, cells: np.ndarray, targets: Targets) -> Nodes | None:
    """ID3's split of the known cells, with C4.5's rule for the others."""
    is_known = ~np.isnan(cells)
    if not is_known.any():
        return None
    stump = grow(data, targets, Settings("id3", "entropy", max_depth=1), np.flatnonzero(is_known))
    if not stump.n_children[0]:
        return None
    stump.missing_branch[0] = ALL_BRANCHES
    return stump


def measure(taken: np.ndarray, targets: Targets) -> Measures:
    """Of the split that sends the rows down these branches. Every weight is positive.

    Rows that take ALL_BRANCHES count as in C4.5: they add nothing to the gain, and are one more group in the
    split information.
    """
    y, n_classes, weight = targets
    assert weight is not None
    weight = weight / weight.max()
    if not n_classes:
        return Measures(_variance_between(taken, y, weight), None, None)
    known = taken != ALL_BRANCHES
    if not known.any():
        return Measures(0.0, 0.0, None)
    known_branch, known_weight, outputs = taken[known], weight[known], y.T.compress(known, axis=1)
    gains = [gain_of_codes(known_branch, labels, known_weight) for labels in outputs]
    gain = sum(gains) / len(gains) * float(known_weight.sum() / weight.sum())
    split_information = impurity_of_codes(0, taken - ALL_BRANCHES, weight, ENTROPY)
    indices = [impurity_of_codes(known_branch, labels, known_weight, GINI) for labels in outputs]
    index = sum(indices) / len(indices)
    return Measures(gain, gain / split_information if split_information else 0.0, index)


def _variance_between(taken: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float:
    """By the law of total variance, a split removes the variance of its branches' means."""
    deviation = y - np.average(y, axis=0, weights=weight)
    branch_weight = np.bincount(taken, weight)
    reached = branch_weight > 0
    sums = np.array([np.bincount(taken, weight * output)[reached] for output in deviation.T])
    shifts = sums / branch_weight[reached]  # (outputs, branches): a branch's mean less the node's.
    # Rounding alone must not set apart branches whose means are equal.
    shifts[np.ptp(shifts, axis=1) <= _ROUNDING * np.abs(deviation).max(axis=0)] = 0.0
    with np.errstate(over="ignore"):
        return float(np.average(shifts**2, axis=1, weights=branch_weight[reached]).mean())
