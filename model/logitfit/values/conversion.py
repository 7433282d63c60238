"""Decides how a training column's numbers or dates are spelt, and reads them that way."""

import datetime
import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.data import Bools, Floats
from logitfit.errors import InputError
from logitfit.values.arrays import all_finite, is_numeric, is_text, is_time, value_type
from logitfit.values.columns import NumberColumn
from logitfit.values.dates import DAY_FIRST, MONTH_FIRST
from logitfit.values.facts import NO_FACTS, Facts
from logitfit.values.levels import numbers_among
from logitfit.values.numbers import Marks, holds
from logitfit.values.source import Source
from logitfit.values.spelling import PLAIN, Spelling, Unit

_FULL_NUMBERS = Facts(type="number", has_gaps=False)
_PROBE = 256


def file_marks(facts: Facts) -> Marks:
    """Before a column's own values have had their say."""
    return Marks(facts.decimal, True) if facts.decimal else Marks.usual(facts.delimiter).given(facts.shown)


def as_numbers(source: Source) -> Source:
    values = source.values
    if source.facts is NO_FACTS and pa.types.is_floating(values.type) and not values.null_count:
        column = NumberColumn(source.name, values.to_numpy())
        if math.isfinite(column.total):
            return Source(source.name, values, _FULL_NUMBERS, is_column=source.is_column, column=column)
    marks = file_marks(source.facts)
    parsed = source.needs_parsing(marks)
    if parsed:
        marks = _own_marks(source, marks)
    numbers = source.numbers(marks)
    has_gaps = not all_finite(numbers)
    present = numbers[~np.isnan(numbers)] if has_gaps else numbers
    whole = pa.types.is_integer(values.type) or (not is_numeric(values.type) and are_whole(present))
    exact = whole and max(present.max(initial=0), -present.min(initial=0)) < 2**53
    spelling = _written_spelling(source, marks) if parsed else _plain_spelling(source, marks)
    facts = replace(source.facts, type="number", spelling=spelling, integer=bool(exact), has_gaps=has_gaps)
    if has_gaps:
        facts = replace(facts, gap_words=tuple(sorted({*source.gap_words(), *_marks_found(source, marks)})))
    # Only plain integers tell how they were written. A model may read any other text in its own way.
    is_told = facts.text_lost or not (
        parsed or facts.gap_words or spelling.unit or _texts_hold(source, b".,eE") or len(source.code_like)
    )
    converted = pa.array(numbers)
    if whole and not exact:
        # A float would lose the last digits, which matter to a level or an echoed key.
        is_told = facts.text_lost
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            kept = pc.if_else(np.isnan(numbers), None, values) if has_gaps else values
            converted = kept if is_numeric(values.type) else kept.cast(pa.int64())
    return Source(
        source.name, converted, facts, is_column=source.is_column, written=None if is_told else values
    )


def require_text(source: Source) -> None:
    """For a column to be used as levels. A large upload keeps only the numbers of what looks measured."""
    if source.facts.text_lost:
        raise InputError(
            f"{source.title} was stored as numbers, in which codes such as 2.1 and 2.10 are one: "
            f"upload it with types={source.name[:60]}:category."
        )


def are_whole(numbers: Floats) -> bool:
    return all(np.array_equal(part, np.rint(part)) for part in (numbers[:_PROBE], numbers))


def _texts_hold(source: Source, characters: bytes) -> bool:
    values = source.values.dictionary if pa.types.is_dictionary(source.values.type) else source.values
    return is_text(value_type(values.type)) and holds(values.buffers()[2], characters)


def _marks_found(source: Source, marks: Marks) -> list[str]:
    """The numbers among `missing_values` that the column holds."""
    if not source.facts.marks:
        return []
    numbers = source.unmarked_numbers(marks)
    return [
        mark
        for mark in source.facts.marks
        if np.isin(np.array(numbers_among([mark]), numbers.dtype), numbers).any()
    ]


def _own_marks(source: Source, marks: Marks) -> Marks:
    shown = source.numerals.shown(source.present)
    if stated := source.facts.decimal:
        source.refuse(
            source.numerals.only_with("," if stated == "." else "."),
            f"but decimal is {stated!r}: correct the one or the other.",
        )
        return marks
    return Marks(None) if len(shown) > 1 else marks.given(shown)


def _plain_spelling(source: Source, marks: Marks) -> Spelling:
    kind, facts = source.values.type, source.facts
    if pa.types.is_duration(kind):
        return Spelling(unit="duration")
    is_shown = facts.text_lost or _texts_hold(source, b".,")
    if is_shown or (marks.settled and is_text(value_type(kind))):
        return Spelling(decimal=marks.decimal, delimiter=facts.delimiter)
    return PLAIN


def _written_spelling(source: Source, marks: Marks) -> Spelling:
    numerals, present = source.numerals, source.present
    is_shown = marks.decimal and (marks.settled or (numerals.with_mark(marks.decimal) & present).any())
    symbols = numerals.currencies.filter(present).drop_null()
    currency = symbols[0].as_py() if len(symbols) else None
    if currency:
        source.refuse(
            other_currency(source, currency), f"but other rows are in {currency}: use one currency."
        )
    return Spelling(
        decimal=marks.decimal if is_shown else None,
        grouped=bool(is_shown and marks.decimal and numerals.grouped(marks.decimal)),
        delimiter=source.facts.delimiter,
        unit=_unit(source, marks),
        currency=currency,
    )


def other_currency(source: Source, currency: str) -> Bools:
    others: Bools = (
        pc.not_equal(source.numerals.currencies, currency).fill_null(False).to_numpy(zero_copy_only=False)
    )
    return others


def _unit(source: Source, marks: Marks) -> Unit | None:
    numerals = source.numerals
    units: list[tuple[Unit, Bools, str]] = [
        ("percent", numerals.percent, "have a %, and 12% is 0.12: write all of them with %, or none"),
        ("duration", ~np.isnan(numerals.seconds), "are durations: write all of them as 1:30:00, or none"),
    ]
    for unit, has_unit, others in units:
        if (has_unit & source.present).any():
            # 0 is the same in any unit.
            harmless = np.isin(numerals.read(marks), [0, *numbers_among(source.facts.gap_texts)])
            source.refuse(~has_unit & ~harmless, f"but other rows {others}.")
            return unit
    return None


def as_dates(source: Source) -> Source:
    """In place. The text stays, since a model may read its days, months and years another way."""
    spelling, stated = Spelling(last_year=datetime.date.today().year), source.facts.date_format
    source.facts = replace(source.facts, type="date", spelling=spelling)
    if is_time(source.values.type):
        return source
    dates, found = source.parsed_dates(stated), None
    if stated:
        source.refuse(
            dates.contrary(stated), f"which is not a date like {stated!r}: correct the one or the other."
        )
    else:
        shown = [order for order in (DAY_FIRST, MONTH_FIRST) if (dates.only_as(order) & source.present).any()]
        found = shown[0] if len(shown) == 1 else None
    source.facts = replace(source.facts, found_date_format=found)
    source.dates(found, None if found else dates)
    return source
