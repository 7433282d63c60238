"""Typed columns: what training and scoring work on, whatever format the rows came in."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from logitfit.data import Bools, Floats, Ints, Matrix
from logitfit.record import Label


@dataclass(frozen=True)
class NumberColumn:
    name: str
    values: Floats
    """Finite, or NaN for a gap. A date is its days since 1970-01-01."""
    type: Literal["number", "date"] = "number"
    date_format: str | None = None
    known_total: float | None = None

    @cached_property
    def total(self) -> float:
        """Finite only if every value is, so one pass serves both the checks and the mean."""
        if self.known_total is not None:
            return self.known_total
        return float(np.einsum("i->", self.values, dtype=np.float64))  # Twice as fast as `sum`.

    def take(self, rows: Ints) -> "NumberColumn":
        return replace(self, values=self.values[rows], known_total=None)


@dataclass(frozen=True)
class CategoryColumn:
    name: str
    codes: Ints
    """An index into `levels`. One past the last is a gap; two past, at scoring, is the training average."""
    levels: list[str]
    """Canonical text, sorted: text by code point and numbers by value."""

    def take(self, rows: Ints) -> "CategoryColumn":
        return replace(self, codes=self.codes[rows])


Column: TypeAlias = NumberColumn | CategoryColumn
Inputs: TypeAlias = list[Column] | Matrix


def take_inputs(inputs: Inputs, rows: Ints) -> Inputs:
    if isinstance(inputs, Matrix):
        return Matrix(inputs.values[rows], inputs.names)
    return [column.take(rows) for column in inputs]


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """Checked rows, ready to fit: both labels occur, and every weight is above 0."""

    inputs: Inputs
    y: Bools
    positive: Label = 1
    negative: Label = 0
    weight: Floats | None = None
    offset: Floats | None = None
    group: Ints | None = None
    """Codes from 0 of `validation.group`."""
    order: Floats | None = None
    """The sort key of `validation.order_by`."""
    cluster: Ints | None = None
    """Codes from 0 of `hyperparameters.cluster`."""
    missing_values: list[str] = field(default_factory=list)
    """The file's own marks for a gap."""
    ignored: dict[str, str] = field(default_factory=dict)
    """Columns left out by default, each with its reason."""
    dropped: dict[str, int] = field(default_factory=dict)
    """Rows left out, by reason: `no_target`, `missing` or `zero_weight`."""
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weight is None else np.sum(self.weight))

    def take(self, rows: Ints) -> "TrainingSet":
        names = ("y", "weight", "offset", "group", "order", "cluster")
        vectors = {name: vector[rows] for name in names if (vector := getattr(self, name)) is not None}
        return replace(self, inputs=take_inputs(self.inputs, rows), **vectors)
