"""CART (Breiman, Friedman, Olshen and Stone, 1984), with scikit-learn's interface."""

from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from ..._data import Schema, r_squared, read_numbers
from ..._data.validation import NONE, one_of
from ..pruning.holdout import HOLDOUT_METHODS
from ..pruning.scoring import NUMBER_SCORES
from ..settings import Settings, Targets
from . import parameters
from .base import BaseTree
from .classifier import CLASSIFIER_CONSTRAINTS, TreeClassifier
from .parameters import Seeds, constraints_for

_CART_CONSTRAINTS = constraints_for(
    "splitter min_samples_split min_samples_leaf min_weight_fraction_leaf max_features "
    "min_impurity_decrease monotonic_cst guard_many_levels smoothing"
)
_SYNONYMS = {"log_loss": "entropy", "friedman_mse": "squared_error"}


class Cart(MultiOutputMixin, BaseTree):
    def _seeds(self, has_draws: bool = False) -> Seeds:
        return super()._seeds(has_draws or self.splitter == "random" or self.max_features is not None)

    def _settings(
        self, schema: Schema, n_rows: int, n_classes: tuple[int, ...], n_outputs: int, seeds: Seeds
    ) -> Settings:
        max_features = parameters.feature_count(self.max_features, len(schema.columns))
        return parameters.common_settings(
            self,
            seeds,
            algorithm="cart",
            criterion=_SYNONYMS.get(self.criterion, self.criterion),
            max_features=max_features if max_features < len(schema.columns) else None,
            max_leaf_nodes=parameters.limit_or_none(self.max_leaf_nodes),
            random_splits=self.splitter == "random",
            monotonic=parameters.monotonic_signs(self.monotonic_cst, schema, n_classes, n_outputs),
            guard_many_levels=bool(self.guard_many_levels),
            **parameters.size_limits(self, n_rows),
        )


class DecisionTreeClassifier(TreeClassifier, Cart):
    """A binary classification tree in which every numeric split is the best of all cuts.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
    splitter : {"best", "random"}, default="best"
        "random" takes the best of one random split a column.
    max_depth : int, default=None
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to be split; a float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf; a float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of all weight in a leaf.
    max_features : int, float, {"sqrt", "log2"}, default=None
        How many columns each node draws to choose from.
    random_state : int, RandomState or Generator, default=None
        Breaks ties between columns, and seeds what is random on purpose. With None, ties break the same way
        every time, and random draws come from NumPy's global generator.
    max_leaf_nodes : int, default=None
        Keep this many leaves, making the splits that lower impurity most first.
    min_impurity_decrease : float, default=0.0
        The least that a split must lower impurity, times the node's share of all weight.
    class_weight : dict, list of dicts or "balanced", default=None
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    monotonic_cst : array-like of -1, 0 and 1, default=None
        For each column, the way that the second of two classes' probability may move as it rises.
    categorical_features : "auto", "from_dtype", None, or names, positions or a mask, default="auto"
        "auto" takes text and categorical columns as categories.
    guard_many_levels : bool, default=True
        Keep columns of names and ids from winning every split by chance.
    pruning : {"pre", "post", "reduced_error", "pessimistic", "cross_validated"}, default=None
    validation_fraction : float, default=0.25
        The rows that "pre", "post" and "reduced_error" set aside if `fit` gets no `X_val`.
    cv : int, splitter or list of (train, test) rows, default=5
        The folds of "cross_validated".
    scoring : {"accuracy", "balanced_accuracy", "brier", "neg_log_loss"}, default=None
        What pruning by validation rows or folds maximises. None is accuracy.
    confidence : float, default=0.25
        For "pessimistic": at most 0.5, and the smaller the more is pruned.
    smoothing : float, default=0.0
        Draw each node's shares towards its ancestors', so that small leaves stop claiming exactly 0 or 1. A
        split of n rows keeps n / (n + smoothing) of its effect. Try 10 to 1000.
    n_jobs : int, default=None
        Threads. None is every core that the process may use.
    verbose : bool, default=False
        Show the progress of long fits.

    Attributes
    ----------
    classes_, n_classes_, n_outputs_, n_features_in_, feature_names_in_, max_features_, is_categorical_,
    feature_importances_, tree_
        As in scikit-learn.
    schema_ : Schema
        Each column's name, kind and categories.
    ccp_alpha_, cv_results_
        With `pruning="cross_validated"`: the chosen alpha, and the score and size at each one tried.
    """

    _constraints = (
        _CART_CONSTRAINTS | CLASSIFIER_CONSTRAINTS | {"criterion": one_of("gini", "entropy", "log_loss")}
    )

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "auto",
        guard_many_levels: bool = True,
        pruning: str | None = None,
        validation_fraction: float = 0.25,
        cv: Any = 5,
        scoring: str | None = None,
        confidence: float = 0.25,
        smoothing: float = 0.0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_params(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class DecisionTreeRegressor(RegressorMixin, Cart):
    """A binary regression tree in which every numeric split is the best of all cuts.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
    monotonic_cst : array-like of -1, 0 and 1, default=None
        For each column, the way that the prediction may move as it rises.
    pruning : {"pre", "post", "reduced_error", "cross_validated"}, default=None
    scoring : {"squared_error"}, default=None
        Pruning by validation rows or folds minimises the squared error.

    The other parameters, and the attributes that are not about classes, are `DecisionTreeClassifier`'s.
    """

    _constraints = _CART_CONSTRAINTS | {
        "criterion": one_of("squared_error", "absolute_error", "poisson", "friedman_mse"),
        "pruning": NONE | one_of(*HOLDOUT_METHODS, "cross_validated"),
        "scoring": NONE | one_of(*NUMBER_SCORES),
    }

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "auto",
        guard_many_levels: bool = True,
        pruning: str | None = None,
        validation_fraction: float = 0.25,
        cv: Any = 5,
        scoring: str | None = None,
        smoothing: float = 0.0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_params(locals())

    def _fit_targets(self, y: Any, weight: Any, n_rows: int) -> tuple[list[np.ndarray], Targets]:
        numbers = read_numbers(y, n_rows)
        if self.criterion == "poisson":
            counted = numbers if weight is None else numbers[weight > 0]
            if numbers.min() < 0:
                raise ValueError(
                    "Some value(s) of y are negative which is not allowed for Poisson regression."
                )
            if counted.max() == 0:
                raise ValueError("Sum of y is not positive which is necessary for Poisson regression.")
        return [], Targets(numbers, (), weight)

    def _read_targets(self, y: Any, weight: Any, n_rows: int, classes: list[np.ndarray]) -> Targets:
        return Targets(read_numbers(y, n_rows), (), weight)

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The value of each row's leaf. X is any table with the columns of `fit`, or a dict of one row."""
        tree, table, leaf = self._locate(X)
        values = tree.leaf_value(leaf) if leaf >= 0 else tree.values(table, self.n_jobs)
        return values[:, 0, 0] if tree.n_outputs == 1 else values[:, :, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions, averaged over the outputs, whatever the units of y and the weights."""
        return r_squared(y, self.predict(X), sample_weight)
