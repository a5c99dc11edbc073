"""What a file's cells mean: decided from the cells at fit, and by the model's schema afterwards."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa

from ..._data import Column
from ..._data.column import as_dictionary
from ..._data.readers import RawColumn
from ..._data.scalars import MAX_EXACT_INT
from ..._data.spelling import has_leading_zero
from ..._runtime import thread_count
from .. import console
from . import parsing
from .columns import TextColumn, declared, is_text, plain_numbers, typed_column
from .prefetch import map_ahead
from .readers import Columns, TableReader

# With more distinct values than this, or with fractions, a column of numbers is not a list of codes.
_MAX_CODES = 8
_MIN_ROWS_FOR_THREADS = 10_000
_WHOLE_CODE = re.compile(r"-?(0|[1-9]\d{0,14})([.,]0)?")


def infer_columns(cells: Columns, reader: TableReader, categorical: Collection[str]) -> dict[str, RawColumn]:
    """`infer_column` for each of `cells`, freeing each in turn. Plain numbers are read on threads."""

    def as_numbers(name: str) -> RawColumn | None:
        may_be_numbers = is_text(cells[name]) and not reader.typed and name not in categorical
        return plain_numbers(cells[name], reader.parse_options) if may_be_numbers else None

    columns, names = {}, list(cells)
    if len(cells[names[0]]) < _MIN_ROWS_FOR_THREADS:
        return {name: infer_column(cells[name], reader, name, name in categorical) for name in names}
    for name, numbers in zip(names, map_ahead(as_numbers, names, thread_count(None)), strict=True):
        columns[name] = numbers or infer_column(cells[name], reader, name, name in categorical)
        del cells[name]
    return columns


def infer_column(
    cells: pa.ChunkedArray, reader: TableReader, name: str, categorical: bool = False
) -> RawColumn:
    """Read a training column as whatever it appears to be."""
    if not is_text(cells):
        column = typed_column(cells, reader.parse_options)
        return declared(as_dictionary(column)) if categorical else column
    may_hold_values = not (reader.typed or categorical)
    if may_hold_values and (numbers := plain_numbers(cells, reader.parse_options)):
        return numbers
    text = TextColumn(cells, reader, name)
    if may_hold_values and text.words:
        if found := _as_booleans(text) or _as_numbers(text) or _as_dates(text):
            return found
        _note_doubtful_words(text)
    if categorical and not reader.typed and all(map(_WHOLE_CODE.fullmatch, text.words)):
        codes = [int(re.split("[.,]", word)[0]) for word in text.words]
        if len(set(codes)) == len(codes):  # Whatever is written differently stays different.
            return declared(text.holding(codes))
    return declared(text.holding(text.words))


def _as_booleans(text: TextColumn) -> RawColumn | None:
    if any(parsing.boolean(word) is None for word in text.words):
        return None
    return text.holding(list(map(parsing.boolean, text.words)))


def _as_numbers(text: TextColumn) -> RawColumn | None:
    options = text.reader.parse_options
    if any(map(has_leading_zero, text.words)) and all(word.isalnum() for word in text.words):
        if len(text.words) <= _MAX_CODES:
            return None
        if len({len(word) for word in text.words if word.isdigit()}) == 1:
            console.note(f"Column {text.name!r} has leading zeros, so it holds categories.")
            return None
    values = parsing.numbers(text.words, options, text.label)
    long = {value for value in values if value is not None and abs(value) >= MAX_EXACT_INT}
    if len({float(value) for value in long}) < len(long):
        console.note(f"Column {text.name!r} has more digits than a float keeps, so it holds categories.")
        return None
    if values.count(None) == len(values) and (split := parsing.without_unit(text.words)):
        values = parsing.numbers(split[0], options, text.label)
        if not _are_quantities(values):
            return None
        options.styles[text.name] = split[1]
        console.note(f"Column {text.name!r} has numbers in {split[1]!r}.")
    return text.numbers(values) if _accept(text, values, "numbers", _are_quantities(values)) else None


def _are_quantities(values: Sequence[float | None]) -> bool:
    found = [value for value in values if value is not None]
    return len(found) > _MAX_CODES or (len(found) > 2 and any(value % 1 for value in found))


def _as_dates(text: TextColumn) -> RawColumn | None:
    values, order = parsing.dates(text.words, text.reader.parse_options, text.label)
    if not _accept(text, values, "dates", len(values) - values.count(None) > 2):
        return None
    if order:
        text.reader.parse_options.styles[text.name] = order
    return text.holding(values)


def _accept(text: TextColumn, values: Sequence[Any], holds: str, many: bool) -> bool:
    """Whether all words were understood. If nearly all were, the rest are mistakes and not categories."""
    unparsed, n_parsed = text.unparsed(values), len(values) - values.count(None)
    if not unparsed or not n_parsed:
        return n_parsed > 0
    if many and (len(unparsed) <= 3 or 10 * len(text.rows_with(unparsed)) <= len(text.rows_with(text.words))):
        raise text.refusal(unparsed[0], holds, f", or --categorical {text.name!r}")
    if n_parsed >= len(unparsed):
        console.note(
            f"Column {text.name!r} mixes {holds} with text such as {unparsed[0]!r}, so it holds categories."
        )
    return False


def _note_doubtful_words(text: TextColumn) -> None:
    for word in sorted(text.reader.parse_options.missing.intersection(text.words)):
        console.note(
            f"Column {text.name!r} has {word!r} in quotes, so it is a value; --missing {word} overrides."
        )
    first: dict[str, str] = {}
    for word in text.words[:1000]:
        if (other := first.setdefault(parsing.simplified(word), word)) != word:
            console.note(f"Column {text.name!r} holds both {other!r} and {word!r}; they count as different.")
            return


def cast_to_schema(
    cells: pa.ChunkedArray, reader: TableReader, name: str, column: Column, first_row: int = 0
) -> RawColumn:
    """Read a column as what the model expects. `name` is the file's spelling of the column's name."""
    options, kinds, key = reader.parse_options, column.value_kinds or {"category"}, str(column.name)
    is_numeric = kinds <= {"number", "boolean"}
    if is_numeric and pa.types.is_duration(cells.type):  # Release 0.1.0 fitted on the stored counts.
        cells = cells.cast(pa.int64())
    if not is_text(cells):
        return typed_column(cells, options)
    if is_numeric and (numbers := plain_numbers(cells, options)):
        return numbers
    text = TextColumn(cells, reader, name, first_row)
    if "category" in kinds:
        known: dict[str, Any] = {} if reader.typed else dict.fromkeys(options.missing)
        known |= {parsing.tidy(str(category)): category for category in column.categories or ()}
        return text.holding([known.get(word, word) for word in text.words], set(column.categories or ()))
    if is_numeric:
        pairs = zip(text.words, parsing.numbers(_in_known_unit(text, key), options, text.label), strict=True)
        values = [parsing.boolean(word) if value is None else value for word, value in pairs]
        holds = "true or false" if kinds == {"boolean"} else "numbers"
    else:
        values = _in_known_order(text, key)
        holds = "dates" if "datetime" in kinds else "times"
    if unparsed := text.unparsed(values):
        raise text.refusal(unparsed[0], holds, ", or --date-format" * (holds == "dates"))
    return text.numbers(values) if is_numeric else text.holding(values)


def _in_known_order(text: TextColumn, key: str) -> list[Any]:
    """The words as dates. The file's first batch may show another order than the training file's."""
    options = text.reader.parse_options
    values, order = parsing.dates(text.words, options, text.label, known := options.styles.get(key))
    is_swapped = known and order and {known[:5], order[:5]} in ({"%d/%m", "%m/%d"}, {"%d-%m", "%m-%d"})
    if text.first_row and is_swapped and not options.said.date_format:
        raise ValueError(
            f"{text.label} has dates as {order} after data row {text.first_row:,}, but the rows before were "
            f"read as {known}. Use --date-format {order} if all are like that."
        )
    options.styles |= {key: order} if order else {}
    return values


def _in_known_unit(text: TextColumn, key: str) -> list[str]:
    """The words without their unit. Another unit than the training file's stays, and so is refused."""
    styles = text.reader.parse_options.styles
    bare, unit = parsing.without_unit(text.words) or (text.words, None)
    if unit and key not in styles:
        styles[key] = unit
        console.note(f"Column {text.name!r} has numbers in {unit!r}; the training file named no unit.")
    return bare if unit == styles.get(key) else text.words
