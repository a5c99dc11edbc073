"""One fit from start to end: grow CART's tree, search for a better one, and make its nodes."""

import math
from typing import NamedTuple

import numpy as np

from ..._data import Table
from ..._runtime import work_clock
from ..growing import PreparedData, grow
from ..growing.data.fixed_point import power_of_two_below
from ..growing.data.weights import normalise_weights
from ..nodes import Nodes
from ..settings import LabelledRows, Settings
from .conversion import from_nodes, to_nodes
from .orderings import MAX_CLASSES, MAX_ROWS, make_orderings
from .progress import SearchProgress
from .search import Search
from .subproblem import Problem
from .trees import TrainingSet

_MAX_CELLS = 10**8  # At depth 2 they take up to 4 GB, and a kernel's call nears a second.
_PRECISION = 2.0**-50  # Of the total weight. Sums of up to four times that total are then exact.


class Goal(NamedTuple):
    """Validated parameters."""

    max_depth: int
    ccp_alpha: float
    time_limit: float  # In seconds; may be infinite.
    threads: int
    verbose: bool


def find_optimal_tree(rows: LabelledRows, n_levels: np.ndarray, goal: Goal) -> tuple[Nodes, float]:
    """The best tree found, and the share of all weight by which another could cost less."""
    deadline = work_clock() + goal.time_limit
    if rows.targets.weight is not None and not rows.targets.weight.all():
        rows = rows.take(np.flatnonzero(rows.targets.weight))
    table, targets = rows
    n_classes = targets.n_classes[0]
    _check_size(table, n_classes)
    if table.is_sparse:
        table = Table(table.dense(order="F"))
    data = _training_set(table, targets.y[:, 0], targets.weight, goal.ccp_alpha)
    total_weight = float(data.weight.sum())

    with SearchProgress(total_weight, goal.ccp_alpha, goal.verbose) as progress:
        prepared = PreparedData(table, n_levels)
        cart = grow(prepared, targets, Settings(max_depth=goal.max_depth, threads=goal.threads))
        columns = prepared.shared_columns(max_bins=0, threads=goal.threads).sorted
        orderings = make_orderings(columns, n_levels, data.y, goal.threads)
        del prepared, columns
        problem = Problem(orderings, data.y, data.weight, data.price, n_classes)
        search = Search(data, problem, goal.threads, deadline, progress)
        tree, cost, bound = search.run(from_nodes(cart), goal.max_depth)
    return to_nodes(tree, data, n_levels, targets), (cost - bound) / total_weight


def _check_size(table: Table, n_classes: int) -> None:
    for count, limit, what, way_out in (
        (table.n_rows, MAX_ROWS, "rows", "Fit a sample of them"),
        (table.n_rows * table.n_columns, _MAX_CELLS, "cells, zeros included", "Fit fewer rows or columns"),
        (n_classes, MAX_CLASSES, "classes", "Merge the rare ones"),
    ):
        if count > limit:
            raise ValueError(
                f"An optimal tree takes at most {limit:,} {what}, not {count:,}. "
                f"{way_out}, or use DecisionTreeClassifier."
            )


def _training_set(table: Table, y: np.ndarray, weight: np.ndarray | None, ccp_alpha: float) -> TrainingSet:
    """Make the weights whole numbers, and round the price of a split so that it too adds exactly."""
    values, _, is_fractional = normalise_weights(weight)
    whole = np.ones(len(y)) if values is None else values
    if is_fractional:
        whole = np.maximum(np.rint(whole / (power_of_two_below(whole.sum()) * _PRECISION)), 1.0)
    total = float(whole.sum())
    quantum = power_of_two_below(total) * _PRECISION
    price = math.ceil(min(ccp_alpha, 1.0) * total / quantum) * quantum
    rounding = (len(y) if is_fractional else 0) + 2 * quantum
    return TrainingSet(table.columns, y, whole, price, rounding)
