"""`nearwood fit` on Parquet files that are larger than memory."""

import contextlib
import time
from pathlib import Path
from typing import Any

import numpy as np

from .. import console
from ..io.column_matching import Recipe
from ..io.datasets import is_categorical, leave_out_ids, target_column
from ..io.files import open_sheet, parquet_files
from ..io.output import check_output
from ..io.readers import ParquetSheet
from ..io.target import MOST_NUMBERED_CLASSES, read_target
from ..io.type_inference import judge
from ..options import ColumnOptions, FileOptions, ModelOptions
from . import defaults
from .fit import finish

_SECONDS_TO_CONNECT = 10


def fit(
    data: str,
    output: Path,
    algorithm: str,
    columns: ColumnOptions,
    parameters: ModelOptions,
    memory_limit: str | None,
    scheduler: str | None,
    json: bool,
) -> None:
    check_output(output, [data])
    if algorithm not in ("cart", "id3") or columns.labels or not columns.target or not parquet_files(data):
        raise ValueError(
            "--memory-limit and --scheduler need Parquet files, --target, and --model cart or id3."
        )
    import dask.dataframe
    from dask.utils import parse_bytes

    from ... import dask as on_dask

    limit = _bytes(memory_limit, parse_bytes)
    with open_sheet(data, FileOptions()) as sheet:
        assert isinstance(sheet, ParquetSheet)
        target, n_rows = target_column(sheet, columns.target), sheet.n_rows()
        sheet.describe(n_rows)
        task = columns.task or _task(sheet, target, algorithm)
        declared = sheet.require_all(columns.categorical)
        dropped = [target, *sheet.require_all(columns.drop)]
        names = [name for name in sheet.names if name not in dropped]
        if not names:
            raise ValueError(f"{data} has no column to predict from.")
        first = sheet.first_rows(names)
        sample = {name: judge(raw, sheet, name, name in declared) for name, raw in first.items()}
        left_out = leave_out_ids(sample, sheet.require_all(columns.use) + declared)
        n_labelled = sheet.n_rows(target)
        numbered = task == "classification" and sheet.holds_whole_numbers(target)
    if not n_labelled:
        raise ValueError(f"Column {target!r} of {data} holds no values, so there is nothing to learn.")
    if n_labelled < n_rows:
        console.note(f"Skipped {console.count(n_rows - n_labelled, 'row')} without a label.")
    console.note(f"Task: {task} on {target!r}.")
    estimator = defaults.configured(algorithm, task, parameters)
    if declared:
        estimator.set_params(categorical_features=[is_categorical(cells) for cells in sample.values()])
    if parameters.pruning is None and parameters.ccp_alpha is None:
        console.note("Not pruning: limit the tree with --min-samples-leaf, --max-depth or --ccp-alpha.")
    began = time.perf_counter()
    with _cluster(scheduler), console.working("Fitting"):
        rows = dask.dataframe.read_parquet(
            [str(file.absolute()) for file in sheet.files],
            columns=[*sample, target],
            index=False,
            blocksize=min(limit // 16, 1 << 27) if limit else 1 << 26,
        )
        # Dask takes every value in a folder's name, such as year=2024, for a category.
        plain = {name: raw.dtype for name, raw in first.items() if raw.dtype != object}
        rows = rows.astype(
            {name: plain[name] for name in sample if name in plain and rows[name].dtype == "category"}
        )
        rows = rows.dropna(subset=[target]) if n_labelled < n_rows else rows
        labels = rows[target].astype("int64") if numbered else rows[target]  # Gaps make pandas use floats.
        on_dask.fit(estimator, rows[list(sample)], labels, memory_limit=limit)
    facts = {"rows": n_labelled, "rows_without_label": n_rows - n_labelled, "target": target, "task": task}
    facts |= {"features": list(sample), "left_out": left_out}
    finish(estimator, output, Recipe(target, sheet.names), facts, time.perf_counter() - began, json)


def _bytes(text: str | None, parse: Any) -> int | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        if (size := int(parse(text))) >= 1 << 20:
            return size
    raise ValueError(f"--memory-limit takes a size such as 500MB or 4GB, not {text!r}.")


def _task(sheet: ParquetSheet, target: str, algorithm: str) -> str:
    if algorithm in defaults.CLASSIFIERS_ONLY:
        return "classification"
    some = sheet.distinct(target, MOST_NUMBERED_CLASSES + 1)
    # In a table of this size every class returns often, as the rule for small tables demands.
    return (
        "regression"
        if read_target(np.tile(some, 2), sheet, target, None).classes is None
        else "classification"
    )


def _cluster(address: str | None) -> Any:
    if address is None:
        return contextlib.nullcontext()
    from distributed import Client

    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT)
    except OSError:
        raise ValueError(f"No Dask scheduler answers at {address}.") from None
