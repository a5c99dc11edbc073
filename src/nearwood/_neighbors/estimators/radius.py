"""Classification and regression by the rows within a radius."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._data import Table, spelt_like
from ..voting import NO_NEIGHBORS, WeightedNeighbors, weigh_neighbors
from .mixins import RadiusNeighborsMixin
from .supervised import NeighborsClassifier, NeighborsRegressor, SupervisedNeighbors


class SupervisedRadiusNeighbors(SupervisedNeighbors, RadiusNeighborsMixin):
    def _weighted_neighbors(self, table: Table | None, threads: int) -> Iterator[WeightedNeighbors]:
        for neighbors in self._within(table, None, threads):
            yield weigh_neighbors(neighbors, self.weights, neighbors.ragged)


class RadiusNeighborsClassifier(NeighborsClassifier, SupervisedRadiusNeighbors):
    """A vote among the training rows within a radius.

    Parameters
    ----------
    radius : float, default=1.0
        Rows at exactly this distance count.
    outlier_label : label, "most_frequent" or None, default=None
        The answer for a query without neighbours, or a list with one for each output. None raises ValueError.
    weights, class_weight, tie_break
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, metric, p, metric_params, scale, categorical_features, n_jobs, verbose
        As in `NearestNeighbors`.
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        outlier_label: Any = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        scale: str | None = None,
        categorical_features: Any = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
        class_weight: Any = None,
        tie_break: str = "first",
    ) -> None:
        self._store_params(locals())

    def _set_targets(self, targets: np.ndarray, weights: np.ndarray | None) -> None:
        super()._set_targets(targets, weights)
        label, classes = self.outlier_label, self._classes
        self.outlier_label_: list[Any] | None = None
        if isinstance(label, str) and label == "most_frequent":
            counted = self._index.is_present if weights is None else self._targets.weights
            commonest = (np.bincount(codes, counted).argmax() for codes in targets.T)
            self.outlier_label_ = [labels[code] for labels, code in zip(classes, commonest, strict=True)]
        elif label is not None:
            self.outlier_label_ = list(label) if np.ndim(label) else [label] * len(classes)
            if len(self.outlier_label_) != len(classes):
                raise ValueError(
                    f"outlier_label={label!r} does not fit {len(classes)} outputs. Give one label for each."
                )
            for output, (labels, one) in enumerate(zip(classes, self.outlier_label_, strict=True)):
                if np.ndim(one):
                    raise TypeError(
                        f"The outlier_label of classes {labels} is supposed to be a scalar, got {one}."
                    )
                self.outlier_label_[output] = spelt_like(one, labels, "outlier_label")
                if isinstance(self.outlier_label_[output], str) != isinstance(labels[0], str):
                    raise TypeError(
                        f"The dtype of outlier_label {one} is inconsistent with classes {labels} in y."
                    )

    def _outlier_labels(self, is_outlier: np.ndarray) -> list[Any]:
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(is_outlier)!r}. Use a larger radius, "
                "or give such rows a label with outlier_label."
            )
        return self.outlier_label_

    def _labels_of(self, winners: list[np.ndarray]) -> list[np.ndarray]:
        labels = super()._labels_of(winners)
        is_outlier = winners[0] == NO_NEIGHBORS
        if not is_outlier.any():
            return labels
        pairs = zip(self._outlier_labels(is_outlier), labels, strict=True)
        return [np.where(is_outlier, np.asarray(outlier), column) for outlier, column in pairs]

    def _complete_shares(self, shares: list[np.ndarray]) -> list[np.ndarray]:
        if (is_outlier := shares[0].sum(axis=1) == 0).any():
            for outlier, labels, table in zip(
                self._outlier_labels(is_outlier), self._classes, shares, strict=True
            ):
                table[is_outlier] = labels == outlier
                if outlier not in labels:
                    warnings.warn(
                        f"Outlier label {outlier} is not in training classes. All class probabilities of "
                        "outliers will be assigned with 0.",
                        stacklevel=3,
                    )
        return shares


class RadiusNeighborsRegressor(NeighborsRegressor, SupervisedRadiusNeighbors):
    """The mean target of the training rows within a radius; NaN, with a warning, where there are none.

    Parameters are those of `RadiusNeighborsClassifier`, without the ones about classes.
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        scale: str | None = None,
        categorical_features: Any = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_params(locals())

    def predict(self, X: Any) -> np.ndarray:
        """The weighted mean of the neighbours' targets. With X=None, for each training row without itself."""
        means = super().predict(X)
        if np.isnan(means).any():
            message = "One or more samples have no neighbors within specified radius; predicting NaN."
            warnings.warn(message, stacklevel=2)
        return means
