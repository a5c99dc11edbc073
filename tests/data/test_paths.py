"""Small frames are read cell by cell, and large ones column by column. Both must give the same numbers."""

from datetime import date, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from nearwood._data import fit_schema

FLOATS = [0.1, -0.0, 5e-324, 1.7e308, np.inf, -np.inf, None]
IDS = [2**60, 2**60 + 1, -(2**63) + 1, 2**63 - 1, 0, None]
TEXT = ["", " ", "a", "a\0", "é" * 40, "NA", None]
MOMENTS = pd.to_datetime(pd.Series([1, -1001, 17 * 10**17 + 1499, 17 * 10**17 + 4501, None], dtype="Int64"))
COLUMNS = {
    "float64": pd.Series(FLOATS),
    "float32": pd.Series([0.1, 3e38, 1e-45, None], dtype="f4"),
    "float16": pd.Series([0.1, 65504, None], dtype="f2"),
    "Float64": pd.Series(FLOATS, dtype="Float64"),
    "int8": pd.Series([-128, 127, 0], dtype="i1"),
    "int64": pd.Series(IDS[:-1]),
    "uint64": pd.Series([0, 2**64 - 1, 2**63 + 1], dtype="u8"),
    "Int64": pd.Series(pd.array(IDS, "Int64")),
    "bool": pd.Series([True, False]),
    "boolean": pd.Series([True, False, None], dtype="boolean"),
    "text": pd.Series(TEXT, dtype="string"),
    "text objects": pd.Series(TEXT, dtype=object),
    "amounts": pd.Series(["1.5", " ", "1e3", "-inf", "nan", None]),
    "iso dates": pd.Series(["2024-01-31", "1969-12-31T23:59:59.5", "", None]),
    "bytes": pd.Series([b"a", b"\xff", b"", None]),
    "mixed": pd.Series([2, "2", "x", b"x", 0.5, None]),
    "decimals": pd.Series([Decimal("0.1"), Decimal("-12345678901234.5678"), None]),
    "long decimals": pd.Series([Decimal(2**70 + 1), Decimal(3), None]),
    "uuids": pd.Series([UUID(int=1), UUID(int=2), None]),
    "text categories": pd.Series(pd.Categorical(TEXT, [*TEXT[:-1], "unused"])),
    "id categories": pd.Series(pd.Categorical.from_codes([0, 1, 2, -1], IDS[:3])),
    "float32 categories": pd.Series([0.1, 0.7, None], dtype="f4").astype("category"),
    "bool categories": pd.Series([True, False, None]).astype("category"),
    "date categories": MOMENTS.astype("category"),
    "bins": pd.cut(pd.Series([1, 7, 12, None]), [0, 5, 10, 15]),
    "fractional bins": pd.cut(pd.Series([1, 7, 12, None]), [0, 5.5, 10, 15]),
    "moments": MOMENTS,
    "zoned": MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "far dates": pd.Series(np.array(["0001-01-01", "9999-12-31", "NaT"], "M8[ms]")),
    "dates": pd.Series([date.min, date.max, None]),
    "periods": pd.Series(pd.PeriodIndex(["2024-01", "1960-05", None], freq="M")),
    "durations": MOMENTS - pd.Timestamp(0),
    "timedeltas": pd.Series([timedelta(days=-9999), timedelta(microseconds=1), None], dtype=object),
    "times": pd.Series([time(0), time(23, 59, 59, 999_999), None]),
    "sparse": pd.Series(pd.arrays.SparseArray([0, 0, 7, 2**40])),
    "sparse with gaps": pd.Series(pd.arrays.SparseArray([None, 1.5, 0.0], dtype=float)),
}
ONLY_PANDAS = {"mixed", "sparse", "sparse with gaps"}
NOT_POLARS = {"bins", "fractional bins", "periods", "uuids"}


def arrow_table(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


LIBRARIES = {
    "pandas": lambda frame: frame,
    "arrow": arrow_table,
    "pandas on arrow": lambda frame: arrow_table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda frame: pl.from_arrow(arrow_table(frame)),
    "dicts": lambda frame: [{name: frame[name].iloc[row] for name in frame} for row in range(len(frame))],
}


def libraries_for(name):
    if name in ONLY_PANDAS:
        return ["pandas", "dicts"]
    return [library for library in LIBRARIES if library != "polars" or name not in NOT_POLARS]


@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize("name", COLUMNS)
def test_any_few_rows_read_as_they_did_at_fit(name, categorical, rng):
    cells = COLUMNS[name]
    if not categorical and name in ("int64", "Int64"):
        cells = cells[1:]  # The first two are one float.
    frame = pd.DataFrame({"x": cells, "beside": np.float32(0.5)}).reset_index(drop=True)
    schema, table = fit_schema(frame, ["x"] if categorical else "auto")
    expected = table.dense()
    assert_array_equal(np.isnan(expected[:, 0])[frame["x"].isna()], True)
    assert len(np.unique(expected[:, 0])) > 1
    for library in libraries_for(name):
        for n_rows in (1, 1, 1, 2, 3, 4, 5, 6000 if "text" in name and library != "dicts" else 20):
            rows = rng.integers(len(frame), size=n_rows)
            for columns in frame.iloc[rows], frame.iloc[rows].astype({"beside": object}):
                found = schema.read(LIBRARIES[library](columns)).dense()
                assert_array_equal(found, expected[rows], f"{library}, rows {rows[:5]}")


def test_bins_with_a_gap_read_alike_in_three_rows_and_in_six():
    frame = pd.DataFrame({"age": COLUMNS["bins"]})
    schema = fit_schema(frame)[0]
    assert_array_equal(schema.read(frame[1:]).columns[0], [1, 2, np.nan])
    assert_array_equal(schema.read(pd.concat([frame[1:]] * 2)).columns[0], [1, 2, np.nan] * 2)


@pytest.mark.parametrize("n_rows", [1, 6])
def test_a_declared_value_that_no_row_holds_is_no_error(n_rows):
    schema = fit_schema({"x": [1.5, 2.5]})[0]
    later = pd.DataFrame({"x": pd.Categorical(["3.5"] * n_rows, ["3.5", "?"])})
    assert_array_equal(schema.read(later).columns[0], [3.5] * n_rows)


@pytest.mark.parametrize("n_rows", [1, 6])
def test_a_number_beyond_float64_is_refused(n_rows):
    with pytest.raises(ValueError, match="'x' holds a whole number too large"):
        fit_schema({"x": [1.5, 2.5]})[0].read({"x": [10**400] * n_rows})
