"""Shapley values. shap explains the very same model, after `to_sklearn`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..datasets import coded, frame, friedman
from ..libraries import RunConfig
from ..tasks import Trial, fitted, require, task
from .common import Workload, medium, queried, tree


@task
def shapley_values(library: str, config: RunConfig, n_rows: int) -> Iterator[Trial]:
    """Neither library's set-up is timed. Each is called with its defaults."""
    import nearwood

    if config.model == "forest":
        model = nearwood.RandomForestClassifier(random_state=0, n_jobs=config.threads).fit(*config.data[:2])
    else:
        model = fitted("nearwood", config)
    rows = config.data.X[:n_rows]
    ours = nearwood.shap_values(model, rows[:2])
    answers = getattr(model, "predict_proba", model.predict)(rows)

    def check(values: Any) -> None:
        totals = values.sum(axis=1) + ours.base_values[0]
        require(np.allclose(totals, answers, rtol=0, atol=1e-6), "the values do not add up")
        if values.shape[1] == ours.values.shape[1]:
            agree = np.allclose(values[:2], ours.values[: len(values)], rtol=0, atol=1e-9)
            require(agree, "the libraries disagree")

    if library != "shap":
        yield Trial(lambda: nearwood.shap_values(model, rows).values, check)
        return
    import shap

    if isinstance(rows, np.ndarray):
        explainer = shap.TreeExplainer(nearwood.to_sklearn(model))
        yield Trial(lambda: explainer.shap_values(rows), check)
    else:
        pipeline = nearwood.to_sklearn(model, encode=True)
        explainer = shap.TreeExplainer(pipeline[-1])
        yield Trial(lambda: explainer.shap_values(pipeline[:-1].transform(rows)), check)


def explained(name: str, about: str, data: Any, n_rows: int, **params: Any) -> Workload:
    rows = f"{n_rows:,} rows" if n_rows > 1 else "one row"
    run = partial(shapley_values, n_rows=n_rows)
    return replace(tree(f"shap-{name}", f"{rows}, {about}", data, "shap", task=run, **params), warm_up=False)


covertype = partial(coded, "covertype", 60_000)

GROUPS: dict[str, list[Workload]] = {
    "explaining": [
        explained("dense", "a full tree from 60,000 x 28", medium, 512),
        explained("friedman", "a full regression tree from 20,000 x 20", partial(friedman, 20_000, 20), 256),
        explained("covertype", "a full tree from 60,000 x 54, 7 classes", covertype, 512),
        explained("adult", "a full tree on a frame with text", partial(frame, "adult"), 256),
        explained("forest", "100 full trees from 10,000 x 28", queried(medium, 10_000), 128, model="forest"),
        explained("depth6", "28 columns, depth 6", medium, 50_000, max_depth=6),
        explained("depth6-classes", "54 columns, 7 classes, depth 6", covertype, 20_000, max_depth=6),
        explained("row", "a full tree from 60,000 x 28", medium, 1),
        explained(
            "row-forest", "100 full trees from 10,000 x 28", queried(medium, 10_000), 1, model="forest"
        ),
        explained("row-depth6", "28 columns, depth 6", medium, 1, max_depth=6),
    ]
}
