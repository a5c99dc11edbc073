"""The test that each column offers at a node, and the textbook measures of it.

The tests come from the grower itself, as trees of one split on one column. Such a tree is called a stump.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._data import Table
from .growing import PreparedData, grow, score_columns
from .growing.algorithms import algorithm_of
from .growing.data.column_kinds import column_kinds
from .measures import entropy, gini_index, information_gain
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
    """A sparse table must be CSC."""
    return table.matrix[:, [column]].toarray().ravel() if table.is_sparse else table.columns[column]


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


def settings_for_column(settings: Settings, column: int, cells: np.ndarray, n_levels: int) -> Settings:
    """`cells` are those of all training rows: they decide whether the column seems to hold names."""
    rules = algorithm_of(settings).levels
    kinds = column_kinds(
        np.array([n_levels]), rules, lambda _: np.bincount(cells[~np.isnan(cells)].astype(np.intp)), 1
    )
    signs = None if settings.monotonic is None else settings.monotonic[column : column + 1]
    return settings._replace(column_kinds=kinds, monotonic=signs)


def best_stump(
    cells: np.ndarray, n_levels: int, targets: Targets, settings: Settings
) -> tuple[Nodes | None, float | None]:
    """A column's best split if it has any, and the score that the grower gives it.

    There is no score where C4.5 rules out the whole column. The split is then the one that ID3 would make.
    """
    data = PreparedData(Table([cells]), np.array([n_levels]))
    if settings.algorithm == "c45" and targets.weight is not None:
        settings = settings._replace(weights_are_cases=bool(targets.weight.mean() < 1))
    stump = grow(data, targets, settings)
    if stump.n_children[0]:
        return stump, score_columns(data, targets, settings).item() / targets.y.shape[1]
    is_known = ~np.isnan(cells)
    if settings.algorithm != "c45" or not is_known.any():
        return None, None
    stump = grow(data, targets, Settings("id3", "entropy", max_depth=1), np.flatnonzero(is_known))
    if not stump.n_children[0]:
        return None, None
    stump.missing_branch[0] = ALL_BRANCHES
    return stump, None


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
    gains = [information_gain(taken[known], labels, weight[known]) for labels in y[known].T]
    gain = float(np.mean(gains) * (weight[known].sum() / weight.sum()))
    split_information = entropy(taken, weight)
    index = float(np.mean([gini_index(taken[known], labels, weight[known]) for labels in y[known].T]))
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
