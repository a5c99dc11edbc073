"""What `smoothing` does to held-out scores. Prints the Markdown table of docs/explaining.md."""

import argparse
import os

from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

import nearwood

from .datasets import frame

PRUNED = {"pruning": "cross_validated", "scoring": "neg_log_loss"}
SETTINGS = {
    "Full tree": {},
    **{f"`smoothing={strength}`": {"smoothing": strength} for strength in (10, 100, 1000)},
    "Pruned": PRUNED,
    "Pruned, `smoothing=100`": PRUNED | {"smoothing": 100},
}
TABLES = ["adult", "flights"]


def scores(name: str, parameters: dict) -> list[str]:
    data = frame(name)
    model = nearwood.DecisionTreeClassifier(random_state=0, **parameters).fit(data.X, data.y)
    shares = model.predict_proba(data.X_test)
    return [
        f"{log_loss(data.y_test, shares):.3f}",
        f"{roc_auc_score(data.y_test, shares[:, 1]):.3f}",
        f"{accuracy_score(data.y_test, shares.argmax(axis=1)):.3f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.smoothing", description=__doc__)
    parser.add_argument("data", help="a folder with adult.parquet and flights.parquet")
    os.environ["NEARWOOD_BENCH_DATA"] = parser.parse_args().data
    headings = ["Tree", *(part for name in TABLES for part in (f"{name}: log loss", "AUC", "accuracy"))]
    print("| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    for title, parameters in SETTINGS.items():
        figures = [figure for name in TABLES for figure in scores(name, parameters)]
        print("| " + " | ".join([title, *figures]) + " |")


if __name__ == "__main__":
    main()
