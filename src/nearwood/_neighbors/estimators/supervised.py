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
from ..persistence import checked_array, require
from ..search.index import Index
from ..voting import TrainingTargets, WeightedNeighbors, majority_vote, training_targets, weighted_mean
from .base import NeighborsBase
from .parameters import check_parameter

_MAX_RARE_CLASSES = 100_000


def _concatenate(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


class SupervisedNeighbors(MultiOutputMixin, NeighborsBase):
    weights: Any
    _targets: TrainingTargets

    def _fit_targets(self, y: Any, n_rows: int, weights: np.ndarray | None) -> tuple[np.ndarray, Any]:
        """Note what predictions must look like, and return the targets and the weights of the rows."""
        raise NotImplementedError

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
        draft._targets = training_targets(targets, weights)
        draft._finish_fit(y, sample_weight)
        self.__dict__ = draft.__dict__
        return self

    def _search(self, X: Any) -> tuple[Iterator[WeightedNeighbors], int]:
        """The neighbours of X, a chunk of queries at a time, and the number of threads to use."""
        table = self._read_queries(X)
        check_parameter(self, "weights", self.weights)
        threads = thread_count(self.n_jobs)
        return self._weighted_neighbors(table, threads), threads

    def _get_state(self) -> dict[str, Any]:
        targets, weights = self._targets.targets, self._targets.weights
        return super()._get_state() | {"targets": targets, "weights": weights if len(weights) else None}

    def _set_state(self, state: dict[str, Any]) -> None:
        draft = copy.copy(self)
        NeighborsBase._set_state(draft, state)
        self.__dict__ = draft.__dict__

    def _restore(self, index: Index, state: dict[str, Any]) -> None:
        self._set_fitted(index)
        if (weights := state["weights"]) is not None:
            weights = checked_array(weights, "d", (self.n_samples_fit_,), "the list of weights")
            require(weights.min() >= 0 and 0 < weights.max() < np.inf, "a weight is out of range")
        targets = self._restore_targets(state, self.n_samples_fit_)
        require(targets.shape[1] > 0, "there are no targets")
        self._targets = training_targets(targets, weights)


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

    def _get_state(self) -> dict[str, Any]:
        return super()._get_state() | {"classes": self._classes}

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
        labels = self._labels_of(self._vote(X, as_shares=False))
        if not self.outputs_2d_:
            return labels[0]
        are_alike = len({column.dtype.kind for column in labels}) == 1
        return np.column_stack(labels if are_alike else [column.astype(object) for column in labels])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that `predict` gets right; with several outputs, in all of them."""
        return accuracy(y, self.predict(X), self._classes, sample_weight)

    def _complete_shares(self, shares: list[np.ndarray]) -> list[np.ndarray]:
        """Fill in the shares of queries without neighbours, which only a radius can leave."""
        return shares

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`. A list of them for several outputs."""
        shares = self._complete_shares(self._vote(X, as_shares=True))
        return shares if self.outputs_2d_ else shares[0]


class NeighborsRegressor(RegressorMixin, SupervisedNeighbors):
    def _fit_targets(self, y: Any, n_rows: int, weights: np.ndarray | None) -> tuple[np.ndarray, Any]:
        targets = read_numbers(y, n_rows)
        self._is_flat = is_flat(y)
        return targets, weights

    def _get_state(self) -> dict[str, Any]:
        return super()._get_state() | {"flat": self._is_flat}

    def _restore_targets(self, state: dict[str, Any], n_rows: int) -> np.ndarray:
        self._is_flat = bool(state["flat"])
        return checked_array(
            state["targets"], "d", (n_rows, 1 if self._is_flat else None), "the table of targets"
        )

    def predict(self, X: Any) -> np.ndarray:
        """The weighted mean of the neighbours' targets. With X=None, for each training row without itself."""
        chunks, threads = self._search(X)
        means = _concatenate([weighted_mean(chunk, self._targets, threads) for chunk in chunks])
        return means[:, 0] if self._is_flat else means

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions, averaged over the outputs, whatever the units of y and the weights."""
        return r_squared(y, self.predict(X), sample_weight)
