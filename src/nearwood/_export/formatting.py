"""Values as text for people."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from operator import itemgetter
from typing import Any

MAX_LISTED = 6  # categories in a set
_MAX_SET_LENGTH = 70  # characters
MAX_CLASSES = 4  # shares at a node

Share = tuple[Any, float]  # a class, and its part of the weight
_AMOUNT = itemgetter(1)


def printable(value: Any) -> str:
    """Users' text with line breaks and control characters spelled out, so that no terminal acts on it."""
    text = _time_text(value) if isinstance(value, timedelta) else str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text)


def _time_text(span: timedelta) -> str:
    return f"-({-span})" if span.days < 0 else str(span)  # Python writes -1 s as "-1 day, 23:59:59".


def category_text(value: Any) -> str:
    """A category, in quotes if it could otherwise be misread in a set."""
    text = printable(value)
    unclear = isinstance(value, str) and (not text or text != text.strip() or "," in text or "}" in text)
    return f'"{text}"' if unclear else text


def set_text(categories: Sequence[Any], codes: Sequence[int]) -> str:
    shown = codes if len(codes) <= MAX_LISTED else codes[: MAX_LISTED - 2]
    items = [category_text(categories[code]) for code in shown]
    while len(items) > 1 and sum(map(len, items)) > _MAX_SET_LENGTH:
        items.pop()
    if len(items) < len(codes):
        items.append(f"... {len(codes) - len(items):,} more")
    return "{" + ", ".join(items) + "}"


def full_set_text(categories: Sequence[Any], codes: Sequence[int]) -> str:
    return "{" + ", ".join([category_text(categories[code]) for code in codes]) + "}"


def number_text(number: float, decimals: int | None) -> str:
    """With `decimals` places, or more so that a small number keeps that many digits. None is exact."""
    size = abs(number)
    if decimals is None or size >= 1e16:
        return repr(number)
    if size >= 0.1 or size == 0:
        return f"{number:.{decimals}f}"
    digits = max(decimals, 1)
    if size < 1e-4 or math.isnan(size):
        return f"{number:.{digits - 1}e}"
    return f"{number:.{digits - 1 - math.floor(math.log10(size))}f}"


def short_number_text(number: float, decimals: int | None) -> str:
    """`number_text` without zeros at the end."""
    digits, e, exponent = number_text(number, decimals).partition("e")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits) + e + exponent


def moment_text(value: Any) -> str:
    """A date, time or duration, without zero seconds."""
    if isinstance(value, datetime) and not (value.second or value.microsecond):
        return value.isoformat(" ", "minutes")
    return printable(value)


def cell_text(value: Any) -> str:
    """A row's own cell, with every digit that it has."""
    if isinstance(value, float):
        return short_number_text(value, None)
    return category_text(value) if isinstance(value, str) else moment_text(value)


def percent_text(share: float) -> str:
    """Three digits. Only all is 100% and only none is 0%."""
    return ">99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{100 * share:.3g}%"


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {'leaves' if noun == 'leaf' else noun + 's'}"


def leading_classes(shares: Iterable[Share]) -> tuple[list[Share], int]:
    """The classes with the largest shares, largest first, and how many more have any share."""
    present = sorted(filter(_AMOUNT, shares), key=_AMOUNT, reverse=True)
    shown = len(present) if len(present) <= MAX_CLASSES else MAX_CLASSES - 1
    return present[:shown], len(present) - shown


def shares_text(shares: Iterable[Share]) -> str:
    leading, more = leading_classes(shares)
    text = ", ".join([f"{printable(label)}: {percent_text(share)}" for label, share in leading])
    return f"{text}, ... {more} more" if more else text


def counts_text(counts: dict[Any, int]) -> str:
    """Each class's rows and its share of them, such as "no: 30 (75%), yes: 10 (25%)"."""
    total = sum(counts.values())
    leading, more = leading_classes(counts.items())
    text = ", ".join(
        f"{printable(label)}: {count:,} ({percent_text(count / total)})" for label, count in leading
    )
    return f"{text}, ... {more} more" if more else text


def class_facts(
    outputs: Iterable[Iterable[Share]], is_weighted: bool, counts: dict[Any, int] | None
) -> list[str]:
    """The shares of each output. Weighted ones say so, and come after the true counts if those are known."""
    if not is_weighted:
        return list(map(shares_text, outputs))
    weighted = [f"weighted {shares_text(shares)}" for shares in outputs]
    return [counts_text(counts), *weighted] if counts else weighted


def answer_text(prediction: Any, is_number: bool, decimals: int | None = 4) -> str:
    """A label or a predicted number; a tuple has one for each output."""
    if isinstance(prediction, tuple):
        return "[" + ", ".join(answer_text(part, is_number, decimals) for part in prediction) + "]"
    return short_number_text(prediction, decimals) if is_number else printable(prediction)
