"""`nearwood rank`."""

from typing import Any

import numpy as np

import nearwood

from ..._data import Column
from ..._data.containers import RawInput
from ..._data.readers import DictionaryColumn, RawColumn
from .. import console
from ..io.datasets import read_training
from ..options import ColumnOptions, FileOptions

_TITLES = {"gain": "gain", "gain_ratio": "gain ratio", "gini_index": "Gini index", "r2": "R²"}
_TITLES |= {"by_chance": "by chance"}
# More categories than this split any target well. If a shuffled one scores half as much, it goes last.
_MAX_PLAIN_CATEGORIES = 16


def rank(data: str, columns: ColumnOptions, file: FileOptions, json: bool) -> None:
    dataset = read_training(data, columns, file)
    y, weights = dataset.target.values, dataset.weights
    score, headline = (
        (_score_for_numbers, "r2") if dataset.task == "regression" else (_score_for_classes, "gain")
    )
    shuffled = np.random.default_rng(0).permutation(y)
    rows = []
    with console.working("Scoring columns"):
        for name, cells in dataset.columns():
            rows.append({"column": name, **score(cells, y, weights)})
            if (
                isinstance(cells, DictionaryColumn)
                and cells.declared
                and len(cells.levels) > _MAX_PLAIN_CATEGORIES
            ):
                rows[-1]["by_chance"] = score(cells, shuffled, weights)[headline]
    rows.sort(key=lambda row: (row.get("by_chance", 0) > row[headline] / 2, -row[headline]))
    if json:
        console.as_json({"data": dataset.facts(), "columns": rows})
    else:
        measures = [name for name in _TITLES if any(name in row for row in rows)]
        headings = ["column", *(_TITLES[name] for name in measures), "split"]
        console.table(headings, [[row.get(key) for key in ("column", *measures, "split")] for row in rows])


def _score_for_classes(cells: RawColumn, y: np.ndarray, weights: np.ndarray | None) -> dict[str, Any]:
    """The measures of ID3's split: a branch for each category, or the two sides of the best threshold."""
    X = RawInput((len(y), 1), columns=[cells])
    stump = nearwood.ID3Classifier(max_depth=1).fit(X, y, weights)
    column, groups = stump.schema_.columns[0], stump.schema_.read(X).columns[0]
    if column.categories is None:
        groups = np.where(np.isnan(groups), np.nan, groups <= stump.tree_.nodes.threshold[0])
    return {
        "gain": nearwood.information_gain(groups, y, weights),
        "gain_ratio": nearwood.gain_ratio(groups, y, weights),
        "gini_index": nearwood.gini_index(groups, y, weights),
        "split": _split(column, stump),
    }


def _score_for_numbers(cells: RawColumn, y: np.ndarray, weights: np.ndarray | None) -> dict[str, Any]:
    """The share of the variance that CART's one split explains."""
    X = RawInput((len(y), 1), columns=[cells])
    stump = nearwood.DecisionTreeRegressor(max_depth=1).fit(X, y, weights)
    return {
        "r2": max(float(stump.score(X, y, weights)), 0.0),
        "split": _split(stump.schema_.columns[0], stump),
    }


def _split(column: Column, stump: Any) -> str:
    if column.categories is not None:
        return console.count(len(column.categories), "value")
    threshold = stump.tree_.nodes.threshold[0]
    if not np.isfinite(threshold):
        return "none" if np.isnan(threshold) else "missing or not"
    if column.kind == "boolean":
        return "2 values"
    return f"<= {threshold:.10g}" if column.kind == "number" else f"<= {column.decode(threshold)}"
