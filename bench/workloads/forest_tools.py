"""What else is done with a forest, and forests on awkward tables. Each library grows its own trees."""

import contextlib
import io
import json
import pickle
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import tasks
from ..datasets import classes, words
from ..libraries import RunConfig
from ..tasks import Trial, fitted, require, task
from .common import Workload, queried

N_TREES = 30


@task
def oob_importances(library: str, config: RunConfig) -> Iterator[Trial]:
    import nearwood

    forest = fitted(library, config)
    yield Trial(
        lambda: nearwood.oob_importances(forest, config.data.X, config.data.y).importances_mean,
        lambda falls: require(falls.max() > 0, "no column matters"),
    )


@task
def first_importances(library: str, config: RunConfig) -> Iterator[Trial]:
    """nearwood keeps them once it has worked them out, so each try unpickles the forest."""
    pickled = pickle.dumps(fitted(library, config))
    yield Trial(
        lambda: pickle.loads(pickled).feature_importances_,
        lambda shares: require(np.isclose(shares.sum(), 1), "the shares do not add up"),
    )


@task
def decision_path(library: str, config: RunConfig) -> Iterator[Trial]:
    forest, X = fitted(library, config), config.data.X_test

    def check(found: Any) -> None:
        paths, starts = found
        leaves = forest.apply(X[:1])[0] + starts[:-1]
        require(np.isin(leaves, paths[0].indices).all(), "a path does not reach its leaf")

    yield Trial(lambda: forest.decision_path(X), check)


@task
def command(library: str, config: RunConfig, name: str) -> Iterator[Trial]:
    """`predict --explain` or `evaluate`, on a CSV file and in this process, so without the imports."""
    import pandas as pd

    import nearwood
    from nearwood._cli import main

    def run() -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(io.StringIO()):
            require(main([name, str(model), str(table), *options[name]]) == 0, "the command failed")
        return printed.getvalue()

    def check(printed: str) -> float | None:
        if name == "evaluate":
            return json.loads(printed)["scores"]["accuracy"]
        return require(pd.read_csv(answers)["reason1"].notna().all(), "a row has no reason")

    with tempfile.TemporaryDirectory() as folder:
        model, table, answers = (Path(folder, file) for file in ("model", "table.csv", "answers.csv"))
        options = {"predict": ["--explain", "3", "-o", str(answers)], "evaluate": ["--target", "y", "--json"]}
        X, X_test = (pd.DataFrame(cells).add_prefix("x") for cells in (config.data.X, config.data.X_test))
        nearwood.save(fitted(library, config._replace(data=config.data._replace(X=X))), model)
        X_test.assign(y=config.data.y_test).to_csv(table, index=False)
        yield Trial(run, check)


def _tool(
    name: str, about: str, data: Any, task: Any = tasks.fit, peers: str = "sklearn", **params: Any
) -> Workload:
    model = params.pop("model", "forest")
    params = {"n_estimators": N_TREES} | params
    return Workload(f"forest-{name}", about, data, peers, "", task, model, params)


modest = partial(classes, 10_000, 16, seed=3)
many_classes = partial(classes, 25_000, 28, 100, seed=3)
sparse = partial(words, 4_000, 2_000, 0.01, 10_000)

GROUPS: dict[str, list[Workload]] = {
    "forest-tools": [
        _tool("small", "fit to 200 x 16", partial(classes, 200, 16, seed=3)),
        _tool(
            "extra-classes",
            "fit extra trees to 5,000 x 28, 100 classes",
            queried(many_classes, 5_000),
            model="extra-trees",
        ),
        _tool("oob-score", "fit to 10,000 x 16, with `oob_score`", modest, oob_score=True),
        _tool("oob-importances", "10,000 x 16", modest, oob_importances, ""),
        _tool("oob-importances-sparse", "4,000 x 2,000 at 1%", sparse, oob_importances, ""),
        _tool(
            "importances",
            "unpickle trees from 10,000 x 16, and read `feature_importances_`",
            modest,
            first_importances,
        ),
        _tool(
            "paths",
            "`decision_path` of 20,000 x 16",
            queried(partial(classes, 20_000, 16), 5_000),
            decision_path,
        ),
        _tool("save-load", "trees from 10,000 x 16", modest, tasks.save_and_load),
        _tool("predict-sparse", "10,000 x 2,000 at 1%", sparse, tasks.predict),
        _tool("predict-wide", "8,000 x 500", queried(partial(classes, 10_000, 500), 2_000), tasks.predict),
        _tool(
            "command-explain",
            "`predict --explain 3`, 20,000 x 28, depth 4",
            queried(many_classes, 5_000),
            partial(command, name="predict"),
            "",
            max_depth=4,
        ),
        _tool(
            "command-evaluate",
            "`evaluate`, 20,000 x 28, 100 classes",
            queried(many_classes, 5_000),
            partial(command, name="evaluate"),
            "",
        ),
    ]
}
