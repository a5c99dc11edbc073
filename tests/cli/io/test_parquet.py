"""Which files of a folder are the table, and what their folders add."""

from datetime import date
from pathlib import Path

import pandas as pd
import pytest
from cli_helpers import read, write

ROWS = [[5, "a"], [7, "b"], [5, "a"]]


def save(path, **more):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(ROWS, columns=["v", "y"]).assign(**more).to_parquet(path)


@pytest.mark.parametrize("data", ["_all/rows", "_all/rows/**/*.parquet"])
def test_logs_and_unfinished_copies_are_skipped(data):
    for folder in "", "_temporary/0/", "_delta_log/", ".staging/":
        save(f"_all/rows/{folder}part.parquet")
    write("_all/rows/_SUCCESS", "")
    assert read(None, name=data)[1] == ROWS


@pytest.mark.parametrize("data", ["v=2/w=3/rows", "v=2/w=3", "v=2/w=3/rows/*.parquet"])
def test_folders_above_the_table_add_nothing(data):
    save("v=2/w=3/rows/part.parquet")
    assert read(None, name=data) == (["v", "y"], ROWS)


def test_the_values_in_the_names_of_folders():
    save("rows/v=2/day=2024-01-31/town=S%C3%A3o Paulo/part.parquet")
    save("rows/v=3/day=2024-02-01/town=__HIVE_DEFAULT_PARTITION__/000000_0")
    names, rows = read(None, "y", "rows")
    assert names == ["v", "day", "town", "y"]
    assert rows[::3] == [[5, date(2024, 1, 31), "São Paulo", "a"], [5, date(2024, 2, 1), None, "a"]]


def test_one_partition_can_be_predicted(nearwood):
    save("rows/year=2023/part.parquet", y="old")
    save("rows/year=2024/part.parquet", y="new")
    nearwood("fit rows --target y -o m")
    assert nearwood("predict m rows/year=2024").out.split() == ["y", "new", "new", "new"]


def test_files_that_disagree_on_a_type():
    save("rows/1.parquet")
    save("rows/2.parquet", v=0.5)
    assert [v for v, _ in read(None, name="rows")[1]] == [5, 7, 5, 0.5, 0.5, 0.5]
    save("rows/3.parquet", v="five")
    with pytest.raises(ValueError, match="disagree.* v "):
        read(None, name="rows")
