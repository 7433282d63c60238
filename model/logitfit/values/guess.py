"""Tells a training column's type, and whether it is an identifier. Scoring never guesses."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.data import Bools, Floats, Ints
from logitfit.errors import InputError
from logitfit.values.arrays import is_numeric, is_text, is_time, is_vectors
from logitfit.values.conversion import are_whole, as_dates, as_numbers, file_marks
from logitfit.values.dates import parse_dates
from logitfit.values.facts import ColumnType
from logitfit.values.lists import vector_column
from logitfit.values.numbers import PADDED, Numerals, matches
from logitfit.values.source import Source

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
_LIKE_NUMBER = re.compile(r"^[\W\d]*\d(?:[eE][+-]?\d+)?\W*$|\d days?\b|^-?PT?-?\d+[DHMS.]")
_LIKE_DATE = re.compile(r"\d\D+\d")
_SAMPLE, _NEARLY_ALL, _FEWEST_IDS, _FEWEST_COUNTED = 256, 0.9, 5, 30
# Tickets and cabins are shared by a few people each, and still identify them.
_MOST_CODES = 0.6
_MOST_TIME_SLOTS = 24


def typed(source: Source) -> Source:
    """The column with its facts filled in, and numbers parsed. A fault is noted, for whoever uses it."""
    if source.facts.type is not None:
        return source
    stated = source.facts.stated
    kind: ColumnType = "other"
    try:
        kind = stated or _type_of(source)
        if kind == "number":
            numbers = _judged(as_numbers(source))
            kind, source = ("date", source) if not stated and _spell_days(numbers) else (kind, numbers)
        if kind == "vector":
            is_empty = not vector_column(source).values.size
            _with(source, type=kind, ignored="it has no values" if is_empty else None)
        if kind == "date":
            as_dates(_with(source, ignored="it is a date"))
    except InputError as error:
        problem = str(error)
        if kind == "number":
            problem += " Or name the column in categorical or exclude."
        source = _with(source, type=kind, problem=problem)
    if source.facts.type is None:
        is_id = kind == "text" or (not stated and _is_identifying(source))
        reason = "its text is mostly distinct, as an identifier's is" if is_id else None
        source = _with(source, type="text" if is_id else "category", ignored=reason)
    return _with(source, ignored="it has no name") if UNNAMED.fullmatch(source.name) else source


def _with(source: Source, **found: object) -> Source:
    # In place, to keep the distinct values that were found on the way.
    source.facts = replace(source.facts, **found)  # type: ignore[arg-type]
    return source


def _type_of(source: Source) -> ColumnType:
    kind = source.values.type
    if is_numeric(kind) or pa.types.is_duration(kind):
        return "number"
    if is_vectors(kind):
        return "vector"
    if is_time(kind):
        return "date"
    if source.facts.encoded and len(source.distinct[0]):
        return "category"
    if (
        is_text(kind)
        and len(source.values) > _SAMPLE
        and source.plain_numbers(file_marks(source.facts)) is not None
    ):
        return "category" if _are_codes(source) else "number"
    return _type_of_texts(source)


def _type_of_texts(source: Source) -> ColumnType:
    texts, _ = source.distinct
    sample = texts if len(texts) <= _SAMPLE else texts.take(np.arange(0, len(texts), len(texts) // _SAMPLE))
    words = [text for text in sample.to_pylist() if text.strip() not in source.facts.gap_texts]
    if not words and not source.present.any():
        return "number"

    def is_worth_parsing(hint: re.Pattern[str], readable: Callable[[pa.Array], Bools]) -> bool:
        hinted = sum(len(word) < 64 and hint.search(word) is not None for word in words)
        return 5 * hinted >= len(words) and (sample is texts or 5 * int(readable(sample).sum()) >= len(words))

    def are_dates(texts: pa.Array) -> Bools:
        dates = parse_dates(texts, source.facts.date_format)
        return ~np.isnan(dates.days) | dates.ambiguous

    if is_worth_parsing(_LIKE_NUMBER, lambda some: Numerals(some).readable) and _mostly(
        source, source.numerals.readable
    ):
        if _are_prefixed_numbers(source):
            return "text"
        return "category" if _are_codes(source) or _are_time_slots(source) else "number"
    if is_worth_parsing(_LIKE_DATE, are_dates) and _mostly(source, are_dates(texts)):
        return "date"
    return "category"


def _counts(source: Source) -> Ints:
    """How many rows have each distinct text, gaps aside."""
    texts, indices = source.distinct
    counts: Ints = np.bincount(indices, minlength=len(texts)) * ~source.are_gaps(texts)
    return counts


def _mostly(source: Source, readable: Bools) -> bool:
    """Whether the rest are stray words: in a minority of the rows, or few among many distinct values."""
    counts = _counts(source)
    good, stray = counts[readable], counts[~readable]
    return bool(good.sum() > stray.sum() or np.count_nonzero(good) > 9 * np.count_nonzero(stray))


def _are_prefixed_numbers(source: Source) -> bool:
    """Whether it is an identifier, such as a ticket, that has letters before some of its numbers."""
    texts, strays = source.distinct[0], source.present & ~source.numerals.readable
    prefixed = np.count_nonzero(matches(texts.filter(strays), r"^\s*\pL.*\d"))
    digits = matches(texts.filter(source.present & ~strays), r"^\s*\d+\s*$")
    return bool(prefixed >= max(_FEWEST_IDS, strays.sum() / 2) and digits.all() and _is_identifying(source))


def _are_time_slots(source: Source) -> bool:
    """A few times or terms that recur, such as 09:00:00 or 30 days, are a choice and not a measurement."""
    counts = _counts(source)
    is_few = np.count_nonzero(counts) <= min(_MOST_TIME_SLOTS, counts.sum() / 2)
    return bool(is_few and not np.isnan(source.numerals.seconds[source.present]).all())


def _are_codes(source: Source) -> bool:
    """Digits too many for an integer, or padded with zeros as a habit and not by a slip."""
    if not len(source.code_like):
        return False
    if not matches(source.code_like, PADDED).all():
        return True
    counts = _counts(source)
    texts, counts = source.distinct[0].filter(counts > 0), counts[counts > 0]
    if matches(texts, "[.,]").any() and 2 * len(counts) > counts.sum():
        return False
    widths = pc.min_max(pc.binary_length(pc.extract_regex(texts, r"(?P<whole>\d+)").flatten()[0])).as_py()
    padded = counts[matches(texts, PADDED)].sum()
    return bool(widths["min"] == widths["max"] >= 3 or 20 * padded >= counts.sum())


def _is_identifying(source: Source) -> bool:
    texts = source.distinct[0]
    if len(texts) < _FEWEST_IDS:
        return False
    counts = _counts(source)
    distinct = np.count_nonzero(counts)
    if distinct >= max(_FEWEST_IDS, _NEARLY_ALL * counts.sum()):
        return True
    is_varied = distinct >= max(_FEWEST_COUNTED, _MOST_CODES * counts.sum())
    return bool(is_varied and matches(texts, r"\d").sum() >= _NEARLY_ALL * distinct)


def _judged(source: Source) -> Source:
    numbers = source.numbers() if source.column is None else source.column.values
    present = numbers[~np.isnan(numbers)] if source.facts.has_gaps else numbers
    reason = _identifier(source.name, present) if len(present) else "it has no values"
    return _with(source, ignored=reason) if reason else source


def _spell_days(source: Source) -> bool:
    """Whether the numbers are dates such as 20240131, as few other numbers of that size happen to be."""
    sample = source.numbers()[:: len(source.values) // _SAMPLE + 1]
    if sample[0] < 19e6 or not ((sample > 19e6) & (sample < 21e6)).any():
        return False
    days = parse_dates(pa.array(sample[~np.isnan(sample)]).cast(pa.string())).days
    return bool(np.mean(~np.isnan(days)) >= _NEARLY_ALL)


def _nearly_distinct(numbers: Floats) -> bool:
    return bool(1 + np.count_nonzero(np.diff(np.sort(numbers))) >= _NEARLY_ALL * len(numbers))


def _identifier(name: str, numbers: Floats) -> str | None:
    rows = len(numbers)
    if rows >= _FEWEST_IDS and _LIKE_ID.search(name) and are_whole(numbers) and _nearly_distinct(numbers):
        return "it is an identifier"
    if (
        rows >= _FEWEST_COUNTED
        and (first := numbers.item(0)) in (0, 1)
        and numbers.item(-1) == first + rows - 1
    ):
        return COUNTER if (np.diff(numbers) == 1).all() and not LIKE_MEASURE.search(name) else None
    return None
