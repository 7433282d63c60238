"""Typed columns: what training and scoring work on, whatever format the rows came in."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from logitfit.base.record import Label
from logitfit.data import Bools, Floats, Ints, Matrix
from logitfit.formula.expansion import Formula
from logitfit.options import WeightType
from logitfit.values.spelling import Mark, Range, Spelling

# Far more than any fold can tell from endless, and few enough that sums of counts stay exact.
_LARGEST_COUNT = 2**34
_ROWS_SAMPLED, _RARER_ROWS_SAMPLED, _HEAVIEST = 100_000, 10_000, 100


@dataclass(frozen=True)
class NumberColumn:
    name: str
    values: Floats
    """Finite, or NaN for a gap. A date is its days since 1970-01-01."""
    type: Literal["number", "date"] = "number"
    date_format: str | None = None
    known_total: float | None = None
    known_range: Range | None = None

    @cached_property
    def total(self) -> float:
        """Finite only if every value is, so one pass serves both the checks and the mean."""
        if self.known_total is not None:
            return self.known_total
        return float(np.einsum("i->", self.values, dtype=np.float64))  # Twice as fast as `sum`.

    @property
    def rows(self) -> int:
        return len(self.values)

    @property
    def arrays(self) -> list[NDArray[Any]]:
        return [self.values]

    def take(self, rows: Ints | slice) -> NumberColumn:
        return replace(self, values=self.values[rows], known_total=None, known_range=None)


@dataclass(frozen=True)
class CategoryColumn:
    name: str
    codes: Ints
    """An index into `levels`. One past the last is a gap; two past, at scoring, is the training average."""
    levels: list[str]
    """Canonical text: in the order of an ordered categorical, or else sorted."""

    @property
    def rows(self) -> int:
        return len(self.codes)

    @property
    def arrays(self) -> list[NDArray[Any]]:
        return [self.codes.astype(np.int32, copy=False)]

    def take(self, rows: Ints | slice) -> CategoryColumn:
        return replace(self, codes=self.codes[rows])


@dataclass(frozen=True)
class TextColumn:
    name: str
    words: list[str]
    counts: csr_array
    """Of each word in each row."""

    @property
    def rows(self) -> int:
        return int(self.counts.shape[0])

    @property
    def arrays(self) -> list[NDArray[Any]]:
        return [self.counts.data, self.counts.indices, self.counts.indptr]

    @property
    def gaps(self) -> Bools:
        """The rows with no word."""
        gaps: Bools = np.diff(self.counts.indptr) == 0
        return gaps

    def take(self, rows: Ints | slice) -> TextColumn:
        return replace(self, counts=self.counts[rows])


@dataclass(frozen=True)
class VectorColumn:
    name: str
    values: Floats
    """A row for each row: finite, and zeros for a gap."""
    gaps: Bools

    @property
    def rows(self) -> int:
        return len(self.values)

    @property
    def arrays(self) -> list[NDArray[Any]]:
        return [self.values, self.gaps]

    def take(self, rows: Ints | slice) -> VectorColumn:
        return replace(self, values=self.values[rows], gaps=self.gaps[rows])


type Column = NumberColumn | CategoryColumn | TextColumn | VectorColumn
type Inputs = list[Column] | Matrix


def take_inputs(inputs: Inputs, rows: Ints) -> Inputs:
    if isinstance(inputs, Matrix):
        return Matrix(inputs.values[rows], inputs.names)
    return [column.take(rows) for column in inputs]


@dataclass(frozen=True, kw_only=True)
class FileHabits:
    """How the table was read, as the fields of a `Schema` that keep it."""

    missing_values: list[str] = field(default_factory=list)
    default_missing: bool = True
    decimal: Mark | None = None
    date_format: str | None = None
    spellings: dict[str, Spelling] = field(default_factory=dict)
    other_columns: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Subset:
    """Some rows of a training set, with the weight that each has in this part."""

    rows: Ints
    weight: Floats | None


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """Checked rows, ready to fit: both labels occur, and every weight is above 0."""

    inputs: Inputs
    formula: Formula | None = None
    y: Bools
    positive: Label = 1
    negative: Label = 0
    weight: Floats | None = None
    weight_type: WeightType = "frequency"
    has_counts: bool = False
    """Whether the weights are surely counts, so that folds and mini-batches may split a row."""
    offset: Floats | None = None
    group: Ints | None = None
    """Codes from 0 of `validation.group`."""
    order: Floats | None = None
    """The sort key of `validation.order_by`."""
    cluster: Ints | None = None
    """Codes from 0 of `hyperparameters.cluster`."""
    file: FileHabits = field(default_factory=FileHabits)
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

    @property
    def sample_size(self) -> float:
        """How many rows the likelihood stands for."""
        return self.total_weight if self.weight_type == "frequency" else float(len(self))

    @cached_property
    def counts(self) -> Ints | None:
        """How many observations each row can be split into, if it can be. A weight of 2.5 makes three."""
        if self.weight is None or not self.has_counts:
            return None
        counts: Ints = np.ceil(self.weight.clip(max=_LARGEST_COUNT)).astype(np.int64)
        return counts

    def observations(self, among: Bools | None = None) -> int:
        if self.counts is None:
            return len(self) if among is None else int(np.count_nonzero(among))
        return int(self.counts.sum() if among is None else self.counts[among].sum())

    @cached_property
    def sample(self) -> Subset | None:
        """Enough rows to choose knots and terms by, unless that takes about all of them."""
        rows, positives = len(self), int(self.y.sum())
        wanted = max(_ROWS_SAMPLED, _RARER_ROWS_SAMPLED * rows // max(1, min(positives, rows - positives)))
        # A sample could miss a row that weighs as much as many.
        if rows < 1.5 * wanted or (
            self.weight is not None and self.weight.max() > _HEAVIEST * self.weight.mean()
        ):
            return None
        some = np.sort(np.random.default_rng(0).choice(rows, wanted, replace=False))
        return Subset(some, None if self.weight is None else self.weight[some])

    def take(self, part: Subset) -> TrainingSet:
        names = ("y", "offset", "group", "order", "cluster")
        vectors = {name: vector[part.rows] for name in names if (vector := getattr(self, name)) is not None}
        return replace(self, inputs=take_inputs(self.inputs, part.rows), weight=part.weight, **vectors)
