"""How each database quotes text and reads a column of any type as a number or a date.

A `Guarded` is a condition and the value that is safe to compute once it holds.
"""

import math
from abc import ABC, abstractmethod
from typing import Literal

DialectName = Literal["sqlite", "postgresql", "duckdb"]
type Guarded = tuple[str, str]

_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = "[ T][0-9]{2}:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?"
_ZONE = "(Z|[-+][0-9:]+)"
_MOMENT = f"^{_DATE}({_TIME}{_ZONE}?)?$"


def literal(value: float) -> str:
    """With an exponent, since DuckDB reads other literals as decimals."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


class Dialect(ABC):
    title: str
    trim = "trim"
    blanks = "' ' || chr(9) || chr(10) || chr(13)"

    def name(self, column: str) -> str:
        return '"' + column.replace('"', '""') + '"'

    def identity(self, column: str) -> bytes:
        """Equal for two names that the database cannot tell apart."""
        return column.encode().lower()

    def string(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def text(self, column: str) -> str:
        """The value as trimmed text, empty for NULL."""
        spaced = f"replace(CAST({column} AS text), '\N{NO-BREAK SPACE}', ' ')"
        return f"coalesce({self.trim}({spaced}, {self.blanks}), '')"

    def product(self, slope: float, value: str) -> str:
        return f"{literal(slope)} * {value}"

    def length(self, column: str) -> str:
        """Of a list."""
        return f"array_length({column}, 1)"

    def item(self, column: str, place: int) -> str:
        return f"CAST({column}[{place + 1}] AS float8)"

    def tamed(self, position: str) -> str:
        """For a number that is about to be multiplied several times."""
        return position

    def clip(self, value: str, low: int, high: int) -> str:
        """GREATEST skips NULL but ranks NaN above all, so NULL passes through it as NaN."""
        raised = f"GREATEST(coalesce(CAST({value} AS float8), 'NaN'), {low})"
        return f"nullif(-GREATEST(-{raised}, {-high}), 'NaN')"

    @abstractmethod
    def number(self, column: str) -> Guarded: ...

    @abstractmethod
    def days(self, column: str) -> Guarded: ...


class SQLite(Dialect):
    title = "SQLite"
    blanks = "char(32, 9, 10, 13)"

    def name(self, column: str) -> str:
        # In double quotes, the name of a column that is not there is read as a string.
        return "`" + column.replace("`", "``") + "`"

    def length(self, column: str) -> str:
        return f"CASE WHEN json_valid({column}) THEN json_array_length({column}) END"

    def item(self, column: str, place: int) -> str:
        return f"json_extract({column}, '$[{place}]')"

    def clip(self, value: str, low: int, high: int) -> str:
        return f"min(max({value}, {low}), {high})"

    def number(self, column: str) -> Guarded:
        # A cast makes 0 of any word. The comparison converts only text that is wholly a number.
        value = f"CAST({column} AS real)"
        return f"CAST({column} AS numeric) = {column} AND abs({value}) < 9e999", value

    def days(self, column: str) -> Guarded:
        # julianday would also take a number, 'now' or the 31st of February.
        text = self.text(column)
        day = f"substr({text}, 1, 10)"
        return f"date({day}, '+0 days') = {day}", f"(julianday({text}) - 2440587.5)"


class PostgreSQL(Dialect):
    title = "PostgreSQL"
    trim = "btrim"

    def identity(self, column: str) -> bytes:
        return column.encode()[:63]

    def string(self, text: str) -> str:
        # An escape string means the same under any setting of standard_conforming_strings.
        return "E" + super().string(text.replace("\\", "\\\\")) if "\\" in text else super().string(text)

    def product(self, slope: float, value: str) -> str:
        """PostgreSQL fails the whole query on an overflow or an underflow, so neither is left to happen."""
        size = min(max(abs(slope), 1e-300), 1e300)
        tiny, huge = 1e-300 / min(size, 1), min(1e300 / size, 1.7976931348623157e308)
        infinity = f"CAST('{math.copysign(math.inf, slope)}' AS float8)" if slope else "0"
        return (
            f"CASE WHEN abs({value}) > {huge!r} THEN {infinity} * {value}"
            f" WHEN abs({value}) < {tiny!r} THEN 0 ELSE {literal(slope)} * {value} END"
        )

    def tamed(self, position: str) -> str:
        return f"CASE WHEN abs({position}) < 1e-25 THEN 0 WHEN abs({position}) < 1e25 THEN {position} END"

    def number(self, column: str) -> Guarded:
        digits = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE]([-+]?[0-2]?[0-9]?[0-9]|[-+]?30[0-8]|-3[0-2][0-9]))?"
        return f"CAST({column} AS text) ~ '^ *{digits} *$'", f"CAST({column} AS float8)"

    def days(self, column: str) -> Guarded:
        text = self.text(column)
        seconds = (
            f"CASE WHEN {text} ~ '{_TIME}{_ZONE}' THEN date_part('epoch', CAST({text} AS timestamptz))"
            f" ELSE date_part('epoch', CAST({text} AS timestamp)) END"
        )
        return f"{text} ~ '{_MOMENT}'", f"({seconds} / 86400)"


class DuckDB(Dialect):
    title = "DuckDB"

    def number(self, column: str) -> Guarded:
        value = f"TRY_CAST({column} AS double)"
        # DuckDB reads the text 1_0 as ten.
        is_plain = f"(typeof({column}) <> 'VARCHAR' OR NOT contains(CAST({column} AS text), '_'))"
        return f"isfinite({value}) AND {is_plain}", value

    def days(self, column: str) -> Guarded:
        text = self.text(column)
        moment = (
            f"CASE WHEN regexp_matches({text}, '{_TIME}{_ZONE}') THEN epoch(TRY_CAST({text} AS timestamptz))"
            f" ELSE epoch(TRY_CAST({text} AS timestamp)) END"
        )
        return f"regexp_matches({text}, '{_MOMENT}')", f"({moment} / 86400)"


DIALECTS: dict[DialectName, Dialect] = {"sqlite": SQLite(), "postgresql": PostgreSQL(), "duckdb": DuckDB()}
