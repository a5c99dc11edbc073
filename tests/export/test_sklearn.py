import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.datasets
import sklearn.tree
from export.models import case, every_kind, whole_rows
from numpy.testing import assert_allclose, assert_array_equal

import nearwood as nw


@pytest.mark.filterwarnings("ignore:invalid value encountered in reduce")  # scikit-learn sums the cells.
@every_kind
def test_to_sklearn(kind):
    model, X = case(kind)
    if "id" not in X:  # Without the encoder, only what float32 can hold
        X = X.astype({name: np.float32 for name in {"size", "x"} & set(X)})
    converted = nw.to_sklearn(model, encode="id" in X, missing="heaviest" if kind == "c45" else "exact")
    converted = pickle.loads(pickle.dumps(converted))
    tree, cells = (converted[-1], converted[:-1].transform(X)) if "id" in X else (converted, X)
    assert type(tree) in (sklearn.tree.DecisionTreeClassifier, sklearn.tree.DecisionTreeRegressor)
    assert_array_equal(tree.apply(cells), model.apply(X))
    assert tree.get_n_leaves() == model.get_n_leaves()
    assert tree.get_depth() == tree.decision_path(cells).sum(axis=1).max() - 1 or kind in ("id3", "c45")
    X = whole_rows(model, X) if kind == "c45" else X
    assert_array_equal(converted.predict(X), model.predict(X))
    if kind not in ("regressor", "two_numbers", "two_labels"):
        assert_allclose(
            converted.predict_proba(X), model.predict_proba(X), rtol=0, atol=1e-6 * (kind == "c45")
        )


def stump(x, estimator=nw.DecisionTreeClassifier):
    X = np.array(x)[:, None]
    return estimator().fit(X, np.arange(len(X)) >= len(X) // 2), X


@pytest.mark.parametrize(
    "x",
    [
        1.7e9 + np.arange(2001),
        2**24 + np.arange(2, 102),
        1 + np.arange(100) * 1e-9,
        37.771 + np.arange(100) * 1e-6,
        np.arange(1, 101) * 1e-300,
    ],
)
@pytest.mark.parametrize("estimator", [nw.DecisionTreeClassifier, nw.C45Classifier])
def test_to_sklearn_refuses_what_float32_would_merge(x, estimator):
    model, X = stump(x, estimator)
    with pytest.raises(ValueError, match="float32.*encode=True"):
        nw.to_sklearn(model, missing="heaviest")
    assert_array_equal(nw.to_sklearn(model, encode=True, missing="heaviest").predict(X), model.predict(X))


def test_to_sklearn_refuses_two_thresholds_with_no_float32_between_them(rng):
    X = np.pi + rng.random((200, 1)) * 1e-9
    model = nw.DecisionTreeClassifier().fit(X, rng.integers(2, size=200))
    with pytest.raises(ValueError, match="too coarse"):
        nw.to_sklearn(model)
    assert_array_equal(nw.to_sklearn(model, encode=True).predict(X), model.predict(X))


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        nw.DecisionTreeClassifier(),
        nw.DecisionTreeClassifier(pruning="reduced_error", random_state=0),
        nw.DecisionTreeRegressor(splitter="random", random_state=0),
        nw.C45Classifier(min_cases=1),
    ],
    ids=repr,
)
def test_to_sklearn_refuses_exactly_when_a_training_row_would_change_its_leaf(model, container, rng):
    outcomes = set()
    for _ in range(60):
        # Values on a grid of quarter steps of float32, so that some lie halfway between two.
        centre = np.float32(rng.choice([1, -2, np.pi, 1.7e9]))
        steps = rng.integers(-40, 40, (16, 2)) * rng.choice([1, 3, 37])
        X = float(centre) + steps * float(np.spacing(centre)) / 4
        X[0, 0] = rng.choice([np.nan, X[0, 0]])
        model.fit(container(X), steps.sum(axis=1) + rng.normal(size=16) * 20 > 0)
        converted = nw.to_sklearn(model, missing="heaviest", X=np.zeros((1, 2)))
        is_right = np.array_equal(converted.apply(X), model.apply(X))
        outcomes.add(is_right)
        if is_right:
            nw.to_sklearn(model, missing="heaviest")
        else:
            with pytest.raises(ValueError, match="too coarse"):
                nw.to_sklearn(model, missing="heaviest")
    assert outcomes == {True, False}


def test_to_sklearn_remembers_the_training_rows(tmp_path):
    merged = stump([np.pi, np.pi + 1e-11])[0]
    wine = sklearn.datasets.load_wine()
    plain = nw.DecisionTreeClassifier().fit(wine.data, wine.target)
    nw.save(merged, tmp_path / "merged")
    nw.save(plain, tmp_path / "plain")
    with pytest.raises(ValueError, match="too coarse"):
        nw.to_sklearn(nw.load(tmp_path / "merged"))
    pruned = nw.load(tmp_path / "plain").prune(max_leaves=5)
    assert_array_equal(nw.to_sklearn(pruned).apply(wine.data), pruned.apply(wine.data))


def test_to_sklearn_asks_for_rows_if_fit_left_no_record():
    model, X = stump([1.0, 2.0])
    model._set_fitted(model._fitted()._replace(survives_float32=None))
    with pytest.raises(ValueError, match="no record.*pass X="):
        nw.to_sklearn(model)
    assert_array_equal(nw.to_sklearn(model, X=X).predict(X), model.predict(X))


def test_to_sklearn_judges_by_the_rows_that_it_is_given():
    model, X = stump(1.7e9 + 1 + 86_400 * np.arange(10))
    assert_array_equal(nw.to_sklearn(model, X=X).predict(X), model.predict(X))
    model, X = stump(1.7e9 + np.arange(2001))
    with pytest.raises(ValueError, match=r"sends \d+ rows of X to another leaf"):
        nw.to_sklearn(model, X=X)


@pytest.mark.parametrize("estimator", [nw.DecisionTreeClassifier, nw.C45Classifier])
@pytest.mark.parametrize("decimals", [1, 3, 17])
def test_to_sklearn_takes_ordinary_numbers(estimator, decimals, rng):
    X = rng.normal(size=(500, 3)).round(decimals)
    model = estimator(pruning=None).fit(X, X.sum(axis=1) + rng.normal(size=500) > 0)
    assert_array_equal(nw.to_sklearn(model, missing="heaviest").apply(X), model.apply(X))


def test_to_sklearn_of_absolute_error_takes_missing_cells():
    X = np.array([[1], [2], [np.nan], [np.nan]])
    model = nw.DecisionTreeRegressor(criterion="absolute_error").fit(X, [0, 1, 5, 5])
    assert_array_equal(nw.to_sklearn(model).predict(X), [0, 1, 5, 5])


def test_to_sklearn_keeps_the_statistics():
    model = case("numeric")[0]
    tree = nw.to_sklearn(model)
    assert_allclose(tree.feature_importances_, model.feature_importances_)
    assert "narrow <=" in sklearn.tree.export_text(tree, feature_names=tree.feature_names_in_)
    multiway = nw.to_sklearn(case("id3")[0], encode=True)[-1].tree_
    inner = multiway.children_left >= 0
    weight = multiway.weighted_n_node_samples
    assert multiway.n_node_samples.min() == 0 < weight.min()  # or shap refuses it
    assert_allclose(
        weight[inner], weight[multiway.children_left[inner]] + weight[multiway.children_right[inner]]
    )
