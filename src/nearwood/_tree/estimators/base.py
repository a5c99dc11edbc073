"""What every tree estimator does: fit, prune, find leaves, and hand its state over."""

import copy
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch, metadata_routing

from ..._data import Schema, Table, fit_schema, open_input, read_weights, record_features
from ..impurity import times_power_of_two, weighted_impurity
from ..node_checks import checked_nodes, require
from ..nodes import Nodes
from ..pruning.collapse import best_first
from ..pruning.cost_complexity import prune_at, pruning_path
from ..pruning.cross_validation import prune_by_cross_validation
from ..pruning.folds import cross_validation_folds, hold_out
from ..pruning.holdout import HOLDOUT_METHODS, Sample, prune_by_validation
from ..redaction import redact
from ..settings import Settings, Targets
from ..tree import Tree
from .class_row_weights import class_row_weights
from .parameters import NONE, RULES, Rule, check, feature_count, one_of, seeds, whole

_CURVE = ("ccp_alpha", "n_leaves", "mean_test_score", "std_test_score")


class BaseTree(BaseEstimator):
    """`classes` is a list with each output's labels, and is empty for regression.

    Whoever grows nodes some other way can make a model of them with `_check_parameters`, `_seeds`,
    `_settings`, `_trim` and `_adopt`, in that order.
    """

    __metadata_request__fit = {"check_input": metadata_routing.UNUSED}
    __metadata_request__predict = {"check_input": metadata_routing.UNUSED}

    _rules: ClassVar[dict[str, Rule]]  # one for each parameter
    _whole_number_levels = 0
    _spreads = False
    _tie_margin = 0.0
    _class_row_weights: np.ndarray | None

    categorical_features: Any
    ccp_alpha: float
    cv: Any
    max_leaf_nodes: int | None
    n_jobs: int | None
    pruning: str | None
    random_state: Any
    schema_: Schema
    scoring: str | None
    tree_: Tree
    validation_fraction: float

    def _learn_targets(self, y: Any, weight: Any, n_rows: int) -> tuple[list[np.ndarray], Targets]:
        raise NotImplementedError

    def _read_targets(self, y: Any, weight: Any, n_rows: int, classes: list[np.ndarray]) -> Targets:
        raise NotImplementedError

    def _settings(
        self, schema: Schema, n_rows: int, n_classes: tuple[int, ...], n_outputs: int, seeds: tuple[int, int]
    ) -> Settings:
        """`n_rows` counts the rows of positive weight."""
        raise NotImplementedError

    def _prune_pessimistically(self, tree: Tree, rows: Sample) -> Nodes:
        raise NotImplementedError

    @property
    def _classes(self) -> list[np.ndarray]:
        return []

    def _remember(self, parameters: dict[str, Any]) -> None:
        """Store the `locals()` of a constructor."""
        self.__dict__.update((name, parameters[name]) for name in self._rules)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Grow the tree, and prune it as `pruning` says. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array, list of rows, data frame or sparse matrix of shape (n_samples, n_features)
            Text, dates and missing cells are fine.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Not negative. A row of weight zero is as good as absent.
        check_input : bool, default=True
            Accepted for scikit-learn's sake. Input is always checked.
        X_val, y_val, sample_weight_val : default=None
            Validation rows for "pre", "post" and "reduced_error" pruning, in place of `validation_fraction`.
        groups : array-like of shape (n_samples,), default=None
            When rows are set aside or put in folds, those of one group stay together.
        """
        self._check_parameters()
        self._check_validation_arguments(X_val, y_val, sample_weight_val, groups)
        source = open_input(X)
        classes, targets = self._learn_targets(y, read_weights(sample_weight, len(source)), len(source))
        schema, table = fit_schema(
            source,
            self.categorical_features,
            whole_number_levels=self._whole_number_levels,
            weight=targets.weight,
            n_jobs=self.n_jobs,
        )
        rows = Sample(table, targets)
        sets_aside = self.pruning in HOLDOUT_METHODS and X_val is None
        both_seeds = self._seeds(sets_aside or self.pruning == "cross_validated")

        def grow(part: Sample) -> Tree:
            return self._grow(schema, part, both_seeds)

        chosen = None
        if self.pruning in HOLDOUT_METHODS:
            if sets_aside:
                rows, held = map(
                    rows.take, hold_out(targets, groups, self.validation_fraction, both_seeds[1])
                )
            else:
                held = self._validation_rows(schema, classes, X_val, y_val, sample_weight_val)
            nodes = self._prune_by_validation(grow(rows), held, self.pruning, self.scoring)
        elif self.pruning == "cross_validated":
            folds = cross_validation_folds(self.cv, X, targets, groups, both_seeds[1])
            nodes, alpha, curve = prune_by_cross_validation(
                grow(rows), rows, folds, grow, self.scoring, self.n_jobs
            )
            chosen = max(alpha, float(self.ccp_alpha)), curve
        elif self.pruning == "pessimistic":
            nodes = self._prune_pessimistically(grow(rows), rows)
        else:
            nodes = grow(rows).nodes
        return self._adopt(schema, classes, nodes, chosen, class_row_weights(rows.targets))

    def _check_parameters(self) -> None:
        for name, rule in self._rules.items():
            check(name, getattr(self, name), rule, type(self).__name__)

    def _check_validation_arguments(self, X_val: Any, y_val: Any, weight: Any, groups: Any) -> None:
        if (X_val is None) != (y_val is None) or (X_val is None and weight is not None):
            raise ValueError("Validation rows need both X_val and y_val.")
        if X_val is not None and self.pruning not in HOLDOUT_METHODS:
            message = f"pruning={self.pruning!r} does not use X_val and y_val. These do: {HOLDOUT_METHODS}."
            warnings.warn(message, stacklevel=3)
        elif groups is not None and self.pruning in (None, "pessimistic"):
            warnings.warn(
                f"pruning={self.pruning!r} sets no rows aside, so groups is not used.", stacklevel=3
            )

    def _seeds(self, draws: bool = False) -> tuple[int, int]:
        return seeds(self.random_state, draws)

    def _grow(self, schema: Schema, rows: Sample, both_seeds: tuple[int, int]) -> Tree:
        from ..growing import grow  # Loading a model to predict needs none of it.

        y, n_classes, weight = rows.targets
        n_rows = len(y) if weight is None else int(np.count_nonzero(weight))
        settings = self._settings(schema, n_rows, n_classes, y.shape[1], both_seeds)
        nodes = grow(rows.table, schema.n_levels, rows.targets, settings)
        return self._trim(self._new_tree(nodes, schema, n_classes))

    def _new_tree(self, nodes: Nodes, schema: Schema, n_classes: tuple[int, ...]) -> Tree:
        is_variance = getattr(self, "criterion", None) in ("squared_error", "friedman_mse")
        n_values = n_classes or [1] * nodes.value.shape[1]
        return Tree(nodes, len(schema.columns), n_values, self._tie_margin, is_variance)

    def _trim(self, tree: Tree) -> Tree:
        """Apply the limits that the grower leaves to us."""
        if self.max_leaf_nodes is not None:
            tree = tree.with_nodes(best_first(tree, self.max_leaf_nodes))
        return tree.with_nodes(prune_at(tree, self.ccp_alpha))

    def _adopt(
        self,
        schema: Schema,
        classes: list[np.ndarray],
        nodes: Nodes,
        chosen: tuple[float, Any] | None = None,
        row_weights: np.ndarray | None = None,
    ) -> Self:
        """Become the fitted model of these nodes. `chosen` is cross-validation's alpha and curve.

        `row_weights` is what `class_row_weights` gives.
        """
        n_features, n_outputs = len(schema.columns), nodes.value.shape[1]
        tree = self._new_tree(nodes, schema, tuple(map(len, classes)))
        is_categorical = schema.n_levels > 0
        if not schema._numeric:
            is_categorical |= [bool(column.redacted_kinds) for column in schema.columns]
        fitted = Bunch(
            n_outputs_=n_outputs,
            max_features_=feature_count(getattr(self, "max_features", None), n_features),
            is_categorical_=is_categorical if is_categorical.any() else None,
            _class_row_weights=row_weights,
            tree_=tree,
        )
        record_features(fitted, schema)
        if classes:
            fitted.classes_ = classes[0] if n_outputs == 1 else list(classes)
            fitted.n_classes_ = len(classes[0]) if n_outputs == 1 else tree.n_classes.copy()
        if chosen is not None:
            fitted.ccp_alpha_, fitted.cv_results_ = chosen
        self.__dict__.update(fitted)
        for name in {"feature_names_in_", "ccp_alpha_", "cv_results_"} - fitted.keys():
            self.__dict__.pop(name, None)
        return self

    def _fitted_tree(self) -> Tree:
        try:
            return self.tree_
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' before using it."
            ) from None

    def _validation_rows(
        self, schema: Schema, classes: list[np.ndarray], X: Any, y: Any, weight: Any
    ) -> Sample:
        table = schema.read(X, self)
        return Sample(table, self._read_targets(y, read_weights(weight, table.n_rows), table.n_rows, classes))

    def _prune_by_validation(self, tree: Tree, rows: Sample, method: str, scoring: str | None) -> Nodes:
        if rows.targets.y.shape[1] != tree.n_outputs:
            raise ValueError(f"y_val has {rows.targets.y.shape[1]} outputs, but y had {tree.n_outputs}.")
        nodes = prune_by_validation(tree, rows, method, scoring, self.n_jobs)
        if method == "pre" and len(nodes.feature) == 1 < tree.node_count:
            by_votes = rows.targets.n_classes and "brier" not in (scoring or "")
            warnings.warn(
                "pruning='pre' left a single leaf, because the first split did not improve the validation "
                "score. "
                + (
                    "On skewed classes one split rarely changes the majority: try scoring='brier', or "
                    if by_votes
                    else "Try "
                )
                + "pruning='cross_validated'.",
                stacklevel=3,
            )
        return nodes

    def prune(
        self,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight: Any = None,
        *,
        method: str | None = None,
        scoring: str | None = None,
        ccp_alpha: float | None = None,
        max_leaves: int | None = None,
    ) -> Self:
        """Return a pruned copy, without refitting. Several ways apply in the order below.

        Parameters
        ----------
        X_val, y_val, sample_weight : default=None
            Rows to prune by.
        method : {"pre", "post", "reduced_error"}, default=None
            How to use those rows. None means the estimator's `pruning` if it is one of these, else
            "reduced_error".
        scoring : str, default=None
            In place of the estimator's `scoring`.
        ccp_alpha : float, default=None
            Prune by cost-complexity.
        max_leaves : int, default=None
            Keep the splits that `max_leaf_nodes` would have made.
        """
        tree = self._fitted_tree()
        check("method", method, NONE | one_of(*HOLDOUT_METHODS), "prune")
        check("scoring", scoring or self.scoring, self._rules["scoring"], "prune")
        check("ccp_alpha", ccp_alpha, NONE | RULES["ccp_alpha"], "prune")
        check("max_leaves", max_leaves, NONE | whole(1), "prune")
        nodes = tree.nodes
        if any(given is not None for given in (X_val, y_val, sample_weight, method, scoring)):
            if X_val is None or y_val is None:
                raise ValueError("Validation rows need both X_val and y_val.")
            rows = self._validation_rows(self.schema_, self._classes, X_val, y_val, sample_weight)
            method = method or (self.pruning if self.pruning in HOLDOUT_METHODS else "reduced_error")
            nodes = self._prune_by_validation(tree, rows, method, scoring or self.scoring)
        elif ccp_alpha is None and max_leaves is None:
            raise ValueError("Say how to prune: pass X_val and y_val, ccp_alpha or max_leaves.")
        nodes = prune_at(tree.with_nodes(nodes), ccp_alpha or 0.0)
        if max_leaves is not None:
            nodes = best_first(tree.with_nodes(nodes), max_leaves)
        pruned = copy.deepcopy(self, {id(tree): tree, id(self.schema_): self.schema_})  # Neither can change.
        return pruned._adopt(self.schema_, pruned._classes, nodes, None, self._class_row_weights)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned tree; return the `ccp_alphas` at which it shrinks, and its `impurities` then."""
        grown = clone(self).set_params(ccp_alpha=0.0, pruning=None).fit(X, y, sample_weight)
        path = pruning_path(grown.tree_)
        at_leaves = weighted_impurity(grown.tree_.nodes)[grown.tree_.n_children == 0].sum()
        return Bunch(
            ccp_alphas=times_power_of_two(path.alphas, path.exponent),
            impurities=at_leaves + times_power_of_two(path.added_impurity, path.exponent),
        )

    def _locate(self, X: Any) -> tuple[Tree, Table, int]:
        """The tree, X as a table, and its leaf if X is one row that reaches one leaf; otherwise -1."""
        tree = self._fitted_tree()
        table = self.schema_.read(X, self)
        if table.n_rows > 1 or table.is_sparse:
            return tree, table, -1
        row = table.matrix
        return (
            tree,
            table,
            tree.predictor.leaf_of_row(table.dense() if row is None or row.dtype.kind != "f" else row),
        )

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The index in `tree_` of each row's leaf. In C4.5 a missing cell takes the heaviest branch here."""
        tree, table, leaf = self._locate(X)
        return np.array([leaf], np.intp) if leaf >= 0 else tree.apply(table, self.n_jobs)

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse (n_samples, n_nodes) matrix with a 1 for each node that a row, or part of it, reaches."""
        return self._fitted_tree().decision_path(self.schema_.read(X, self), self.n_jobs)

    def get_depth(self) -> int:
        """The most tests on the way from the root to a leaf."""
        return self._fitted_tree().max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves, empty ones included."""
        return self._fitted_tree().n_leaves

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the impurity that the tree removes."""
        return self._fitted_tree().compute_feature_importances()

    def _redacted(self) -> tuple[Schema, Tree]:
        """The schema and the tree as they may leave the process: without names that no split uses."""
        tree = self._fitted_tree()
        schema, nodes = redact(self.schema_, tree.nodes)
        return schema, tree if nodes is tree.nodes else tree.with_nodes(nodes)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "tree_" in state:
            state["schema_"], state["tree_"] = self._redacted()
        return state

    def _get_state(self) -> dict[str, Any]:
        schema, tree = self._redacted()
        state = {"schema": schema.to_json(), "classes": self._classes, "nodes": tree.nodes._asdict()}
        if self._class_row_weights is not None:
            state["class_row_weights"] = self._class_row_weights
        if hasattr(self, "cv_results_"):
            state |= {"ccp_alpha": vars(self)["ccp_alpha_"], "cv_results": self.cv_results_}
        return state

    def _set_state(self, state: Any) -> None:
        self._check_parameters()
        require(isinstance(state, dict) and {"schema", "classes", "nodes"} <= set(state), "parts are absent")
        schema, classes = Schema.from_json(state["schema"]), state["classes"]
        classifies = hasattr(self, "predict_proba")
        require(isinstance(classes, list) and bool(classes) == classifies, "its classes do not fit its kind")
        for labels in classes:
            require(
                isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.size, "its classes are no list"
            )
        nodes = checked_nodes(state["nodes"], schema.n_levels, list(map(len, classes)), self._spreads)
        chosen = None
        if "cv_results" in state:
            alpha, curve = chosen = state.get("ccp_alpha"), state["cv_results"]
            require(isinstance(alpha, float) and alpha >= 0, "its alpha is not a number")
            require(isinstance(curve, dict) and set(curve) == set(_CURVE), "its curve is incomplete")
        row_weights = state.get("class_row_weights")
        if row_weights is not None:
            shape = (len(classes[0]) if classes else 1,)
            require(
                isinstance(row_weights, np.ndarray) and row_weights.shape == shape, "its weights are no list"
            )
            require(
                row_weights.dtype == np.float64 and not (row_weights <= 0).any(), "a weight is not positive"
            )
        self._adopt(schema, classes, nodes, chosen, row_weights)  # type: ignore[arg-type]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """In a notebook, a fitted model shows its tree."""
        import nearwood  # The public name is bound on first use, so this package does not import the exports.

        bundle = super()._repr_mimebundle_(**options)
        if hasattr(self, "tree_") and "text/html" in bundle:
            bundle["text/html"] += f'<div style="overflow-x:auto">{nearwood.export_svg(self)}</div>'
        return bundle

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tree_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
