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
from export.models import FORESTS, KINDS, answers, cart, case, full_tree, whole_rows
from numpy.testing import assert_array_equal

import nearwood as nw

DIALECTS = ["sqlite", "duckdb", "postgresql"]
POSTGRESQL_TYPES = {
    "floating": "DOUBLE PRECISION",
    "integer": "BIGINT",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "datetime64": "TIMESTAMP",
    "timedelta64": "INTERVAL",
    "bytes": "BYTEA",
}


@pytest.fixture
def connect(request):
    """A database with X as the table t. Except in SQLite, half of the missing numbers are NaN, not NULL."""

    def in_postgresql(X):
        database = request.getfixturevalue("postgresql")
        columns = ["position BIGINT"]
        for name, cells in X.items():
            kind = POSTGRESQL_TYPES.get(pd.api.types.infer_dtype(cells), "TEXT")
            kind += "TZ" if isinstance(cells.dtype, pd.DatetimeTZDtype) else ""
            columns.append('"{}" {}'.format(name.replace('"', '""'), kind))
        database.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t ({', '.join(columns)})")
        is_float = [cells.dtype.kind == "f" for _, cells in X.items()]
        with database.cursor().copy("COPY t FROM STDIN") as copy:
            for position, row in enumerate(X.astype(object).to_numpy().tolist()):
                keeps_nan = [position % 2 and each for each in is_float]
                cells = [
                    None if pd.isna(cell) and not keep else cell
                    for cell, keep in zip(row, keeps_nan, strict=True)
                ]
                copy.write_row([position, *cells])
        return database

    def in_duckdb(X):
        odd = np.arange(len(X)) % 2 == 1
        columns = {
            name: pa.array(cells.to_numpy(), mask=cells.isna().to_numpy() & odd)
            if cells.dtype.kind == "f"
            else pa.array(cells)
            for name, cells in X.items()
        }
        database = duckdb.connect(config={"threads": 1})
        database.register("t", pa.table(columns | {"position": np.arange(len(X))}))
        return database

    def in_sqlite(X):
        database = sqlite3.connect(":memory:")
        X.reset_index(drop=True).to_sql("t", database, index_label="position")
        return database

    return lambda engine, X: {"sqlite": in_sqlite, "duckdb": in_duckdb, "postgresql": in_postgresql}[engine](
        X
    )


def select(database, expression):
    return [row[0] for row in database.execute(f"SELECT {expression} FROM t ORDER BY position").fetchall()]


def dialects_for(engine):
    return [engine] if engine == "postgresql" else [engine, None]


@pytest.mark.parametrize("engine", DIALECTS)
@pytest.mark.parametrize("kind", KINDS + FORESTS)
def test_same_answers(kind, engine, connect):
    model, X = case(kind)
    options = {"dialect": engine if "when" in X or engine == "postgresql" else None}
    if kind not in FORESTS:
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


@pytest.mark.parametrize("engine", DIALECTS)
def test_the_most_trees_allowed_still_run(engine, connect, rng):
    X = pd.DataFrame({"x": rng.normal(size=30), "word": rng.choice(["a", "b"], 30)})
    forest = nw.RandomForestClassifier(301, max_depth=1, random_state=0).fit(X, rng.integers(3, size=30))
    with pytest.raises(ValueError, match="300 trees"):
        nw.export_sql(forest)
    forest.estimators_.pop()
    assert select(connect(engine, X), nw.export_sql(forest, dialect=engine)) == forest.predict(X).tolist()


def test_a_forest_too_large_for_a_database_is_refused(rng):
    forest = nw.ExtraTreesClassifier(10).fit(rng.normal(size=(1000, 2)), np.arange(1000) % 90)
    with pytest.raises(ValueError, match="for each of 90 classes"):
        nw.export_sql(forest)
    with pytest.raises(ValueError, match="estimators_"):
        nw.export_sql(forest, output="leaf")


def deepest_nesting(sql):
    return max(np.cumsum([1 if word == "CASE" else -1 for word in re.findall("CASE|END", sql)]))


@pytest.mark.parametrize("engine", DIALECTS)
def test_nesting_is_bounded_on_a_balanced_tree(engine, connect):
    model, X = full_tree(11)
    sql = nw.export_sql(model, dialect=engine)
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
def test_a_test_for_missing_alone(engine, connect):
    X = pd.DataFrame({"x": [1, np.inf, -np.inf, np.nan, np.nan, np.nan]})
    model = nw.DecisionTreeClassifier().fit(X, [0, 0, 0, 1, 1, 1])
    assert select(connect(engine, X), nw.export_sql(model, table="t", dialect=engine)) == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("engine", DIALECTS)
@pytest.mark.parametrize("categorical", [None, ["when"]])
def test_dates_and_time_zones(engine, categorical, connect):
    zoned = pd.date_range("2024-03-30 23:00:00.25", periods=6, freq="h", tz="Europe/Paris")
    for cells in (zoned, [date(2024, 1, day) for day in range(1, 7)]):
        X, y = pd.DataFrame({"when": cells}), [0, 1, 1, 0, 1, 0]
        model = nw.DecisionTreeClassifier(categorical_features=categorical).fit(X, y)
        stored = X.astype(str) if engine == "sqlite" else X
        assert select(connect(engine, stored), nw.export_sql(model, dialect=engine)) == y


@pytest.mark.parametrize("engine", ["duckdb", "postgresql"])
def test_durations(engine, connect):
    X = pd.DataFrame({"wait": pd.to_timedelta([-5, 1, 2, 10**12], "us")})
    model = nw.DecisionTreeClassifier().fit(X, [0, 1, 0, 1])
    assert select(connect(engine, X), nw.export_sql(model, dialect=engine)) == [0, 1, 0, 1]
    with pytest.raises(ValueError, match="no type for the durations of 'wait'"):
        nw.export_sql(model, dialect="sqlite")


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_nanoseconds(engine, connect):
    X = pd.DataFrame({"x": pd.to_datetime([-700, -300, 100, 500, 10**18 + 100, 10**18 + 800])})
    y = [0, 1, 0, 1, 0, 1]
    stored = X.astype(str) if engine == "sqlite" else X
    assert select(connect(engine, stored), nw.export_sql(cart(X["x"], y), dialect=engine)) == y


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 command")
@pytest.mark.parametrize("dialect", dialects_for("sqlite"))
def test_titanic_after_sqlites_import(dialect, shared):
    path = shared / "data/small/titanic.csv"
    X = pd.read_csv(path)
    model = nw.DecisionTreeClassifier().fit(X.drop(columns="target"), X["target"])
    script = (
        f".import --csv '{path}' t\nSELECT {nw.export_sql(model, dialect=dialect, output='leaf')} FROM t;"
    )
    done = subprocess.run(["sqlite3"], input=script, text=True, capture_output=True)
    assert list(map(int, done.stdout.split())) == model.apply(X.drop(columns="target")).tolist(), done.stderr


@pytest.mark.parametrize("dialect", dialects_for("sqlite"))
def test_sqlite_reads_text_as_a_number_only_if_it_spells_one(dialect, connect):
    sql = nw.export_sql(cart([0, 0, 10, 10, 20, np.nan], [0, 0, 1, 1, 2, 2]), dialect=dialect)
    cells = {"0": 0, " 10 ": 1, "1e1": 1, "-inf": 0, "-9007199254740993": 0, "": 2, "NA": 2, "?": 2}
    assert select(connect("sqlite", pd.DataFrame({"x": list(cells)})), sql) == list(cells.values())
    for cell in ("1,5", "12 kg", "2020-01-02"):
        with pytest.raises(sqlite3.OperationalError, match=f"x should hold numbers, but holds {cell}"):
            select(connect("sqlite", pd.DataFrame({"x": [cell]})), sql)


def test_sqlite_refuses_a_date_that_is_no_iso_text(connect):
    sql = nw.export_sql(cart([date(2020, 1, 1), date(2021, 1, 1)], [0, 1]), dialect="sqlite")
    for cell in (1_600_000_000, 2_459_000, "01/02/2020"):
        with pytest.raises(sqlite3.OperationalError, match="x should hold ISO dates"):
            select(connect("sqlite", pd.DataFrame({"x": [cell]})), sql)


@pytest.mark.parametrize("engine", DIALECTS)
@pytest.mark.parametrize("estimator", [nw.DecisionTreeClassifier, nw.ID3Classifier])
def test_booleans_held_as_text(engine, estimator, connect):
    model = estimator().fit(pd.DataFrame({"x": [False, True]}), [0, 1])
    database = connect(engine, pd.DataFrame({"x": ["True", "False", "TRUE", "false", "1", "0"]}))
    for dialect in dialects_for(engine) if engine == "sqlite" else [engine]:
        assert select(database, nw.export_sql(model, dialect=dialect)) == [1, 0] * 3


@pytest.mark.parametrize("engine", DIALECTS)
@pytest.mark.parametrize(
    ("at_fit", "stored"),
    [
        (["02134", "10001", "99"], [2134, 10001, 99, 5]),
        (["3.10", "2", "x"], [3.1, 2.0, 7.0]),
        (["3.1", "3.10", "2"], ["3.10", "3.1", "2.0", "2"]),
        ([1, 2, "more"], ["1", "2", "more", "3"]),
        ([True, 2, "more"], ["1", "TRUE", "2.0", "more", "0"]),
        (["(0, 5]", "(5, 9]", "(9, 9.5]"], ["(0.0, 5.0]", "(5.0, 9.0]", "(9.0, 9.5]", "(0, 5]"]),
        ([b"wet", "d'é".encode(), b"x"], [b"wet", "d'é".encode(), b"x", b"y"]),
        (pd.Categorical([0.1, 0.2, 0.3]), np.float32([0.1, 0.2, 0.3, 0.4])),
        (pd.Categorical([2**60, 2**60 + 1, 3]), [2**60 + 1, 2**60, 3]),
        (["1.5", "2.25", "7.5"], ["1.5", " ", "NA", "2.5", "7"]),
        (["2020-01-01", "2020-03-01", "2020-05-01"], ["2020-01-02", "", "2020-03-01 10:00:00", "2021-01-01"]),
    ],
)
def test_a_value_means_the_same_in_any_type(engine, at_fit, stored, connect):
    model = cart(at_fit, [0, 1, 2])
    X = pd.DataFrame({"x": stored})
    assert select(connect(engine, X), nw.export_sql(model, dialect=engine)) == model.predict(X).tolist()


@pytest.mark.parametrize("engine", DIALECTS)
@pytest.mark.parametrize("words", [list("aAbB"), [word + end for word in "aAbB" for end in "0123"]])
def test_a_column_that_ignores_case(engine, words, connect):
    y = [int(word[0].isupper()) for word in words]
    database = connect(engine, pd.DataFrame({"x": words}))
    if engine == "postgresql":
        options = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
        database.execute(f"CREATE COLLATION IF NOT EXISTS NOCASE ({options})")
    database.execute("CREATE TEMPORARY TABLE u (position INTEGER, x TEXT COLLATE NOCASE)")
    database.execute("INSERT INTO u SELECT position, x FROM t")
    for dialect in dialects_for(engine):
        query = f"SELECT {nw.export_sql(cart(words, y), dialect=dialect)} FROM u ORDER BY position"
        assert [label for (label,) in database.execute(query).fetchall()] == y
    database.execute("DROP TABLE u")


@pytest.mark.parametrize("dialect", dialects_for("sqlite"))
@pytest.mark.parametrize("cells", [[1, 2], ["a", "b"]])
def test_a_misspelt_column_is_an_error_in_sqlite(dialect, cells, connect):
    with pytest.raises(sqlite3.OperationalError, match="no such column: x"):
        select(
            connect("sqlite", pd.DataFrame({"z": cells})), nw.export_sql(cart(cells, [0, 1]), dialect=dialect)
        )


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


@pytest.mark.parametrize("engine", DIALECTS)
@pytest.mark.parametrize("as_text", [False, True])
def test_a_time_zone_on_one_side_only_stops_the_query(engine, as_text, connect):
    plain = pd.Series(pd.to_datetime(["2024-01-01 10:00", "2024-01-01 11:00", None]))
    both = [plain, plain.dt.tz_localize("America/Lima")]
    both = [cells.astype(str).where(cells.notna()) for cells in both] if as_text else both
    for at_fit, other in (both, both[::-1]):
        sql = nw.export_sql(cart(at_fit, [0, 1, 2]), dialect=engine)
        assert select(connect(engine, pd.DataFrame({"x": at_fit})), sql) == [0, 1, 2]
        with pytest.raises(Exception, match=r"x should hold dates with(out)? a time zone, but holds 2024"):
            select(connect(engine, pd.DataFrame({"x": other})), sql)


@pytest.mark.parametrize("engine", DIALECTS)
@pytest.mark.parametrize("words", [["f", "t"], ["No", "Yes"]])
def test_words_that_were_loaded_as_booleans(engine, words, connect):
    for stored in (words, [False, True]):
        for dialect in dialects_for(engine):
            sql = nw.export_sql(cart(words, [0, 1]), dialect=dialect)
            assert select(connect(engine, pd.DataFrame({"x": stored})), sql) == [0, 1]


@pytest.mark.parametrize("engine", ["duckdb", "postgresql"])
def test_categories_that_were_loaded_as_timestamps(engine, connect):
    days = ["2024-01-01", "2024-01-02", "2024-01-03T09:30"]
    sql = nw.export_sql(cart(days, [0, 1, 2], categorical_features=["x"]), dialect=engine)
    for stored in (days, pd.to_datetime(days, format="ISO8601")):
        assert select(connect(engine, pd.DataFrame({"x": stored})), sql) == [0, 1, 2]


def test_duckdb_plans_a_column_of_many_numbers_among_words(connect):
    """A lookup of the numbers inside the lookup of the codes would take memory for every pair of arms."""
    tickets = [f"{number:04}" for number in range(60)] + list("ABCD")
    sql = nw.export_sql(cart(tickets, np.arange(64) // 8 % 2), dialect="duckdb")
    database = connect("duckdb", pd.DataFrame({"x": tickets}))
    (plan,) = database.execute("SELECT json_serialize_sql(?)", [f"SELECT {sql} FROM t"]).fetchone()
    assert plan.count('"when_expr"') < 10 * len(tickets)
    assert select(database, sql) == (np.arange(64) // 8 % 2).tolist()


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 command")
def test_a_forests_subqueries_leave_room_for_the_deepest_nesting():
    """Before 3.46, SQLite's parser has a small stack."""
    bits = np.arange(2**11)[:, None] >> np.arange(11) & 1  # Their parity takes a full, balanced tree.
    forest = nw.RandomForestClassifier(1, bootstrap=False, random_state=0).fit(bits, bits.sum(axis=1) % 2)
    row = ", ".join(f"1 AS x{column}" for column in range(11))
    query = f"SELECT count(*), max({nw.export_sql(forest)}) FROM (SELECT {row});"
    done = subprocess.run(["sqlite3"], input=query, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1|1\n", "")
