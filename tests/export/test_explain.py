import numpy as np
import pandas as pd
import pytest
from export.models import KINDS, case
from scipy import sparse

import nearwood as nw


@pytest.mark.parametrize("kind", KINDS)
def test_steps_are_the_decision_path(kind):
    model, X = case(kind)
    X = X.sample(3 if kind == "deep" else 40, random_state=0)
    for (_, row), path, predicted in zip(X.iterrows(), model.decision_path(X), model.predict(X), strict=True):
        found = nw.explain(model, row, n_reasons=0)
        assert sorted([0, *(step.node for step in found.steps)]) == path.indices.tolist()
        assert np.array_equal(found.prediction, predicted)
        assert len(str(found).splitlines()) == len(found.steps) + 1
        leaves = [step for step in found.steps if not model.tree_.n_children[step.node]]
        assert sum(step.part for step in leaves) == pytest.approx(0 if kind == "one_leaf" else 1)


def test_any_form_of_one_row():
    X = np.array([[1.0, 5], [2, 5]])
    model = nw.DecisionTreeClassifier().fit(X, ["a", "b"])
    rows = [X[1], X[1:], [2, 5], [[2, 5]], {0: 2, 1: 5}, pd.Series(X[1]), sparse.csr_array(X[1:])]
    expected = "x[0] > 1.5; it is 2 (1 row; b: 100%)\nAverage probability of b: 50%\n"
    expected += "  +50 points: x[0] = 2\nPrediction: b (b: 100%)"
    assert {str(nw.explain(model, row)) for row in rows} == {expected}
    with pytest.raises(ValueError, match="one row, not 2"):
        nw.explain(model, X)
    with pytest.raises(ValueError, match="3 cells"):
        nw.explain(model, [1, 2, 3])


@pytest.mark.parametrize("kind", KINDS)
def test_reasons_are_the_largest_shapley_values_of_the_prediction(kind):
    model, X = case(kind)
    X = X.sample(3, random_state=0)
    for (_, row), values in zip(X.iterrows(), nw.shap_values(model, X).values, strict=True):
        found = nw.explain(model, row, n_reasons=2)
        assert all(line.isprintable() for line in str(found).splitlines())
        values = values.reshape(len(row), -1)
        expected = []
        for output, answer in enumerate(np.atleast_1d(np.array(found.prediction, object))):
            slot = output
            if model._classes:
                slot = sum(map(len, model._classes[:output])) + list(model._classes[output]).index(answer)
            ranked = sorted(zip(X, values[:, slot], strict=True), key=lambda pair: -abs(pair[1]))
            expected += [(name, effect, output) for name, effect in ranked[:2] if effect]
        assert [(reason.column, reason.effect, reason.output) for reason in found.reasons] == expected


def test_reasons_add_up_in_print():
    X = pd.DataFrame({"town": ["Ayr", "Bath"] * 4, "big": [True, True, False, False] * 2, "age": [1, 2] * 4})
    X["age"] = [None] * 4 + [30] * 4
    model = nw.DecisionTreeRegressor().fit(X, 100 * (X.town == "Ayr") + 10 * X.big + X.age.isna())
    assert str(nw.explain(model, X.iloc[0], n_reasons=2)).splitlines()[-5:] == [
        "Average prediction: 55.5",
        "  +50: town = Ayr",
        "  +5: big = True",
        "  +0.5: 1 other column",
        "Prediction: 111",
    ]
    assert "  +0.5: age is missing" in str(nw.explain(model, X.iloc[0]))
    with pytest.raises(ValueError, match="n_reasons"):
        nw.explain(model, X.iloc[0], n_reasons=-1)


def test_a_forest_shows_its_agreement_and_reasons(rng):
    X = pd.DataFrame({"a": rng.random(80), "b": rng.choice(["x", "y"], 80)})
    y = np.where(X.a + rng.normal(0, 0.3, 80) > 0.5, "high", "low")
    forest = nw.RandomForestClassifier(7, random_state=0).fit(X, y)
    found = nw.explain(forest, X.iloc[3])
    n_agreeing = sum(tree.predict(X[3:4])[0] == found.prediction for tree in forest)
    assert str(found).startswith(f"Trees that predict {found.prediction}: {n_agreeing} of 7\nAverage prob")
    base = nw.shap_values(forest, X[:1]).base_values[0, list(forest.classes_).index(found.prediction)]
    assert base + sum(reason.effect for reason in found.reasons) == pytest.approx(
        found.shares[found.prediction]
    )
    assert "weighted" not in str(found)
    assert "weighted" in str(nw.explain(forest.fit(X, y, X.a), X.iloc[3]))

    forest = nw.ExtraTreesRegressor(3, max_depth=1, random_state=0).fit(X, X.a)
    answers = [tree.predict(X[:1])[0] for tree in forest]
    first = str(nw.explain(forest, X.iloc[0])).splitlines()[0].split()
    assert [float(first[-3]), float(first[-1])] == pytest.approx([min(answers), max(answers)], abs=1e-4)


def test_the_printed_comparison_is_true():
    model = nw.DecisionTreeClassifier().fit([[1.0000001], [1.0000003]], [0, 1])
    assert nw.explain(model, [1.00000015]).steps[0].test == "<= 1.0000002"


def test_neighbours_distances_and_votes():
    X = [[0.0], [1], [4], [9]]
    model = nw.KNeighborsClassifier(3, weights="distance").fit(X, list("abbc"), sample_weight=[4, 1, 1, 1])
    found = nw.explain(model, [2])
    assert [step[:3] for step in found.steps] == [(1, 1, "b"), (0, 2, "a"), (2, 2, "b")]
    assert [step.vote for step in found.steps] == pytest.approx([1 / 3.5, 2 / 3.5, 0.5 / 3.5])
    assert (found.prediction, found.shares["a"]) == ("a", pytest.approx(2 / 3.5))
    assert str(found).startswith("row 1 at distance 1: b (28.6% of the vote)\n")


def test_other_neighbour_models():
    X, y = [[0.0], [1], [4]], [1.0, 3, 8]
    assert nw.explain(nw.KNeighborsRegressor(2).fit(X, y), [0]).prediction == 2
    assert [step.row for step in nw.explain(nw.NearestNeighbors(n_neighbors=2).fit(X), [3]).steps] == [2, 1]
    within = nw.RadiusNeighborsClassifier(1, outlier_label=0).fit(X, y)
    assert [step.vote for step in nw.explain(within, [0]).steps] == [0.5, 0.5]
    with pytest.warns(UserWarning):
        assert str(nw.explain(nw.RadiusNeighborsRegressor(1).fit(X, y), [99])).startswith("No training row")


def test_rounding_is_no_reason():
    X = np.indices((3, 3, 3, 3)).reshape(4, -1).T
    model = nw.DecisionTreeRegressor().fit(X, X.sum(axis=1) * 0.1)
    found = nw.explain(model, [1, 1, 2, 1])  # All but one cell are at their column's mean.
    assert [reason.column for reason in found.reasons] == [2]
    assert "other column" not in str(found)


def test_a_step_says_which_cell_counts_as_missing():
    X = pd.DataFrame({"old": [0, 0, 0, 1, 1, 1, 1], "deck": list("AABCCAB")})
    model = nw.DecisionTreeRegressor().fit(X, [0, 0, 1, 9, 9, 9, 9])
    for deck in "C", "Z":  # The node never saw the first, nor the model the second.
        assert f"it is {deck}, which counts as missing here" in str(nw.explain(model, [0, deck]))
    assert "it is missing (" in str(nw.explain(model, [0, None]))
    assert "missing" not in str(nw.explain(model, [0, "A"]))


def test_a_new_category_of_a_sparse_row_is_named():
    model = nw.DecisionTreeClassifier(categorical_features=[0]).fit([[0], [0], [5]], [0, 0, 1])
    row = sparse.csr_array([[9.0]])
    assert nw.explain(model, row).reasons[0].value == nw.shap_values(model, row).data[0, 0] == 9
