"""From `Nodes` to the search's trees, and back."""

import math
from typing import NamedTuple

import numpy as np

from ..growing.partition.routing import midpoint
from ..nodes import LEAF, Nodes
from ..settings import Targets
from ..topology import take_nodes
from .trees import InnerNode, NestedTree, Test, TrainingSet


class _NodeTest(NamedTuple):
    """The fields of `Nodes` that say where rows go. The defaults are a leaf's."""

    feature: int = LEAF
    threshold: float = math.nan
    n_children: int = 0
    missing_branch: int = 0
    routes: tuple[tuple[int, int], ...] = ()  # (category, branch)


def from_nodes(nodes: Nodes, node: int = 0) -> NestedTree:
    """The nodes must be CART's."""
    if nodes.n_children[node] == 0:
        return None
    routes = slice(*nodes.route_offsets[node : node + 2])
    test = Test(
        int(nodes.feature[node]),
        bool(nodes.missing_branch[node] == 0),
        float(nodes.threshold[node]),
        tuple(nodes.route_code[routes][nodes.route_branch[routes] == 0].tolist()),
    )
    first_child = nodes.first_child[node]
    return InnerNode(test, from_nodes(nodes, first_child), from_nodes(nodes, first_child + 1))


def to_nodes(tree: NestedTree, data: TrainingSet, n_levels: np.ndarray, targets: Targets) -> Nodes:
    """Every split must part its rows. The statistics come from the user's own weights."""
    weight = np.ones(len(data.y)) if targets.weight is None else targets.weight
    pending = [(tree, np.arange(len(data.y)))]
    tests, class_weights = [], []
    for subtree, rows in pending:  # The list grows as it is read, which makes the order breadth first.
        class_weights.append(np.bincount(data.y[rows], weight[rows], minlength=targets.n_classes[0]))
        if subtree is None:
            tests.append(_NodeTest())
            continue
        feature = subtree.test.feature
        children, sides = (subtree.left, subtree.right), data.divide(subtree.test, rows)
        # Missing cells on their own take the second branch.
        if np.isnan(data.cells(feature, sides[0])).all():
            children, sides = children[::-1], sides[::-1]
        pending += zip(children, sides, strict=True)
        heavier_branch = int(weight[sides[1]].sum() >= weight[sides[0]].sum())
        describe = _category_test if n_levels[feature] else _threshold_test
        tests.append(
            describe(feature, data.cells(feature, sides[0]), data.cells(feature, sides[1]), heavier_branch)
        )

    features, thresholds, n_children, missing_branches, routes = zip(*tests, strict=True)
    all_routes = np.array([route for own in routes for route in own], np.int32).reshape(-1, 2)
    node_weights = np.sum(class_weights, axis=1)
    shares = class_weights / node_weights[:, None]
    fields = {
        "feature": np.array(features, np.int32),
        "threshold": np.array(thresholds),
        "n_children": np.array(n_children, np.int32),
        "missing_branch": np.array(missing_branches, np.int32),
        "n_routes": np.array([len(own) for own in routes], np.int32),
        "route_code": all_routes[:, 0],
        "route_branch": all_routes[:, 1],
        "n_rows": np.array([len(rows) for _, rows in pending], np.int64),
        "weight": node_weights,
        "impurity": (shares * (1 - shares)).sum(axis=1),  # Gini's
        "value": shares[:, None, :],
    }
    return take_nodes(fields, np.arange(len(pending)))


def _missing_branch(left: np.ndarray, right: np.ndarray, otherwise: int) -> int:
    return next((branch for branch, cells in enumerate((left, right)) if np.isnan(cells).any()), otherwise)


def _threshold_test(feature: int, left: np.ndarray, right: np.ndarray, heavier_branch: int) -> _NodeTest:
    highest_left, lowest_right = float(np.fmax.reduce(left)), float(np.fmin.reduce(right))
    threshold = math.inf  # If only missing cells go right.
    if not math.isnan(lowest_right):
        threshold = midpoint.py_func(highest_left, lowest_right)  # type: ignore[attr-defined]
    return _NodeTest(feature, threshold, 2, _missing_branch(left, right, heavier_branch))


def _category_test(feature: int, left: np.ndarray, right: np.ndarray, heavier_branch: int) -> _NodeTest:
    """A level stands against "the rest", which then need not be named, unless missing cells go with it."""
    levels = [np.unique(cells[~np.isnan(cells)]).astype(np.intp).tolist() for cells in (left, right)]
    counts = [len(own) for own in levels]
    is_one_against_rest = min(counts) == 1 < max(counts)
    rest = counts.index(max(counts))
    missing_branch = _missing_branch(left, right, rest if is_one_against_rest else heavier_branch)
    if is_one_against_rest and missing_branch == rest:
        levels[rest] = []
    routes = sorted((level, branch) for branch in (0, 1) for level in levels[branch])
    return _NodeTest(feature, math.nan, 2, missing_branch, tuple(routes))
