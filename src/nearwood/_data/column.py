"""What a model knows about one column, and how that turns cells into numbers and back."""

import math
import warnings
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import cached_property
from typing import Any

import numpy as np

from .readers import DictionaryColumn, NumericColumn, RawColumn, distinct
from .scalars import EPOCH, Kind, in_order, kind_of, seconds_of, to_builtin

_HOLDS = {"number": "numbers", "boolean": "booleans", "datetime": "dates", "duration": "durations"}
# More distinct numbers than this beside text is a numeric column with a stray word, not a set of categories.
_MOST_NUMBERS_AMONG_TEXT = 16


@dataclass(frozen=True)
class Column:
    """A cell's number is itself, 0 or 1, its position in `categories`, seconds since 1970 UTC, or seconds."""

    name: str | int | None
    kind: Kind
    categories: tuple[Any, ...] | None = None
    zoned: bool = False  # dates came with a time zone
    from_text: bool = False  # numbers came as text at fit, so they may at predict
    redacted_kinds: tuple[Kind, ...] = ()  # the kinds of the categories that a saved tree has left out

    @cached_property
    def _code_of(self) -> dict[Any, int]:
        return {_key(category): code for code, category in enumerate(self.categories or ())}

    @cached_property
    def _category_kinds(self) -> set[Kind]:
        return {kind_of(category) for category in self.categories or ()} | set(self.redacted_kinds)

    def decode(self, number: float) -> Any:
        """The user's value for an encoded cell or a threshold; None for NaN.

        Midnight without a time zone is a `date`. What Python's types cannot hold stays a number.
        """
        if math.isnan(number):
            return None
        if self.categories is not None:
            return self.categories[int(number)]
        if self.kind == "boolean" and number in (0, 1):
            return bool(number)
        try:
            if self.kind == "duration":
                return timedelta(seconds=float(number))
            if self.kind == "datetime":
                moment = EPOCH + timedelta(seconds=float(number))
                if self.zoned:
                    return moment.replace(tzinfo=UTC)
                return moment.date() if moment.time() == time() else moment
        except OverflowError:
            pass
        return float(number)

    def encode_cell(self, cell: Any) -> float:
        """The number for one cell of any type. NaN if it is missing or an unseen category."""
        if self.categories is None:
            if self.kind == "number" and (type(cell) is float or type(cell) is int):
                return cell
        elif type(cell) is str and cell in self._code_of:
            return self._code_of[cell]
        value = to_builtin(cell)
        if value is None:
            return math.nan
        if self.categories is not None:
            return self._encode_category(value)
        if isinstance(value, str | bytes):
            value = self._parse(value)
        kind = kind_of(value)
        self._check_kind(kind, getattr(value, "tzinfo", None) is not None, repr(value))
        return float(value) if kind in ("number", "boolean") else seconds_of(value)

    def _encode_category(self, value: Any) -> float:
        code = self._code_of.get(_key(value))
        if code is not None:
            return code
        kinds = self._category_kinds
        if isinstance(value, str) and kinds and "category" not in kinds:
            if kinds == {"datetime"}:
                return self._encode_category(Column(self.name, "datetime")._parse(value))
            raise ValueError(f"held {_HOLDS[min(kinds)]} at fit, but now holds the text {value!r}.")
        if kinds == {"category"} and not isinstance(value, str | bytes):
            warnings.warn(
                f"Column {self.name!r} held text at fit, but now holds {_HOLDS[kind_of(value)]}, which match "
                "no category and count as missing. Convert the column to text.",
                stacklevel=2,
            )
        return math.nan

    def _parse(self, text: Any) -> Any:
        try:
            if self.kind == "datetime":
                return datetime.fromisoformat(text)
            if self.from_text:
                return float(text)
        except (ValueError, TypeError):
            pass
        raise ValueError(
            f"should hold {_HOLDS[self.kind]}, but holds the text {text!r}. "
            "Convert it, or use None for a missing cell."
        )

    def _check_kind(self, kind: Kind, zoned: bool, found: str) -> None:
        if kind != self.kind and {kind, self.kind} != {"number", "boolean"}:
            raise ValueError(f"should hold {_HOLDS[self.kind]}, but holds {found}.")
        if zoned != self.zoned:
            raise ValueError(
                f"should hold dates {'with' if self.zoned else 'without'} a time zone. "
                "Give a time zone to all dates, at fit and at predict, or to none."
            )

    def encode(self, cells: RawColumn) -> np.ndarray:
        """The numbers for a whole column."""
        if isinstance(cells, NumericColumn):
            if self.categories is None:
                if (cells.kind, cells.zoned) != (self.kind, self.zoned) and not np.isnan(cells.values).all():
                    self._check_kind(cells.kind, cells.zoned, _HOLDS[cells.kind])
                return cells.values
            cells = as_dictionary(cells)
        narrow = self.kind == "boolean" or (self.categories is not None and len(self.categories) <= 2**24)
        numbers = [*map(self.encode_cell, cells.levels), math.nan]
        return np.array(numbers, np.float32 if narrow else np.float64).take(cells.codes)


def _key(value: Any) -> Any:
    """Equal moments are one category, whichever type they come in."""
    return value if isinstance(value, str | int | float | bytes) else (kind_of(value), seconds_of(value))


def as_dictionary(cells: RawColumn) -> DictionaryColumn:
    if isinstance(cells, DictionaryColumn):
        return cells
    found, codes = distinct(cells.values)
    if cells.kind == "number":
        return DictionaryColumn(codes, [to_builtin(level) for level in found.tolist()])
    return DictionaryColumn(
        codes, list(map(Column(None, cells.kind, zoned=cells.zoned).decode, found.tolist()))
    )


def fit_column(
    name: str | int | None, cells: RawColumn, categorical: bool | None, whole_number_levels: int
) -> tuple[Column, np.ndarray]:
    """Decide what a column is, and encode it. `categorical` is None where the user has not said."""
    if isinstance(cells, DictionaryColumn) and not categorical:
        column = _column_of_levels(name, cells, categorical)
        if column is not None:
            cells = NumericColumn(column.encode(cells), column.kind, column.zoned)
            if column.from_text:
                return column, cells.values
    if isinstance(cells, NumericColumn) and not categorical:
        countable = categorical is None and cells.kind in ("number", "boolean")
        if not (countable and has_few_whole_values(cells.values, whole_number_levels)):
            return Column(name, cells.kind, zoned=cells.zoned), cells.values
    cells = as_dictionary(cells)
    present = [level for level in cells.levels if level is not None]
    if set(map(type, present)) == {str} and len(set(present)) == len(present):
        # Distinct text, the usual case, needs no call for each of what may be a million levels.
        categories = present if cells.declared else sorted(present)
        code_of = dict(zip(categories, range(len(categories)), strict=True))
        numbers = np.array(
            [*map(code_of.get, cells.levels), None], np.float32 if len(code_of) <= 2**24 else float
        )
        return Column(name, "category", tuple(categories)), numbers.take(cells.codes)
    present = [int(v) if type(v) is float and v.is_integer() and abs(v) <= 2**53 else v for v in present]
    present = list({_key(level): level for level in present}.values())
    column = Column(name, "category", tuple(present if cells.declared else in_order(present)))
    return column, column.encode(cells)


def _column_of_levels(
    name: str | int | None, cells: DictionaryColumn, categorical: bool | None
) -> Column | None:
    """The column that these values make, or None if they are categories."""
    examples = {type(level): level for level in cells.levels if level is not None}
    if categorical is None and (cells.declared or not examples):  # An empty column may hold anything later.
        return None
    kinds = {kind_of(level) for level in examples.values()}
    if "category" not in kinds:
        kind: Kind = "number" if "number" in kinds or not kinds else min(kinds)
        return Column(
            name, kind, zoned=any(getattr(v, "tzinfo", None) is not None for v in examples.values())
        )
    word = examples.get(str, examples.get(bytes))
    if categorical is None:
        others = sum(not isinstance(v, str | bytes | None) for v in cells.levels) if len(kinds) > 1 else 0
        if others > _MOST_NUMBERS_AMONG_TEXT:
            raise ValueError(
                f"mixes {_HOLDS[min(kinds - {'category'})]} with text such as {word!r}. Replace the text "
                "with None if it means missing, or list the column in categorical_features."
            )
        return None
    try:
        np.array([level for level in cells.levels if isinstance(level, str | bytes)], object).astype(float)
    except ValueError as error:
        raise ValueError(
            f"holds text but is not among categorical_features ({error}). "
            'List it there, or use categorical_features="auto".'
        ) from None
    return Column(name, "number", from_text=True)


def has_few_whole_values(values: np.ndarray, most: int) -> bool:
    if not most:
        return False
    for sample in (values[:256], values) if len(values) > 256 else (values,):  # Most columns fail early.
        found = distinct(sample)[0]
        found = found[~np.isnan(found)]
        if len(found) > most or not (np.isfinite(found) & (found == np.floor(found))).all():
            return False
    return len(found) > 0
