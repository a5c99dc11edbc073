"""The C, Python, ONNX and scikit-learn exports give the model's own answers."""

import ast
import ctypes
import pickle
import shutil
import subprocess
import sys
from datetime import date, time

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import sklearn.tree
from export.models import KINDS, ODD_NAME, answers, as_doubles, case, whole_rows
from numpy.testing import assert_allclose, assert_array_equal

import nearwood as nw

every_kind = pytest.mark.parametrize("kind", KINDS)


def is_text(cells):
    return pd.api.types.is_string_dtype(cells.dtype)


def compiled(source, folder):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    (folder / "model.c").write_text(source, "ascii")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror", "-O1", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "model.c", "-o", "model.so"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "model.so"))


@every_kind
def test_c(kind, tmp_path):
    model, X = case(kind)
    library = compiled(nw.export_c(model, name="m"), tmp_path)
    library.m_category.restype = ctypes.c_double
    cells = [
        [library.m_category(at, None if pd.isna(text) else text.encode()) for text in X[name]]
        if is_text(X[name])
        else as_doubles(X[name])
        for at, name in enumerate(X)
    ]
    rows = [(ctypes.c_double * len(row))(*row) for row in np.column_stack(cells)]
    leaves, outputs = answers(model, X)
    assert [library.m_leaf(row) for row in rows] == leaves.tolist()
    names = (ctypes.c_char_p * X.shape[1]).in_dll(library, "m_columns")
    assert [name.decode() for name in names] == list(X)
    for output, (predicted, shares) in enumerate(outputs):
        which = [output] if len(outputs) > 1 else []
        if shares is None:
            library.m_predict.restype = ctypes.c_double
            assert [library.m_predict(row, *which) for row in rows] == predicted.tolist()
            continue
        library.m_label.restype = ctypes.c_char_p
        assert [library.m_label(row, *which).decode() for row in rows] == list(map(str, predicted))
        found = (ctypes.c_double * model.tree_.max_n_classes)()
        for row, expected in zip(rows, shares.tolist(), strict=True):
            library.m_proba(row, *which, found)
            assert found[: len(expected)] == expected


def test_c_refuses_fast_math(tmp_path):
    compiled(nw.export_c(case("numeric")[0]), tmp_path)
    done = subprocess.run(
        ["cc", "-ffast-math", "-c", "model.c"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode and "Missing cells are NaN" in done.stderr


def test_c_name_is_checked():
    with pytest.raises(ValueError, match="C identifier"):
        nw.export_c(case("numeric")[0], name="a; b")


def imported(source):
    assert source.isascii()
    tree = ast.parse(source, feature_version=(3, 8))
    assert [
        ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)
    ] == ["import datetime"]
    module = {}
    exec(source, module)
    return module


@every_kind
def test_python(kind):
    model, X = case(kind)
    X = X[::8] if kind == "deep" else X
    module, rows = imported(nw.export_python(model)), X.to_dict("records")
    leaves, outputs = answers(model, X)
    assert [module["leaf"](list(row.values())) for row in rows] == leaves.tolist()
    assert list(map(module["predict"], rows)) == model.predict(X).tolist()
    for output, (_, shares) in enumerate(outputs):
        if shares is not None:
            found = map(module["predict_proba"], rows)
            assert [each[output] if len(outputs) > 1 else each for each in found] == shares.tolist()


def test_python_takes_plain_rows_and_names_bad_cells():
    X = {"day": [date(2020, 1, 1), date(2020, 1, 3)] * 2, "x": [0, 0, 1, 1]}
    labels = [date(2000, 1, day) for day in (1, 2, 3, 4)]
    predict = imported(nw.export_python(nw.DecisionTreeClassifier().fit(pd.DataFrame(X), labels)))["predict"]
    assert predict({"x": np.float32(1), "day": "2020-01-02T00:00:01", "extra": 0}) == labels[3]
    assert predict([date(2020, 1, 2), 0]) == labels[0]
    assert predict([None, pd.NA]) == predict([pd.NaT, np.nan])
    with pytest.raises(ValueError, match="Column 'x' cannot hold 'one'"):
        predict([None, "one"])


@pytest.mark.parametrize("cells", [pd.cut([1, 5, 9], 3), [time(1), time(5, 30), time(9)]])
def test_python_takes_bins_and_times_of_day(cells):
    model = nw.DecisionTreeClassifier().fit(pd.DataFrame({"x": cells}), [0, 1, 2])
    assert [imported(nw.export_python(model))["predict"]([cell]) for cell in cells] == [0, 1, 2]


@every_kind
def test_onnx(kind):
    model, X = case(kind)
    graph = nw.export_onnx(model, missing="heaviest" if kind == "c45" else "exact")
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())

    def run(X):
        cells = {
            name: X[name].fillna("?").to_numpy(object) if is_text(X[name]) else as_doubles(X[name])
            for name in X
        }
        return session.run(None, cells if ODD_NAME in X else {"X": np.column_stack(list(cells.values()))})

    assert_array_equal(run(X)[-1], model.apply(X))
    X = whole_rows(model, X) if kind == "c45" else X
    expected = [part for output in answers(model, X)[1] for part in output if part is not None]
    for found, wanted in zip(run(X)[:-1], expected, strict=True):
        assert found.tolist() == wanted.tolist()


ON_A_SMALL_STACK = """
import sys, threading, numpy, onnxruntime

def run():
    session = onnxruntime.InferenceSession(sys.argv[1] + "/tree.onnx")
    print(*session.run(["leaf"], {"X": numpy.load(sys.argv[1] + "/X.npy")})[0])

threading.stack_size(256 * 1024)
threading.Thread(target=run).start()
"""


@pytest.mark.parametrize("shape", ["deep", "many categories"])
def test_onnx_loads_on_a_small_stack(shape, tmp_path):
    if shape == "deep":
        X = np.arange(3990.0)[:, None]
        model = nw.DecisionTreeClassifier().fit(X, np.arange(3990) % 2)
    else:
        X = np.arange(60_000.0)[:, None] % 20_000
        model = nw.DecisionTreeClassifier(categorical_features=[0], guard_many_levels=False).fit(
            X, X[:, 0] % 2
        )
    X = X[:3990:3]
    onnx.save(nw.export_onnx(model), tmp_path / "tree.onnx")
    np.save(tmp_path / "X.npy", X)
    done = subprocess.run([sys.executable, "-c", ON_A_SMALL_STACK, tmp_path], capture_output=True, text=True)
    assert list(map(int, done.stdout.split())) == model.apply(X).tolist(), (done.returncode, done.stderr)


def test_a_fraction_is_one_category_in_either_precision(tmp_path):
    model = nw.DecisionTreeClassifier(categorical_features=[0]).fit([[0.1], [0.2], [0.3]], [0, 1, 2])
    X = np.float32([[0.1], [0.2], [0.3]]).astype(float)
    session = onnxruntime.InferenceSession(nw.export_onnx(model).SerializeToString())
    assert session.run(["label"], {"X": X})[0].tolist() == model.predict(X).tolist() == [0, 1, 2]
    library = compiled(nw.export_c(model), tmp_path)
    assert [library.model_predict((ctypes.c_double * 1)(*row)) for row in X] == [0, 1, 2]


def test_onnx_takes_categories_that_are_numbers_in_one_matrix(rng):
    X = rng.choice([-2, 0, 1, 5, 100], (200, 3)).astype(float)
    model = nw.ID3Classifier().fit(X, rng.integers(3, size=200))
    session = onnxruntime.InferenceSession(nw.export_onnx(model).SerializeToString())
    X[rng.random(X.shape) < 0.2] = 1.5
    assert [output.name for output in session.get_outputs()] == ["label", "probabilities", "leaf"]
    assert_array_equal(session.run(["label"], {"X": X})[0], model.predict(X))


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
        2**24 + np.arange(100),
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


def test_refusals_say_why():
    with pytest.raises(ValueError, match="encode=True"):
        nw.to_sklearn(case("cart")[0])
    for export in (nw.to_sklearn, nw.export_onnx):
        with pytest.raises(ValueError, match="blending several leaves"):
            export(case("c45")[0])
    alike = nw.DecisionTreeClassifier().fit([[1], ["2"], ["a"]], [0, 1, 0])
    stored = {"name": None, "kind": "category", "categories": [1, "1", "a"]}  # Older files can hold these.
    alike.schema_ = alike.schema_.from_json([stored])
    for export in (nw.export_c, nw.export_onnx):
        with pytest.raises(ValueError, match="are the same text"):
            export(alike)
    assert imported(nw.export_python(alike))["predict"](["1"]) == 1
