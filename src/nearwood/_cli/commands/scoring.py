"""Fitting a model on some rows and scoring it on others, for `evaluate` and `compare`."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import metrics, model_selection

from ..._data.scalars import to_builtin
from ..._runtime import work_clock
from .. import console
from ..io.datasets import LabelledTable, read_like_training, read_training
from ..io.target import Target
from ..options import ColumnOptions, FileOptions, ModelOptions
from . import defaults

TITLES = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "auc": "AUC"}
TITLES |= {"r2": "R²", "rmse": "root mean squared error", "mae": "mean absolute error"}

# A first round this short is repeated, as loading code would be much of its time.
_MAX_SECONDS_TO_REPEAT = 2.0


@dataclass
class EvaluationPlan:
    """A table, and either folds of it or separate test rows."""

    dataset: LabelledTable
    options: ModelOptions
    folds: list[tuple[np.ndarray, np.ndarray]]
    test: LabelledTable | None
    description: str

    def rounds(self) -> Iterator[tuple[LabelledTable, LabelledTable]]:
        if self.test is not None:
            yield self.dataset, self.test
        for training, held in self.folds:
            yield self.dataset.take(training), self.dataset.take(held)

    def truth(self) -> tuple[Target, np.ndarray | None]:
        """The target and weights of the scored rows, in the order in which `rounds` gives them."""
        if self.test is not None:
            return self.test.target, self.test.weights
        rows, weights = np.concatenate([held for _, held in self.folds]), self.dataset.weights
        return self.dataset.target.take(rows), None if weights is None else weights[rows]


@dataclass
class Outcome:
    """Pooled predictions, as class positions or quantities; times are means over the rounds."""

    predicted: np.ndarray
    proba: np.ndarray | None
    fit_seconds: float = 0.0
    predict_seconds: float = 0.0
    compile_seconds: float = 0.0
    model: Any = None  # the last round's


def make_plan(
    data: str,
    columns: ColumnOptions,
    file: FileOptions,
    algorithm: str | None,
    n_folds: int,
    group: str | None,
    test: str | None,
    options: ModelOptions,
) -> EvaluationPlan:
    dataset = read_training(data, columns, file, group, algorithm in defaults.CLASSIFIERS_ONLY)
    if test is not None:
        held = read_like_training(test, columns.weight, file, dataset)
        return EvaluationPlan(dataset, options, [], held, f"{console.count(len(held), 'row')} of {test}")
    n_units, unit = (len(dataset), "row") if dataset.groups is None else (len(set(dataset.groups)), "group")
    if n_units < n_folds:
        raise ValueError(f"{n_folds} folds cannot be made of {console.count(n_units, unit)}. Lower --folds.")
    values = dataset.target.values
    stratify = dataset.task == "classification" and np.bincount(values.astype(np.intp)).max() >= n_folds
    if dataset.groups is None:
        splitter = model_selection.StratifiedKFold if stratify else model_selection.KFold
    else:
        splitter = model_selection.GroupKFold
    with warnings.catch_warnings(action="ignore"):  # A class may have fewer rows than there are folds.
        folds = list(
            splitter(n_folds, shuffle=True, random_state=options.seed).split(values, values, dataset.groups)
        )
    by_group = f", grouped by {group!r}" if group else ""
    return EvaluationPlan(dataset, options, folds, None, f"{n_folds}-fold cross-validation{by_group}")


def run(plan: EvaluationPlan, label: str, train: Callable[[LabelledTable], Any]) -> Outcome:
    """`train` returns a fitted model that takes a `LabelledTable.X`."""
    outcomes: list[Outcome] = []
    for index, (training, held) in enumerate(plan.rounds()):
        with console.working(f"{label}, fold {index + 1} of {len(plan.folds)}" if plan.folds else label):
            began = time.perf_counter()
            outcome = _round(train, training, held)
            elapsed = time.perf_counter() - began
            if index == 0 and _seconds(outcome) < _MAX_SECONDS_TO_REPEAT:
                outcome = _round(train, training, held)
            outcome.compile_seconds = max(elapsed - _seconds(outcome), 0.0)
        model, outcome.model = outcome.model, None
        outcomes.append(outcome)
    probas = [outcome.proba for outcome in outcomes if outcome.proba is not None]
    return Outcome(
        np.concatenate([outcome.predicted for outcome in outcomes]),
        np.concatenate(probas) if probas else None,
        float(np.mean([outcome.fit_seconds for outcome in outcomes])),
        float(np.mean([outcome.predict_seconds for outcome in outcomes])),
        sum(outcome.compile_seconds for outcome in outcomes),
        model,
    )


def _seconds(outcome: Outcome) -> float:
    return outcome.fit_seconds + outcome.predict_seconds


def _round(train: Callable[[LabelledTable], Any], training: LabelledTable, held: LabelledTable) -> Outcome:
    began = work_clock()
    model = train(training)
    fit_seconds = work_clock() - began
    outcome = apply_model(model, held)
    outcome.fit_seconds = fit_seconds
    return outcome


def apply_model(model: Any, rows: LabelledTable) -> Outcome:
    classes, began = rows.target.classes, work_clock()
    answers = model.predict(rows.X) if classes is None else model.predict_proba(rows.X)
    outcome = Outcome(answers.reshape(-1), None, predict_seconds=work_clock() - began, model=model)
    if classes is not None:
        position = {to_builtin(label): code for code, label in enumerate(classes)}
        codes = np.array([position[to_builtin(label)] for label in model.classes_])
        outcome.proba = np.zeros((len(rows), len(classes)))
        outcome.proba[:, codes] = answers
        outcome.predicted = codes[answers.argmax(axis=1)]
    return outcome


def trainer(plan: EvaluationPlan, algorithm: str, strict: bool) -> Callable[[LabelledTable], Any]:
    estimator = defaults.configured(algorithm, plan.dataset.task, plan.options, strict)
    defaults.choose_defaults(estimator, algorithm, plan.dataset, plan.options)
    return lambda rows: defaults.train(estimator, rows)


def baseline(plan: EvaluationPlan) -> Outcome:
    """Always the training rows' commonest class, or their mean."""
    values, weights, classes = plan.dataset.target.values, plan.dataset.weights, plan.truth()[0].classes
    rounds: list[tuple[Any, int]] = [(training, len(held)) for training, held in plan.folds]
    guesses = []
    for rows, n_scored in rounds or [(slice(None), len(plan.test or ()))]:
        weight = None if weights is None else weights[rows]
        if classes is None:
            guess = np.average(values[rows], weights=weight)
        else:
            guess = np.bincount(values[rows].astype(np.intp), weight).argmax()
        guesses.append(np.full(n_scored, guess))
    predicted = np.concatenate(guesses)
    return Outcome(predicted, None if classes is None else np.zeros((len(predicted), len(classes))))


def scores(plan: EvaluationPlan, outcome: Outcome) -> dict[str, float]:
    """The headline score first. AUC is the mean over the classes, each against the rest."""
    truth, weights = plan.truth()
    actual, predicted = truth.values, outcome.predicted

    def score(metric: Callable[..., Any], actual: np.ndarray, predicted: np.ndarray) -> float:
        with warnings.catch_warnings(action="ignore"):  # A class may be absent from the scored rows.
            return float(metric(actual, predicted, sample_weight=weights))

    if outcome.proba is None:
        return {
            "r2": score(metrics.r2_score, actual, predicted) if np.ptp(actual) else np.nan,
            "rmse": score(metrics.root_mean_squared_error, actual, predicted),
            "mae": score(metrics.mean_absolute_error, actual, predicted),
        }
    present = np.unique(actual).astype(int)
    areas = [_auc(actual == code, outcome.proba[:, code], weights) for code in present]
    return {
        "accuracy": score(metrics.accuracy_score, actual, predicted),
        "balanced_accuracy": score(metrics.balanced_accuracy_score, actual, predicted),
        "auc": float(np.mean(areas)),
    }


def _auc(is_positive: np.ndarray, proba: np.ndarray, weights: np.ndarray | None) -> float:
    """The chance that a positive row has a higher probability than a negative one, with ties as half.

    It is needed for each class, and scikit-learn's would take most of the command's time.
    """
    levels = np.unique(proba)
    cells = 2 * levels.searchsorted(proba) + is_positive
    negative, positive = np.bincount(cells, weights, 2 * len(levels)).reshape(-1, 2).T
    if not (negative.any() and positive.any()):
        return np.nan
    negative_so_far = negative.cumsum()
    share_below = (negative_so_far - negative / 2) / negative_so_far[-1]
    return float(np.average(share_below, weights=positive))
