"""`KDTree` and `BallTree`: scikit-learn's interface to them, on the search of `NearestNeighbors`."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn import neighbors as sklearn_neighbors
from sklearn.utils import check_array

from ..._data.validation import check, integer
from ..._runtime import thread_count
from ..results.neighbors import Neighbors
from .unsupervised import NearestNeighbors


def _as_matrix(X: Any) -> np.ndarray:
    """Columns count by position, so a data frame loses its names. The search checks the rest."""
    if type(X) is np.ndarray and X.dtype.kind in "fiub":
        return X
    return check_array(X, dtype=np.float64, ensure_all_finite=False)


class SearchTree:
    def __init__(
        self,
        data: Any,
        leaf_size: int = 40,
        metric: Any = "minkowski",
        sample_weight: Any = None,
        *,
        n_jobs: int | None = None,
        **kwargs: Any,
    ) -> None:
        if metric == "pyfunc":
            metric = kwargs.pop("func", None)
        self._search = NearestNeighbors(
            leaf_size=leaf_size, metric=metric, p=kwargs.get("p", 2), metric_params=kwargs, n_jobs=n_jobs
        ).fit(_as_matrix(data))

    @property
    def data(self) -> np.ndarray:
        """The rows, as a read-only array of float64."""
        rows = np.asarray(self._search._index.matrix, np.float64).view()
        rows.flags.writeable = False
        return rows

    def query(
        self,
        X: Any,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """`(distances, rows)`, or only `rows`, each of shape (queries, k) and nearest first.

        `dualtree`, `breadth_first` and `sort_results` have no effect.
        """
        check("k", k, integer(1, self._search.n_samples_fit_), "query")
        return self._search.kneighbors(_as_matrix(X), int(k), return_distance)

    def query_radius(
        self,
        X: Any,
        r: Any,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """The rows within `r`, which is one radius or one for each query, as an object array of arrays.

        `return_distance` gives `(rows, distances)`, in that order, and `count_only` the number of rows.
        `sort_results` has no effect, as the nearest always come first.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true. Ask for one of them.")
        if count_only:
            return np.concatenate([np.diff(part.starts) for part in self._within(X, r)])
        found = self._search.radius_neighbors(_as_matrix(X), np.asarray(r), return_distance)
        return found[::-1] if return_distance else found

    def two_point_correlation(self, X: Any, r: Any, dualtree: bool = False) -> np.ndarray:
        """For each radius in `r`, the number of pairs of a query and a row within it."""
        radii = np.atleast_1d(np.asarray(r, np.float64))
        if radii.ndim != 1 or not len(radii):
            raise ValueError(f"r must be a radius or a flat list of them, but has the shape {radii.shape}.")
        counts = np.zeros(len(radii), np.intp)
        for part in self._within(X, radii.max()):
            counts += np.searchsorted(np.sort(part.distances), radii, side="right")
        return counts

    def _within(self, X: Any, radius: Any) -> Iterator[Neighbors]:
        """A few queries at a time, so that counting needs little memory."""
        search = self._search
        table = search._read_queries(_as_matrix(X))
        return search._within(table, np.asarray(radius), thread_count(search.n_jobs))


class KDTree(SearchTree):
    """Exact search in a matrix of numbers, by a k-d tree or by brute force, whichever is faster.

    Parameters
    ----------
    data : matrix of shape (rows, columns)
        It is copied.
    leaf_size, sample_weight
        Accepted as in scikit-learn, and not used.
    metric, n_jobs
        As in `NearestNeighbors`.
    **kwargs
        The metric's parameters, such as `p`.
    """

    valid_metrics: ClassVar[list[str]] = list(sklearn_neighbors.KDTree.valid_metrics)


class BallTree(SearchTree):
    """The same search as `KDTree`, under the name that scikit-learn needs for metrics such as "haversine"."""

    valid_metrics: ClassVar[list[str]] = [
        *KDTree.valid_metrics,
        *("braycurtis", "canberra", "dice", "hamming", "haversine", "jaccard", "mahalanobis", "pyfunc"),
        *("rogerstanimoto", "russellrao", "seuclidean", "sokalsneath"),
    ]
