"""Compare the sizes of fitted forests, and the memory that fitting them takes, as Markdown tables."""

import argparse
import gc
import os
import pickle
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

from sklearn import ensemble
from sklearn.base import clone

import nearwood

from . import report
from .datasets import Data, classes, coded, frame, friedman
from .measure import watch_memory

ROWS = 30_000
THREADS = 2
# A title, our rows, the same as numbers for scikit-learn, and the parameters.
CASES: list[tuple[str, Any, Any, dict[str, Any]]] = [
    ("dense, 2 classes", partial(classes, ROWS), None, {}),
    ("covertype, 7 classes", partial(coded, "covertype", ROWS), None, {}),
    ("adult as codes", partial(coded, "adult", ROWS), None, {}),
    ("friedman, regression", partial(friedman, ROWS, 10), None, {}),
    ("dense, `min_samples_leaf=5`", partial(classes, ROWS), None, {"min_samples_leaf": 5}),
    ('dense, `"balanced_subsample"`', partial(classes, ROWS), None, {"class_weight": "balanced_subsample"}),
    ("flights with its text", partial(frame, "flights", ROWS), partial(coded, "flights", ROWS), {}),
]
FITS = {
    "dense": partial(classes, 200_000),
    "covertype": partial(coded, "covertype"),
    "flights as codes": partial(coded, "flights"),
    "flights with its text": partial(frame, "flights"),
    "adult as codes": partial(coded, "adult"),
}


def fitted(module: Any, data: Data, params: dict[str, Any]) -> Any:
    name = "RandomForestRegressor" if data.y.dtype.kind == "f" else "RandomForestClassifier"
    forest = getattr(module, name)(**params, random_state=0, n_jobs=-1).fit(data.X, data.y)
    forest.predict(data.X[:100])
    return forest


def our_sizes(data: Data, params: dict[str, Any]) -> tuple[int, int]:
    """All the memory that is freed with a forest that has predicted, and the bytes of its pickle."""
    tracemalloc.start()
    forest = fitted(nearwood, data, params)
    pickled = len(pickle.dumps(forest))
    gc.collect()
    with_forest = tracemalloc.get_traced_memory()[0]
    del forest
    gc.collect()
    memory = with_forest - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return memory, pickled


def their_sizes(data: Data, params: dict[str, Any]) -> tuple[int, int]:
    """Python cannot trace scikit-learn's memory, so only its arrays of nodes and values count."""
    forest = fitted(ensemble, data, params)
    states = [member.tree_.__getstate__() for member in forest.estimators_]
    return sum(state["nodes"].nbytes + state["values"].nbytes for state in states), len(pickle.dumps(forest))


def fitting_memory(title: str, trees: int) -> tuple[int | None, int]:
    """How far the peak of a fit rose beyond its model, and the limit. It needs a process of its own."""
    data, forest = FITS[title](), nearwood.RandomForestClassifier(trees, random_state=0, n_jobs=THREADS)
    clone(forest).fit(*data.head(10_000)[:2])
    risen = watch_memory()
    forest.fit(data.X, data.y)
    peak = risen()
    model = sum(len(pickle.dumps(member.tree_)) for member in forest)  # The same arrays as are in memory.
    rows, columns = data.X.shape
    return peak and peak - model, 5 * rows * columns + 60 * rows * THREADS


def size_line(title: str, data: Any, as_numbers: Any, params: dict[str, Any]) -> dict[str, str]:
    memory, pickled = our_sizes(data(), params)
    their_memory, their_pickled = their_sizes((as_numbers or data)(), params)
    return {
        f"{params['n_estimators']} trees": title,
        "Memory": f"{memory / 1e6:.1f} MB",
        "Of scikit-learn's memory": f"{memory / their_memory:.0%}",
        "Pickle": f"{pickled / 1e6:.1f} MB",
        "Of its pickle": f"{pickled / their_pickled:.0%}",
    }


def memory_line(title: str, trees: int) -> dict[str, str]:
    used, limit = fitting_memory(title, trees)
    return {
        f"{trees} trees": title,
        "Fitting, beyond the model": f"{used / 1e6:.1f} MB" if used else "",
        "5 B a cell + 60 a row and thread": f"{limit / 1e6:.1f} MB",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.forest_size", description=__doc__)
    parser.add_argument("words", nargs="?", default="", help="only the tables with these in their title")
    parser.add_argument("--data", help="the folder of the public tables")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--publish", action="store_true", help="also write the tables to the docs")
    options = parser.parse_args()
    if options.data:
        os.environ["NEARWOOD_BENCH_DATA"] = options.data
    sizes = [
        size_line(title, data, as_numbers, params | {"n_estimators": options.trees})
        for title, data, as_numbers, params in CASES
        if options.words in title
    ]
    titles = [title for title in FITS if options.words in title]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as process:
        peaks = [process.submit(memory_line, title, options.trees).result() for title in titles]
    print(tables := f"{report.markdown(sizes)}\n\n{report.markdown(peaks)}")
    if options.publish:
        report.fill({"forest-size": tables})


if __name__ == "__main__":
    main()
