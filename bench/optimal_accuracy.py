"""Compare optimal trees with CART on held-out rows, and print the Markdown table of docs/optimal.md."""

import argparse
import os
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.model_selection import RepeatedStratifiedKFold

from nearwood import DecisionTreeClassifier, OptimalTreeClassifier

from .workloads.optimal import TABLES, whole_table

FOLDS = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)


def accuracies(X: np.ndarray, y: np.ndarray, depth: int) -> np.ndarray:
    """In percent: the optimal tree's, and its lead over CART at that depth and with as many leaves."""
    scores = []
    for train, test in FOLDS.split(X, y):
        optimal = OptimalTreeClassifier(depth).fit(X[train], y[train])
        limits = {"max_depth": depth}, {"max_leaf_nodes": max(optimal.get_n_leaves(), 2)}
        greedy = (DecisionTreeClassifier(**limit).fit(X[train], y[train]) for limit in limits)
        scores.append([model.score(X[test], y[test]) for model in (optimal, *greedy)])
    ours, *others = 100 * np.mean(scores, axis=0)
    return np.array([ours, *(ours - others)])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.optimal_accuracy", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds `optimal/`")
    os.environ["NEARWOOD_BENCH_DATA"] = str(parser.parse_args().data)
    tables = {name: whole_table(name)[:2] for name in TABLES}
    for name in "iris", "wine", "breast_cancer":
        tables[name] = getattr(datasets, f"load_{name}")(return_X_y=True)

    def show(name: str, n_rows: str, figures: np.ndarray) -> None:
        cells = [f"{figure:{'+' if index % 3 else ''}.1f}" for index, figure in enumerate(figures)]
        print(f"| {' | '.join([name, n_rows, *cells])} |", flush=True)

    results = []
    for name, (X, y) in sorted(tables.items(), key=lambda table: len(table[1][1])):
        results.append(np.concatenate([accuracies(X, y, depth) for depth in (2, 3)]))
        show(name, f"{len(y):,}", results[-1])
    show("Mean", "", np.mean(results, axis=0))
    show("Median", "", np.median(results, axis=0))


if __name__ == "__main__":
    main()
