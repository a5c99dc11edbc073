"""Classification and regression by the k nearest rows, and choosing k."""

import copy
from collections.abc import Iterator
from operator import methodcaller
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from ..._data import Table
from ..persistence import checked_array, require
from ..results.neighbors import Neighbors
from ..search.index import Index
from ..voting import WeightedNeighbors, weigh_neighbors
from .mixins import KNeighborsMixin
from .supervised import NeighborsClassifier, NeighborsRegressor, SupervisedNeighbors


class SupervisedKNeighbors(SupervisedNeighbors, KNeighborsMixin):
    max_neighbors: int
    scoring: Any
    _left_out: tuple[np.ndarray, np.ndarray] | None = None  # While k is chosen: the answer to X=None.

    def _chooses_k(self) -> bool:
        return isinstance(self.n_neighbors, str) and self.n_neighbors == "auto"

    def _default_k(self) -> Any:
        return self.n_neighbors_ if self._chooses_k() else self.n_neighbors

    def _weighted_neighbors(self, table: Table | None, threads: int) -> Iterator[WeightedNeighbors]:
        known = self._left_out if table is None else None
        for distances, rows in [known] if known else self._nearest(table, None, threads):
            neighbors = Neighbors.from_matrices(distances, rows)
            yield weigh_neighbors(neighbors, self.weights, methodcaller("reshape", distances.shape))

    def _default_score(self, weights: np.ndarray | None) -> float:
        """What `score(None, y)` would give."""
        raise NotImplementedError

    def _finish_fit(self, y: Any, sample_weight: np.ndarray | None) -> None:
        self.__dict__.pop("scores_", None)
        self.n_neighbors_ = self.n_neighbors
        if self._chooses_k():
            self.scores_ = self._leave_one_out_scores(y, sample_weight)
            self.n_neighbors_ = int(np.nanargmax(self.scores_)) + 1

    def _leave_one_out_scores(self, y: Any, sample_weight: np.ndarray | None) -> np.ndarray:
        """The score of k = 1, 2, ..., each from a copy of this model that is handed its neighbours."""
        if self._index.n_active < 2:
            raise ValueError('n_neighbors="auto" needs two rows or more, but got n_samples = 1.')
        scorer = None if self.scoring is None else check_scoring(self, self.scoring)
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        # One search for the largest k serves every smaller one.
        max_k = min(self.max_neighbors, self._index.n_active - 1)
        distances, rows = self.kneighbors(None, max_k)
        trial = copy.copy(self)
        scores = np.empty(max_k)
        for k in range(1, max_k + 1):
            trial.n_neighbors_ = k
            trial._left_out = distances[:, :k].copy(), rows[:, :k].copy()
            scores[k - 1] = (
                scorer(trial, None, y, **weighted) if scorer else trial._default_score(sample_weight)
            )
        if np.isnan(scores).all():
            raise ValueError(
                f"scoring={self.scoring!r} gave NaN for every k. Use another scoring, or set n_neighbors."
            )
        return scores

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"scores": getattr(self, "scores_", None)}

    def _restore(self, index: Index, state: dict[str, Any]) -> None:
        super()._restore(index, state)
        self.n_neighbors_ = self.n_neighbors
        if state["scores"] is not None:
            self.scores_ = checked_array(state["scores"], "d", (None,), "the list of scores")
            self.n_neighbors_ = int(np.nanargmax(self.scores_)) + 1
        require(not isinstance(self.n_neighbors_, str), "the chosen n_neighbors is missing")


class KNeighborsClassifier(NeighborsClassifier, SupervisedKNeighbors):
    """A vote among the k nearest training rows.

    Parameters
    ----------
    n_neighbors : int or "auto", default=5
        "auto" takes the k up to `max_neighbors` with the best leave-one-out score; the smallest of a tie.
    weights : "uniform", "distance" or callable, default="uniform"
        A neighbour's weight: 1, one over its distance, or a function of the array of distances.
    class_weight : dict, list of dicts, "balanced" or None, default=None
        Multiplies the weight of each class's rows.
    tie_break : "first" or "nearest", default="first"
        A tied vote goes to the first of `classes_`, or to the tied class with the nearest neighbour.
    max_neighbors : int, default=30
    scoring : str, callable or None, default=None
        What "auto" maximises: a scikit-learn scorer, by default accuracy.
    algorithm, leaf_size, metric, p, metric_params, scale, categorical_features, n_jobs, verbose
        As in `NearestNeighbors`.

    Attributes
    ----------
    classes_ : the sorted labels; a list of them for several outputs.
    n_neighbors_ : the k that was given or chosen at fit.
    scores_ : after "auto", the score of k = 1, 2, ...
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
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
        class_weight: Any = None,
        tie_break: str = "first",
        max_neighbors: int = 30,
        scoring: Any = None,
    ) -> None:
        self._store_params(locals())

    def _default_score(self, weights: np.ndarray | None) -> float:
        is_right = np.column_stack(self._vote(None, as_shares=False)) == self._targets.targets
        return float(np.average(is_right.all(axis=1), weights=weights))


class KNeighborsRegressor(NeighborsRegressor, SupervisedKNeighbors):
    """The mean target of the k nearest training rows.

    Parameters and attributes are those of `KNeighborsClassifier`, without the ones about classes. The default
    `scoring` is R².
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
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
        max_neighbors: int = 30,
        scoring: Any = None,
    ) -> None:
        self._store_params(locals())

    def _default_score(self, weights: np.ndarray | None) -> float:
        return self.score(None, self._targets.targets, weights)
