"""Fitting on targets and predicting them, whichever kind of search finds the neighbours."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin

from ..._data import (
    Table,
    accuracy,
    apply_class_weight,
    fit_labels,
    is_flat,
    r_squared,
    read_numbers,
    read_weights,
    refuse_regression_target,
    warn_if_column_vector,
)
from ..._runtime import thread_count
from ..class_changes import for_known_classes, joined_classes, surviving_classes
from ..persistence import checked_array, require
from ..search.index import Index
from ..voting import TrainingTargets, WeightedNeighbors, majority_vote, training_targets, weighted_mean
from .base import NeighborsBase
from .parameters import check_parameter
from .updates import UpdatableNeighbors

_MAX_RARE_CLASSES = 100_000


def _concatenate(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _recoded(codes: np.ndarray, new_codes: tuple[np.ndarray, ...]) -> np.ndarray:
    """`codes` is (row, output), and `new_codes` has a lookup table for each output."""
    return np.column_stack([table.take(column) for table, column in zip(new_codes, codes.T, strict=True)])


def _check_outputs(n_outputs: int, n_at_fit: int, name: str) -> None:
    if n_outputs != n_at_fit:
        raise ValueError(f"{name} has {n_outputs} outputs, but the model was fitted on {n_at_fit}.")


class SupervisedNeighbors(MultiOutputMixin, UpdatableNeighbors):
    """Targets and weights are kept by row number. Those of a removed row are set to zero."""

    weights: Any
    _targets: TrainingTargets
    _sample_weight: np.ndarray | None  # As given, for updates. A model file of format 1 may lack it.

    def _fit_targets(self, y: Any, n_rows: int, weights: np.ndarray | None) -> tuple[np.ndarray, Any]:
        """Note what predictions must look like, and return the targets and the weights of the rows."""
        raise NotImplementedError

    def _targets_with(self, y: Any, n_rows: int) -> np.ndarray:
        """The present targets, followed by those of more rows."""
        raise NotImplementedError

    def _targets_without(self, is_removed: np.ndarray) -> np.ndarray:
        """The present targets, once the index has lost these rows."""
        return np.where(is_removed[:, None], 0, self._targets.targets)

    def _updated_weights(self, targets: np.ndarray) -> np.ndarray | None:
        """The weights in a vote, from `_sample_weight`. Targets beyond the index are being added."""
        return self._sample_weight

    def _set_targets(self, targets: np.ndarray, weights: np.ndarray | None) -> None:
        self._targets = training_targets(targets, weights)

    def _restore_targets(self, state: dict[str, Any], n_rows: int) -> np.ndarray:
        raise NotImplementedError

    def _weighted_neighbors(self, table: Table | None, threads: int) -> Iterator[WeightedNeighbors]:
        raise NotImplementedError

    def _finish_fit(self, y: Any, sample_weight: np.ndarray | None) -> None:
        """The last step of `fit`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep a copy of the rows and their targets.

        `sample_weight` multiplies a row's weight in every vote. A row of weight zero is nobody's neighbour.
        """
        draft = copy.copy(self)  # A failure must leave this estimator as it was.
        source = draft._open_training(X)
        sample_weight = read_weights(sample_weight, len(source))
        targets, weights = draft._fit_targets(y, len(source), sample_weight)
        space, table = draft._read_training(source, weights)
        draft._set_fitted(draft._new_index(space, table, weights))
        draft._set_targets(targets, weights)
        draft._sample_weight = sample_weight
        draft._finish_fit(y, sample_weight)
        self.__dict__ = draft.__dict__
        return self

    # Updates

    def _check_updatable(self) -> None:
        super()._check_updatable()
        if "_sample_weight" not in vars(self):
            raise ValueError(
                "This model's file holds its weights only in proportion, so rows cannot be added or removed. "
                "Fit it again."
            )

    def _sample_weights(self) -> np.ndarray:
        """Of each row of the index, even if none were given."""
        return self._index.is_present.astype(float) if self._sample_weight is None else self._sample_weight

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        if "_index" not in vars(self):
            self.fit(X, y, sample_weight)
            return
        self._check_updatable()
        source = self._open_training(X)
        added = read_weights(sample_weight, len(source), allow_all_zero=True)
        if added is not None or self._sample_weight is not None:
            added = np.ones(len(source)) if added is None else added
            self._sample_weight = np.concatenate([self._sample_weights(), added])
        targets = self._targets_with(y, len(source))
        weights = self._updated_weights(targets)
        self._add_rows(X, source, None if weights is None else weights[self.n_samples_fit_ :])
        self._finish_update(targets, weights)

    def _remove_rows(self, is_removed: np.ndarray) -> None:
        super()._remove_rows(is_removed)
        if self._sample_weight is not None:
            self._sample_weight = np.where(is_removed, 0.0, self._sample_weight)
        targets = self._targets_without(is_removed)
        self._finish_update(targets, self._updated_weights(targets))

    def _finish_update(self, targets: np.ndarray, weights: np.ndarray | None) -> None:
        if weights is not None:
            self._index = self._index.activated(weights > 0)
        self._set_targets(targets, weights)

    # Predicting, and the model file

    def _search(self, X: Any) -> tuple[Iterator[WeightedNeighbors], int]:
        """The neighbours of X, a chunk of queries at a time, and the number of threads to use."""
        table = self._read_queries(X)
        check_parameter(self, "weights", self.weights)
        threads = thread_count(self.n_jobs)
        return self._weighted_neighbors(table, threads), threads

    def _state(self) -> dict[str, Any]:
        targets, weights = self._targets.targets, self._targets.weights
        state = super()._state() | {"targets": targets, "weights": weights if len(weights) else None}
        if "_sample_weight" in vars(self):
            state["sample_weight"] = self._sample_weight
        return state

    def _set_state(self, state: dict[str, Any]) -> None:
        draft = copy.copy(self)
        NeighborsBase._set_state(draft, state)
        self.__dict__ = draft.__dict__

    def _restore(self, index: Index, state: dict[str, Any]) -> None:
        self._set_fitted(index)
        weights = self._checked_weights(state["weights"])
        if weights is None or "sample_weight" in state:
            self._sample_weight = self._checked_weights(state.get("sample_weight"))
        targets = self._restore_targets(state, self.n_samples_fit_)
        require(targets.shape[1] > 0, "there are no targets")
        self._set_targets(targets, weights)

    def _checked_weights(self, weights: Any) -> np.ndarray | None:
        if weights is not None:
            weights = checked_array(weights, "d", (self.n_samples_fit_,), "the list of weights")
            require(weights.min() >= 0 and 0 < weights.max() < np.inf, "a weight is out of range")
        return weights


class NeighborsClassifier(ClassifierMixin, SupervisedNeighbors):
    class_weight: Any
    tie_break: str

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _set_classes(self, classes: list[np.ndarray]) -> None:
        self.outputs_2d_ = len(classes) > 1
        self.classes_: Any = classes if self.outputs_2d_ else classes[0]

    @property
    def _classes(self) -> list[np.ndarray]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _check_classes(self, classes: list[np.ndarray], n_rows: int) -> None:
        way_out = "For numbers, use a regressor. To look rows up, use NearestNeighbors."
        refuse_regression_target(classes, n_rows, _MAX_RARE_CLASSES, way_out)

    def _fit_targets(self, y: Any, n_rows: int, weights: np.ndarray | None) -> tuple[np.ndarray, Any]:
        classes, codes = fit_labels(y, n_rows)
        self._check_classes(classes, n_rows)
        warn_if_column_vector(y, len(classes))
        self._set_classes(classes)
        return codes, apply_class_weight(self.class_weight, classes, codes, weights)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, numbered from `n_samples_fit_` on. The scaling and a chosen k stay as first learnt.

        New labels join `classes_`, which stays sorted. So do those in `classes`, which is never required.
        """
        with self._updating() as draft:
            draft._partial_fit(X, y, sample_weight)
            if classes is not None:
                by_output = classes if draft.outputs_2d_ else [classes]
                declared = [fit_labels(labels, None)[0][0] for labels in by_output]
                targets, _ = draft._join_classes(declared, "classes")
                draft._set_targets(targets, draft._updated_weights(targets))
        return self

    def _join_classes(self, labels: list[np.ndarray], name: str) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """Take each output's labels into its classes. Return the targets and these labels as new codes."""
        _check_outputs(len(labels), len(self._classes), name)
        classes, old_codes, label_codes = zip(*map(joined_classes, self._classes, labels), strict=True)
        self._set_classes(list(classes))
        return _recoded(self._targets.targets, old_codes), label_codes

    def _targets_with(self, y: Any, n_rows: int) -> np.ndarray:
        labels, codes = fit_labels(y, n_rows)
        warn_if_column_vector(y, len(labels))
        targets, label_codes = self._join_classes(labels, "y")
        self._check_classes(self._classes, len(targets) + n_rows)
        return np.concatenate([targets, _recoded(codes, label_codes)])

    def _targets_without(self, is_removed: np.ndarray) -> np.ndarray:
        targets, is_present = self._targets.targets, self._index.is_present
        survivors = map(surviving_classes, self._classes, targets[is_removed].T, targets[is_present].T)
        classes, new_codes = zip(*survivors, strict=True)
        self._set_classes(list(classes))
        return np.where(is_present[:, None], _recoded(targets, new_codes), 0)

    def _updated_weights(self, targets: np.ndarray) -> np.ndarray | None:
        if self.class_weight is None:
            return self._sample_weight
        weights = self._sample_weights()
        weights = np.concatenate([weights, np.ones(len(targets) - len(weights))])
        class_weight = for_known_classes(self.class_weight, self._classes)
        return apply_class_weight(class_weight, self._classes, targets, weights)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"classes": self._classes}

    def _restore_targets(self, state: dict[str, Any], n_rows: int) -> np.ndarray:
        classes = list(state["classes"])
        require(all(isinstance(labels, np.ndarray) and labels.ndim == 1 for labels in classes), "bad classes")
        codes = checked_array(state["targets"], "i", (n_rows, len(classes)), "the table of labels")
        require(((codes >= 0) & (codes < list(map(len, classes)))).all(), "a label is out of range")
        self._set_classes(classes)
        return codes

    def _vote(self, X: Any, as_shares: bool) -> list[np.ndarray]:
        """For each output, the winning codes or the shares of the classes."""
        chunks, threads = self._search(X)
        check_parameter(self, "tie_break", self.tie_break)
        by_chunk: list[list[np.ndarray]] = []
        for chunk in chunks:
            by_chunk.append(
                [
                    majority_vote(
                        chunk,
                        self._targets,
                        output,
                        len(labels),
                        ties_to_nearest=self.tie_break == "nearest",
                        as_shares=as_shares,
                        threads=threads,
                    )
                    for output, labels in enumerate(self._classes)
                ]
            )
        return [_concatenate(list(parts)) for parts in zip(*by_chunk, strict=True)]

    def _labels_of(self, winners: list[np.ndarray]) -> list[np.ndarray]:
        return [labels[codes] for labels, codes in zip(self._classes, winners, strict=True)]

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes. With X=None, for each training row without its own vote."""
        model = self._snapshot()
        labels = model._labels_of(model._vote(X, as_shares=False))
        if not model.outputs_2d_:
            return labels[0]
        are_alike = len({column.dtype.kind for column in labels}) == 1
        return np.column_stack(labels if are_alike else [column.astype(object) for column in labels])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that `predict` gets right; with several outputs, in all of them."""
        model = self._snapshot()
        return accuracy(y, model.predict(X), model._classes, sample_weight)

    def _complete_shares(self, shares: list[np.ndarray]) -> list[np.ndarray]:
        """Fill in the shares of queries without neighbours, which only a radius can leave."""
        return shares

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`. A list of them for several outputs."""
        model = self._snapshot()
        shares = model._complete_shares(model._vote(X, as_shares=True))
        return shares if model.outputs_2d_ else shares[0]


class NeighborsRegressor(RegressorMixin, SupervisedNeighbors):
    def _fit_targets(self, y: Any, n_rows: int, weights: np.ndarray | None) -> tuple[np.ndarray, Any]:
        targets = read_numbers(y, n_rows)
        self._is_flat = is_flat(y)
        return targets, weights

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows, numbered from `n_samples_fit_` on. The scaling and a chosen k stay as first learnt."""
        with self._updating() as draft:
            draft._partial_fit(X, y, sample_weight)
        return self

    def _targets_with(self, y: Any, n_rows: int) -> np.ndarray:
        targets, added = self._targets.targets, read_numbers(y, n_rows)
        _check_outputs(added.shape[1], targets.shape[1], "y")
        return np.concatenate([targets, added])

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"flat": self._is_flat}

    def _restore_targets(self, state: dict[str, Any], n_rows: int) -> np.ndarray:
        self._is_flat = bool(state["flat"])
        return checked_array(
            state["targets"], "d", (n_rows, 1 if self._is_flat else None), "the table of targets"
        )

    def predict(self, X: Any) -> np.ndarray:
        """The weighted mean of the neighbours' targets. With X=None, for each training row without itself."""
        model = self._snapshot()
        chunks, threads = model._search(X)
        means = _concatenate([weighted_mean(chunk, model._targets, threads) for chunk in chunks])
        return means[:, 0] if model._is_flat else means

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions, averaged over the outputs, whatever the units of y and the weights."""
        return r_squared(y, self.predict(X), sample_weight)
