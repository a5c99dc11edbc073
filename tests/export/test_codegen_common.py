import ctypes
import errno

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


@pytest.mark.parametrize(
    ("at_fit", "texts"),
    [
        ([True, 2, "more", None], ["1", "true", "2", "2.0", "more", "less"]),
        (["(0, 5]", "(5, 9.5]", None], ["(0.0, 5.0]", "(5.0, 9.5]", "(0, 5]"]),
        (["1.5", "27.25", "-3", " "], ["1.5", " 27.25 ", "-3e0", "+inf", "", "N/A", "True"]),
        ([True, False, None], ["TRUE", "false", "1", "null"]),
    ],
)
def test_c_and_onnx_read_text_as_the_model_does(at_fit, texts, tmp_path):
    model = nw.DecisionTreeClassifier().fit([[cell] for cell in at_fit], range(len(at_fit)))
    expected = [model.apply([[text]])[0] for text in texts]
    library = ctypes.CDLL(compiled(nw.export_c(model), tmp_path)._name, use_errno=True)
    library.model_category.restype = ctypes.c_double
    ctypes.set_errno(0)
    cells = [library.model_category(0, text.encode()) for text in texts]
    assert [library.model_leaf((ctypes.c_double * 1)(cell)) for cell in cells] == expected
    assert ctypes.get_errno() == 0
    if model.schema_.columns[0].kind == "category":
        session = onnxruntime.InferenceSession(nw.export_onnx(model).SerializeToString())
        assert session.run(["leaf"], {"x0": np.array(texts, object)})[0].tolist() == expected
    else:
        for text in (b"1,5", b"12 kg", b"0x10", b"2024-01-31"):
            ctypes.set_errno(0)
            assert np.isnan(library.model_category(0, text)) and ctypes.get_errno() == errno.EDOM
