"""`nearwood compare`."""

import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import compose, ensemble, impute, neighbors, pipeline, preprocessing, tree

from ..._data import fit_schema
from ..._runtime import thread_count
from .. import console
from ..io.datasets import LabelledTable
from ..io.plots import check_plot, write_plot
from . import defaults, scoring

_USUAL_NAMES = ("cart", "id3", "c45", "forest", "knn", "sklearn-tree", "sklearn-forest", "sklearn-knn")
NAMES = (*_USUAL_NAMES, "optimal")  # That may search for a minute a fold, so it runs only on request.
_OF_TREES = (
    "max_depth",
    "max_leaf_nodes",
    "min_samples_leaf",
    "min_samples_split",
    "ccp_alpha",
    "max_features",
)
_OF_FORESTS = (*_OF_TREES, "n_estimators", "max_samples")
_MAX_ONE_HOT_LEVELS = 50


def check_request(lists: list[str] | None, plot: Path | None, inputs: Sequence[str | None]) -> list[str]:
    """The models asked for, if any. Whatever is wrong with the request shows before any is fitted."""
    names = list(dict.fromkeys(name.strip() for item in lists or () for name in item.split(",")))
    for name in names:
        if name not in NAMES:
            raise ValueError(
                f"--models takes {', '.join(NAMES)}, not {name!r}.{console.suggestion(name, NAMES)}"
            )
    check_plot(plot, inputs)
    return names


class SklearnBaseline:
    """A scikit-learn model on our encoding of the table: codes for trees, scaled one-hot for kNN."""

    def __init__(self, name: str, plan: scoring.EvaluationPlan, rows: LabelledTable) -> None:
        self._schema, _ = fit_schema(rows.X)
        self._is_sparse = rows.is_sparse
        kind = "Regressor" if rows.task == "regression" else "Classifier"
        given = defaults.given_parameters(plan.options)
        if name == "sklearn-tree":
            self.last = getattr(tree, f"DecisionTree{kind}")(random_state=plan.options.seed)
            self._model = self.last.set_params(**{key: given[key] for key in _OF_TREES if key in given})
        elif name == "sklearn-forest":
            threads = thread_count(plan.options.threads)
            self.last = getattr(ensemble, f"RandomForest{kind}")(
                random_state=plan.options.seed, n_jobs=threads
            )
            self._model = self.last.set_params(**{key: given[key] for key in _OF_FORESTS if key in given})
        else:
            k = given["n_neighbors"] if isinstance(given.get("n_neighbors"), int) else min(5, len(rows))
            self.last = getattr(neighbors, f"KNeighbors{kind}")(
                k, weights=given.get("weights", "uniform"), n_jobs=thread_count(plan.options.threads)
            )
            encoder = "passthrough" if rows.is_sparse else self._encoder(self._schema.n_levels > 0)
            self._model = pipeline.make_pipeline(encoder, self.last)
            if rows.weights is not None:
                raise ValueError("scikit-learn's kNN takes no weights for its rows.")
        weighted = {} if rows.weights is None else {"sample_weight": rows.weights}
        self._model.fit(self._matrix(rows.X), rows.target.labels(), **weighted)
        self.classes_ = getattr(self.last, "classes_", None)

    @staticmethod
    def _encoder(categorical: np.ndarray) -> Any:
        numbers = pipeline.make_pipeline(
            impute.SimpleImputer(keep_empty_features=True), preprocessing.StandardScaler()
        )
        codes = preprocessing.OneHotEncoder(
            handle_unknown="ignore", max_categories=_MAX_ONE_HOT_LEVELS, sparse_output=False
        )
        return compose.make_column_transformer((numbers, ~categorical), (codes, categorical))

    def _matrix(self, X: Any) -> Any:
        if not self._is_sparse:
            return self._schema.read(X).dense()
        return type(X)((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)

    def predict(self, X: Any) -> Any:
        return self._model.predict(self._matrix(X))

    def predict_proba(self, X: Any) -> Any:
        return self._model.predict_proba(self._matrix(X))


def compare(plan: scoring.EvaluationPlan, names: list[str], plot: Path | None, json: bool) -> None:
    regression = plan.dataset.task == "regression"
    names = names or [name for name in _USUAL_NAMES if not (regression and name in defaults.CLASSIFIERS_ONLY)]
    trainers = {name: _trainer(plan, name) for name in names}
    results = [_result(plan, name, train) for name, train in trainers.items()]
    if all("error" in result for result in results):
        raise ValueError("No model could be fitted.")
    baseline = scoring.scores(plan, scoring.baseline(plan))
    scored = [result for result in results if "error" not in result]
    if plot:
        _draw(scored, baseline, plan.description, plot)
    if json:
        console.as_json(
            {"data": plan.dataset.facts(), "on": plan.description, "baseline": baseline, "models": results}
        )
        return
    print(
        console.printable(f"On {plan.description}{'; times are for one fold' * bool(plan.folds)}"),
        end="\n\n",
    )
    first = next(iter(baseline))
    rows = [
        [
            _label(result),
            result["scores"][first],
            *(f"{result[name] * 1000:,.1f}" for name in ("fit_seconds", "predict_seconds")),
            result["leaves"],
            f"{result['bytes'] / 1000:,.0f}",
            f"{result['compile_seconds']:.1f}",
        ]
        for result in scored
    ]
    rows.append(["mean" if regression else "commonest class", baseline[first], *[""] * 5])
    console.table(["model", scoring.TITLES[first], "fit ms", "predict ms", "leaves", "kB", "compile s"], rows)


def _label(result: dict[str, Any]) -> str:
    """Pruning by cross-validation grows six trees, which the fit time would not show."""
    return str(result["model"]) + " (CV-pruned)" * (result["pruning"] == "cross_validated")


def _trainer(plan: scoring.EvaluationPlan, name: str) -> Callable[[LabelledTable], Any]:
    if name.startswith("sklearn"):
        return lambda rows: SklearnBaseline(name, plan, rows)
    return scoring.trainer(plan, name, strict=False)


def _result(plan: scoring.EvaluationPlan, name: str, train: Callable[[LabelledTable], Any]) -> dict[str, Any]:
    try:
        outcome = scoring.run(plan, name, train)
    except ValueError as error:  # One model's refusal should not stop the others.
        console.note(f"{name} could not run: {str(error).splitlines()[0]}")
        return {"model": name, "error": str(error)}
    model = outcome.model.last if isinstance(outcome.model, SklearnBaseline) else outcome.model
    return {
        "model": name,
        "pruning": getattr(model, "pruning", None),
        "scores": scoring.scores(plan, outcome),
        "fit_seconds": outcome.fit_seconds,
        "predict_seconds": outcome.predict_seconds,
        "compile_seconds": outcome.compile_seconds,
        "leaves": defaults.size_of(model).get("leaves"),
        "bytes": len(pickle.dumps(model, pickle.HIGHEST_PROTOCOL)),
    }


def _draw(results: list[dict[str, Any]], baseline: dict[str, float], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 1.4 + 0.4 * len(results)), layout="constrained")
    first, names = next(iter(baseline)), [_label(result) for result in results]
    panels = {
        scoring.TITLES[first]: ([result["scores"][first] for result in results], "{:.3f}"),
        "fit (ms)": ([1000 * result["fit_seconds"] for result in results], "{:,.1f}"),
        "predict (ms)": ([1000 * result["predict_seconds"] for result in results], "{:,.1f}"),
        "size (kB)": ([result["bytes"] / 1000 for result in results], "{:,.0f}"),
    }
    colours = ["#9aa0a6" if name.startswith("sklearn") else "#2a7f62" for name in names]
    all_axes = figure.subplots(1, len(panels), sharey=True)
    for axes, (label, (values, form)) in zip(all_axes, panels.items(), strict=True):
        axes.bar_label(axes.barh(names, values, color=colours), fmt=form, padding=3)
        axes.set(title=label, xmargin=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    all_axes[0].axvline(baseline[first], color="black", linestyle=":")
    all_axes[0].set_xlabel("dotted: the trivial baseline")
    all_axes[0].invert_yaxis()
    figure.suptitle(console.printable(title), parse_math=False)
    write_plot(path, figure)
