"""The first step of the pipeline that `to_sklearn(encode=True)` returns: any table as float32 columns."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from .._data import Schema
from .codegen_common import BinaryTree
from .conditions import Condition, ConditionFormatter
from .float32 import SafeRounding
from .view import ModelView


class BinaryTest(NamedTuple):
    """True for cells among `codes`, or else on one side of the threshold. False for a missing cell."""

    column: int
    codes: tuple[int, ...] | None
    threshold: float | None
    above: bool

    def passes(self, cells: np.ndarray) -> np.ndarray:
        if self.codes is not None:
            return np.isin(cells, self.codes)
        threshold = np.float64(self.threshold)  # A Python float would be rounded to the cells' type.
        return cells > threshold if self.above else cells <= threshold

    def condition(self) -> Condition:
        if self.above:
            return Condition(self.column, False, low=self.threshold)
        return Condition(self.column, False, high=self.threshold, codes=self.codes)


class BinaryTestEncoder(TransformerMixin, BaseEstimator):
    """A table's numeric columns, then 0 or 1 for each test. It has nothing to learn in `fit`."""

    def __init__(
        self, schema: Schema, numeric: dict[int, SafeRounding], tests: list[BinaryTest], names: list[str]
    ) -> None:
        self.schema = schema
        self.numeric = numeric
        self.tests = tests
        self.names = names

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> np.ndarray:
        table = self.schema.read(X, self)
        result = np.zeros((table.n_rows, len(self.names)), np.float32, order="F")
        for place, (at, rounding) in enumerate(self.numeric.items()):
            result[:, place] = rounding.round(table.columns[at].astype(np.float64))
        for place, test in enumerate(self.tests, len(self.numeric)):
            result[:, place] = test.passes(table.columns[test.column])
        return result

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return True


def rewrite_tests(
    view: ModelView, tree: BinaryTree, numeric: list[int], feature: np.ndarray, threshold: np.ndarray
) -> BinaryTestEncoder:
    """Change `tree`, `feature` and `threshold` to test the columns of the encoder that this returns."""
    roundings = {}
    for at in numeric:
        cuts = (feature == at) & (threshold < np.inf)  # A test for missing cells alone stays as it is.
        roundings[at] = SafeRounding.around(threshold[cuts])
        threshold[cuts] = roundings[at].translate(threshold[cuts])

    is_binary_test = (feature >= 0) & ~np.isin(feature, numeric)
    place_of: dict[BinaryTest, int] = {}
    places = []
    for node in np.flatnonzero(is_binary_test).tolist():
        column = feature.item(node)
        missing_left = tree.missing_left.item(node)
        if math.isnan(threshold[node]):
            test = BinaryTest(column, tuple(sorted(tree.members[node])), None, False)
        else:
            test = BinaryTest(column, None, threshold.item(node), missing_left)
        places.append(place_of.setdefault(test, len(numeric) + len(place_of)))
        if not missing_left:  # A missing cell fails the test, and so is a 0, which goes left.
            tree.left[node], tree.right[node] = tree.right[node], tree.left[node]
    feature[:] = np.searchsorted(numeric, feature)
    feature[is_binary_test] = places
    threshold[is_binary_test] = 0.5
    tree.missing_left[is_binary_test] = True

    tests = list(place_of)
    return BinaryTestEncoder(view.schema, roundings, tests, _names(view, numeric, tests))


def _names(view: ModelView, numeric: list[int], tests: list[BinaryTest]) -> list[str]:
    columns = view.identifiers()
    formatter = ConditionFormatter(view, (), None)
    names = dict.fromkeys(columns[at] for at in numeric)
    for test in tests:
        name = f"{columns[test.column]} {formatter.test(test.condition())}"
        if name in names:  # Two long sets can be shortened to the same text.
            name = f"{name} #{len(names)}"
        names[name] = None
    return list(names) or ["nothing"]
