"""Names that no split uses stay in the process that fitted the tree, and no answer changes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nearwood as nw


def reloaded(model, folder):
    nw.save(model, folder / "model")
    return nw.load(folder / "model")


def everything_written(model, folder):
    nw.save(model, folder / "model")
    yield (folder / "model").read_bytes()
    yield pickle.dumps(model)
    yield pickle.dumps(nw.to_sklearn(model, encode=True, missing="heaviest"))
    yield nw.export_onnx(model, missing="heaviest").SerializeToString()
    yield nw.export_sql(model, missing="heaviest").encode()
    for export in (nw.export_c, nw.export_python, nw.export_dict, nw.export_rules, nw.export_svg):
        yield str(export(model)).encode()


def addresses(count):
    return [f"user{number:03}@example.org" for number in range(count)]


@pytest.mark.parametrize("estimator", [nw.DecisionTreeClassifier, nw.DecisionTreeRegressor, nw.C45Classifier])
@pytest.mark.parametrize("repeats", [1, 4])
def test_a_column_that_no_split_tests_leaves_no_value(estimator, repeats, rng, tmp_path):
    X = pd.DataFrame({"x": rng.random(500 * repeats), "email": addresses(500) * repeats})
    model = estimator(max_depth=1).fit(X, X["x"] > 0.5)
    model.predict(X)  # This fills the schema's caches.
    assert not any(b"example.org" in written for written in everything_written(model, tmp_path))
    assert len(model.schema_.columns[1].categories) == 500
    loaded = reloaded(model, tmp_path)
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert [each.name for each in nw.export_onnx(loaded, missing="heaviest").graph.input] == ["x", "email"]
    assert_array_equal(loaded.is_categorical_, [False, True])


def test_a_split_in_the_order_of_names_keeps_one_side(tmp_path):
    X = pd.DataFrame({"email": addresses(500)})
    model = nw.DecisionTreeClassifier().fit(X, np.arange(500) < 20)
    assert reloaded(model, tmp_path).schema_.columns[0].categories == tuple(addresses(20))
    assert not any(b"user020" in written for written in everything_written(model, tmp_path))


@pytest.mark.parametrize("estimator", [nw.DecisionTreeClassifier, nw.ID3Classifier, nw.C45Classifier])
@pytest.mark.parametrize("seed", range(8))
def test_every_category_still_reaches_its_leaf(estimator, seed, tmp_path):
    rng = np.random.default_rng(seed)

    def table(n_rows):
        names = {"name": rng.choice(addresses(400), n_rows), "town": rng.choice(addresses(40), n_rows)}
        X = pd.DataFrame({**names, "x": rng.random(n_rows)})
        return X.mask(rng.random(X.shape) < 0.1)

    X = table(200)
    y = (X["name"] > "user3") ^ (X["x"] > 0.8) ^ ((X["x"] < 0.2) & (X["town"] < "user02"))
    model = estimator(max_depth=1 + seed).fit(X, y)
    probes = table(3000)
    for twin in (reloaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.apply(probes), model.apply(probes))
        assert_array_equal(twin.predict_proba(probes), model.predict_proba(probes))
        assert nw.export_text(twin) == nw.export_text(model)
        assert reloaded(twin, tmp_path).schema_ == twin.schema_
