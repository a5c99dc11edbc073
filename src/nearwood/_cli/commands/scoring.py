"""Fitting a model on some rows and scoring it on others, for `evaluate` and `compare`."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.core import event
from sklearn import metrics, model_selection

from ..._data import fit_schema
from .. import console
from ..io.datasets import Dataset, read_held_out, read_training
from ..io.target import Target
from ..options import ColumnOptions, FileOptions, ModelOptions
from . import defaults

TITLES = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "auc": "AUC"}
TITLES |= {"r2": "R²", "rmse": "root mean squared error", "mae": "mean absolute error"}


@dataclass
class Trial:
    """A table, and either folds of it or separate test rows."""

    dataset: Dataset
    options: ModelOptions
    folds: list[tuple[np.ndarray, np.ndarray]]
    test: Dataset | None
    description: str

    def rounds(self) -> Iterator[tuple[Dataset, Dataset]]:
        if self.test is not None:
            yield self.dataset, self.test
        for training, held in self.folds:
            yield self.dataset.take(training), self.dataset.take(held)

    @property
    def truth(self) -> Target:
        """The target of the scored rows, in the order in which `rounds` gives them."""
        if self.test is not None:
            return self.test.target
        return self.dataset.target.take(np.concatenate([held for _, held in self.folds]))


@dataclass
class Outcome:
    """Pooled predictions, as class positions or quantities; times are means over the rounds."""

    predicted: np.ndarray
    proba: np.ndarray | None
    fit_seconds: float = 0.0
    predict_seconds: float = 0.0
    compile_seconds: float = 0.0
    model: Any = None  # the last round's


def prepare(
    data: str,
    columns: ColumnOptions,
    file: FileOptions,
    algorithm: str | None,
    n_folds: int,
    group: str | None,
    test: str | None,
    options: ModelOptions,
) -> Trial:
    dataset = read_training(data, columns, file, group, algorithm in defaults.CLASSIFIERS_ONLY)
    if test is not None:
        held = read_held_out(test, file, dataset, fit_schema(dataset.X)[0])
        return Trial(dataset, options, [], held, f"{console.count(len(held), 'row')} of {test}")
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
    return Trial(dataset, options, folds, None, f"{n_folds}-fold cross-validation{by_group}")


def run(trial: Trial, label: str, train: Callable[[Dataset], Any]) -> Outcome:
    """`train` returns a fitted model that takes a `Dataset.X`."""
    classes = trial.truth.classes
    outcomes = []
    for index, (training, held) in enumerate(trial.rounds()):
        with console.working(f"{label}, fold {index + 1} of {len(trial.folds)}" if trial.folds else label):
            with event.install_recorder("numba:compiler_lock") as compiled:
                outcome = _round(train, training, held, classes)
            if compiled.buffer:  # Code was compiled or loaded, so these times are not the model's.
                cold, outcome = outcome, _round(train, training, held, classes)
                outcome.compile_seconds = max(_seconds(cold) - _seconds(outcome), 0.0)
        model, outcome.model = outcome.model, None
        outcomes.append(outcome)
    return Outcome(
        np.concatenate([outcome.predicted for outcome in outcomes]),
        None if classes is None else np.concatenate([outcome.proba for outcome in outcomes]),  # type: ignore[arg-type]
        float(np.mean([outcome.fit_seconds for outcome in outcomes])),
        float(np.mean([outcome.predict_seconds for outcome in outcomes])),
        sum(outcome.compile_seconds for outcome in outcomes),
        model,
    )


def _seconds(outcome: Outcome) -> float:
    return outcome.fit_seconds + outcome.predict_seconds


def _round(train: Callable[[Dataset], Any], training: Dataset, held: Dataset, classes: Any) -> Outcome:
    began = time.perf_counter()
    model = train(training)
    fitted = time.perf_counter()
    answers = model.predict(held.X) if classes is None else model.predict_proba(held.X)
    outcome = Outcome(answers, None, fitted - began, time.perf_counter() - fitted, model=model)
    if classes is not None:
        position = {str(label): code for code, label in enumerate(classes)}
        codes = np.array([position[str(label)] for label in model.classes_])
        outcome.proba = np.zeros((len(held), len(classes)))
        outcome.proba[:, codes] = answers
        outcome.predicted = codes[answers.argmax(axis=1)]
    return outcome


def ours(trial: Trial, algorithm: str, strict: bool) -> Callable[[Dataset], Any]:
    estimator = defaults.configured(algorithm, trial.dataset.task, trial.options, strict)
    defaults.choose_defaults(estimator, algorithm, trial.dataset, trial.options, console.note)
    return lambda rows: defaults.train(estimator, rows)


def baseline(trial: Trial) -> Outcome:
    """Always the training rows' commonest class, or their mean."""
    values, classes = trial.dataset.target.values, trial.truth.classes
    rounds = [(values[training], len(held)) for training, held in trial.folds] or [
        (values, len(trial.truth.values))
    ]
    guesses = [
        np.full(n_rows, seen.mean() if classes is None else np.bincount(seen.astype(np.intp)).argmax())
        for seen, n_rows in rounds
    ]
    predicted = np.concatenate(guesses)
    return Outcome(predicted, None if classes is None else np.zeros((len(predicted), len(classes))))


def confusion(truth: Target, outcome: Outcome) -> np.ndarray:
    """Rows are true classes, columns predicted ones."""
    size = 0 if truth.classes is None else len(truth.classes)
    pairs = truth.values.astype(np.intp) * size + outcome.predicted
    return np.bincount(pairs, minlength=size * size).reshape(size, size)


def scores(truth: Target, outcome: Outcome) -> dict[str, float]:
    """The headline score first. AUC is the mean over the classes, each against the rest."""
    actual = truth.values
    if outcome.proba is None:
        errors, variance = outcome.predicted - actual, float(actual.var())
        squared = float(np.mean(errors**2))
        r2 = 1 - squared / variance if variance else np.nan
        return {"r2": r2, "rmse": squared**0.5, "mae": float(np.abs(errors).mean())}
    present, right = np.unique(actual).astype(int), outcome.predicted == actual
    areas = [
        metrics.roc_auc_score(actual == code, outcome.proba[:, code]) for code in present if len(present) > 1
    ]
    return {
        "accuracy": float(right.mean()),
        "balanced_accuracy": float(np.mean([right[actual == code].mean() for code in present])),
        "auc": float(np.mean(areas)) if areas else np.nan,
    }
