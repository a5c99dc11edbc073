"""The units of the targets and of the weights change no choice, even where their squares leave float64."""

import numpy as np
import pytest
from naive import trees as naive
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import nearwood
from nearwood import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
PRUNINGS = ["pre", "post", "reduced_error", "cross_validated"]
SCALES = [2.0**-664, 2.0**664]  # About 1e-200 and 1e200. Powers of two keep every tie.


@pytest.fixture
def noisy(rng):
    X = rng.normal(size=(300, 3))
    return X, np.abs(2 * X[:, 0] + (X[:, 1] > 0) + rng.normal(size=300))


def outline(model):
    return naive.outline(model.tree_.nodes)


@pytest.mark.parametrize("pruning", PRUNINGS)
@pytest.mark.parametrize(
    "targets", [(0, 1e-200), (0, 1e200), (-1e308, 1e308), (0, 1, 1e9), (0, 1, 1e200), (0, 1e-200, 1)], ids=str
)
def test_pruning_keeps_a_leaf_for_each_clean_group(targets, pruning):
    X, y = np.repeat(np.arange(len(targets)), 40)[:, None], np.repeat(targets, 40)
    model = DecisionTreeRegressor(pruning=pruning, random_state=0).fit(X, y)
    assert model.get_n_leaves() == len(targets)
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("limit", [*({"pruning": name} for name in PRUNINGS), {"max_leaf_nodes": 7}], ids=str)
def test_the_units_of_y_change_no_tree_importance_or_score(limit, criterion, scale, noisy):
    X, y = noisy
    plain = DecisionTreeRegressor(criterion=criterion, min_samples_leaf=5, random_state=0, **limit)
    scaled = clone(plain).fit(X, y * scale)
    assert outline(scaled) == outline(plain.fit(X, y)) != ()
    assert_allclose(scaled.feature_importances_, plain.feature_importances_)
    assert scaled.score(X, y * scale) == pytest.approx(plain.score(X, y))


@pytest.mark.parametrize("scale", SCALES)
def test_a_saved_model_of_extreme_targets_prunes_like_any_other(scale, noisy, tmp_path):
    X, y = noisy
    plain = DecisionTreeRegressor(pruning="cross_validated", random_state=0)
    nearwood.save(clone(plain).fit(X, y * scale), tmp_path / "model")
    loaded = nearwood.load(tmp_path / "model")
    assert outline(loaded.prune(max_leaves=3)) == outline(plain.fit(X, y).prune(max_leaves=3))
    assert outline(loaded.prune(X[:50], y[:50] * scale)) == outline(plain.prune(X[:50], y[:50]))


@pytest.mark.parametrize("scale", [2.0**-400, 2.0**400])
def test_alphas_and_scores_are_in_the_units_of_y(scale, noisy):
    X, y = noisy
    plain = DecisionTreeRegressor(pruning="cross_validated", min_samples_leaf=5, random_state=0).fit(X, y)
    scaled = clone(plain).fit(X, y * scale)
    for name in "ccp_alpha", "mean_test_score", "std_test_score":
        assert_allclose(scaled.cv_results_[name] / scale**2, plain.cv_results_[name])
    for name, expected in plain.cost_complexity_pruning_path(X, y).items():
        assert_allclose(plain.cost_complexity_pruning_path(X, y * scale)[name] / scale**2, expected)
    assert outline(scaled.prune(ccp_alpha=0.1 * scale**2)) == outline(plain.prune(ccp_alpha=0.1)) != ()


def test_an_ordinary_alpha_keeps_the_splits_of_huge_targets():
    X, y = [[0], [1], [2]], [0, 1, 1e200]
    assert DecisionTreeRegressor(ccp_alpha=0.01).fit(X, y).get_n_leaves() == 3
    assert DecisionTreeRegressor(ccp_alpha=1).fit(X, y).get_n_leaves() == 2


def test_a_huge_target_of_weight_zero_does_not_sway_pruning(noisy):
    X, y = noisy
    model = DecisionTreeRegressor().fit(X[:200], y[:200] * 1e-100)
    y_val, weight = np.append(y[200:-1] * 1e-100, 1e300), np.append(np.ones(99), 0)
    assert outline(model.prune(X[200:], y_val, weight)) == outline(model.prune(X[200:-1], y_val[:-1])) != ()


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("pruning", PRUNINGS)
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ID3Classifier, DecisionTreeRegressor])
def test_the_units_of_the_weights_change_nothing(kind, pruning, scale, noisy, rng):
    X, y = noisy
    y, weight = (X[:, 0] + y / 4 > 0).astype(int), rng.random(len(y))
    plain = kind(pruning=pruning, scoring=None if kind is DecisionTreeRegressor else "brier", random_state=0)
    scaled = clone(plain).fit(X, y, weight * scale)
    assert outline(scaled) == outline(plain.fit(X, y, weight)) != ()
    assert_allclose(scaled.feature_importances_, plain.feature_importances_)
    assert scaled.score(X, y, weight * scale) == pytest.approx(plain.score(X, y, weight))


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ID3Classifier, C45Classifier])
@pytest.mark.parametrize("weights", [(1, 1e-200, 1e-310), (1e30, 3e50, 7e99, 1e200)], ids=str)
def test_pessimistic_pruning_is_not_swayed_by_the_rounding_of_extreme_weights(kind, weights, noisy):
    """Weights count as cases: tiny ones as 1 each, and huge ones leave no doubt about any error rate."""
    X, y = noisy[0], noisy[1] > 1.5
    model = kind(pruning="pessimistic", max_depth=4)
    (tree,) = {outline(model.fit(X, y, np.full(len(y), weight))) for weight in weights}
    assert tree != ()


def test_feature_scores_are_right_or_refused(noisy):
    X, y = noisy
    expected = nearwood.score_features(X, y, "squared_error")
    for scale in 1e-150, 1e150:
        assert_allclose(nearwood.score_features(X, y * scale, "squared_error") / scale**2, expected)
    for scale in SCALES:
        with pytest.raises(ValueError, match="beyond the range of float64. Divide y"):
            nearwood.score_features(X, y * scale, "squared_error")
        weight = np.full(len(y), scale)
        assert_allclose(nearwood.score_features(X, y, "squared_error", sample_weight=weight), expected)
