"""`nearwood evaluate`."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import metrics

from .. import console
from ..io.column_matching import ReadSettings
from ..io.datasets import read_held_out
from ..options import ColumnOptions, FileOptions, ModelOptions
from . import scoring
from .predict import load_predictor
from .scoring import EvaluationPlan, Outcome

_MAX_CLASSES_PRINTED = 30


def evaluate(plan: EvaluationPlan, algorithm: str, json: bool) -> None:
    outcome = scoring.run(plan, algorithm, scoring.trainer(plan, algorithm, strict=True))
    _report(plan, outcome, algorithm, json)
    if not json:
        print(
            f"\nFit {outcome.fit_seconds:.3f} s and predict {outcome.predict_seconds:.3f} s"
            f"{' a fold' * bool(plan.folds)}, after {outcome.compile_seconds:.1f} s to compile or load code."
        )


def evaluate_saved(path: Path, data: str, columns: ColumnOptions, file: FileOptions, json: bool) -> None:
    model = load_predictor(path)
    if getattr(model, "n_outputs_", 1) > 1 or isinstance(getattr(model, "classes_", None), list):
        raise ValueError(f"{path} predicts several targets, and evaluate scores one.")
    settings = ReadSettings.of(model)
    rows = read_held_out(data, columns, file, model.schema_, settings, getattr(model, "classes_", None))
    # The training rows are gone, so the baseline comes from the scored ones.
    plan = EvaluationPlan(rows, ModelOptions(), [], rows, f"{console.count(len(rows), 'row')} of {data}")
    _report(plan, scoring.apply_model(model, rows), str(path), json)


def _report(plan: EvaluationPlan, outcome: Outcome, name: str, json: bool) -> None:
    scores, baseline = scoring.scores(plan, outcome), scoring.scores(plan, scoring.baseline(plan))
    by_class = {} if outcome.proba is None else _class_figures(plan, outcome)
    if json:
        result = {"data": plan.dataset.facts(), "model": name, "on": plan.description}
        times = {key: getattr(outcome, key) for key in ("fit_seconds", "predict_seconds", "compile_seconds")}
        console.as_json(result | {"scores": scores, "baseline": baseline} | by_class | times)
        return
    is_weighted = plan.truth()[1] is not None
    print(
        console.printable(f"{name} on {plan.description}{'; scores are weighted' * is_weighted}"), end="\n\n"
    )
    headings = ["", name, "commonest class" if by_class else "mean"]
    console.table(headings, [[scoring.TITLES[key], score, baseline[key]] for key, score in scores.items()])
    if not by_class:
        return
    print()
    labels, counts = list(map(str, by_class["confusion"]["labels"])), by_class["confusion"]["counts"]
    if len(labels) > _MAX_CLASSES_PRINTED:
        print("There are too many classes to print; --json has their scores and the confusion matrix.")
        return
    figures = [[str(row["label"]), *list(row.values())[1:]] for row in by_class["by_class"]]
    console.table(["class", "precision", "recall", "F1", "rows"], figures)
    print()
    rows = [[label, *row] for label, row in zip(labels, counts, strict=True)]
    console.table(["true \\ predicted", *labels], rows)


def _class_figures(plan: EvaluationPlan, outcome: Outcome) -> dict[str, Any]:
    """Scores are weighted, and counts are of rows. A class that is never predicted has no precision."""
    truth, weights = plan.truth()
    labels = np.asarray(truth.classes).tolist()
    actual, codes = truth.values.astype(np.intp), np.arange(len(labels))
    with warnings.catch_warnings(action="ignore"):  # There may be only one class.
        counts = metrics.confusion_matrix(actual, outcome.predicted, labels=codes)
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            actual, outcome.predicted, labels=codes, sample_weight=weights, zero_division=np.nan
        )
    columns = labels, precision.tolist(), recall.tolist(), f1.tolist(), counts.sum(axis=1).tolist()
    keys = "label", "precision", "recall", "f1", "rows"
    return {
        "by_class": [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)],
        "confusion": {"labels": labels, "counts": counts.tolist()},
    }
