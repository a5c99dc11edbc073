"""Sparse graphs of neighbours: in one call, or by radius as a step of a pipeline."""

from typing import Any, Self

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ..._data.validation import BOOL, check, one_of
from .mixins import RadiusNeighborsMixin
from .unsupervised import NearestNeighbors


class RadiusNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, RadiusNeighborsMixin):
    """Turns rows into a sparse graph of the training rows within a radius, for `metric="precomputed"`.

    Parameters
    ----------
    mode : "distance" or "connectivity", default="distance"
        What the graph holds: distances or ones.
    radius, algorithm, leaf_size, metric, p, metric_params, scale, categorical_features, n_jobs, verbose
        As in `NearestNeighbors`.
    """

    mode: str

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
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

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the rows. `y` is ignored."""
        space, table = self._read_training(self._open_training(X))
        self._set_fitted(self._new_index(space, table))
        return self

    def transform(self, X: Any) -> Any:
        """A CSR matrix of shape (rows of X, training rows)."""
        return self.radius_neighbors_graph(X, mode=self.mode)


def _queries(X: Any, include_self: Any, mode: str, function: str) -> Any:
    """X if each row may find itself, and else None, which leaves it out."""
    if isinstance(X, BaseEstimator):
        raise TypeError(f"{function} takes rows. For a fitted model, call model.{function}() instead.")
    check("include_self", include_self, BOOL | one_of("auto"), function)
    if include_self == "auto":
        include_self = mode == "connectivity"
    return X if include_self else None


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """A square CSR matrix that links each row of X to its nearest rows.

    Parameters
    ----------
    mode : "connectivity" or "distance", default="connectivity"
        What the graph holds: ones or distances.
    include_self : bool or "auto", default=False
        Whether a row is among its own neighbours. "auto" says so for "connectivity" only.
    n_neighbors, metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.
    """
    queries = _queries(X, include_self, mode, "kneighbors_graph")
    search = NearestNeighbors(
        n_neighbors=n_neighbors, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs
    )
    return search.fit(X).kneighbors_graph(queries, mode=mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """A square CSR matrix that links each row of X to the rows within a radius, its edge included.

    The other parameters are those of `kneighbors_graph`.
    """
    queries = _queries(X, include_self, mode, "radius_neighbors_graph")
    search = NearestNeighbors(radius=radius, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs)
    return search.fit(X).radius_neighbors_graph(queries, mode=mode)
