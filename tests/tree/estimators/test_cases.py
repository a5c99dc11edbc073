"""Inputs whose right answers are known, many of them because another library gets them wrong."""

import numpy as np
import pandas as pd
import pytest
from naive import trees as naive
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier

from nearwood import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier

CLASSIFIERS = [DecisionTreeClassifier, ID3Classifier, C45Classifier]
EVERY_TREE = [*CLASSIFIERS, DecisionTreeRegressor]


def column(*cells):
    return np.array(cells, float).reshape(-1, 1)


def test_id3_learns_the_fish_table():
    model = ID3Classifier().fit([[1, 1], [1, 1], [1, 0], [0, 1], [0, 1]], ["yes", "yes", "no", "no", "no"])
    assert naive.outline(model.tree_.nodes) == (0, "nan", (), (1, "nan", (), ()))
    assert model.predict([[1, 1], [1, 0], [0, 0]]).tolist() == ["yes", "no", "no"]


@pytest.mark.parametrize("criterion", ["entropy", "gain_ratio", "gini"])
def test_id3_learns_the_weather_table(criterion, shared):
    X = pd.read_csv(shared / "data/small/weather_nominal.csv")
    y = X.pop("target")
    model = ID3Classifier(criterion=criterion).fit(X, y)
    assert (X.columns[model.tree_.feature[0]], model.get_n_leaves(), model.score(X, y)) == ("outlook", 5, 1)
    assert set(model.predict(X.assign(outlook=["hail", None] * 7))) <= {"yes", "no"}


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_iris_with_labels_in_a_column(kind):
    X, y = load_iris(return_X_y=True)
    held = np.arange(150) % 5 == 0
    assert (kind().fit(X[~held], y[~held, None]).predict(X[held]) == y[held]).sum() >= 27


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ID3Classifier, DecisionTreeRegressor])
def test_xor_is_learnt_though_its_first_split_gains_nothing(kind):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert kind().fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize("kind", EVERY_TREE)
@pytest.mark.parametrize(
    "X",
    [
        1.7e9 + column(0, 10, 20, 30),
        1e-9 * column(2, 4, 6, 8),
        column(1, 2, 1e60, 1e61),
        column(-np.inf, -np.inf, np.inf, np.inf),
        column(1, 2, np.inf, np.inf),
        column(1, 1, *[np.nextafter(1, 2)] * 2),
    ],
)
def test_any_two_different_values_can_be_separated(kind, X):
    model = kind(categorical_features=None).fit(X, [0, 0, 1, 1])
    assert model.get_n_leaves() == 2
    assert model.predict(np.r_[X, column(-np.inf, np.inf)]).tolist() == [0, 0, 1, 1, 0, 1]


def test_queries_are_not_rounded():
    model = DecisionTreeClassifier().fit(column(1, 2), [0, 1])
    assert model.predict(column(1.5, 1.5 + 1e-9)).tolist() == [0, 1]
    assert model.predict(column(1.5 + 1e-9)).tolist() == [1]


@pytest.mark.parametrize(
    "y, variance", [(np.array([1, 1, 5, 5]) * 1e-9, 4e-18), (1e9 + np.array([0, 0, 1, 1]), 0.25)]
)
def test_regression_works_in_any_units(y, variance):
    model = DecisionTreeRegressor().fit(column(1, 2, 3, 4), y)
    assert_allclose(model.tree_.impurity, [variance, 0, 0])
    assert_array_equal(model.predict(column(1, 2, 3, 4)), y)


def test_a_constant_target_is_one_pure_leaf(rng):
    model = DecisionTreeRegressor().fit(rng.normal(size=(50, 2)), np.full(50, 99.9))
    assert model.tree_.impurity.tolist() == [0]
    assert model.predict([[0, 0]]).tolist() == [99.9]
    assert model.feature_importances_.tolist() == [0, 0]


def test_the_default_seed_repeats_and_leaves_numpy_alone():
    before = np.random.get_state()[1:3]
    assert (
        len({DecisionTreeClassifier().fit([[0, 0], [1, 1]], [0, 1]).tree_.feature[0] for _ in range(20)}) == 1
    )
    np.testing.assert_equal(np.random.get_state()[1:3], before)
    seeded = (DecisionTreeClassifier(random_state=seed).fit([[0, 0], [1, 1]], [0, 1]) for seed in range(20))
    assert {model.tree_.feature[0] for model in seeded} == {0, 1}


@pytest.mark.parametrize("kind", EVERY_TREE)
def test_equal_weights_change_nothing(kind, rng):
    X, y = rng.integers(30, size=(200, 4)), rng.integers(3, size=200)
    plain, weighted = kind().fit(X, y), kind().fit(X, y, np.full(200, 0.1))
    assert naive.outline(weighted.tree_.nodes) == naive.outline(plain.tree_.nodes)
    assert_allclose(weighted.predict(X), plain.predict(X))


@pytest.mark.parametrize("kind", EVERY_TREE)
def test_negative_weights_are_refused(kind):
    with pytest.raises(ValueError, match="Negative"):
        kind().fit(column(0, 0), [0, 1], sample_weight=[3, -1])


def test_balanced_class_weights_count_a_weight_as_copies():
    model = DecisionTreeClassifier(class_weight="balanced")
    weighted = model.fit(column(0, 0), [0, 1], sample_weight=[9, 1]).predict_proba([[0]])
    assert_allclose(weighted, model.fit(np.zeros((10, 1)), [0] * 9 + [1]).predict_proba([[0]]))


@pytest.mark.parametrize("kind", EVERY_TREE)
def test_sparse_input_with_nan_and_wide_indices_gives_the_dense_tree(kind, rng):
    X = rng.choice([0, 0, 0, -1.5, 1, 2.5, np.nan], size=(200, 5))
    y, stored = rng.integers(2, size=200), sparse.csr_array(X)
    stored.indices, stored.indptr = stored.indices.astype(np.int64), stored.indptr.astype(np.int64)
    dense, model = kind().fit(X, y), kind().fit(stored, y)
    assert naive.outline(model.tree_.nodes) == naive.outline(dense.tree_.nodes)
    assert_allclose(model.predict(stored), dense.predict(X))
    assert_allclose(model.predict(stored[[3]]), dense.predict(X[3:4]))


def test_missing_cells_in_read_only_and_nullable_columns():
    frozen = column(1, 2, np.nan, np.nan).astype(np.float32)
    frozen.flags.writeable = False
    for X in (frozen, pd.DataFrame({"x": pd.array([1, 2, None, None], "Int64")})):
        assert DecisionTreeClassifier().fit(X, [0, 0, 1, 1]).predict(X).tolist() == [0, 0, 1, 1]


def test_boolean_labels_come_back_as_booleans():
    model = DecisionTreeClassifier().fit(column(0, 1), pd.Series([True, False], dtype="boolean"))
    assert model.predict(column(0, 1)).dtype == model.predict(column(0)).dtype == bool


def test_a_text_column_of_300_categories_and_three_classes():
    codes = np.tile(np.arange(300), 10)
    X = pd.DataFrame({"code": [f"c{code}" for code in codes]})
    model = DecisionTreeClassifier().fit(X, codes % 3)
    assert (model.score(X, codes % 3), model.get_n_leaves()) == (1, 3)


def test_categories_are_split_into_sets_and_matched_by_value():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": list("abc")}), [0, 1, 0])
    assert model.get_n_leaves() == 2
    reordered = pd.DataFrame({"x": pd.Categorical(list("bcabca"), list("cba"))})
    assert model.predict(reordered).tolist() == [1, 0, 0, 1, 0, 0]
    assert model.predict({"x": "unseen"}) == model.predict({"x": None})


@pytest.mark.parametrize("ensemble", [BaggingClassifier, AdaBoostClassifier])
def test_an_ensemble_keeps_only_the_categories_that_are_given_by_position(ensemble):
    X, y = pd.DataFrame({"code": pd.Categorical([1, 2, 3] * 20)}), [0, 1, 0] * 20
    lost = ensemble(DecisionTreeClassifier(max_depth=1), random_state=0).fit(X, y)
    kept = ensemble(DecisionTreeClassifier(max_depth=1, categorical_features=[0]), random_state=0).fit(X, y)
    assert lost.estimators_[0].is_categorical_ is None
    assert kept.estimators_[0].is_categorical_.tolist() == [True]
    assert kept.score(X, y) == 1


def test_swapped_integer_column_names_are_an_error():
    X = pd.DataFrame([[0, 1], [1, 0]], columns=[10, 20])
    with pytest.raises(ValueError, match=r"20.*10"):
        DecisionTreeClassifier().fit(X, [0, 1]).predict(X[[20, 10]])


def test_monotonic_bounds_lie_midway_between_medians():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 10, 8, 30]
    model = DecisionTreeRegressor(criterion="absolute_error", monotonic_cst=[1, 0], max_features=1)
    trees = [clone(model).set_params(random_state=seed).fit(X, y) for seed in range(10)]
    assert {tuple(tree.predict(X)) for tree in trees if tree.tree_.feature[0] == 0} == {(0, 10, 12, 30)}


def test_a_tree_1199_deep():
    X, y = column(*range(1200)), np.arange(1200) % 2
    model = DecisionTreeClassifier().fit(X, y)
    assert (model.get_depth(), model.score(X, y)) == (1199, 1)
    assert model.decision_path(X).sum(axis=1).max() == 1200
    assert model.prune(X, y).get_depth() == 1199
    assert model.prune(ccp_alpha=0.01).get_depth() == 0
