import ctypes

import numpy as np
import onnxruntime
import pytest
from export.models import case
from export.running import compiled, imported

import nearwood as nw


def test_a_fraction_is_one_category_in_either_precision(tmp_path):
    model = nw.DecisionTreeClassifier(categorical_features=[0]).fit([[0.1], [0.2], [0.3]], [0, 1, 2])
    X = np.float32([[0.1], [0.2], [0.3]]).astype(float)
    session = onnxruntime.InferenceSession(nw.export_onnx(model).SerializeToString())
    assert session.run(["label"], {"X": X})[0].tolist() == model.predict(X).tolist() == [0, 1, 2]
    library = compiled(nw.export_c(model), tmp_path)
    assert [library.model_predict((ctypes.c_double * 1)(*row)) for row in X] == [0, 1, 2]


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
