"""A caller's column, and the one way to read it as numbers, dates or levels, in training and in scoring.

What a value means depends on that value and on the column's facts, and never on the rows beside it.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.base.wording import quoted
from logitfit.data import Bools, Floats, Ints
from logitfit.errors import InputError
from logitfit.values.arrays import all_finite, array_of, as_text, is_numeric, is_text, is_time, value_type
from logitfit.values.columns import CategoryColumn, NumberColumn
from logitfit.values.dates import Dates, days_of, parse_dates
from logitfit.values.durations import seconds_of
from logitfit.values.facts import NO_FACTS, Facts
from logitfit.values.levels import is_number, level_text, numbers_among, sort_levels, value_text
from logitfit.values.numbers import PADDED, Marks, Numerals, matches, plain_numbers

_MIDNIGHT = re.compile(r" 00:00:00(\.0+)?Z?$|\.0+(?=Z?$)")
# Python looks through this many sooner than Arrow starts to.
_FEW_TEXTS = 100


@dataclass
class Source:
    name: str
    values: pa.Array
    facts: Facts = NO_FACTS
    first_row: int = 0
    is_column: bool = True
    """False for a field of the request, such as `y`."""
    column: NumberColumn | None = None
    """Where checking the values has already made the column, and summed it."""
    written: pa.Array | None = None
    """The values as they came, where training has made numbers of them that do not tell it all."""
    discreet: bool = False
    """Whether its sender may not learn what training's values were."""
    _plain: dict[Marks, Floats | None] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Any, name: str) -> Source:
        return values if isinstance(values, Source) else cls(name, array_of(values), is_column=False)

    @property
    def title(self) -> str:
        return f"Column {quoted(self.name)}" if self.is_column else self.name

    def as_written(self, **facts: Any) -> Source:
        """To be read again, perhaps under other facts."""
        if self.written is not None:
            facts |= {"type": None, "has_gaps": True, "integer": False}
        values = self.values if self.written is None else self.written
        new_facts = replace(self.facts, **facts)
        return Source(self.name, values, new_facts, self.first_row, self.is_column, discreet=self.discreet)

    def disclose(self, words: str, instead: str = "") -> str:
        """Any part of a complaint that tells of training's values must pass through here."""
        return instead if self.discreet else words

    def error(self, where: Bools, complaint: str) -> InputError:
        """Names the first row at fault, and its value."""
        row, count = int(np.argmax(where)), int(np.count_nonzero(where))
        value = self.values[row].as_py()
        shown = "no value" if value is None or value != value else quoted(value)
        more = f" (the first of {count:,} such rows)" if count > 1 else ""
        return InputError(f"{self.title} has {shown} in row {self.first_row + row + 1:,}{more}, {complaint}")

    @cached_property
    def distinct(self) -> tuple[pa.Array, Ints]:
        """The distinct values as text, and each row's index into them."""
        values = self.values
        if pa.types.is_duration(values.type):
            values = pa.array(seconds_of(values))
        kind = value_type(values.type)
        if not (is_text(kind) or is_numeric(kind) or is_time(kind) or pa.types.is_boolean(kind)):
            raise InputError(
                f"{self.title} holds neither numbers, dates nor text: convert it, or leave it out."
            )
        encoded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
        texts, indices = encoded.dictionary, encoded.indices
        if len(texts) > len(indices):
            # A batch cut from a long column still carries the dictionary of all of it.
            used = indices.unique().drop_null().sort()
            texts, indices = texts.take(used), pc.index_in(indices, used)
        if is_time(kind):
            texts = pa.array(
                [text and _MIDNIGHT.sub("", text) for text in pc.cast(texts, "str").to_pylist()], "str"
            )
        elif not is_text(kind):
            texts = as_text(pc.if_else(pc.is_nan(texts), None, texts) if is_numeric(kind) else texts)
        if indices.null_count:
            indices = indices.cast(pa.int32()).fill_null(len(texts))
            texts = pa.concat_arrays([texts, pa.nulls(1, texts.type)])
        return texts.fill_null("") if texts.null_count else texts, indices.to_numpy()

    @cached_property
    def present(self) -> Bools:
        """Which of the distinct texts are in some row, and are no gap."""
        texts, indices = self.distinct
        present = ~self.are_gaps(texts)
        if pa.types.is_dictionary(self.values.type):
            present &= np.bincount(indices, minlength=len(texts)) > 0
        return present

    @cached_property
    def code_like(self) -> pa.Array:
        """The texts that are padded with zeros, or have too many digits for an integer."""
        if not is_text(value_type(self.values.type)):
            return pa.nulls(0)
        texts = self.values if is_text(self.values.type) else self.distinct[0]
        # A space, a sign and 0 all sort before 1, which rules out most rows faster than the pattern can.
        lengths = pc.binary_length(texts)
        texts = texts.filter(
            pc.or_(pc.and_(pc.less(texts, "1"), pc.greater(lengths, 1)), pc.greater(lengths, 19))
        )
        return texts.filter(matches(texts, rf"{PADDED}|^\d{{20,}}$"))

    def refuse(self, texts: Bools, complaint: str) -> None:
        """If any row has one of these distinct texts."""
        if texts.any() and (texts := texts & self.present).any():
            raise self.error(texts[self.distinct[1]], complaint)

    def are_gaps(self, texts: pa.Array) -> Bools:
        gaps = pc.is_in(pc.utf8_trim_whitespace(texts), pa.array(self.facts.gap_texts, texts.type))
        found: Bools = gaps.to_numpy(zero_copy_only=False)
        return found

    def gap_words(self) -> list[str]:
        """The texts that were taken for gaps, empty ones aside."""
        if self.facts.type == "number" or not is_text(value_type(self.values.type)):
            return list(self.facts.gap_words)
        # Plain numbers are read without finding their distinct texts, which would take far longer.
        texts = self.distinct[0] if "distinct" in vars(self) else self.values
        texts = texts.dictionary if pa.types.is_dictionary(texts.type) else texts
        if len(texts) > _FEW_TEXTS:
            texts = texts.filter(self.are_gaps(texts)).unique()
        return sorted({word.strip() for word in texts.to_pylist() if word} & self.facts.gap_texts - {""})

    def category(
        self, known: Collection[str] = (), canonical: Callable[[object], str] = level_text
    ) -> CategoryColumn:
        """A text in `known` is a level even if it reads like a gap."""
        (distinct, indices), kind = self.distinct, self.values.type
        texts = list(map(value_text if is_numeric(value_type(kind)) else canonical, distinct.to_pylist()))
        gaps = self.facts.gap_texts
        if self.facts.marks:
            gaps = gaps.union(text for text in texts if is_number(text) and value_text(text) in gaps)
        levels = [text for text in dict.fromkeys(texts) if text not in gaps or text in known]
        levels = levels if getattr(kind, "ordered", False) else sort_levels(levels)
        code_of = {level: code for code, level in enumerate(levels)}
        codes = [code_of.get(text, len(levels)) for text in texts]
        if codes == list(range(len(codes))) and indices.dtype == np.int32:
            return CategoryColumn(self.name, indices, levels)
        return CategoryColumn(self.name, np.array(codes, dtype=np.int32).take(indices), levels)

    @property
    def marks(self) -> Marks:
        """The request's, or else the model's."""
        facts = self.facts
        return (
            Marks(facts.decimal, True) if facts.decimal else Marks.of_model(facts.spelling, facts.delimiter)
        )

    @cached_property
    def numerals(self) -> Numerals:
        return Numerals(self.distinct[0])

    def plain_numbers(self, marks: Marks) -> Floats | None:
        """None unless it is text that is all gaps and numbers as a program writes them."""
        if marks not in self._plain:
            numbers = None
            if is_text(self.values.type):
                numbers = plain_numbers(self.values, marks.decimal, self.facts.gap_texts)
            elif is_text(value_type(self.values.type)):
                numbers = plain_numbers(self.distinct[0], marks.decimal, self.facts.gap_texts)
                numbers = None if numbers is None else numbers.take(self.distinct[1])
            self._plain[marks] = numbers
        return self._plain[marks]

    def needs_parsing(self, marks: Marks) -> bool:
        kind = self.values.type
        is_typed = is_numeric(kind) or pa.types.is_boolean(kind) or pa.types.is_duration(kind)
        return not is_typed and self.plain_numbers(marks) is None

    def numbers(self, marks: Marks | None = None) -> Floats:
        """Finite, or NaN for a gap."""
        facts = self.facts
        if (
            facts.type == "number"
            and pa.types.is_floating(self.values.type)
            and not (facts.problem or facts.marks)
        ):
            stored: Floats = self.values.to_numpy()
            return stored
        numbers = self.unmarked_numbers(marks or self.marks)
        if not all_finite(numbers) and np.isinf(numbers).any():
            raise self.error(np.isinf(numbers), "which is not a finite number: correct it or leave it empty.")
        if facts.marks:
            stand_ins = np.array(numbers_among(facts.gap_texts), numbers.dtype)
            return np.where(np.isin(numbers, stand_ins), np.nan, numbers)
        return numbers

    def unmarked_numbers(self, marks: Marks) -> Floats:
        """With any that `missing_values` names still in, unless they are text."""
        values = self.values
        if self.needs_parsing(marks):
            return self._parsed_numbers(marks)
        if pa.types.is_duration(values.type):
            return seconds_of(values)
        if (numbers := self.plain_numbers(marks)) is not None:
            return numbers
        floats = values if pa.types.is_floating(values.type) else values.cast(pa.float64(), safe=False)
        return np.asarray(floats.to_numpy(zero_copy_only=False))

    def _parsed_numbers(self, marks: Marks) -> Floats:
        (texts, indices), numbers = self.distinct, self.numerals.read(marks)
        self.refuse(
            self.numerals.doubtful(marks),
            "where the mark may be a decimal or a thousands separator: add decimal=. or decimal=, "
            "to the query, or send plain numbers.",
        )
        if (np.isnan(numbers) & self.present).any():
            for number, word in enumerate(["false", "true"]):
                numbers[matches(texts, rf"(?i)^\s*{word}\s*$")] = number
            self.refuse(
                np.isnan(numbers),
                "which is not a number: correct it, or if it means a gap, add it to missing_values.",
            )
        return np.where(self.present, numbers, np.nan).take(indices)

    def parsed_dates(self, date_format: str | None) -> Dates:
        """Of the distinct texts."""
        return parse_dates(self.distinct[0], date_format, self.facts.spelling.last_year)

    def dates(self, date_format: str | None = None, parsed: Dates | None = None) -> NumberColumn:
        """The request's `date_format` comes before the one given here, which is training's."""
        date_format = self.facts.date_format or date_format
        if is_time(self.values.type) and not self.facts.marks:
            return NumberColumn(self.name, days_of(self.values), "date", date_format)
        dates = parsed or self.parsed_dates(date_format)
        if date_format is None:
            self.refuse(
                dates.ambiguous,
                "where day and month cannot be told apart: add date_format=%d/%m/%Y or date_format=%m/%d/%Y "
                "to the query, or write dates as 2024-01-31.",
            )
        self.refuse(
            np.isnan(dates.days),
            f"which is not a date{f' like {quoted(date_format)}' if date_format else ''}: write it as "
            "2024-01-31, or add date_format or missing_values to the query.",
        )
        days = np.where(self.present, dates.days, np.nan).take(self.distinct[1])
        return NumberColumn(self.name, days, "date", date_format)
