"""Random forests (Breiman, 2001) and extra trees (Geurts, Ernst and Wehenkel, 2006), as in scikit-learn."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from ..._data import accuracy, r_squared
from ..._data.validation import BOOL, CALLABLE, NONE, Constraint, integer, interval, one_of
from ..estimators.base import BaseTree
from ..estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from ..estimators.classifier import labels_by_row, log_shares, shares_by_output
from ..estimators.extra_tree import ExtraTreeClassifier, ExtraTreeRegressor
from ..estimators.parameters import CONSTRAINTS
from .base import BaseForest
from .out_of_bag import OutOfBag

_AS_FOR_A_TREE = (
    "criterion max_depth min_samples_split min_samples_leaf min_weight_fraction_leaf max_features "
    "max_leaf_nodes min_impurity_decrease n_jobs random_state verbose ccp_alpha monotonic_cst "
    "categorical_features guard_many_levels"
)


def _constraints_around(member: type[BaseTree]) -> dict[str, Constraint]:
    return {name: member._constraints[name] for name in _AS_FOR_A_TREE.split()} | {
        "n_estimators": integer(1),
        "bootstrap": BOOL,
        "oob_score": BOOL | CALLABLE,
        "warm_start": BOOL,
        "max_samples": NONE | integer(1) | interval("(0, inf)", ints=False),
    }


class ForestClassifier(ClassifierMixin, BaseForest):
    _constraints = _constraints_around(DecisionTreeClassifier) | {
        "class_weight": CONSTRAINTS["class_weight"] | one_of("balanced_subsample")
    }

    class_weight: Any
    classes_: Any
    n_classes_: Any

    @property
    def _classes(self) -> list[np.ndarray]:
        return self.classes_ if isinstance(self.classes_, list) else [self.classes_]

    def _target_reader(self) -> BaseTree:
        class_weight = self.class_weight
        if class_weight == "balanced_subsample":  # Without draws, each tree's sample is the whole table.
            class_weight = None if self.bootstrap else "balanced"
        reader = self._template()
        reader.class_weight = class_weight
        return reader

    def _set_out_of_bag(self, result: OutOfBag) -> None:
        values = result.values
        self.oob_decision_function_ = values[:, 0] if self.n_outputs_ == 1 else values.transpose(0, 2, 1)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the largest mean share; of equals, the first in `classes_`.

        X is any table with the columns of `fit`, or a dict of one row's cells.
        """
        forest = self._fitted_forest()
        return labels_by_row(forest.labels(self.schema_.read(X, self), self._classes, self.n_jobs))

    def predict_proba(self, X: Any) -> Any:
        """The mean of the trees' class shares, in the order of `classes_`; a list for several outputs."""
        return shares_by_output(self._values(X), self.n_classes_)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`: minus infinity for a class that no tree's leaf holds."""
        return log_shares(self.predict_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that `predict` gets right; with several outputs, in all of them."""
        return accuracy(y, self.predict(X), self._classes, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class ForestRegressor(RegressorMixin, BaseForest):
    _constraints = _constraints_around(DecisionTreeRegressor)

    def _set_out_of_bag(self, result: OutOfBag) -> None:
        self.oob_prediction_ = self._numbers(result.values)

    def _numbers(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0, 0] if self.n_outputs_ == 1 else values[:, :, 0]

    def predict(self, X: Any) -> np.ndarray:
        """The mean of the trees' numbers. X is any table with the columns of `fit`, or a dict of one row."""
        return self._numbers(self._values(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions, averaged over the outputs, whatever the units of y and the weights."""
        return r_squared(y, self.predict(X), sample_weight)


class RandomForestClassifier(ForestClassifier):
    """The mean of many exact trees, each grown on rows drawn at random, from columns drawn at each node.

    Parameters
    ----------
    n_estimators : int, default=100
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        How many columns each node draws to choose from.
    bootstrap : bool, default=True
        Draw each tree's rows with replacement. False gives all rows to every tree.
    oob_score : bool or callable, default=False
        Score each training row by the trees that did not draw it. A function `metric(y_true, y_pred)`
        replaces accuracy; it gets classes as their positions in `classes_`.
    n_jobs : int, default=None
        Threads. None is every core that the process may use. The forest is the same for any number.
    random_state : int, RandomState or Generator, default=None
        Gives each tree its seed. None draws the seeds from NumPy's global generator.
    verbose : int, default=0
        Show the progress of `fit`.
    warm_start : bool, default=False
        Let `fit` keep the trees that there are, and add more up to `n_estimators`.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", default=None
        Multiplies `sample_weight`. The last instead balances the classes among each tree's draws.
    max_samples : int or float, default=None
        The draws for each tree; a float is a share of the total weight. None is one for each row.

    The other parameters are `DecisionTreeClassifier`'s, and go to every tree.

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
    estimator_, estimators_samples_, classes_, n_classes_, n_outputs_, n_features_in_, feature_names_in_,
    feature_importances_, oob_score_, oob_decision_function_
        As in scikit-learn.
    schema_, is_categorical_
        As for a tree.
    """

    _member_type = DecisionTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "auto",
        guard_many_levels: bool = True,
    ) -> None:
        self._store_params(locals())


class RandomForestRegressor(ForestRegressor):
    """The mean of many exact regression trees, each grown on rows drawn at random.

    The parameters and attributes are those of `RandomForestClassifier` and `DecisionTreeRegressor`. By
    default each node chooses among all columns. `oob_score_` is the R² of `oob_prediction_`.
    """

    _member_type = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "auto",
        guard_many_levels: bool = True,
    ) -> None:
        self._store_params(locals())


class ExtraTreesClassifier(ForestClassifier):
    """The mean of many trees whose nodes take the best of one random split for each drawn column.

    The parameters and attributes are `RandomForestClassifier`'s. By default every tree has all rows.
    """

    _member_type = ExtraTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "auto",
        guard_many_levels: bool = True,
    ) -> None:
        self._store_params(locals())


class ExtraTreesRegressor(ForestRegressor):
    """The mean of many regression trees whose nodes take the best of one random split for each column.

    The parameters and attributes are `RandomForestRegressor`'s. By default every tree has all rows.
    """

    _member_type = ExtraTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "auto",
        guard_many_levels: bool = True,
    ) -> None:
        self._store_params(locals())
