"""Tasks on a cluster of local processes, one thread each: Dask, and Spark for comparison."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .datasets import CACHE, Data, classes
from .libraries import LIBRARIES, RunConfig
from .tasks import Trial, score, score_model, task

ROWS_A_FILE = 250_000


def parquet_files(rows: int) -> list[Path]:
    """Files of rows like those of `dense`. Each row is one of two million, moved by a little noise."""
    files = [CACHE / "parquet" / f"{part:03}.parquet" for part in range(rows // ROWS_A_FILE)]
    missing = [(part, file) for part, file in enumerate(files) if not file.exists()]
    base = classes(2_000_000) if missing else None
    for part, file in missing:
        rng = np.random.default_rng(part)
        chosen = rng.integers(len(base.y), size=ROWS_A_FILE)
        cells = base.X[chosen] + rng.standard_normal((ROWS_A_FILE, base.X.shape[1]), np.float32) * 0.2
        file.parent.mkdir(parents=True, exist_ok=True)
        table = pd.DataFrame(cells).rename(columns="x{}".format).assign(target=base.y[chosen])
        table.to_parquet(file.with_suffix(".tmp"), compression=None, use_dictionary=False)
        file.with_suffix(".tmp").replace(file)
    return files


def held_out() -> Data:
    """Only enough rows to check a model by: the training rows stay in their files."""
    return classes(2_000_000).head(100_000)


def local_client(workers: int) -> Any:
    from distributed import Client

    return Client(
        n_workers=workers, threads_per_worker=1, memory_limit="1GB", host="127.0.0.1", dashboard_address=None
    )


def fit_on_dask(config: RunConfig, X: Any, y: Any) -> Any:
    import nearwood.dask

    return nearwood.dask.fit(LIBRARIES["nearwood"].make(config), X, y)


def warm_up(client: Any, config: RunConfig) -> None:
    """Make every worker import the package and load its kernels."""
    import dask.array as da

    import nearwood.dask

    few = config.data.head(20_000)
    X, y = da.from_array(few.X, 2_500), da.from_array(few.y, 2_500)
    nearwood.dask.fit(LIBRARIES["nearwood"].make(config), X, y, memory_limit="10MB")


@task
def from_memory(library: str, config: RunConfig) -> Iterator[Trial]:
    """The workers already hold the rows, as Spark's do."""
    import dask.array as da

    with local_client(config.threads) as client:
        warm_up(client, config)
        parts = (np.array_split(part, config.threads) for part in config.data[:2])
        X, y = (
            da.concatenate([da.from_delayed(client.scatter(p), p.shape, p.dtype) for p in part])
            for part in parts
        )
        yield Trial(lambda: fit_on_dask(config, X, y), lambda model: score_model(model, config))


@task
def from_parquet(library: str, config: RunConfig, rows: int, in_memory: bool = False) -> Iterator[Trial]:
    """Reading the files counts on Dask. In memory, only `fit` does."""
    import dask.dataframe as dd

    files = parquet_files(rows)
    if in_memory:
        X = pd.read_parquet(files)
        y, X = X.pop("target").to_numpy(), np.ascontiguousarray(X)
        yield Trial(
            lambda: LIBRARIES[library].make(config).fit(X, y), lambda model: score_model(model, config)
        )
        return
    with local_client(config.threads) as client:
        warm_up(client, config)
        table = dd.read_parquet(files)
        X, y = table.drop(columns="target"), table["target"]
        yield Trial(lambda: fit_on_dask(config, X, y), lambda model: score_model(model, config))


@task
def spark(library: str, config: RunConfig) -> Iterator[Trial]:
    from pyspark.ml.classification import DecisionTreeClassifier
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    builder = SparkSession.builder.master(f"local[{config.threads}]")
    settings = {
        "driver.host": "127.0.0.1",
        "driver.memory": "4g",
        "ui.enabled": "false",
        "log.level": "ERROR",
    }
    settings["ui.showConsoleProgress"] = "false"
    with (
        tempfile.TemporaryDirectory() as folder,
        builder.config(
            map={f"spark.{name}": value for name, value in settings.items()}
        ).getOrCreate() as session,
    ):

        def cached(X: np.ndarray, y: np.ndarray, name: str) -> Any:
            table, file = pd.DataFrame(X).rename(columns="x{}".format), Path(folder, name)
            table.assign(label=y).to_parquet(file)
            rows = VectorAssembler(inputCols=list(table), outputCol="features").transform(
                session.read.parquet(str(file))
            )
            rows = rows.select("features", "label").repartition(config.threads).cache()
            rows.count()
            return rows

        def check(model: Any) -> float:
            rows = model.transform(cached(*config.data[2:4], "test")).select("label", "prediction").collect()
            return score(*np.array(rows, int).T)

        train = cached(config.data.X, config.data.y, "train")
        learner = DecisionTreeClassifier(maxDepth=config.params["max_depth"])
        learner.fit(train)  # Java compiles as it runs, so the first fit is slow.
        yield Trial(lambda: learner.fit(train), check)
