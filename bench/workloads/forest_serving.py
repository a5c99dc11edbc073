"""Predicting with a forest of 100 full trees. Each library predicts with the forest that it grew itself."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

from ..datasets import coded, friedman
from ..libraries import RunConfig
from ..tasks import Trial, require, score, task
from .common import Workload, queried

_MODULES = {"nearwood": "nearwood", "sklearn": "sklearn.ensemble", "onedal-binned": "sklearnex.ensemble"}
_SINGLE_ROWS = 100  # Other rows each time, so that their paths are not waiting in the cache.


def _fitted(library: str, config: RunConfig) -> Any:
    name = "RandomForestRegressor" if config.data.y.dtype.kind == "f" else "RandomForestClassifier"
    forest = getattr(import_module(_MODULES[library]), name)(random_state=0, n_jobs=config.threads)
    return forest.fit(config.data.X, config.data.y)


@task
def predict(library: str, config: RunConfig) -> Iterator[Trial]:
    model, data = _fitted(library, config), config.data
    model.predict(data.X_test[:100])
    yield Trial(lambda: model.predict(data.X_test), lambda found: score(data.y_test, found))


@task
def predict_rows(library: str, config: RunConfig) -> Iterator[Trial]:
    """On one thread, where the peers are quickest at it."""
    model = _fitted(library, config).set_params(n_jobs=1)
    X = config.data.X_test[:_SINGLE_ROWS]
    expected = model.predict(X).tolist()
    yield Trial(
        lambda: [model.predict(X[row : row + 1])[0] for row in range(len(X))],
        lambda found: require(found == expected, "a batch differs"),
    )


def _served(name: str, about: str, data: Any, task: Any = predict) -> Workload:
    return Workload(f"forest-{name}", about, data, "sklearn onedal-binned", task=task, warm_up=False)


GROUPS: dict[str, list[Workload]] = {
    "forest-serving": [
        _served(
            "predict-covertype",
            "all 581,012 rows, trees from 100,000",
            partial(coded, "covertype", 100_000, test_on_all=True),
        ),
        _served(
            "predict-friedman",
            "190,000 x 10, regression trees from 10,000",
            queried(partial(friedman, 200_000, 10), 10_000),
        ),
        _served(
            "predict-rows",
            f"{_SINGLE_ROWS} rows of covertype one by one, trees from 30,000",
            partial(coded, "covertype", 30_000),
            predict_rows,
        ),
    ]
}
