"""One column of any library, in one of two forms: an array of numbers, or codes into a list of values."""

import contextlib
import sys
from collections import defaultdict
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from .arrow_factorize import factorize_text
from .scalars import (
    Kind,
    exceeds_float64,
    is_in_repeated_hour,
    is_long_double_beyond_float64,
    may_be_rounded,
    seconds,
    to_builtin,
)

_MIN_ROWS_TO_COUNT = 500  # Fewer whole numbers are quicker to sort than to count.
_MAX_COUNTERS = 1 << 16
_SAMPLE_ROWS = 1000  # enough to see whether equal cells share one object
_MIN_ROWS_FOR_KERNEL = 5_000


class NumericColumn(NamedTuple):
    """Numbers, booleans as 0 and 1, or times in seconds. NaN is missing."""

    values: np.ndarray
    kind: Kind = "number"
    zoned: bool = False  # dates that came with a time zone
    times: np.ndarray | None = None  # the dates or durations before they became seconds


class DictionaryColumn(NamedTuple):
    """Row i holds `levels[codes[i]]`, a built-in value. Levels may repeat; None and code -1 are missing."""

    codes: np.ndarray
    levels: list[Any]
    declared: bool = False  # the column's type lists these categories in this order, used or not


RawColumn = NumericColumn | DictionaryColumn


def read_column(source: Any) -> RawColumn:
    """Read a list, a 1-D array, or a column of pandas, polars or Arrow."""
    if isinstance(source, np.ndarray):
        return _from_numpy(source)
    if isinstance(source, NumericColumn | DictionaryColumn):
        return source
    if isinstance(source, list | tuple):
        return _from_objects(np.fromiter(source, object, len(source)))
    reader = _READERS.get(library_of(source))
    return reader(source) if reader else _from_numpy(np.asarray(source))


def take_rows(cells: RawColumn, rows: np.ndarray) -> RawColumn:
    """Some rows, with no trace of the values that only the others hold, unless the type declares them."""
    if isinstance(cells, NumericColumn):
        times = None if cells.times is None else cells.times[rows]
        return cells._replace(values=cells.values[rows], times=times)
    cells = cells._replace(codes=cells.codes[rows])
    return cells if cells.declared else without_unused_levels(cells)


def without_unused_levels(cells: DictionaryColumn) -> DictionaryColumn:
    used = np.flatnonzero(np.bincount(cells.codes[cells.codes >= 0].astype(np.intp), minlength=1))
    new_codes = np.full(len(cells.levels) + 1, -1, np.intp)  # The last is for code -1.
    new_codes[used] = np.arange(len(used))
    levels = [cells.levels[code] for code in used.tolist()]
    return DictionaryColumn(new_codes.take(cells.codes), levels, cells.declared)


def library_of(source: Any) -> str:
    """Which table library an object, or a class that it derives from, belongs to."""
    for cls in type(source).__mro__:
        if (name := cls.__module__.partition(".")[0]) in _READERS:
            return name
    return ""


def native_numbers(array: Any) -> Any:
    """The array or sparse matrix in a number type that kernels take."""
    dtype = array.dtype
    if dtype.kind == "c":
        raise ValueError("Complex data not supported. Give the real and imaginary parts a column each.")
    if dtype.kind == "b":
        return array.view(np.uint8) if isinstance(array, np.ndarray) else array.astype(np.float32)
    if dtype.char in "eg":
        return array.astype(np.float32 if dtype.char == "e" else np.float64)
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct numbers, NaN last, and each row's position among them."""
    if len(values) > _MIN_ROWS_TO_COUNT and (counted := _distinct_by_counting(values)):
        return counted
    found = np.unique(values)
    return found, found.searchsorted(values)


def _distinct_by_counting(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """`distinct` without a sort. None unless the values are whole numbers in a short range."""
    low, high = values.min(), values.max()
    if not (low > -(2**31) and high < 2**31 and int(high) - int(low) < _MAX_COUNTERS):
        return None
    whole = values.astype(np.intp, copy=False)
    if values.dtype.kind == "f" and not (whole == values).all():
        return None
    offsets = whole - int(low) if low else whole
    n_offsets = int(high) - int(low) + 1
    present = np.bincount(offsets[:_SAMPLE_ROWS], minlength=n_offsets) > 0
    present[0] = present[-1] = True
    if not present.all():  # Labels are usually all among the first rows.
        present = np.bincount(offsets) > 0
    found = (np.flatnonzero(present) + int(low)).astype(values.dtype)
    if present.all():
        return found, offsets.astype(np.int32)
    position = np.cumsum(present, dtype=np.int32) - np.int32(1)
    return found, position.take(offsets)


def _from_numpy(array: np.ndarray) -> RawColumn:
    if array.ndim != 1:
        raise ValueError(f"Expected one cell a row, got shape {array.shape}. Give each value its own column.")
    if isinstance(array, np.ma.MaskedArray):
        return _with_missing(_from_numpy(array.data), np.ma.getmaskarray(array))
    kind = array.dtype.kind
    if kind in "biufc" and not is_long_double_beyond_float64(array):
        return NumericColumn(native_numbers(np.asarray(array)), "boolean" if kind == "b" else "number")
    if kind in "Mm":
        return _from_times(array)
    return _from_objects(array) if kind == "O" else _factorize(array.tolist())


def _from_times(times: np.ndarray, zoned: bool = False) -> NumericColumn:
    return NumericColumn(seconds(times), "datetime" if times.dtype.kind == "M" else "duration", zoned, times)


def _with_missing(cells: RawColumn, missing: np.ndarray) -> RawColumn:
    if not missing.any():
        return cells
    if isinstance(cells, DictionaryColumn):
        return without_unused_levels(cells._replace(codes=np.where(missing, -1, cells.codes)))
    if cells.times is not None:
        return _from_times(np.where(missing, cells.times.dtype.type("NaT"), cells.times))
    if exceeds_float64(cells.values):  # Floats would merge long ids.
        found, codes = distinct(cells.values)
        return without_unused_levels(DictionaryColumn(np.where(missing, -1, codes), found.tolist()))
    return cells._replace(values=np.where(missing, np.float32("nan"), cells.values))


def _from_objects(array: np.ndarray) -> RawColumn:
    if len(array) and not isinstance(array[0], str):
        quick = _numbers_from_objects(array)
    else:
        quick = _factorize_by_address(array)
    return _factorize(array.tolist()) if quick is None else quick


def _numbers_from_objects(array: np.ndarray) -> RawColumn | None:
    """None unless the objects are numbers that one array holds exactly."""
    types = set(map(type, array))
    float_types = types & {float, np.float64, np.float32}
    if float_types and types - float_types <= {int, type(None)}:
        numbers = array.astype(np.float64)
        if np.isnan(numbers).all():
            return DictionaryColumn(np.full(len(array), -1), [])
        return None if int in types and may_be_rounded(numbers) else NumericColumn(numbers)
    if types <= {int, np.int64}:
        whole = np.array(array.tolist())
        return NumericColumn(whole) if whole.dtype.kind == "i" else None
    return None


def _factorize_by_address(array: np.ndarray) -> DictionaryColumn | None:
    """File readers let equal cells share one object, and addresses are much quicker to hash than text.

    None if few cells are shared, or if pandas, whose hash table this borrows, is not loaded.
    """
    pandas = sys.modules.get("pandas")
    if pandas is None or len(array) <= 2 * _SAMPLE_ROWS:
        return None
    addresses = np.frombuffer(array.tobytes(), np.intp)
    if len(set(addresses[:_SAMPLE_ROWS].tolist())) >= 0.8 * _SAMPLE_ROWS:
        return None
    object_of_row, objects = pandas.factorize(addresses)
    row_of_object = np.empty(len(objects), np.intp)
    row_of_object[object_of_row] = np.arange(len(array))
    codes, levels, _ = _factorize(array[row_of_object].tolist())
    return DictionaryColumn(codes.take(object_of_row), levels)


def _factorize(cells: list[Any]) -> DictionaryColumn:
    """Converts only the distinct cells, unless Python cannot tell which those are."""
    with contextlib.suppress(TypeError):  # A masked cell has no hash.
        codes, levels = _distinct_objects(cells)
        has_datetimes = datetime in set(map(type, levels))
        if not (has_datetimes and any(map(is_in_repeated_hour, levels))):
            return DictionaryColumn(codes, list(map(to_builtin, levels)))
    return DictionaryColumn(*_distinct_objects(list(map(to_builtin, cells))))


def _distinct_objects(cells: list[Any]) -> tuple[np.ndarray, list[Any]]:
    position: dict[Any, int] = defaultdict(count().__next__)
    return np.fromiter(map(position.__getitem__, cells), np.intp, len(cells)), list(position)


def _from_pandas(series: Any) -> RawColumn:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(np.asarray(series.values if hasattr(series, "values") else series))
    array = getattr(series, "array", series)
    if isinstance(dtype, pd.CategoricalDtype):
        levels = list(map(to_builtin, dtype.categories.tolist()))
        return DictionaryColumn(array.codes, levels, declared=True)
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _from_arrow(array.__arrow_array__())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _from_times(array.tz_convert(None).to_numpy(), zoned=True)
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        filled = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return _with_missing(_from_numpy(filled), array.isna())
    return _from_numpy(np.asarray(array))


def _from_arrow(array: Any) -> RawColumn:
    import pyarrow as pa

    types, dtype = pa.types, array.type
    if types.is_decimal(dtype):  # By way of text, it rounds as `float(Decimal)` does.
        numbers = array.cast(pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
        return _factorize(array.to_pylist()) if may_be_rounded(numbers) else NumericColumn(numbers)
    is_extension = isinstance(dtype, pa.BaseExtensionType)
    is_encoded = types.is_run_end_encoded(dtype)
    if is_extension or is_encoded or types.is_time(dtype) or types.is_null(dtype) or types.is_nested(dtype):
        return _factorize(_arrow_values(array))
    if types.is_temporal(dtype):
        cells = read_column(array.to_numpy(zero_copy_only=False))
        return cells._replace(zoned=True) if getattr(dtype, "tz", None) else cells  # type: ignore[call-arg]
    if types.is_primitive(dtype):
        if not array.null_count or types.is_floating(dtype):
            return _from_numpy(array.to_numpy(zero_copy_only=False))
        filled = array.fill_null(False if types.is_boolean(dtype) else 0).to_numpy(zero_copy_only=False)
        return _with_missing(_from_numpy(filled), array.is_null().to_numpy(zero_copy_only=False))
    return _from_arrow_categories(array)


def _from_arrow_categories(array: Any) -> DictionaryColumn:
    """Read text, bytes or a dictionary."""
    import pyarrow as pa

    types, dtype = pa.types, array.type
    is_text = types.is_string(dtype) or types.is_large_string(dtype)
    if is_text and len(array) >= _MIN_ROWS_FOR_KERNEL and (factorized := factorize_text(array)):
        return DictionaryColumn(*factorized)
    declared = types.is_dictionary(dtype)
    encoded = array if declared else array.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
    codes = encoded.indices.cast(pa.int32()).fill_null(-1) if encoded.null_count else encoded.indices
    levels = _arrow_values(encoded.dictionary)
    if declared:  # Text and bytes are built-in already, but a dictionary may hold anything.
        levels = list(map(to_builtin, levels))
    return DictionaryColumn(codes.to_numpy(), levels, declared)


def _arrow_values(array: Any) -> list[Any]:
    is_from_pandas = getattr(array.type, "extension_name", "").startswith("pandas.")  # periods and intervals
    return array.to_pandas().tolist() if is_from_pandas else array.to_pylist()


def _from_polars(series: Any) -> RawColumn:
    import polars as pl

    dtype = series.dtype
    if dtype == pl.String or dtype == pl.Categorical or dtype == pl.Enum:
        if dtype != pl.Enum:  # A Categorical has no order of its own.
            series = series.cast(pl.Enum(series.unique().drop_nulls().cast(pl.String).sort()))
        codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return DictionaryColumn(codes, series.dtype.categories.to_list(), declared=dtype != pl.String)
    if dtype == pl.Decimal:
        numbers = series.cast(pl.String).cast(pl.Float64).to_numpy()
        return _factorize(series.to_list()) if may_be_rounded(numbers) else NumericColumn(numbers)
    if dtype == pl.Datetime:
        return _from_times(series.to_numpy(), zoned=dtype.time_zone is not None)
    if dtype.is_float() or dtype == pl.Date or dtype == pl.Duration:
        return _from_numpy(series.to_numpy())
    if dtype == pl.Boolean or (dtype.is_integer() and "128" not in str(dtype)):
        if not series.null_count():
            return _from_numpy(series.to_numpy())
        filled = series.fill_null(strategy="zero").to_numpy()
        return _with_missing(_from_numpy(filled), series.is_null().to_numpy())
    return _factorize(series.to_list())


_READERS = {"pandas": _from_pandas, "pyarrow": _from_arrow, "polars": _from_polars}
