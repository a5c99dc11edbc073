import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from export.models import ODD_NAME, answers, as_doubles, case, every_model, is_text, whole_rows
from numpy.testing import assert_array_equal

import nearwood as nw


@every_model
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


def test_onnx_takes_categories_that_are_numbers_in_one_matrix(rng):
    X = rng.choice([-2, 0, 1, 5, 100], (200, 3)).astype(float)
    model = nw.ID3Classifier().fit(X, rng.integers(3, size=200))
    session = onnxruntime.InferenceSession(nw.export_onnx(model).SerializeToString())
    X[rng.random(X.shape) < 0.2] = 1.5
    assert [output.name for output in session.get_outputs()] == ["label", "probabilities", "leaf"]
    assert_array_equal(session.run(["label"], {"X": X})[0], model.predict(X))
