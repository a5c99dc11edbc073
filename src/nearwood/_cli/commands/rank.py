"""`nearwood rank`."""

from pathlib import Path
from typing import Any

import numpy as np

import nearwood

from ..._data import Column
from ..._data.containers import RawInput
from ..._data.readers import DictionaryColumn, RawColumn
from ..._export.plot import font_family
from ..._tree.shapley.api import column_names
from ..._tree.shapley.summaries import largest_first, total_absolute_values
from .. import console
from ..io.column_matching import ReadSettings, as_input, open_for_model
from ..io.datasets import read_training
from ..io.plots import check_plot, write_plot
from ..options import ColumnOptions, FileOptions
from .predict import load_predictor
from .reasons import check_explainable

_TITLES = {"gain": "gain", "gain_ratio": "gain ratio", "gini_index": "Gini index", "r2": "R²"}
_TITLES |= {"by_chance": "by chance"}
# More categories than this split any target well. If a shuffled one scores half as much, it goes last.
_MAX_PLAIN_CATEGORIES = 16
_MAX_BARS = 20
_MAX_LABEL_LENGTH = 40


def rank(data: str, columns: ColumnOptions, file: FileOptions, plot: Path | None, json: bool) -> None:
    check_plot(plot, [data, columns.labels])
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
    if plot:
        _draw({row["column"]: row[headline] for row in rows}, _TITLES[headline], plot)


def rank_saved(path: Path, data: str, file: FileOptions, plot: Path | None, json: bool) -> None:
    """By the mean absolute Shapley value over the rows of `data`, which need no labels."""
    check_plot(plot, [path, data])
    model = load_predictor(path)
    check_explainable(model, "Ranking by Shapley values")
    schema = model.schema_
    totals = np.zeros(len(schema.columns))
    with (
        console.working(f"Explaining {data}"),
        open_for_model(data, file, schema, ReadSettings.of(model)) as matcher,
    ):
        for batch in matcher.batches():
            X = as_input(*matcher.features(batch), named=schema.names is not None)
            totals += total_absolute_values(model, schema.read(X, model))
    if not matcher.n_rows:
        raise ValueError(f"{matcher.reader.label} has no data rows.")
    matcher.describe()
    names = column_names(schema)
    means = {names[at]: totals.item(at) / matcher.n_rows for at in largest_first(totals, len(names)).tolist()}
    title = "mean |Shapley value|"
    if json:
        ranked = [{"column": name, "mean_absolute_shap": mean} for name, mean in means.items()]
        console.as_json({"model": str(path), "rows": matcher.n_rows, "columns": ranked})
    else:
        console.table(["column", title], means.items())
    if plot:
        _draw(means, f"{title}, in probability" if hasattr(model, "classes_") else title, plot)


def _draw(scores: dict[str, float], title: str, path: Path) -> None:
    """A bar for each of the first columns."""
    from matplotlib.figure import Figure

    names = [console.printable(name) for name in list(scores)[:_MAX_BARS]]
    names = [
        name if len(name) <= _MAX_LABEL_LENGTH else name[: _MAX_LABEL_LENGTH - 3] + "..." for name in names
    ]
    figure = Figure(figsize=(8, 1.0 + 0.3 * len(names)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(range(len(names)), list(scores.values())[:_MAX_BARS], color="#2a7f62")
    axes.bar_label(
        bars, fmt=lambda score: f"{score:,.0f}" if 100 <= score < 1e9 else f"{score:.3g}", padding=3
    )
    axes.set_yticks(range(len(names)), names, parse_math=False, family=font_family(names))
    left_out = f" (the first {_MAX_BARS} of {len(scores):,} columns)" * (len(scores) > _MAX_BARS)
    axes.set(xlabel=title + left_out, xmargin=0.15, ylim=(len(names) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    write_plot(path, figure)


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
