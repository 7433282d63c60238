"""Tells a training column's type, and whether it is an identifier. Scoring never guesses."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.data import Bools, Floats
from logitfit.errors import InputError
from logitfit.features.arrays import all_finite, is_numeric, is_text, is_time
from logitfit.features.columns import NumberColumn
from logitfit.features.dates import parse_dates
from logitfit.features.facts import NO_FACTS, ColumnType, Facts
from logitfit.features.numbers import CODE, matches
from logitfit.features.source import Source

COUNTER = "it counts the rows"
UNNAMED = re.compile(r"\s*|Unnamed: \d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__")

_LIKE_ID = re.compile(
    r"(?i:(^|[\W_])(id|key|no|nr|number|ssn|(tele)?phone)\W*$|^id[\W_]|^(index|idx|row|row.?(id|num|number|names?))$"
    r"|(user|cust|customer|client|account|member|patient|order|loan|record|case|person|subj|subject"
    r"|student|employee|passenger|policy|transaction)id$)|[a-z](I[dD]|Key|No|Number)$"
)
# In a table with a row for each day or dose, these count the rows and are still features.
LIKE_MEASURE = re.compile(
    r"^(x\d*|t)$|(?i:(^|[\W_])(age|dose|time|trial|period|(minute|hour|day|week|month|year)s?)($|[\W_]))"
)
# Spares plain words the cost of the full parsers.
_LIKE_NUMBER = re.compile(r"^[\W\d]*\d(?:[eE][+-]?\d+)?\W*$")
_LIKE_DATE = re.compile(r"\d\D+\d")
_SAMPLE, _NEARLY_ALL, _FEWEST_IDS, _FEWEST_COUNTED = 256, 0.9, 5, 30
_FULL_NUMBERS = Facts(type="number", has_gaps=False)


def typed(source: Source, stated: ColumnType | None = None) -> Source:
    """The column with its facts filled in, and numbers parsed. A fault is noted, for whoever uses it."""
    if source.facts.type is not None:
        return source
    kind: ColumnType = "other"
    try:
        kind = stated or _type_of(source)
        if kind == "number":
            numbers = _as_number(source)
            kind, source = ("date", source) if not stated and _spell_days(numbers) else (kind, numbers)
        if kind == "date":
            source = _as_date(source)
    except InputError as error:
        problem = str(error)
        if kind == "number":
            problem += " Or name the column in categorical or exclude."
        source = _with(source, type=kind, problem=problem, ignored="it is a date" if kind == "date" else None)
    if source.facts.type is None:
        source = _as_text(source, stated is not None)
    return _with(source, ignored="it has no name") if UNNAMED.fullmatch(source.name) else source


def _with(source: Source, **found: object) -> Source:
    # In place, to keep the distinct values that were found on the way.
    source.facts = replace(source.facts, **found)  # type: ignore[arg-type]
    return source


def _type_of(source: Source) -> ColumnType:
    kind = source.values.type
    if is_numeric(kind):
        return "number"
    if is_time(kind):
        return "date"
    if source.facts.encoded and len(source.distinct[0]):
        return "category"
    if is_text(kind) and len(source.values) > _SAMPLE and source.plain_numbers is not None:
        return "category" if _are_codes(source.values) else "number"
    return _type_of_texts(source)


def _type_of_texts(source: Source) -> ColumnType:
    texts, _ = source.distinct
    sample = texts if len(texts) <= _SAMPLE else texts.take(np.arange(0, len(texts), len(texts) // _SAMPLE))
    words = [text for text in sample.to_pylist() if text.strip() not in source.facts.gap_texts]
    if not words and source.are_gaps(texts).all():
        return "number"

    def is_worth_parsing(hint: re.Pattern[str], readable: Callable[[Source, pa.Array], Bools]) -> bool:
        hinted = sum(len(word) < 64 and hint.search(word) is not None for word in words)
        return 5 * hinted >= len(words) and (
            sample is texts or 5 * readable(source, sample).sum() >= len(words)
        )

    if is_worth_parsing(_LIKE_NUMBER, _are_numbers) and _mostly(source, _are_numbers(source, texts)):
        return "category" if _are_codes(texts) else "number"
    if is_worth_parsing(_LIKE_DATE, _are_dates) and _mostly(source, _are_dates(source, texts)):
        return "date"
    return "category"


def _are_numbers(source: Source, texts: pa.Array) -> Bools:
    numbers, doubtful = source.parsed_numbers(texts)
    return ~np.isnan(numbers) | doubtful


def _are_dates(source: Source, texts: pa.Array) -> Bools:
    dates = parse_dates(texts, source.facts.date_format)
    return ~np.isnan(dates.days) | dates.doubtful


def _mostly(source: Source, readable: Bools) -> bool:
    """Whether the rest are stray words: in a minority of the rows, or few among many distinct values."""
    texts, indices = source.distinct
    counts = np.bincount(indices, minlength=len(texts)) * ~source.are_gaps(texts)
    good, stray = counts[readable], counts[~readable]
    return bool(good.sum() > stray.sum() or np.count_nonzero(good) > 9 * np.count_nonzero(stray))


def _are_codes(texts: pa.Array) -> bool:
    """Digits with a leading zero, or too many for an integer."""
    # A space, a sign and 0 all sort before 1, which rules out most rows faster than the pattern can.
    lengths = pc.binary_length(texts)
    suspect = pc.or_(pc.and_(pc.less(texts, "1"), pc.greater(lengths, 1)), pc.greater_equal(lengths, 20))
    return bool(matches(texts.filter(suspect), rf"{CODE}|^\d{{20,}}$").any())


def _as_number(source: Source) -> Source:
    values = source.values
    if source.facts is NO_FACTS and pa.types.is_floating(values.type) and not values.null_count:
        column = NumberColumn(source.name, values.to_numpy())
        if math.isfinite(column.total) and _identifier(source.name, column.values) is None:
            return Source(source.name, values, _FULL_NUMBERS, column=column)
    numbers = source.numbers()
    has_gaps = not all_finite(numbers)
    present = numbers[~np.isnan(numbers)] if has_gaps else numbers
    whole = pa.types.is_integer(values.type) or (not is_numeric(values.type) and _whole(present))
    exact = whole and max(present.max(initial=0), -present.min(initial=0)) < 2**53
    ignored = _identifier(source.name, present) if len(present) else "it has no values"
    facts = replace(source.facts, type="number", integer=bool(exact), has_gaps=has_gaps, ignored=ignored)
    if whole and not exact:
        # A float would lose the last digits, which matter to a level or an echoed key.
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            values = pc.if_else(np.isnan(numbers), None, values) if has_gaps else values
            values = values if is_numeric(values.type) else values.cast(pa.int64())
        return Source(source.name, values, facts)
    return Source(source.name, pa.array(numbers), facts)


def _spell_days(source: Source) -> bool:
    """Whether the numbers are dates such as 20240131, as few other numbers of that size happen to be."""
    sample = source.numbers()[:: len(source.values) // _SAMPLE + 1]
    if sample[0] < 19e6 or not ((sample > 19e6) & (sample < 21e6)).any():
        return False
    days = parse_dates(pa.array(sample[~np.isnan(sample)]).cast(pa.string())).days
    return bool(np.mean(~np.isnan(days)) >= _NEARLY_ALL)


def _whole(numbers: Floats) -> bool:
    return all(np.array_equal(part, np.rint(part)) for part in (numbers[:_SAMPLE], numbers))


def _nearly_distinct(numbers: Floats) -> bool:
    return bool(1 + np.count_nonzero(np.diff(np.sort(numbers))) >= _NEARLY_ALL * len(numbers))


def _identifier(name: str, numbers: Floats) -> str | None:
    rows = len(numbers)
    if rows >= _FEWEST_IDS and _LIKE_ID.search(name) and _whole(numbers) and _nearly_distinct(numbers):
        return "it is an identifier"
    if (
        rows >= _FEWEST_COUNTED
        and (first := numbers.item(0)) in (0, 1)
        and numbers.item(-1) == first + rows - 1
    ):
        return COUNTER if (np.diff(numbers) == 1).all() and not LIKE_MEASURE.search(name) else None
    return None


def _as_date(source: Source) -> Source:
    if is_time(source.values.type):
        return _with(source, type="date", ignored="it is a date")
    column = source.dates()
    return _with(source, type="date", ignored="it is a date", date_format=column.date_format)


def _as_text(source: Source, stated: bool) -> Source:
    texts, indices = source.distinct
    if not stated and len(texts) >= _FEWEST_IDS:
        counts = np.bincount(indices, minlength=len(texts))[~source.are_gaps(texts)]
        if np.count_nonzero(counts) >= max(_FEWEST_IDS, _NEARLY_ALL * counts.sum()):
            return _with(source, type="text", ignored="its text is nearly all distinct")
    return _with(source, type="category")
