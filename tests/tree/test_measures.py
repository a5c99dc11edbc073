import numpy as np
import pandas as pd
import pytest
from naive import splits as naive
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectKBest

from nearwood import entropy, gain_ratio, gini, gini_index, information_gain, score_features


def test_fish_table():
    y = ["yes", "yes", "no", "no", "no"]
    assert entropy(y) == pytest.approx(0.97095, abs=1e-5)
    assert gini(y) == pytest.approx(0.48)
    assert information_gain([1, 1, 1, 0, 0], y) == pytest.approx(0.41997, abs=1e-5)
    assert information_gain([1, 1, 0, 1, 1], y) == pytest.approx(0.17095, abs=1e-5)


def test_weather_table(shared):
    X = pd.read_csv(shared / "data/small/weather_nominal.csv")
    y = X.pop("target")
    gains, ratios = [0.2467, 0.0292, 0.1518, 0.0481], [0.1564, 0.0188, 0.1518, 0.0488]
    indices = np.array([0.3429, 0.4405, 0.3673, 0.4286])
    assert entropy(y) == pytest.approx(0.9403, abs=1e-4)
    for measure, expected in (information_gain, gains), (gain_ratio, ratios), (gini_index, indices):
        assert_allclose([measure(X[name], y) for name in X], expected, atol=1e-4)
    for criterion, expected in ("entropy", gains), ("gain_ratio", ratios), ("gini", gini(y) - indices):
        assert_allclose(score_features(X, y, criterion), expected, atol=1e-4)


@pytest.mark.parametrize("measure", [information_gain, gain_ratio, gini_index])
def test_weights_count_as_copies_and_missing_cells_as_a_value(measure, rng):
    x, y, weight = rng.integers(60, size=80) / 2, rng.integers(30, size=80), rng.integers(4, size=80)
    repeated = measure(x.repeat(weight), y.repeat(weight))
    assert measure(np.where(x == x[0], np.nan, x), y, weight) == pytest.approx(repeated)


def test_a_constant_column_scores_nothing():
    assert gain_ratio(["a", "a", "a"], [0, 1, 1]) == information_gain([2, 2, 2], [0, 1, 1]) == 0
    assert score_features([[1.5], [1.5]], [0, 1]).tolist() == [0]


@pytest.mark.parametrize("criterion", ["entropy", "gini", "squared_error"])
def test_numbers_score_by_their_best_threshold(criterion, rng):
    X = rng.standard_normal((150, 4))
    y = np.digitize(X[:, 2] + X[:, 0] / 2, [-1, 1])
    best = [naive.best_gain(X[:, [j]], y[:, None], np.ones(150), [False], criterion) for j in range(4)]
    assert_allclose(score_features(X, y, criterion), np.array(best) / 150)
    assert SelectKBest(score_features, k=2).fit(X, y).get_support().tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: entropy([]), "empty|0 sample"),
        (lambda: gini(["a", None]), "missing in row 1"),
        (lambda: information_gain([1, 2], [1]), "2 rows"),
        (lambda: score_features([[1]], [1], "best"), "criterion='best'"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
