"""The impurity measures on their own, and a score for each column of a table."""

import math
from typing import Any

import numpy as np

from .._data import Table, fit_labels, fit_schema, group_codes, open_input, read_numbers, read_weights
from .._runtime import kernel, thread_count
from .estimators.id3_c45 import ID3Classifier
from .growing import PreparedData, score_columns
from .growing.criteria.criterion import ENTROPY, GINI
from .growing.criteria.gain import class_impurity
from .impurity import times_power_of_two
from .settings import Settings, Targets

_CLASS_CRITERIA = "entropy", "gain_ratio", "gini"


@kernel
def _weighted_impurity(weights: np.ndarray, groups: np.ndarray, kind: int) -> float:
    """The sum of weight times impurity over runs of equal `groups`, each holding its classes' weights."""
    result, total, start = 0.0, 0.0, 0
    for i in range(len(weights)):
        total += weights[i]
        if i + 1 == len(weights) or groups[i + 1] != groups[i]:
            result += total * class_impurity(kind, weights[start : i + 1], total)
            total, start = 0.0, i + 1
    return result


def impurity_of_codes(
    groups: np.ndarray | int, classes: np.ndarray, weight: np.ndarray | None, kind: int
) -> float:
    """The mean impurity of `classes` within `groups`. Both are whole numbers from 0."""
    n_classes = int(classes.max()) + 1
    pairs = np.multiply(groups, n_classes, dtype=np.int64) + classes
    if pairs.max() > 4 * len(pairs):  # Too many to give each a counter.
        distinct, pairs = np.unique(pairs, return_inverse=True)
    else:
        distinct = np.arange(pairs.max() + 1)
    weights = np.bincount(pairs, None if weight is None else weight / weight.max()).astype(np.float64)
    return float(_weighted_impurity(weights, distinct // n_classes, kind) / weights.sum())


def _classes(y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray | None]:
    classes, _ = group_codes(y)
    if len(classes) == 0:
        raise ValueError("y is empty. Give at least one label.")
    if classes.min() < 0:
        raise ValueError(f"y is missing in row {classes.argmin()}. Drop the rows that have no label.")
    return classes, read_weights(sample_weight, len(classes))


def _groups(x: Any, n_rows: int) -> np.ndarray:
    groups, _ = group_codes(x)
    if len(groups) != n_rows:
        raise ValueError(f"x has {len(groups)} rows and y has {n_rows}. Give one label a row.")
    return groups + 1


def gain_of_codes(groups: np.ndarray, classes: np.ndarray, weight: np.ndarray | None) -> float:
    return max(
        0.0,
        impurity_of_codes(0, classes, weight, ENTROPY) - impurity_of_codes(groups, classes, weight, ENTROPY),
    )


def entropy(y: Any, sample_weight: Any = None) -> float:
    """The entropy in bits of the distinct values of `y`."""
    return impurity_of_codes(0, *_classes(y, sample_weight), ENTROPY)


def gini(y: Any, sample_weight: Any = None) -> float:
    """The chance that two rows drawn with replacement differ in `y`."""
    return impurity_of_codes(0, *_classes(y, sample_weight), GINI)


def information_gain(x: Any, y: Any, sample_weight: Any = None) -> float:
    """How many bits the entropy of `y` falls within the groups of equal `x`. Missing cells are one group."""
    classes, weight = _classes(y, sample_weight)
    return gain_of_codes(_groups(x, len(classes)), classes, weight)


def gain_ratio(x: Any, y: Any, sample_weight: Any = None) -> float:
    """`information_gain` over the entropy of `x`; 0 if `x` is constant."""
    classes, weight = _classes(y, sample_weight)
    groups = _groups(x, len(classes))
    split_information = impurity_of_codes(0, groups, weight, ENTROPY)
    return min(gain_of_codes(groups, classes, weight) / split_information, 1.0) if split_information else 0.0


def gini_index(x: Any, y: Any, sample_weight: Any = None) -> float:
    """The Gini impurity of `y` within the groups of equal `x`, weighted by their size. Lower is better."""
    classes, weight = _classes(y, sample_weight)
    return impurity_of_codes(_groups(x, len(classes)), classes, weight, GINI)


def score_features(
    X: Any,
    y: Any,
    criterion: str = "entropy",
    *,
    sample_weight: Any = None,
    categorical_features: Any = "auto",
    n_jobs: int | None = None,
) -> np.ndarray:
    """Score each column by the split that a tree would make on it. Higher is better; fits `SelectKBest`.

    "entropy" and "gini" give the fall in that impurity, and "gain_ratio" the ratio, for `ID3Classifier`'s
    split. "squared_error" gives the fall in the variance of a numeric `y` for `DecisionTreeRegressor`'s.
    """
    if criterion not in (*_CLASS_CRITERIA, "squared_error"):
        raise ValueError(f"criterion={criterion!r} is not one of {(*_CLASS_CRITERIA, 'squared_error')}.")
    classify = criterion in _CLASS_CRITERIA
    levels = ID3Classifier._whole_number_levels if classify else 0
    source = open_input(X)
    weight = read_weights(sample_weight, len(source))
    schema, table = fit_schema(
        source, categorical_features, whole_number_levels=levels, weight=weight, n_jobs=n_jobs
    )
    classes, values = fit_labels(y, table.n_rows) if classify else ([], read_numbers(y, table.n_rows))
    if values.shape[1] != 1:
        raise ValueError(f"y has {values.shape[1]} columns. Score the features against one at a time.")
    targets = Targets(values, tuple(map(len, classes)), weight)
    settings = Settings("id3" if classify else "cart", criterion, threads=thread_count(n_jobs))
    if classify:
        return score_columns(PreparedData(table, schema.n_levels), targets, settings)
    return _variance_scores(table, schema.n_levels, targets, settings)


def _variance_scores(table: Table, n_levels: np.ndarray, targets: Targets, settings: Settings) -> np.ndarray:
    """Score targets scaled to about 1, to see whether float64 can hold the true scores and so their order."""
    y = targets.y if targets.weight is None else np.where(targets.weight[:, None] > 0, targets.y, 0.0)
    largest = float(np.abs(y).max())
    exponent = math.frexp(largest)[1]
    scaled = score_columns(
        PreparedData(table, n_levels), targets._replace(y=times_power_of_two(y, -exponent)), settings
    )
    scores = times_power_of_two(scaled, 2 * exponent)
    if scaled.any() and not np.finfo(np.float64).smallest_normal <= scores.max() < np.inf:
        raise ValueError(
            f"y reaches {largest:.3g}, so its variance is beyond the range of float64. Divide y by that: "
            "the columns keep their order."
        )
    return scores
