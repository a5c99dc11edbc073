"""Tasks that time a whole process: start-up, the command, and Weka."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .datasets import Unavailable
from .libraries import ESTIMATORS, RunConfig
from .tasks import Trial, require, score_model, task

COMMAND = [sys.executable, "-m", "nearwood"]

FIRST_CALL = """
import time
import numpy as np
from nearwood import {estimator}
X = np.random.default_rng(0).normal(size=(5_000, 20))
began = time.perf_counter()
model = {estimator}().fit(X, X[:, 0] > 0)
fitted = time.perf_counter()
right = np.mean(model.predict(X) == (X[:, 0] > 0))
print(right, fitted - began, time.perf_counter() - began)
"""

PANDAS_SCRIPT = """
import pickle, sys
import pandas as pd
from sklearn.tree import DecisionTreeClassifier
table = pd.read_csv(sys.argv[1])
model = DecisionTreeClassifier().fit(table.drop(columns="target"), table["target"])
with open(sys.argv[2], "wb") as file:
    pickle.dump(model, file)
"""

WATCHED_COMMAND = """
from nearwood._cli import script
assert script() == 0
print(open("/proc/self/status").read())
"""


def output(*command: Any, **variables: str) -> str:
    words = [str(word) for word in command]
    return subprocess.run(
        words, env=os.environ | variables, capture_output=True, text=True, check=True
    ).stdout


@task
def first_call(library: str, config: RunConfig, cold: bool, with_predict: bool = False) -> Iterator[Trial]:
    """The first call of a new process, after its imports, with an empty or a filled kernel cache."""
    script = FIRST_CALL.format(estimator=ESTIMATORS[config.model])

    def run() -> list[float]:
        with tempfile.TemporaryDirectory() as empty:
            printed = output(sys.executable, "-c", script, **({"NUMBA_CACHE_DIR": empty} if cold else {}))
        return [float(word) for word in printed.split()]

    if not cold:
        run()
    yield Trial(
        run, lambda said: require(said[0] > 0.8, "poor predictions"), lambda said: said[1 + with_predict]
    )


@task
def command_help(library: str, config: RunConfig) -> Iterator[Trial]:
    yield Trial(lambda: output(*COMMAND, "--help"), lambda text: require("predict" in text, "no commands"))


@task
def command_fit(library: str, config: RunConfig, options: tuple[str, ...] = ()) -> Iterator[Trial]:
    """From a CSV file to a saved model."""
    import polars as pl

    def check(_: str) -> float:
        import nearwood

        return score_model(pd.read_pickle(model) if library == "sklearn" else nearwood.load(model), config)

    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, "table.csv"), Path(folder, "model")
        pl.from_pandas(config.data.X.assign(target=config.data.y)).write_csv(table)
        ours = [*COMMAND, "fit", table, "--target", "target", "-o", model, *options]
        theirs = [sys.executable, "-c", PANDAS_SCRIPT, table, model]
        yield Trial(lambda: output(*(theirs if library == "sklearn" else ours)), check)


@task
def command_predict(library: str, config: RunConfig) -> Iterator[Trial]:
    """From a CSV file to a CSV file, in about the memory that a tenth of the rows take."""
    import polars as pl

    def peak_kilobytes(table: Path) -> int:
        status = output(sys.executable, "-c", WATCHED_COMMAND, "predict", model, table, "-o", answers)
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0])

    def check(peak: int) -> None:
        print(f"  peak memory: {peak // 1000} MB, and {usual // 1000} MB for a tenth of the rows")
        require(pl.read_csv(answers)["target"].to_list() == 10 * expected, "other predictions")
        require(peak < 1.25 * usual, "memory grows with the file")

    if not Path("/proc/self/status").exists():
        raise Unavailable("needs Linux")
    with tempfile.TemporaryDirectory() as folder:
        short, long, model, answers = (Path(folder, name) for name in ("short", "long", "model", "answers"))
        rows = pl.from_pandas(config.data.X.assign(target=config.data.y))
        rows.write_csv(short)
        pl.concat([rows] * 10).write_csv(long)
        output(*COMMAND, "fit", short, "--target", "target", "--pruning", "none", "-o", model)
        usual, expected = peak_kilobytes(short), pl.read_csv(answers)["target"].to_list()
        yield Trial(lambda: peak_kilobytes(long), check)


@task
def command_wide(library: str, config: RunConfig, n_columns: int) -> Iterator[Trial]:
    """From 40 rows of small whole numbers to a saved model. The last column decides the target."""
    cells = np.random.default_rng(0).integers(10, size=(40, n_columns))
    rows = pd.DataFrame(cells).add_prefix("x")
    labels = np.where(cells[:, -1] > 4, "high", "low")

    def check(_: str) -> None:
        import nearwood

        require(nearwood.load(model).get_n_leaves() == 2, "the deciding column was missed")

    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, "table.csv"), Path(folder, "model")
        rows.assign(target=labels).to_csv(table, index=False)
        yield Trial(lambda: output(*COMMAND, "fit", table, "--target", "target", "-o", model), check)


@task
def j48(library: str, config: RunConfig) -> Iterator[Trial]:
    """Weka's own figure for building the model, without starting Java or reading the file."""
    jar = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))
    if not (jar.exists() and shutil.which("java")):
        raise Unavailable("needs java, and weka.jar at $WEKA_JAR")
    data = config.data
    table = pd.concat([data.X.assign(target=data.y), data.X_test.assign(target=data.y_test)[:50_000]])
    header = "@relation table\n"
    for name in table:
        kind = "numeric"
        if name == "target" or not pd.api.types.is_numeric_dtype(table[name]):
            codes, levels = pd.factorize(table[name])
            table[name] = pd.array(codes, "Int64")
            table[name] = table[name].mask(codes < 0)
            kind = "{" + ",".join(map(str, range(len(levels)))) + "}"
        header += f"@attribute {name} {kind}\n"
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.arff"), Path(folder, "test.arff")
        for file, rows in (train, table[: len(data.y)]), (test, table[len(data.y) :]):
            file.write_text(f"{header}@data\n{rows.to_csv(header=False, index=False, na_rep='?')}")
        yield Trial(
            lambda: output("java", "-cp", jar, "weka.classifiers.trees.J48", "-t", train, "-T", test),
            lambda text: float(re.findall(r"Correctly Classified Instances +\S+ +(\S+)", text)[-1]) / 100,
            lambda text: float(re.findall(r"Time taken to build model: (\S+)", text)[0]),
        )
