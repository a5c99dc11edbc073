"""Compare the accuracy of forests on real tables, and print the Markdown table of docs/accuracy.md."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import nearwood

from .accuracy import ordinal_codes, points, read

JOBS = [
    ("adult", "RandomForestClassifier"),
    ("adult", "ExtraTreesClassifier"),
    ("connect4", "RandomForestClassifier"),
    ("diamonds", "RandomForestRegressor"),
    ("flights", "RandomForestClassifier"),
]


def scores(forest: Any, X: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """In points: accuracy, and AUC if there are two classes; or NaN and R²."""
    train, test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    forest.set_params(random_state=0, n_jobs=-1).fit(train, y_train)
    if y.dtype.kind == "f":
        return 100 * np.array([np.nan, forest.score(test, y_test)])
    shares = forest.predict_proba(test)
    auc = roc_auc_score(y_test, shares[:, 1]) if shares.shape[1] == 2 else np.nan
    return 100 * np.array([np.mean(shares.argmax(axis=1) == y_test), auc])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.forest_accuracy", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the tables that docs/accuracy.md lists")
    folder = parser.parse_args().data
    titles = [f"{score}: scikit-learn | Codes | As it is" for score in ("Accuracy", "AUC or R²")]
    print(f"| Table | Forest | {' | '.join(titles)} |")
    print("|" + "---|" * 8)
    for name, kind in JOBS:
        X, y = read(folder, name)
        codes = ordinal_codes(X)
        found = [
            scores(getattr(library, kind)(), cells, y)
            for library, cells in ((ensemble, codes), (nearwood, codes), (nearwood, X))
        ]
        print(f"| {' | '.join([name, f'`{kind}`', *points(*np.transpose(found).ravel())])} |", flush=True)


if __name__ == "__main__":
    main()
