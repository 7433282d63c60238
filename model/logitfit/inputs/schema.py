"""A model's inputs: its raw columns, how they are spelt, and what training learnt of each."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np

from logitfit.base.record import Record
from logitfit.data import Floats
from logitfit.values.levels import GAP_TEXTS, numbers_among
from logitfit.values.spelling import PLAIN, Mark, Range, Spelling

MISSING = "(missing)"


@dataclass(kw_only=True, slots=True)
class NumberFeature(Record):
    name: str
    type: Literal["number", "date"] = "number"
    """A date counts as its days since 1970-01-01."""
    mean: float
    """The weighted training mean, which fills gaps."""
    missing_share: float = 0.0
    """The weighted share of gaps in training. Above 0, the feature has a `(missing)` term."""
    date_format: str | None = None
    """How the training file spelt its dates, where day and month could be confused."""


@dataclass(kw_only=True, slots=True)
class CategoryFeature(Record):
    name: str
    type: Literal["category"] = "category"
    levels: list[str]
    shares: list[float]
    """The weighted share of each level in training."""
    missing_share: float = 0.0
    """The weighted share of gaps in training. Above 0, they are a last level, `(missing)`."""
    reference: str | None = None
    """The level that has no term."""
    takes_unseen: bool = False
    """Whether an unseen level or an unexpected gap scores as the average, unless a request sets `unknown`."""


@dataclass(kw_only=True, slots=True)
class TextFeature(Record):
    name: str
    type: Literal["text"]
    missing_share: float = 0.0
    """Always 0, since a gap is a text with no words."""


@dataclass(kw_only=True, slots=True)
class VectorFeature(Record):
    name: str
    type: Literal["vector"]
    means: list[float]
    """The weighted training mean at each place of its lists. They fill gaps."""
    missing_share: float = 0.0


def widened(training: Range) -> Range:
    """Beyond this, a value is further from the training range than that range is wide."""
    low, high = training
    reach = high - low + 1e-6 * max(abs(low), abs(high))  # A constant may come back as a float32.
    return low - reach, high + reach


class _FirstMatch:
    """Spares a million stored numbers from each being tried as a category too, when they are loaded."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return {**handler(source), "mode": "left_to_right"}


Feature = NumberFeature | CategoryFeature | TextFeature | VectorFeature


@dataclass(frozen=True, kw_only=True)
class Schema(Record):
    features: list[Annotated[Feature, _FirstMatch()]]
    target: str | None = None
    weight: str | None = None
    offset: str | None = None
    missing_values: list[str] = field(default_factory=list)
    """The training file's own marks for a gap in any column, such as -999. They hold at scoring too."""
    default_missing: bool = True
    decimal: Mark | None = None
    """As training was told, and so is `date_format`."""
    date_format: str | None = None
    spellings: dict[str, Spelling] = field(default_factory=dict)
    """By column, for those that have any of their own."""
    ranges: dict[str, Range] = field(default_factory=dict)
    """Each number's lowest and highest value in training. A sparse matrix has none."""
    other_columns: list[str] = field(default_factory=list)
    """The training table's columns that are not features, which a row to score may hold too."""

    def spelling(self, column: str) -> Spelling:
        spelling = self.spellings.get(column, PLAIN)
        return replace(spelling, decimal=self.decimal) if self.decimal and not spelling.decimal else spelling

    def marks(self, column: str) -> list[str]:
        """The values that training was told are gaps in this column."""
        return [*self.missing_values, *self.spellings.get(column, PLAIN).missing_values]

    def gap_texts(self, column: str) -> list[str]:
        return sorted({*(GAP_TEXTS if self.default_missing else [""]), *self.marks(column)})

    def gap_numbers(self, column: str) -> list[float]:
        return numbers_among(self.marks(column)) if self.has_gap_numbers else []

    @cached_property
    def has_gap_numbers(self) -> bool:
        own = (mark for spelling in self.spellings.values() for mark in spelling.missing_values)
        return bool(numbers_among([*self.missing_values, *own]))

    @cached_property
    def usual_values(self) -> Floats:
        """Each feature's lowest and highest plain number that needs no comment. Both are finite."""
        largest = np.finfo(float).max
        bounds = np.array([[-largest], [largest]]).repeat(len(self.features), axis=1)
        for index, feature in enumerate(self.features if self.ranges else ()):
            if known := self.ranges.get(feature.name):
                is_percent = self.spellings.get(feature.name, PLAIN).unit == "percent"
                bounds[:, index] = known if is_percent else widened(known)
        return bounds.clip(-largest, largest)
