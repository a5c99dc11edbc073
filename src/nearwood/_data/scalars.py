"""Single cells: their built-in form, their order, and time as a number of seconds."""

import math
import sys
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from numbers import Real
from typing import Any, Literal
from uuid import UUID

import numpy as np

Kind = Literal["number", "boolean", "category", "datetime", "duration"]

NUMERIC_KINDS = frozenset({"number", "boolean"})
MAX_EXACT_INT = 2**53  # Float64 holds every whole number up to here, and only some beyond.
EPOCH = datetime(1970, 1, 1)
_KINDS: dict[type, Kind] = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "category",
    bytes: "category",
    date: "datetime",
    datetime: "datetime",
    np.datetime64: "datetime",
    timedelta: "duration",
    np.timedelta64: "duration",
}
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def to_builtin(cell: Any) -> Any:
    """The cell as a built-in type, or None if it is missing. Nanoseconds stay NumPy's."""
    if type(cell) is str or type(cell) is int or cell is None:
        return cell
    if type(cell) is datetime:
        return cell if cell.tzinfo is None else _unambiguous(cell)
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return _numpy_time_to_builtin(cell)
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, int | np.integer):
        return int(cell)
    if isinstance(cell, float):
        return None if math.isnan(cell) else float(cell)
    if isinstance(cell, Real | Decimal):
        return _number_to_builtin(cell)
    if isinstance(cell, str):
        return str.__str__(cell)
    if isinstance(cell, bytes):
        return bytes(cell)
    if type(cell) in _KINDS:
        return cell
    if isinstance(cell, time):
        return datetime.combine(EPOCH, cell, tzinfo=None) - EPOCH
    if isinstance(cell, complex | np.complexfloating):
        raise ValueError(f"Complex data not supported: found {cell!r}.")
    if isinstance(cell, UUID):
        return str(cell)
    return _library_type_to_builtin(cell)


def _unambiguous(moment: datetime) -> datetime:
    """A time in the hour that repeats when clocks go back, with its offset in place of its zone.

    Python takes the two 02:30s of that night for equal, and neither for equal to the same moment in UTC.
    """
    if not is_in_repeated_hour(moment):
        return moment
    return moment.replace(tzinfo=timezone(moment.utcoffset() or timedelta()), fold=0)


def is_in_repeated_hour(cell: Any) -> bool:
    if type(cell) is not datetime or cell.tzinfo is None:
        return False
    return cell.utcoffset() != cell.replace(fold=1 - cell.fold).utcoffset()


def _numpy_time_to_builtin(cell: Any) -> Any:
    microseconds = cell.astype(f"{cell.dtype.char}8[us]")
    value = microseconds.item()  # None for NaT, and an int beyond the range of Python's times
    if value is None:
        return None
    return value if microseconds == cell and type(value) is not int else cell


def _number_to_builtin(cell: Any) -> int | float | None:
    """A float, unless it is a long whole number in a type that holds more digits than a float."""
    number = float(cell)
    if MAX_EXACT_INT <= abs(number) < math.inf and type(cell) is not np.float32 and int(cell) == cell:
        return int(cell)
    return None if math.isnan(number) else number


def _library_type_to_builtin(cell: Any) -> Any:
    if cell is np.ma.masked:
        return None
    if pandas := sys.modules.get("pandas"):
        if cell is pandas.NA or cell is pandas.NaT:
            return None
        if isinstance(cell, pandas.Interval):
            return str(cell)
        if isinstance(cell, pandas.Period):
            cell = cell.to_timestamp()
        if isinstance(cell, pandas.Timestamp) and cell.tzinfo is not None:
            return cell if cell.nanosecond else _unambiguous(cell.to_pydatetime())
        if isinstance(cell, pandas.Timestamp | pandas.Timedelta):
            return to_builtin(cell.to_numpy())
    if isinstance(cell, datetime):
        return to_builtin(datetime.combine(cell.date(), cell.timetz()))
    raise TypeError(
        f"Each cell of the argument must be a string, a number or a date, not {type(cell).__name__!r}."
    )


def kind_of(value: Any) -> Kind:
    """The kind of column that a built-in value belongs in."""
    return _KINDS.get(type(value), "datetime")  # What is left is a zoned timestamp with nanoseconds.


def is_zoned(value: Any) -> bool:
    return getattr(value, "tzinfo", None) is not None


def exceeds_float64(numbers: np.ndarray) -> bool:
    """Whether these are integers, some too long for float64 to hold every one of their size."""
    if numbers.dtype.kind not in "iu" or numbers.itemsize < 8 or not numbers.size:
        return False
    if numbers.view(np.uint64).max() <= MAX_EXACT_INT:  # One pass settles it where none is negative.
        return False
    return bool(numbers.max() > MAX_EXACT_INT or numbers.min() < -MAX_EXACT_INT)


def may_be_rounded(numbers: np.ndarray) -> bool:
    """Whether some of these floats are so large that a whole number may have lost digits to become them."""
    return numbers.dtype.kind == "f" and bool((np.abs(numbers) >= np.float64(MAX_EXACT_INT)).any())


def is_long_double_beyond_float64(numbers: np.ndarray) -> bool:
    """Whether these are extended floats, some so large that float64 may merge two whole numbers."""
    return numbers.dtype.char == "g" and may_be_rounded(numbers)


def as_written(number: float, width: type[np.floating] = np.float32) -> float:
    """0.1 for the float of this width nearest to 0.1, such as 0.10000000149. Other numbers stay."""
    if number.is_integer() or abs(number) > 2 ** np.finfo(width).nmant:  # The type has no fractions there.
        return number
    narrow = width(number)
    return float(str(narrow)) if float(narrow) == number else number


def in_order(values: list[Any]) -> list[Any]:
    """Sort built-in values; where types are mixed, numbers come first, then times, then text."""
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=_rank)


def _rank(value: Any) -> tuple[int, Any]:
    if isinstance(value, str | bytes):
        return 2 + isinstance(value, bytes), value
    return (0, value) if isinstance(value, int | float) else (1, seconds_of(value))


def seconds(times: np.ndarray) -> np.ndarray:
    """Dates as seconds since 1970, or durations as seconds. One moment is one number in every unit."""
    unit, count = np.datetime_data(times.dtype)
    if unit not in _TICKS_PER_SECOND or count != 1 or not times.dtype.isnative:
        if unit not in _TICKS_PER_SECOND:
            unit = "ns" if unit in ("ps", "fs", "as") else "s"
        times = times.astype(f"{times.dtype.char}8[{unit}]")
    ticks = times.view(np.int64)
    per_second = _TICKS_PER_SECOND[unit]
    # Splitting the magnitude keeps the digits of a tiny negative duration.
    whole = np.abs(ticks) // per_second
    result = np.copysign(whole + (np.abs(ticks) - whole * per_second) / per_second, ticks)
    result[np.isnat(times)] = np.nan
    return result


def seconds_of(value: Any) -> float:
    """`seconds` for one built-in date or duration."""
    if type(value) is date:
        value = datetime.combine(value, time())
    if type(value) is datetime:
        value = value - (EPOCH if value.tzinfo is None else EPOCH.replace(tzinfo=UTC))
    if type(value) is timedelta:
        size = abs(value)
        return math.copysign(size.days * 86400 + size.seconds + size.microseconds / 10**6, value.days)
    return float(seconds(np.array([getattr(value, "asm8", value)]))[0])  # A pandas Timestamp holds one.


def to_json(value: Any) -> Any:
    """A built-in value as strict JSON: itself where JSON has its type, else {type: text}."""
    if isinstance(value, float) and math.isinf(value):
        return {"float": repr(value)}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, date):
        return {"datetime" if isinstance(value, datetime) else "date": value.isoformat()}
    if isinstance(value, timedelta):
        return {"timedelta": str(value // timedelta(microseconds=1))}
    if isinstance(value, np.datetime64 | np.timedelta64):
        return {value.dtype.type.__name__: str(value.astype(f"{value.dtype.char}8[ns]").astype(np.int64))}
    return value


_FROM_TEXT: dict[str, Any] = {
    "float": float,
    "bytes": bytes.fromhex,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "timedelta": lambda text: timedelta(microseconds=int(text)),
    "datetime64": lambda text: np.datetime64(int(text), "ns"),
    "timedelta64": lambda text: np.timedelta64(int(text), "ns"),
}


def from_json(stored: Any) -> Any:
    if isinstance(stored, dict):
        ((name, text),) = stored.items()
        return _FROM_TEXT[name](text)
    if not isinstance(stored, str | int | float):
        raise TypeError(f"{stored!r} is not a value")
    return stored
