"""What predict writes, and what it leaves behind."""

import csv
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_helpers import write

COMMAND = [sys.executable, "-m", "nearwood"]


@pytest.fixture(autouse=True)
def model(nearwood, in_folder_with_penguins):
    write("train.csv", "x,y\n" + "1,10\n5,20\n" * 4)
    nearwood("fit train.csv --target y -o m")


def rows_of(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("empty_row", ["", ",\n"])
def test_kept_cells_are_unchanged(nearwood, empty_row):
    ids = [
        "NA",
        "null",
        "",
        "?",
        'say,  "hi"',
        "a\nb",
        "a\r\n,\r\n\r\nb",
        "a\rb",
        "007",
        "1.50",
        " a ",
        "e\u0301",
    ]
    with open("new.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "x"], *([cell, "NA" if cell == "?" else 1] for cell in ids)])
        file.write(empty_row + "last,5\n")
    nearwood("predict m new.csv --keep id,x -o out.csv")
    assert [row[:2] for row in rows_of("out.csv")] == [row for row in rows_of("new.csv") if any(row)]


def test_kept_parquet_columns_keep_their_digits_and_types(nearwood):
    table = pa.table(
        {
            "x": pa.array([1, 5], pa.uint8()),
            "amount": [Decimal("12345678901234567890.25"), None],
            "id": pa.array([2**63 + 1, None], pa.uint64()),
            "when": pa.array([1_700_000_000_000_000_001, 0], pa.timestamp("ns")),
            "share": pa.array([0.1, 2], pa.float32()),
            "note": ["=1+1", "NA"],
        }
    )
    pq.write_table(table, "new.parquet")
    line = f"predict m new.parquet --keep {','.join(table.column_names)}"
    nearwood(f"{line} -o out.parquet")
    assert pq.read_table("out.parquet").equals(table.append_column("y", [[10, 20]]))
    assert nearwood(line).out.splitlines()[1:] == [
        "1,12345678901234567890.25,9223372036854775809,2023-11-14 22:13:20.000000001,0.1,'=1+1,10",
        "5,,,1970-01-01 00:00:00,2.0,NA,20",
    ]


def test_floats_of_any_size_are_written_as_python_writes_them(nearwood):
    sizes = np.outer([1.0, 1 - 2**-53, -1.5, np.pi], 10.0 ** np.arange(-9, 24)).ravel()
    numbers = [*sizes.tolist(), 0.0, np.inf, 5e-324]
    pq.write_table(pa.table({"x": [1] * len(numbers), "number": numbers}), "new.parquet")
    lines = nearwood("predict m new.parquet --keep number").out.splitlines()[1:]
    assert lines == [f"{number!r},10" for number in numbers]


@pytest.mark.parametrize("output", ["", "-o out.csv", "-o out.parquet"])
def test_a_late_bad_line_leaves_no_output(refused, monkeypatch, output):
    monkeypatch.setattr("nearwood._cli.io.csv._BLOCK_LENGTH", 20_000)
    write("bad.csv", "x,z\n" + "1,2\n" * 80_000 + "1,2,3\n")
    before = set(Path().iterdir())
    assert "Line 80002" in refused(f"predict m bad.csv {output}")
    assert set(Path().iterdir()) == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout")
def test_standard_output_by_name_is_appended_to():
    write("log", "before\n")
    with open("log", "a") as log:
        subprocess.run([*COMMAND, "predict", "m", "train.csv", "-o", "/dev/stdout"], stdout=log, check=True)
    assert Path("log").read_text().split() == ["before", "y", *["10", "20"] * 4]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_gives_one_line_and_leaves_nothing(tmp_path, monkeypatch, number):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    before = set(tmp_path.iterdir())
    with subprocess.Popen(
        [*COMMAND, "predict", "m", "-", "-o", "out.csv"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as process:
        process.stdin.write(b"x,z\n")
        while set(tmp_path.iterdir()) == before:  # The pipe blocks, so this waits for the command.
            process.stdin.write((b"1," + b"z" * 97 + b"\n") * 10_000)
        process.send_signal(number)
        assert process.communicate()[1] == b"Error: Interrupted.\n" and process.returncode == 128 + number
    assert set(tmp_path.iterdir()) == before
