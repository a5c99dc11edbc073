"""What a model knows about one column, and how that turns cells into numbers and back."""

import contextlib
import math
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime, time, timedelta
from typing import Any, ClassVar

import numpy as np

from .._runtime.lazy import cached_property
from .categories import Categories
from .readers import DictionaryColumn, NumericColumn, RawColumn, distinct, without_unused_levels
from .scalars import EPOCH, NUMERIC_KINDS, Kind, is_zoned, kind_of, seconds_of, to_builtin
from .spelling import Text, as_text, parse_text

PLURALS = {
    "number": "numbers",
    "boolean": "booleans",
    "category": "text",
    "datetime": "dates",
    "duration": "durations",
}
MAX_FLOAT32_CODES = 2**24


@dataclass(frozen=True)
class Column:
    """A cell's number is itself, 0 or 1, its position in `categories`, seconds since 1970 UTC, or seconds.

    Errors about cells continue the words "Column x".
    """

    name: str | int | None
    kind: Kind
    categories: tuple[Any, ...] | None = None
    zoned: bool = False  # dates came with a time zone
    from_text: bool = field(default=False, compare=False)  # numbers or dates came as text at fit
    redacted_kinds: tuple[Kind, ...] = ()  # the kinds of the categories that a saved tree has left out

    unseen_code: ClassVar[float] = math.nan  # of a value that is not among the categories

    def __getstate__(self) -> dict[str, Any]:
        """Pickles leave out the lookup tables."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def _categories(self) -> Categories:
        return Categories(self.categories or ())

    @cached_property
    def _exact_codes(self) -> dict[Any, int]:
        return self._categories.exact_codes

    @property
    def value_kinds(self) -> set[Kind]:
        """The kind of the column, or those of its categories."""
        return {self.kind} if self.categories is None else self._categories.kinds | set(self.redacted_kinds)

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
        with contextlib.suppress(OverflowError):
            if self.kind == "duration":
                return timedelta(seconds=float(number))
            if self.kind == "datetime":
                moment = EPOCH + timedelta(seconds=float(number))
                if self.zoned:
                    return moment.replace(tzinfo=UTC)
                return moment.date() if moment.time() == time() else moment
        return float(number)

    def encode_cell(self, cell: Any) -> float:
        """The number for one cell of any type. NaN if it is missing."""
        if self.categories is None:
            if self.kind == "number" and (type(cell) is float or type(cell) is int):
                return cell
        elif type(cell) is str:
            if cell in self._exact_codes:
                return self._exact_codes[cell]
            if self._categories.are_plain_text:
                return self.unseen_code
        value = to_builtin(cell)
        if value is None:
            return math.nan
        if self.categories is not None:
            return self._encode_category(value)
        if isinstance(value, Text) and (value := self._parse(value)) is None:
            return math.nan
        kind = kind_of(value)
        if kind != self.kind or kind == "datetime":
            self._check_kind(
                kind, is_zoned(value), f"the text {cell!r}" if kind == "category" else repr(cell)
            )
        return float(value) if kind in NUMERIC_KINDS else seconds_of(value)

    def _parse(self, text: Text) -> Any:
        if self.kind == "datetime":
            with contextlib.suppress(ValueError):  # Here 20240131 is no number.
                return datetime.fromisoformat(as_text(text))
        return parse_text(text)

    def _check_kind(self, kind: Kind, zoned: bool, found: str) -> None:
        if kind != self.kind and {kind, self.kind} != NUMERIC_KINDS:
            raise ValueError(
                f"should hold {PLURALS[self.kind]}, but holds {found}. "
                "Convert it, or use None for a missing cell."
            )
        _check_zone(self.zoned, zoned)

    def _encode_category(self, value: Any) -> float:
        categories = self._categories
        if categories.kinds == {"datetime"}:
            if isinstance(value, Text) and (value := Column(None, "datetime")._parse(value)) is None:
                return math.nan
            if kind_of(value) == "datetime":
                _check_zone(is_zoned(categories.values[0]), is_zoned(value))
        code = categories.code(value)
        if code is None:
            self._check_unseen(value)
        return self.unseen_code if code is None else code

    def _check_unseen(self, value: Any) -> None:
        """A value of a kind that the column never held is a mistake, not a new category."""
        held = self.value_kinds
        if not held or (isinstance(value, Text) and "category" in held):
            return
        if "category" in self.redacted_kinds:  # The text that is gone may have spelt anything.
            return
        spelt = parse_text(value) if isinstance(value, Text) else value
        if spelt is None:
            return
        kind = kind_of(spelt)
        alike = NUMERIC_KINDS if kind in NUMERIC_KINDS else {kind}
        if alike.isdisjoint(held) and alike.isdisjoint(self._categories.spelt_kinds):
            found = f"the text {value!r}" if isinstance(value, Text) else repr(value)
            raise ValueError(
                f"held {PLURALS[min(held)]} at fit, but now holds {found}. "
                "Give it the values that it had at fit, or None for a missing cell."
            )

    def encode(self, cells: RawColumn, strict: bool = True) -> np.ndarray:
        """The numbers for a whole column. Unless `strict`, a cell that does not belong in it is missing."""
        if isinstance(cells, NumericColumn):
            if self.categories is None:
                if (cells.kind, cells.zoned) != (self.kind, self.zoned) and not np.isnan(cells.values).all():
                    self._check_kind(cells.kind, cells.zoned, PLURALS[cells.kind])
                return cells.values
            cells = as_dictionary(cells)
        try:
            numbers = [*map(self.encode_cell if strict else self._encode_or_skip, cells.levels), math.nan]
        except ValueError:
            used = without_unused_levels(cells)  # A categorical type may list values that no row holds.
            if len(used.levels) == len(cells.levels):
                raise
            return self.encode(used)
        narrow = self.categories is not None and len(self.categories) <= MAX_FLOAT32_CODES
        if self.kind == "boolean":
            narrow = all(number in (0, 1) or math.isnan(number) for number in numbers)
        return np.array(numbers, np.float32 if narrow else np.float64).take(cells.codes)

    def _encode_or_skip(self, cell: Any) -> float:
        try:
            return self.encode_cell(cell)
        except ValueError:
            return math.nan


class OpenColumn(Column):
    """A column in which an unseen category is not missing, but one more category."""

    unseen_code = -1.0


def _check_zone(at_fit: bool, now: bool) -> None:
    if at_fit != now:
        raise ValueError(
            f"should hold dates {'with' if at_fit else 'without'} a time zone. "
            "Give a time zone to all dates, at fit and at predict, or to none."
        )


def as_dictionary(cells: RawColumn) -> DictionaryColumn:
    if isinstance(cells, DictionaryColumn):
        return cells
    found, codes = distinct(cells.values)
    decode = to_builtin if cells.kind == "number" else Column(None, cells.kind, zoned=cells.zoned).decode
    return DictionaryColumn(codes, list(map(decode, found.tolist())))
