"""What a fit on Dask does at each level of the tree: `python -m bench.dask_profile MILLIONS_OF_ROWS`."""

import logging
import sys
import time
from logging.handlers import BufferingHandler
from typing import Any

import dask.dataframe as dd
import pandas as pd

from .datasets import classes
from .distributed_tasks import fit_on_dask, local_client, parquet_files, warm_up
from .libraries import RunConfig

FIELDS = ["n", "rows", "nodes", "level", "out", "back"]  # Of the line that each pass logs.


def peak_megabytes() -> int:
    with open("/proc/self/status") as status:
        return int(status.read().partition("VmHWM:")[2].split()[0]) * 1024 // 10**6


def megabytes_sent(dask_worker: Any) -> float:
    return dask_worker.transfer_outgoing_bytes_total / 1e6


def main(rows: int) -> Any:
    config = RunConfig("classifier", {"min_samples_leaf": 100}, 2, classes(20_000))
    table, log = dd.read_parquet(parquet_files(rows)), BufferingHandler(10**6)
    with local_client(config.threads) as client:
        warm_up(client, config)
        logging.getLogger("nearwood.dask").setLevel(logging.DEBUG)
        logging.getLogger("nearwood.dask").addHandler(log)
        before, began = peak_megabytes(), time.time()
        model = fit_on_dask(config, table.drop(columns="target"), table["target"])
        ended, sent, peaks = time.time(), sum(client.run(megabytes_sent).values()), client.run(peak_megabytes)
    passes = pd.DataFrame([record.args for record in log.buffer], columns=FIELDS)
    passes["ended"] = [record.created - began for record in log.buffer]
    levels = passes.groupby("level").agg(
        passes=("n", "size"),
        rows_read=("rows", "sum"),
        max_nodes=("nodes", "max"),
        bytes_to_each_worker=("out", "sum"),
        bytes_from_each_task=("back", "sum"),
        ended=("ended", "max"),
    )
    print(levels.round(1).to_string())
    print(f"{ended - began:.1f} s, {model.get_n_leaves():,} leaves; {sent:,.0f} MB changed worker")
    print(f"Peak MB: workers {list(peaks.values())}; client {peak_megabytes()}, and {before} before the fit")
    return model


if __name__ == "__main__":
    main(int(sys.argv[1]) * 10**6)
