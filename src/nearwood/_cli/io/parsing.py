"""Numbers, dates and missing cells as files spell them, beyond the plain forms that the library reads."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from functools import cache, cached_property
from typing import Any, Self

from ..._data.scalars import to_builtin
from ..._data.spelling import MISSING_WORDS, parse_text
from ..options import FileOptions

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", "\\N"})
# Among words these may be categories; among numbers or dates they can only mean that there is none.
NO_VALUE = MISSING_WORDS | {"-", "--", "\u2013", "\u2014", ".", "n.a."}

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TO_ASCII = _FULL_WIDTH | str.maketrans("\u2212\u202f\u2009\u2019", "-  '")
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d?\d?([{other} ']\d{{3}})+(\{mark}\d*)?") for mark, other in (".,", ",.")
}
_WITH_UNIT = re.compile(
    r"(?P<sign>[-(]?)(?P<currency>[$€£¥] ?|)(?P<amount>[+\-\u2212]?\d(?:[\d., ]*\d)?)"
    r"(?P<unit> ?(?:[^\W\d]|[%°$€£¥℃/]){1,8}|)(?P<bracket>\)?)"
)

_DATE_START = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}|[A-Za-z]{3,9} \d{1,2},? \d{4}")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( [AP]M)?")
_DAYS = (
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d/%m/%y", "%m/%d/%y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_DAY_AND_CLOCK = re.compile(r"(.*?)(?: +(\d\d?:\d\d.*))?", re.S)
_FIRST_DOUBTFUL_YEAR = 2040  # `strptime` reads 40 to 68 as the future, but they are likelier years of birth.


@dataclass
class ParseOptions:
    """How one file writes its values: what the user `said`, and what the file has shown."""

    said: FileOptions
    missing: frozenset[str]
    decimal: str | None  # None until something shows which
    expects_point: bool = True  # With nothing else to go by, 1.234 is a little more than one.
    styles: dict[str, str] = field(default_factory=dict)  # column -> its unit, or the order of its dates

    @classmethod
    def of(cls, said: FileOptions) -> Self:
        missing = MISSING.union(map(tidy, said.missing or ())).difference(said.not_missing or ())
        return cls(said, missing, said.decimal)

    def word(self, text: str) -> str | None:
        """A cell tidied, or None if it is missing. Spreadsheets pad any row with commas."""
        if text in self.words_in_quotes:
            return text
        word = tidy(text)
        if word in self.missing or (self.sentinels and number(word, self.decimal or ".") in self.sentinels):
            return None
        return word if word.strip(",") or word == "," else None

    @cached_property
    def words_in_quotes(self) -> set[str]:
        """Readers turn a bare NA into null, so one that comes as text was in quotes, and may be Namibia."""
        return set(filter(str.isalpha, MISSING)).difference(self.said.missing or ())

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
    """What is left of a name or category without its case, spacing and final stop."""
    return re.sub(r"[\s_]|\.$", "", unicodedata.normalize("NFKC", name).casefold())


def boolean(word: str) -> bool | None:
    return value if isinstance(value := parse_text(word), bool) else None


def number(word: str, mark: str) -> float | None:
    """The number, given the decimal mark. Thousands may be grouped; (5) and 5- are -5."""
    word = word if word.isascii() else word.translate(_TO_ASCII)
    if word.endswith("-") or (word.startswith("(") and word.endswith(")")):
        word = "-" + word[:-1].removeprefix("(")
    if _GROUPED[mark].fullmatch(word):
        word = re.sub(rf"[^\d+\-{mark}]", "", word)
    value = None if mark == "," and "." in word else parse_text(word.replace(mark, "."))
    return value if type(value) in (float, int) else None


def is_value(word: str, with_unit: bool = True) -> bool:
    """Whether this is written as a number, a quantity or a date, and so is unlikely to be a name."""
    if with_unit and (quantity := _WITH_UNIT.fullmatch(word)) and not word.isalnum():
        word = _bare_amount(quantity)
    return number(word, ".") is not None or number(word, ",") is not None or bool(_DATE_START.match(word))


def decimal_mark(words: Iterable[str]) -> str | None:
    """The mark that more of these words need in order to be numbers, if either."""
    marked = (word for word in words if "." in word or "," in word)
    votes = sum((number(word, ",") is None) - (number(word, ".") is None) for word in marked)
    return "." if votes > 0 else "," if votes < 0 else None


def numbers(words: Sequence[str], options: ParseOptions, column: str) -> list[float | None]:
    """One column's words as numbers, None for those that are not. `column` starts any error's message."""
    mark = options.decimal or ("." if options.expects_point and not any("," in w for w in words) else None)
    if mark:
        usual = [number(word, mark) for word in words]
        if options.said.decimal or None not in usual:
            return usual
    point, comma = ([number(word, mark) for word in words] for mark in ".,")
    if point.count(None) != comma.count(None) or point == comma:
        return min(point, comma, key=lambda values: values.count(None))
    if mark:
        return usual
    for word, one, other in zip(words, point, comma, strict=True):
        if one != other and one is not None and other is not None and 2 * point.count(None) <= len(words):
            raise ValueError(
                f"{column} holds {word!r}, which may be {one:g} or {other:g}. Use --decimal . or --decimal ,"
            )
    return point


def without_unit(words: Sequence[str]) -> tuple[list[str], str] | None:
    """The numbers in "5 kg", "7 kg" and their unit, if most words are like that and share one."""
    matches = list(map(_WITH_UNIT.fullmatch, words))
    units = [(match["currency"] + match["unit"]).strip() for match in matches if match]
    if 2 * len(units) < len(words) or len(set(units)) != 1 or not units[0]:
        return None
    return [_bare_amount(m) if m else word for m, word in zip(matches, words, strict=True)], units[0]


def _bare_amount(quantity: re.Match[str]) -> str:
    """Spreadsheets put the sign outside the currency: -$5 is -5, and ($5) is (5)."""
    return "".join(quantity.group("sign", "amount", "bracket"))


def dates(
    words: Sequence[str], options: ParseOptions, column: str, known: str | None = None
) -> tuple[list[Any], str | None]:
    """One column's words as dates or times of day, None for others; and the order of day and month.

    `known` is the order that this column had before. It settles words that fit two.
    """
    if all(map(_CLOCK.fullmatch, words)):
        return [to_builtin(_clock(word)) for word in words], None
    if pattern := options.said.date_format:
        has_clock = re.search("%[HIM]", pattern)
        given = [_strptime(word, pattern) for word in words] if has_clock else _moments(words, pattern)
        if any(given):
            return _in_century(given, pattern, options, column), next(filter(pattern.startswith, _DAYS), None)
    dated = [word if _DATE_START.match(word) else "" for word in words]
    if 2 * dated.count("") > len(words):
        return [None] * len(words), None
    readings = {"": [value if isinstance(value, datetime) else None for value in map(parse_text, dated)]}
    if readings[""].count(None) > dated.count(""):
        probes = list(filter(None, dated))[:5]
        readings |= {day: _moments(dated, day) for day in _DAYS if any(_moments(probes, day))}
    fewest = min(values.count(None) for values in readings.values())
    best = [day for day, values in readings.items() if values.count(None) == fewest]
    best = [known] if known is not None and known in best else best
    for word, one, other in zip(words, readings[best[0]], readings[best[-1]], strict=True):
        if one != other and 2 * fewest <= len(words):
            raise ValueError(
                f"{column} holds dates such as {word!r} that do not show whether day or month comes first. "
                f"Use --date-format {best[0]} or --date-format {best[-1]}"
            )
    return _in_century(readings[best[0]], best[0], options, column), best[0] if len(best) == 1 else None


def _in_century(moments: list[Any], pattern: str, options: ParseOptions, column: str) -> list[Any]:
    if "%y" not in pattern:
        return moments
    if first := options.said.first_year:
        return [moment and moment.replace(year=first + (moment.year - first) % 100) for moment in moments]
    if (year := max((moment.year for moment in moments if moment), default=0)) >= _FIRST_DOUBTFUL_YEAR:
        raise ValueError(
            f"{column} holds the year {year % 100}, which may be {year - 100} or {year}. Use --first-year "
            "to say where the century of two-digit years starts: --first-year 1930 means 1930 to 2029."
        )
    return moments


def _strptime(word: str, pattern: str) -> datetime | None:
    try:
        return datetime.strptime(word, pattern)
    except (ValueError, re.error):
        return None


def _clock(word: str) -> time | None:
    if word[-2:].upper() in ("AM", "PM"):
        moment = _strptime(word, "%I:%M %p") or _strptime(word, "%I:%M:%S %p")
    else:
        moment = parse_text(f"1970-01-01T{'0' * (word[1] == ':')}{word.replace(' UTC', 'Z')}")
    return moment.timetz() if isinstance(moment, datetime) else None


def _moments(words: Sequence[str], pattern: str) -> list[datetime | None]:
    """Days in this pattern, each with or without a time. `strptime` is slow, and both parts repeat."""
    day_of = cache(lambda written: _strptime(written, pattern))
    clock_of = cache(lambda written: _clock(written) if written else time())
    parts = [
        (day_of(match[1]), clock_of(match[2])) for match in map(_DAY_AND_CLOCK.fullmatch, words) if match
    ]
    return [datetime.combine(day, clock) if day and clock else None for day, clock in parts]
