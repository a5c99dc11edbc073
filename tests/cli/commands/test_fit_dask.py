"""Folders and patterns of Parquet files give one model, in memory, out of core and on a cluster."""

import logging
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import LocalCluster
from partition_helpers import assert_same_tree

import nearwood as nw

N = 4000


@pytest.fixture
def table(rng):
    table = pd.DataFrame(
        {
            "id": np.arange(N),
            "x": rng.normal(size=N),
            "count": pd.array(rng.integers(5, size=N), "Int64"),
            "town": rng.choice(["Oslo", "Lima", "Pune", None], N),
            "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=N), "D")).date,
            "year": np.sort(rng.integers(2020, 2024, size=N)),
        }
    )
    table.loc[:50, "count"] = None
    amount = table.x + (table.town == "Lima") + table.year % 2 + rng.normal(0, 0.3, N)
    table["amount"], table["grade"] = amount, amount.round().clip(0, 2).mask(table.index % 99 == 0)
    Path("rows").mkdir()
    for part, start in enumerate(range(0, N, 350)):
        table[start : start + 350].to_parquet(f"rows/part.{part}.parquet")
    return table


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("rows", "--target grade --drop amount"),
        ("'rows/*.parquet'", "--target amount --drop grade --categorical count"),
        ("rows", "--target town --model id3 --max-depth 3"),
        ("rows", "--target town --model id3 --max-depth 3 --categorical grade"),
        ("rows", "--target grade --drop amount --weight year"),
    ],
)
def test_a_memory_limit_changes_nothing(nearwood, table, data, options):
    nearwood(f"fit {data} {options} --pruning none -o whole")
    assert "'id' (row numbers)" in nearwood(f"fit {data} {options} --memory-limit 2MB -o parts").err
    assert_same_tree(nw.load("parts"), nw.load("whole"))
    assert nearwood(f"predict parts {data}").out == nearwood(f"predict whole {data}").out


def test_a_cluster_changes_nothing(nearwood, table):
    line = "fit rows --target grade --drop amount --pruning none"
    nearwood(f"{line} -o whole")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, protocol="tcp", **options
    ) as cluster:
        nearwood(f"{line} --scheduler {cluster.scheduler_address} --memory-limit 2MB -o parts")
        assert all(worker.state.executed_count for worker in cluster.workers.values())
    assert_same_tree(nw.load("parts"), nw.load("whole"))


def test_names_of_folders_are_columns(nearwood, table):
    table.to_parquet("by_year", partition_cols=["year"])
    options = "--target amount --drop grade --pruning none --max-depth 4"
    nearwood(f"fit rows {options} -o flat")
    for limit in "", "--memory-limit 2MB":
        nearwood(f"fit by_year {options} {limit} -o nested")
        assert_same_tree(nw.load("nested"), nw.load("flat"))
    assert nearwood("predict flat by_year").out == nearwood("predict flat rows").out


def test_padded_months_are_a_column(nearwood, table):
    table["month"] = [f"{day.month:02}" for day in table.day]
    table.assign(y=table.month.isin(["02", "10"])).to_parquet("by_month", partition_cols=["month"])
    for name, limit in ("whole", ""), ("parts", "--memory-limit 2MB"):
        nearwood(f"fit by_month --target y --pruning none {limit} -o {name}")
    assert nw.load("whole").get_n_leaves() == 2
    assert_same_tree(nw.load("parts"), nw.load("whole"))


ODD_COLUMNS = {
    "T": lambda bits: pa.array(bits),
    "nanoseconds": lambda bits: pa.array(bits * 10**9 + 17 * 10**17 + 1, pa.timestamp("ns")),
    "zoned": lambda bits: pa.array(bits * 3600, pa.timestamp("s", "Asia/Tokyo")),
    "duration": lambda bits: pa.array(bits, pa.duration("ns")),
    "time": lambda bits: pa.array(bits * 10**6, pa.time64("us")),
    "bytes": lambda bits: pa.array([bytes([255 * bit]) for bit in bits]),
    "uuid": lambda bits: pa.array([bytes([bit] * 16) for bit in bits], pa.uuid()),
    "decimal": lambda bits: pa.array(bits).cast(pa.decimal128(25, 2)),
    "amounts as text": lambda bits: pa.array([f"{bit}.5" for bit in bits]),
    "dictionary": lambda bits: pa.array(np.array(["b", "a"])[bits]).dictionary_encode(),
    "t.x[1]": lambda bits: pa.array(bits == 1),
}


@pytest.mark.parametrize("name", ODD_COLUMNS)
def test_odd_columns_are_read_alike_everywhere(nearwood, rng, name):
    Path("rows [1]").mkdir()
    bits = rng.integers(2, size=(2, 40))
    for part, y in enumerate(bits):
        columns = {"t": rng.integers(2, size=40), name: ODD_COLUMNS[name](y), "y": y, "none": pa.nulls(40)}
        columns = {"extra": rng.random(40)} | dict(reversed(columns.items())) if part else columns
        pq.write_table(pa.table(columns), f"rows [1]/part[{part}].parquet")
    for model, limit in ("whole", ""), ("parts", "--memory-limit 2MB"):
        nearwood(f"fit 'rows [1]' --target y --pruning none {limit} -o {model}")
        assert nw.load(model).schema_.names == ("t", name, "extra") and nw.load(model).get_n_leaves() == 2
        nearwood(f"predict {model} 'rows [1]' --keep '{name}' -o out.csv")
        assert pd.read_csv("out.csv").y.tolist() == bits.ravel().tolist()
    assert_same_tree(nw.load("parts"), nw.load("whole"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--memory-limit lots", "a size such as"),
        ("--memory-limit 1GB --model c45", "cart, id3 or forest"),
        ("--memory-limit 1GB --missing 0", "--missing"),
        ("--memory-limit 1GB --pruning cross_validated", "pruning='cross_validated' is not supported"),
    ],
)
def test_what_cannot_work_is_refused(refused, table, options, message):
    assert message in refused(f"fit rows --target grade -o m {options}")


def test_a_scheduler_that_does_not_answer(refused, table, monkeypatch):
    monkeypatch.setattr("nearwood._cli.commands.fit_dask._SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "No Dask scheduler" in refused(f"fit rows --target grade -o m --scheduler {address}")


@pytest.mark.parametrize("max_hashes", [1 << 21, 4000])
def test_ids_are_judged_by_all_rows(nearwood, monkeypatch, max_hashes):
    monkeypatch.setattr("nearwood._cli.io.readers._MAX_BATCH_ROWS", 400)
    monkeypatch.setattr("nearwood._cli.commands.fit_dask._MAX_HASHES", max_hashes)
    Path("months").mkdir()
    place = np.arange(400)
    for month in range(20):
        row = 400 * month + place
        columns = {"shop": [f"s{i}" for i in place], "shop_id": 7 * place, "place": place, "row": row + 1}
        columns |= {"sale_id": 3 * row * bool(month), "ticket id": [f"t{i}" if month else None for i in row]}
        pd.DataFrame(columns | {"y": place % 2}).to_parquet(f"months/{month}.parquet")
    for limit in "", "--memory-limit 2MB":
        nearwood(f"fit months --target y --pruning none --max-depth 1 {limit} -o m")
        assert nw.load("m").schema_.names == ("shop", "shop_id", "place")
