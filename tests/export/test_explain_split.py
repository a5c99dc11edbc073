import io

import numpy as np
import pandas as pd
import pytest
from export.models import case, table
from scipy import sparse
from sklearn.utils.class_weight import compute_sample_weight

import nearwood as nw

# The table of Quinlan's "Induction of Decision Trees" (1986).
WEATHER = pd.DataFrame(
    {
        "outlook": [{"s": "sunny", "o": "overcast", "r": "rainy"}[day] for day in "ssorrrossrsoor"],
        "temperature": [{"h": "hot", "m": "mild", "c": "cool"}[day] for day in "hhhmcccmcmmmhm"],
        "humidity": [{"h": "high", "n": "normal"}[day] for day in "hhhhnnnhnnnhnh"],
        "windy": [day == "t" for day in "ftfffttfffttft"],
    }
)
PLAY = [{"y": "yes", "n": "no"}[day] for day in "nnyyynynyyyyyn"]


def figures(found, name):
    return [getattr(candidate, name) for candidate in found.candidates]


def child(model, node, branch):
    return model.tree_.first_child[node] + branch


def test_the_weather_table():
    model = nw.ID3Classifier().fit(WEATHER, PLAY)
    root = nw.explain_split(model, WEATHER, PLAY)
    assert figures(root, "gain") == pytest.approx([0.247, 0.029, 0.152, 0.048], abs=5e-4)
    assert figures(root, "gain_ratio") == pytest.approx([0.156, 0.019, 0.152, 0.049], abs=5e-4)
    assert figures(root, "gini_index") == pytest.approx([0.343, 0.440, 0.367, 0.429], abs=5e-4)
    assert str(root).splitlines()[:4] == [
        "Node 0: 14 rows (no: 5, yes: 9); entropy 0.940, Gini 0.459",
        "  column        gain  gain ratio  Gini index  branches",
        "* outlook      0.247       0.156       0.343  = overcast (yes: 4)",
        "                                              = rainy (no: 2, yes: 3)",
    ]
    sunny = nw.explain_split(model, WEATHER, PLAY, child(model, 0, 2))
    assert figures(sunny, "gain") == pytest.approx([0, 0.571, 0.971, 0.020], abs=5e-4)
    assert sunny.winner.branches == (("= high", 3, {"no": 3}), ("= normal", 2, {"yes": 2}))
    overcast = nw.explain_split(model, WEATHER, PLAY, child(model, 0, 0))
    assert overcast.winner is None and str(overcast).endswith("This node is a leaf.")


def test_c45_with_a_missing_outlook():
    """The example in chapter 3 of Quinlan's book on C4.5 (1993)."""
    X = WEATHER.copy()
    X.loc[11, "outlook"] = None
    model = nw.C45Classifier(pruning=None).fit(X, PLAY)
    outlook = nw.explain_split(model, X, PLAY).candidates[0]
    assert (outlook.gain, outlook.gain_ratio) == pytest.approx((0.199, 0.110), abs=5e-4)
    assert outlook.branches[-1] == ("is missing", 1, {"yes": 1})


def test_the_watermelon_tables(shared):
    """The figures in chapter 4 of Zhou's Machine Learning (2016), which rounds along the way."""
    melons = pd.read_csv(shared / "data/small/watermelon_3.0.csv")
    X, y = melons.drop(columns="target"), melons["target"]
    root = nw.explain_split(nw.ID3Classifier().fit(X, y), X, y)
    expected = [0.109, 0.143, 0.141, 0.381, 0.289, 0.006, 0.262, 0.349]
    assert figures(root, "gain") == pytest.approx(expected, abs=1e-3)
    assert [each.branches[0].test for each in root.candidates[-2:]] == ["<= 0.3815", "<= 0.126"]
    assert root.winner.column == "纹理"

    X = X.iloc[:, :6]
    model = nw.ID3Classifier().fit(X, y)
    clear = child(model, 0, model.schema_.columns[3].categories.index("清晰"))
    found = nw.explain_split(model, X, y, clear)
    assert figures(found, "gain") == pytest.approx([0.043, 0.458, 0.331, 0, 0.458, 0.458], abs=1e-3)
    assert found.winner.column == "根蒂"


@pytest.mark.parametrize(
    "model",
    [
        nw.DecisionTreeClassifier(min_samples_leaf=0.05, class_weight="balanced"),
        nw.DecisionTreeClassifier(criterion="entropy", min_weight_fraction_leaf=0.06),
        nw.DecisionTreeRegressor(max_depth=3),
        nw.DecisionTreeRegressor(max_depth=3, criterion="absolute_error"),
        nw.ID3Classifier(max_depth=2),
        nw.C45Classifier(pruning=None, max_depth=4),
    ],
    ids=repr,
)
def test_the_winner_has_the_best_score_at_every_node(model, rng):
    X, signal = table()
    X = X.drop(columns="id")
    y = signal > np.median(signal) if hasattr(model, "predict_proba") else signal
    is_c45 = isinstance(model, nw.C45Classifier)
    weight = None if is_c45 else rng.integers(0, 4, len(y))
    tree = model.fit(X, y, weight).tree_
    for node in np.flatnonzero(tree.n_children):
        found = nw.explain_split(model, X, y, node, sample_weight=weight)
        winner = found.winner
        assert winner.column == X.columns[tree.feature[node]] and "grown with" not in str(found)
        assert sum(branch.weight for branch in winner.branches) == pytest.approx(tree.nodes.weight[node])
        rivals = [each for each in found.candidates if each.score]
        if is_c45:  # Only tests of a good gain compete. A threshold's cost lowers gain and ratio alike.
            gains = [each.score * each.gain / each.gain_ratio for each in rivals]
            rivals = [each for each, gain in zip(rivals, gains, strict=True) if gain >= np.mean(gains)]
        assert winner.score >= max(each.score for each in rivals) - 1e-6


def test_c45_counts_parts_of_rows_as_parts(rng):
    X = rng.normal(size=(300, 2))
    y = (X[:, 0] > 0) | (X[:, 1] + rng.normal(0, 0.3, 300) > 0.5)
    X[rng.random(300) < 0.4, 0] = np.nan
    model = nw.C45Classifier(max_depth=2).fit(X, y)
    node = child(model, 0, 0)
    assert model.tree_.feature[[0, node]].tolist() == [0, 1]
    weight = np.where(
        np.isnan(X[:, 0]), model.tree_.nodes.weight[node] / 300, X[:, 0] <= model.tree_.threshold[0]
    )
    below = np.cumsum(weight[np.argsort(X[:, 1])])[weight[np.argsort(X[:, 1])] > 0]
    smallest_side = 0.1 * weight.sum() / 2
    cost = np.log2(np.sum((below >= smallest_side) & (below <= weight.sum() - smallest_side))) / weight.sum()
    winner = nw.explain_split(model, X, y, node).winner
    assert winner.score == pytest.approx(winner.gain_ratio * (1 - cost / winner.gain))


def test_regression_gain_is_the_fall_in_variance(rng):
    X = rng.normal(size=(100, 3)) * (rng.random((100, 3)) < 0.6)
    y = np.c_[X[:, 1] + 1e6, X[:, 2]]
    model = nw.DecisionTreeRegressor(max_depth=1).fit(X, y)
    tree = model.tree_
    found = nw.explain_split(model, X, y)
    assert found.winner.gain == pytest.approx(
        tree.impurity[0] - tree.impurity[1:] @ tree.nodes.n_rows[1:] / 100
    )
    assert "score" not in str(found)
    assert str(nw.explain_split(model, sparse.csr_array(X), y)) == str(found)


@pytest.mark.parametrize("kind", ["cart", "id3", "c45"])
def test_odd_names_break_no_line(kind):
    model, _ = case(kind)
    X, _ = table()
    text = str(nw.explain_split(model, X, model.predict(X), 1))
    assert all(line.isprintable() for line in text.splitlines())


def test_a_saved_model_gives_the_same_table(tmp_path):
    X = pd.read_csv(io.StringIO("town,size\n" + "".join(f"t{n % 20},{n % 7}\n" for n in range(280))))
    y = (X["size"] > 3) | (X.town == "t3")
    model = nw.DecisionTreeClassifier(max_depth=1).fit(X, y)
    nw.save(model, tmp_path / "model")
    loaded = nw.load(tmp_path / "model")
    assert loaded.schema_.columns[0].redacted_kinds
    assert nw.explain_split(loaded, X, y).candidates == nw.explain_split(model, X, y).candidates


def test_a_tree_of_a_forest(rng):
    X = rng.normal(size=(60, 4))
    forest = nw.RandomForestRegressor(2, max_features=1, random_state=0).fit(X, X[:, 0])
    with pytest.raises(TypeError, match="estimators_samples_"):
        nw.explain_split(forest, X, X[:, 0])
    draws = np.bincount(forest.estimators_samples_[1], minlength=60)
    text = str(nw.explain_split(forest[1], X, X[:, 0], 1, sample_weight=draws))
    assert "at random" in text and "grown with" not in text


def test_an_optimal_tree_may_pass_over_the_greedy_test():
    X = np.array([[a, b, c] for a in (0, 1) for b in (0, 1) for c in (a ^ b, a ^ b, 1 - (a ^ b))], float)
    y = X[:, 0] != X[:, 1]
    found = nw.explain_split(nw.OptimalTreeClassifier(2).fit(X, y), X, y)
    assert found.winner.gain == pytest.approx(0) and found.candidates[2].gain > 0.08
    assert "chooses its tests together" in str(found)


def test_refusals_and_other_rows():
    model = nw.ID3Classifier().fit(WEATHER, PLAY)
    assert "grown with 14 rows" in str(nw.explain_split(model, WEATHER[:9], PLAY[:9]))
    with pytest.raises(ValueError, match="node"):
        nw.explain_split(model, WEATHER, PLAY, 99)
    with pytest.raises(ValueError, match="No row of X reaches node 1"):
        nw.explain_split(model, WEATHER[:2], PLAY[:2], 1)
    with pytest.raises(ValueError, match="Row 13 of y"):
        nw.explain_split(model, WEATHER, [*PLAY[:13], "maybe"])


def test_other_weights_or_targets_are_pointed_out():
    weight = np.arange(1.0, 15)
    classifier = nw.ID3Classifier().fit(WEATHER, PLAY, weight)
    assert "other weights" in str(nw.explain_split(classifier, WEATHER, PLAY))
    assert "other weights" in str(nw.explain_split(classifier, WEATHER, PLAY[::-1], sample_weight=weight))
    regressor = nw.DecisionTreeRegressor().fit(WEATHER, weight)
    assert "other weights or targets" in str(nw.explain_split(regressor, WEATHER, weight + 1))


@pytest.mark.parametrize(
    "model",
    [
        nw.DecisionTreeClassifier(max_depth=2, class_weight="balanced", smoothing=9),
        nw.C45Classifier(max_depth=2, pruning=None),
        nw.OptimalTreeClassifier(1),
        nw.DecisionTreeRegressor(max_depth=2, smoothing=9),
        nw.DecisionTreeRegressor(max_depth=2, criterion="absolute_error"),
    ],
)
@pytest.mark.parametrize("unit", [1.0, 1e-6])
def test_the_rows_of_fit_raise_no_doubt(model, unit, rng):
    X = np.where(rng.random((200, 2)) < 0.1, np.nan, rng.random((200, 2)))
    y = np.nan_to_num(X[:, 0] * 20).astype(int)
    weight = rng.uniform(1, 3, 200) * unit
    model.fit(X, y, weight)
    for node in range(model.tree_.node_count):
        assert "other figures" not in str(nw.explain_split(model, X, y, node, sample_weight=weight))


def test_a_tree_that_balanced_its_own_draws():
    forest = nw.RandomForestClassifier(1, class_weight="balanced_subsample", random_state=0)
    drawn = forest.fit(WEATHER, PLAY).estimators_samples_[0]
    counts = np.bincount(drawn, minlength=len(PLAY))
    assert "other weights" in str(nw.explain_split(forest[0], WEATHER, PLAY, sample_weight=counts))
    weight = counts * compute_sample_weight("balanced", PLAY, indices=drawn)
    assert "other weights" not in str(nw.explain_split(forest[0], WEATHER, PLAY, sample_weight=weight))


def test_branches_with_equal_means_gain_exactly_nothing():
    X = [[0, 0, 5], [0, 1, 5], [1, 0, 5], [1, 1, 5]] * 3
    y = [0.1, 0.7, 0.7, 0.1] * 3
    assert figures(nw.explain_split(nw.DecisionTreeRegressor().fit(X, y), X, y), "gain") == [0, 0, 0]


def test_c45_scores_the_same_with_weights_that_add_up_to_one():
    weight = np.full(len(PLAY), 1 / len(PLAY))
    plain = nw.explain_split(nw.C45Classifier().fit(WEATHER, PLAY), WEATHER, PLAY)
    model = nw.C45Classifier().fit(WEATHER, PLAY, weight)
    found = nw.explain_split(model, WEATHER, PLAY, sample_weight=weight)
    assert figures(found, "score") == pytest.approx(figures(plain, "score"))
