"""How a tree fit scales with rows and threads; with --cores, a model of the speed-up on a larger machine."""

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
from .core_model import CoreModel, Span
from .datasets import Data, Unavailable, classes, coded, friedman
from .libraries import RunConfig
from .measure import watch_memory
from .tasks import fitted, score_model
from .workloads import WORKLOADS

CASES: dict[str, tuple[Callable[[], Data], str, dict[str, int]]] = {
    "dense": (partial(classes, 500_000), "classifier", {}),
    "dense, 5,000,000 rows": (partial(classes, 5_000_000), "classifier", {}),
    "covertype": (partial(coded, "covertype"), "classifier", {}),
    "flights": (partial(coded, "flights"), "classifier", {}),
    "friedman": (partial(friedman, 400_000), "regressor", {"min_samples_leaf": 5}),
    "friedman, 1 row a leaf": (partial(friedman, 400_000), "regressor", {}),
}


MODELLED = [
    "dense",
    "dense-5m",
    "covertype",
    "flights",
    "friedman",
    "forest-dense",
    "forest-flights",
    "uniform-3",
    "uniform-8",
    "normal-128",
    "fashion",
]


def best_times(config: RunConfig) -> tuple[float, float]:
    """The seconds of the best of a few fits, by the clock and summed over its threads."""
    timings: list[tuple[float, float]] = []
    while sum(wall for wall, _ in timings) < 2:
        began, spent = time.perf_counter(), time.process_time()
        fitted("nearwood", config)
        timings.append((time.perf_counter() - began, time.process_time() - spent))
    return min(timings)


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


def model(name: str, cores: int, seconds: float) -> dict[str, str]:
    """A workload runs for at least so many CPU seconds on one thread, and as many cut up for the cores."""
    workload, core_model = WORKLOADS[name], CoreModel()
    config = RunConfig(workload.model, workload.params, cores, workload.data())

    def runs(threads: int) -> list[Span]:
        with workload.task("nearwood", config._replace(threads=threads)) as trial:
            began, spans = time.process_time(), []
            while not spans or time.process_time() - began < seconds:
                spans.append(core_model.record(trial.run))
        return spans

    with workload.task("nearwood", config._replace(data=config.data.head(10_000))) as trial:
        trial.run()
    one_thread = min(span.seconds for span in runs(1))
    span = min(runs(cores), key=partial(core_model.predict, cores=cores))
    best = core_model.predict(span, cores)
    one_thread = min(one_thread, best.work)  # On a busy machine, it may have been the slower run by chance.
    print(f"{name}, in ms (elapsed, work, holding the GIL):")
    for place, phase in core_model.by_phase(span, cores).items():
        print(f"  {place:48}{phase.elapsed * 1e3:9.2f}{phase.work * 1e3:9.1f}{phase.holding_gil * 1e3:9.1f}")
    return {
        "Workload": f"`{name}`: {workload.about}",
        "One thread": report.duration(one_thread),
        f"Work of {cores} threads": report.duration(best.work),
        "Serial": f"{best.serial / best.work:.2%}",
        "Holding the GIL": f"{best.holding_gil / best.work:.1%}",
        f"Modelled speed-up on {cores} cores": f"{one_thread / best.elapsed:.1f}x",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scaling", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="only these cases; with --cores, any workloads of bench.run")
    add("--cores", type=int, help="model this many cores, as bench/core_model.py explains")
    add("--seconds", type=float, default=2, help="with --cores, repeat a job for this much CPU time")
    add("--data", type=Path, help="a folder of Parquet tables")
    add("--publish", action="store_true", help="also write the table to the docs")
    options = parser.parse_args()
    if options.data:
        os.environ["NEARWOOD_BENCH_DATA"] = str(options.data.resolve())
    part, names, line_of = "scaling", list(CASES), measure
    if options.cores:
        part, names, line_of = (
            "many-cores",
            MODELLED,
            partial(model, cores=options.cores, seconds=options.seconds),
        )
    lines = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as process:
        for name in options.names or names:
            try:
                lines.append(process.submit(line_of, name).result())
            except Unavailable as reason:
                print(f"Skipping {name}, which {reason}.")
    print(table := report.markdown(lines))
    if options.publish:
        report.fill({part: table})


if __name__ == "__main__":
    main()
