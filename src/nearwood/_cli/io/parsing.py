"""Numbers, dates and missing cells, as people write them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from functools import cache, cached_property
from typing import Any

MISSING = ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", "\\N")
# Among words these may be categories; among numbers or dates they can only mean that there is none.
NO_VALUE = frozenset({"-", "--", "\u2013", "\u2014", ".", "none", "na", "n/a", "n.a.", "nan", "null"})
BOOLEANS = {"true": True, "false": False}

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TO_ASCII = _FULL_WIDTH | str.maketrans("\u2212\u202f\u2009\u2019", "-  '")
_NUMBER = r"[+-]?(?:(?:(?:\d+|[1-9]\d{0,2}(?:[%s ']\d{3})+)(?:[%s]\d*)?|[%s]\d+)(?:e[+-]?\d+)?|inf|infinity)"
_NUMBERS = {mark: re.compile(_NUMBER % (other, mark, mark), re.I) for mark, other in (".,", ",.")}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_WITH_UNIT = re.compile(r"([$€£¥] ?)?([+\-\u2212]?\d(?:[\d., ]*\d)?)( ?(?:[^\W\d]|[%°$€£¥℃/]){1,8})?")
_CODE = re.compile(r"0\d+")

_DATE_START = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}|[A-Za-z]{3,9} \d{1,2},? \d{4}")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")
_DAYS = (
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d/%m/%y", "%m/%d/%y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_DAY_AND_CLOCK = re.compile(r"(.*?)(?: +(\d\d?:\d\d.*))?", re.S)


class Ambiguous(ValueError):
    """A value can be read in two ways. The message continues the words "Column x"."""


@dataclass
class Notation:
    """How one file writes its values."""

    decimal: str | None = None  # None until something shows which
    decimal_given: bool = False
    date_format: str | None = None
    missing: frozenset[str] = frozenset(MISSING)
    styles: dict[str, str] = field(default_factory=dict)  # column -> its unit, or the order of its dates

    def word(self, text: str | None) -> str | None:
        """A cell tidied, or None if it is missing. Spreadsheets pad any row with commas."""
        word = tidy(text or "")
        if word in self.missing or (self.sentinels and number(word, self.decimal or ".") in self.sentinels):
            return None
        return word if word.strip(",") or word == "," else None

    @cached_property
    def sentinels(self) -> list[float]:
        """The numbers that mean "missing" however they are written: -200 and -200.0 alike."""
        values = (number(word, decimal_mark([word]) or self.decimal or ".") for word in self.missing)
        return [value for value in values if value is not None]


def tidy(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\ufeff", "")
    return text.strip().strip("\0").strip()


def simplified(name: str) -> str:
    """What is left of a name or category without its case, spacing and punctuation."""
    return re.sub(r"[\s_]|\.$", "", unicodedata.normalize("NFKC", name).casefold())


def number(word: str, mark: str) -> float | None:
    """The number, given the decimal mark. Thousands may be grouped; (5) and 5- are -5."""
    if not word.isascii():
        word = word.translate(_TO_ASCII)
    if word.endswith("-"):
        word = "-" + word[:-1]
    elif word.startswith("(") and word.endswith(")"):
        word = "-" + word[1:-1]
    return float(word.translate(_TO_PYTHON[mark])) if _NUMBERS[mark].fullmatch(word) else None


def is_value(word: str) -> bool:
    """Whether this is written as a number or a date, and so is unlikely to be a column's name."""
    return number(word, ".") is not None or number(word, ",") is not None or bool(_DATE_START.match(word))


def has_leading_zeros(words: Iterable[str]) -> bool:
    return any(map(_CODE.fullmatch, words))


def decimal_mark(words: Iterable[str]) -> str | None:
    """The mark that more of these words need in order to be numbers, if either."""
    votes = sum((number(word, ",") is None) - (number(word, ".") is None) for word in words)
    return "." if votes > 0 else "," if votes < 0 else None


def numbers(words: Sequence[str], notation: Notation) -> list[float | None]:
    """One column's words as numbers, None for those that are not."""
    if notation.decimal:
        usual = [number(word, notation.decimal) for word in words]
        if notation.decimal_given or None not in usual:
            return usual
    point, comma = ([number(word, mark) for word in words] for mark in ".,")
    if point.count(None) != comma.count(None) or point == comma:
        return min(point, comma, key=lambda values: values.count(None))
    if notation.decimal:
        return usual
    for word, one, other in zip(words, point, comma, strict=True):
        if one != other and one is not None and other is not None and 2 * point.count(None) <= len(words):
            raise Ambiguous(
                f"holds {word!r}, which may be {one:g} or {other:g}. Use --decimal . or --decimal ,"
            )
    return point


def without_unit(words: Sequence[str]) -> tuple[list[str], str] | None:
    """The numbers in "5 kg", "7 kg" and their unit, if most words are like that and share one."""
    bare, units = [], []
    for word in words:
        match = _WITH_UNIT.fullmatch(word)
        bare.append(match[2] if match else word)
        if match:
            units.append(((match[1] or "") + (match[3] or "")).strip())
    return (bare, units[0]) if 2 * len(units) >= len(words) and len(set(units)) == 1 and units[0] else None


def dates(words: Sequence[str], notation: Notation, known: str | None) -> tuple[list[Any], str | None]:
    """One column's words as dates or times of day, None for others; and the order of day and month.

    `known` is the order that this column had before. It settles words that fit two.
    """
    if all(map(_CLOCK.fullmatch, words)):
        return list(map(_clock, words)), None
    if notation.date_format:
        if re.search("%[HIM]", notation.date_format):
            given = [_strptime(word, notation.date_format) for word in words]
        else:
            given = _moments(_days_and_clocks(words), notation.date_format)
        if any(given):
            return given, next((day for day in _DAYS if notation.date_format.startswith(day)), None)
    dated = [word if _DATE_START.match(word) else "" for word in words]
    if 2 * dated.count("") > len(words):
        return [None] * len(words), None
    readings: dict[str | None, list[Any]] = {None: [_iso(datetime, word) for word in dated]}
    if readings[None].count(None) > dated.count(""):
        parts = _days_and_clocks(dated)
        probes = [written for written, _ in parts if written][:5]
        for day in _DAYS:
            if any(_strptime(written, day) for written in probes):
                readings[day] = _moments(parts, day)
    fewest = min(values.count(None) for values in readings.values())
    best = [day for day, values in readings.items() if values.count(None) == fewest]
    if known in best:
        return readings[known], known
    for word, one, other in zip(words, readings[best[0]], readings[best[-1]], strict=True):
        if one != other and 2 * fewest <= len(words):
            raise Ambiguous(
                f"holds dates such as {word!r} that do not show whether day or month comes first. "
                f"Use --date-format {best[0]} or --date-format {best[-1]}"
            )
    return readings[best[0]], best[0] if len(best) == 1 else None


def _iso(kind: Any, word: str) -> Any:
    try:
        return kind.fromisoformat(word)
    except ValueError:
        return None


def _strptime(word: str, pattern: str) -> datetime | None:
    try:
        return datetime.strptime(word, pattern)
    except (ValueError, re.error):
        return None


def _clock(word: str) -> time | None:
    if word[-2:].upper() not in ("AM", "PM"):
        return _iso(time, "0" * (word[1] == ":") + word)
    moment = _strptime(word, "%I:%M %p") or _strptime(word, "%I:%M:%S %p")
    return moment.time() if moment else None


def _days_and_clocks(words: Sequence[str]) -> list[tuple[str, time | None]]:
    """Each word's day as it is written, and its time of day; None if that is not understood."""
    clock = cache(lambda written: _clock(written) if written else time())
    return [(match[1], clock(match[2])) for match in map(_DAY_AND_CLOCK.fullmatch, words) if match]


def _moments(parts: list[tuple[str, time | None]], pattern: str) -> list[datetime | None]:
    """`strptime` is slow, and days repeat where moments do not."""
    days = {written: _strptime(written, pattern) for written in {written for written, _ in parts}}
    return [
        None if (day := days[written]) is None or clock is None else datetime.combine(day, clock)
        for written, clock in parts
    ]
