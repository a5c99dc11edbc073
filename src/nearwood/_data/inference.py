"""Deciding at fit what kind of column some cells make."""

import math
from typing import Any, NamedTuple

import numpy as np

from .categories import distinct_values
from .column import MAX_FLOAT32_CODES, PLURALS, Column, as_dictionary
from .readers import DictionaryColumn, NumericColumn, RawColumn, distinct
from .scalars import MAX_EXACT_INT, NUMERIC_KINDS, Kind, exceeds_float64, in_order, is_zoned, kind_of, seconds
from .spelling import Text, as_text, has_leading_zero, parse_text

# More distinct numbers than this beside a word make a numeric column with a stray word, not categories.
_MAX_NUMBERS_AMONG_WORDS = 16
# Text with more distinct words than this is categories, however many of the others spell numbers.
_MAX_STRAY_WORDS = 3
_SAMPLE_ROWS = 256


class _Parsed(NamedTuple):
    """The distinct values of a column, sorted by what they are."""

    typed: list[Any]  # those that are not text
    spelt: dict[Text, Any]  # text -> the number, boolean or date that it spells
    words: list[Text]  # the other text, without that which means missing


def fit_column(
    name: str | int | None,
    cells: RawColumn,
    categorical: bool | None,
    whole_number_levels: int = 0,
    all_text: bool = False,
) -> tuple[Column, np.ndarray]:
    """Decide what a column is, and encode it. `categorical` is None where the user has not said.

    `all_text` says that the table has no way to hold a number except as text.
    """
    from_text = False
    if isinstance(cells, DictionaryColumn) and not categorical:
        if categorical is None:
            column = None if cells.declared else _inferred_column(name, cells.levels, all_text)
        else:
            column = _ordered_column(name, cells.levels)
        if column is not None:
            from_text = column.from_text
            cells = NumericColumn(column.encode(cells), column.kind, column.zoned)
    if isinstance(cells, NumericColumn):
        may_count = categorical is None and cells.kind in NUMERIC_KINDS
        categorical = categorical or (may_count and has_few_whole_values(cells.values, whole_number_levels))
        refuse_merged_cells(cells, categorical)
        if not categorical:
            return Column(name, cells.kind, zoned=cells.zoned, from_text=from_text), cells.values
    return _fit_categories(name, as_dictionary(cells))


def _fit_categories(name: str | int | None, cells: DictionaryColumn) -> tuple[Column, np.ndarray]:
    present = [level for level in cells.levels if level is not None]
    if set(map(type, present)) == {str} and len(set(present)) == len(present):
        # Distinct text, the usual case, needs no call for each of what may be a million levels.
        categories = present if cells.declared else sorted(present)
        code_of = dict(zip(categories, range(len(categories)), strict=True))
        dtype = np.float32 if len(categories) <= MAX_FLOAT32_CODES else np.float64
        codes = np.array([*map(code_of.get, cells.levels), None], dtype)
        return Column(name, "category", tuple(categories)), codes.take(cells.codes)
    categories = distinct_values(map(_int_if_whole, present))
    column = Column(name, "category", tuple(categories if cells.declared else in_order(categories)))
    return column, column.encode(cells)


def _int_if_whole(value: Any) -> Any:
    is_whole = type(value) is float and value.is_integer() and abs(value) <= MAX_EXACT_INT
    return int(value) if is_whole else value


def _parse_levels(levels: list[Any]) -> _Parsed:
    """Stops reading text once it has met more than a few words."""
    only_text = set(map(type, levels)) <= {str, bytes, type(None)}
    typed = [] if only_text else [level for level in levels if not isinstance(level, Text | None)]
    parsed = _Parsed(typed, {}, [])
    for level in levels:
        if not isinstance(level, Text):
            continue
        value = parse_text(level)
        if isinstance(value, Text):
            parsed.words.append(level)
            if len(parsed.words) > _MAX_STRAY_WORDS:
                break
        elif value is not None:
            parsed.spelt[level] = value
    return parsed


def _main_kind(values: list[Any]) -> Kind:
    kinds = set(map(kind_of, values))
    return "number" if "number" in kinds or not kinds else min(kinds)


def _inferred_column(name: str | int | None, levels: list[Any], all_text: bool) -> Column | None:
    """The column of numbers, booleans or times that these values make, or None if they are categories."""
    typed, spelt, words = parsed = _parse_levels(levels)
    kind = _main_kind(typed or list(spelt.values()))
    fitting = {text: value for text, value in spelt.items() if kind_of(value) == kind}
    words = words + [text for text in spelt if text not in fitting]
    if not typed and not _spells_quantities(fitting, kind, all_text):
        return None
    if not words:
        return _column_of(name, parsed)
    n_values = len(typed) + (len(fitting) if len(words) <= _MAX_STRAY_WORDS else 0)
    if n_values > _MAX_NUMBERS_AMONG_WORDS:
        raise ValueError(
            f"mixes {PLURALS[kind]} with text such as {words[0]!r}. Replace the text "
            "with None if it means missing, leave out its row if that is a header, or list the column in "
            "categorical_features."
        )
    return None


def _spells_quantities(spelt: dict[Text, Any], kind: Kind, all_text: bool) -> bool:
    """Whether text that spells values stands for them, rather than for codes such as postcodes."""
    if kind == "datetime":
        return len(set(map(is_zoned, spelt.values()))) == 1
    if kind == "boolean" or not any(map(math.isfinite, spelt.values())):
        return False
    if any("." in as_text(text) or value % 1 > 0 for text, value in spelt.items()):
        return True
    return all_text and not any(map(has_leading_zero, spelt))


def _ordered_column(name: str | int | None, levels: list[Any]) -> Column:
    """The column that these values make when they must not be categories."""
    parsed = _parse_levels(levels)
    if parsed.words:
        raise ValueError(
            "holds text but is not among categorical_features (could not convert string to float: "
            f'{parsed.words[0]!r}). List it there, or use categorical_features="auto".'
        )
    return _column_of(name, parsed)


def _column_of(name: str | int | None, parsed: _Parsed) -> Column:
    values = [*parsed.typed, *parsed.spelt.values()]
    kind = _main_kind(values)
    if kind == "number":
        refuse_merged_numbers(values)
    elif kind != "boolean":
        fine = [getattr(value, "asm8", value) for value in values]  # A pandas Timestamp holds NumPy's time.
        times = np.array([value for value in fine if isinstance(value, np.datetime64 | np.timedelta64)])
        if times.dtype.kind in "Mm":
            _refuse_merged_times(times, False)
    zoned = kind == "datetime" and any(map(is_zoned, values))
    return Column(name, kind, zoned=zoned, from_text=bool(parsed.spelt))


def refuse_merged_cells(cells: NumericColumn, categorical: bool) -> None:
    """Raise if two different cells would be compared as equal."""
    if cells.times is not None:
        _refuse_merged_times(cells.times, categorical)
    elif not categorical and exceeds_float64(cells.values):
        exact = np.unique(cells.values)
        _refuse_merged(exact, exact.astype(np.float64))


def refuse_merged_numbers(values: list[Any]) -> None:
    """Raise if two different built-in numbers among these values, or spelt by them, are one float64."""
    values = [parse_text(value) if isinstance(value, Text) else value for value in values]
    long = {value for value in values if isinstance(value, int | float) and abs(value) >= MAX_EXACT_INT}
    exact = np.array(sorted(long), object)
    _refuse_merged(exact, exact.astype(np.float64))


def has_nanoseconds(times: np.ndarray) -> bool:
    """Whether some of these times are not whole microseconds."""
    is_in_nanoseconds = np.datetime_data(times.dtype)[0] == "ns"
    return is_in_nanoseconds and bool(np.any(times.astype(np.int64) % 1000, where=~np.isnat(times)))


def _refuse_merged_times(times: np.ndarray, categorical: bool) -> None:
    """Float64 seconds resolve today's dates to 0.24 microseconds. Categories are whole microseconds."""
    if not has_nanoseconds(times):
        return
    exact = np.unique(times[~np.isnat(times)])
    rounded = seconds(exact)
    if categorical:
        rounded = np.array([round(number, 6) for number in rounded.tolist()])
    _refuse_merged(exact, rounded)


def _refuse_merged(exact: np.ndarray, rounded: np.ndarray) -> None:
    """`exact` holds distinct values in order, and `rounded` the floats that stand for them."""
    merged = np.flatnonzero(rounded[1:] == rounded[:-1])
    if len(merged):
        way_out = (
            "Round the times to microseconds, or give the nanoseconds since the first of them as numbers."
            if exact.dtype.kind in "Mm"
            else "Subtract the smallest value, or convert the column to float to accept the rounding. "
            "A column of ids belongs in categorical_features."
        )
        raise ValueError(
            f"holds {exact[merged[0]]} and {exact[merged[0] + 1]}, which float64 cannot tell apart. {way_out}"
        )


def has_few_whole_values(values: np.ndarray, max_values: int) -> bool:
    if not max_values:
        return False
    samples = (values[:_SAMPLE_ROWS], values) if len(values) > _SAMPLE_ROWS else (values,)
    for sample in samples:  # Most columns fail early.
        found = distinct(sample)[0]
        found = found[~np.isnan(found)]
        is_whole = np.isfinite(found) & (found == np.floor(found))
        if len(found) > max_values or not is_whole.all():
            return False
    return len(found) > 0
