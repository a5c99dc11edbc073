import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from naive.shapley import shapley_values
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import nearwood as nw
from nearwood._tree.shapley import explainer, prepared_tree
from nearwood._tree.tree import Tree


def mixed_table(rng, n_rows):
    """Numbers, text and booleans, with missing cells; and a number that depends on them."""
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "colour": rng.choice(["red", "green", "blue", "grey", "pink"], n_rows).astype(object),
            "count": rng.integers(0, 30, n_rows).astype(float),
            "shape": rng.choice(["round", "flat", "long"], n_rows).astype(object),
            "is_new": rng.random(n_rows) < 0.4,
        }
    )
    signal = np.sin(3 * X["size"]) + X.colour.isin(["red", "grey"]) * X["count"] / 12 - X.is_new
    signal = (signal + (X["shape"] == "flat") + rng.normal(0, 0.3, n_rows)).to_numpy()
    for name in "size", "colour", "count":
        X.loc[rng.random(n_rows) < 0.15, name] = None
    return X, signal


def classes(signal, count):
    return np.searchsorted(np.quantile(signal, np.linspace(0, 1, count + 1)[1:-1]), signal)


def answers(model, X):
    if not hasattr(model, "predict_proba"):
        return model.predict(X)
    shares = model.predict_proba(X)
    return np.hstack(shares) if isinstance(shares, list) else shares


def assert_adds_up(model, X, result):
    np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), answers(model, X), atol=1e-11)


MODELS = {
    "two classes": (nw.DecisionTreeClassifier(), lambda s: classes(s, 2)),
    "five classes": (nw.DecisionTreeClassifier(class_weight={0: 3.5}), lambda s: classes(s, 5)),
    "more classes than one walk takes": (nw.DecisionTreeClassifier(), lambda s: classes(s, 70)),
    "outputs of classes": (nw.DecisionTreeClassifier(), lambda s: np.c_[classes(s, 3), classes(s**2, 2)]),
    "numbers": (nw.DecisionTreeRegressor(), lambda s: s),
    "outputs of numbers": (nw.DecisionTreeRegressor(max_depth=6), lambda s: np.c_[s, s**2]),
    "medians": (nw.DecisionTreeRegressor(criterion="absolute_error", min_samples_leaf=5), lambda s: s),
    "pruned": (nw.DecisionTreeRegressor(pruning="reduced_error", random_state=0), lambda s: s),
    "smoothed": (nw.C45Classifier(smoothing=15), lambda s: classes(s, 3)),
    "id3": (nw.ID3Classifier(), lambda s: classes(s, 3)),
    "c45": (nw.C45Classifier(), lambda s: classes(s, 3)),
    "c45 unpruned": (nw.C45Classifier(pruning=None, min_cases=1), lambda s: classes(s, 2)),
    "one leaf": (nw.DecisionTreeRegressor(), np.ones_like),
    "one class": (nw.DecisionTreeClassifier(), np.ones_like),
}


@pytest.mark.parametrize("name", MODELS)
def test_equals_the_sum_over_all_subsets(name, rng):
    model, target = MODELS[name]
    X, signal = mixed_table(rng, 160)
    model.fit(X, target(signal), sample_weight=rng.integers(1, 4, len(X)))
    rows = mixed_table(rng, 12)[0]
    rows.loc[0, "colour"] = "never seen"
    rows.loc[1, ["size", "colour", "count", "shape"]] = None
    result = nw.shap_values(model, rows)

    tree = model.tree_
    exists = np.arange(tree.max_n_classes) < tree.n_classes[:, None]
    expected = [shapley_values(tree.nodes, tree.value, row) for row in model.schema_.read(rows).dense()]
    np.testing.assert_allclose(result.values.reshape(12, 5, -1), np.array(expected)[:, :, exists], atol=1e-12)
    assert_adds_up(model, rows, result)


@pytest.mark.parametrize(
    "forest, target",
    [
        (nw.RandomForestClassifier(4, random_state=0), lambda s: classes(s, 2)),
        (nw.RandomForestClassifier(4, random_state=0, min_samples_leaf=3), lambda s: classes(s, 20)),
        (nw.ExtraTreesRegressor(3, random_state=0), lambda s: np.c_[s, s**2]),
    ],
)
def test_a_forest_gets_the_mean_of_its_trees_sums_over_all_subsets(forest, target, rng):
    X, signal = mixed_table(rng, 100)
    forest.fit(X, target(signal))
    rows = mixed_table(rng, 9)[0]
    cells = forest.schema_.read(rows).dense()
    for _ in range(2):
        result = nw.shap_values(forest, rows)
        trees = [member.tree_ for member in forest.estimators_]
        expected = [[shapley_values(tree.nodes, tree.value, row) for row in cells] for tree in trees]
        np.testing.assert_allclose(result.values, np.mean(expected, axis=0).reshape(9, 5, -1), atol=1e-12)
        assert_adds_up(forest, rows, result)
        forest.estimators_.pop()  # What is kept from the first call must not outlast this.


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_equals_shap(n_classes, rng):
    shap = pytest.importorskip("shap")
    X = rng.normal(size=(2000, 16)).astype(np.float32)
    signal = X[:, :8].sum(axis=1) + X[:, 8] * X[:, 9] + rng.normal(size=len(X))
    if n_classes:
        model = nw.DecisionTreeClassifier().fit(X, classes(signal, n_classes))
    else:
        model = nw.DecisionTreeRegressor().fit(X, signal)
    theirs = shap.TreeExplainer(nw.to_sklearn(model))(X[:40])
    ours = shap.Explanation(**nw.shap_values(model, X[:40])._asdict())
    assert (ours.shape, ours.base_values.shape) == (theirs.shape, theirs.base_values.shape)
    np.testing.assert_allclose(ours.values, theirs.values, rtol=0, atol=1e-9)
    np.testing.assert_allclose(ours.base_values, theirs.base_values, rtol=0, atol=1e-9)


def test_adds_up_on_a_tree_1000_deep_in_one_column():
    X, y = np.arange(1001.0)[:, None], np.arange(1001) % 2
    model = nw.DecisionTreeClassifier().fit(X, y)
    assert model.get_depth() == 1000
    assert_adds_up(model, X, nw.shap_values(model, X))


def test_a_tree_1000_deep_in_1000_columns_needs_few_points(rng, monkeypatch):
    model = nw.DecisionTreeRegressor().fit(
        np.eye(1001), 1.01 ** np.arange(1001) * (-1) ** np.arange(1001) / 2e4
    )
    assert model.get_depth() == 1000
    X = np.vstack([np.eye(1001)[::250], np.zeros(1001), np.ones(1001), rng.random(1001) < 0.02])
    result = nw.shap_values(model, X)
    assert_adds_up(model, X, result)
    monkeypatch.setattr(prepared_tree, "_points_needed", lambda n_columns: n_columns // 2 + 1)
    with_all_points = nw.shap_values(pickle.loads(pickle.dumps(model)), X)
    np.testing.assert_allclose(result.values, with_all_points.values, rtol=0, atol=1e-11)


def test_weights_of_any_size(rng):
    X = rng.normal(size=(200, 4))
    model = nw.DecisionTreeRegressor().fit(X, X[:, 0] * X[:, 1], 10.0 ** rng.uniform(170, 200, 200))
    result = nw.shap_values(model, X[:5])
    expected = [shapley_values(model.tree_.nodes, model.tree_.value, row)[:, 0, 0] for row in X[:5]]
    np.testing.assert_allclose(result.values, expected, atol=1e-12)


def test_threads_batches_and_layouts_change_no_bit(rng, monkeypatch):
    X = rng.normal(size=(301, 9)).astype(np.float32) * (rng.random((301, 9)) < 0.5)
    model = nw.DecisionTreeClassifier().fit(X, rng.integers(0, 4, len(X)))
    whole = nw.shap_values(model, X, n_jobs=1).values
    for form in np.asfortranarray(X, np.float64), sparse.csr_array(X), sparse.csc_array(X), X.tolist():
        np.testing.assert_array_equal(nw.shap_values(model, form).values, whole)
    np.testing.assert_array_equal(nw.shap_values(model, X[77:78]).values, whole[77:78])
    monkeypatch.setattr(explainer, "_MIN_STEPS_PER_THREAD", 1)
    monkeypatch.setattr(explainer, "_MAX_SCRATCH_FLOATS", 1)
    np.testing.assert_array_equal(
        nw.shap_values(pickle.loads(pickle.dumps(model)), X, n_jobs=5).values, whole
    )


def test_memory_beyond_the_result_does_not_grow_with_the_rows(rng):
    X = rng.normal(size=(80_000, 60))
    model = nw.DecisionTreeRegressor(max_depth=3).fit(X[:500], X[:500, 0])
    nw.shap_values(model, X[:1])
    extra = []
    for n_rows in 20_000, 80_000:
        tracemalloc.start()
        result = nw.shap_values(model, X[:n_rows], n_jobs=1)
        extra.append(tracemalloc.get_traced_memory()[1] - result.values.nbytes - result.base_values.nbytes)
        tracemalloc.stop()
    assert max(extra) < 20e6 < X.nbytes


def test_a_forest_stays_compact(rng):
    X = rng.normal(size=(100, 3))
    forest = nw.RandomForestClassifier(3).fit(X, X[:, 0] > 0)
    for member in forest:
        member.tree_ = Tree(member.tree_.compact_nodes, 3, [2])
    nw.explain(forest, X[0])
    assert not any("nodes" in vars(member.tree_) for member in forest)


def test_data_holds_the_cells_as_given():
    X = pd.DataFrame(
        {
            "town": ["Ayr", "Bath", "Ayr", "Bath"],
            "day": pd.to_datetime(["2024-01-01", "2024-02-01", "2024-03-01", None]),
            "size": [1.5, 2.5, 3.5, 4.5],
        }
    )
    model = nw.DecisionTreeRegressor().fit(X, [1, 2, 3, 5])
    rows = X.assign(town=["Ayr", "Cork", None, "Bath"])
    expected = [
        ["Ayr", "2024-01-01", 1.5],
        ["Cork", "2024-02-01", 2.5],
        ["(missing)", "2024-03-01", 3.5],
        ["Bath", "(missing)", 4.5],
    ]
    result = nw.shap_values(model, rows)
    assert (result.data.tolist(), result.feature_names) == (expected, ["town", "day", "size"])
    shuffled = rows[["size", "day", "town"]]
    assert nw.shap_values(model, shuffled.to_dict("records")).data.tolist() == expected
    for row in shuffled.iloc[1], shuffled.iloc[1].to_dict(), [shuffled.iloc[1]]:
        assert nw.shap_values(model, row).data.tolist() == expected[1:2]


def test_shap_draws_a_table_of_text_dates_and_missing_cells(rng):
    shap = pytest.importorskip("shap")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    X, signal = mixed_table(rng, 60)
    X["is_new"] = X["is_new"].astype("boolean").mask(X["size"].isna())
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(X["count"], "D")
    model = nw.DecisionTreeRegressor().fit(X, signal)
    explanation = shap.Explanation(**nw.shap_values(model, X)._asdict())
    shap.plots.beeswarm(explanation, show=False)
    for name in "colour", "is_new", "day":
        shap.plots.scatter(explanation[:, name], color=explanation, show=False)
    pyplot.figure()
    axes = shap.plots.waterfall(explanation[int(X["colour"].isna().argmax())], show=False)
    labels = [label.get_text() for each in axes.figure.axes for label in each.get_yticklabels()]
    pyplot.close("all")
    assert "(missing) = colour" in labels


def test_progress_and_refusals(rng, capsys):
    X = rng.normal(size=(20, 2))
    model = nw.DecisionTreeRegressor().fit(X, X[:, 0])
    assert nw.shap_values(model, X, verbose=True).feature_names == ["x0", "x1"]
    assert "Explaining: 100%" in capsys.readouterr().err
    with pytest.raises(ValueError, match="expecting 2 features"):
        nw.shap_values(model, X[:, :1])
    with pytest.raises(NotFittedError):
        nw.shap_values(nw.DecisionTreeRegressor(), X)
    with pytest.raises(TypeError, match=r"pipeline\[-1\]"):
        nw.shap_values(make_pipeline(model), X)
