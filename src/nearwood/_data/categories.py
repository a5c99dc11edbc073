"""When two values are the same category or the same label.

Text equals only the same text, or its bytes, so "3.1" and "3.10" stay apart. Any other value equals the same
value in another type or width, and the text that spells it: 2, 2.0 and "2" are one category.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from uuid import UUID

import numpy as np

from .._runtime.lazy import cached_property
from .scalars import MAX_EXACT_INT, Kind, as_written, kind_of, seconds_of
from .spelling import Text, as_text, parse_text

_INTERVAL = re.compile(r"[(\[]\S+, \S+[)\]]")
_POINT_ZERO = re.compile(r"\.0(?=[,)\]])")
NARROW_FLOATS = (np.float32, np.float16)
_MAX_WRITTEN_DIGITS = 10  # A float32 with more digits than this was rounded from a shorter number.


class Categories:
    """Finds a built-in value among some distinct ones, however either is spelt."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = tuple(values)

    @cached_property
    def exact_codes(self) -> dict[Any, int]:
        return dict(zip(self.values, range(len(self.values)), strict=True))

    @cached_property
    def kinds(self) -> set[Kind]:
        """The kinds of the values. Text is of the kind "category"."""
        examples = dict(zip(map(type, self.values), self.values, strict=True))
        return set(map(kind_of, examples.values()))

    @cached_property
    def are_plain_text(self) -> bool:
        """Whether a str can match only the value that it equals: none is bytes, a number or a bin."""
        return set(map(type, self.values)) == {str} and not any(map(_INTERVAL.fullmatch, self.values))

    @cached_property
    def spelt_kinds(self) -> set[Kind]:
        """The kinds of what the text among the values spells."""
        return {kind_of(parse_text(self.values[codes[0]])) for codes in self._codes_by_spelling.values()}

    @cached_property
    def _code_by_key(self) -> dict[Any, int]:
        """A float is also found by the shorter number that it may have been rounded from."""
        floats = [(code, value) for code, value in enumerate(self.values) if type(value) is float]
        shorter = {as_written(value, width): code for width in NARROW_FLOATS for code, value in floats}
        return shorter | {category_key(value): code for code, value in enumerate(self.values)}

    @cached_property
    def _codes_by_spelling(self) -> dict[Any, list[int]]:
        """For each number, boolean or date, the texts that spell it."""
        codes = defaultdict(list)
        for code, value in enumerate(self.values):
            if isinstance(value, Text) and not isinstance(spelt := parse_text(value), Text | None):
                codes[category_key(spelt)].append(code)
        return dict(codes)

    @cached_property
    def _rounded_ids(self) -> set[float]:
        """The floats that stand for a whole number among the values without being equal to it."""
        numbers = (key for key in (*self.values, *self._codes_by_spelling) if type(key) is int)
        return {float(number) for number in numbers if abs(number) < 2**1023 and float(number) != number}

    def code(self, value: Any) -> int | None:
        """The value's position, or None. Raises ValueError if it could stand for several."""
        if type(value) is float and abs(value) >= MAX_EXACT_INT and value in self._rounded_ids:
            raise ValueError(
                f"holds the float {value!r}, which has too few digits to say which category it is. "
                "Keep long whole numbers as integers or as text."
            )
        code = self._find(value)
        if code is None and type(value) is float:
            for width in NARROW_FLOATS:
                if code is None and (shorter := as_written(value, width)) != value:
                    code = self._find(shorter)
        return code

    def _find(self, value: Any) -> int | None:
        if value in self.exact_codes:
            return self.exact_codes[value]
        key = category_key(value)
        if key in self._code_by_key:
            return self._code_by_key[key]
        if not isinstance(value, Text):
            return self._code_of_text_for(value)
        if isinstance(value, bytes) and len(value) == 16:  # pandas gives Arrow's UUIDs as bytes.
            code = self.exact_codes.get(str(UUID(bytes=value)))
            if code is not None:
                return code
        if self.kinds == {"category"} or isinstance(spelt := parse_text(value), Text | None):
            return None
        return self._code_by_key.get(category_key(spelt))

    def _code_of_text_for(self, value: Any) -> int | None:
        codes = self._codes_by_spelling.get(category_key(value), [])
        if len(codes) < 2:
            return codes[0] if codes else None
        usual = str(value if isinstance(value, bool) else category_key(value))
        if usual in self._code_by_key:
            return self._code_by_key[usual]
        first, second = (self.values[code] for code in codes[:2])
        raise ValueError(f"holds {value!r}, which could be {first!r} or {second!r}. Give it as text.")


def distinct_values(values: Iterable[Any]) -> list[Any]:
    """One spelling of each value, in order of first appearance. Text stands for whatever it spells."""
    values = list(dict.fromkeys(values))
    strings = {value for value in values if isinstance(value, str)}
    texts = Categories(value for value in values if isinstance(value, Text))
    kept: dict[Any, Any] = {}
    for value in values:
        if isinstance(value, Text):
            text = as_text(value)
            kept.setdefault(text, text if text in strings else value)
        elif not texts.values or texts.code(value) is None:
            kept.setdefault(category_key(value), value)
    return list(kept.values())


def category_key(value: Any) -> Any:
    """What is equal for all the types and widths that one value comes in."""
    if isinstance(value, Text):
        text = as_text(value)
        # pandas prints one bin as "(0, 5]" or as "(0.0, 5.0]", depending on the rows beside it.
        return _POINT_ZERO.sub("", text) if _INTERVAL.fullmatch(text) else text
    if isinstance(value, int):
        return value
    if isinstance(value, float):
        if value.is_integer():
            return int(value)
        # 1048576.25 is the float32 nearest to 1048576.2, but one column may well hold both.
        return value if float(f"{value:.{_MAX_WRITTEN_DIGITS}g}") == value else as_written(value)
    return kind_of(value), round(seconds_of(value), 6)
