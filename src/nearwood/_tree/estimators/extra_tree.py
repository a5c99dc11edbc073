"""Extremely randomized trees (Geurts, Ernst and Wehenkel, 2006): CART with other defaults."""

from typing import Any

from .cart import DecisionTreeClassifier, DecisionTreeRegressor


class ExtraTreeClassifier(DecisionTreeClassifier):
    """A member of `ExtraTreesClassifier`: `DecisionTreeClassifier` with random splits of drawn columns."""

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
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


class ExtraTreeRegressor(DecisionTreeRegressor):
    """A member of `ExtraTreesRegressor`: `DecisionTreeRegressor` with random splits."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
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
