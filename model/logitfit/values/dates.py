"""Dates as people write them, read as days since 1970-01-01 in UTC."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.data import Bools, Floats
from logitfit.values.durations import TICKS_A_SECOND
from logitfit.values.numbers import matches
from logitfit.values.spelling import PLAIN

DAY_FIRST, MONTH_FIRST = "%d/%m/%Y", "%m/%d/%Y"

_MONTHS = "january february march april may june july august september october november december"
_NAME = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in _MONTHS.split()) + "|sept"
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<first>\d{{4}}|\d\d?|{_NAME})(?:st|nd|rd|th)?[-/. ] ?"
    rf"(?P<second>\d\d?|{_NAME})(?:st|nd|rd|th)?[-/., ] ?(?P<third>\d{{4}}|\d\d?)"
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<seconds>[0-6]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?$"
)
# 20240131, 31JAN2024 as SAS and Stata write it, and 2024年1月31日, each with how to respell it.
_RUN_TOGETHER = {
    r"^((?:19|20|99)\d\d)(\d\d)(\d\d)(?:\.0)?$": r"\1-\2-\3",
    r"^(\d\d?)([a-z]{3})(\d+):?": r"\1 \2 \3 ",
    r"^(\d{4})年(\d\d?)月(\d\d?)日": r"\1-\2-\3",
}


@dataclass(frozen=True)
class Dates:
    days: Floats
    """NaN where a text is no date, or is ambiguous and no format says which it is."""
    ambiguous: Bools
    """Where day and month could be either way round."""
    day_first: Bools
    """Where only the first of the two can be the day."""
    month_first: Bools

    def only_as(self, date_format: str) -> Bools:
        return self.month_first if _month_leads(date_format) else self.day_first

    def contrary(self, date_format: str) -> Bools:
        """The dates that have day and month the other way round."""
        return self.day_first if _month_leads(date_format) else self.month_first


def days_of(values: pa.Array) -> Floats:
    """Of Arrow dates or timestamps, the same whatever their unit."""
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    ticks = 86_400 * TICKS_A_SECOND[values.type.unit]
    whole, part = np.divmod(values.cast(pa.int64()).fill_null(0).to_numpy(), ticks)
    days: Floats = whole + part / ticks
    if values.null_count:
        days[values.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return days


def parse_dates(texts: pa.Array, date_format: str | None = None, last_year: int = PLAIN.last_year) -> Dates:
    """Reads `date_format`, and the usual spellings. It orders day and month where either could lead."""
    texts = pc.utf8_trim_whitespace(texts)
    if date_format is None and (days := _parse_iso(texts)) is not None:
        return Dates(days, *np.zeros((3, len(texts)), dtype=bool))
    dates = _parse_usual(pc.utf8_lower(texts), date_format, last_year)
    if date_format is None:
        return dates
    exact = days_of(pc.strptime(texts, format=date_format, unit="s", error_is_null=True))
    # Under %Y, strptime takes 24 for the year 24.
    found = exact > -350_000
    if "%y" in date_format:
        exact[found] = _in_century(exact[found], last_year)
    return replace(dates, days=np.where(found, exact, dates.days))


def _in_century(days: Floats, last_year: int) -> Floats:
    """strptime has a pivot of its own for two-digit years."""
    months = np.floor(days).astype("datetime64[D]").astype("datetime64[M]")
    centuries = (last_year - 1970 - months.astype(int) // 12) // 100
    moved = months + (1200 * centuries).astype("timedelta64[M]")
    shift: Floats = (moved.astype("datetime64[D]") - months.astype("datetime64[D]")).astype(float)
    return days + shift


def _parse_iso(texts: pa.Array) -> Floats | None:
    """The fast path, for dates as a program writes them. What is too short for any date is left as NaN."""
    texts = pc.if_else(pc.less(pc.binary_length(texts), len("1/1/70")), None, texts)
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            # A failing cast is slow, since it goes on to the end.
            texts[:64].cast(kind)
            return days_of(texts.cast(kind))
    return None


def _parse_usual(texts: pa.Array, date_format: str | None, last_year: int) -> Dates:
    if matches(texts, "|".join(_RUN_TOGETHER)).any():
        for pattern, spelling in _RUN_TOGETHER.items():
            texts = pc.utf8_rtrim_whitespace(pc.replace_substring_regex(texts, pattern, spelling))
    found = pc.extract_regex(texts, _DATE)
    parts = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    first, second, third = (_number(parts[name]) for name in ("first", "second", "third"))
    named_first, named_second = matches(parts["first"], "^[a-z]"), matches(parts["second"], "^[a-z]")
    year_first = matches(parts["first"], r"^\d{4}")
    if date_format and date_format.lower().startswith("%y"):
        year_first |= matches(parts["third"], r"^\d\d?$") & ~named_first
    # A one-digit year is a version number, such as 1.2.3.
    is_date = np.where(year_first, third > 0, matches(parts["third"], r"^\d\d")) & ~(
        named_first & named_second
    )
    either = is_date & ~(year_first | named_first | named_second) & (np.minimum(first, second) <= 12)
    ambiguous = either & (np.maximum(first, second) <= 12) & (first != second)
    month_first = named_first | (either & (second > 12)) | (ambiguous & _month_leads(date_format or ""))

    year = np.where(year_first, first, third)
    year = np.where(year < 100, last_year - (last_year - year) % 100, year)
    month = np.where(month_first, first, second)
    day = np.where(year_first, third, np.where(month_first, second, first))
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    start, stop = (
        edge.astype("datetime64[D]").astype(float) for edge in (months, months + np.timedelta64(1, "M"))
    )
    is_date &= (month >= 1) & (month <= 12) & (day >= 1) & (day <= stop - start)
    is_read = is_date & ~ambiguous if date_format is None else is_date
    carried, seconds = np.divmod(_seconds(parts), 86_400)
    days = np.where(is_read, start + day - 1 + carried + seconds / 86_400, np.nan)
    return Dates(days, ambiguous & is_date, *(either & is_date & (part > 12) for part in (first, second)))


def _month_leads(date_format: str) -> bool:
    return 0 <= date_format.find("%m") < date_format.find("%d")


def _seconds(parts: dict[str, pa.Array]) -> Floats:
    hour = _number(parts["hour"])
    hour = np.where(matches(parts["half"], "m"), hour % 12 + 12 * matches(parts["half"], "p"), hour)
    zone = _number(parts["zone_hours"]) * 60 + _number(parts["zone_minutes"])
    minutes = hour * 60 + _number(parts["minute"]) - np.where(matches(parts["sign"], "-"), -zone, zone)
    return np.where(hour > 24, np.nan, minutes * 60 + _number(parts["seconds"]))


def _number(part: pa.Array) -> Floats:
    """A month's name counts as its number, and an absent part as 0."""
    distinct = part.dictionary_encode(null_encoding="encode")
    numbers = [
        0.0
        if not text
        else float(text)
        if text[0].isdigit()
        else _MONTHS[: _MONTHS.index(text)].count(" ") + 1
        for text in distinct.dictionary.to_pylist()
    ]
    values: Floats = np.array(numbers, dtype=float)[distinct.indices.to_numpy()]
    return values
