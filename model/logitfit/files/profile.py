"""What an upload reports about each column."""

from dataclasses import dataclass

import numpy as np

from logitfit.base.record import Record
from logitfit.data import Floats
from logitfit.values.facts import ColumnType
from logitfit.values.source import Source

_COMMONEST, _LONGEST_LEVEL = 10, 100
_LAST_SECOND = 253_402_300_799


@dataclass(frozen=True, kw_only=True)
class Summary(Record):
    """Null where the column's type has no such figure. Dates are in ISO 8601."""

    min: float | str | None = None
    max: float | str | None = None
    mean: float | None = None
    distinct: int | None = None
    commonest: dict[str, int] | None = None
    """A category's commonest levels, with their counts of rows."""


@dataclass(frozen=True, kw_only=True)
class ColumnProfile(Record):
    name: str
    type: ColumnType
    """`text` is nearly all distinct. `vector` is lists of numbers. `other` cannot be a feature."""
    missing: int
    summary: Summary
    ignored: str | None = None
    """Why training leaves it out, unless `features` names it."""
    problem: str | None = None
    """What training will refuse, if it uses this column."""


def profile_column(source: Source) -> ColumnProfile:
    facts = source.facts
    if facts.type in (None, "vector", "other"):
        missing, summary = source.values.null_count, Summary()
    elif facts.problem or facts.type == "text":
        texts, indices = source.distinct
        gaps = source.are_gaps(texts)
        missing, summary = np.count_nonzero(gaps[indices]), Summary(distinct=int(np.count_nonzero(~gaps)))
    elif facts.type == "category":
        missing, summary = _of_category(source)
    else:
        values = source.dates(facts.found_date_format).values if facts.type == "date" else source.numbers()
        present = values[~np.isnan(values)] if facts.has_gaps else values
        missing, summary = len(values) - len(present), _of_numbers(present, facts.type == "date")
    return ColumnProfile(
        name=source.name,
        type=facts.type or "other",
        missing=int(missing),
        summary=summary,
        ignored=facts.ignored,
        problem=facts.problem,
    )


def _of_category(source: Source) -> tuple[int, Summary]:
    column = source.category()
    counts = np.bincount(column.codes, minlength=len(column.levels) + 1)
    top = np.argsort(-counts[:-1], kind="stable")[:_COMMONEST]
    commonest = {column.levels[code][:_LONGEST_LEVEL]: int(counts[code]) for code in top if counts[code]}
    return counts[-1], Summary(distinct=int(np.count_nonzero(counts[:-1])), commonest=commonest)


def _of_numbers(values: Floats, are_dates: bool) -> Summary:
    if not len(values):
        return Summary()
    low, high = float(values.min()), float(values.max())
    if are_dates:
        return Summary(min=_iso(low), max=_iso(high))
    # Near the largest float, the sum would overflow.
    mean = values.mean(dtype=float) if max(high, -low) < 1e290 else (values / len(values)).sum()
    return Summary(min=low, max=high, mean=float(mean))


def _iso(days: float) -> str:
    seconds = round(min(max(days * 86_400, -_LAST_SECOND), _LAST_SECOND))
    return str(np.datetime64(seconds, "s")).removesuffix("T00:00:00")
