"""`nearwood fit` on Parquet files that are larger than memory."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import dask.dataframe
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.utils import parse_bytes

from ... import dask as on_dask
from ..._data.inference import has_few_whole_values
from ..._data.readers import NumericColumn, RawColumn
from ..._runtime import work_clock
from .. import console
from ..io.column_matching import ReadSettings
from ..io.columns import is_categorical, is_missing, is_text
from ..io.datasets import expected_names, leave_out_empty, target_column
from ..io.files import open_table
from ..io.ids import MIN_DISTINCT_SHARE, Counts, is_named_as_id, leave_out_ids
from ..io.parquet import Fragment, ParquetReader, parquet_files
from ..io.readers import Batch, batch_rows, with_simple_type
from ..io.target import MAX_NUMBERED_CLASSES, read_target, refuse_class_per_row
from ..io.type_inference import infer_column
from ..options import ColumnOptions, FileOptions, ModelOptions
from . import defaults
from .fit import check_model_path, finish

_SECONDS_TO_CONNECT = 10
_PARTITION_BYTES, _MAX_PARTITION_BYTES = 1 << 26, 1 << 27
_MAX_HASHES = 1 << 21  # to count distinct values by; the error is then about 0.1%


class _TargetSummary(NamedTuple):
    n_labelled: int
    task: str
    is_whole: bool  # Its classes are whole numbers, though perhaps stored as floats.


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
    check_model_path(output, [data])
    if (
        algorithm not in ("cart", "id3", "forest")
        or columns.labels
        or not columns.target
        or not parquet_files(data)
    ):
        raise ValueError(
            "--memory-limit and --scheduler need Parquet files, --target, and --model cart, id3 or forest."
        )
    limit = _bytes(memory_limit)
    with open_table(data, FileOptions(), expected_names(columns)) as reader:
        assert isinstance(reader, ParquetReader)
        target, weight = (
            target_column(reader, columns.target),
            columns.weight and reader.require(columns.weight),
        )
        declared = set(reader.require_all(columns.categorical))
        dropped = {target, weight, *reader.require_all(columns.drop)}
        if not (names := [name for name in reader.names if name not in dropped]):
            raise ValueError(f"{data} has no column to predict from.")
        reader.describe(reader.n_rows())
        first = reader.join(list(_first_batches(reader, [*names, target]))).columns
        task = columns.task or ("classification" if target in declared else None)
        summary = _summarise_target(reader, target, first[target], task, algorithm)
        sample = {name: infer_column(first[name], reader, name, name in declared) for name in names}
        empty = [
            name for name in names if is_missing(sample[name]).all() and not len(_distinct(reader, name, 0))
        ]
        left_out = leave_out_empty(sample, empty)
        insisted = declared.union(reader.require_all(columns.use))
        left_out |= leave_out_ids(sample, insisted, functools.partial(_count_all_rows, reader))
        estimator = defaults.configured(algorithm, summary.task, parameters)
        max_levels = getattr(estimator, "_whole_number_levels", 0)
        categorical = [_is_categorical(reader, name, cells, max_levels) for name, cells in sample.items()]
    estimator.set_params(categorical_features=categorical)
    if n_unlabelled := reader.n_rows() - summary.n_labelled:
        console.note(f"Skipped {console.count(n_unlabelled, 'row')} without a label.")
    console.note(f"Task: {summary.task} on {target!r}.")
    if algorithm != "forest" and parameters.pruning is None and parameters.ccp_alpha is None:
        console.note("Not pruning: limit the tree with --min-samples-leaf, --max-depth or --ccp-alpha.")
    began = work_clock()
    with _cluster(scheduler), console.working("Fitting"):
        schema = reader.schema([*sample, target, *[weight] * bool(weight)])  # type: ignore[list-item]
        read = functools.partial(_read_partition, schema=schema, target=target, is_whole=summary.is_whole)
        fragments = reader.fragments(min(limit // 16, _MAX_PARTITION_BYTES) if limit else _PARTITION_BYTES)
        with dask.config.set({"dataframe.convert-string": False}):
            meta = _as_frame(schema.empty_table(), target, summary.is_whole)
            rows = dask.dataframe.from_map(read, list(fragments), meta=meta, enforce_metadata=False)
            weights = rows[weight] if weight else None
            on_dask.fit(estimator, rows[list(sample)], rows[target], weights, memory_limit=limit)
    facts = {"rows": summary.n_labelled, "rows_without_label": n_unlabelled, "target": target}
    facts |= {"task": summary.task, "features": list(sample), "left_out": left_out}
    finish(estimator, output, ReadSettings(target, reader.names), facts, work_clock() - began, json)


def _read_partition(fragment: Fragment, schema: pa.Schema, target: str, is_whole: bool) -> pd.DataFrame:
    return _as_frame(pa.concat_tables([schema.empty_table(), *fragment.tables(schema)]), target, is_whole)


def _as_frame(table: pa.Table, target: str, is_whole: bool) -> pd.DataFrame:
    """The labelled rows. Their columns stay Arrow's, as they do for a fit in memory."""
    table = pa.table(list(map(with_simple_type, table.columns, table.column_names)), table.column_names)
    table = table.filter(pc.invert(table[target].is_null(nan_is_null=True)))
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    frame[target] = (table[target].cast(pa.int64()) if is_whole else table[target]).to_pandas()
    return frame


def _first_batches(reader: ParquetReader, names: list[str]) -> Iterator[Batch]:
    n_rows = 0
    for batch in reader.batches(names):
        yield batch
        n_rows += len(batch.columns[names[0]])
        if n_rows >= batch_rows(len(names)):
            return


def _present_cells(reader: ParquetReader, name: str) -> Iterator[pa.ChunkedArray]:
    for batch in reader.batches([name]):
        cells = batch.columns[name]
        yield cells.filter(pc.invert(cells.is_null(nan_is_null=True)))


def _distinct(reader: ParquetReader, name: str, enough: int) -> pa.ChunkedArray:
    """The column's distinct values. Reading stops once there are more than `enough`."""
    found: list[pa.Array] = []
    for cells in _present_cells(reader, name):
        found = [pa.chunked_array([*found, cells.unique()]).unique()]
        if len(found[0]) > enough:
            break
    return pa.chunked_array(found)


def _count_all_rows(reader: ParquetReader, name: str, sample: RawColumn) -> Counts:
    """The first rows may mislead: a file for each month holds each customer once."""
    if isinstance(sample, NumericColumn):
        if sample.kind == "number" and _numbers_rows(reader, name):
            return Counts(reader.n_rows(), numbers_rows=True)
        if sample.kind != "number" or not is_named_as_id(name):
            return Counts(0)
    # Of a long column, only the values whose hash is a multiple of `step` are counted.
    step = -(-reader.n_rows() // _MAX_HASHES)
    hashes, n_present, n_repeats = [], 0, 0
    for cells in _present_cells(reader, name):
        values = cells.unique().to_numpy(zero_copy_only=False)
        n_present += len(cells)
        n_repeats += len(cells) - len(values)
        may_be_ids = is_text(cells) or (isinstance(sample, NumericColumn) and not np.any(values % 1))
        if not may_be_ids or n_repeats > (1 - MIN_DISTINCT_SHARE) * reader.n_rows() + 1:
            return Counts(0)
        found = pd.util.hash_array(values, categorize=False)
        hashes.append(found[found % step == 0])
    return Counts(n_present, step * len(np.unique(np.concatenate(hashes))))


def _numbers_rows(reader: ParquetReader, name: str) -> bool:
    start = None
    for batch in reader.batches([name]):
        values = batch.columns[name].cast(pa.float64(), safe=False).to_numpy()
        start = int(values[0] == 1) if start is None else start
        if not np.array_equal(values, np.arange(start, start + len(values))):
            return False
        start += len(values)
    return True


def _is_categorical(reader: ParquetReader, name: str, sample: RawColumn, max_levels: int) -> bool:
    """ID3 also takes for categories any whole numbers with at most `max_levels` values."""
    if max_levels and isinstance(sample, NumericColumn) and sample.kind in ("number", "boolean"):
        values = _distinct(reader, name, max_levels).cast(pa.float64(), safe=False)
        return has_few_whole_values(values.to_numpy(), max_levels)
    return is_categorical(sample)


def _summarise_target(
    reader: ParquetReader, name: str, first: pa.ChunkedArray, task: str | None, algorithm: str
) -> _TargetSummary:
    n_labelled, is_whole = 0, pa.types.is_floating(first.type) or pa.types.is_decimal(first.type)
    for cells in _present_cells(reader, name):
        n_labelled += len(cells)
        is_whole = is_whole and not np.any(cells.cast(pa.float64()).to_numpy() % 1)
    some = _distinct(reader, name, MAX_NUMBERED_CLASSES)
    # The rule for tables in memory asks that classes repeat, so they are repeated as often as they could be.
    repeated = pa.chunked_array(some.chunks * (2 if n_labelled >= 2 * len(some) else 1))
    if read_target(repeated, reader, name, task, algorithm in defaults.CLASSIFIERS_ONLY).classes is None:
        return _TargetSummary(n_labelled, "regression", False)
    labels = first.drop_null()
    refuse_class_per_row(len(labels.unique()), len(labels), name, task is not None)
    return _TargetSummary(n_labelled, "classification", is_whole)


def _bytes(text: str | None) -> int | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        if (size := int(parse_bytes(text))) >= 1 << 20:
            return size
    raise ValueError(f"--memory-limit takes a size such as 500MB or 4GB, not {text!r}.")


def _cluster(address: str | None) -> Any:
    if address is None:
        return contextlib.nullcontext()
    from distributed import Client

    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT)
    except OSError:
        raise ValueError(f"No Dask scheduler answers at {address}.") from None
