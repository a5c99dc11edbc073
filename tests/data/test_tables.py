"""Every way of writing a table gives the same schema and the same numbers."""

import json
import pickle
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from scipy import sparse

from nearwood._data import Schema, Table, fit_schema

CELLS = {
    "x": [1.5, None, -2.0, 1e60],
    "n": [3, 4, None, 3],
    "ok": [True, None, False, True],
    "word": ["b", "a", None, "a\0z"],
    "when": [datetime(1970, 1, 2), None, datetime(1969, 12, 31, 23, 59, 59, 500000), datetime(1970, 1, 1)],
    "wait": [timedelta(minutes=1), timedelta(milliseconds=-1), None, timedelta(0)],
}
KINDS = ["number", "number", "boolean", "category", "datetime", "duration"]
NUMBERS = [
    [1.5, 3, 1, 2, 86400, 60],
    [nan, 4, nan, 0, nan, -0.001],
    [-2, nan, 0, nan, -0.5, nan],
    [1e60, 3, 1, 1, 0, 0],
]


def rows_of(cells):
    return [list(row) for row in zip(*cells.values(), strict=True)]


NAMED = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda cells: pd.DataFrame(cells, dtype=object),
    "pandas nullable": lambda cells: pd.DataFrame(cells).astype(
        {"n": "Int64", "x": "Float64", "ok": "boolean", "word": "string[python]"}
    ),
    "pandas on arrow": lambda cells: pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow in chunks": lambda cells: pa.Table.from_batches(pa.table(cells).to_batches(3)),
    "arrow batch": pa.record_batch,
    "dict of columns": dict,
    "list of dicts": lambda cells: [dict(zip(cells, row, strict=True)) for row in rows_of(cells)],
}
UNNAMED = {"lists": rows_of, "objects": lambda cells: np.array(rows_of(cells), object)}


@pytest.mark.parametrize("copies", [1, 3000])
@pytest.mark.parametrize("form", [*NAMED, *UNNAMED])
def test_every_form_reads_alike(form, copies):
    X = (NAMED | UNNAMED)[form]({name: cells * copies for name, cells in CELLS.items()})
    schema, table = fit_schema(X)
    assert [column.kind for column in schema.columns] == KINDS
    assert schema.names == (tuple(CELLS) if form in NAMED else None)
    assert schema.columns[3].categories == ("a", "a\0z", "b")
    assert_array_equal(table.dense(), NUMBERS * copies)
    assert_array_equal(schema.read(X).dense(), NUMBERS * copies)


@pytest.mark.parametrize("form", NAMED)
def test_one_row_reads_as_it_does_among_many(form):
    schema = fit_schema(CELLS)[0]
    for row, numbers in enumerate(NUMBERS):
        X = NAMED[form]({name: cells[row : row + 1] for name, cells in CELLS.items()})
        assert_array_equal(schema.read(X).dense(), [numbers])


@pytest.mark.parametrize("n_levels, longest", [(1, 0), (40, 3), (3000, 32), (50, 33), (20_000, 8)])
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_long_columns_of_text_keep_every_value_apart(kind, n_levels, longest, rng):
    sizes = rng.integers(longest + 1, size=n_levels)
    names = ["é" * (longest // 2), "x" * longest, *("".join(rng.choice(list("abcdefgh"), n)) for n in sizes)]
    cells = [*names, None, "\0", "\0\0"] * (6000 // n_levels + 2)
    schema, table = fit_schema(pa.table({"name": pa.array(["cut off", *cells], kind)[1:]}))
    assert schema.columns[0].categories == tuple(sorted(set(cells) - {None}))
    assert list(map(schema.columns[0].decode, table.columns[0])) == cells


@pytest.mark.parametrize("frame", [pa.table, pl.DataFrame])
def test_decimals_round_as_python_rounds_them(frame, rng):
    cells = [Decimal(int(digits)).scaleb(-9) for digits in rng.integers(-(10**18), 10**18, 500)]
    assert_array_equal(fit_schema(frame({"x": [*cells, None]}))[1].columns[0], [*map(float, cells), nan])


@pytest.mark.parametrize("n_rows", [10, 400_000])
def test_a_frame_of_mixed_number_types_loses_no_digit(n_rows):
    X = pd.DataFrame({"f": np.float32(0.1), "i": np.arange(n_rows) + 2**40, "b": True})
    expected = np.column_stack([X[name].to_numpy(float) for name in X])
    assert_array_equal(fit_schema(X)[0].read(X).dense(), expected)


@pytest.mark.parametrize("empty", [pd.Series([None] * 9, dtype="string"), pd.Series([nan] * 9, dtype=object)])
def test_a_text_column_that_was_empty_at_fit_takes_anything_later(empty):
    schema = fit_schema(pd.DataFrame({"note": empty}))[0]
    for cells in ["late"] * 9, [1.5] * 9:
        assert np.isnan(schema.read(pd.DataFrame({"note": cells})).dense()).all()


@pytest.mark.parametrize("protocol", ["__arrow_c_stream__", "__dataframe__"])
def test_a_frame_of_another_library_is_read_through_arrow(protocol):
    table = pa.table({"x": [1.5, None], "word": ["b", "a"]})
    frame = type("Frame", (), {"columns": table.column_names, protocol: getattr(table, protocol)})()
    schema, found = fit_schema(frame)
    assert schema == fit_schema(table)[0]
    assert_array_equal(found.dense(), [[1.5, 1], [nan, 0]])


def test_from_dtype_takes_polars_categoricals():
    X = pl.DataFrame({"x": pl.Series(["b", "a", None], dtype=pl.Categorical)})
    assert fit_schema(X, "from_dtype")[0].columns[0].categories == ("a", "b")


def test_numbers_decode_to_the_cells_that_they_came_from():
    schema = fit_schema(CELLS)[0]
    expected = CELLS | {"when": [date(1970, 1, 2), None, CELLS["when"][2], date(1970, 1, 1)]}
    for column, numbers in zip(schema.columns, np.array(NUMBERS).T, strict=True):
        assert [column.decode(number) for number in numbers] == expected[column.name]


def test_a_dict_is_a_row():
    schema = fit_schema({"x": [1, 2], "word": ["a", "b"]})[0]
    assert_array_equal(schema.read({"word": "b", "other": [], "x": None}).dense(), [[nan, 1]])
    with pytest.raises(ValueError, match="no key 'word'"):
        schema.read({"x": 1})
    with pytest.raises(ValueError, match="'x' should hold numbers.*'many'"):
        schema.read({"x": "many", "word": "a"})


@pytest.mark.parametrize(
    "frame",
    [
        lambda words, order: pd.DataFrame({"size": pd.Categorical(words, order)}),
        lambda words, order: pl.DataFrame({"size": pl.Series(words, dtype=pl.Enum(order))}),
        lambda words, order: pa.table({"size": pd.Categorical(words, order)}),
    ],
)
def test_declared_order_is_kept_and_categories_match_by_value(frame):
    schema, table = fit_schema(frame(["high", "low", None], ["low", "mid", "high"]))
    assert schema.columns[0].categories == ("low", "mid", "high")
    assert_array_equal(table.columns[0], [2, 0, nan])
    later = frame(["new", "low", "high"] * 2, ["high", "new", "low"])
    assert_array_equal(schema.read(later).columns[0], [nan, 0, 2] * 2)


def test_polars_categoricals_are_sorted_and_nan_is_missing():
    frame = pl.DataFrame({"a": pl.Series(["z", "y", None], dtype=pl.Categorical), "x": [nan, None, 1]})
    assert_array_equal(fit_schema(frame)[1].dense(), [[1, nan], [0, nan], [nan, 1]])


def test_a_moment_is_one_number_in_every_unit_and_zone(rng):
    moments = rng.integers(-(2**41), 2**41, 200).astype("M8[ms]")
    schema, table = fit_schema({"t": moments})
    for later in (moments.astype("M8[us]"), moments.astype("M8[ns]"), moments.tolist(), moments.astype(str)):
        assert_array_equal(schema.read({"t": later}).columns[0], table.columns[0])
    zoned = pd.DataFrame({"t": moments}).apply(lambda t: t.dt.tz_localize(UTC).dt.tz_convert("Asia/Tokyo"))
    for frame in (zoned, pl.from_pandas(zoned), pa.table(zoned), zoned.astype(object)):
        assert_array_equal(fit_schema(frame)[1].columns[0], table.columns[0])
        with pytest.raises(ValueError, match="'t' should hold dates without a time zone"):
            schema.read(frame)


def test_nanoseconds_survive_in_one_row():
    frame = pd.DataFrame({"d": np.array([1, -2, 3], "m8[ns]")})
    schema, table = fit_schema(frame)
    assert_array_equal(table.columns[0], [1e-9, -2e-9, 3e-9])
    for form in (frame, pl.from_pandas(frame), pa.table(frame)):
        assert_array_equal(schema.read(form).columns[0], table.columns[0])


def test_numbers_are_not_read_as_dates():
    schema = fit_schema({"t": [date(2024, 1, 1)]})[0]
    with pytest.raises(ValueError, match="'t' should hold dates"):
        schema.read({"t": np.arange(9)})


def test_long_ids_stay_apart():
    ids = pd.DataFrame({"id": pd.array([2**60, 2**60 + 1, None] * 2, "Int64")})
    schema, table = fit_schema(ids, ["id"])
    assert_array_equal(table.columns[0], [0, 1, nan] * 2)
    assert schema.read({"id": 2**60 + 1}).dense() == 1


@pytest.mark.parametrize("chosen", [["b"], [1], [False, True], np.array([False, True]), "from_dtype"])
def test_categorical_features(chosen):
    frame = pd.DataFrame({"a": [1, 2, 3], "b": pd.Categorical([30, 10, 30])})
    schema, table = fit_schema(frame, chosen)
    assert_array_equal(schema.n_levels, [0, 2])
    assert_array_equal(table.dense(), [[1, 1], [2, 0], [3, 1]])


@pytest.mark.parametrize("chosen", [["c"], [2], [-1], [True], "all", 1, [0.5]])
def test_bad_categorical_features(chosen):
    with pytest.raises(ValueError, match="categorical_features"):
        fit_schema({"a": [1], "b": [2]}, chosen)


def test_without_categories_text_must_be_numbers():
    schema, table = fit_schema([["1.5"], ["2"]], None)
    assert_array_equal(table.columns[0], [1.5, 2])
    assert schema.read([["3"]]).dense() == 3
    with pytest.raises(ValueError, match="Column 0 holds text but is not among categorical_features"):
        fit_schema([["1.5"], ["a"]], None)


def test_few_whole_numbers_can_be_categories():
    X = np.column_stack(
        [np.arange(600) % 16, np.arange(600) % 17, np.arange(600) % 2 / 2, np.arange(600) // 30]
    )
    X[0, 0] = nan
    schema, table = fit_schema(X, whole_number_levels=16)
    assert_array_equal(schema.n_levels, [16, 0, 0, 0])
    assert_array_equal(table.dense(), X)
    assert fit_schema([[True], [False]], whole_number_levels=16)[0].columns[0].categories == (False, True)
    assert not fit_schema(X, None, whole_number_levels=16)[0].n_levels.any()


def test_a_stray_word_does_not_turn_numbers_into_categories():
    assert fit_schema([[2], ["more"], [1]])[0].columns[0].categories == (1, 2, "more")
    with pytest.raises(ValueError, match=r"'x' mixes numbers with text such as '\?'"):
        fit_schema({"x": [*range(50), "?"]})


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i8", "u2", "?"])
def test_arrays_are_not_copied(dtype):
    X = np.asfortranarray(np.eye(3), dtype)
    schema, table = fit_schema(X)
    assert np.shares_memory(table.matrix, X) and np.shares_memory(schema.read(X).matrix, X)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_unusual_arrays():
    X = np.array([[1.0, 2], [3, 4]])
    records = np.rec.fromarrays(X.T, names="a,b")
    for unusual in (
        X.astype(">f8"),
        X.astype("f2"),
        X.astype("g"),
        np.matrix(X),
        records,
        [[Decimal(1), 2], (3, 4)],
    ):
        assert_array_equal(fit_schema(unusual)[1].dense(), X)
    assert_array_equal(fit_schema(np.ma.masked_equal(X, 2))[1].dense(), [[1, nan], [3, 4]])


def test_dense_narrows_only_without_loss():
    assert Table([np.array([2**24]), np.float32([1])]).dense().dtype == np.float32
    assert Table([np.array([2**24 + 1]), np.float32([1])]).dense().tolist() == [[2**24 + 1, 1]]


def test_sparse_input_is_made_canonical_without_being_written_to():
    data, indices = np.array([1, 2, 3]), np.array([1, 0, 1])
    data.flags.writeable = indices.flags.writeable = False
    table = fit_schema(sparse.csr_matrix((data, indices, [0, 3, 3]), shape=(2, 2)))[1]
    assert table.csr().data.tolist() == table.csc().data.tolist() == [2, 4]
    assert_array_equal(table.take(np.array([1, 0])).dense(), [[0, 0], [2, 4]])


@pytest.mark.parametrize("layout", ["csr", "csc", "dok"])
def test_sparse_categories_equal_dense_ones(layout, rng):
    X = rng.integers([0, -1, 1, 0], 3, (40, 4)) * [1, 1, 1, 0.5]
    later = rng.integers(-2, 4, (30, 4)).astype(float)
    later[0] = nan
    schema, table = fit_schema(sparse.coo_array(X).asformat(layout), whole_number_levels=16)
    expected, dense = fit_schema(X, whole_number_levels=16)
    assert schema == expected and table.is_sparse
    assert_array_equal(table.dense(), dense.dense())
    assert_array_equal(
        schema.read(sparse.coo_array(later).asformat(layout)).dense(), schema.read(later).dense()
    )


def test_sparse_indices_out_of_range_never_reach_a_kernel():
    X = sparse.csr_array(np.eye(2))
    X.indices[1] = 7
    with pytest.raises(ValueError, match="malformed"):
        fit_schema(X)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([1, 2], ValueError, "Reshape your data"),
        (pd.Series([1, 2]), ValueError, "Reshape your data"),
        (np.zeros((0, 2)), ValueError, r"0 sample\(s\)"),
        (pd.DataFrame({"a": []}), ValueError, r"0 sample\(s\)"),
        (np.zeros((2, 0)), ValueError, r"0 feature\(s\)"),
        (np.zeros((2, 2, 2)), ValueError, "dim 3"),
        ([[1, 2], [3]], ValueError, "Row 1"),
        (np.ones((2, 2), complex), ValueError, "Complex data not supported"),
        ([[1, {}]], TypeError, "Column 1.*'dict'"),
        ({"a": [1], "b": [1, 2]}, ValueError, "different lengths"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "repeated"),
        (pl.LazyFrame({"a": [1]}), TypeError, "collect"),
    ],
)
def test_bad_tables(X, error, message):
    with pytest.raises(error, match=message):
        fit_schema(X)


@pytest.mark.parametrize(
    ("names", "message"),
    [([20, 10], "holds 20, but held 10"), ([10], "missing:\n- 20"), ([10, 20, 5], "time:\n- 5")],
)
def test_other_columns_are_named(names, message):
    schema = fit_schema(pd.DataFrame([[1, 2]], columns=[10, 20]))[0]
    with pytest.raises(ValueError, match=message):
        schema.read(pd.DataFrame([[1] * len(names)], columns=names))


def test_a_schema_survives_json_and_pickle():
    odd = [b"\xff", date(2020, 1, 1), timedelta(days=-1), np.inf, 2**70, True, "é", np.timedelta64(1, "ns")]
    schema = fit_schema(CELLS | {"odd": odd[:4], "odder": odd[4:]}, ["word", "odd", "odder"])[0]
    assert Schema.from_json(json.loads(json.dumps(schema.to_json(), allow_nan=False))) == schema
    assert pickle.loads(pickle.dumps(schema)) == schema


@pytest.mark.parametrize(
    "stored",
    [
        None,
        [],
        [{"name": "a"}],
        [{"name": "a", "kind": "category"}],
        [{"name": "a", "kind": "category", "categories": [1, 1]}],
        [{"name": "a", "kind": "category", "categories": [[1]]}],
        [{"name": "a", "kind": "number"}, {"name": None, "kind": "number"}],
    ],
)
def test_a_damaged_schema_is_refused(stored):
    with pytest.raises(ValueError, match="not valid"):
        Schema.from_json(stored)
