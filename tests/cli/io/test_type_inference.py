"""What the cells of a text file mean, at fit and afterwards."""

from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_helpers import read, write

import nearwood as nw
from nearwood._cli.io import parsing
from nearwood._cli.io.columns import plain_numbers
from nearwood._cli.options import FileOptions


@pytest.mark.parametrize("codes", ["3.1 3.10 3.2", "250 250.0 250.00", "1e3 1000 +1000", "1 1.0 2"])
def test_codes_that_are_written_differently_stay_different(nearwood, codes):
    write("codes.csv", "code,y\n" + "".join(f"{code},c{i}\n" for i, code in enumerate(codes.split())) * 3)
    nearwood("fit codes.csv --target y --categorical code -o m")
    assert nearwood("predict m codes.csv").out.split()[1:4] == ["c0", "c1", "c2"]


@pytest.mark.parametrize("first", [1234567890123456789, 12345678901234567890])
def test_long_numbers_are_not_merged(first):
    content = "account,serial,y\n" + "".join(f"{first + i % 2},{first + i},a\n" for i in range(12))
    assert read(content)[1][:2] == [[str(first), "a"], [str(first + 1), "a"]]


def test_times_of_day(nearwood):
    assert [row[0] for row in read("at,y\n" + "9:30,a\n12:00:01,b\n" * 3)[1][:2]] == [
        timedelta(hours=9.5),
        timedelta(hours=12, seconds=1),
    ]
    nearwood("fit data.csv --target y -o m")
    assert nearwood("predict m data.csv").out.split()[1:3] == ["a", "b"]


def test_a_model_of_the_first_release_takes_durations_as_counts(nearwood):
    nw.save(nw.DecisionTreeClassifier().fit({"wait": [0, 1000]}, ["a", "b"]), "m")
    pq.write_table(pa.table({"wait": pa.array([0, 1000], pa.duration("ms"))}), "new.parquet")
    assert nearwood("predict m new.parquet").out.split()[1:] == ["a", "b"]


def test_a_quoted_word_is_a_word(nearwood):
    content = "x,region,y\n" + '1,"NA",a\n"NA","EU",b\n2,"AS",c\n3,NA,d\n' * 3
    assert read(content)[1][:4] == [[1, "NA", "a"], [None, "EU", "b"], [2, "AS", "c"], [3, None, "d"]]
    assert read(content, missing=["NA"])[1][0] == [1, None, "a"]
    assert len(read(content, "region")[1]) == 9
    nearwood("fit data.csv --target y --drop x -o m")
    assert nearwood("predict m data.csv").out.split()[1:5] == list("abcd")
    write("bare.csv", "region\nNA\nEU\n")
    assert nearwood("predict m bare.csv").out.split()[1:] == list("ab")


def test_an_option_keeps_a_bare_na(nearwood):
    write("bare.csv", "region,y\n" + "NA,NA\nEU,b\n,c\n" * 3)
    nearwood("fit bare.csv --target y --not-missing NA -o m")
    assert nearwood("predict m bare.csv").out.split()[1:4] == ["NA", "b", "c"]


def test_the_model_remembers_the_century(nearwood):
    write("born.csv", "born,y\n" + "15/03/55,old\n15/03/60,old\n15/03/84,young\n15/03/05,young\n" * 2)
    nearwood("fit born.csv --target y --first-year 1930 -o m")
    assert nw.load("m").get_n_leaves() == 2
    assert nearwood("predict m born.csv").out.split()[1:5] == ["old", "old", "young", "young"]


def test_a_model_of_the_first_release_keeps_its_century(nearwood):
    model = nw.DecisionTreeClassifier().fit(
        {"born": [datetime(2055, 3, 15), datetime(1984, 3, 15)]}, ["a", "b"]
    )
    saved = {"target": "y", "file_columns": ["born", "y"], "had_header": True, "missing": []}
    nw.save(model, "m", metadata={"command": saved | {"styles": {"born": "%d/%m/%y"}}})
    write("born.csv", "born\n15/03/55\n15/03/84\n")
    assert nearwood("predict m born.csv").out.split() == ["y", "a", "b"]


@pytest.mark.parametrize("decimal", [None, ".", ","])
@pytest.mark.parametrize("expects_point", [True, False])
def test_the_fast_numbers_are_the_slow_ones(rng, decimal, expects_point):
    options = parsing.ParseOptions(FileOptions(), parsing.MISSING, decimal, expects_point)
    pieces, n_fast = [*"0112345.,-+e x", "234", "inf", "NA"], 0
    for _ in range(500):
        cell = "".join(rng.choice(pieces, rng.integers(1, 4)))
        if fast := plain_numbers(pa.chunked_array([[cell]]), options):
            (slow,) = parsing.numbers([options.word(cell) or ""], options, "x")
            assert np.isnan(fast.values[0]) if slow is None else fast.values[0] == slow, cell
            n_fast += 1
    assert n_fast > 50


def test_a_late_change_of_day_and_month_is_refused(nearwood, refused, monkeypatch):
    write("train.csv", "day,y\n" + "20/01/2024,winter\n20/07/2024,summer\n" * 3)
    nearwood("fit train.csv --target y -o m")
    for name, value in {"_HEAD_LENGTH": 1, "_BLOCK_LENGTH": 50, "_MIN_BLOCK_LENGTH_PER_COLUMN": 1}.items():
        monkeypatch.setattr(f"nearwood._cli.io.csv.{name}", value)
    write("new.csv", "day\n" + "07/01/2024\n" * 100 + "07/20/2024\n")
    assert "--date-format %m/%d/%Y" in refused("predict m new.csv")
    assert set(nearwood("predict m new.csv --date-format %m/%d/%Y").out.split()[1:]) == {"summer"}


def test_a_model_of_the_first_release_finds_its_renamed_column(nearwood):
    model = nw.DecisionTreeClassifier().fit({"t": [0, 0], "T_1": [0, 1]}, ["a", "b"])
    nw.save(model, "m", metadata={"command": {"target": "y", "file_columns": ["t", "T_1", "y"]}})
    pq.write_table(pa.table({"T": [1, 0], "t": [0, 1]}), "new.parquet")
    assert nearwood("predict m new.parquet").out.split() == ["y", "b", "a"]


def test_times_as_excel_and_bigquery_write_them():
    assert read("at,y\n" + "1:30 PM,a\n9:00 AM,b\n" * 3)[1][0][0] == timedelta(hours=13.5)
    in_utc = "at,y\n" + "2024-01-02 10:00:00 UTC,a\n2024-01-03 11:00:00.5 UTC,b\n" * 3
    assert read(in_utc) == read(in_utc.replace(" UTC", "+00:00"))
