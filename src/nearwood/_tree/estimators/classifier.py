"""What the three tree classifiers share."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import metadata_routing

from ..._data import accuracy, apply_class_weight, encode_labels, fit_labels, refuse_regression_target
from ..._data.validation import NONE, one_of
from ..nodes import Nodes
from ..pruning.holdout import HOLDOUT_METHODS
from ..pruning.pessimistic import prune_pessimistically
from ..pruning.scoring import CLASS_SCORES
from ..settings import LabelledRows, Targets
from ..tree import Tree
from .base import BaseTree
from .parameters import constraints_for

# Growing takes time for each class at each node, and there is a leaf for each class.
_MAX_RARE_CLASSES = 10_000

CLASSIFIER_CONSTRAINTS = constraints_for("class_weight confidence") | {
    "pruning": NONE | one_of(*HOLDOUT_METHODS, "pessimistic", "cross_validated"),
    "scoring": NONE | one_of(*CLASS_SCORES),
}


class TreeClassifier(ClassifierMixin, BaseTree):
    __metadata_request__predict_proba = {"check_input": metadata_routing.UNUSED}

    class_weight: Any
    classes_: Any
    n_classes_: Any
    confidence: float

    def _fit_targets(self, y: Any, weight: Any, n_rows: int) -> tuple[list[np.ndarray], Targets]:
        classes, codes = fit_labels(y, n_rows)
        self._check_classes(classes, n_rows)
        weight = apply_class_weight(self.class_weight, classes, codes, weight)
        return classes, Targets(codes, tuple(map(len, classes)), weight)

    def _check_classes(self, classes: list[np.ndarray], n_rows: int) -> None:
        refuse_regression_target(
            classes, n_rows, _MAX_RARE_CLASSES, "For numbers, use DecisionTreeRegressor."
        )

    def _read_targets(self, y: Any, weight: Any, n_rows: int, classes: list[np.ndarray]) -> Targets:
        codes = encode_labels(y, classes, n_rows)
        known = (codes >= 0).all(axis=1)
        if not known.any():
            raise ValueError(f"y_val holds none of the classes that the tree knows: {classes[0]}.")
        if self.class_weight is not None:
            weight = known * (1.0 if weight is None else weight)
            weight = apply_class_weight(self.class_weight, classes, codes.clip(min=0), weight)
        return Targets(codes, tuple(map(len, classes)), weight)

    def _prune_pessimistically(self, tree: Tree, rows: LabelledRows) -> Nodes:
        return prune_pessimistically(tree.nodes, self.confidence)

    @property
    def _classes(self) -> list[np.ndarray]:
        return self.classes_ if isinstance(self.classes_, list) else [self.classes_]

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The most probable class of each row; of equals, the first in `classes_`.

        X is any table with the columns of `fit`, or a dict of one row's cells.
        """
        tree, table, leaf = self._locate(X)
        if leaf >= 0 and tree.n_outputs == 1:
            return self.classes_[tree.leaf_majority[leaf]]
        return labels_by_row(tree.labels(table, self._classes, self.n_jobs))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that `predict` gets right; with several outputs, in all of them."""
        return accuracy(y, self.predict(X), self._classes, sample_weight)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The class shares of each row's leaf, in the order of `classes_`; a list for several outputs."""
        tree, table, leaf = self._locate(X)
        shares = tree.leaf_value(leaf) if leaf >= 0 else tree.values(table, self.n_jobs)
        return shares_by_output(shares, self.n_classes_)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`: minus infinity for a class that the leaf does not hold."""
        return log_shares(self.predict_proba(X))


def labels_by_row(labels: list[np.ndarray]) -> np.ndarray:
    """What `predict` returns, from each output's labels."""
    if len(labels) == 1:
        return labels[0]
    alike = len({output.dtype.kind for output in labels}) == 1
    return np.stack(labels, axis=1, dtype=None if alike else object)


def shares_by_output(shares: np.ndarray, n_classes: Any) -> Any:
    """What `predict_proba` returns, from an array of (rows, outputs, classes) and `n_classes_`."""
    if shares.shape[1] == 1:
        return shares[:, 0]
    return [shares[:, output, :count] for output, count in enumerate(n_classes)]


def log_shares(shares: Any) -> Any:
    with np.errstate(divide="ignore"):
        return list(map(np.log, shares)) if isinstance(shares, list) else np.log(shares)
