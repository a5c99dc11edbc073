"""A value means the same however it is spelt, at fit and at predict."""

import csv
import io
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from scipy import sparse

import nearwood
from nearwood import C45Classifier, DecisionTreeClassifier, ID3Classifier, KNeighborsClassifier
from nearwood._data import Schema, encode_labels, fit_labels, fit_schema

CLASSIFIERS = [DecisionTreeClassifier, lambda **options: KNeighborsClassifier(1, **options)]
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table, dict]
TEXT_TABLES = {
    "text array": lambda cells: np.array(cells)[:, None],
    "bytes array": lambda cells: np.array(cells, "S")[:, None],
    "object array": lambda cells: np.array(cells, object)[:, None],
    "csv.reader": lambda cells: list(csv.reader(f'"{cell}"' for cell in cells)),
    "csv.DictReader": lambda cells: list(csv.DictReader(io.StringIO("\n".join(["x", *cells])))),
}
LONG = 17 * 10**17


def column_of(X, *args, **options):
    return fit_schema(X, *args, **options)[0].columns[0]


@pytest.mark.parametrize("make", CLASSIFIERS)
@pytest.mark.parametrize("form", TEXT_TABLES.values(), ids=TEXT_TABLES)
@pytest.mark.parametrize("suffix", [".5", ""])
def test_a_table_of_text_holds_numbers(form, make, suffix):
    model = make().fit(form([f"{n}{suffix}" for n in range(1, 21)]), [0] * 10 + [1] * 10)
    assert model.predict(form(["2.25", "17.25"])).tolist() == [0, 1]


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("gap", [" ", "", "NA", "nan", "null"])
def test_amounts_held_as_text_are_numbers(frame, gap):
    amounts = [n + 0.25 for n in range(59)]
    schema, table = fit_schema(frame({"amount": [*map(str, amounts), gap]}))
    assert_array_equal(table.columns[0], [*amounts, nan])
    for later in (["99.5", gap], [99.5, None]):
        assert_array_equal(schema.read(frame({"amount": later})).columns[0], [99.5, nan])


@pytest.mark.parametrize(
    "X",
    [
        *(frame({"postcode": [str(10_000 + n) for n in range(60)]}) for frame in FRAMES),
        [["10001", 1.5], ["10002", 2.5]],
        np.array([["02134"], ["10001"]]),
        np.array([["2024_01"], ["2024_02"]]),
        np.array([["NA"], ["inf"]]),
        {"x": ["1E5", "2E3", "17"]},
        {"x": ["true", "false"]},
        {"x": [*(f"{n}.5" for n in range(50)), "V1", "V2", "V3", "E4"]},
        pd.DataFrame({"x": pd.Categorical(["1.5", "2.5"])}),
    ],
)
def test_codes_stay_categories(X):
    assert column_of(X).kind == "category"


def test_named_categories_keep_every_spelling():
    assert column_of({"x": ["3.1", "3.10", "3.2"]}, ["x"]).categories == ("3.1", "3.10", "3.2")


@pytest.mark.parametrize("spell", [float, "{}.5".format, "2024-01-{:02}".format])
def test_a_stray_word_is_refused_however_the_others_are_spelt(spell):
    with pytest.raises(ValueError, match=r"'x' mixes \w+ with text such as '\?'"):
        fit_schema({"x": [*map(spell, range(1, 30)), "?"]})


def test_iso_text_holds_dates():
    schema, table = fit_schema({"day": ["1970-01-02", "", "1970-01-01T00:01"]})
    assert_array_equal(table.columns[0], [86400, nan, 60])
    assert schema.read({"day": date(1970, 1, 3)}).dense() == 2 * 86400


SAME = [
    ["wet", b"wet", np.str_("wet"), np.bytes_(b"wet")],
    ["é", "é".encode()],
    [2, "2", 2.0, b"2", np.int8(2), np.float32(2), Decimal("2.0")],
    [2, "2.0"],
    [2134, "02134"],
    [0.1, np.float32(0.1), Decimal("0.1"), "0.1"],
    [2**60 + 1, np.uint64(2**60 + 1), Decimal(2**60 + 1), str(2**60 + 1)],
    [True, "True", np.True_, 1],
    [False, "FALSE"],
    [date(2024, 1, 31), datetime(2024, 1, 31), pd.Timestamp("2024-01-31"), "2024-01-31"],
    [UUID(int=7), str(UUID(int=7))],
    [pd.Interval(0, 5), pd.Interval(0.0, 5.0)],
]


@pytest.mark.parametrize("spellings", SAME, ids=lambda spellings: repr(spellings[:2]))
def test_one_value_is_one_category(spellings):
    for at_fit in spellings:
        schema, table = fit_schema({"c": [at_fit, "x"]}, ["c"])
        code = table.columns[0][0]
        for later in spellings:
            assert schema.read({"c": later}).dense() == code
            assert_array_equal(schema.read({"c": [later] * 6}).columns[0], [code] * 6)
    assert len(column_of({"c": [*spellings, "x"]}, ["c"]).categories) == 2


def test_float32_categories_match_float64_ones():
    cells = np.array([[0.1], [0.7], [16_777_217]])
    assert_array_equal(fit_schema(cells, [0])[0].read(cells.astype("f4")).columns[0], [0, 1, nan])


@pytest.mark.parametrize(
    ("at_fit", "later", "message"),
    [
        (["a", "b"], 1, "held text at fit, but now holds 1"),
        ([1, 2], "a", "held numbers at fit, but now holds the text 'a'"),
        (["02", "002"], 2, "could be '002' or '02'"),
        ([2**60, 2**60 + 1], float(2**60), "too few digits"),
        ([datetime(2024, 1, 1)], datetime(2024, 1, 1, tzinfo=UTC), "without a time zone"),
    ],
)
def test_a_value_that_cannot_be_matched_is_refused(at_fit, later, message):
    schema = fit_schema({"c": at_fit}, ["c"])[0]
    for cells in later, [later] * 6:
        with pytest.raises(ValueError, match=f"'c' .*{message}"):
            schema.read({"c": cells})


def test_a_new_code_is_unseen_in_either_spelling():
    schema = fit_schema({"zip": ["1", "2"]})[0]
    assert_array_equal(schema.read({"zip": [2, 3, "3", "2.0", "x"]}).columns[0], [1, nan, nan, nan, nan])


def test_a_stored_schema_keeps_apart_what_it_held_apart():
    stored = [{"name": "c", "kind": "category", "categories": [2, "2", "a", {"bytes": "61"}]}]
    assert_array_equal(
        Schema.from_json(stored).read({"c": [2, "2", "a", b"a", 2.0]}).columns[0], [0, 1, 2, 3, 0]
    )


@pytest.mark.parametrize("make", CLASSIFIERS)
@pytest.mark.parametrize(
    "spellings",
    [
        [[b"dry", b"wet"], ["dry", "wet"], np.array([b"dry", b"wet"]), pl.Series([b"dry", b"wet"])],
        [[1, 2], ["1", "2"], [1.0, 2.0], np.array([1, 2], object), pd.Categorical([1, 2])],
        [[False, True], ["False", "True"], [0, 1]],
        [[2**63, 2**63 + 1], np.array([2**63, 2**63 + 1], np.uint64)],
    ],
)
def test_labels_match_in_every_spelling(make, spellings):
    for at_fit in spellings:
        model = make().fit([[0], [1]], at_fit)
        for later in spellings:
            assert model.score([[0], [0]], later, sample_weight=[3, 1]) == 0.75
            assert encode_labels(later, [model.classes_]).tolist() == [[0], [1]]


def test_score_refuses_labels_of_another_kind():
    with pytest.raises(ValueError, match="fitted on labels such as 'dry'"):
        DecisionTreeClassifier().fit([[0], [1]], ["dry", "wet"]).score([[0], [1]], [0, 1])


def test_score_needs_every_output_right_and_knows_outliers():
    model = DecisionTreeClassifier().fit([[0], [1]], [["a", 1], ["b", 2]])
    assert model.score([[0], [1]], [["a", 1], ["b", 1]]) == 0.5
    model = nearwood.RadiusNeighborsClassifier(0.1, outlier_label=-1).fit([[0], [1]], [0, 1])
    assert model.score([[0], [5], [5], [5]], [0, -1, 7, 1]) == 0.5


def test_one_label_in_two_spellings_is_one_class():
    (classes,), codes = fit_labels([b"a", "a", 1, "1"], 4)
    assert classes.tolist() == ["1", "a"] and codes.ravel().tolist() == [1, 1, 0, 0]
    assert len(fit_labels([2**63 + 1, 2**63 + 2, -1, 0.0], 4)[0][0]) == 4
    model = DecisionTreeClassifier(class_weight={"a": 3}).fit([[0], [0]], [b"a", b"b"])
    assert model.predict_proba([[0]]).tolist() == [[0.75, 0.25]]


@pytest.mark.parametrize(
    "form",
    [
        lambda ids: np.array(ids)[:, None],
        lambda ids: np.array(ids, np.uint64)[:, None],
        lambda ids: np.array(ids).astype(str)[:, None],
        lambda ids: sparse.csr_array(np.array(ids)[:, None]),
        lambda ids: [[each, 0.5] for each in ids],
        lambda ids: {"x": [*ids, 0.5]},
        lambda ids: {"x": [each * 10**9 + each for each in ids]},
        lambda ids: pd.DataFrame({"x": ids, "y": 0.5}),
        lambda ids: pd.DataFrame({"x": pd.array([*ids, None], "Int64")}),
        lambda ids: pd.DataFrame(
            {"x": pd.arrays.SparseArray(ids), "y": pd.arrays.SparseArray([0.5] * 100, fill_value=0)}
        ),
        lambda ids: pd.DataFrame({"x": np.array(ids, "M8[ns]")}),
        lambda ids: pd.DataFrame({"x": np.array(ids, "M8[ns]")}).astype(object),
        lambda ids: pl.DataFrame({"x": [*ids, None]}),
        lambda ids: pl.DataFrame({"x": list(map(Decimal, ids))}),
        lambda ids: pa.table({"x": list(map(Decimal, ids))}),
        lambda ids: pa.table({"x": pa.array(ids, pa.timestamp("ns", "UTC"))}),
    ],
)
def test_values_that_float64_would_merge_are_refused(form):
    with pytest.raises(ValueError, match="Column ('x'|0) holds .* which float64 cannot tell apart"):
        nearwood.NearestNeighbors().fit(form([LONG + n for n in range(100)]))
    table = fit_schema(form([LONG + 10**6 * n for n in range(100)]))[1]
    assert len(np.unique(table.columns[0][:100])) == 100


@pytest.mark.parametrize("y", [[LONG, LONG + 1, 0], [LONG, LONG + 1, 0.5], [str(LONG), str(LONG + 1), "0"]])
def test_regression_targets_that_float64_would_merge_are_refused(y):
    with pytest.raises(ValueError, match="y holds .* which float64 cannot tell apart"):
        nearwood.DecisionTreeRegressor().fit([[0], [1], [2]], y)


def test_text_under_a_mask_decides_nothing():
    assert column_of(np.ma.array([["1.5"], ["x"], ["2.5"]], mask=[[0], [1], [0]])).kind == "number"


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_a_series_is_a_row(make):
    X = pd.DataFrame({"a": [0, 1, 2], "b": [0.5, 9.0, 0.5]})
    for frame in X, X.set_axis([0, 1], axis=1):
        model = make().fit(frame, [0, 1, 0])
        assert model.predict(frame.iloc[1][::-1]).tolist() == [1]
    assert make().fit(X, [0, 1, 0]).predict([row[::-1] for _, row in X.iterrows()]).tolist() == [0, 1, 0]
    for column in X[["a"]], X[["a"]].to_numpy():
        with pytest.raises(ValueError, match="Reshape your data"):
            make().fit(column, [0, 1, 0]).predict(X["a"])


def test_sparse_columns_of_several_types_stay_sparse():
    X = pd.get_dummies(pd.Series(list("abca")), sparse=True).assign(n=pd.arrays.SparseArray([0, 0, 7, 0]))
    table = fit_schema(X)[1]
    assert table.is_sparse
    assert_array_equal(table.dense(), X.sparse.to_dense().to_numpy(float))


def test_arrow_extension_types():
    ids = [UUID(int=1), UUID(int=2), None]
    X = pa.table(
        {
            "ok": pa.ExtensionArray.from_storage(pa.bool8(), pa.array([5, 0, None], pa.int8())),
            "id": pa.array([each and each.bytes for each in ids], pa.uuid()),
        }
    )
    schema, table = fit_schema(X)
    assert schema == fit_schema({"ok": [True, False, None], "id": ids})[0]
    assert_array_equal(table.dense(), [[1, 0], [0, 1], [nan, nan]])


@pytest.mark.parametrize("make", [ID3Classifier, C45Classifier, DecisionTreeClassifier])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_rows_of_weight_zero_do_not_change_the_tree(make, form, rng):
    X, queries = rng.integers(20, size=(2, 400, 3))
    y, counts = (X.sum(axis=1) + rng.integers(2, size=400)) % 3, X.max(axis=1) <= 11
    model, expected = make().fit(form(X), y, counts * 1.0), make().fit(form(X[counts]), y[counts])
    assert model.schema_ == expected.schema_
    assert_array_equal(model.predict_proba(form(queries)), expected.predict_proba(form(queries)))


@pytest.mark.parametrize(
    "make", [C45Classifier, lambda **options: KNeighborsClassifier(1, metric="gower", **options)]
)
def test_rows_of_weight_zero_do_not_change_the_schema(make):
    X = {
        "word": ["a", "b", "secret", "secret"],
        "amount": ["1.5", "2.5", "?", "3.5"],
        "id": [1, 2, LONG, LONG + 1],
        "day": [date(2024, 1, 1), None, 7, None],
    }
    expected = make().fit({name: cells[:2] for name, cells in X.items()}, [0, 1]).schema_
    assert make().fit(X, [0, 1, 1, 1], [1, 1, 0, 0]).schema_ == expected
    assert make(class_weight={2: 0}).fit(X, [0, 1, 2, 2]).schema_ == expected


@pytest.mark.parametrize("make", [*CLASSIFIERS, ID3Classifier, C45Classifier])
def test_another_label_in_each_of_many_rows_is_refused(make):
    y = np.arange(150_000)
    with pytest.raises(ValueError, match="150,000 different labels.*regression target"):
        make().fit(y[:, None], y)
    assert len(make().fit(y[:50, None] + 0.5, y[:50]).classes_) == 50


@pytest.mark.parametrize("index", [-1, 4, 2**30])
@pytest.mark.parametrize(
    ("layout", "indices"),
    [
        ("coo", lambda X: X.row),
        ("coo", lambda X: X.col),
        ("csr", lambda X: X.indices),
        ("csc", lambda X: X.indices),
        ("bsr", lambda X: X.indices),
        ("lil", lambda X: X.rows[0]),
    ],
)
def test_a_sparse_index_out_of_range_is_refused(layout, indices, index):
    X = sparse.csr_array(np.eye(4)).asformat(layout)
    schema = fit_schema(X)[0]
    indices(X)[0] = index
    for read in fit_schema, schema.read:
        with pytest.raises(ValueError, match="malformed"):
            read(X)


def test_sparse_offsets_out_of_order_are_refused():
    X = sparse.csr_array((2, 2))
    X.indptr[1] = 5
    with pytest.raises(ValueError, match="malformed"):
        fit_schema(X)


def test_true_stored_twice_is_one():
    assert fit_schema(sparse.csr_array(([True, True], [0, 0], [0, 2]), (1, 1)))[1].dense() == 1


@pytest.mark.parametrize("at_fit", ["f2", "f4", "f8", "U9"])
@pytest.mark.parametrize("later", ["f2", "f4", "f8", "U9"])
def test_fractions_match_in_every_width(at_fit, later):
    cells = np.array([["0.1"], ["-5.9"], ["100.1"], ["0.25"], ["0.7"]])
    schema, table = fit_schema(cells[:4].astype(at_fit), [0])
    expected = [*table.columns[0], nan]
    assert_array_equal(schema.read(cells.astype(later)).columns[0], expected)
    assert_array_equal([schema.read([row]).dense().item() for row in cells.astype(later).tolist()], expected)


@pytest.mark.parametrize("pair", [[256.2, 256.25], [1048576.2, 1048576.25]])
def test_a_number_and_its_nearest_narrow_float_can_both_be_categories(pair):
    for at_fit in pair, list(map(str, pair)):
        schema = fit_schema({"c": at_fit}, ["c"])[0]
        for later in pair, list(map(str, pair)):
            assert schema.read({"c": later}).columns[0].tolist() == [0, 1]


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="longdouble is float64 here")
def test_long_doubles_keep_their_digits():
    ids = np.array([[2**62], [2**62 + 1]]).astype(np.longdouble)
    for X in ids, {"x": ids[:, 0]}, pd.DataFrame(ids):
        assert column_of(X, [0]).categories == (2**62, 2**62 + 1)
        with pytest.raises(ValueError, match="float64 cannot tell apart"):
            fit_schema(X)
    assert fit_labels(ids[:, 0], 2)[0][0].tolist() == [2**62, 2**62 + 1]


def test_a_long_decimal_that_a_float_could_hold_is_still_exact():
    assert column_of({"x": [Decimal(2**62), Decimal(2**62 + 1)]}, ["x"]).categories == (2**62, 2**62 + 1)


@pytest.mark.parametrize("categorical", ["auto", ["t"]])
def test_the_hour_that_repeats_when_clocks_go_back_is_two_hours(categorical):
    utc = pd.Series(pd.to_datetime(["2024-10-27 00:30", "2024-10-27 01:30"] * 3, utc=True))
    local = utc.dt.tz_convert("Europe/Oslo")
    objects = [moment.astimezone(ZoneInfo("Europe/Oslo")) for moment in map(pd.Timestamp.to_pydatetime, utc)]
    spellings = [utc, local, objects, list(local), pa.array(local)]
    for at_fit in [*spellings, local.astype("category")]:
        schema, table = fit_schema({"t": at_fit}, categorical)
        assert len(np.unique(table.columns[0])) == 2
        for later in spellings:
            for each in schema, Schema.from_json(schema.to_json()):
                assert_array_equal(each.read({"t": later}).columns[0], table.columns[0])
    assert fit_labels(objects, 6)[1].ravel().tolist() == [0, 1] * 3


@pytest.mark.parametrize(
    ("y", "outlier", "expected"),
    [
        ([b"a", b"b"], "b", b"b"),
        (np.array([b"a", b"b"]), "other", b"other"),
        (["a", "b"], b"other", "other"),
        ([0, 1], "1", 1),
        (np.array(["2024-01-01", "2024-02-01"], "M8[D]"), "2024-02-01", date(2024, 2, 1)),
    ],
)
def test_an_outlier_label_is_spelt_as_the_classes_are(y, outlier, expected, tmp_path):
    model = nearwood.RadiusNeighborsClassifier(0.1, outlier_label=outlier).fit([[0], [1]], y)
    nearwood.save(model, tmp_path / "model")
    for each in model, nearwood.load(tmp_path / "model"):
        assert each.predict([[9]]).tolist() == [expected]
        if expected in each.classes_.tolist():
            assert each.predict_proba([[9]]).tolist() == [[0, 1]]
