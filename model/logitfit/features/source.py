"""A caller's column, and the one way to read it as numbers, dates or levels, in training and in scoring."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.data import Bools, Floats, Ints
from logitfit.errors import InputError
from logitfit.features.arrays import all_finite, array_of, is_numeric, is_text, is_time
from logitfit.features.columns import CategoryColumn, NumberColumn
from logitfit.features.dates import days_of, parse_dates
from logitfit.features.facts import NO_FACTS, Facts, facts_of
from logitfit.features.levels import level_text, loose_name, merge_answers, numbers_among, sort_levels
from logitfit.features.numbers import (
    Decimal,
    decimal_votes,
    matches,
    parse_numbers,
    plain_numbers,
    settled_mark,
)
from logitfit.features.schema import Schema
from logitfit.features.wording import listed, quoted

_FLOATS = (pa.float64(), pa.float32())
_MIDNIGHT = re.compile(r" 00:00:00(\.0+)?Z?$|\.0+(?=Z?$)")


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

    @classmethod
    def of(cls, values: Any, name: str) -> "Source":
        return values if isinstance(values, Source) else cls(name, array_of(values), is_column=False)

    @property
    def title(self) -> str:
        return f"Column {quoted(self.name)}" if self.is_column else self.name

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
        kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
        if not (is_text(kind) or is_numeric(kind) or is_time(kind) or pa.types.is_boolean(kind)):
            raise InputError(
                f"{self.title} holds neither numbers, dates nor text: convert it, or leave it out."
            )
        encoded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
        texts, indices = encoded.dictionary, encoded.indices
        if len(texts) > len(indices):
            # A batch cut from a long column still carries the dictionary of all of it.
            used = indices.dictionary_encode()
            texts, indices = texts.take(used.dictionary), used.indices
        if is_time(kind):
            texts = pa.array(
                [text and _MIDNIGHT.sub("", text) for text in pc.cast(texts, "str").to_pylist()], "str"
            )
        elif pa.types.is_floating(kind):
            texts = pc.if_else(pc.is_nan(texts), None, texts).cast(pa.string())
        elif not is_text(kind):
            texts = texts.cast(pa.string())
        if indices.null_count:
            indices = indices.cast(pa.int32()).fill_null(len(texts))
            texts = pa.concat_arrays([texts, pa.nulls(1, texts.type)])
        return texts.fill_null("") if texts.null_count else texts, indices.to_numpy()

    def _refuse(self, texts: Bools, complaint: str) -> None:
        """If any row has one of these distinct texts."""
        if texts.any() and (rows := texts[self.distinct[1]]).any():
            raise self.error(rows, complaint)

    def are_gaps(self, texts: pa.Array) -> Bools:
        gaps = pc.is_in(pc.utf8_trim_whitespace(texts), pa.array(self.facts.gap_texts, texts.type))
        found: Bools = gaps.to_numpy(zero_copy_only=False)
        return found

    def category(self, known: Collection[str] = ()) -> CategoryColumn:
        """A text in `known` is a level even if it reads like a gap."""
        distinct, indices = self.distinct
        texts = merge_answers([level_text(text) for text in distinct.to_pylist()])
        gaps = self.facts.gap_texts
        levels = sort_levels({text for text in texts if text not in gaps or text in known})
        code_of = {level: code for code, level in enumerate(levels)}
        codes = [code_of.get(text, len(levels)) for text in texts]
        if codes == list(range(len(codes))) and indices.dtype == np.int32:
            return CategoryColumn(self.name, indices, levels)
        return CategoryColumn(self.name, np.array(codes, dtype=np.int32).take(indices), levels)

    def numbers(self) -> Floats:
        """Finite, or NaN for a gap."""
        kind, facts = self.values.type, self.facts
        if (
            facts.type == "number"
            and pa.types.is_floating(kind)
            and not (facts.problem or facts.missing_values)
        ):
            stored: Floats = self.values.to_numpy()
            return stored
        numbers = self._any_numbers()
        if not all_finite(numbers) and np.isinf(numbers).any():
            raise self.error(np.isinf(numbers), "which is not a finite number: correct it or leave it empty.")
        if facts.missing_values:
            stand_ins = np.array(numbers_among(facts.gap_texts), numbers.dtype)
            return np.where(np.isin(numbers, stand_ins), np.nan, numbers)
        return numbers

    def _any_numbers(self) -> Floats:
        values = self.values
        if is_numeric(values.type) or pa.types.is_boolean(values.type):
            floats = values if pa.types.is_floating(values.type) else values.cast(pa.float64(), safe=False)
            numbers: Floats = floats.to_numpy(zero_copy_only=False)
            return numbers
        return self._written_numbers() if self.plain_numbers is None else self.plain_numbers

    @cached_property
    def plain_numbers(self) -> Floats | None:
        if not is_text(self.values.type):
            return None
        return plain_numbers(self.values, self.facts.decimal, self.facts.gap_texts)

    def parsed_numbers(self, texts: pa.Array) -> tuple[Floats, Bools]:
        point, comma = (0, 0) if self.facts.decimal_stated else decimal_votes(texts)
        shown: Decimal = None if point == comma else "." if point > comma else ","
        return parse_numbers(texts, settled_mark(self.facts.decimal, shown))

    def _written_numbers(self) -> Floats:
        texts, indices = self.distinct
        (numbers, doubtful), gaps = self.parsed_numbers(texts), self.are_gaps(texts)
        self._refuse(
            doubtful & ~gaps,
            "where the mark may be a decimal or a thousands separator: add decimal=. or decimal=, "
            "to the upload, or send plain numbers.",
        )
        if (np.isnan(numbers) & ~gaps).any():
            for number, word in enumerate(["false", "true"]):
                numbers[matches(texts, rf"(?i)^\s*{word}\s*$")] = number
            self._refuse(
                np.isnan(numbers) & ~gaps,
                "which is not a number: correct it, or if it means a gap, add it to the upload's "
                "missing_values.",
            )
        return np.where(gaps, np.nan, numbers).take(indices)

    def dates(self, date_format: str | None = None) -> NumberColumn:
        """The file's own `date_format` comes before the one given here, which is the model's."""
        date_format = self.facts.date_format or date_format
        if is_time(self.values.type) and not self.facts.missing_values:
            return NumberColumn(self.name, days_of(self.values), "date", date_format)
        texts, indices = self.distinct
        dates, gaps = parse_dates(texts, date_format), self.are_gaps(texts)
        self._refuse(
            dates.doubtful & ~gaps,
            "where day and month cannot be told apart: add date_format=%d/%m/%Y or date_format=%m/%d/%Y "
            "to the upload, or write dates as 2024-01-31.",
        )
        self._refuse(
            np.isnan(dates.days) & ~gaps,
            f"which is not a date{f' like {quoted(dates.format)}' if dates.format else ''}: write it as "
            "2024-01-31, or add date_format or missing_values to the upload.",
        )
        return NumberColumn(self.name, np.where(gaps, np.nan, dates.days).take(indices), "date", dates.format)


class Sources:
    """A table's columns by name. Where no name matches exactly, case and spacing do not count."""

    def __init__(self, table: pa.Table, first_row: int = 0, model: Schema | None = None) -> None:
        self._table, self._schema, self._first_row = table, table.schema, first_row
        self._features, self._marks = (model.features, tuple(model.missing_values)) if model else ([], ())
        self.names: list[str] = self._schema.names
        self._exact = {name: index for index, name in enumerate(self.names)}
        if len(self._exact) < len(self.names):
            check_unique(self.names)

    @cached_property
    def _loosely(self) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        # Where a model has both T and t, one must not stand in for the other.
        taken = {feature.name for feature in self._features}
        for index, name in enumerate(self.names):
            if name not in taken:
                loose = loose_name(name)
                found[loose] = None if loose in found else index
        return found

    def at(self, index: int) -> Source:
        values, facts = array_of(self._table.column(index)), facts_of(self._schema.field(index))
        if self._marks:
            facts = replace(facts, missing_values=facts.missing_values + self._marks, has_gaps=True)
        return Source(self.names[index], values, facts, self._first_row)

    def position(self, name: str) -> int | None:
        return self._exact[name] if name in self._exact else self._loosely.get(loose_name(name))

    def index(self, name: str, role: str) -> int:
        index = self.position(name)
        if index is None:
            raise no_such_column(name, role, self.names)
        return index

    def finite_floats(self, name: str) -> Floats | None:
        """The fast path, for a column that needs no reading."""
        index = self._exact.get(name)
        if index is None or self._marks or (column := self._table.column(index)).type not in _FLOATS:
            return None
        values: Floats = column.to_numpy()
        return (
            values if all_finite(values) and not facts_of(self._schema.field(index)).missing_values else None
        )

    def find(self, name: str) -> Source | None:
        index = self.position(name)
        return None if index is None else self.at(index)

    def get(self, name: str, role: str) -> Source:
        return self.at(self.index(name, role))


def no_such_column(name: str, role: str, names: Sequence[str]) -> InputError:
    return InputError(f"The data has no column {quoted(name)} ({role}). Its columns are {listed(names, 20)}.")


def check_unique(names: Sequence[str]) -> None:
    seen: dict[str, int] = {}
    for place, name in enumerate(names, 1):
        if seen.setdefault(name, place) != place:
            raise InputError(
                f"Columns {seen[name]} and {place} have the duplicate name {quoted(name)}: "
                "rename or remove one."
            )


def kept_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """These columns as the caller sent them, to be echoed."""
    sources, kept = Sources(table), {}
    for name in names:
        source = sources.get(name, "named in keep")
        values = source.values
        if pa.types.is_nested(values.type):
            raise InputError(f"{source.title} holds lists or objects, which keep cannot echo.")
        if source.facts.type == "number" and pa.types.is_floating(values.type):
            values = pa.array(values.to_numpy(), from_pandas=True)
            values = values.cast(pa.int64()) if source.facts.integer else values
        kept[name] = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    return pa.table(kept)
