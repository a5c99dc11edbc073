"""The estimator that a command's options ask for, with defaults that suit the table."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import nearwood

from ..._tree.pruning.folds import Fold, cross_validation_folds
from ..._tree.settings import Targets
from ..io.datasets import Dataset, is_categorical
from ..io.type_inference import is_missing
from ..options import ModelOptions

CLASSIFIERS_ONLY = ("id3", "c45")
_CLASSES = {
    "cart": ("DecisionTreeClassifier", "DecisionTreeRegressor"),
    "id3": ("ID3Classifier", None),
    "c45": ("C45Classifier", None),
    "knn": ("KNeighborsClassifier", "KNeighborsRegressor"),
}
_FEWEST_ROWS_TO_PRUNE = 30  # With fewer, a fold's score is mostly luck.
_FOLDS, _ENOUGH_ROWS_SCORED = 5, 150_000


def _folds_needed(n_rows: int) -> int:
    return max(math.ceil(_FOLDS * _ENOUGH_ROWS_SCORED / n_rows), 2)


@dataclasses.dataclass
class _FirstFolds:
    """Some of the usual folds. Fewer and larger ones would train on less, and so prune too much."""

    seed: int
    classify: bool

    def get_n_splits(self, X: Any, y: np.ndarray, groups: Any = None) -> int:
        return _folds_needed(len(y))

    def split(self, X: Any, y: np.ndarray, groups: Any) -> list[Fold]:
        targets = Targets(y[:, None], (int(y.max()) + 1,) if self.classify else (), None)
        return cross_validation_folds(_FOLDS, X, targets, groups, self.seed)[: self.get_n_splits(X, y)]


def blank(algorithm: str, task: str) -> Any:
    name = _CLASSES[algorithm][task == "regression"]
    if name is None:
        raise ValueError(
            f"{algorithm} only predicts classes. Use cart or knn for regression, or --task classification."
        )
    return getattr(nearwood, name)()


def given_parameters(options: ModelOptions) -> dict[str, Any]:
    """The parameters that the user set, as the estimators take them."""
    given = {name: value for name, value in dataclasses.asdict(options).items() if value is not None}
    given = {name: None if value == "none" else value for name, value in given.items()}
    if str(given.get("n_neighbors")).isdecimal():
        given["n_neighbors"] = int(given["n_neighbors"])
    return {name: value for name, value in given.items() if name not in ("seed", "threads")}


def configured(algorithm: str, task: str, options: ModelOptions, strict: bool = True) -> Any:
    """Unless `strict`, options that belong to other models are ignored."""
    estimator, given = blank(algorithm, task), given_parameters(options)
    accepted = estimator.get_params()
    if strict and (foreign := [name for name in given if name not in accepted]):
        raise ValueError(f"--{foreign[0].replace('_', '-')} does not apply to {algorithm} {task}.")
    given |= {"random_state": options.seed, "n_jobs": options.threads}
    return estimator.set_params(**{name: value for name, value in given.items() if name in accepted})


def choose_defaults(
    estimator: Any,
    algorithm: str,
    dataset: Dataset,
    options: ModelOptions,
    say: Callable[[str], None],
    validated: bool = False,
) -> None:
    """Set what the user left open, and say so. `validated` means that validation rows will come."""
    if algorithm == "knn":
        _choose_distance(estimator, dataset, options, say)
    elif options.pruning is None and validated:
        estimator.set_params(pruning="reduced_error")
        say("Pruning by the validation rows (reduced_error); --pruning chooses another way.")
    elif algorithm == "cart" and options.pruning is None and options.ccp_alpha is None:
        if len(dataset) < _FEWEST_ROWS_TO_PRUNE:
            say("Not pruning CART: there are too few rows to cross-validate.")
        else:
            estimator.set_params(pruning="cross_validated")
            say("Pruning CART by cross-validation; --pruning none is faster.")
            if options.cv is None and (n_scored := _folds_needed(len(dataset))) < _FOLDS:
                estimator.set_params(cv=_FirstFolds(options.seed, dataset.task == "classification"))
                say(f"With so many rows, {n_scored} of the {_FOLDS} folds suffice; --cv {_FOLDS} uses all.")


def _choose_distance(
    estimator: Any, dataset: Dataset, options: ModelOptions, say: Callable[[str], None]
) -> None:
    if options.n_neighbors is None:
        estimator.set_params(n_neighbors=min(estimator.n_neighbors, max(len(dataset) // 2, 1)))
    mixed = any(is_categorical(cells) or is_missing(cells).any() for cells in dataset.features.values())
    if options.metric is None and options.scale is None and mixed:
        estimator.set_params(metric="gower")
        say("kNN uses Gower distance, as the table has categories or missing cells.")
    elif options.scale is None and options.metric not in ("gower", "hamming", "cosine"):
        estimator.set_params(scale="standard")
        say("kNN scales each column to unit variance; --scale none turns that off.")


def train(estimator: Any, dataset: Dataset, **extra: Any) -> Any:
    if dataset.groups is not None and getattr(estimator, "pruning", None) not in (None, "pessimistic"):
        extra["groups"] = dataset.groups
    return estimator.fit(dataset.X, dataset.target.labels(), **extra)


def make_storable(estimator: Any) -> None:
    if isinstance(getattr(estimator, "cv", None), _FirstFolds):
        estimator.set_params(cv=_FOLDS)


def size_of(estimator: Any) -> dict[str, int]:
    if hasattr(estimator, "tree_"):
        return {"leaves": int(estimator.get_n_leaves()), "depth": int(estimator.get_depth())}
    return {"neighbors": int(getattr(estimator, "n_neighbors_", estimator.n_neighbors))}
