import ctypes
import subprocess

import numpy as np
import pandas as pd
import pytest
from export.models import answers, as_doubles, case, every_model, is_text
from export.running import compiled

import nearwood as nw


@every_model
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
    if leaves.ndim == 1:
        assert [library.m_leaf(row) for row in rows] == leaves.tolist()
    else:
        assert [[library.m_leaf(row, tree) for tree in range(len(model))] for row in rows] == leaves.tolist()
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
        found = (ctypes.c_double * np.max(model.n_classes_))()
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
