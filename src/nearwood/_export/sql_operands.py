"""The columns that a tree tests, and the comparisons that it makes with them, in SQL."""

import math
from bisect import bisect_right
from collections import Counter
from datetime import datetime, timedelta
from fractions import Fraction
from typing import Any

import numpy as np

from .._data import Column
from .._data.scalars import is_zoned, seconds_of
from .._data.spelling import parse_text
from .codegen_common import category_texts, holds_text, is_zoned_column, number_codes, text_codes
from .sql_dialects import NANOSECONDS_PER_SECOND, Dialect
from .view import ModelView

_TIME_KINDS = {"datetime", "duration"}
_BOOLEAN_WORDS = (("f", "t"), ("no", "yes"), ("n", "y"))


class Operands:
    """`cell` has the SQL for each tested column's value. It is NULL or NaN if missing.

    Cells that take long to work out are computed once, in a subquery that `in_scope` puts around the tests.
    """

    def __init__(self, view: ModelView, dialect: Dialect, table: str | None) -> None:
        self._view = view
        self._dialect = dialect
        self._names = view.identifiers()
        self._category_literals: dict[int, list[list[str]]] = {}
        self._subquery_columns: list[str] = []
        self._absence_arms: list[str] = []
        # The subquery's name is longer than any name of the user's that it could hide.
        alike = [name for name in (*self._names, table or "") if name.startswith("_")]
        self.alias = "_" * max(map(len, alike), default=0) + "_cell"
        self._check_names()

        has_threshold = set(view.nodes.feature[~np.isnan(view.nodes.threshold)].tolist())
        self.cell = {at: self._read(at, self._column(at, table), at in has_threshold) for at in view.tested}

    def compare(self, column: int, threshold: float, above: bool) -> str:
        """`cell <= threshold`, or `>` if `above`; never true for a missing cell."""
        cell = self.cell[column]
        literal = self._dialect.literal
        if self._view.columns[column].kind in _TIME_KINDS and math.isfinite(threshold):
            return f"{cell} {'>' if above else '<='} {_last_nanosecond(threshold)}"
        # DuckDB and PostgreSQL put NaN above every number, so ">" would let it through.
        return f"-{cell} < {literal(0.0 - threshold)}" if above else f"{cell} <= {literal(threshold)}"

    def among(self, column: int, codes: list[int]) -> str:
        literals = [each for code in codes for each in self._category_literals[column][code]]
        return f"{self.cell[column]} IN ({', '.join(literals)})" if literals else "1 = 0"

    def in_scope(self, expression: str) -> str:
        if not self._subquery_columns:
            return expression
        columns = ",\n  ".join(self._subquery_columns)
        subquery = f"SELECT\n  {columns}{self._dialect.subquery_suffix}"
        if self._absence_arms:
            subquery += "\nWHERE CASE\n  " + "\n  ".join(self._absence_arms) + "\n  ELSE 1 = 1 END"
        return f"(SELECT {expression}\nFROM ({subquery}) AS {self.alias})"

    def _check_names(self) -> None:
        counts = Counter(map(self._dialect.comparable_name, self._names))
        for at in self._view.tested:
            name = self._names[at]
            if not name or counts[self._dialect.comparable_name(name)] > 1:
                raise ValueError(
                    f"The database cannot find {name!r}: it needs a name, and ignores case or the end of a "
                    "long one. Pass feature_names."
                )

    def _column(self, at: int, table: str | None) -> str:
        name = self._names[at]
        if table is not None:
            return f"{self._dialect.identifier(table)}.{self._dialect.identifier(name)}"
        if arm := self._dialect.absence_arm(name, self._view.columns[at].categories):
            self._absence_arms.append(arm)
        return self._dialect.identifier(name)

    def _read(self, at: int, cell: str, has_threshold: bool) -> str:
        """The SQL for the value that the tests of a column compare."""
        column = self._view.columns[at]
        dialect = self._dialect
        value = self._convert(at, cell)
        is_long = dialect.reads_cells_once or column.from_text or "datetime" in column.value_kinds
        if column.categories is not None:
            literals = self._literals(at)
            if has_threshold:  # The column is split in its order, so look its codes up once for all tests.
                arms = [f"WHEN {each} THEN {code}" for code, same in enumerate(literals) for each in same]
                literals = [[str(code)] for code in range(len(literals))]
                value = f"CASE {value} {' '.join(arms)} END"
                is_long = True
            self._category_literals[at] = literals
            # These stand beside the lookup above, not inside it: DuckDB copies a CASE's operand to each arm.
            if holds_text(column) and (others := self._other_types(at, cell, literals)):
                value = f"COALESCE({', '.join(others)}, {value})"
                value = value if has_threshold else dialect.as_text(value)
                is_long = True
        return self._compute_once(value) if is_long else value

    def _convert(self, at: int, cell: str) -> str:
        column = self._view.columns[at]
        name = self._names[at]
        kinds = column.value_kinds
        dialect = self._dialect
        if len(kinds) > 1 and kinds & _TIME_KINDS:
            raise ValueError(
                f"The categories of {name!r} mix times with other values, but an SQL column has one type. "
                "Convert them to text."
            )
        if holds_text(column):
            return dialect.as_text(cell)
        value = dialect.without_missing_words(cell) if column.from_text else cell
        if kinds == {"datetime"}:
            value = dialect.as_timestamp(value, column.zoned) if column.from_text else value
            time = dialect.as_nanoseconds(value, name, "datetime")
            return dialect.checked_zone(time, cell, name, is_zoned_column(column))
        if kinds == {"duration"}:
            return dialect.as_nanoseconds(value, name, "duration")
        return dialect.as_boolean(value, name) if "boolean" in kinds else dialect.as_number(value, name)

    def _other_types(self, at: int, cell: str, literals: list[list[str]]) -> list[str]:
        """A database may hold the category "02134" as a number, or "2024-01-31" as a timestamp.

        For each such type, the SQL that gives the category's first literal, or else NULL.
        """
        column = self._view.columns[at]
        dialect = self._dialect

        def lookup(holds_type: str, value: str, codes: dict[str, int]) -> str:
            arms = [f"WHEN {key} THEN {literals[code][0]}" for key, code in codes.items()]
            return f"CASE WHEN {holds_type} THEN CASE {value} {' '.join(arms)} END END"

        lookups = []
        if numbers := number_codes(column) or _boolean_codes(column):
            codes = {dialect.literal(number): code for number, code in numbers.items()}
            lookups.append(
                lookup(dialect.holds_number(cell), dialect.as_boolean(cell, self._names[at]), codes)
            )
        spelt = enumerate(map(parse_text, category_texts(self._view, at, "SQL")))
        if dates := {value: code for code, value in spelt if isinstance(value, datetime)}:
            zoned = any(map(is_zoned, dates))
            codes = {dialect.as_timestamp(dialect.literal(day), zoned): code for day, code in dates.items()}
            timestamp = dialect.as_timestamp(f"CAST({cell} AS TEXT)", zoned)
            lookups.append(lookup(dialect.holds_date(cell), timestamp, codes))
        return lookups

    def _literals(self, at: int) -> list[list[str]]:
        """For each category of a column, the values that `_convert` may give for it."""
        column = self._view.columns[at]
        categories = column.categories or ()
        codes: dict[Any, int]
        if holds_text(column):
            codes = text_codes(self._view, at, "SQL")
            for code, value in enumerate(categories):
                if isinstance(value, bytes):
                    codes.setdefault(self._dialect.blob_as_text(value), code)
        elif column.value_kinds & _TIME_KINDS:
            return [[str(_nanoseconds(value))] for value in categories]
        else:
            codes = number_codes(column)
        literals: list[list[str]] = [[] for _ in categories]
        for value, code in codes.items():
            literals[code].append(self._dialect.literal(value))
        return literals

    def _compute_once(self, expression: str) -> str:
        alias = f"{self.alias}{len(self._subquery_columns)}"
        self._subquery_columns.append(f"{expression} AS {alias}")
        return alias


def _boolean_codes(column: Column) -> dict[float, int]:
    """The codes for 0 and 1, if the categories are words that databases load as booleans, such as "t"."""
    words = [str(category).lower() for category in column.categories or ()]
    for pair in _BOOLEAN_WORDS:
        if len(set(words)) == len(words) and set(words) <= set(pair) and not column.redacted_kinds:
            return {float(pair.index(word)): code for code, word in enumerate(words)}
    return {}


def _last_nanosecond(threshold: float) -> int:
    """The last whole nanosecond that is at most `threshold`, once the tree has rounded it to seconds."""
    nearest = round(Fraction(threshold) * NANOSECONDS_PER_SECOND)
    margin = math.ceil(2 * math.ulp(threshold) * NANOSECONDS_PER_SECOND) + 1
    candidates = range(nearest - margin, nearest + margin)
    return candidates[bisect_right(candidates, threshold, key=_seconds) - 1]


def _seconds(nanoseconds: int) -> float:
    """Rounded as `_data.scalars.seconds` rounds, but for any year."""
    whole, rest = divmod(abs(nanoseconds), NANOSECONDS_PER_SECOND)
    return math.copysign(whole + rest / NANOSECONDS_PER_SECOND, nanoseconds)


def _nanoseconds(value: Any) -> int:
    """A category that is a date or a duration."""
    value = getattr(value, "asm8", value)  # A pandas Timestamp holds a NumPy one.
    if isinstance(value, np.generic):
        return int(value.astype(f"{value.dtype.char}8[ns]").astype(np.int64))
    return timedelta(seconds=seconds_of(value)) // timedelta(microseconds=1) * 1000
