"""What every tree estimator does: fit, prune, find leaves, and hand its state over."""

import copy
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch, metadata_routing

from ..._data import Schema, Table, fit_schema, open_input, read_weights, record_features
from ..._data.missing import missing_columns
from ..._data.validation import NONE, Constraint, check, integer, one_of
from ..._runtime import thread_count
from ..compact import CompactNodes
from ..impurity import times_power_of_two, weighted_impurity
from ..nodes import Nodes
from ..pruning.best_first import best_first
from ..pruning.cost_complexity import prune_at, pruning_path
from ..pruning.cross_validation import CrossValidation, Grow, prune_by_cross_validation
from ..pruning.folds import cross_validation_folds, hold_out
from ..pruning.holdout import HOLDOUT_METHODS, prune_by_validation
from ..pruning.scoring import PROBABILITY_SCORES
from ..redaction import MAX_PLAIN_CATEGORIES, redact
from ..rounding import survives_float32
from ..settings import LabelledRows, Settings, Targets
from ..tree import Tree
from .class_row_weights import class_counts, class_row_weights, counts_after_pruning
from .parameters import CONSTRAINTS, Seeds, feature_count, make_seeds
from .persistence import Fitted, from_state, to_state


class BaseTree(BaseEstimator):
    """`classes` is a list with each output's labels, and is empty for regression.

    Whoever grows nodes some other way can make a model of them with `_check_parameters`, `_seeds`,
    `_settings`, `_apply_size_limits` and `_set_fitted`, in that order.
    """

    __metadata_request__fit = {"check_input": metadata_routing.UNUSED}
    __metadata_request__predict = {"check_input": metadata_routing.UNUSED}

    _constraints: ClassVar[dict[str, Constraint]]  # One for each parameter.
    _whole_number_levels = 0  # A column of whole numbers with at most this many values holds categories.
    _has_fractional_rows = False  # Whether a row with a missing cell takes all branches.
    _tie_margin = 0.0  # Class shares this close count as equal.
    _class_row_weights: np.ndarray | None
    _class_counts: np.ndarray | None
    _survives_float32: bool | str | None
    _missing_columns: np.ndarray | None

    categorical_features: Any
    ccp_alpha: float
    cv: Any
    max_leaf_nodes: int | None
    n_jobs: int | None
    pruning: str | None
    random_state: Any
    schema_: Schema
    scoring: str | None
    smoothing: float = 0.0
    tree_: Tree
    validation_fraction: float
    verbose: bool

    def _fit_targets(self, y: Any, weight: Any, n_rows: int) -> tuple[list[np.ndarray], Targets]:
        raise NotImplementedError

    def _read_targets(self, y: Any, weight: Any, n_rows: int, classes: list[np.ndarray]) -> Targets:
        raise NotImplementedError

    def _settings(
        self, schema: Schema, n_rows: int, n_classes: tuple[int, ...], n_outputs: int, seeds: Seeds
    ) -> Settings:
        """`n_rows` counts the rows of positive weight."""
        raise NotImplementedError

    def _prune_pessimistically(self, tree: Tree, rows: LabelledRows) -> Nodes:
        raise NotImplementedError

    @property
    def _classes(self) -> list[np.ndarray]:
        return []

    def _store_params(self, parameters: dict[str, Any]) -> None:
        """Store the `locals()` of a constructor."""
        self.__dict__.update((name, parameters[name]) for name in self._constraints)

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
        schema, classes, rows = self._read_training_rows(X, y, sample_weight)
        sets_aside = self.pruning in HOLDOUT_METHODS and X_val is None
        seeds = self._seeds(sets_aside or self.pruning == "cross_validated")
        grow = self._grower(schema, rows, seeds)

        train = cross_validation = None
        if self.pruning in HOLDOUT_METHODS:
            if sets_aside:
                train, held = hold_out(rows.targets, groups, self.validation_fraction, seeds.draws)
                validation = rows.take(held)
            else:
                validation = self._validation_rows(schema, classes, X_val, y_val, sample_weight_val)
            nodes = self._prune_by_validation(grow(train), validation, self.pruning, self.scoring)
        elif self.pruning == "cross_validated":
            folds = cross_validation_folds(self.cv, X, rows.targets, groups, seeds.draws)
            nodes, chosen = prune_by_cross_validation(
                rows, folds, grow, self.scoring, thread_count(self.n_jobs), bool(self.verbose)
            )
            cross_validation = chosen._replace(alpha=max(chosen.alpha, float(self.ccp_alpha)))
        elif self.pruning == "pessimistic":
            nodes = self._prune_pessimistically(grow(None), rows)
        else:
            nodes = grow(None).nodes
        fitted = self._describe_fit(schema, classes, nodes, rows, train)
        return self._set_fitted(fitted._replace(cross_validation=cross_validation))

    def _read_training_rows(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Schema, list[np.ndarray], LabelledRows]:
        source = open_input(X)
        classes, targets = self._fit_targets(y, read_weights(sample_weight, len(source)), len(source))
        schema, table = fit_schema(
            source,
            self.categorical_features,
            whole_number_levels=self._whole_number_levels,
            weight=targets.weight,
            n_jobs=self.n_jobs,
        )
        return schema, classes, LabelledRows(table, targets)

    def _describe_fit(
        self,
        schema: Schema,
        classes: list[np.ndarray],
        nodes: Nodes,
        rows: LabelledRows,
        train: np.ndarray | None = None,
    ) -> Fitted:
        """Add what can be found out only while the rows are at hand. `train` are those that grew the tree."""
        table, targets = rows
        row_weights = class_row_weights(targets if train is None else targets.take(train))
        counts = class_counts(nodes, rows, train, row_weights, self.n_jobs)
        survives = survives_float32(schema, nodes, table, self.n_jobs)
        missing = missing_columns(table, targets.weight, thread_count(self.n_jobs))
        return Fitted(
            schema, classes, nodes, row_weights, None, counts, survives, missing, float(self.smoothing)
        )

    def _check_parameters(self) -> None:
        for name, constraint in self._constraints.items():
            check(name, getattr(self, name), constraint, type(self).__name__)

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

    def _seeds(self, has_draws: bool = False) -> Seeds:
        return make_seeds(self.random_state, has_draws)

    def _grower(self, schema: Schema, rows: LabelledRows, seeds: Seeds) -> Grow:
        from ..growing import PreparedData, grow  # Loading a model to predict needs none of it.

        reuse = self.pruning == "cross_validated"
        threads = thread_count(self.n_jobs) if reuse else 1  # For the sorting that the folds share.
        data = PreparedData(rows.table, schema.n_levels, reuse=reuse, threads=threads)

        def grow_on(positions: np.ndarray | None, **changes: Any) -> Tree:
            targets = rows.targets if positions is None else rows.targets.take(positions)
            n_rows, n_outputs = targets.y.shape
            n_counted = n_rows if targets.weight is None else int(np.count_nonzero(targets.weight))
            settings = self._settings(schema, n_counted, targets.n_classes, n_outputs, seeds)
            nodes = grow(data, rows.targets, settings._replace(**changes), positions)
            tree = self._new_tree(nodes, schema, targets.n_classes, float(self.smoothing))
            return self._apply_size_limits(tree)

        return grow_on

    def _new_tree(
        self, nodes: Nodes | CompactNodes, schema: Schema, n_classes: tuple[int, ...], smoothing: float = 0.0
    ) -> Tree:
        is_variance = getattr(self, "criterion", None) in ("squared_error", "friedman_mse")
        n_values = n_classes or [1] * nodes.value.shape[1]
        return Tree(nodes, len(schema.columns), n_values, self._tie_margin, is_variance, smoothing)

    def _apply_size_limits(self, tree: Tree) -> Tree:
        """Apply the limits that the grower leaves to us."""
        if self.max_leaf_nodes is not None:
            tree = tree.with_nodes(best_first(tree, self.max_leaf_nodes))
        return tree.with_nodes(prune_at(tree, self.ccp_alpha))

    def _set_fitted(self, fitted: Fitted) -> Self:
        """Replace all the fitted attributes, at once."""
        schema, classes = fitted.schema, fitted.classes
        tree = self._new_tree(fitted.nodes, schema, tuple(map(len, classes)), fitted.smoothing)
        is_categorical = schema.n_levels > 0
        if not schema._numeric:
            is_categorical |= [bool(column.redacted_kinds) for column in schema.columns]
        attributes = Bunch(
            n_outputs_=tree.n_outputs,
            max_features_=feature_count(getattr(self, "max_features", None), tree.n_features),
            is_categorical_=is_categorical if is_categorical.any() else None,
            _class_row_weights=fitted.class_row_weights,
            _class_counts=fitted.class_counts,
            _survives_float32=fitted.survives_float32,
            _missing_columns=fitted.missing_columns,
            tree_=tree,
        )
        record_features(attributes, schema)
        if classes:
            attributes.classes_ = classes[0] if tree.n_outputs == 1 else list(classes)
            attributes.n_classes_ = len(classes[0]) if tree.n_outputs == 1 else tree.n_classes.copy()
        if fitted.cross_validation is not None:
            attributes.ccp_alpha_, attributes.cv_results_ = fitted.cross_validation
        self.__dict__.update(attributes)
        for name in {"feature_names_in_", "ccp_alpha_", "cv_results_"} - attributes.keys():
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
    ) -> LabelledRows:
        table = schema.read(X, self)
        return LabelledRows(
            table, self._read_targets(y, read_weights(weight, table.n_rows), table.n_rows, classes)
        )

    def _prune_by_validation(self, tree: Tree, rows: LabelledRows, method: str, scoring: str | None) -> Nodes:
        if rows.targets.y.shape[1] != tree.n_outputs:
            raise ValueError(f"y_val has {rows.targets.y.shape[1]} outputs, but y had {tree.n_outputs}.")
        nodes = prune_by_validation(tree, rows, method, scoring, self.n_jobs)
        if method == "pre" and len(nodes.feature) == 1 < tree.node_count:
            advice = "Try"
            if rows.targets.n_classes and scoring not in PROBABILITY_SCORES:
                advice = "On skewed classes one split rarely changes the majority: try scoring='brier', or"
            warnings.warn(
                "pruning='pre' left a single leaf, because the first split did not improve the validation "
                f"score. {advice} pruning='cross_validated'.",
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
        check("scoring", scoring or self.scoring, self._constraints["scoring"], "prune")
        check("ccp_alpha", ccp_alpha, NONE | CONSTRAINTS["ccp_alpha"], "prune")
        check("max_leaves", max_leaves, NONE | integer(1), "prune")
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
        counts = counts_after_pruning(self._class_counts, tree.nodes, nodes)
        return pruned._set_fitted(
            pruned._fitted()._replace(nodes=nodes, cross_validation=None, class_counts=counts)
        )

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
        return tree, table, tree.predictor.leaf_of_row(table)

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
        if not (self.schema_.n_levels > MAX_PLAIN_CATEGORIES).any():  # Then a compact tree can stay so.
            return self.schema_, tree
        schema, nodes = redact(self.schema_, tree.expanded().nodes)
        return schema, tree if schema is self.schema_ else tree.with_nodes(nodes)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "tree_" in state:
            state["schema_"], state["tree_"] = self._redacted()
        return state

    def _fitted(self) -> Fitted:
        """The inverse of `_set_fitted`."""
        cross_validation = None
        if hasattr(self, "cv_results_"):
            cross_validation = CrossValidation(vars(self)["ccp_alpha_"], self.cv_results_)
        return Fitted(
            self.schema_,
            self._classes,
            self.tree_.held_nodes,
            self._class_row_weights,
            cross_validation,
            self._class_counts,
            self._survives_float32,
            self._missing_columns,
            self.tree_.smoothing,
        )

    def _get_state(self) -> dict[str, Any]:
        schema, tree = self._redacted()
        return to_state(self._fitted()._replace(schema=schema, nodes=tree.held_nodes))

    def _set_state(self, state: Any) -> None:
        self._check_parameters()
        self._set_fitted(from_state(state, hasattr(self, "predict_proba"), self._has_fractional_rows))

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
