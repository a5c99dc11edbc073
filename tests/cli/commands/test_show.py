"""`show` has an option for whatever an export's error advises, and the advice names that option."""

import sqlite3
from datetime import date

import pandas as pd
import pytest

import nearwood as nw
from nearwood._runtime import progress

X = pd.DataFrame({"day": [date(2020, 1, day) for day in range(1, 9)]})
Y = [0] * 4 + [1] * 4


@pytest.mark.parametrize(
    ("estimator", "table", "y", "given", "advice"),
    [
        (nw.DecisionTreeClassifier, X, Y, "sql", "--dialect postgresql"),
        (nw.C45Classifier, [[n] for n in range(8)], Y, "sql", "--missing-branch heaviest"),
        (nw.C45Classifier, X, Y, "onnx -o t.onnx", "--missing-branch heaviest"),
        (nw.DecisionTreeClassifier, [[0], [1]], [[0, 1], [1, 0]], "sql", "--target 1"),
    ],
)
def test_the_advice_works(estimator, table, y, given, advice, nearwood, refused):
    nw.save(estimator().fit(table, y), "m")
    assert advice in refused(f"show m --format {given}")
    nearwood(f"show m --format {given} {advice}")


def test_columns_can_be_renamed(nearwood, refused):
    nw.save(nw.DecisionTreeClassifier().fit(pd.DataFrame({"a": [0, 1], "A": [0, 0]}), [0, 1]), "m")
    assert "--feature-name" in refused("show m --format sql")
    sql = nearwood("show m --format sql --feature-name p --feature-name q --table t --answer proba").out
    assert sqlite3.connect(":memory:").execute(f"SELECT {sql} FROM (SELECT 1 AS p) AS t").fetchall() == [
        (1.0,)
    ]
    assert "mine_predict" in nearwood("show m --format c --name mine").out
    assert "--dialect does not apply to c" in refused("show m --format c --dialect sqlite")


def test_compiling_is_announced(nearwood, monkeypatch):
    def compile_something(*_):
        with progress.compiling():
            pass

    monkeypatch.setattr(progress, "_notice_shown", False)
    monkeypatch.setattr("nearwood._cli.commands.show.show", compile_something)
    assert progress._COMPILING_NOTICE in nearwood("show m").err
