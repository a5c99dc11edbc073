"""Rows that carry names or masks of their own read as the table that they came from."""

import csv
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from nearwood._data import fit_schema

FRAME = pd.DataFrame({"a": np.arange(6.0), "b": np.arange(6.0) + 10})


def database_rows(frame):
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql("t", connection, index=False)
        connection.row_factory = sqlite3.Row
        return connection.execute("select * from t").fetchall()


@pytest.mark.parametrize(
    "rows_of", [database_rows, lambda frame: list(frame.itertuples()), lambda frame: list(frame.to_records())]
)
def test_rows_that_name_their_cells_are_read_by_name(rows_of):
    schema, rows = fit_schema(FRAME)[0], rows_of(FRAME[["b", "a"]])
    assert_array_equal(schema.read(rows).dense(), FRAME)
    assert_array_equal(schema.read(rows[2]).dense(), [[2, 12]])


def test_named_tuples_with_other_names_go_by_position():
    rows = list(FRAME.set_axis(["p", "q"], axis=1).itertuples(index=False))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_array_equal(fit_schema(FRAME)[0].read(rows).dense(), FRAME)


def test_series_with_integer_labels_read_alike_alone_and_in_a_list():
    frame = FRAME.set_axis([1, 0], axis=1)
    schema, row = fit_schema(frame)[0], frame.iloc[2][::-1]
    for X in row, [row]:
        assert_array_equal(schema.read(X).dense(), [[2, 12]])


def test_a_model_without_names_does_not_reorder_a_series():
    frame = FRAME.set_axis([1, 0], axis=1)
    schema = fit_schema(frame.to_numpy())[0]
    with pytest.raises(ValueError, match="Reshape your data"):
        schema.read(frame.iloc[2])
    with pytest.raises(ValueError, match="fitted without column names"):
        schema.read({"a": 2, "b": 12})


@pytest.mark.parametrize("masked_row", [0, 5])
@pytest.mark.parametrize("cells", [FRAME.to_numpy(), FRAME.to_numpy().astype(str)])
def test_rows_of_a_masked_array_keep_their_masks(cells, masked_row):
    X = np.ma.array(cells)
    X[masked_row, 1] = np.ma.masked
    expected = FRAME.to_numpy(copy=True)
    expected[masked_row, 1] = nan
    schema, table = fit_schema(list(X))
    assert_array_equal(table.dense(), expected)
    assert_array_equal(schema.read(list(X)).dense(), expected)


def test_a_column_with_several_values_a_row_is_refused():
    for X in np.zeros(3, [("a", "f8", (2,)), ("b", "i4")]), {"a": np.zeros((3, 2))}:
        with pytest.raises(ValueError, match="'a': Expected one cell a row"):
            fit_schema(X)


def test_a_reader_and_its_header_get_advice():
    lines = ["total", *map(str, range(20))]
    with pytest.raises(TypeError, match="Pass a list of its rows"):
        fit_schema(csv.reader(lines))
    with pytest.raises(ValueError, match="'total'.*header"):
        fit_schema(list(csv.reader(lines)))
