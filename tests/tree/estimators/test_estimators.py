"""The estimators' interface: scikit-learn's checks, meta-estimators, parameters and state."""

import copy
import inspect
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as theirs
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearwood import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier

CLASSIFIERS = [DecisionTreeClassifier, ID3Classifier, C45Classifier]
EVERY_TREE = [*CLASSIFIERS, DecisionTreeRegressor]


@parametrize_with_checks([kind() for kind in EVERY_TREE])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture
def table(rng):
    X = pd.DataFrame(
        {"size": rng.normal(size=200), "colour": rng.choice(["red", "green", "blue", None], 200)}
    )
    X.loc[::9, "size"] = np.nan
    return X, ((X["size"] > 0) ^ (X["colour"] == "red") ^ (rng.random(200) < 0.1)).astype(int)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_parameters_and_their_defaults_are_scikit_learns(kind):
    expected = getattr(theirs, kind.__name__)().get_params() | {"categorical_features": "auto"}
    assert expected.items() <= kind().get_params().items()


def test_the_tree_has_scikit_learns_attributes(rng):
    X, y = rng.normal(size=(300, 3)).astype(np.float32), rng.normal(size=300)
    ours, reference = (
        kind(max_depth=3, min_samples_leaf=20).fit(X, y)
        for kind in (DecisionTreeRegressor, theirs.DecisionTreeRegressor)
    )

    def preorder(tree, node=0):
        below = [tree.children_left[node], tree.children_right[node]] if tree.feature[node] >= 0 else []
        return [node, *(at for child in below for at in preorder(tree, child))]

    order = preorder(ours.tree_)
    for name in ("feature", "threshold", "impurity", "value", "n_node_samples", "weighted_n_node_samples"):
        assert_allclose(getattr(ours.tree_, name)[order], getattr(reference.tree_, name), rtol=1e-6)
        assert getattr(ours.tree_, name).dtype == getattr(reference.tree_, name).dtype
    for name in (
        "node_count",
        "n_leaves",
        "max_depth",
        "n_features",
        "n_outputs",
        "n_classes",
        "max_n_classes",
    ):
        assert getattr(ours.tree_, name) == getattr(reference.tree_, name)
    assert_allclose(ours.feature_importances_, reference.feature_importances_)
    assert_allclose(ours.tree_.predict(X), reference.tree_.predict(X))
    assert_array_equal(ours.decision_path(X).toarray()[:, order], reference.decision_path(X).toarray())
    assert_array_equal(ours.apply(X), np.take(order, reference.apply(X)))
    with pytest.raises(ValueError, match="read-only"):
        ours.tree_.value[0] = 0


def test_a_multiway_tree_has_no_left_children():
    with pytest.raises(AttributeError, match="first_child"):
        _ = ID3Classifier().fit([[0], [1], [2]], [0, 1, 2]).tree_.children_left


def test_outputs_with_labels_of_different_types():
    y = pd.DataFrame({"word": ["a", "bb", "a"], "number": [1, 2, 3]})
    model = DecisionTreeClassifier().fit([[0], [1], [2]], y)
    assert model.predict([[1], [2]]).tolist() == [["bb", 2], ["a", 3]]
    assert [shares.tolist() for shares in model.predict_proba([[1]])] == [[[0, 1]], [[0, 1, 0]]]
    assert model.n_classes_.tolist() == [2, 3]


@pytest.mark.parametrize("kind", EVERY_TREE)
def test_one_row_answers_as_it_does_in_a_batch(kind, table):
    X, y = table
    model = kind().fit(X, y)
    for name in {"predict", "apply", "predict_proba"} & set(dir(model)):
        method = getattr(model, name)
        batch = method(X)
        for index in range(20):
            for row in (X.iloc[[index]], {"extra": 1, **X.iloc[index]}):
                answer = method(row)
                assert_array_equal(answer, batch[index : index + 1], strict=True)
                answer[:] = 7  # It is the caller's own.


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8, bool, ">f8"])
def test_one_row_of_any_type(dtype):
    model, rows = (
        DecisionTreeClassifier().fit([[0, 0], [0, 1]], ["no", "yes"]),
        np.array([[0, 0], [0, 1]], dtype),
    )
    assert [model.predict(row)[0] for row in (rows[:1], np.asfortranarray(rows)[1:])] == ["no", "yes"]


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_inside_meta_estimators(kind):
    X, y = load_iris(return_X_y=True)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), kind()), {f"{kind.__name__.lower()}__max_depth": [1, 3]}, cv=3
    )
    assert list(search.fit(X, y).best_params_.values()) == [3]
    assert BaggingClassifier(kind(), 5, random_state=0).fit(X, y).score(X, y) > 0.95
    assert AdaBoostClassifier(kind(max_depth=1), n_estimators=10, random_state=0).fit(X, y).score(X, y) > 0.9
    importance = permutation_importance(kind().fit(X, y), X, y, n_repeats=2, random_state=0)
    assert importance.importances_mean.argmax() in (2, 3)


@pytest.mark.parametrize("kind", EVERY_TREE)
def test_every_parameter_is_checked(kind):
    for name in inspect.signature(kind).parameters:
        for wrong in ("nonsense", -1.5, np.nan, object()):
            with pytest.raises(ValueError, match=f"'{name}' parameter of {kind.__name__}"):
                kind(**{name: wrong}).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(
    "parameters, complaint",
    [
        ({"min_samples_split": 1}, "at least 2"),
        ({"min_samples_leaf": 1.0}, r"\(0, 1\)"),
        ({"max_depth": 2.0}, "an int"),
        ({"n_jobs": 0}, "other than 0"),
        ({"monotonic_cst": [1]}, "has 2 features"),
        ({"monotonic_cst": [2, 0]}, "-1, 0 or 1"),
        ({"monotonic_cst": [0, 1]}, "Categorical"),
    ],
)
def test_parameters_just_out_of_range(parameters, complaint, table):
    with pytest.raises(ValueError, match=complaint):
        DecisionTreeClassifier(**parameters).fit(*table)


def test_huge_limits_and_numpy_numbers_are_fine():
    X, y = load_iris(return_X_y=True)
    loose = DecisionTreeClassifier(max_depth=10**30, max_leaf_nodes=10**30, max_features=np.int8(99))
    assert loose.fit(X, y).score(X, y) == 1
    assert DecisionTreeClassifier(min_samples_leaf=10**30).fit(X, y).get_n_leaves() == 1


@pytest.mark.parametrize("kind", EVERY_TREE)
def test_a_failed_fit_changes_nothing(kind, table):
    X, y = table
    model = kind(pruning="post")
    for _ in range(2):
        before = dict(vars(model))
        with pytest.raises(ValueError, match="feature"):
            model.fit(X[["size"]], y, X_val=X, y_val=y)
        assert vars(model).keys() == before.keys()
        assert all(vars(model)[name] is value for name, value in before.items())
        model.fit(X, y)
    for use in (lambda m: m.predict(X), lambda m: m.prune(max_leaves=2), lambda m: m.feature_importances_):
        with pytest.raises(NotFittedError):
            use(kind())


@pytest.mark.parametrize("model", [DecisionTreeRegressor(criterion="absolute_error"), C45Classifier()])
def test_what_fresh_memory_holds_changes_nothing(model, table, monkeypatch):
    def dirty(*shape, empty=np.empty, **options):
        array = empty(*shape, **options)
        if array.size and not array.dtype.hasobject:
            array.ravel("K").view(np.uint8)[:] = 0xFE
        return array

    X, y = table
    expected = clone(model).fit(X, y).apply(X)
    monkeypatch.setattr(np, "empty", dirty)
    assert_array_equal(clone(model).fit(X, y).apply(X), expected)


def test_verbose_reports_progress(table, capsys):
    DecisionTreeClassifier().fit(*table)
    assert capsys.readouterr().err == ""
    DecisionTreeClassifier(verbose=True).fit(*table)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("kind", EVERY_TREE)
def test_copies_predict_alike(kind, table, tmp_path):
    X, y = table
    model = kind(pruning="cross_validated", random_state=0).fit(X, y)
    expected, rebuilt = model.predict(X), clone(model)
    rebuilt._set_state(model._get_state())
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), mapped, rebuilt):
        assert vars(twin).keys() == vars(model).keys()
        assert_array_equal(twin.predict(X), expected)
        assert twin.prune(X, y).get_n_leaves() == model.prune(X, y).get_n_leaves()


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, C45Classifier])
def test_a_damaged_state_is_refused_or_still_a_tree(kind, table, rng):
    X, y = table
    state, refused = kind().fit(X, y)._get_state(), 0
    names = [name for name, array in state["nodes"].items() if isinstance(array, np.ndarray) and array.size]
    for _ in range(600):
        name = rng.choice(names)
        array = state["nodes"][name].copy()
        wrong = [-2, -1, 0, 1, 2, 5, 2**31 - 1, *[np.nan, np.inf] * (array.dtype.kind == "f")]
        array.flat[rng.integers(array.size)] = rng.choice(wrong).astype(array.dtype)  # Narrow types wrap.
        array = [array, array, array, array[1:], array[None], array.astype(np.float32), None][rng.integers(7)]
        model = kind()
        try:
            model._set_state(state | {"nodes": state["nodes"] | {name: array}})
        except ValueError:
            refused += 1
            assert not hasattr(model, "tree_")
        else:
            nodes = model.tree_.nodes
            assert (nodes.n_children[model.apply(X)] == 0).all()
            assert nodes.feature.max() < 2 and nodes.first_child.max() < model.tree_.node_count
    assert 400 < refused < 600
    for damaged in (
        None,
        {},
        state | {"classes": []},
        state | {"classes": [np.arange(1)]},  # Its leaves name a second class.
        state | {"nodes": 1},
    ):
        with pytest.raises(ValueError):
            kind()._set_state(damaged)
