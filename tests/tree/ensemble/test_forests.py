"""Forests: scikit-learn's interface, and members that are ordinary trees."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble as theirs
from sklearn import tree as their_trees
from sklearn.base import clone, is_classifier
from sklearn.metrics import f1_score, r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwood as nw
from nearwood._tree.ensemble import base

FORESTS = [
    nw.RandomForestClassifier,
    nw.RandomForestRegressor,
    nw.ExtraTreesClassifier,
    nw.ExtraTreesRegressor,
]
EXTRA_TREES = [nw.ExtraTreeClassifier, nw.ExtraTreeRegressor]


def expected_failures(estimator):
    if not getattr(estimator, "bootstrap", False):
        return {}
    reason = "A weight of 2 and a copy of the row give other draws, as in scikit-learn."
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [*(kind(5) for kind in FORESTS), *(kind() for kind in EXTRA_TREES)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [*FORESTS, *EXTRA_TREES])
def test_parameters_and_their_defaults_are_scikit_learns(kind):
    expected = getattr(theirs if kind in FORESTS else their_trees, kind.__name__)().get_params()
    expected.pop("categorical_features", None)
    assert expected.items() <= kind().get_params().items()


def answers(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def assert_same_trees(ours, expected):
    for one, other in zip(ours, expected, strict=True):
        for name in ("feature", "threshold", "first_child", "n_node_samples", "weighted_n_node_samples"):
            assert_array_equal(getattr(one.tree_, name), getattr(other.tree_, name))
        assert_allclose(one.tree_.value, other.tree_.value, rtol=1e-12)


@pytest.mark.parametrize("kind", [nw.RandomForestClassifier, nw.ExtraTreesClassifier])
def test_a_member_is_the_lone_tree_on_ids_that_their_type_lists(kind, rng):
    ids = rng.permutation(300)
    X = pd.DataFrame({"id": pd.Categorical([f"n{each:03}" for each in ids]), "x": rng.random(300)})
    y = X["x"] + ids / 300 > 1
    forest = kind(2, bootstrap=True, random_state=0).fit(X, y)
    for member, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert 0 in member.tree_.feature
        assert_array_equal(
            clone(member).fit(X, y, np.bincount(rows, minlength=300)).apply(X), member.apply(X)
        )


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize(
    "options",
    [{}, {"min_samples_leaf": 0.03, "max_features": 3}, {"max_leaf_nodes": 9, "ccp_alpha": 0.005}],
    ids=str,
)
def test_a_member_is_the_tree_of_its_seed_and_weights_on_any_threads(kind, options, table):
    X, y = table
    forest = kind(4, random_state=1, n_jobs=3, **options).fit(X, y)
    alone = [
        clone(member).fit(X, y, np.bincount(rows, minlength=len(y)))
        for member, rows in zip(forest, forest.estimators_samples_, strict=True)
    ]
    assert_same_trees(forest, alone)
    assert_same_trees(forest, clone(forest).set_params(n_jobs=1).fit(X, y))
    assert_allclose(answers(forest, X), np.mean([answers(tree, X) for tree in alone], axis=0), atol=1e-15)
    assert_array_equal(forest.apply(X), np.transpose([tree.apply(X) for tree in alone]))
    assert_array_equal(answers(forest, X.iloc[3].to_dict()), answers(forest, X)[3:4])
    paths, starts = forest.decision_path(X)
    assert (paths != sparse.hstack([tree.decision_path(X) for tree in alone])).nnz == 0
    assert np.diff(starts).tolist() == [tree.tree_.node_count for tree in alone]
    assert_allclose(forest.feature_importances_, np.mean([t.feature_importances_ for t in alone], axis=0))


def test_a_sparse_table_gives_the_forest_of_the_dense_one(rng):
    X = rng.normal(size=(200, 30)) * (rng.random((200, 30)) < 0.2)
    y = X[:, :5].sum(axis=1) > 0
    forest = nw.RandomForestClassifier(4, random_state=0)
    assert_same_trees(clone(forest).fit(sparse.csr_array(X), y), forest.fit(X, y))


@pytest.mark.parametrize("max_samples", [None, 50, 0.4])
def test_the_rows_drawn_are_scikit_learns(max_samples, rng):
    X, y = rng.normal(size=(120, 2)), rng.normal(size=120)
    ours, reference = (
        kind(3, random_state=5, max_samples=max_samples).fit(X, y)
        for kind in (nw.RandomForestRegressor, theirs.RandomForestRegressor)
    )
    assert_array_equal(ours.estimators_samples_, reference.estimators_samples_)


def test_weights_are_chances_of_being_drawn(rng):
    X, y = rng.normal(size=(3000, 2)), np.arange(3000) % 10 == 0
    forest = nw.RandomForestClassifier(3, max_depth=2, class_weight="balanced", random_state=0).fit(X, y)
    for member, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert member.tree_.value[0, 0, 1] == pytest.approx(y[rows].mean())
        assert y[rows].mean() == pytest.approx(0.5, abs=0.04)
    forest.set_params(class_weight="balanced_subsample").fit(X, y)
    assert_allclose([member.tree_.value[0, 0] for member in forest], 0.5)


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("heaviest", [1, 3])
def test_a_row_of_weight_zero_is_absent(kind, heaviest, table, rng):
    X, y = table
    weight = rng.integers(heaviest + 1, size=len(y))
    forest = kind(3, random_state=0)
    assert_same_trees(
        clone(forest).fit(X, y, weight), forest.fit(X[weight > 0], y[weight > 0], weight[weight > 0])
    )


def test_a_share_of_the_rows_is_one_of_the_whole_table(table):
    forest = nw.RandomForestClassifier(3, min_samples_leaf=0.1, random_state=0).fit(*table)
    assert min(member.tree_.n_node_samples.min() for member in forest) >= 30


def test_too_many_draws_are_refused(table):
    with pytest.raises(ValueError, match="share of the total weight"):
        nw.RandomForestRegressor(max_samples=0.5).fit(*table, sample_weight=1e12)


@pytest.mark.parametrize("kind", FORESTS[:2])
def test_out_of_bag_answers_come_from_the_trees_that_lack_the_row(kind, table):
    X, y = table
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest = kind(5, oob_score=True, random_state=0).fit(X, y)
    each = np.array([answers(member, X) for member in forest])
    for tree_answers, rows in zip(each, forest.estimators_samples_, strict=True):
        tree_answers[rows] = np.nan
    expected = np.ma.masked_invalid(each).mean(axis=0).filled(np.nan)
    has_answer = ~np.isnan(expected.reshape(len(y), -1)[:, 0])
    if is_classifier(forest):
        assert_allclose(forest.oob_decision_function_, expected)
        score = np.mean(expected[has_answer].argmax(axis=1) == y[has_answer])
    else:
        assert_allclose(forest.oob_prediction_, expected)
        score = r2_score(y[has_answer], expected[has_answer])
    assert forest.oob_score_ == pytest.approx(score)
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_score_")


def test_a_function_replaces_the_out_of_bag_metric(table):
    X, y = table
    forest = nw.RandomForestClassifier(30, oob_score=f1_score, random_state=0).fit(X, np.array(["a", "b"])[y])
    assert forest.oob_score_ == f1_score(y, forest.oob_decision_function_.argmax(axis=1))


def test_a_forest_grown_in_steps_is_the_one_grown_at_once(table):
    whole = nw.RandomForestClassifier(30, oob_score=True, random_state=0).fit(*table)
    steps = nw.RandomForestClassifier(3, warm_start=True, random_state=0).fit(*table)
    steps.predict(table[0])
    steps.set_params(n_estimators=30, oob_score=True).fit(*table)
    assert_array_equal(steps.predict_proba(table[0]), whole.predict_proba(table[0]))
    assert steps.oob_score_ == whole.oob_score_
    with pytest.raises(ValueError, match="must be larger or equal"):
        steps.set_params(n_estimators=2).fit(*table)


def test_a_warm_start_on_other_rows_keeps_the_classes(tmp_path):
    X, y = np.arange(90.0)[:, None], np.repeat(["a", "b", "c"], 30)
    forest = nw.RandomForestClassifier(2, warm_start=True, random_state=0).fit(X, y)
    forest.set_params(n_estimators=4, max_depth=1).fit(X[30:], y[30:])
    assert forest.predict_proba([[0], [89]]).tolist() == [[0.5, 0.5, 0], [0, 0, 1]]
    nw.save(forest, tmp_path / "forest")
    loaded = nw.load(tmp_path / "forest")
    assert [member.max_depth for member in loaded] == [None, None, 1, 1]
    assert list(map(len, loaded.estimators_samples_)) == [90, 90, 60, 60]
    with pytest.raises(ValueError, match="the class 'd'"):
        forest.set_params(n_estimators=5).fit(X[:2], ["a", "d"])
    assert len(forest) == 4


def test_answers_follow_changes_to_the_list_of_trees(table):
    X, y = table
    forest, other = (nw.RandomForestRegressor(2, random_state=seed).fit(X, y) for seed in (0, 1))
    both = (forest.predict(X) + other.predict(X)) / 2
    forest.estimators_ += other.estimators_
    assert_allclose(forest.predict(X), both)
    del forest.estimators_[1:]
    assert_array_equal(forest.predict(X), forest[0].predict(X))
    forest.estimators_.append(nw.DecisionTreeRegressor().fit(X.fillna({"colour": "amber"}), y))
    with pytest.raises(ValueError, match=r"estimators_\[1\] is not"):
        forest.predict(X)


def test_several_outputs(table):
    X, y = table
    labels = np.c_[y, X["dice"]]
    forest = nw.RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, labels)
    assert [shares.shape[1] for shares in forest.predict_proba(X)] == [2, 6]
    assert forest.oob_decision_function_.shape == (300, 6, 2)
    assert forest.score(X, labels) > 0.95


def test_names_that_no_tree_uses_stay_out_of_files(rng, tmp_path):
    X = pd.DataFrame({"x": np.arange(200.0), "town": rng.choice([f"town{n:02}" for n in range(20)], 200)})
    X["address"] = [f"user{n}@example.org" for n in rng.permutation(200)]
    y = X["x"] + 500 * (X["town"] < "town05")
    forest = nw.RandomForestRegressor(5, max_depth=2, random_state=0).fit(X, y)
    nw.save(forest, tmp_path / "forest")
    for content in (pickle.dumps(forest), (tmp_path / "forest").read_bytes()):
        assert b"example.org" not in content
    for again in (pickle.loads(pickle.dumps(forest)), nw.load(tmp_path / "forest"), copy.deepcopy(forest)):
        assert_array_equal(again.predict(X), forest.predict(X))
        assert_array_equal(again[3].predict(X), forest[3].predict(X))
        assert_array_equal(again.estimators_samples_, forest.estimators_samples_)
        assert again[3].get_params() == forest[3].get_params()


def test_an_interrupted_fit_changes_nothing(table, monkeypatch):
    forest = nw.RandomForestClassifier(3, warm_start=True).fit(*table)
    before = list(forest)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(base.Progress, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        forest.set_params(n_estimators=50).fit(*table)
    assert list(forest) == before


def test_verbose_reports_once_for_the_whole_forest(table, capsys):
    nw.RandomForestClassifier(3, verbose=1).fit(*table)
    report = capsys.readouterr().err
    assert "Growing 3 trees: 100%" in report
    assert "the tree" not in report


def test_members_stay_compact_whatever_is_asked_of_the_forest(table, tmp_path):
    X, y = table
    forest = nw.RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, y)
    forest.predict(X)
    forest.decision_path(X)
    assert forest.feature_importances_.any()
    nw.oob_importances(forest, X, y)
    nw.save(forest, tmp_path / "forest")
    nw.export_c(forest)
    nw.to_sklearn(forest, encode=True)
    assert not any("nodes" in vars(member.tree_) for member in forest)


@pytest.mark.parametrize("kind", FORESTS)
def test_monotonic_constraints_hold_for_the_forest(kind, rng):
    X = rng.normal(size=(300, 2))
    y = X.sum(axis=1) + rng.normal(size=300) > 0
    forest = kind(5, monotonic_cst=[1, 0], random_state=0).fit(X, y)
    line = np.column_stack([np.linspace(-3, 3, 200), np.zeros(200)])
    assert np.diff(answers(forest, line).reshape(200, -1)[:, -1]).min() >= 0
    weight = np.bincount(forest.estimators_samples_[0], minlength=300)
    assert_same_trees([forest[0]], [clone(forest[0]).fit(X, y, weight)])


def test_importances_follow_the_trees_and_not_the_callers_edits(table):
    forest = nw.RandomForestClassifier(3, random_state=0).fit(*table)
    forest.feature_importances_[:] = 0
    assert_allclose(
        forest.feature_importances_, np.mean([tree.feature_importances_ for tree in forest], axis=0)
    )
    del forest.estimators_[1:]
    assert_allclose(forest.feature_importances_, forest[0].feature_importances_)
