"""What each option does to the tree, and how awkward tables fare under the defaults."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from naive import trees as naive
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import tree as theirs

from nearwood import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 4},
        {"min_samples_split": 40},
        {"min_samples_split": 0.15},
        {"min_samples_leaf": 0.03},
        {"min_weight_fraction_leaf": 0.05},
        {"min_impurity_decrease": 0.003},
    ],
    ids=str,
)
def test_each_limit_stops_growth_where_scikit_learn_stops(limit, criterion, rng):
    X, weight = rng.normal(size=(400, 3)).astype(np.float32), rng.uniform(0.1, 2, 400)
    y = np.abs(X[:, 0] + rng.normal(size=400))
    ours, reference = (
        kind(criterion=criterion, **limit).fit(X, y, weight)
        for kind in (DecisionTreeRegressor, theirs.DecisionTreeRegressor)
    )
    assert 1 < ours.get_n_leaves() == reference.get_n_leaves() < 200
    assert_allclose(ours.predict(X), reference.predict(X))


def test_log_loss_is_entropy_and_log_probabilities_reach_minus_infinity(rng):
    X, y = rng.normal(size=(100, 3)), rng.integers(2, size=100)
    models = [DecisionTreeClassifier(criterion=name).fit(X, y) for name in ("log_loss", "entropy", "gini")]
    log_loss, entropy, gini = (naive.outline(model.tree_.nodes) for model in models)
    assert log_loss == entropy != gini
    assert_array_equal(models[0].predict_log_proba(X), np.where(np.eye(2)[y], 0, -np.inf))


def test_random_thresholds_are_spread_evenly_and_follow_the_seed():
    X, y = np.arange(101.0)[:, None], np.arange(101) > 50
    models = [DecisionTreeClassifier(splitter="random", random_state=seed % 200) for seed in range(201)]
    roots = [model.fit(X, y).tree_.threshold[0] for model in models]
    assert roots[0] == roots[200] and all(model.score(X, y) == 1 for model in models)
    assert np.histogram(roots, 4, (0, 100))[0].min() > 30


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ID3Classifier, C45Classifier])
@pytest.mark.parametrize("n_names", [700, 10**9])
def test_a_column_of_names_does_not_take_over(kind, n_names, rng):
    X = pd.DataFrame({"name": rng.integers(n_names, size=3000).astype(str), "x": rng.normal(size=3000)})
    y = (X["x"] > 0) ^ (rng.random(3000) < 0.25)
    assert kind(max_depth=3).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.7
    if kind is not C45Classifier:
        assert kind(max_depth=1, guard_many_levels=False).fit(X[:2000], y[:2000]).tree_.feature[0] == 0


def test_id3_does_not_shatter_its_rows_on_hundreds_of_levels_that_matter_a_little(rng):
    code, x = rng.integers(400, size=20_000), rng.choice([-0.5, 0.5], 20_000)
    X = pd.DataFrame({"flight": code.astype(str), "x": x})
    for spread, root in (0.7, "x"), (3, "flight"):
        y = rng.normal(0, spread, 400)[code] + x > rng.logistic(size=20_000)
        assert X.columns[ID3Classifier(max_depth=1).fit(X, y).tree_.feature[0]] == root


def test_a_column_of_many_levels_that_matters_is_used(rng):
    code = rng.integers(200, size=6000)
    X = pd.DataFrame({"postcode": code.astype(str), "noise": rng.normal(size=6000)})
    y = (rng.random(200) < 0.5)[code] ^ (rng.random(6000) < 0.1)
    assert DecisionTreeClassifier(max_depth=1).fit(X[:5000], y[:5000]).score(X[5000:], y[5000:]) > 0.85


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ID3Classifier, C45Classifier])
def test_a_sparse_matrix_is_never_made_dense(kind, rng):
    y = rng.integers(2, size=20_000)
    columns = np.column_stack([y, rng.integers(2, 2000, size=len(y))]).ravel()
    X = sparse.csr_array((np.full(len(columns), 0.5), columns, np.arange(len(y) + 1) * 2))
    kind().fit(X[:100], y[:100]).predict(X[:100])  # The compiler's memory does not count.
    tracemalloc.start()
    try:
        assert kind().fit(X, y).score(X, y) == 1
        assert tracemalloc.get_traced_memory()[1] < 20e6  # Dense, it takes 320 MB.
    finally:
        tracemalloc.stop()
