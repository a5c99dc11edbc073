"""What a piece of text spells: a number, a boolean, a date, nothing, or only itself."""

import math
import re
from datetime import datetime
from typing import Any

from .scalars import MAX_EXACT_INT

Text = str | bytes

# Among numbers or dates these mean that there is no value. Among words they are words: NA may be Namibia.
MISSING_WORDS = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>", "nat", "null", "none"})
_BOOLEANS = {"true": True, "false": False}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d)")
_LEADING_ZERO = re.compile(r"\s*0\d+\s*")


def as_text(text: Text) -> str:
    """Bytes are the text that they hold in UTF-8. Different bytes never give the same text."""
    return text if isinstance(text, str) else text.decode(errors="surrogateescape")


def parse_text(text: Text) -> Any:
    """The number, boolean or ISO 8601 date that the text spells, None if it means missing, or else itself.

    A number is a float, unless it is whole and too long for one.
    """
    word = as_text(text).strip()
    lower = word.lower()
    if lower in MISSING_WORDS:
        return None
    if lower in _BOOLEANS:
        return _BOOLEANS[lower]
    if "_" in word:  # Python would read 2024_01 as a number.
        return text
    try:
        if _ISO_DATE.match(word):
            return datetime.fromisoformat(word)
        number = float(word)
    except ValueError:
        return text
    if MAX_EXACT_INT <= abs(number) < math.inf and word.lstrip("+-").isdecimal():
        return int(word)
    return None if math.isnan(number) else number


def has_leading_zero(text: Text) -> bool:
    """Whether this is a whole number written as only a code would be, such as 007."""
    return _LEADING_ZERO.fullmatch(as_text(text)) is not None
