"""Adding trees to a forest that was saved, was shortened, or meets new categories."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nearwood as nw


@pytest.mark.parametrize("kind", [nw.RandomForestRegressor, nw.ExtraTreesRegressor])
@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("first_depth", [1, 3])
def test_a_saved_forest_grows_on_as_the_original_does(kind, declared, first_depth, rng, tmp_path):
    towns = [f"town{n}" for n in rng.permutation(300)]
    town = rng.integers(300, size=3000)
    X = pd.DataFrame({"x": rng.normal(size=3000), "town": np.take(towns, town)})
    X["name"] = [f"name{n}" for n in rng.permutation(3000)]
    if declared:
        X["town"] = pd.Categorical(X["town"], towns)
    y = 10 * (X["x"] > 0) + town % 2 + (X["name"] < "name2")
    forest = kind(2, max_depth=first_depth, warm_start=True, random_state=0).fit(X, y)
    nw.save(forest, tmp_path / "forest")
    copies = [nw.load(tmp_path / "forest"), pickle.loads(pickle.dumps(forest))]
    expected = forest.set_params(n_estimators=4, max_depth=4).fit(X, y).predict(X)
    for again in copies:
        assert_array_equal(again.set_params(n_estimators=4, max_depth=4).fit(X, y).predict(X), expected)


@pytest.mark.parametrize("kind", [nw.RandomForestRegressor, nw.ExtraTreesRegressor])
@pytest.mark.parametrize("depth", [1, 2, None])
def test_new_categories_change_no_answer_of_the_earlier_trees(kind, depth, rng, tmp_path):
    X = pd.DataFrame({"town": rng.choice(list("bdf"), 600), "name": [f"n{n}" for n in rng.permutation(600)]})
    X.loc[200:, "town"] = rng.choice([f"{letter}{n}" for letter in "aceg" for n in range(40)] + ["d"], 400)
    X.loc[::7, "name"] = None
    y = (X["town"] < "c") + 2.0 * (X["name"] < "n3") + rng.normal(0, 0.1, 600)
    forest = kind(3, max_depth=depth, warm_start=True, random_state=0).fit(X[:200], y[:200])
    before = forest.apply(X)
    forest.set_params(n_estimators=5).fit(X[200:], y[200:])
    nw.save(forest, tmp_path / "forest")
    for each in (forest, nw.load(tmp_path / "forest")):
        assert_array_equal(each.apply(X)[:, :3], before)


def test_added_trees_learn_new_categories():
    forest = nw.RandomForestRegressor(1, bootstrap=False, warm_start=True).fit([["b"], ["d"]], [0, 2])
    forest.set_params(n_estimators=2).fit([["a"], ["c"], ["d"]], [4, 6, 2])
    assert forest[1].predict([["a"], ["c"], ["d"]]).tolist() == [4, 6, 2]
    assert forest[0].predict([["b"], ["d"]]).tolist() == [0, 2]


def test_trees_that_replace_the_oldest_get_seeds_of_their_own(table):
    X, y = table
    forest = nw.RandomForestClassifier(4, warm_start=True, random_state=0).fit(X, y)
    del forest.estimators_[:2]
    forest.fit(X[:100], y[:100])
    assert len({member.random_state for member in forest}) == 4
    assert list(map(len, forest.estimators_samples_)) == [300, 300, 100, 100]


def test_class_weight_may_name_a_class_that_the_new_rows_lack():
    X, y = np.zeros((90, 1)), np.repeat(["a", "b", "c"], 30)
    forest = nw.RandomForestClassifier(1, bootstrap=False, warm_start=True, class_weight={"a": 2, "b": 3})
    forest.fit(X, y).set_params(n_estimators=2).fit(X[30:], y[30:])
    assert forest[1].predict_proba([[0]]).tolist() == [[0, 0.75, 0.25]]
