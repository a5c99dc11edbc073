"""Trees as the search holds them: nested tuples. A leaf is None, and predicts its rows' heaviest class."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np


class Test(NamedTuple):
    """Which rows go left. With neither a threshold nor levels, only missing cells can."""

    feature: int
    missing_goes_left: bool
    threshold: float = math.nan
    levels: tuple[float, ...] = ()  # The search tries one at a time, but CART's tree may have several.


class InnerNode(NamedTuple):
    test: Test
    left: Any  # Two NestedTrees.
    right: Any


NestedTree: TypeAlias = InnerNode | None


class TrainingSet(NamedTuple):
    """The rows of positive weight, with weights and a price in the search's units (see `subproblem.py`)."""

    columns: list[np.ndarray]
    y: np.ndarray
    weight: np.ndarray
    price: float
    tolerance: float  # A saving no larger than this may come from rounding alone.

    def cells(self, feature: int, rows: np.ndarray) -> np.ndarray:
        return self.columns[feature][rows].astype(np.float64, copy=False)

    def divide(self, test: Test, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells = self.cells(test.feature, rows)
        goes_left = np.isin(cells, test.levels) if test.levels else cells <= test.threshold
        if test.missing_goes_left:
            goes_left |= np.isnan(cells)
        return rows.compress(goes_left), rows.compress(~goes_left)

    def cost(self, tree: NestedTree, rows: np.ndarray) -> float:
        if tree is None:
            class_weights = np.bincount(self.y[rows], self.weight[rows], minlength=1)
            return float(class_weights.sum() - class_weights.max())
        left, right = self.divide(tree.test, rows)
        return self.cost(tree.left, left) + self.cost(tree.right, right) + self.price

    def simplify(self, tree: NestedTree, rows: np.ndarray) -> tuple[NestedTree, float]:
        """Drop each split that does no better than a leaf, or than one of its subtrees. Give the cost too."""
        if tree is None or len(rows) == 0:
            return None, self.cost(None, rows)
        left_rows, right_rows = self.divide(tree.test, rows)
        left, left_cost = self.simplify(tree.left, left_rows)
        right, right_cost = self.simplify(tree.right, right_rows)
        cost = left_cost + right_cost + self.price
        for smaller in (None, *filter(None, (left, right))):
            if self.cost(smaller, rows) <= cost + self.tolerance:
                return self.simplify(smaller, rows)
        return InnerNode(tree.test, left, right), cost
