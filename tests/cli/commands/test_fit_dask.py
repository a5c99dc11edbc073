"""Folders and patterns of Parquet files give one model, in memory, out of core and on a cluster."""

import logging
import socket
from pathlib import Path

import numpy as np
import pandas as pd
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


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--memory-limit lots", "a size such as"),
        ("--memory-limit 1GB --model c45", "cart or id3"),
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
