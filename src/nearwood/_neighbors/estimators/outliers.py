"""The local outlier factor of Breunig, Kriegel, Ng and Sander (2000)."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from ..._data import Table
from ..._data.validation import BOOL, check, integer, interval, is_integer, one_of
from ..._runtime import thread_count
from ..metrics.metric_space import refuse_negative_distances
from ..persistence import checked_array, require
from ..search.index import Index
from .mixins import KNeighborsMixin

_CONSTRAINTS = {
    "n_neighbors": integer(1, bools=False),
    "contamination": one_of("auto") | interval("(0, 0.5]"),
    "novelty": BOOL,
}
_AUTO_OFFSET = -1.5
# A row with k copies has an infinite density, unless a little is added to its distances. We add 1e-10, as
# scikit-learn does, or less where the units are so small that this would drown the distances themselves.
_PADDING, _MAX_PADDING_SHARE = 1e-10, 1e-6
_FACTOR_BESIDE_COPIES = 1e7  # Only that padding gives a factor as large as this.
_NEGATIVE_BY_ROUNDING = -1e-6


def _needs_novelty(wanted: bool) -> Callable[[Any], bool]:
    def is_available(model: "LocalOutlierFactor") -> bool:
        if bool(model.novelty) != wanted:
            raise AttributeError(
                f"This method is not available when novelty={model.novelty}. With novelty=False, fit_predict "
                "labels the training rows. With novelty=True, predict and score_samples judge new rows."
            )
        return True

    return is_available


def _padding_for(k_distances: np.ndarray) -> float:
    positive = k_distances[k_distances > 0]
    return min(_PADDING, _MAX_PADDING_SHARE * float(np.median(positive))) if len(positive) else _PADDING


def _score_type(table: Table) -> type:
    """Scores are computed in float64, but as in scikit-learn a float32 matrix gets float32 back."""
    return np.float32 if table.matrix is not None and table.matrix.dtype == np.float32 else np.float64


class LocalOutlierFactor(OutlierMixin, KNeighborsMixin):
    """Finds the rows that lie in a much thinner region than their neighbours do.

    Parameters
    ----------
    n_neighbors : int, default=20
        In a table with too few rows, all the others.
    contamination : "auto" or float in (0, 0.5], default="auto"
        The share of training rows to call outliers. "auto" takes those with a factor above 1.5.
    novelty : bool, default=False
        False gives `fit_predict`, for the training rows. True gives `predict`, `decision_function` and
        `score_samples`, for new rows.
    algorithm, leaf_size, metric, p, metric_params, scale, categorical_features, n_jobs, verbose
        As in `NearestNeighbors`.

    Attributes
    ----------
    negative_outlier_factor_ : for each training row; near -1 for an inlier, and lower for an outlier.
    offset_ : scores below this are outliers.
    n_neighbors_ : the k in use.
    """

    contamination: Any
    novelty: bool

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: str | float = "auto",
        novelty: bool = False,
        scale: str | None = None,
        categorical_features: Any = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_params(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name, constraint in _CONSTRAINTS.items():
            check(name, getattr(self, name), constraint, type(self).__name__)
        refuse_negative_distances(self.metric, type(self).__name__)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the rows, and score each among the others. `y` is ignored."""
        draft = copy.copy(self)  # A failure must leave this estimator as it was.
        space, table = draft._read_training(draft._open_training(X))
        draft._set_fitted(draft._new_index(space, table))
        draft._score_training_rows(_score_type(table))
        self.__dict__ = draft.__dict__
        return self

    def _score_training_rows(self, score_type: type) -> None:
        if self.n_samples_fit_ < 2:
            raise ValueError("An outlier factor needs two rows or more, but got n_samples = 1.")
        self.n_neighbors_ = min(int(self.n_neighbors), self.n_samples_fit_ - 1)
        distances, rows = self.kneighbors(None, self.n_neighbors_)
        if self.n_neighbors > self.n_samples_fit_:
            warnings.warn(
                f"n_neighbors ({self.n_neighbors}) is more than the {self.n_samples_fit_} rows, so "
                "n_neighbors will be set to (n_samples - 1).",
                stacklevel=3,
            )
        self._k_distances = np.maximum(distances[:, -1], 0)
        if np.isinf(self._k_distances).any():
            raise ValueError(
                f"Row {self._k_distances.argmax()} is at a finite distance from fewer than "
                f"{self.n_neighbors_} others, so it has no density. Drop it, or fill in its missing cells."
            )
        self._padding = _padding_for(self._k_distances)
        self._densities = self._reachability_densities(distances, rows)
        factors = self._outlier_factors(self._densities, rows)
        self.negative_outlier_factor_: np.ndarray = -factors.astype(score_type)

        self.offset_ = _AUTO_OFFSET
        if self.contamination != "auto":
            self.offset_ = float(np.percentile(self.negative_outlier_factor_, 100 * self.contamination))
        if factors.max() > _FACTOR_BESIDE_COPIES and not self.novelty:
            warnings.warn(
                "Duplicate values are leading to incorrect results. Rows near a row with n_neighbors copies "
                "get a huge factor. Drop the copies, or raise n_neighbors above their number.",
                stacklevel=3,
            )

    def _reachability_densities(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """One over the mean distance to the neighbours, each taken as at least its own k-distance."""
        if (least := distances[:, 0].min()) < _NEGATIVE_BY_ROUNDING:
            raise ValueError(
                f"The metric gave a negative distance, {least:g}, but a density needs distances of zero or "
                "more. Use another metric."
            )
        reachability = np.maximum(distances, self._k_distances[rows])
        return 1 / (reachability.mean(axis=1) + self._padding)

    def _outlier_factors(self, densities: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The neighbours' mean density over the row's own."""
        with np.errstate(divide="ignore"):  # A query that cannot be compared with any row has no density.
            return self._densities[rows].mean(axis=1) / densities

    def _labels(self, scores: np.ndarray) -> np.ndarray:
        return np.where(scores < self.offset_, -1, 1)

    @available_if(_needs_novelty(False))
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and label each row -1 for an outlier or 1 for an inlier. Needs `novelty=False`."""
        return self._labels(self.fit(X).negative_outlier_factor_)

    @available_if(_needs_novelty(True))
    def score_samples(self, X: Any) -> np.ndarray:
        """The negative outlier factor of new rows: the lower, the more unusual. Needs `novelty=True`."""
        table = self._read_queries(X)
        if table is None:
            return self.negative_outlier_factor_.copy()
        factors = [
            self._outlier_factors(self._reachability_densities(distances, rows), rows)
            for distances, rows in self._nearest(table, self.n_neighbors_, thread_count(self.n_jobs))
        ]
        return -np.concatenate(factors, dtype=_score_type(table))

    @available_if(_needs_novelty(True))
    def decision_function(self, X: Any) -> np.ndarray:
        """`score_samples` less `offset_`, so that outliers are negative. Needs `novelty=True`."""
        return self.score_samples(X) - self.offset_

    @available_if(_needs_novelty(True))
    def predict(self, X: Any = None) -> np.ndarray:
        """-1 for an outlier and 1 for an inlier; with X=None, for the training rows. Needs `novelty=True`."""
        return self._labels(self.score_samples(X))

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "k": self.n_neighbors_,
            "k_distances": self._k_distances,
            "densities": self._densities,
            "negative_factors": self.negative_outlier_factor_,
            "offset": self.offset_,
        }

    def _restore(self, index: Index, state: dict[str, Any]) -> None:
        require(index.n_active == index.n_numbers, "some rows are left out")
        shape = (index.n_numbers,)
        k_distances = checked_array(state["k_distances"], "d", shape, "the list of k-distances")
        densities = checked_array(state["densities"], "d", shape, "the list of densities")
        scores = checked_array(state["negative_factors"], "df", shape, "the list of outlier factors")
        require(k_distances.min() >= 0 and densities.min() >= 0, "a distance or a density is out of range")
        require(is_integer(state["k"]) and 0 < state["k"] < shape[0], "the number of neighbours is wrong")
        self.offset_, self.n_neighbors_ = float(state["offset"]), int(state["k"])
        self._k_distances, self._densities, self.negative_outlier_factor_ = k_distances, densities, scores
        self._padding = _padding_for(k_distances)
        self._set_fitted(index)
