"""Optimal trees. Each must be proven, and make no more training errors than the best that is known."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..datasets import Data, read_table
from ..libraries import RunConfig
from ..tasks import Trial, fitted, require, task
from .common import Workload, dense

# Each table's shape; the fewest errors at depth 3, on which both libraries agree;
# the fewest at depth 4; and CART's errors at depth 4.
TABLES = {
    "bank": ("1,097 x 4", 19, 0, 35),
    "raisin": ("720 x 7", 76, 59, 90),
    "rice": ("3,048 x 7", 189, 167, 200),
    "wilt": ("4,339 x 5", 18, 2, 17),
    "page": ("4,378 x 10, 5 classes", 125, 91, 130),
    "segment": ("1,848 x 18, 7 classes", 208, 76, 567),
    "avila": ("10,430 x 10, 12 classes", 4329, 3731, 4473),
    "fault": ("1,552 x 27, 7 classes", 494, 386, 582),
    "magic": ("15,216 x 10", 2567, 2267, 2604),
    "htru": ("14,318 x 8", 275, 243, 270),
    "eeg": ("11,984 x 14", 3495, 2934, 3579),
}


def whole_table(name: str) -> Data:
    X, y = read_table(f"optimal/{name}")
    X = np.ascontiguousarray(X, np.float32)
    return Data(X, y, X, y)


@task
def fit_and_prove(library: str, config: RunConfig, min_errors: float) -> Iterator[Trial]:
    X, y = config.data[:2]

    def check(model: Any) -> None:
        n_errors = int((model.predict(X) != y).sum())
        require(getattr(model, "optimality_gap_", 0) == 0, f"the time ran out at {n_errors} errors")
        require(n_errors <= min_errors, f"{n_errors} errors are not the fewest")

    yield Trial(lambda: fitted(library, config), check)


def optimal(name: str, about: str, data: Any, min_errors: float, peers: str, **params: Any) -> Workload:
    run = partial(fit_and_prove, min_errors=min_errors)
    return Workload(name, about, data, peers, task=run, model="optimal", params=params)


GROUPS: dict[str, list[Workload]] = {
    "optimal": [
        *(
            optimal(
                f"optimal-{name}",
                f"{shape}; {n_errors:,} errors",
                partial(whole_table, name),
                n_errors,
                "contree",
                max_depth=3,
            )
            for name, (shape, n_errors, _, _) in TABLES.items()
        ),
        optimal("optimal-dense", "500,000 x 28, depth 2", dense, math.inf, "contree", max_depth=2),
    ],
    "optimal-depth4": [
        optimal(
            f"optimal-{name}-depth4",
            f"{shape}; {n_errors:,} errors against CART's {n_cart_errors:,}",
            partial(whole_table, name),
            n_errors,
            "",
            max_depth=4,
            time_limit=600,
        )
        for name, (shape, _, n_errors, n_cart_errors) in TABLES.items()
    ],
}
