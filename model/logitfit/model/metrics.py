"""What an evaluation finds, as plain data. Every count and rate uses the rows' weights."""

from dataclasses import dataclass

from logitfit.base.record import Record


@dataclass(frozen=True, kw_only=True)
class Confusion(Record):
    true_positive: float
    false_positive: float
    true_negative: float
    false_negative: float


@dataclass(frozen=True, kw_only=True)
class CalibrationBin(Record):
    share: float
    predicted: float
    observed: float


@dataclass(frozen=True, kw_only=True)
class Curves(Record):
    """Thinned curves. The first four lists run together, from the highest threshold down."""

    thresholds: list[float]
    false_positive_rate: list[float]
    true_positive_rate: list[float]
    precision: list[float]
    positive_histogram: list[float]
    """The share of positives in each of equal bins of probability from 0 to 1."""
    negative_histogram: list[float]


@dataclass(frozen=True, kw_only=True)
class Metrics(Record):
    """A metric that needs both labels is null where the rows have only one."""

    rows: int
    base_rate: float
    log_loss: float
    accuracy: float
    auc: float | None
    average_precision: float | None
    brier: float
    ks: float | None
    confusion: Confusion
    calibration: list[CalibrationBin]
    calibration_slope: float | None
    curves: Curves | None


@dataclass(frozen=True, kw_only=True)
class Distribution(Record):
    """A feature or the score in training, in bins. With `edges` e, bin i holds e[i-1] < value <= e[i]."""

    name: str
    edges: list[float] | None = None
    levels: list[str] | None = None
    """A category's commonest levels, one bin each, before a bin for all the others."""
    shares: list[float]
    """One for each bin, and last one for gaps. The lists below run with it, null where a bin is small."""
    means: list[float | None] | None = None
    """The mean value of a number in each bin."""
    observed: list[float | None]
    fitted: list[float | None]
    importance: float = 0.0
    """The standard deviation of the feature's contribution to the log-odds."""


@dataclass(frozen=True, kw_only=True)
class TrainingProfile(Record):
    """The training distribution, from a sample of the rows, for drift and the report."""

    rows: int
    score: Distribution | None
    """Null if the equation was edited after the fit."""
    features: list[Distribution]
    fewest_rows: int = 0
    """A bin with fewer rows in the sample has no mean and no rates."""


@dataclass(frozen=True, kw_only=True)
class ScorecardBin(Record):
    feature: str
    bin: str
    """A range, closed at its top; some levels; a special code; or the gaps."""
    rows: float
    rate: float | None = None
    """Of positives. Like the next two, it is null for a bin of few rows."""
    woe: float | None = None
    """The weight of evidence: the log of its share of the negatives over its share of the positives."""
    iv: float | None = None
    """Its part of the feature's information value."""
    points: float
