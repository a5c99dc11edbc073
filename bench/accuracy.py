"""Compare the accuracy of trees on real tables, and print the Markdown tables of docs/accuracy.md."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import tree
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import ShuffleSplit

import nearwood

LIMITS = {"full depth": {}, "depth 8": {"max_depth": 8}, "50 rows a leaf": {"min_samples_leaf": 50}}
ID_LIKE = {"titanic": ["Name", "Ticket", "Cabin"], "flights": ["flight", "tailnum"]}
PRUNINGS = [None, "pre", "post", "reduced_error", "pessimistic", "cross_validated"]

Table = tuple[pd.DataFrame, np.ndarray]


def read(folder: Path, name: str) -> Table:
    small = name == "titanic"
    X = pd.read_csv(folder / "small/titanic.csv") if small else pd.read_parquet(folder / f"{name}.parquet")
    y = X.pop("target")
    return X, y.to_numpy(float) if name == "diamonds" else pd.factorize(y, sort=True)[0]


def postcodes(rows: int = 50_000, levels: int = 500) -> Table:
    """Each postcode shifts the log-odds by its own amount, which its name says nothing about."""
    rng = np.random.default_rng(0)
    code, numbers = rng.integers(levels, size=rows), rng.normal(size=(rows, 5))
    odds = rng.normal(0, 1.5, levels)[code] + numbers[:, 0] + numbers[:, 1] / 2
    X = pd.DataFrame(numbers, columns=list("abcde")).assign(postcode=[f"P{each:03}" for each in code])
    return X, (odds > rng.logistic(size=rows)).astype(int)


def ordinal_codes(X: pd.DataFrame, rows: Any = slice(None)) -> pd.DataFrame:
    """Text as its alphabetical rank among the values of these rows. Other values count as missing."""
    text = X.select_dtypes(exclude="number")
    known = {name: cells.where(cells.isin(cells.iloc[rows])) for name, cells in text.items()}
    return X.assign(**{name: cells.rank(method="dense") for name, cells in known.items()})


def scores(model: Any, X: pd.DataFrame, y: np.ndarray, splits: int, recode: bool = False) -> np.ndarray:
    """Means over the splits: accuracy and AUC in points, or NaN and R² in points; and leaves."""
    found = []
    for train, test in ShuffleSplit(splits, test_size=0.2, random_state=0).split(X):
        cells = ordinal_codes(X, train) if recode else X
        model.fit(cells.iloc[train], y[train])
        held, truth = cells.iloc[test], y[test]
        if y.dtype.kind == "f":
            pair = np.nan, r2_score(truth, model.predict(held))
        else:
            pair = model.score(held, truth), roc_auc_score(truth, model.predict_proba(held)[:, 1])
        found.append([100 * pair[0], 100 * pair[1], model.get_n_leaves()])
    return np.mean(found, axis=0)


def points(*numbers: float) -> list[str]:
    return ["" if np.isnan(number) else f"{number:z.2f}" for number in numbers]


def against_codes(tables: dict[str, Table], splits: dict[str, int]) -> Iterator[list[str]]:
    yield ["Table", "Limit", "Accuracy", "scikit-learn", "Lead", "AUC or R²", "scikit-learn", "Lead"]
    for name, (X, y) in tables.items():
        kind = "DecisionTreeRegressor" if y.dtype.kind == "f" else "DecisionTreeClassifier"
        for limit, params in LIMITS.items():
            ours = scores(getattr(nearwood, kind)(**params), X, y, splits[name])
            model = getattr(tree, kind)(**params, random_state=0)
            peers = {name: scores(model, ordinal_codes(X), y, splits[name])}
            if name == "titanic":  # Most of its held-out names and cabins are new.
                peers[f"{name}, training codes"] = scores(model, X, y, splits[name], recode=True)
            for title, peer in peers.items():
                accuracy, ranking = np.column_stack([ours, peer, ours - peer])[:2]
                yield [title, limit, *points(*accuracy, *ranking)]


def with_ids(tables: dict[str, Table], splits: dict[str, int]) -> Iterator[list[str]]:
    yield ["Table", "Model", "Accuracy", "Without those columns", "With `guard_many_levels=False`"]
    for name, columns in ID_LIKE.items():
        X, y = tables[name]
        for kind in nearwood.DecisionTreeClassifier, nearwood.ID3Classifier, nearwood.C45Classifier:
            found = [scores(kind(), part, y, splits[name])[0] for part in (X, X.drop(columns=columns))]
            guarded = "guard_many_levels" in kind().get_params()
            found.append(scores(kind(guard_many_levels=False), X, y, splits[name])[0] if guarded else np.nan)
            yield [name, f"`{kind.__name__}`", *points(*found)]


def by_pruning(tables: dict[str, Table], splits: dict[str, int]) -> Iterator[list[str]]:
    yield ["`pruning`", "`scoring`", "Accuracy", "AUC", "Leaves"]
    for pruning in PRUNINGS:
        for scoring in [None] if pruning in (None, "pessimistic") else [None, "brier"]:
            model = nearwood.DecisionTreeClassifier(pruning=pruning, scoring=scoring, random_state=0)
            *pair, leaves = scores(model, *tables["flights"], splits["flights"])
            yield [f"`{pruning}`", f"`{scoring}`" if scoring else "", *points(*pair), f"{leaves:,.0f}"]


COMPARISONS = {"codes": against_codes, "ids": with_ids, "pruning": by_pruning}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the tables that docs/accuracy.md lists")
    parser.add_argument("--only", choices=COMPARISONS, help="one comparison; by default all")
    parser.add_argument("--splits", type=int, default=10, help="titanic is small, and gets 20 times as many")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "pruning='pre' left a single leaf")
    tables = {name: read(options.data, name) for name in ("titanic", "adult", "diamonds", "flights")}
    tables["postcodes"] = postcodes()
    splits = dict.fromkeys(tables, options.splits) | {"titanic": 20 * options.splits}
    for name in [options.only] if options.only else COMPARISONS:
        for index, row in enumerate(COMPARISONS[name](tables, splits)):
            print(f"| {' | '.join(row)} |" + ("" if index else "\n|" + "---|" * len(row)), flush=True)
        print()


if __name__ == "__main__":
    main()
