"""Columns on their way from a reader to an estimator."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._data.readers import (
    DictionaryColumn,
    NumericColumn,
    RawColumn,
    read_column,
    take_rows,
    without_unused_levels,
)
from ..._data.scalars import MAX_EXACT_INT, in_order
from . import parsing
from .parsing import ParseOptions
from .readers import TableReader

_PROBED_ROWS = 100


class TextColumn:
    """A column of text as its distinct tidy `words`. Missing cells have no word."""

    def __init__(self, cells: pa.ChunkedArray, reader: TableReader, name: str, first_row: int = 0) -> None:
        self.reader, self.name, self.first_row = reader, name, first_row
        self.label = f"Column {name!r} of {reader.label}"
        encoded = cells.cast(pa.large_string()).combine_chunks().dictionary_encode()
        self._codes, self._written = encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
        self._tidy = self._written if reader.typed else list(map(reader.parse_options.word, self._written))
        if not reader.typed and (quoted := reader.parse_options.words_in_quotes.intersection(self._tidy)):
            others = {word for word in self._tidy if word} - quoted
            if others and all(parsing.is_value(word) or parsing.boolean(word) is not None for word in others):
                self._tidy = [None if word in quoted else word for word in self._tidy]
        self.words: list[str] = [word for word in dict.fromkeys(self._tidy) if word is not None]

    def holding(self, values: Sequence[Any], literal: Collection[Any] = ()) -> DictionaryColumn:
        """The column with each word replaced by its value. Cells that equal a `literal` stay as they are."""
        value_of: dict[str | None, Any] = dict(zip(self.words, values, strict=True))
        pairs = zip(self._written, self._tidy, strict=True)
        return DictionaryColumn(self._codes, [c if c in literal else value_of.get(word) for c, word in pairs])

    def numbers(self, values: Sequence[float | None]) -> NumericColumn:
        return NumericColumn(np.array([*self.holding(values).levels, None], float).take(self._codes))

    def unparsed(self, values: Sequence[Any]) -> list[str]:
        """The words that were not understood and do not mean "no value"."""
        pairs = zip(self.words, values, strict=True)
        return [word for word, value in pairs if value is None and word.casefold() not in parsing.NO_VALUE]

    def rows_with(self, some: Sequence[str]) -> np.ndarray:
        wanted = set(some)
        return np.flatnonzero(np.array([*(word in wanted for word in self._tidy), False]).take(self._codes))

    def refusal(self, word: str, holds: str, way_out: str = "") -> ValueError:
        row = self.first_row + self.rows_with([word])[0] + 1
        return ValueError(
            f"{self.label} should hold {holds}, but data row {row:,} holds "
            f"{word!r}. Mend it, or use --missing {word!r} to count it as missing{way_out}."
        )


def is_text(cells: pa.ChunkedArray) -> bool:
    return bool(cells.type == pa.string())


def typed_column(cells: pa.ChunkedArray, options: ParseOptions) -> RawColumn:
    """A column that is not text, without the numbers that mean "missing"."""
    if options.sentinels and (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        values = cells.to_numpy()
        sentinels = np.array(options.sentinels, values.dtype if values.dtype.kind == "f" else float)
        cells = pc.if_else(np.isin(values, sentinels), None, cells)
    return read_column(cells)


def plain_numbers(cells: pa.ChunkedArray, options: ParseOptions) -> RawColumn | None:
    """A column of text that holds only numbers such as -1.5, or None. This is the fast `parsing.numbers`."""
    if len(cells) > _PROBED_ROWS and plain_numbers(cells[:_PROBED_ROWS], options) is None:
        return None
    numbers = _cast(cells, options)
    if numbers is None:
        cells = pc.ascii_trim_whitespace(cells)
        numbers = _cast(pc.if_else(pc.is_in(cells, pa.array(options.missing)), None, cells), options)
    return None if numbers is None else typed_column(numbers, options)


def _cast(cells: pa.ChunkedArray, options: ParseOptions) -> pa.ChunkedArray | None:
    """Arrow is slow to fail, so each type is tried on some rows first."""
    for whole in True, False:
        if not whole and (options.decimal == "," or not (options.decimal or options.expects_point)):
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".") if options.decimal else cells
        kind = pa.int64() if whole else pa.float64()
        try:
            cells[:_PROBED_ROWS].cast(kind)
            numbers = cells.cast(kind)
        except pa.ArrowInvalid:
            continue
        if not whole and pc.any(pc.match_substring(cells[:_PROBED_ROWS], ".")).as_py():
            return numbers
        return None if _has_leading_zeros(cells) else _narrowed(numbers, cells)
    return None


def _has_leading_zeros(cells: pa.ChunkedArray) -> bool:
    """As in 007, which may be a code, and in 0x1F, which Arrow would take for 31."""
    lengths = pc.binary_length(cells)
    if pc.max(lengths).as_py() in (None, 1):
        return False
    is_suspect = pc.and_(pc.starts_with(cells, "0"), pc.greater(lengths, 1))
    return bool(pc.any(pc.and_(is_suspect, pc.ascii_is_alnum(cells))).as_py())


def _narrowed(numbers: pa.ChunkedArray, cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Small whole numbers in a quarter of the memory, and others as floats. None if two would merge."""
    largest = max(abs(extreme or 0) for extreme in pc.min_max(numbers).as_py().values())
    if largest < 2**15 and pa.types.is_integer(numbers.type):
        return numbers.cast(pa.int16())
    floats = numbers.cast(pa.float64(), safe=False)
    return None if largest >= MAX_EXACT_INT and len(floats.unique()) < len(cells.unique()) else floats


def declared(cells: DictionaryColumn) -> DictionaryColumn:
    """The same cells, marked as categories whatever their type or spelling."""
    levels = in_order(list({level for level in cells.levels if level is not None}))
    position = {level: code for code, level in enumerate(levels)}
    codes = np.array([*(position.get(level, -1) for level in cells.levels), -1], np.int32)
    return DictionaryColumn(codes.take(cells.codes), levels, True)


def is_categorical(cells: RawColumn) -> bool:
    return isinstance(cells, DictionaryColumn) and cells.declared


def is_missing(cells: RawColumn) -> np.ndarray:
    if isinstance(cells, NumericColumn):
        return np.isnan(cells.values)
    return np.array([*(level is None for level in cells.levels), True]).take(cells.codes)


def take(cells: RawColumn, rows: np.ndarray) -> RawColumn:
    """Some rows, with no trace of the categories that only the other rows hold."""
    cells = take_rows(cells, rows)
    return cells if isinstance(cells, NumericColumn) else without_unused_levels(cells)
