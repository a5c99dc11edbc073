"""The estimators' `score`, with targets read as `fit` reads them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .scalars import to_builtin
from .spelling import Text
from .targets import encode_labels, fit_labels, label_positions, read_numbers
from .weights import read_weights


def accuracy(y: Any, predicted: np.ndarray, classes: Sequence[np.ndarray], sample_weight: Any) -> float:
    """The weighted share of rows whose labels were all predicted, however y spells them."""
    labels_predicted, codes_predicted = fit_labels(predicted, None)
    # A radius classifier may predict a label for outliers that is not among its classes.
    known = [
        np.array([*labels, *others[label_positions(others, labels, "y") < 0]], object)
        for labels, others in zip(classes, labels_predicted, strict=True)
    ]
    codes = encode_labels(y, known, len(predicted))
    for output, labels in enumerate(known):
        if (codes[:, output] < 0).all():
            _check_same_kind(fit_labels(y, None)[0][output][0], labels[0])
        renumbered = label_positions(labels_predicted[output], labels, "y")
        codes_predicted[:, output] = renumbered[codes_predicted[:, output]]
    is_right = (codes == codes_predicted).all(axis=1)
    return float(np.average(is_right, weights=read_weights(sample_weight, len(is_right))))


def _check_same_kind(label: Any, known: Any) -> None:
    label, known = to_builtin(label), to_builtin(known)
    if isinstance(label, Text) != isinstance(known, Text):
        raise ValueError(
            f"y holds labels such as {label!r}, but the model was fitted on labels such as {known!r}. "
            "Give it labels of the same kind."
        )


def r_squared(y: Any, predicted: np.ndarray, sample_weight: Any) -> float:
    """R², averaged over the outputs. It is worked out in units in which no square leaves float64's range."""
    from sklearn.metrics import r2_score

    n_rows = len(predicted)
    actual, predicted = read_numbers(y, n_rows), predicted.reshape(n_rows, -1)
    weight = read_weights(sample_weight, n_rows)
    if weight is not None:
        counted = weight > 0
        actual, predicted, weight = actual[counted], predicted[counted], weight[counted] / weight.max()
    if actual.shape == predicted.shape:  # Otherwise scikit-learn says what is wrong.
        _, exponents = np.frexp(np.maximum(np.abs(actual), np.abs(predicted)).max(axis=0))
        actual, predicted = np.ldexp(actual, -exponents), np.ldexp(predicted, -exponents)
    return float(r2_score(actual, predicted, sample_weight=weight))
