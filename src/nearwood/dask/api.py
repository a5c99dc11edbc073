"""`fit`: what can be fitted on partitions, and what cannot."""

from collections.abc import Callable
from typing import Any

from .. import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from .._neighbors.estimators.kneighbors import SupervisedKNeighbors
from .._neighbors.estimators.unsupervised import NearestNeighbors
from .._tree.ensemble.base import BaseForest
from .cluster import Cluster
from .forest import check_forest, fit_forest
from .neighbors import check_neighbors, fit_neighbors
from .partitions import align_with, check_table, partitions_of
from .tree.fit import check_tree, fit_tree


def fit(estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, *, memory_limit: Any = None) -> Any:
    """Fit on Dask collections, on the current client's cluster or, without one, on this machine's threads.

    Parameters
    ----------
    estimator : a CART or ID3 tree, a forest, or an estimator of the k nearest neighbours
    X : Dask array or data frame
    y, sample_weight : Dask arrays or series, or values in memory
        Matched with the rows of X by position.
    memory_limit : int or str such as "4GB", default=None
        The memory of one worker, or of this process if there is no client. It changes how a tree is grown,
        never the tree. None is the workers' own limit, or the machine's memory.

    Returns
    -------
    A tree or a forest itself, fitted as its own `fit` would have left it. For neighbours a
    `PartitionedNeighbors`, whose rows stay where they are.
    """
    check: Callable[[Any], None]
    fit_partitions: Callable[..., Any]
    if isinstance(estimator, DecisionTreeClassifier | DecisionTreeRegressor | ID3Classifier):
        check, fit_partitions = check_tree, fit_tree
    elif isinstance(estimator, BaseForest):
        check, fit_partitions = check_forest, fit_forest
    elif isinstance(estimator, SupervisedKNeighbors | NearestNeighbors):
        check, fit_partitions = check_neighbors, fit_neighbors
    else:
        raise ValueError(
            f"{type(estimator).__name__} cannot be fitted on Dask. These of nearwood's can: "
            "DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, the forests, NearestNeighbors, "
            "KNeighborsClassifier, KNeighborsRegressor."
        )
    check(estimator)
    check_table(X)
    if isinstance(estimator, NearestNeighbors):
        y = sample_weight = None
    elif y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    for name, values in ("y", y), ("sample_weight", sample_weight):
        if any(size > 1 for size in getattr(values, "shape", ())[1:]):
            raise ValueError(
                f"{name} has {values.shape[1]} columns, but several outputs are not supported on Dask."
            )
    cluster = Cluster(estimator.n_jobs, memory_limit)
    columns = partitions_of(X), align_with(X, y, "y"), align_with(X, sample_weight, "sample_weight")
    return fit_partitions(estimator, cluster, list(zip(*columns, strict=True)))
