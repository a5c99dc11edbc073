"""Filling the kernel cache ahead of time, by running small jobs of every kind."""

import contextlib
import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier

from ._data import fit_schema
from ._neighbors.estimators.base import NeighborsBase
from ._neighbors.estimators.kneighbors import KNeighborsClassifier, KNeighborsRegressor
from ._neighbors.estimators.radius import RadiusNeighborsClassifier
from ._runtime.jit.cache import cache_folders
from ._tree.estimators.base import BaseTree
from ._tree.estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from ._tree.estimators.id3_c45 import C45Classifier, ID3Classifier, MultiwayClassifier
from ._tree.measures import gain_ratio

_ROWS = 10_000  # Enough for the paths that only larger tables take.
# Metrics that need a table or parameters of their own, and for each a plain one that runs the same kernels.
_STAND_INS = {
    "haversine": "euclidean",
    "seuclidean": "euclidean",
    "mahalanobis": "canberra",
    "precomputed": "canberra",
}


def precompile(*estimators: Any) -> None:
    """Compile now, and keep on disk, what later processes on this type of CPU would compile at first use.

    Without arguments that is the kernels of the trees and the neighbours, which takes a few minutes. Given
    estimators, fitted or not, it is what their class and criterion or metric need to fit and predict.
    Raises OSError if there is no folder that the cache can be written to.
    """
    for estimator in estimators:
        if not isinstance(estimator, BaseTree | NeighborsBase):
            raise TypeError(
                f"Expected nearwood's estimators, such as DecisionTreeClassifier(), not {estimator!r}."
            )
    _check_writable()
    with contextlib.suppress(ImportError):
        import pyarrow as pa

        fit_schema(pa.table({"text": ["a"] * _ROWS}))
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.normal(size=(_ROWS, 3)), rng.integers(3, size=_ROWS), rng.integers(20, size=_ROWS)]
    )
    X[rng.random(_ROWS) < 0.8, 2] = 0  # A column of mostly zeros is stored without them.
    signal = np.abs(X[:, 0] + X[:, 3] + X[:, 4] % 2 + rng.normal(0, 0.3, _ROWS))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for estimator in estimators or _every_kind():
            (_use_tree if isinstance(estimator, BaseTree) else _use_neighbors)(estimator, X, signal)
        if not estimators:
            gain_ratio(X[:, 3], signal > 2)
            DecisionTreeRegressor().fit(X, np.column_stack([signal, signal])).predict(X)
            DecisionTreeClassifier().fit(X, np.column_stack([signal > 1, signal > 2])).predict(X)


def _check_writable() -> None:
    for folder in cache_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            return tempfile.TemporaryFile(dir=folder).close()
    places = " or ".join(map(str, cache_folders()))
    raise OSError(
        f"Compiled code cannot be kept in {places}. Set NUMBA_CACHE_DIR to a folder that is writable."
    )


def _every_kind() -> Iterator[Any]:
    yield from (DecisionTreeClassifier(max_features=1), DecisionTreeRegressor(max_features=1))
    yield from (ID3Classifier(), C45Classifier())
    yield DecisionTreeRegressor(criterion="absolute_error")
    yield from (KNeighborsClassifier(), KNeighborsRegressor(), RadiusNeighborsClassifier())
    yield from (
        KNeighborsClassifier(metric=metric) for metric in ("manhattan", "cosine", "gower", "canberra")
    )


def _like(estimator: Any, *kept: str, **changed: Any) -> Any:
    """An estimator of the same class with default parameters, which fit any table, but for those named."""
    given = {name: value for name, value in estimator.get_params().items() if name in kept}
    return type(estimator)(**given | changed)


def _use_tree(estimator: Any, X: np.ndarray, signal: np.ndarray) -> None:
    labels = [signal > 2, signal.astype(int)] if is_classifier(estimator) else [signal]
    holed = np.where(np.arange(X.size).reshape(X.shape) % 11, X, np.nan)
    categories = [3, 4] if isinstance(estimator, MultiwayClassifier) else [4]
    for y in labels:
        for cells, categorical in (X, None), (holed, categories):
            model = _like(estimator, "criterion", "splitter", categorical_features=categorical).fit(cells, y)
            for queries in cells, cells.astype(np.float32):
                frozen = queries[:1].copy()
                frozen.flags.writeable = False  # As the arrays of a data frame are.
                by_column = np.asfortranarray(queries[:2])[:1]
                stored, zeros = sparse.csr_array(queries[:9]), sparse.csr_array(np.zeros_like(queries[:9]))
                for some in queries, queries[:1], frozen, by_column, stored, zeros:
                    model.predict(some)
                if isinstance(model, C45Classifier):  # Raising a subtree sends the training rows down again.
                    for some in queries[:300], sparse.csr_array(queries[:300]):
                        clone(model).fit(some, y[:300])
            model.decision_path(cells[:9])
            model.prune(cells, y, ccp_alpha=1e-3, max_leaves=5).get_depth()
        if getattr(estimator, "max_features", None):  # Few columns of many take the code of random splits.
            _like(estimator, "criterion", splitter="random").fit(X[:300], y[:300])
    for pruning in "pre", "cross_validated", *["pessimistic"] * is_classifier(estimator):
        clone(model).set_params(pruning=pruning).fit(holed[:300], labels[-1][:300])


def _use_neighbors(estimator: Any, X: np.ndarray, signal: np.ndarray) -> None:
    y = signal > 2 if is_classifier(estimator) else signal
    far_apart = X + 1e9 * X[:, 3:4]  # Clusters that only the float64 filters can see into.
    for algorithm in "auto", "brute", "kd_tree":
        model = _like(estimator, "metric", "p", algorithm=algorithm)
        model.metric = (
            _STAND_INS.get(model.metric, model.metric) if isinstance(model.metric, str) else "canberra"
        )
        jobs = [(X, 1), (X, 9), (X, 100), (far_apart, 100), (np.round(X / 9), 100)]
        jobs += [(X[:1000], 100), (far_apart[:1000], 100)]  # Short tables have a search of their own.
        if model.metric != "canberra":  # A large search samples the rows, and puts the queries in order.
            jobs += [(np.vstack([cells + shift / 7 for shift in range(2)]), 1000) for cells in (X, far_apart)]
        if model.metric in ("minkowski", "euclidean", "cosine"):
            jobs.append((sparse.csr_array(X), 9))
        for cells, n_queries in jobs:
            model.fit(cells, np.resize(y, cells.shape[0]))
            for method in "predict", "kneighbors", "radius_neighbors":
                if hasattr(model, method):
                    getattr(model, method)(cells[:n_queries])
