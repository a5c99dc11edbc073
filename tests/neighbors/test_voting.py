import numpy as np
import pytest

from nearwood import (
    KNeighborsClassifier,
    KNeighborsRegressor,
)


def test_tied_votes():
    X, y = [[1], [2], [3], [4], [5]], list("cbaab")
    assert KNeighborsClassifier().fit(X, y).predict([[0]]) == "a"
    assert KNeighborsClassifier(tie_break="nearest").fit(X, y).predict([[0]]) == "b"


def test_weights_multiply_a_vote():
    X, y = [[0], [1], [2]], [0, 0, 1]
    assert KNeighborsClassifier(3).fit(X, y, [1, 1, 6]).predict_proba([[0]]).tolist() == [[0.25, 0.75]]
    assert KNeighborsClassifier(3, class_weight={1: 6}).fit(X, y).predict([[0]]) == 1
    assert KNeighborsClassifier(3, class_weight="balanced").fit(X, y).predict_proba([[0]]).tolist() == [
        [0.5, 0.5]
    ]
    heavy = KNeighborsRegressor(3).fit(X, [0, 0, 1e20], [1e299, 1e299, 6e299])
    assert heavy.predict([[0]]) == pytest.approx(0.75e20)


def test_distance_weights_do_not_overflow():
    model = KNeighborsRegressor(2, weights="distance").fit([[1e-310], [3e-310]], [0, 4])
    assert model.predict([[0]]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("function", "message"),
    [(np.zeros_like, "zero weights"), (np.negative, "negative"), (np.sum, "same shape")],
)
@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_bad_weight_functions(kind, function, message, data):
    with pytest.raises(ValueError, match=message):
        kind(weights=function).fit(*data[:2]).predict(data[2])
