"""What every forest does: fit its members, keep them, and hand its state over."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from ..._data import (
    Schema,
    apply_class_weight,
    encode_labels,
    read_weights,
    record_features,
    warn_if_column_vector,
)
from ..._data.missing import missing_columns
from ..._data.validation import Constraint, check, is_integer
from ..._runtime import Progress, thread_count
from ..estimators.base import BaseTree
from ..forest import Forest
from ..redaction import redact_all
from ..rounding import all_survive_float32
from ..settings import LabelledRows, Targets
from ..topology import offsets_of
from ..tree import Tree
from . import persistence
from .bootstrap import Bootstrap, checksum_of
from .members import MemberConfig, grow_members, new_members, with_attributes
from .new_categories import add_categories
from .out_of_bag import BaggedTree, OutOfBag, Votes

_MAX_SEED = 2**31 - 1
_NOT_FOR_MEMBERS = ("class_weight", "random_state", "verbose")  # The forest applies these itself.
_OUT_OF_BAG_ATTRIBUTES = ("oob_score_", "oob_decision_function_", "oob_prediction_")


class BaseForest(MultiOutputMixin, BaseEstimator):
    """`estimators_` is the one record of the trees, so a user may shorten or extend that list."""

    _constraints: ClassVar[dict[str, Constraint]]  # One for each parameter.
    _member_type: ClassVar[type[BaseTree]]
    _bootstraps: dict[int, Bootstrap]  # By the member's seed.
    _forest: Forest

    bootstrap: bool
    categorical_features: Any
    criterion: str
    estimators_: list[BaseTree]
    max_samples: float | None
    n_estimators: int
    n_jobs: int | None
    n_outputs_: int
    oob_score: Any
    random_state: Any
    schema_: Schema
    verbose: int
    warm_start: bool

    @property
    def _classes(self) -> list[np.ndarray]:
        return []

    def _set_out_of_bag(self, result: OutOfBag) -> None:
        raise NotImplementedError

    def _store_params(self, parameters: dict[str, Any]) -> None:
        """Store the `locals()` of a constructor."""
        self.__dict__.update((name, parameters[name]) for name in self._constraints)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array, list of rows, data frame or sparse matrix of shape (n_samples, n_features)
            Text, dates and missing cells are fine.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            With `bootstrap`, each row's chance of being drawn. A row of weight zero is as good as absent.
        """
        self._check_parameters()
        kept = self._kept_members()
        if kept:
            classes = self._classes
            schema, kept, rows = self._read_further_rows(X, y, sample_weight)
        else:
            schema, classes, rows = self._target_reader()._read_training_rows(X, y, sample_weight)
        warn_if_column_vector(y, rows.targets.y.shape[1])
        config = self._member_config(schema, rows.targets)
        seeds = self._member_seeds(kept)
        members = []
        if seeds:
            with Progress(f"Growing {len(seeds):,} trees", len(seeds), bool(self.verbose)) as progress:
                grown = grow_members(config, rows, seeds, config.bootstrap.counts, progress)
            threads = thread_count(self.n_jobs)
            survives = all_survive_float32(
                schema, [each.tree.held_nodes for each in grown], rows.table, threads
            )
            missing = missing_columns(rows.table, rows.targets.weight, threads)
            members = new_members(config, classes, seeds, grown, survives, missing)
        else:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=2
            )
        bootstraps = (self._bootstraps if kept else {}) | dict.fromkeys(seeds, config.bootstrap)
        result = None
        if self.oob_score:
            votes = Votes(rows.targets)
            votes.add_trees(
                bagged_trees([*kept, *members], bootstraps, rows.targets), rows.table, self.n_jobs
            )
            result = votes.result(self._oob_metric)
        return self._set_fitted([*kept, *members], bootstraps, result)

    def _check_parameters(self) -> None:
        for name, constraint in self._constraints.items():
            check(name, getattr(self, name), constraint, type(self).__name__)
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to `bootstrap=True` or set "
                "`max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")

    @property
    def _oob_metric(self) -> Any:
        return self.oob_score if callable(self.oob_score) else None

    def _kept_members(self) -> list[BaseTree]:
        kept = getattr(self, "estimators_", []) if self.warm_start else []
        if self.n_estimators < len(kept):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to len(estimators_)={len(kept)} "
                "when warm_start==True."
            )
        return kept

    def _read_further_rows(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Schema, list[BaseTree], LabelledRows]:
        """Read rows by the forest's columns and classes. New categories change the schema and the members."""
        trees = self._checked_trees()
        table = self.schema_.read(X, self)
        weight = read_weights(sample_weight, table.n_rows)
        classes, targets = self._template()._fit_targets(y, weight, table.n_rows)
        targets = self._recoded(y, classes, targets)
        schema, trees = add_categories(self.schema_, trees, X, targets.weight)
        if schema is self.schema_:
            return schema, self.estimators_, LabelledRows(table, targets)
        return schema, self._members_with(schema, trees), LabelledRows(schema.read(X, self), targets)

    def _recoded(self, y: Any, classes: list[np.ndarray], targets: Targets) -> Targets:
        """Targets that were coded by their own `classes`, in the forest's codes and class weights."""
        if targets.y.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {targets.y.shape[1]} outputs, but the forest has {self.n_outputs_}.")
        if not classes:
            return targets
        codes = encode_labels(y, self._classes)
        if (codes < 0).any():
            row, output = np.argwhere(codes < 0)[0]
            raise ValueError(
                f"y holds the class {classes[output].tolist()[targets.y[row, output]]!r}, which the forest's "
                "trees do not know. Fit a new forest, on rows of all classes."
            )
        class_weight = vars(self._target_reader())["class_weight"]
        weight = apply_class_weight(class_weight, self._classes, codes, targets.weight)
        return Targets(codes, tuple(map(len, self._classes)), weight)

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The parameters that the members share with the forest."""
        shared = self._constraints.keys() & self._member_type._constraints.keys()
        return tuple(sorted(shared.difference(_NOT_FOR_MEMBERS)))

    @property
    def estimator(self) -> BaseTree:
        """An unfitted tree of the members' class."""
        return self._member_type()

    def _template(self) -> BaseTree:
        """An unfitted member."""
        return self._member_type(**{name: getattr(self, name) for name in self.estimator_params})

    def _target_reader(self) -> BaseTree:
        """A tree that reads the rows, and weighs the classes, as the forest does before any row is drawn."""
        return self._template()

    def _member_config(self, schema: Schema, targets: Targets) -> MemberConfig:
        bootstrap = Bootstrap.of(targets, self.bootstrap, self.max_samples)
        balances_samples = getattr(self, "class_weight", None) == "balanced_subsample"
        template = self._template()
        # A share of the rows is one of the whole table, as in scikit-learn, and not of a tree's own rows.
        n_rows = len(targets.y) if targets.weight is None else int(np.count_nonzero(targets.weight))
        for name, least in ("min_samples_split", 2), ("min_samples_leaf", 1):
            if not is_integer(share := getattr(self, name)):
                setattr(template, name, max(math.ceil(share * n_rows), least))
        return MemberConfig(template, schema, targets.n_classes, bootstrap, balances_samples)

    def _member_seeds(self, kept: list[BaseTree]) -> list[int]:
        """The seeds of the trees to add. A forest grown in steps is the one grown at once."""
        n_candidates = self.n_estimators + len(kept)
        if isinstance(self.random_state, np.random.Generator):
            seeds = self.random_state.integers(_MAX_SEED, size=n_candidates)
        else:
            seeds = check_random_state(self.random_state).randint(_MAX_SEED, size=n_candidates)
        # If trees were taken out of `estimators_`, the next seeds may be those of trees that are still there.
        taken = {member.random_state for member in kept}
        free = [seed for seed in seeds[len(kept) :].tolist() if seed not in taken]
        return free[: self.n_estimators - len(kept)]

    def _set_fitted(
        self, members: list[BaseTree], bootstraps: dict[int, Bootstrap], result: OutOfBag | None
    ) -> Self:
        """Replace all the fitted attributes."""
        first = vars(members[0])
        for name in _OUT_OF_BAG_ATTRIBUTES:
            self.__dict__.pop(name, None)
        for name in first.keys() & {"classes_", "n_classes_", "n_outputs_", "is_categorical_"}:
            setattr(self, name, first[name])
        record_features(self, first["schema_"])
        self.estimator_ = self.estimator
        self.estimators_ = members
        seeds = {member.random_state for member in members}  # Those of removed trees would stay in pickles.
        self._bootstraps = {seed: each for seed, each in bootstraps.items() if seed in seeds}
        self._forest = Forest([member.tree_ for member in members])
        if result is not None:
            self.oob_score_ = result.score
            self._set_out_of_bag(result)
        return self

    def _members(self) -> list[BaseTree]:
        try:
            return self.estimators_
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with appropriate "
                "arguments before using this estimator."
            ) from None

    def _fitted_forest(self) -> Forest:
        """The trees that `estimators_` holds now."""
        trees = [getattr(member, "tree_", None) for member in self._members()]
        if list(self._forest.trees) != trees:
            self._forest = Forest(self._checked_trees())
        return self._forest

    def _checked_trees(self) -> list[Tree]:
        members = self._members()
        if not members:
            raise ValueError("estimators_ is empty, but a forest needs at least one tree.")
        for position, member in enumerate(members):
            if not self._can_hold(member):
                raise ValueError(
                    f"estimators_[{position}] is not a fitted nearwood CART tree with the columns, "
                    "categories and classes of the forest. To add trees from other rows, set warm_start=True."
                )
        return [member.tree_ for member in members]

    def _can_hold(self, member: Any) -> bool:
        return (
            isinstance(member, BaseTree)
            and hasattr(member, "splitter")
            and getattr(member, "n_outputs_", None) == self.n_outputs_
            and (member.schema_ is self.schema_ or member.schema_ == self.schema_)
            and len(member._classes) == len(self._classes)
            and all(
                a is b or np.array_equal(a, b) for a, b in zip(member._classes, self._classes, strict=True)
            )
        )

    def _values(self, X: Any) -> np.ndarray:
        """(rows, outputs, classes): the mean of the trees' class shares or numbers."""
        return self._fitted_forest().values(self.schema_.read(X, self), self.n_jobs)

    def apply(self, X: Any) -> np.ndarray:
        """(n_samples, n_estimators): each row's leaf in each tree."""
        return self._fitted_forest().leaves(self.schema_.read(X, self), self.n_jobs)

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """The trees' sparse matrices of reached nodes side by side, and the column at which each starts."""
        forest = self._fitted_forest()
        paths = forest.decision_path(self.schema_.read(X, self), self.n_jobs)
        return paths, offsets_of(np.array([tree.node_count for tree in forest.trees]))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the impurity that a tree removes, averaged over the trees that split."""
        return self._fitted_forest().feature_importances(self.n_jobs)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the row of each of its draws."""
        seeds = [member.random_state for member in self._members()]
        if not self._bootstraps.keys() >= set(seeds):
            raise AttributeError("estimators_ holds trees from elsewhere, whose rows are not known.")
        return [self._bootstraps[seed].rows(seed) for seed in seeds]

    def __len__(self) -> int:
        return len(self._members())

    def __bool__(self) -> bool:
        return True  # Or else `if model:` would ask an unfitted forest for its length.

    def __getitem__(self, index: Any) -> Any:
        return self._members()[index]

    def __iter__(self) -> Iterator[BaseTree]:
        return iter(self._members())

    def _redacted(self) -> tuple[Schema, list[BaseTree]]:
        """The schema and the members as they may leave the process: without names that no tree uses."""
        schema, trees = redact_all(self.schema_, self._checked_trees())
        return schema, self._members_with(schema, trees)

    def _members_with(self, schema: Schema, trees: list[Tree]) -> list[BaseTree]:
        """Copies of the members, in the codes of another schema."""
        return [
            with_attributes(type(member), vars(member) | {"schema_": schema, "tree_": tree})
            for member, tree in zip(self.estimators_, trees, strict=True)
        ]

    def __getstate__(self) -> dict[str, Any]:
        """Members are not pickled one by one, as each would then number the categories in its own way."""
        state = dict(super().__getstate__())
        state.pop("_forest", None)
        if state.get("estimators_"):
            state["schema_"], members = self._redacted()
            state["estimators_"] = [(type(member), vars(member)) for member in members]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state.get("estimators_"):
            self.estimators_ = [with_attributes(*member) for member in state["estimators_"]]
            self._forest = Forest([member.tree_ for member in self.estimators_])

    def _get_state(self) -> dict[str, Any]:
        _, members = self._redacted()
        state = persistence.to_state(self._template(), members, self._bootstraps)
        return state | {name: vars(self)[name] for name in _OUT_OF_BAG_ATTRIBUTES if name in vars(self)}

    def _set_state(self, state: Any) -> None:
        self._check_parameters()
        self._set_fitted(*persistence.from_state(self._template(), state), None)
        self.__dict__.update({name: state[name] for name in _OUT_OF_BAG_ATTRIBUTES if name in state})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def bagged_trees(
    members: list[BaseTree], bootstraps: dict[int, Bootstrap], targets: Targets
) -> list[BaggedTree]:
    """The members that drew from these very rows. After a warm start on other rows, some did not."""
    checksum = checksum_of(targets.y)
    bagged = []
    for member in members:
        bootstrap = bootstraps.get(member.random_state)
        if bootstrap and bootstrap.n_draws and bootstrap.was_made_for(len(targets.y), checksum):
            bagged.append(BaggedTree(member.tree_, member.random_state, bootstrap))
    return bagged
