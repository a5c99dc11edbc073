"""What a file's cells mean: decided from the cells at fit, and by the model's schema afterwards."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._data import Column
from ..._data.column import as_dictionary
from ..._data.readers import DictionaryColumn, NumericColumn, RawColumn, read_column
from ..._data.scalars import in_order, kind_of
from .. import console
from . import parsing
from .readers import Sheet

# With more distinct values than this, or with fractions, a column of numbers is not a list of codes.
_MOST_CODES = 8


class Words:
    """A text column as its distinct tidy `words`. Missing cells have no word."""

    def __init__(self, raw: np.ndarray, sheet: Sheet, name: str, first_row: int = 0) -> None:
        self.sheet, self.name, self._first_row = sheet, name, first_row
        coded = as_dictionary(read_column(raw))
        self._codes, self._raw = coded.codes, coded.levels
        self._tidy = coded.levels if sheet.typed else list(map(sheet.notation.word, coded.levels))
        self.words: list[str] = [word for word in dict.fromkeys(self._tidy) if word is not None]

    def cells(self, values: Sequence[Any], literal: frozenset[Any] = frozenset()) -> DictionaryColumn:
        """The column with each word replaced by its value. Cells that equal a `literal` stay as they are."""
        value_of: dict[str | None, Any] = dict(zip(self.words, values, strict=True))
        levels = [
            raw if raw in literal else value_of.get(word)
            for raw, word in zip(self._raw, self._tidy, strict=True)
        ]
        return DictionaryColumn(self._codes, levels)

    def numbers(self, values: Sequence[float | None]) -> NumericColumn:
        return NumericColumn(np.array([*self.cells(values).levels, None], float).take(self._codes))

    def strays(self, values: Sequence[Any]) -> list[str]:
        """The words that were not understood and do not mean "no value"."""
        pairs = zip(self.words, values, strict=True)
        return [word for word, value in pairs if value is None and word.casefold() not in parsing.NO_VALUE]

    def rows_with(self, some: Sequence[str]) -> np.ndarray:
        wanted = set(some)
        return np.flatnonzero(np.array([*(word in wanted for word in self._tidy), False]).take(self._codes))

    def refuse(self, stray: str, holds: str, way_out: str = "") -> ValueError:
        row = self._first_row + self.rows_with([stray])[0] + 1
        return ValueError(
            f"Column {self.name!r} of {self.sheet.label} should hold {holds}, but data row {row:,} holds "
            f"{stray!r}. Mend it, or use --missing {stray!r} to count it as missing{way_out}."
        )

    @contextlib.contextmanager
    def naming_doubts(self) -> Iterator[None]:
        try:
            yield
        except parsing.Ambiguous as doubt:
            raise ValueError(f"Column {self.name!r} of {self.sheet.label} {doubt}") from None


def typed_cells(raw: np.ndarray, sheet: Sheet, name: str) -> RawColumn:
    if sheet.notation.sentinels and raw.dtype.kind in "iuf":
        sentinels = np.array(sheet.notation.sentinels, raw.dtype if raw.dtype.kind == "f" else float)
        raw = np.ma.masked_where(np.isin(np.ma.getdata(raw), sentinels), raw)
    cells = read_column(raw)
    return cells._replace(zoned=True) if name in sheet.zoned and isinstance(cells, NumericColumn) else cells


def judge(raw: np.ndarray, sheet: Sheet, name: str, categorical: bool = False) -> RawColumn:
    """Read a training column as whatever it appears to be."""
    if raw.dtype != object:
        cells = typed_cells(raw, sheet, name)
        return declared(as_dictionary(cells)) if categorical else cells
    text = Words(raw, sheet, name)
    if categorical:
        values = [parsing.number(word, sheet.notation.decimal or ".") for word in text.words]
        exact = not sheet.typed and all(value is not None and abs(value) < 2**53 for value in values)
        return declared(
            text.cells(values if exact and not parsing.has_leading_zeros(text.words) else text.words)
        )
    if not sheet.typed and text.words:
        with text.naming_doubts():
            for reading in (_as_booleans, _as_numbers, _as_dates):
                if (found := reading(text)) is not None:
                    return found
        _note_lookalikes(text)
    return text.cells(text.words)


def declared(cells: DictionaryColumn) -> DictionaryColumn:
    """The same cells, marked as categories whatever their type."""
    levels = in_order(list({level for level in cells.levels if level is not None}))
    position = {level: code for code, level in enumerate(levels)}
    return DictionaryColumn(
        np.array([*(position.get(v, -1) for v in cells.levels), -1]).take(cells.codes), levels, True
    )


def _as_booleans(text: Words) -> RawColumn | None:
    values = [parsing.BOOLEANS.get(word.lower()) for word in text.words]
    return None if None in values else text.cells(values)


def _as_numbers(text: Words) -> RawColumn | None:
    notation = text.sheet.notation
    if parsing.has_leading_zeros(text.words) and all(word.isalnum() for word in text.words):
        if len(text.words) <= _MOST_CODES:
            return None
        if len({len(word) for word in text.words if word.isdigit()}) == 1:
            console.note(f"Column {text.name!r} has leading zeros, so it holds categories.")
            return None
    values = parsing.numbers(text.words, notation)
    if not any(value is not None for value in values) and (split := parsing.without_unit(text.words)):
        values = parsing.numbers(split[0], notation)
        if not _are_quantities(values):
            return None
        notation.styles[text.name] = split[1]
        console.note(f"Column {text.name!r} has numbers in {split[1]!r}.")
    return text.numbers(values) if _accept(text, values, "numbers", _are_quantities(values)) else None


def _are_quantities(values: Sequence[float | None]) -> bool:
    found = [value for value in values if value is not None]
    return len(found) > _MOST_CODES or (len(found) > 2 and not all(value.is_integer() for value in found))


def _as_dates(text: Words) -> RawColumn | None:
    values, order = parsing.dates(text.words, text.sheet.notation, None)
    if not _accept(text, values, "dates", len(values) - values.count(None) > 2):
        return None
    if order:
        text.sheet.notation.styles[text.name] = order
    return text.cells(values)


def _accept(text: Words, values: Sequence[Any], holds: str, many: bool) -> bool:
    """Whether all words were understood. If nearly all were, the rest are mistakes and not categories."""
    strays, n_understood = text.strays(values), len(values) - values.count(None)
    if not strays or not n_understood:
        return n_understood > 0
    n_stray_rows = len(text.rows_with(strays))
    if many and (len(strays) <= 3 or 10 * n_stray_rows <= len(text.rows_with(text.words))):
        raise text.refuse(strays[0], holds, f", or --categorical {text.name!r}")
    if n_understood >= len(strays):
        console.note(
            f"Column {text.name!r} mixes {holds} with text such as {strays[0]!r}, so it holds categories."
        )
    return False


def _note_lookalikes(text: Words) -> None:
    first: dict[str, str] = {}
    for word in text.words[:1000]:
        if (other := first.setdefault(parsing.simplified(word), word)) != word:
            console.note(f"Column {text.name!r} holds both {other!r} and {word!r}; they count as different.")
            return


def conform(raw: np.ndarray, sheet: Sheet, name: str, column: Column, first_row: int = 0) -> RawColumn:
    """Read a column as what the model expects. `name` is the file's spelling of the column's name."""
    kinds = {kind_of(category) for category in column.categories or ()} or {column.kind}
    if raw.dtype != object:
        cells = typed_cells(raw, sheet, name)
        if "category" not in kinds:
            return cells
        coded = as_dictionary(cells)
        spelt = [level if level is None else str(level).removesuffix(".0") for level in coded.levels]
        return coded._replace(levels=spelt)
    text = Words(raw, sheet, name, first_row)
    if "category" in kinds:
        spelling = {parsing.tidy(str(category)): category for category in column.categories or ()}
        return text.cells(
            [spelling.get(word, word) for word in text.words], frozenset(column.categories or ())
        )
    styles, key = sheet.notation.styles, str(column.name)
    with text.naming_doubts():
        if kinds <= {"number", "boolean"}:
            found = parsing.numbers(_in_known_unit(text, key), sheet.notation)
            values: list[Any] = [
                parsing.BOOLEANS.get(w.lower(), v) for w, v in zip(text.words, found, strict=True)
            ]
            holds = "true or false" if kinds == {"boolean"} else "numbers"
        else:
            values, order = parsing.dates(text.words, sheet.notation, styles.get(key))
            if order:
                styles[key] = order
            holds = "dates" if "datetime" in kinds else "times"
    if strays := text.strays(values):
        raise text.refuse(strays[0], holds, ", or --date-format" * (holds == "dates"))
    return text.numbers(values) if kinds <= {"number", "boolean"} else text.cells(values)


def _in_known_unit(text: Words, key: str) -> list[str]:
    """The words without their unit. Another unit than the training file's stays, and so is refused."""
    styles = text.sheet.notation.styles
    bare, unit = parsing.without_unit(text.words) or (text.words, None)
    if unit and key not in styles:
        styles[key] = unit
        console.note(f"Column {text.name!r} has numbers in {unit!r}; the training file named no unit.")
    return bare if unit == styles.get(key) else text.words


def is_missing(cells: RawColumn) -> np.ndarray:
    if isinstance(cells, NumericColumn):
        return np.isnan(cells.values)
    return np.array([*(level is None for level in cells.levels), True]).take(cells.codes)


def take(cells: RawColumn, rows: np.ndarray) -> RawColumn:
    """Some rows, with no trace of the values that only the other rows hold."""
    if isinstance(cells, NumericColumn):
        return cells._replace(values=cells.values[rows])
    codes = cells.codes[rows]
    used = np.flatnonzero(np.bincount(codes[codes >= 0], minlength=len(cells.levels)))
    renumbered = np.full(len(cells.levels) + 1, -1, np.int32)
    renumbered[used] = np.arange(len(used))
    return DictionaryColumn(
        renumbered.take(codes), [cells.levels[code] for code in used.tolist()], cells.declared
    )
