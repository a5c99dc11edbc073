"""The outlier factor and the imputer. Each is checked on a few rows against its definition."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..datasets import Data, coded, points
from ..libraries import RunConfig
from ..tasks import Trial, distances, require, task
from .common import Workload, formed

CHECKED_ROWS = 3
MODULES = {"sklearn": "sklearn.neighbors", "onedal": "sklearnex.neighbors"}


@task
def outlier_factors(library: str, config: RunConfig) -> Iterator[Trial]:
    X, k = config.data.X, 20
    model = import_module(MODULES.get(library, "nearwood")).LocalOutlierFactor(k, n_jobs=config.threads)

    def nearest(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gaps = distances(X[rows], X, {})
        others = np.argpartition(gaps, range(k + 1))[:, 1 : k + 1]
        return np.take_along_axis(gaps, others, axis=1), others

    def density(row: int) -> float:
        gaps, others = nearest(np.array([row]))
        return 1 / np.maximum(gaps[0], nearest(others[0])[0][:, -1]).mean()

    def check(found: np.ndarray) -> None:
        expected = np.mean([density(row) for row in nearest(np.array([0]))[1][0]]) / density(0)
        require(np.isclose(-found[0], expected, rtol=1e-4), "a wrong factor")

    yield Trial(lambda: model.fit(X).negative_outlier_factor_, check)


@task
def imputation(library: str, config: RunConfig) -> Iterator[Trial]:
    if library == "sklearn":
        model = import_module("sklearn.impute").KNNImputer()
    else:
        model = import_module("nearwood").KNNImputer(n_jobs=config.threads)
    X = np.asarray(config.data.X)

    def check(filled: Any) -> None:
        for row in np.flatnonzero(np.isnan(X).any(axis=1))[:CHECKED_ROWS]:
            order = np.argsort(np.nanmean((X - X[row]) ** 2, axis=1), kind="stable")
            for column in np.flatnonzero(np.isnan(X[row])):
                values = X[order, column]
                expected = values[~np.isnan(values)][:5].mean()
                require(np.isclose(filled[row, column], expected, rtol=1e-4, atol=1e-6), "a wrong cell")

    yield Trial(lambda: model.fit_transform(config.data.X), check)


def with_holes(data: Data, share: float) -> Data:
    """With a little noise, because libraries choose differently among donors that tie."""
    rng = np.random.default_rng(0)
    X = data.X + rng.normal(0, 0.01, data.X.shape)
    return data._replace(X=np.where(rng.random(X.shape) < share, np.nan, X))


def outliers(name: str, about: str, data: Any) -> Workload:
    return Workload(f"outliers{name}", about, data, "sklearn onedal", task=outlier_factors)


def impute(name: str, about: str, data: Any) -> Workload:
    return Workload(f"impute{name}", about, data, task=imputation)


GROUPS: dict[str, list[Workload]] = {
    "neighbour-tools": [
        outliers("", "100,000 x 32", partial(points, "normal", 100_000, 32, 1)),
        outliers("-narrow", "100,000 x 4", partial(points, "normal", 100_000, 4, 1)),
        impute("", "20,000 x 32, 5% missing", partial(points, "missing", 20_000, 32, 1, "f8")),
        impute(
            "-covertype",
            "5,000 x 54, 30% missing",
            lambda: with_holes(coded("covertype", 5_000), 0.3),
        ),
        impute(
            "-small",
            "300 x 32 in pandas, 5% missing",
            formed(partial(points, "missing", 300, 32, 1, "f8"), "pandas"),
        ),
    ]
}
