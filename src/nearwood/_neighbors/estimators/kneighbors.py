"""Classification and regression by the k nearest rows, and choosing k."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring, r2_score

from ..._data import Table
from ..persistence import array_of, require
from ..results.topk import Neighbors
from ..search.index import Index
from ..voting import WeightedNeighbors, poll
from .base import KNeighborsMixin
from .supervised import Classifier, Regressor, SupervisedNeighbors


class SupervisedKNeighbors(SupervisedNeighbors, KNeighborsMixin):
    max_neighbors: int
    scoring: Any
    _left_out: tuple[np.ndarray, np.ndarray] | None = None  # While k is chosen: the answer to X=None.

    def _chooses_k(self) -> bool:
        return isinstance(self.n_neighbors, str) and self.n_neighbors == "auto"

    def _k(self) -> Any:
        return self.n_neighbors_ if self._chooses_k() else self.n_neighbors

    def _weighted_neighbors(self, table: Table | None, threads: int) -> Iterator[WeightedNeighbors]:
        known = self._left_out if table is None else None
        for distances, rows in [known] if known else self._nearest(table, None, threads):
            yield poll(Neighbors.of_matrices(distances, rows), self.weights, distances.copy)

    def _plain_score(self, weights: np.ndarray | None) -> float:
        """What `score(None, y)` would give."""
        raise NotImplementedError

    def _complete(self, y: Any, sample_weight: np.ndarray | None) -> None:
        self.__dict__.pop("scores_", None)
        self.n_neighbors_ = self.n_neighbors
        if not self._chooses_k():
            return
        if self._index.n_active < 2:
            raise ValueError('n_neighbors="auto" needs two rows or more, but got n_samples = 1.')
        scorer = None if self.scoring is None else check_scoring(self, self.scoring)
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        # The k nearest are the first k of the most, so one search serves every k.
        most = min(self.max_neighbors, self._index.n_active - 1)
        distances, rows = self.kneighbors(None, most)
        trial, scores = copy.copy(self), np.empty(most)
        for k in range(1, most + 1):
            trial.n_neighbors_, trial._left_out = k, (distances[:, :k].copy(), rows[:, :k].copy())
            scores[k - 1] = (
                scorer(trial, None, y, **weighted) if scorer else trial._plain_score(sample_weight)
            )
        if np.isnan(scores).all():
            raise ValueError(
                f"scoring={self.scoring!r} gave NaN for every k. Use another scoring, or set n_neighbors."
            )
        self.scores_, self.n_neighbors_ = scores, int(np.nanargmax(scores)) + 1

    def _get_state(self) -> dict[str, Any]:
        return super()._get_state() | {"scores": getattr(self, "scores_", None)}

    def _restore(self, index: Index, state: dict[str, Any]) -> None:
        super()._restore(index, state)
        self.n_neighbors_ = self.n_neighbors
        if state["scores"] is not None:
            self.scores_ = array_of(state["scores"], "d", (None,), "the list of scores")
            self.n_neighbors_ = int(np.nanargmax(self.scores_)) + 1
        require(not isinstance(self.n_neighbors_, str), "the chosen n_neighbors is missing")


class KNeighborsClassifier(Classifier, SupervisedKNeighbors):
    """A vote among the k nearest training rows.

    Parameters
    ----------
    n_neighbors : int or "auto", default=5
        "auto" takes the k up to `max_neighbors` with the best leave-one-out score; the smallest of a tie.
    weights : "uniform", "distance" or callable, default="uniform"
        A neighbour's say: 1, one over its distance, or a function of the array of distances.
    class_weight : dict, list of dicts, "balanced" or None, default=None
        Multiplies the say of each class's rows.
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
        self._keep_parameters(locals())

    def _plain_score(self, weights: np.ndarray | None) -> float:
        right = np.column_stack(self._elect(None, False)) == self._targets.targets
        return float(np.average(right.all(axis=1), weights=weights))


class KNeighborsRegressor(Regressor, SupervisedKNeighbors):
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
        self._keep_parameters(locals())

    def _plain_score(self, weights: np.ndarray | None) -> float:
        targets = self._targets.targets
        exponent = np.frexp(np.abs(targets).max(axis=0))[1]  # In this unit no square leaves float64's range.
        predicted = self.predict(None).reshape(targets.shape)
        return float(
            r2_score(np.ldexp(targets, -exponent), np.ldexp(predicted, -exponent), sample_weight=weights)
        )
