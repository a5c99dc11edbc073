"""How each database spells names and values, and how it reads a cell as a number, as text or as a time."""

import math
from datetime import date
from typing import Any

from .._data.spelling import MISSING_WORDS
from .codegen_common import check_text

NANOSECONDS_PER_SECOND = 10**9
_PLAIN_BYTES = frozenset(range(32, 127)) - set(b"\\'\"")  # DuckDB escapes the others.


class Dialect:
    """Standard SQL. The `as_*` methods take the SQL for a cell, and give NULL or NaN if it is missing."""

    quote = '"'
    double_type = "DOUBLE"
    infinity = "9e999"
    binary_collation = '"binary"'
    reads_cells_once = False  # whether reading a cell takes so much SQL that tests should not repeat it
    subquery_suffix = ""

    def identifier(self, name: str) -> str:
        check_text(name, f"the name {name!r}", "SQL")
        return self.quote + name.replace(self.quote, self.quote * 2) + self.quote

    def comparable_name(self, name: str) -> bytes:
        """Two names for which this is equal are one column to the database."""
        return name.encode(errors="replace").lower()

    def literal(self, value: Any) -> str:
        if isinstance(value, float):
            if math.isinf(value):
                return self.infinity if value > 0 else f"-{self.infinity}"
            # An exponent makes it a double in DuckDB. Given fewer digits, old SQLite can miss the double.
            digits, exponent = f"{value:.17e}".split("e")
            return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"
        if isinstance(value, bool):
            return f"CAST({value:d} AS BOOLEAN)"  # In SQLite a column can be called TRUE.
        if isinstance(value, int) and abs(value) < 2**63:
            return str(value)
        if isinstance(value, str | date):
            check_text(str(value), repr(value), "SQL")
            return self.text_literal(str(value))
        raise ValueError(f"SQL has no portable way to write {value!r}. Fit on text or numbers in its place.")

    def text_literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def as_number(self, cell: str, name: str) -> str:
        return f"CAST({cell} AS {self.double_type})"

    def as_boolean(self, cell: str, name: str) -> str:
        """0 or 1, whether the column holds booleans, numbers, or the words true and false."""
        text = f"CAST({cell} AS TEXT)"
        return (
            f"CASE lower({text}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {self.as_number(text, name)} END"
        )

    def without_missing_words(self, cell: str) -> str:
        """NULL in place of text such as "" and "NA", for a column whose numbers or dates came as text."""
        words = ", ".join(map(self.text_literal, sorted(MISSING_WORDS)))
        return f"CASE WHEN lower(trim(CAST({cell} AS TEXT))) IN ({words}) THEN NULL ELSE {cell} END"

    def holds_number(self, cell: str) -> str:
        """Whether the cell's type is numeric or boolean."""
        types = "'boolean', 'tinyint', 'smallint', 'integer', 'bigint', 'real', 'float', 'double'"
        return f"(lower(typeof({cell})) IN ({types}) OR typeof({cell}) LIKE 'DECIMAL%')"

    def as_timestamp(self, cell: str, zoned: bool) -> str:
        """A date that may be held as ISO text."""
        return f"CAST({cell} AS {'TIMESTAMPTZ' if zoned else 'TIMESTAMP'})"

    def holds_date(self, cell: str) -> str:
        """Whether the cell's type is a date or a timestamp."""
        return f"({self.type_name(cell)} = 'date' OR {self.type_name(cell)} LIKE 'timestamp%')"

    def has_zone(self, cell: str) -> str:
        """Whether a date has a time zone, by its type or in its ISO text."""
        by_type = f"{self.type_name(cell)} = 'timestamp with time zone'"
        in_text = f"substr(CAST({cell} AS TEXT), 11) ~ '.*[-+Z].*'"
        return f"CASE WHEN {self.holds_date(cell)} THEN {by_type} ELSE {in_text} END"

    def checked_zone(self, time: str, cell: str, name: str, zoned: bool) -> str:
        """`time`, or an error if the cell has a time zone and the tree's dates had none, or the reverse."""
        is_wrong = f"{'NOT ' * zoned}({self.has_zone(cell)}) AND {self.has_digit(cell)}"
        wanted = "with" if zoned else "without"
        message = f"{name} should hold dates {wanted} a time zone, but holds "
        return f"CASE WHEN {is_wrong} THEN {self.error(message, cell)} ELSE {time} END"

    def has_digit(self, cell: str) -> str:
        return f"CAST({cell} AS TEXT) ~ '.*[0-9].*'"

    def type_name(self, cell: str) -> str:
        return f"lower(typeof({cell}))"

    def error(self, message: str, cell: str) -> str:
        """An expression that stops the query, with the message and then the cell."""
        return f"error({self.literal('nearwood: ' + message)} || CAST({cell} AS TEXT))"

    def blob_as_text(self, value: bytes) -> str:
        """What casting these bytes to text gives."""
        return "".join(chr(byte) if byte in _PLAIN_BYTES else f"\\x{byte:02X}" for byte in value)

    def as_text(self, cell: str) -> str:
        """Text that equals only itself, even if the column was declared to ignore case."""
        return f"CAST({cell} AS TEXT) COLLATE {self.binary_collation}"

    def as_nanoseconds(self, cell: str, name: str, kind: str) -> str:
        """A date as whole nanoseconds since 1970 UTC, or a duration as whole nanoseconds."""
        raise NotImplementedError

    def double_result(self, expression: str) -> str:
        """An expression whose arms are float literals, with the type of a double."""
        return expression

    def absence_arm(self, name: str, categories: Any) -> str | None:
        """An arm of a CASE that fails if there is no such column, unless the database does so by itself."""
        return None


class DuckDB(Dialect):
    def as_nanoseconds(self, cell: str, name: str, kind: str) -> str:
        # epoch_ns overflows after the year 2262, which only the coarser types can hold.
        return (
            f"CASE WHEN typeof({cell}) = 'TIMESTAMP_NS' THEN epoch_ns({cell}) "
            f"ELSE CAST(epoch_us({cell}) AS HUGEINT) * 1000 END"
        )


class PostgreSQL(Dialect):
    double_type = "DOUBLE PRECISION"
    infinity = "CAST('Infinity' AS DOUBLE PRECISION)"
    binary_collation = '"C"'
    subquery_suffix = " OFFSET 0"  # Or else the planner copies the subquery's expressions into every test.

    def comparable_name(self, name: str) -> bytes:
        # Quoted names keep their case, but are cut to 63 bytes at a whole character.
        return name.encode(errors="replace")[:63].decode(errors="ignore").encode()

    def text_literal(self, text: str) -> str:
        # A backslash in a plain literal means what standard_conforming_strings says. In E'' it is fixed.
        if "\\" in text:
            return "E" + super().text_literal(text.replace("\\", "\\\\"))
        return super().text_literal(text)

    def holds_number(self, cell: str) -> str:
        types = "'boolean', 'smallint', 'integer', 'bigint', 'real', 'double precision', 'numeric'"
        return f"{self.type_name(cell)} IN ({types})"

    def type_name(self, cell: str) -> str:
        return f"CAST(pg_typeof({cell}) AS TEXT)"

    def error(self, message: str, cell: str) -> str:
        # Only procedures can RAISE, but the error for text that is no number quotes that text.
        return f"CAST({self.literal('nearwood: ' + message)} || CAST({cell} AS TEXT) AS NUMERIC)"

    def blob_as_text(self, value: bytes) -> str:
        return "\\x" + value.hex()

    def as_nanoseconds(self, cell: str, name: str, kind: str) -> str:
        return f"round(EXTRACT(EPOCH FROM {cell}) * {NANOSECONDS_PER_SECOND})"

    def double_result(self, expression: str) -> str:
        return f"CAST({expression} AS {self.double_type})"  # Its literals are decimals.


class SQLite(Dialect):
    """Any column can hold text, and after `.import` all do. A plain cast reads most text as 0."""

    quote = "`"  # A name in double quotes that is no column would be taken for text.
    reads_cells_once = True

    def as_number(self, cell: str, name: str) -> str:
        words = {1: "'true'", 0: "'false'", math.inf: "'inf', 'infinity'", -math.inf: "'-inf', '-infinity'"}
        return self._parse_number(cell, name, words)

    def as_boolean(self, cell: str, name: str) -> str:
        return self._parse_number(cell, name, {1: "'true', 't', 'yes', 'y'", 0: "'false', 'f', 'no', 'n'"})

    def as_timestamp(self, cell: str, zoned: bool) -> str:
        return cell  # Dates are always text here.

    def has_zone(self, cell: str) -> str:
        return f"substr({cell}, 11) GLOB '*[-+Zz]*'"

    def has_digit(self, cell: str) -> str:
        return f"CAST({cell} AS TEXT) GLOB '*[0-9]*'"

    def _parse_number(self, cell: str, name: str, words: dict[float, str]) -> str:
        text = f"CAST({cell} AS TEXT)"
        # Comparing a number with text converts the text, but only if all of it spells a number.
        is_number = f"typeof({cell}) NOT IN ('text', 'blob') OR CAST({cell} AS NUMERIC) = {text}"
        arms = [f"WHEN {is_number} THEN CAST({cell} AS DOUBLE)"]
        for number, spellings in words.items():
            arms.append(f"WHEN lower(trim({text})) IN ({spellings}) THEN {self.literal(number)}")
        arms.append(self._reject_digits(cell, f"{name} should hold numbers, but holds "))
        return f"CASE {' '.join(arms)} END"

    def as_nanoseconds(self, cell: str, name: str, kind: str) -> str:
        if kind == "duration":
            raise ValueError(f"SQLite has no type for the durations of {name!r}. Fit on a number of seconds.")
        # julianday keeps only milliseconds, so the fraction of a second is read from the ISO text.
        fraction = f"CAST('0' || substr({cell}, 20) AS REAL)"
        seconds = f"CAST(round((julianday({cell}) - 2440587.5) * 86400 - {fraction}) AS INTEGER)"
        nanoseconds = f"CAST(round({fraction} * {NANOSECONDS_PER_SECOND}) AS INTEGER)"
        is_iso = f"{cell} GLOB '????-??-??*' AND julianday({cell}) IS NOT NULL"
        rejection = self._reject_digits(cell, f"{name} should hold ISO dates, but holds ")
        return f"CASE WHEN {is_iso} THEN {seconds} * {NANOSECONDS_PER_SECOND} + {nanoseconds} {rejection} END"

    def _reject_digits(self, cell: str, message: str) -> str:
        """The last arm for text that could not be read: "1,5" is an error, while "" and "NA" are missing."""
        return f"WHEN {self.has_digit(cell)} THEN CAST({self.error(message, cell)} AS DOUBLE)"

    def error(self, message: str, cell: str) -> str:
        """Stop the query. Only triggers can RAISE, but the error for a bad JSON path quotes that path."""
        return f"json_extract('0', {self.literal('nearwood: ' + message)} || {cell})"


class SQLiteOrDuckDB(SQLite):
    """SQLite's SQL in words that DuckDB also reads. There `typeof` is never 'text', so it just casts."""

    quote = '"'

    def as_nanoseconds(self, cell: str, name: str, kind: str) -> str:
        raise ValueError(f"Databases differ on times such as {name!r}. {_PASS_A_DIALECT}")

    def absence_arm(self, name: str, categories: Any) -> str | None:
        # Where there is no such column, SQLite reads "size" as the text 'size'.
        if name in (categories or ()):
            raise ValueError(
                f"SQLite could mistake column {name!r} for its category {name!r}. {_PASS_A_DIALECT}"
            )
        cell = self.identifier(name)
        is_absent = f"typeof({cell}) = 'text' AND {self.as_text(cell)} = {self.literal(name)}"
        return f"WHEN {is_absent} THEN {self.error('no such column: ', cell)} IS NULL"


DIALECTS = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgresql": PostgreSQL(), None: SQLiteOrDuckDB()}
_PASS_A_DIALECT = 'Pass dialect="sqlite", dialect="duckdb" or dialect="postgresql".'
