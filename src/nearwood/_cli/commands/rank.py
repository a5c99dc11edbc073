"""`nearwood rank`."""

from typing import Any

import numpy as np

import nearwood

from ..._data import Column
from ..._data.containers import RawInput
from ..._data.readers import RawColumn
from .. import console
from ..io.datasets import read_training
from ..options import ColumnOptions, FileOptions

_TITLES = {"gain": "gain", "gain_ratio": "gain ratio", "gini_index": "Gini index", "r2": "R²"}


def rank(data: str, columns: ColumnOptions, file: FileOptions, json: bool) -> None:
    dataset = read_training(data, columns, file)
    y = dataset.target.values
    score = _score_for_numbers if dataset.task == "regression" else _score_for_classes
    with console.working("Scoring columns"):
        rows = [{"column": name, **score(cells, y)} for name, cells in dataset.features.items()]
    measures = [name for name in _TITLES if name in rows[0]]
    rows.sort(key=lambda row: -row[measures[0]])
    if json:
        console.as_json({"data": dataset.facts(), "columns": rows})
    else:
        headings = ["column", *(_TITLES[name] for name in measures), "split"]
        console.table(headings, [[row[key] for key in ("column", *measures, "split")] for row in rows])


def _score_for_classes(cells: RawColumn, y: np.ndarray) -> dict[str, Any]:
    """The measures of ID3's split: a branch for each category, or the two sides of the best threshold."""
    X = RawInput((len(y), 1), columns=[cells])
    stump = nearwood.ID3Classifier(max_depth=1).fit(X, y)
    column, groups = stump.schema_.columns[0], stump.schema_.read(X).columns[0]
    if column.categories is None:
        groups = np.where(np.isnan(groups), np.nan, groups <= stump.tree_.nodes.threshold[0])
    return {
        "gain": nearwood.information_gain(groups, y),
        "gain_ratio": nearwood.gain_ratio(groups, y),
        "gini_index": nearwood.gini_index(groups, y),
        "split": _split(column, stump),
    }


def _score_for_numbers(cells: RawColumn, y: np.ndarray) -> dict[str, Any]:
    """The share of the variance that CART's one split explains."""
    X = RawInput((len(y), 1), columns=[cells])
    stump = nearwood.DecisionTreeRegressor(max_depth=1).fit(X, y)
    return {"r2": max(float(stump.score(X, y)), 0.0), "split": _split(stump.schema_.columns[0], stump)}


def _split(column: Column, stump: Any) -> str:
    if column.categories is not None:
        return console.count(len(column.categories), "value")
    threshold = stump.tree_.nodes.threshold[0]
    if not np.isfinite(threshold):
        return "none" if np.isnan(threshold) else "missing or not"
    if column.kind == "boolean":
        return "2 values"
    return f"<= {threshold:.10g}" if column.kind == "number" else f"<= {column.decode(threshold)}"
