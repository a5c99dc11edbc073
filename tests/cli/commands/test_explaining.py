"""`predict --explain` and `rank MODEL DATA`."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearwood as nw
from nearwood._tree.shapley import summaries


@pytest.fixture(
    params=[
        "target --smoothing 5",
        "target --model c45",
        "target --model forest",
        "body_mass_g --max-depth 4",
    ]
)
def fitted(request, nearwood, monkeypatch):
    """A saved model, the rows of penguins.csv, and their Shapley values."""
    monkeypatch.setattr(summaries, "_BLOCK_VALUES", 1000)
    nearwood(f"fit penguins.csv -o model --target {request.param}")
    model = nw.load("model")
    X = pd.read_csv("penguins.csv")[list(model.feature_names_in_)]
    return model, X, nw.shap_values(model, X).values.reshape(*X.shape, -1)


def test_reasons_are_those_of_explain(fitted, nearwood):
    model, X, _ = fitted
    written = pd.read_csv(io.StringIO(nearwood("predict model penguins.csv --explain 2").out), dtype=str)
    assert list(written)[1:] == [f"reason{n}{part}" for n in (1, 2) for part in ("", "_value", "_effect")]
    for row in 0, 3, 200, 343:
        cells = written.iloc[row, 1:].to_numpy().reshape(2, 3)
        reasons = nw.explain(model, X.iloc[row], n_reasons=2).reasons
        assert pd.isna(cells[len(reasons) :]).all()
        for (column, value, effect), reason in zip(cells, reasons, strict=False):
            assert (column, float(effect)) == (reason.column, reason.effect)
            assert pd.isna(value) if reason.value is None else type(reason.value)(value) == reason.value


def test_rank_by_mean_absolute_value(fitted, nearwood):
    _, X, values = fitted
    expected = pd.Series(np.abs(values).mean(axis=(0, 2)), X.columns).sort_values(ascending=False)
    found = json.loads(nearwood("rank model penguins.csv --json").out)["columns"]
    assert [row["mean_absolute_shap"] for row in found] == pytest.approx(expected.tolist())
    assert found[0]["column"] == expected.index[0]


def test_plots(nearwood):
    Path("odd.csv").write_text("$\\bad$,b,y\n" + "x,1,p\nz,2,q\n" * 5)
    nearwood("fit odd.csv --target y -o model")
    assert "mean |Shapley value|" in nearwood("rank model odd.csv --plot a.svg").out
    nearwood("rank odd.csv --target y --plot b.svg")
    assert all("$\\bad$" in Path(name).read_text() for name in ("a.svg", "b.svg"))


def test_text_stays_text_and_spare_reasons_are_empty(nearwood):
    Path("odd.csv").write_text("=a,b,y\n" + "=1+1,5,p\nz,5,q\n" * 5)
    nearwood("fit odd.csv --target y -o model")
    assert nearwood("predict model odd.csv --explain 9").out.splitlines()[1] == "p,'=a,'=1+1,0.5,,,"


def test_sparse_rows(nearwood):
    Path("rows.libsvm").write_text("1 2:1.5\n0 1:1\n0 3:1\n0 1:1 3:1\n" * 4)
    nearwood("fit rows.libsvm -o model")
    lines = nearwood("predict model rows.libsvm --explain 1").out.splitlines()
    assert lines[1:3] == ["1,x1,1.5,0.75", "0,x1,0,0.25"]
    assert json.loads(nearwood("rank model rows.libsvm --json").out)["columns"][0]["column"] == "x1"


def test_rules_in_full(nearwood):
    Path("towns.csv").write_text("town,y\n" + "".join(f"town {n % 30},{'ab'[n % 2]}\n" for n in range(600)))
    nearwood("fit towns.csv --target y -o model")
    assert "more}" in nearwood("show model --format rules").out
    assert "more}" not in nearwood("show model --format rules --full-sets").out


def test_refusals(nearwood, refused):
    nearwood("fit penguins.csv --target target --model knn -o knn")
    assert "needs a tree" in refused("predict knn penguins.csv --explain 1")
    assert "needs a tree" in refused("rank knn penguins.csv")
    assert "chosen its columns" in refused("rank knn penguins.csv --drop sex")
    assert ".png" in refused("rank knn penguins.csv --plot a.gif")


def test_rounding_is_written_as_no_reason(nearwood):
    X = pd.DataFrame(np.indices((3, 3, 3, 3)).reshape(4, -1).T, columns=list("abcd"))
    X.to_csv("grid.csv", index=False)
    nw.save(nw.DecisionTreeRegressor().fit(X, X.sum(axis=1) * 0.1), "model")
    written = pd.read_csv(io.StringIO(nearwood("predict model grid.csv --explain 4").out))
    assert written.filter(like="_effect").count(axis=1).tolist() == (X != 1).sum(axis=1).tolist()


def test_a_sparse_category_is_written_as_itself_and_not_as_its_code(nearwood):
    Path("rows.svm").write_text("0 1:30 2:1\n1 1:70 2:1\n" * 2)
    nw.save(nw.DecisionTreeClassifier(categorical_features=[0]).fit([[30, 1], [70, 1]], [0, 1]), "model")
    written = pd.read_csv(io.StringIO(nearwood("predict model rows.svm --explain 1").out))
    assert written.reason1_value.tolist() == [30, 70, 30, 70]
