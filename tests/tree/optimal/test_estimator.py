"""An optimal tree is an ordinary fitted tree."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwood
from nearwood import OptimalTreeClassifier

# That check passes other trees only once it has set their `min_weight_fraction_leaf`.
EXPECTED_FAILURES = {"check_class_weight_classifiers": "A leaf is worth making however light its rows are."}


@parametrize_with_checks([OptimalTreeClassifier()], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture
def table(rng):
    X = pd.DataFrame(
        {
            "size": rng.normal(size=300),
            "colour": rng.choice(["red", "green", "blue", "grey", None], 300),
            "town": rng.choice([f"town {number}" for number in range(12)], 300),
        }
    )
    X.loc[::9, "size"] = np.nan
    is_odd = (X["size"] > 0) ^ (X["colour"] == "red") ^ (X["town"] == "town 3")
    return X, np.where(is_odd ^ (rng.random(300) < 0.05), "odd", "even")


def test_it_saves_with_its_gap(table, tmp_path):
    X, y = table
    for time_limit in 0, None:
        model = OptimalTreeClassifier(time_limit=time_limit).fit(X, y)
        nearwood.save(model, tmp_path / "model")
        for copy in nearwood.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
            assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
            assert copy.optimality_gap_ == model.optimality_gap_
            assert copy.get_params() == model.get_params()
    assert b"town 3" in (tmp_path / "model").read_bytes()
    assert b"town 7" not in (tmp_path / "model").read_bytes()


def test_it_prints_exports_and_explains(table):
    X, y = table
    model = OptimalTreeClassifier().fit(X, y)
    for export in nearwood.export_text, nearwood.export_rules, nearwood.export_svg, nearwood.export_sql:
        assert "town 3" in str(export(model))
    assert "gini" in nearwood.export_graphviz(model)
    assert "size" in str(nearwood.explain(model, X[:1]))
    assert_allclose(nearwood.to_sklearn(model, encode=True).predict_proba(X), model.predict_proba(X))
    assert "chooses its tests together" in str(nearwood.explain_split(model, X, y))
    shapley = nearwood.shap_values(model, X[:5])
    assert_allclose(shapley.values.sum(axis=1) + shapley.base_values, model.predict_proba(X[:5]), atol=1e-12)
    namespace = {}
    exec(nearwood.export_python(model), namespace)
    assert [namespace["predict"](row) for row in X.to_dict("records")] == list(model.predict(X))


@pytest.mark.parametrize("n_levels", [5, 30])
def test_one_level_reads_as_against_the_rest(n_levels):
    X = {"town": [f"t{number % n_levels}" for number in range(300)]}
    model = OptimalTreeClassifier().fit(X, np.array(X["town"]) == "t3")
    assert nearwood.export_dict(model) == {"town": {("t3",): True, "not in {t3}": False}}
    for text in (
        nearwood.export_text(model),
        nearwood.export_rules(model),
        nearwood.explain(model, {"town": "t1"}),
    ):
        assert "not in {t3}" in str(text)


def test_the_nodes_describe_the_rows_that_reach_them(table, rng):
    X, y = table
    weight = rng.integers(3, size=len(y)) / 10
    model = OptimalTreeClassifier(class_weight={"odd": 2}).fit(X, y, weight)
    reaches, tree = model.decision_path(X).toarray().T, model.tree_
    weight = weight * np.where(y == "odd", 2, 1)
    odd = reaches @ (weight * (y == "odd")) / (reaches @ weight)
    assert_array_equal(tree.n_node_samples, reaches.astype(int) @ (weight > 0))
    assert_allclose(tree.weighted_n_node_samples, reaches @ weight)
    assert_allclose(tree.value[:, 0, 1], odd)
    assert_allclose(tree.impurity, 2 * odd * (1 - odd), atol=1e-15)


def test_cells_that_training_never_saw():
    by_number = OptimalTreeClassifier().fit([[1], [2], [3], [7]], [0, 0, 0, 1])
    assert by_number.predict([[5], [5.01], [np.nan]]).tolist() == [0, 1, 0]
    by_level = OptimalTreeClassifier().fit({"x": list("aaabc")}, [1, 1, 1, 0, 0])
    assert by_level.predict({"x": ["a", "d", None]}).tolist() == [1, 0, 0]


@pytest.mark.parametrize("cells", [[1.0, 2.0, 3.0], ["a", "b", "c"], ["a", "b", "a"]])
@pytest.mark.parametrize("time_limit", [0, None])
def test_missing_cells_can_go_on_their_own(cells, time_limit):
    X, y = {"x": [*cells, None, None]}, [0, 0, 0, 1, 1]
    model = OptimalTreeClassifier(time_limit=time_limit).fit(X, y)
    assert model.predict(X).tolist() == y
    assert model.get_n_leaves() == 2


@pytest.mark.parametrize("X", [[[1.0]] * 3, [[np.nan]] * 3, [[0.0]] * 3])
def test_a_table_without_any_test_gives_a_proven_leaf(X):
    model = OptimalTreeClassifier().fit(X, [0, 1, 1])
    assert (model.get_n_leaves(), model.optimality_gap_) == (1, 0)


def test_what_it_cannot_do_is_refused_with_the_way_out():
    X, y = np.eye(4), np.arange(4) % 2
    with pytest.raises(ValueError, match="max_depth"):
        OptimalTreeClassifier(None).fit(X, y)
    with pytest.raises(ValueError, match="one column, but y has 2"):
        OptimalTreeClassifier().fit(X, np.c_[y, y])
    with pytest.raises(ValueError, match="at most 100,000,000 cells.*DecisionTreeClassifier"):
        OptimalTreeClassifier().fit(sparse.eye_array(20_000, format="csr"), np.arange(20_000) % 2)
    with pytest.raises(AttributeError, match="higher ccp_alpha"):
        OptimalTreeClassifier().fit(X, y).prune(max_leaves=2)
