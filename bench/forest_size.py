"""Compare the sizes of fitted forests, and print the Markdown table of docs/performance.md."""

import argparse
import gc
import os
import pickle
import tracemalloc
from functools import partial
from typing import Any

from sklearn import ensemble

import nearwood

from .datasets import Data, classes, coded, frame, friedman

ROWS = 30_000
TREES = 20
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


def fitted(module: Any, data: Data, params: dict[str, Any]) -> Any:
    name = "RandomForestRegressor" if data.y.dtype.kind == "f" else "RandomForestClassifier"
    forest = getattr(module, name)(TREES, **params, random_state=0, n_jobs=-1).fit(data.X, data.y)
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.forest_size", description=__doc__)
    parser.add_argument("--data", help="the folder of the public tables")
    if folder := parser.parse_args().data:
        os.environ["NEARWOOD_BENCH_DATA"] = folder
    print("| Table | Memory | Of scikit-learn's | Pickle | Of scikit-learn's |\n|---|---|---|---|---|")
    for title, data, as_numbers, params in CASES:
        sizes = zip(our_sizes(data(), params), their_sizes((as_numbers or data)(), params), strict=True)
        cells = " | ".join(f"{ours / 1e6:.1f} MB | {ours / theirs:.0%}" for ours, theirs in sizes)
        print(f"| {title} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
