"""Optimal trees. The score is the share of training rows that are right, and must be the best known."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..datasets import Data, read_table
from ..libraries import RunConfig
from ..tasks import Trial, fitted, require, task
from .common import AVX2_ONLY, Workload, dense

# Each table's shape, and the fewest errors at depth 3, on which both libraries agree.
TABLES = {
    "bank": ("1,097 x 4", 19),
    "raisin": ("720 x 7", 76),
    "rice": ("3,048 x 7", 189),
    "wilt": ("4,339 x 5", 18),
    "page": ("4,378 x 10, 5 classes", 125),
    "segment": ("1,848 x 18, 7 classes", 208),
    "avila": ("10,430 x 10, 12 classes", 4329),
    "fault": ("1,552 x 27, 7 classes", 494),
    "magic": ("15,216 x 10", 2567),
    "htru": ("14,318 x 8", 275),
    "eeg": ("11,984 x 14", 3495),
}


def whole_table(name: str) -> Data:
    X, y = read_table(f"optimal/{name}")
    X = np.ascontiguousarray(X, np.float32)
    return Data(X, y, X, y)


@task
def fit_and_prove(library: str, config: RunConfig, min_errors: float) -> Iterator[Trial]:
    X, y = config.data[:2]

    def check(model: Any) -> float:
        n_errors = int((model.predict(X) != y).sum())
        require(getattr(model, "optimality_gap_", 0) == 0, f"the time ran out at {n_errors} errors")
        require(n_errors <= min_errors, f"{n_errors} errors are not the fewest")
        return 1 - n_errors / len(y)

    yield Trial(lambda: fitted(library, config), check)


def optimal(name: str, about: str, data: Any, min_errors: float, peers: str, **params: Any) -> Workload:
    run = partial(fit_and_prove, min_errors=min_errors)
    return Workload(name, about, data, peers, task=run, model="optimal", params=params)


depth_3 = [
    optimal(f"optimal-{name}", about, partial(whole_table, name), n_errors, "contree", max_depth=3)
    for name, (about, n_errors) in TABLES.items()
]
GROUPS: dict[str, list[Workload]] = {
    "optimal": [
        *depth_3,
        optimal("optimal-dense", "500,000 x 28, depth 2", dense, math.inf, "contree", max_depth=2),
    ],
    "optimal-avx2": [
        replace(job, name=f"{job.name}-avx2", environment=tuple(AVX2_ONLY.items())) for job in depth_3
    ],
    "optimal-depth4": [
        optimal(
            f"optimal-{name}-depth4",
            about,
            partial(whole_table, name),
            n_errors,
            "",
            max_depth=4,
            time_limit=600,
        )
        for name, (about, n_errors) in TABLES.items()
    ],
}
