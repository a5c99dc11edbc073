from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from neighbors.helpers import assert_same
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as reference
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwood
from nearwood import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)

PREDICTORS = [KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsClassifier, RadiusNeighborsRegressor]


def expected_failures(estimator):
    if not isinstance(estimator, KNeighborsClassifier | KNeighborsRegressor):
        return {}
    reason = "A weighted vote is not a repeated row: copies would take up several of the k places."
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [
        NearestNeighbors(),
        KNeighborsTransformer(),
        KNeighborsClassifier(),
        KNeighborsRegressor(),
        KNeighborsRegressor("auto", max_neighbors=4, metric="gower"),
        RadiusNeighborsClassifier(outlier_label="most_frequent"),
        RadiusNeighborsRegressor(),
    ],
    expected_failed_checks=expected_failures,
)
@pytest.mark.filterwarnings("ignore:One or more samples have no neighbors")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", PREDICTORS)
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: 1 / (1 + distances)])
@pytest.mark.parametrize("outputs", [1, 2])
def test_predictions_equal_scikit_learn(kind, weights, outputs, data):
    X, y, queries = data
    y, queries = y if outputs == 1 else np.column_stack([y, y[::-1] * 5]), np.vstack([queries, X[:3]])
    size = 0.5 if "Radius" in kind.__name__ else 6
    ours = kind(size, weights=weights).fit(X, y)
    theirs = getattr(reference, kind.__name__)(size, weights=weights, algorithm="kd_tree").fit(X, y * 1.0)
    for asked in queries, None:
        assert_allclose(ours.predict(asked), theirs.predict(asked))
        if hasattr(ours, "predict_proba"):
            assert_allclose(ours.predict_proba(asked), theirs.predict_proba(asked))


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_graphs_equal_scikit_learn(mode, data):
    X, _, queries = data
    results = []
    for library in nearwood, reference:
        model = library.NearestNeighbors(radius=0.3).fit(X)
        graphs = [model.kneighbors_graph(mode=mode), model.radius_neighbors_graph(queries, mode=mode)]
        results.append([*graphs, library.KNeighborsTransformer(mode=mode).fit_transform(X)])
    for ours, theirs in zip(*results, strict=True):
        assert (type(ours), ours.nnz) == (type(theirs), theirs.nnz)
        assert_allclose(ours.toarray(), theirs.toarray())


def test_the_textbook_example():
    model = KNeighborsClassifier(3).fit([[1, 1.1], [1, 1], [0, 0], [0, 0.1]], list("aabb"))
    assert model.predict([[0, 0]]).tolist() == ["b"]
    with pytest.raises(ValueError, match="Reshape your data"):
        model.predict([0, 0])


def test_rows_of_weight_zero_are_absent(data):
    X, y, queries = data
    kept = np.arange(150) % 3 > 0
    X[~kept] *= 100
    weighted = KNeighborsRegressor(scale="range").fit(X, y, kept)
    plain = KNeighborsRegressor(scale="range").fit(X[kept], y[kept])
    assert_array_equal(weighted.predict(queries), plain.predict(queries))
    assert_array_equal(weighted.predict(None)[kept], plain.predict(None))
    assert_array_equal(weighted.kneighbors(queries)[1], np.flatnonzero(kept)[plain.kneighbors(queries)[1]])


def test_queries_without_neighbours():
    X, y, queries = [[0], [1], [1]], [3, 7, 7], [[0], [50]]
    with pytest.warns(UserWarning, match="no neighbors"):
        assert_array_equal(RadiusNeighborsRegressor(0.5).fit(X, y).predict(queries), [3, np.nan])
    with pytest.raises(ValueError, match="outlier_label"):
        RadiusNeighborsClassifier(0.5).fit(X, y).predict(queries)
    common = RadiusNeighborsClassifier(0.5, outlier_label="most_frequent").fit(X, y)
    assert common.predict_proba(queries).tolist() == [[1, 0], [0, 1]]
    named = RadiusNeighborsClassifier(0.5, outlier_label="unknown").fit(X, list("abb"))
    assert named.predict(queries).tolist() == ["a", "unknown"]
    with pytest.warns(UserWarning, match="not in training classes"):
        assert named.predict_proba(queries).tolist() == [[1, 0], [0, 0]]


def test_scaling_helps_on_wine():
    scores = [
        cross_val_score(KNeighborsClassifier(scale=s), *load_wine(return_X_y=True))
        for s in (None, "standard")
    ]
    assert scores[0].mean() < 0.7 and scores[1].mean() > 0.945


@pytest.mark.parametrize(
    ("kind", "scoring", "score"),
    [
        (KNeighborsClassifier, None, lambda y, guess: np.mean(y == guess)),
        (KNeighborsClassifier, "neg_log_loss", lambda y, shares: -log_loss(y, shares)),
        (KNeighborsRegressor, None, lambda y, guess: 1 - np.mean((y - guess) ** 2) / y.var()),
        (KNeighborsRegressor, "neg_mean_absolute_error", lambda y, guess: -np.abs(y - guess).mean()),
    ],
)
def test_choosing_k_equals_leave_one_out(kind, scoring, score, data):
    X, y = data[0][:30], data[1][:30]
    model = kind("auto", max_neighbors=4, scoring=scoring, weights="distance").fit(X, y)
    method = "predict_proba" if scoring == "neg_log_loss" else "predict"
    guesses = (
        cross_val_predict(kind(k, weights="distance"), X, y, cv=LeaveOneOut(), method=method)
        for k in (1, 2, 3, 4)
    )
    assert_allclose(model.scores_, [score(y, guess) for guess in guesses])
    assert model.n_neighbors_ == model.scores_.argmax() + 1
    assert_array_equal(
        model.predict(data[2]), kind(model.n_neighbors_, weights="distance").fit(X, y).predict(data[2])
    )


def test_a_mean_of_huge_targets_does_not_overflow():
    model = KNeighborsRegressor(2).fit([[0], [1]], [1e308, 1.5e308])
    assert model.predict([[0]]) == pytest.approx([1.25e308])


def test_a_row_as_a_dict():
    frame = pd.DataFrame({"size": [1.0, 2, 9], "colour": ["red", "blue", "blue"]})
    model = KNeighborsClassifier(1, metric="gower").fit(frame, ["x", "y", "z"])
    assert model.predict({"colour": "blue", "size": 1}).tolist() == ["y"]
    assert model.predict({"colour": None, "size": 1}).tolist() == ["x"]


@pytest.mark.parametrize("layout", [np.array, pd.DataFrame, sparse.csr_array])
def test_editing_the_input_changes_nothing(layout, data):
    X, y, weight = layout(data[0]), data[1] * 1.0, np.ones(150)
    model = KNeighborsRegressor().fit(X, y, weight)
    expected = clone(model).fit(X, y).predict(data[2])
    (X.data if sparse.issparse(X) else X)[:] = y[:] = weight[:70] = 0
    assert_array_equal(model.predict(data[2]), expected)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_neighbors": 0}, "'n_neighbors' parameter.*Got 0"),
        ({"n_neighbors": 2.5}, "'n_neighbors' parameter.*Got 2.5"),
        ({"n_neighbors": "auto", "scoring": "best"}, "scoring"),
        ({"weights": "far"}, "'weights' parameter.*Got 'far'"),
        ({"algorithm": "fast"}, "'algorithm' parameter.*Got 'fast'"),
        ({"metric": "nearest"}, "metric='nearest'"),
        ({"metric": 3}, "metric=3"),
        ({"metric": "mahalanobis"}, "VI"),
        ({"metric": "precomputed"}, "square"),
        ({"metric": "haversine"}, "two columns"),
        ({"metric_params": {"w": [1, 2]}}, "3 numbers"),
        ({"metric": "cosine", "metric_params": {"q": 1}}, "no parameter 'q'"),
        ({"p": 0}, "p=0"),
        ({"scale": True}, "'scale' parameter.*Got True"),
        ({"n_jobs": 0}, "n_jobs=0"),
    ],
)
def test_a_failed_fit_names_the_cause_and_changes_nothing(parameters, message, data):
    model = KNeighborsClassifier(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(*data[:2])
    with pytest.raises(NotFittedError):
        model.predict(data[2])


def test_bad_queries(data):
    model = KNeighborsClassifier().fit(*data[:2])
    with pytest.raises(ValueError, match="Use n_neighbors <= 150"):
        model.kneighbors(data[2], 151)
    with pytest.raises(ValueError, match="Use n_neighbors <= 149"):
        model.kneighbors(None, 150)
    with pytest.raises(ValueError, match="NaN in column 1.*nan_euclidean"):
        model.predict([[0, np.nan, 0]])
    with pytest.raises(ValueError, match="infinity in column 2"):
        model.predict([[0, 0, np.inf]])
    with pytest.raises(ValueError, match="expecting 3 features"):
        model.predict([[0, 0]])
    with pytest.raises(ValueError, match="'radius' parameter.*Got -1"):
        NearestNeighbors().fit(data[0]).radius_neighbors(data[2], -1)


def test_verbose(data, capsys):
    model = KNeighborsClassifier().fit(*data[:2])
    expected = model.predict(data[2])
    assert capsys.readouterr() == ("", "")
    assert_array_equal(model.set_params(verbose=True).predict(data[2]), expected)
    assert "100%" in capsys.readouterr().err


def test_threads_may_share_a_fresh_model(rng):
    X = rng.normal(size=(5000, 10))
    model = NearestNeighbors().fit(X)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(model.kneighbors, [X[:200]] * 8):
            assert_same(found, NearestNeighbors().fit(X).kneighbors(X[:200]))


@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700])
def test_the_unit_of_the_targets_does_not_change_k(unit, rng):
    X, y = rng.random((60, 2)), rng.random(60)
    scores = [KNeighborsRegressor("auto").fit(X, targets).scores_ for targets in (y, y * unit)]
    assert_array_equal(*scores)


@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700])
def test_the_unit_of_the_targets_does_not_change_the_score(unit, data):
    X, y, _ = data
    scores = [KNeighborsRegressor().fit(X, targets).score(X, targets) for targets in (y, y * unit)]
    assert scores[0] == scores[1]
