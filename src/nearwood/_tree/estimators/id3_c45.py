"""ID3 (Quinlan, 1986) and C4.5 (Quinlan, 1993): trees with one branch for each category."""

from typing import Any

import numpy as np

from ..._data import Schema, warn_if_column_vector
from ..._data.validation import one_of
from ..nodes import Nodes
from ..pruning.pessimistic import EPSILON, collapse_useless_subtrees
from ..pruning.subtree_raising import prune_and_raise
from ..settings import LabelledRows, Settings, Targets
from ..tree import Tree
from . import parameters
from .classifier import CLASSIFIER_CONSTRAINTS, TreeClassifier
from .parameters import Seeds, constraints_for


class MultiwayClassifier(TreeClassifier):
    def _fit_targets(self, y: Any, weight: Any, n_rows: int) -> tuple[list[np.ndarray], Targets]:
        classes, targets = super()._fit_targets(y, weight, n_rows)
        if len(classes) > 1:
            raise ValueError(
                f"{type(self).__name__} predicts one output, but y has {len(classes)} columns. "
                "Use DecisionTreeClassifier, or scikit-learn's MultiOutputClassifier."
            )
        warn_if_column_vector(y, 1)
        return classes, targets


class ID3Classifier(MultiwayClassifier):
    """The textbook ID3 tree: split on the most informative column until a node is pure.

    Text, boolean and categorical columns, and whole-number columns with at most 16 values, get one branch for
    each value. Other numbers split at a threshold. Missing cells and unseen values still get a class.

    Parameters
    ----------
    criterion : {"entropy", "gain_ratio", "gini"}, default="entropy"
    categorical_features : "auto", "from_dtype", None, or names, positions or a mask, default="auto"
        The columns with one branch for each value, in place of the rule above.

    The other parameters, and the attributes, are `DecisionTreeClassifier`'s. Of equally good columns the
    first wins, so `random_state` only picks validation rows.
    """

    _constraints = (
        constraints_for("min_samples_split min_samples_leaf min_weight_fraction_leaf min_impurity_decrease")
        | constraints_for("guard_many_levels smoothing")
        | CLASSIFIER_CONSTRAINTS
        | {"criterion": one_of("entropy", "gain_ratio", "gini")}
    )
    _whole_number_levels = 16

    def __init__(
        self,
        *,
        criterion: str = "entropy",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "auto",
        guard_many_levels: bool = True,
        pruning: str | None = None,
        validation_fraction: float = 0.25,
        cv: Any = 5,
        scoring: str | None = None,
        confidence: float = 0.25,
        smoothing: float = 0.0,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_params(locals())

    def _settings(
        self, schema: Schema, n_rows: int, n_classes: tuple[int, ...], n_outputs: int, seeds: Seeds
    ) -> Settings:
        return parameters.common_settings(
            self,
            seeds,
            algorithm="id3",
            criterion=self.criterion,
            guard_many_levels=bool(self.guard_many_levels),
            **parameters.size_limits(self, n_rows),
        )


class C45Classifier(MultiwayClassifier):
    """C4.5, as Weka's J48 builds it: gain ratio, fractional rows for missing cells, error-based pruning.

    Parameters
    ----------
    min_cases : float, default=2
        At least two branches of a split must get this much weight (J48's -M).
    confidence : float, default=0.25
        At most 0.5; the smaller, the more "pessimistic" prunes (J48's -C).
    subtree_raising : bool, default=True
        Whether "pessimistic" may replace a node by the subtree of its heaviest child.
    pruning : {"pessimistic", "pre", "post", "reduced_error", "cross_validated", None}, default="pessimistic"
        None is J48's -U. Subtrees that save no training error are removed in any case.

    The other parameters, and the attributes, are `DecisionTreeClassifier`'s. Of equally good columns the
    first wins, so `random_state` only picks validation rows.
    """

    _constraints = constraints_for("min_cases subtree_raising smoothing") | CLASSIFIER_CONSTRAINTS
    _has_fractional_rows = True
    _tie_margin = EPSILON

    def __init__(
        self,
        *,
        min_cases: float = 2,
        confidence: float = 0.25,
        subtree_raising: bool = True,
        pruning: str | None = "pessimistic",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "auto",
        validation_fraction: float = 0.25,
        cv: Any = 5,
        scoring: str | None = None,
        smoothing: float = 0.0,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_params(locals())

    def _settings(
        self, schema: Schema, n_rows: int, n_classes: tuple[int, ...], n_outputs: int, seeds: Seeds
    ) -> Settings:
        return parameters.common_settings(
            self, seeds, algorithm="c45", criterion="gain_ratio", min_cases=float(self.min_cases)
        )

    def _apply_size_limits(self, tree: Tree) -> Tree:
        return super()._apply_size_limits(tree.with_nodes(collapse_useless_subtrees(tree.nodes)))

    def _prune_pessimistically(self, tree: Tree, rows: LabelledRows) -> Nodes:
        if self.subtree_raising:
            return prune_and_raise(tree, rows, self.confidence)
        return super()._prune_pessimistically(tree, rows)
