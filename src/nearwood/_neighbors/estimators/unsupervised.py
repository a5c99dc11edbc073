"""The estimators that only search."""

import copy
from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .mixins import KNeighborsMixin, RadiusNeighborsMixin
from .parameters import check_parameter
from .updates import UpdatableNeighbors


class UnsupervisedNeighbors(KNeighborsMixin):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the rows. `y` is ignored."""
        draft = copy.copy(self)
        space, table = draft._read_training(draft._open_training(X))
        draft._set_fitted(draft._new_index(space, table))
        self.__dict__ = draft.__dict__
        return self


class NearestNeighbors(UnsupervisedNeighbors, RadiusNeighborsMixin, UpdatableNeighbors):
    """Exact search for the nearest rows, or for those within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
    algorithm : "auto", "brute", "kd_tree" or "ball_tree", default="auto"
        Changes only the speed. "auto" goes by the data and the number of queries; "ball_tree" is "kd_tree".
    leaf_size : int, default=30
        Accepted as in scikit-learn, and not used.
    metric : str or callable, default="minkowski"
        Any of scikit-learn's, "gower" for tables with text and missing cells, or "inner_product", whose
        distance is the negated dot product.
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict or None, default=None
    scale : None, "standard" or "range", default=None
        Measure each column in its standard deviation, or its range, as seen at fit.
    categorical_features : "auto", "from_dtype", None or list, default="auto"
        The columns that "gower" and "hamming" compare as equal or not.
    n_jobs : int or None, default=None
        Threads. None is all the cores that the process may use.
    verbose : bool, default=False
        Report the progress of searches on standard error.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_features_in_, feature_names_in_
        As in scikit-learn.
    n_samples_fit_ : the rows that were fitted or added, removed ones included. The next row gets this number.
    row_numbers_ : the numbers of the rows that have not been removed.
    schema_ : the name and kind of each column.
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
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

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows, numbered from `n_samples_fit_` on. The scaling stays as first learnt. `y` is ignored."""
        with self._updating() as draft:
            if "_index" in vars(draft):
                draft._check_updatable()
                draft._add_rows(X, draft._open_training(X))
            else:
                draft.fit(X)
        return self


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, UnsupervisedNeighbors):
    """Turns rows into a sparse graph of nearest training rows, for use with `metric="precomputed"`.

    Parameters
    ----------
    mode : "distance" or "connectivity", default="distance"
        What the graph holds: distances or ones. With distances each row gets one more neighbour than
        `n_neighbors`, because a training row finds itself.
    n_neighbors, algorithm, leaf_size, metric, p, metric_params, scale, categorical_features, n_jobs, verbose
        As in `NearestNeighbors`.
    """

    mode: str

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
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

    def transform(self, X: Any) -> Any:
        """A CSR matrix of shape (rows of X, training rows)."""
        check_parameter(self, "n_neighbors", self.n_neighbors)
        k = int(self.n_neighbors) + (self.mode == "distance")
        return self.kneighbors_graph(X, k, self.mode)
