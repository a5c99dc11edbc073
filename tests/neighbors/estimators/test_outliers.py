import numpy as np
import pandas as pd
import pytest
from neighbors.helpers import through_skops
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as reference
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearwood import LocalOutlierFactor


@parametrize_with_checks([LocalOutlierFactor(5), LocalOutlierFactor(5, novelty=True)])
@pytest.mark.filterwarnings("ignore:Duplicate values")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"n_neighbors": 3, "contamination": 0.1}, {"metric": "cosine"}])
def test_scores_and_labels_equal_scikit_learn(options, layout, data):
    X, queries = layout(data[0] ** 3), layout(data[2] * 2)
    libraries = LocalOutlierFactor, reference.LocalOutlierFactor
    assert_array_equal(*(kind(**options).fit_predict(X) for kind in libraries))
    ours, theirs = (kind(novelty=True, **options).fit(X) for kind in libraries)
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_, rtol=1e-5)
    assert_allclose(ours.decision_function(queries), theirs.decision_function(queries), 1e-5, 1e-5)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_array_equal(ours.predict(), theirs.predict())


@pytest.mark.parametrize("unit", [1e-200, 1e-12, 1e200])
def test_units_change_nothing(unit, data):
    found, expected = (LocalOutlierFactor().fit(X) for X in (data[0] * unit, data[0]))
    assert_allclose(found.negative_outlier_factor_, expected.negative_outlier_factor_, rtol=1e-5)


def test_a_row_that_is_odd_only_by_its_text_is_found(rng):
    X = pd.DataFrame({"weight": np.r_[rng.normal(4, 1, 99), rng.normal(30, 1, 99), 30]})
    X["animal"] = ["cat"] * 99 + ["dog"] * 99 + ["cat"]
    model = LocalOutlierFactor(metric="gower", novelty=True).fit(X)
    assert model.negative_outlier_factor_.argmin() == 198
    queries = {"weight": [4, 4], "animal": ["cat", "dog"]}
    assert model.predict(queries).tolist() == through_skops(model).predict(queries).tolist() == [1, -1]


def test_copies_and_short_tables_warn():
    with pytest.warns(UserWarning, match="Drop the copies"):
        LocalOutlierFactor(2).fit([[0], [0], [0], [1]])
    with pytest.warns(UserWarning, match="more than the 3 rows"):
        assert LocalOutlierFactor().fit([[0], [1], [3]]).n_neighbors_ == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "inner_product"}, "zero or more"),
        ({"metric": lambda x, y: -1.0}, "zero or more"),
        ({"contamination": 0.6}, "contamination"),
        ({"n_neighbors": None}, "n_neighbors"),
    ],
)
def test_a_refused_fit_leaves_the_model_as_it_was(options, message, data):
    model = LocalOutlierFactor().fit(data[0])
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(data[2])
    assert model.n_samples_fit_ == len(model.negative_outlier_factor_) == len(data[0])


def test_a_row_that_is_near_to_nothing(data):
    blank = np.full((1, 3), np.nan)
    model = LocalOutlierFactor(metric="nan_euclidean", novelty=True).fit(data[0])
    assert model.score_samples(blank) == -np.inf
    with pytest.raises(ValueError, match="Row 150 is at a finite distance from fewer"):
        model.fit(np.vstack([data[0], blank]))


def test_rows_cannot_change_behind_the_scores():
    assert not hasattr(LocalOutlierFactor, "partial_fit") and not hasattr(LocalOutlierFactor, "remove")


@pytest.mark.parametrize("key", ["k", "k_distances", "densities", "negative_factors", "offset"])
def test_damaged_state_is_refused(key, data):
    state = LocalOutlierFactor().fit(data[0])._get_state()
    with pytest.raises(ValueError, match="not valid"):
        LocalOutlierFactor()._set_state(state | {key: np.ones(3)})


def test_an_unseen_category_makes_an_outlier_and_a_missing_one_does_not():
    pets = pd.DataFrame({"animal": "cat", "weight": np.linspace(3, 5, 40)})
    model = LocalOutlierFactor(5, metric="gower", novelty=True).fit(pets)
    assert_array_equal(model.predict({"animal": ["cat", None, "yak"], "weight": [4, 4, 4]}), [1, 1, -1])
