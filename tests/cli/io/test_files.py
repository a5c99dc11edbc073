"""Each format gives the same table, and a file of another kind is refused by name."""

import gzip
import io
import json
import pickle
import sqlite3
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_helpers import read, write
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import nearwood as nw
from nearwood._cli.io.datasets import read_training
from nearwood._cli.options import ColumnOptions, FileOptions

NAMES = ["mass", "home town", "seen", "label"]
ROWS = [
    [
        None if i == 4 else i * 1.125,
        ["São Paulo", "Oslo, N"][i % 2],
        date(2024, 1, i + 1),
        ["no", "yes"][i > 5],
    ]
    for i in range(12)
]
FRAME = pd.DataFrame(ROWS, columns=NAMES)


def save_json_lines(name):
    write(name, "".join(json.dumps(dict(zip(NAMES, row, strict=True)), default=str) + "\n" for row in ROWS))


def save_arff(name):
    header = (
        "% Birds\n@RELATION some birds\n@attribute mass INTEGER [0,20]\n"
        "@attribute 'home town' {'São Paulo', 'Oslo, N', unused}\n"
        '@attribute seen date "dd/MM/yyyy"\n@attribute label{yes,no} % at last\n\n@data\n'
    )
    lines = [f"{'?' if x is None else x}, '{town}',{day:%d/%m/%Y},{y}\r\n" for x, town, day, y in ROWS]
    write(name, header + "".join(lines))


WRITERS = {
    "t.parquet.gzip": lambda name: FRAME.to_parquet(name, compression="gzip"),
    "t.feather": FRAME.to_feather,
    "t.jsonl": save_json_lines,
    "t.arff": save_arff,
    "t.xlsx": lambda name: FRAME.to_excel(name, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table(nearwood, name):
    WRITERS[name](name)
    assert read(None, name=name) == (NAMES, ROWS)
    Path(name).rename("no extension")
    nearwood("fit 'no extension' --target label -o m")
    FRAME.to_csv("t.csv", index=False)
    for data in "'no extension'", "t.csv":
        assert nearwood(f"predict m {data}").out.split()[1:] == FRAME.label.tolist()


@pytest.mark.parametrize("name", ["t.feather", "t.jsonl", "t.arff", "t.xlsx"])
def test_formats_through_a_compressed_pipe(monkeypatch, name):
    WRITERS[name](name)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(Path(name).read_bytes()))))
    assert read(None, name="-") == (NAMES, ROWS)


def test_sheets(refused, monkeypatch):
    with pd.ExcelWriter("t.xlsx") as workbook:
        pd.DataFrame().to_excel(workbook, sheet_name="Empty")
        FRAME[:5].to_excel(workbook, sheet_name="Some", index=False)
        FRAME.to_excel(workbook, sheet_name="All", index=False, startrow=2, startcol=1)
        workbook.sheets["All"]["A1"] = "Birds"
    assert read(None, name="t.xlsx")[1] == ROWS[:5]
    assert read(None, name="t.xlsx", sheet="all") == read(None, name="t.xlsx", sheet="3") == (NAMES, ROWS)
    assert "'Some', 'All'" in refused("rank t.xlsx --target label --sheet Birds")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    monkeypatch.delitem(sys.modules, "nearwood._cli.io.excel")
    assert "nearwood[excel]" in refused("rank t.xlsx --target label")


def test_a_cover_sheet_and_numbers_typed_as_text():
    with pd.ExcelWriter("t.xlsx") as workbook:
        pd.DataFrame({"About": ["Saved today"]}).to_excel(workbook, sheet_name="Cover")
        typed = {"price": ["1.200,50", "7,25"], "sold": ["45.000", "3.000"], "y": ["a", "b"]}
        pd.DataFrame(typed).to_excel(workbook, sheet_name="Sales", index=False)
    assert read(None, "y", "t.xlsx")[1] == [[1200.5, 45000, "a"], [7.25, 3000, "b"]]


def test_json_lines_keep_their_cells_or_name_the_line(nearwood, refused):
    line = '{"id": 12345678901234567891, "at": "2024-01-01T10:00:00+02:00", "x": 1, "y": "a"}\n'
    write("t.jsonl", line)
    nearwood("fit t.jsonl --target y --drop id,at -o m")
    written = nearwood("predict m t.jsonl --keep id,at").out.split()[1]
    assert written == "12345678901234567891,2024-01-01T10:00:00+02:00,a"
    write("t.jsonl", line + "\n" + line[:-2] + ",}\n")
    assert "Line 3" in refused("predict m t.jsonl")


@pytest.mark.parametrize(
    "content",
    [
        "5,2024-01-01 10:30\n6,2024-01-01 10:30\n",
        "PAR1\ty\n1\t5\n2\t5\n",
        "x," + "m" * 255 + "ustard\n1,5\n2,5\n",
    ],
    ids=["LIBSVM", "Parquet", "tar"],
)
def test_text_is_not_taken_for_another_format(content):
    assert len(read(content)[1]) == 2


def test_sparse_arff():
    header = "@relation r\n@attribute a real\n@attribute b real\n@attribute y {0,1}\n@data\n"
    assert read(header + "{0 2.5, 2 1}\n{1 3}\n")[1] == [[2.5, 0, "1"], [0, 3, "0"]]
    with pytest.raises(ValueError, match="ARFF.*line 6"):
        read(header + "1,2,7\n")


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm(nearwood, rng, zero_based):
    X = rng.random((80, 6)) * (rng.random((80, 6)) < 0.6)
    y = np.where(X[:, 2] > 0.3, 1, -1)
    dump_svmlight_file(X, y, "train", zero_based=zero_based, comment="Some rows")
    dump_svmlight_file(X[:, :4] * [0, 1, 1, 1], y, "narrow", zero_based=zero_based)
    dump_svmlight_file(np.hstack([X, X]), y, "wide", zero_based=zero_based)
    nearwood("fit train -o m")
    assert nw.load("m").predict(load_svmlight_file("train")[0]).tolist() == y.tolist()
    for data in "narrow", "wide":
        assert nearwood(f"predict m {data}").out.split() == ["label", *map(str, y)]
        assert json.loads(nearwood(f"evaluate m {data} --json").out)["scores"]["accuracy"] == 1
    assert nearwood("rank train").out.splitlines()[2].split()[0] == str(3 - zero_based)
    compared = json.loads(nearwood("compare train --test wide --json").out)["models"]
    assert len(compared) == 8 and all(model["scores"]["accuracy"] > 0.8 for model in compared)


def test_libsvm_stays_sparse():
    write("wide.txt", "+1 1:1 5000000:2\n-1 7:1\n")
    X = read_training("wide.txt", ColumnOptions(), FileOptions()).X
    assert sparse.issparse(X) and X.shape == (2, 5_000_000) and X.nnz == 3


def save_database(name):
    database = sqlite3.connect(name)
    FRAME.to_sql("t", database)
    database.close()


OTHER_KINDS = {
    "JSON document": lambda name: FRAME.to_json(name, orient="records", date_format="iso"),
    "JSON doc": lambda name: FRAME.to_json(name, date_format="iso"),
    "HTML": FRAME.to_html,
    "pickle": lambda name: Path(name).write_bytes(pickle.dumps(FRAME)),
    "database": save_database,
    "not a workbook": lambda name: FRAME.to_csv(name, compression="zip"),
    "not a whole compressed": lambda name: Path(name).write_bytes(
        gzip.compress(FRAME.to_csv().encode())[:-9]
    ),
    "not a whole Parquet": lambda name: Path(name).write_bytes(FRAME.to_parquet()[:-9]),
}


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_other_kinds_are_refused_by_name(refused, kind):
    OTHER_KINDS[kind]("table")
    assert kind in refused("fit table --target last -o m")


def test_nan_as_python_writes_it_in_json_lines():
    rows = [[1.5, np.nan, "a"], [np.nan, '": NaN}', "b"], [2.0, ": NaN", "a"], [2.0, ": NaN", "a"]]
    content = "".join(json.dumps(dict(zip("xty", row, strict=True))) + "\n" for row in rows)
    assert read(content, name="t.jsonl")[1] == [[1.5, None, "a"], [None, '": NaN}', "b"], *rows[2:]]


@pytest.mark.parametrize("save", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_a_named_index_is_not_the_last_column(save):
    save(FRAME.set_index("mass"), "t")
    assert read(None, name="t") == (NAMES, ROWS)
