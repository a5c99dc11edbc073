"""Columns, values and comparisons in SQL that SQLite and DuckDB read alike."""

import math
from bisect import bisect_right
from collections import Counter
from datetime import date, timedelta
from typing import Any

from .._data.scalars import kind_of, seconds_of
from .codegen_common import category_numbers, check_text
from .view import TreeView

_MILLION = 10**6
_TICKS = range(-(2**61), 2**61)


def literal(value: Any) -> str:
    if isinstance(value, float):
        if math.isinf(value):
            return "9e999" if value > 0 else "-9e999"
        # An exponent makes it a double in DuckDB. Given fewer digits, old SQLite can miss the double.
        digits, exponent = f"{value:.17e}".split("e")
        return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"
    if isinstance(value, bool):
        return f"CAST({value:d} AS BOOLEAN)"  # In SQLite a column can be called TRUE.
    if isinstance(value, int) and abs(value) < 2**63:
        return str(value)
    if isinstance(value, str | date):
        check_text(str(value), repr(value), "SQL")
        return "'" + str(value).replace("'", "''") + "'"
    raise ValueError(f"SQL has no portable way to write {value!r}. Fit on text or numbers in its place.")


class Operands:
    """`cell` has the SQL for each tested column's value. It is NULL, or in DuckDB maybe NaN, if missing.

    Cells that take more than a cast are worked out once, in a subquery that `in_scope` puts around the tests.
    """

    def __init__(self, view: TreeView, dialect: str | None, table: str | None) -> None:
        if dialect not in (None, "sqlite", "duckdb"):
            raise ValueError(f'dialect must be None, "sqlite" or "duckdb", not {dialect!r}.')
        self.dialect = dialect
        self.cell: dict[int, str] = {}
        self._levels: dict[int, list[str]] = {}
        self._in_ticks: set[int] = set()
        self._derived: list[str] = []
        names = [str(key) if view.is_named else f"x{key}" for key in view.keys]
        spellings = Counter(name.encode(errors="replace").lower() for name in names)
        self._alias = (
            "_" * max(map(len, (name for name in names if name.startswith("_"))), default=0) + "_cell"
        )
        by_threshold = set(view.nodes.feature[view.nodes.threshold == view.nodes.threshold].tolist())
        for at in view.tested:
            name = names[at]
            column = view.columns[at]
            if not name or spellings[name.encode(errors="replace").lower()] > 1:
                raise ValueError(
                    f"SQL ignores case and needs names, so it cannot find {name!r}. Pass feature_names."
                )
            cell = (
                self._identifier(name)
                if table is None
                else f"{self._identifier(table)}.{self._identifier(name)}"
            )
            if column.categories is not None:
                cell = self._category(at, name, column, cell, at in by_threshold)
            elif column.kind in ("datetime", "duration"):
                cell = self._microseconds(name, column.kind, cell)
                self._in_ticks.add(at)
            else:
                cell = self._double(cell)
            self.cell[at] = cell

    def compare(self, column: int, threshold: float, above: bool) -> str:
        """`cell <= threshold`, or `>` if `above`; never true for a missing cell."""
        cell = self.cell[column]
        if column in self._in_ticks:
            last = _TICKS.start + bisect_right(_TICKS, threshold, key=_seconds) - 1
            return f"{cell} {'>' if above else '<='} {last}"
        # DuckDB puts NaN above every number, so ">" would let it through.
        return f"-{cell} < {literal(0.0 - threshold)}" if above else f"{cell} <= {literal(threshold)}"

    def among(self, column: int, codes: list[int]) -> str:
        levels = self._levels[column]
        return f"{self.cell[column]} IN ({', '.join([levels[code] for code in codes])})" if codes else "1 = 0"

    def in_scope(self, expression: str) -> str:
        if not self._derived:
            return expression
        return f"(SELECT {expression}\nFROM (SELECT {', '.join(self._derived)}) AS {self._alias})"

    def _identifier(self, name: str) -> str:
        check_text(name, f"the name {name!r}", "SQL")
        # Given a name in double quotes that is no column, SQLite takes it for text.
        quote = "`" if self.dialect == "sqlite" else '"'
        return quote + name.replace(quote, quote * 2) + quote

    def _double(self, cell: str) -> str:
        # SQLite imports an empty CSV cell as empty text, which a cast would turn into 0.
        return (
            f"CAST(NULLIF({cell}, '') AS DOUBLE)" if self.dialect == "sqlite" else f"CAST({cell} AS DOUBLE)"
        )

    def _derive(self, expression: str) -> str:
        alias = f"{self._alias}{len(self._derived)}"
        self._derived.append(f"{expression} AS {alias}")
        return alias

    def _category(self, at: int, name: str, column: Any, cell: str, by_threshold: bool) -> str:
        kinds = set(map(kind_of, column.categories))
        numbers = category_numbers(column)
        if numbers is not None and kinds & {"datetime", "duration"}:
            cell = self._microseconds(name, min(kinds), cell, derive=not by_threshold)
            levels = [str(_ticks(value)) for value in column.categories]
        elif numbers is not None:
            cell = self._double(cell)
            levels = list(map(literal, numbers))
        elif len(kinds) > 1 and (self.dialect != "sqlite" or kinds - {"number", "category"}):
            raise ValueError(
                f"The categories of {name!r} mix types, but an SQL column has one. Convert them to text."
            )
        else:
            levels = list(map(literal, column.categories))
        if by_threshold:  # One list of all categories, instead of one at each test
            arms = " ".join(f"WHEN {level} THEN {code}" for code, level in enumerate(levels))
            cell = self._derive(f"CASE {cell} {arms} END")
            levels = list(map(str, range(len(levels))))
        self._levels[at] = levels
        return cell

    def _microseconds(self, name: str, kind: str, cell: str, derive: bool = True) -> str:
        if self.dialect == "duckdb":
            return f"epoch_us({cell})"
        if self.dialect is None:
            raise ValueError(
                f'Databases differ on times such as {name!r}. Pass dialect="sqlite" or dialect="duckdb".'
            )
        if kind == "duration":
            raise ValueError(f"SQLite has no type for the durations of {name!r}. Fit on a number of seconds.")
        # julianday keeps only milliseconds, so the fraction of a second is read from the ISO text.
        fraction = f"CAST('0' || substr({cell}, 20) AS REAL)"
        whole = f"round((julianday({cell}) - 2440587.5) * 86400 - {fraction})"
        ticks = f"(CAST({whole} AS INTEGER) * {_MILLION} + CAST(round({fraction} * {_MILLION}) AS INTEGER))"
        return self._derive(ticks) if derive else ticks


def _seconds(ticks: int) -> float:
    return seconds_of(timedelta(microseconds=ticks))


def _ticks(value: Any) -> int:
    fraction, whole = math.modf(seconds_of(value))
    return int(whole) * _MILLION + round(fraction * _MILLION)
