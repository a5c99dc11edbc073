import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from neighbors.helpers import through_skops
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import nearwood
from nearwood import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_pickles_hold_nothing_of_this_cpu_and_can_be_mapped(layout, data, tmp_path):
    model = KNeighborsClassifier(algorithm="brute", scale="range").fit(
        layout(data[0]), data[1], data[0][:, 0]
    )
    before = pickle.dumps(model)
    expected = model.predict_proba(data[2])
    assert len(pickle.dumps(model)) <= len(before) + 50
    joblib.dump(model, tmp_path / "model")
    for loaded in pickle.loads(before), joblib.load(tmp_path / "model", mmap_mode="r"):
        assert_array_equal(loaded.predict_proba(data[2]), expected)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        NearestNeighbors(p=3, metric_params={"w": [1, 2, 3]}),
        KNeighborsClassifier("auto", scale="standard"),
        KNeighborsRegressor(metric="cosine"),
        RadiusNeighborsClassifier(0.1, outlier_label="most_frequent"),
    ],
)
def test_state_rebuilds_the_model(model, layout, data):
    X, y, queries = data
    model = clone(model).fit(layout(X), y, *([y > 0] if hasattr(model, "predict") else []))
    rebuilt = clone(model)
    rebuilt._set_state(copy.deepcopy(model._get_state()))
    assert vars(rebuilt).keys() == vars(model).keys()
    method = "predict" if hasattr(model, "predict") else "kneighbors"
    assert_array_equal(getattr(rebuilt, method)(queries), getattr(model, method)(queries))


@pytest.mark.parametrize(
    "path",
    [
        "targets",
        "weights",
        "classes",
        "kept",
        "numbers",
        "n_numbers",
        "sample_weight",
        "scaling",
        "rows.columns",
        "rows.starts",
    ],
)
@pytest.mark.parametrize(
    "damage", [lambda a: np.negative(a) - 1, lambda a: np.add(a, [1000])[..., 1:], lambda a: "text"]
)
def test_damaged_state_is_refused(path, damage, data):
    model = KNeighborsClassifier(scale="range").fit(sparse.csr_array(data[0]), data[1], np.arange(150))
    part = state = model.remove([5])._get_state()
    *folders, name = path.split(".")
    for folder in folders:
        part = part[folder]
    part[name] = damage(part[name][0] if name == "classes" else part[name])
    blank = clone(model)
    with pytest.raises(ValueError, match="not valid"):
        blank._set_state(state)
    assert not hasattr(blank, "schema_")


@pytest.mark.parametrize("layout", ["array", "sparse", "frame"])
@pytest.mark.parametrize(
    "name",
    [
        name
        for name in nearwood.__all__
        if name.endswith(("Classifier", "Regressor", "KNeighborsTransformer", "Neighbors"))
    ],
)
def test_models_survive_skops(name, layout, rng):
    model, X, y = getattr(nearwood, name)(), rng.random((40, 3)) / 2, rng.integers(3, size=40)
    if hasattr(model, "n_estimators"):
        model.set_params(n_estimators=2)
    if layout == "frame":
        days = pd.date_range("2020-01-01", periods=40)
        X = pd.DataFrame({"size": X[:, 0], "colour": np.array(["red", "blue", None])[y], "day": days})
        model = model.set_params(metric="gower") if "Neighbors" in name else model
    X = sparse.csr_array(X) if layout == "sparse" else X
    method = "predict" if hasattr(model, "predict") else "kneighbors"
    expected = getattr(model.fit(X, y), method)(X)
    loaded = through_skops(model)
    assert_array_equal(getattr(loaded, method)(X), expected)
    assert clone(loaded).get_params() == model.get_params()
