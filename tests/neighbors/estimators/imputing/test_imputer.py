from collections import namedtuple
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from neighbors.helpers import through_skops
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import impute as reference
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearwood import KDTree, KNNImputer, explain
from nearwood._neighbors.estimators.imputing import donors, imputer


@parametrize_with_checks([KNNImputer()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def holed(rng, pattern, n_rows=400):
    X = rng.normal(size=(n_rows, 12))
    is_missing = rng.random(X.shape) < (0.8 if pattern == "mostly" else 0.1)
    if pattern == "regions":  # The nearest rows lack the same columns.
        X[:, 0] *= 100
        is_missing[:, 2:] |= X[:, :1] > rng.normal(0, 30, 10)
    elif pattern == "blocks":
        is_missing[:, 6:] = X[:, :1] > 0
    elif pattern == "rare":
        is_missing[3:, 1] = is_missing[:, 2] = is_missing[7] = True
    return np.where(is_missing, np.nan, X)


@pytest.mark.parametrize("pattern", ["random", "mostly", "regions", "blocks", "rare"])
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda gaps: 1 / (1 + gaps), lambda gaps: None])
def test_values_equal_scikit_learn(pattern, weights, rng):
    X, queries = holed(rng, pattern), holed(rng, pattern, 60)
    ours, theirs = (kind(weights=weights, add_indicator=True) for kind in (KNNImputer, reference.KNNImputer))
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-4)
    assert_allclose(ours.transform(queries), theirs.transform(queries), atol=1e-4)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("pattern", ["regions", "blocks", "rare"])
def test_lists_searches_and_chunks_agree_even_on_ties(pattern, rng, monkeypatch):
    X = np.round(holed(rng, pattern))
    expected = KNNImputer().fit_transform(X)
    monkeypatch.setattr(imputer, "BLOCK_CELLS", 5000)
    monkeypatch.setattr(donors, "BLOCK_CELLS", 5000)
    monkeypatch.setattr(donors, "_CELLS_PER_NEIGHBOR", 0)
    for searches_saved in 1, 99:  # Only lists, and only searches.
        monkeypatch.setattr(donors, "_MIN_SEARCHES_SAVED", searches_saved)
        assert_array_equal(KNNImputer().fit_transform(X), expected)


def test_a_marker_a_function_and_empty_columns(rng):
    def metric(x, y, missing_values):
        return nan_euclidean_distances([x], [y], missing_values=missing_values)[0, 0]

    X = np.nan_to_num(holed(rng, "rare", 12), nan=-1)
    options = {"missing_values": -1, "keep_empty_features": True}
    expected = reference.KNNImputer(**options).fit_transform(X)
    assert_allclose(KNNImputer(**options, metric=metric).fit_transform(X), expected)
    KNNImputer(**options, copy=False).fit_transform(X)
    assert_allclose(X, expected)


def test_scale_chooses_the_donors_and_keeps_the_units(rng):
    X = holed(rng, "regions")
    spread = np.nanstd(X, axis=0)
    expected = reference.KNNImputer().fit_transform(X / spread) * spread
    assert_allclose(KNNImputer(scale="standard").fit_transform(X), expected)


PETS = {
    "weight": [4, 5, 6, 30, 31, 32, 5, None],
    "animal": ["cat", "cat", "cat", "dog", "dog", "dog", None, "dog"],
    "barks": [False, False, False, True, True, True, False, None],
    "born": [*(date(2020, 1, day) for day in (1, 2, 9, 21, 22, 23)), None, date(2020, 1, 22)],
}
FILLED = [[5, "cat", False, date(2020, 1, 2)], [31, "dog", True, date(2020, 1, 22)]]


def gower(**options):
    return KNNImputer(metric="gower", n_neighbors=3, **options)


def test_text_booleans_and_dates_are_filled():
    model = through_skops(gower().fit(PETS))
    assert model.transform(PETS)[6:].tolist() == FILLED
    row = {"born": None, "barks": False, "id": 7, "animal": None, "weight": 5}
    for form in row, pd.Series(row), [namedtuple("Row", row)(**row)]:
        assert model.transform(form)[0, :3].tolist() == FILLED[0][:3]
    assert model.transform(dict.fromkeys(PETS))[0, :3].tolist() == [113 / 7, "dog", False]


def test_a_pandas_frame_keeps_its_types_and_known_cells():
    X = pd.DataFrame(PETS, index=[9, 9, *range(6)]).astype({"animal": "category"})
    X["born"] = pd.to_datetime(X["born"]).dt.as_unit("ns").dt.tz_localize("Asia/Tokyo")
    model = gower(add_indicator=True).fit(X)
    X["born"] += pd.Timedelta(1, "ns")
    found = model.transform(X)
    pd.testing.assert_frame_equal(found.iloc[:6, :4], X[:6].astype({"barks": bool}))
    assert found.iloc[6, :4].tolist() == [5, "cat", False, pd.Timestamp("2020-01-02", tz="Asia/Tokyo")]
    assert found.columns[4:].tolist() == [f"missingindicator_{name}" for name in PETS]
    assert model.transform(X[6:7].assign(animal=np.nan, born=None))["animal"].tolist() == ["cat"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["dog", "cat"])])
def test_a_polars_frame_keeps_its_types(dtype):
    X = pl.DataFrame(PETS).cast({"weight": float, "animal": dtype})
    found = gower().fit_transform(X)
    assert found.schema == X.schema and list(map(list, found.rows()[6:])) == FILLED


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_a_category_that_fit_did_not_see_is_kept(container):
    queries = {"weight": [None, 5, 5], "animal": ["fox", None, "?"]}
    model = gower(missing_values="?", add_indicator=True).fit({name: PETS[name] for name in queries})
    found = np.asarray(model.transform(container(queries)))
    assert found[:, 1].tolist() == ["fox", "cat", "cat"] and found[:, 3].tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, PETS, 'Use metric="gower"'),
        ({"metric": "inner_product"}, [[1.0]], "nan_euclidean"),
        ({"missing_values": [1, 2]}, [[1.0]], "missing_values"),
        ({}, [[np.inf]], "infinity"),
    ],
)
def test_bad_input(options, X, message):
    with pytest.raises(ValueError, match=message):
        KNNImputer(**options).fit(X)


@pytest.mark.parametrize(("key", "damage"), [("rows", lambda X: X + 5), ("metric", lambda _: "hamming")])
def test_damaged_state_is_refused(key, damage):
    state = gower().fit(PETS)._get_state()
    with pytest.raises(ValueError, match="not valid"):
        gower()._set_state(state | {key: damage(state[key])})


def test_an_unseen_category_differs_from_that_of_every_donor():
    X = pd.DataFrame({"city": ["Oslo", None, "Lima"], "age": [20, 30, 60], "pay": [1, 2, 3]})
    rows = pd.DataFrame({"city": ["Rome", None], "age": 20, "pay": np.nan})
    filled = KNNImputer(n_neighbors=1, metric="gower").fit(X).transform(rows)
    assert filled.to_dict("list") == {"city": ["Rome", "Oslo"], "age": [20, 20], "pay": [2, 1]}


@pytest.mark.parametrize("build", [KNNImputer().fit, KDTree])
def test_explain_points_to_a_search(build):
    with pytest.raises(TypeError, match="xplain a NearestNeighbors"):
        explain(build([[1, 2], [3, 4]]), [1, 2])
