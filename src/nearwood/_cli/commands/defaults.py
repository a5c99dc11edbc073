"""The estimator that a command's options ask for, with defaults that suit the table."""

import contextlib
import dataclasses
import math
from typing import Any

import nearwood

from .. import console
from ..io.columns import is_categorical, is_missing
from ..io.datasets import LabelledTable
from ..options import ModelOptions

CLASSIFIERS_ONLY = ("id3", "c45", "optimal")
_CLASSES = {
    "cart": ("DecisionTreeClassifier", "DecisionTreeRegressor"),
    "id3": ("ID3Classifier", None),
    "c45": ("C45Classifier", None),
    "optimal": ("OptimalTreeClassifier", None),
    "forest": ("RandomForestClassifier", "RandomForestRegressor"),
    "knn": ("KNeighborsClassifier", "KNeighborsRegressor"),
}
_TIME_LIMIT = 60.0  # Seconds, for each optimal tree.
_MIN_ROWS_TO_PRUNE = 30  # With fewer, a fold's score is mostly chance.
_FOLDS, _ENOUGH_ROWS_SCORED = 5, 150_000


def _folds_needed(n_rows: int) -> int:
    return max(math.ceil(_FOLDS * _ENOUGH_ROWS_SCORED / n_rows), 2)


def _some_folds(n_folds: int, dataset: LabelledTable, seed: int) -> Any:
    """Folds of the usual size. Fewer and larger ones would train on less, and so prune too much."""
    from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit

    splitter = ShuffleSplit if dataset.groups is None else GroupShuffleSplit
    return splitter(n_folds, test_size=1 / _FOLDS, random_state=seed)


def _new_estimator(algorithm: str, task: str) -> Any:
    name = _CLASSES[algorithm][task == "regression"]
    if name is None:
        raise ValueError(
            f"{algorithm} only predicts classes. Use cart, forest or knn for regression, or --task "
            "classification."
        )
    return getattr(nearwood, name)()


def given_parameters(options: ModelOptions) -> dict[str, Any]:
    """The parameters that the user set, as the estimators take them."""
    given = {name: value for name, value in dataclasses.asdict(options).items() if value is not None}
    given = {name: None if value == "none" else value for name, value in given.items()}
    for name in given.keys() & {"n_neighbors", "max_features", "max_samples"}:
        with contextlib.suppress(TypeError, ValueError):  # A word such as "auto" is the estimator's to judge.
            given[name] = int(given[name]) if str(given[name]).isdecimal() else float(given[name])
    return {name: value for name, value in given.items() if name not in ("seed", "threads")}


def configured(algorithm: str, task: str, options: ModelOptions, strict: bool = True) -> Any:
    """Unless `strict`, options that belong to other models are ignored."""
    estimator, given = _new_estimator(algorithm, task), given_parameters(options)
    accepted = estimator.get_params()
    if strict and (foreign := [name for name in given if name not in accepted]):
        raise ValueError(f"--{foreign[0].replace('_', '-')} does not apply to {algorithm} {task}.")
    given |= {"random_state": options.seed, "n_jobs": options.threads}
    return estimator.set_params(**{name: value for name, value in given.items() if name in accepted})


def choose_defaults(
    estimator: Any,
    algorithm: str,
    dataset: LabelledTable,
    options: ModelOptions,
    validated: bool = False,
) -> None:
    """Set what the user left open, and say so. `validated` means that validation rows will come."""
    if algorithm == "knn":
        _choose_distance(estimator, dataset, options)
    elif algorithm == "optimal":
        if options.time_limit is None:
            estimator.set_params(time_limit=_TIME_LIMIT)
            console.note(
                f"Searching for the best tree of depth {estimator.max_depth} for at most {_TIME_LIMIT:g} s; "
                "--max-depth and --time-limit change that."
            )
    elif options.pruning is None and validated:
        estimator.set_params(pruning="reduced_error")
        console.note("Pruning by the validation rows (reduced_error); --pruning chooses another way.")
    elif algorithm == "cart" and options.pruning is None and options.ccp_alpha is None:
        if len(dataset) < _MIN_ROWS_TO_PRUNE:
            console.note("Not pruning CART: there are too few rows to cross-validate.")
        else:
            estimator.set_params(pruning="cross_validated")
            console.note("Pruning CART by cross-validation; --pruning none is faster.")
            if options.cv is None and (n_scored := _folds_needed(len(dataset))) < _FOLDS:
                estimator.set_params(cv=_some_folds(n_scored, dataset, options.seed))
                console.note(
                    f"With so many rows, {n_scored} of the {_FOLDS} folds suffice; --cv {_FOLDS} uses all."
                )


def _choose_distance(estimator: Any, dataset: LabelledTable, options: ModelOptions) -> None:
    if options.n_neighbors is None:
        estimator.set_params(n_neighbors=min(estimator.n_neighbors, max(len(dataset) // 2, 1)))
    if dataset.is_sparse:  # Centring the columns would fill the matrix.
        return
    mixed = any(is_categorical(cells) or is_missing(cells).any() for _, cells in dataset.columns())
    if options.metric is None and options.scale is None and mixed:
        estimator.set_params(metric="gower")
        console.note("kNN uses Gower distance, as the table has categories or missing cells.")
    elif options.scale is None and options.metric not in ("gower", "hamming", "cosine", "inner_product"):
        estimator.set_params(scale="standard")
        console.note("kNN scales each column to unit variance; --scale none turns that off.")


def train(estimator: Any, dataset: LabelledTable, **extra: Any) -> Any:
    if dataset.groups is not None and getattr(estimator, "pruning", None) not in (None, "pessimistic"):
        extra["groups"] = dataset.groups
    estimator.fit(dataset.X, dataset.target.labels(), dataset.weights, **extra)
    if gap := getattr(estimator, "optimality_gap_", 0):
        console.note(
            f"The time ran out before this tree was proven best: another may get up to "
            f"{100 * gap:.3g}% more of the training rows right. Raise --time-limit, or lower --max-depth."
        )
    return estimator


def size_of(estimator: Any) -> dict[str, int]:
    if hasattr(estimator, "tree_"):
        return {"leaves": int(estimator.get_n_leaves()), "depth": int(estimator.get_depth())}
    if hasattr(estimator, "estimators_"):
        sizes = list(map(size_of, estimator.estimators_))
        leaves = sum(size["leaves"] for size in sizes)
        return {"trees": len(sizes), "leaves": leaves, "depth": max(size["depth"] for size in sizes)}
    return {"neighbors": int(getattr(estimator, "n_neighbors_", estimator.n_neighbors))}
