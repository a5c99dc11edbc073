import re
import shutil
import sqlite3
import subprocess
from datetime import date

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from export.models import KINDS, answers, case, full_tree, whole_rows
from numpy.testing import assert_array_equal

import nearwood as nw

DIALECTS = ["sqlite", "duckdb"]


def connect(engine, X):
    """A database with X as the table t. In DuckDB half of the missing numbers are NaN, not NULL."""
    if engine == "duckdb":
        odd = np.arange(len(X)) % 2 == 1
        columns = {
            name: pa.array(cells.to_numpy(), mask=cells.isna().to_numpy() & odd)
            if cells.dtype.kind == "f"
            else pa.array(cells)
            for name, cells in X.items()
        }
        database = duckdb.connect(config={"threads": 1})
        database.register("t", pa.table(columns | {"position": np.arange(len(X))}))
    else:
        database = sqlite3.connect(":memory:")
        X.reset_index(drop=True).to_sql("t", database, index_label="position")
    return database


def select(database, expression):
    return [row[0] for row in database.execute(f"SELECT {expression} FROM t ORDER BY position").fetchall()]


@pytest.mark.parametrize("engine", DIALECTS)
@pytest.mark.parametrize("kind", KINDS)
def test_same_answers(kind, engine):
    model, X = case(kind)
    options = {"dialect": engine if "when" in X else None}
    leaf = nw.export_sql(model, output="leaf", **options)
    assert select(connect(engine, X), leaf) == model.apply(X).tolist()
    if kind == "c45":
        X, options["missing"] = whole_rows(model, X), "heaviest"
    database = connect(engine, X)
    for target, (predicted, shares) in enumerate(answers(model, X)[1]):
        assert select(database, nw.export_sql(model, target=target, **options)) == predicted.tolist()
        if shares is not None:
            label = (model.classes_[target] if model.n_outputs_ > 1 else model.classes_)[-1]
            proba = nw.export_sql(model, output="proba", of_class=label, target=target, **options)
            assert select(database, proba) == shares[:, -1].tolist()


def deepest_nesting(sql):
    return max(np.cumsum([1 if word == "CASE" else -1 for word in re.findall("CASE|END", sql)]))


@pytest.mark.parametrize("engine", DIALECTS)
def test_nesting_is_bounded_on_a_balanced_tree(engine):
    model, X = full_tree(11)
    sql = nw.export_sql(model)
    assert deepest_nesting(sql) <= 8 < model.get_depth()
    X = pd.DataFrame({"x0": np.append(X, np.nan)})
    assert_array_equal(select(connect(engine, X), sql), model.predict(X.to_numpy()))


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 command")
def test_the_systems_sqlite_reads_every_digit(rng):
    """It is often far older than Python's, with a small parser stack and its own way of reading numbers."""
    x = np.sort(rng.normal(size=2048) * 10.0 ** rng.integers(-30, 30, 2048))
    model = nw.DecisionTreeRegressor().fit(x[:, None], np.arange(2048))
    cuts = model.tree_.threshold[model.tree_.feature == 0]
    probes = np.concatenate([cuts, np.nextafter(cuts, np.inf)])
    fractions, powers = np.frexp(probes)
    rows = ",".join(f"(ieee754({int(f * 2**53)}, {p - 53}))" for f, p in zip(fractions, powers, strict=True))
    script = f"CREATE TABLE t(x0); INSERT INTO t VALUES {rows};"
    script += f"SELECT * FROM (SELECT {nw.export_sql(model, output='leaf')} FROM t);"
    done = subprocess.run(["sqlite3"], input=script, text=True, capture_output=True)
    if "no such function: ieee754" in done.stderr:
        pytest.skip("this sqlite3 cannot build a double from its bits")
    assert list(map(int, done.stdout.split())) == model.apply(probes[:, None]).tolist(), done.stderr


@pytest.mark.parametrize("engine", DIALECTS)
def test_a_test_for_missing_alone(engine):
    X = pd.DataFrame({"x": [1, np.inf, -np.inf, np.nan, np.nan, np.nan]})
    model = nw.DecisionTreeClassifier().fit(X, [0, 0, 0, 1, 1, 1])
    assert select(connect(engine, X), nw.export_sql(model, table="t")) == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("engine", DIALECTS)
@pytest.mark.parametrize("categorical", [None, ["when"]])
def test_dates_and_time_zones(engine, categorical):
    zoned = pd.date_range("2024-03-30 23:00:00.25", periods=6, freq="h", tz="Europe/Paris")
    for cells in (zoned, [date(2024, 1, day) for day in range(1, 7)]):
        X, y = pd.DataFrame({"when": cells}), [0, 1, 1, 0, 1, 0]
        model = nw.DecisionTreeClassifier(categorical_features=categorical).fit(X, y)
        stored = X.astype(str) if engine == "sqlite" else X
        assert select(connect(engine, stored), nw.export_sql(model, dialect=engine)) == y


def test_durations_need_duckdb():
    X = pd.DataFrame({"wait": pd.to_timedelta([-5, 1, 2, 10**12], "us")})
    model = nw.DecisionTreeClassifier().fit(X, [0, 1, 0, 1])
    assert select(connect("duckdb", X), nw.export_sql(model, dialect="duckdb")) == [0, 1, 0, 1]
    with pytest.raises(ValueError, match="no type for the durations of 'wait'"):
        nw.export_sql(model, dialect="sqlite")


def test_an_empty_cell_imported_into_sqlite_is_missing():
    model = nw.DecisionTreeClassifier().fit(pd.DataFrame({"x": [0, 10, np.nan]}), [0, 1, 1])
    imported = connect("sqlite", pd.DataFrame({"x": ["0", "10", ""]}))
    assert select(imported, nw.export_sql(model, dialect="sqlite")) == [0, 1, 1]


def test_a_misspelt_column_is_an_error_in_sqlite():
    model, X = case("numeric")
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        select(connect("sqlite", X.drop(columns="size")), nw.export_sql(model, dialect="sqlite"))


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("c45", {"dialect": "duckdb"}, "blending several leaves"),
        ("cart", {}, "Pass dialect="),
        ("cart", {"output": "proba"}, "Pass of_class="),
        ("cart", {"output": "proba", "of_class": "nobody"}, "not one of the classes"),
        ("regressor", {"output": "proba"}, "no probabilities"),
        ("two_labels", {}, "Pass target="),
        ("numeric", {"feature_names": ["a", "A", "b"]}, "ignores case"),
        ("numeric", {"feature_names": ["a\0", "c", "b"]}, "NUL"),
        ("numeric", {"dialect": "oracle"}, "dialect must be"),
    ],
)
def test_refusals_say_why(kind, options, message):
    with pytest.raises(ValueError, match=message):
        nw.export_sql(case(kind)[0], **options)
