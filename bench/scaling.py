"""How a tree fit scales with rows and threads: time, memory, and the share that runs on one thread."""

import argparse
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from . import report
from .datasets import Data, Unavailable, classes, coded, friedman
from .libraries import RunConfig
from .measure import watch_memory
from .tasks import fitted, score_model

CASES: dict[str, tuple[Callable[[], Data], str, dict[str, int]]] = {
    "dense": (partial(classes, 500_000), "classifier", {}),
    "dense, 5,000,000 rows": (partial(classes, 5_000_000), "classifier", {}),
    "covertype": (partial(coded, "covertype"), "classifier", {}),
    "flights": (partial(coded, "flights"), "classifier", {}),
    "friedman": (partial(friedman, 400_000), "regressor", {"min_samples_leaf": 5}),
    "friedman, 1 row a leaf": (partial(friedman, 400_000), "regressor", {}),
}


def best_times(config: RunConfig) -> tuple[float, float]:
    """The seconds of the best of a few fits, by the clock and summed over its threads."""
    laps: list[tuple[float, float]] = []
    while sum(wall for wall, _ in laps) < 2:
        began, spent = time.perf_counter(), time.process_time()
        fitted("nearwood", config)
        laps.append((time.perf_counter() - began, time.process_time() - spent))
    return min(laps)


def measure(name: str) -> dict[str, str]:
    data, kind, params = CASES[name]
    config = RunConfig(kind, params, 2, data())
    fitted("nearwood", config._replace(data=config.data.head(20_000)))
    risen = watch_memory()
    model = fitted("nearwood", config)
    peak, nodes, (rows, columns) = risen(), model.tree_.nodes, config.data.X.shape
    score_model(model, config)
    depth = np.sum(nodes.n_rows[1:]) / rows
    (wall, work), (one_thread, _) = best_times(config), best_times(config._replace(threads=1))
    beyond_tree = peak and peak - sum(array.nbytes for array in nodes)
    return {
        "Table": name,
        "Mean depth": f"{depth:.1f}",
        "Two threads": report.duration(wall),
        "Per cell and level": f"{wall / (rows * columns * depth) * 1e9:.2f} ns",
        "Gain from the second thread": f"{one_thread / wall:.2f}x",
        "Work done alone": f"{(2 * wall - work) / work:.1%}",
        "Peak memory": f"{beyond_tree / 1e6:.0f} MB" if beyond_tree else "",
        "10 B a cell + 40 a row": f"{rows * (10 * columns + 40) / 1e6:.0f} MB",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scaling", description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of Parquet tables")
    parser.add_argument("--publish", action="store_true", help="also write the table to docs/performance.md")
    options = parser.parse_args()
    if options.data:
        os.environ["NEARWOOD_BENCH_DATA"] = str(options.data.resolve())
    lines = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as process:
        for name in CASES:
            try:
                lines.append(process.submit(measure, name).result())
            except Unavailable as reason:
                print(f"Skipping {name}, which {reason}.")
    print(table := report.markdown(lines))
    if options.publish:
        report.fill({"scaling": table})


if __name__ == "__main__":
    main()
