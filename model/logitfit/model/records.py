"""A fitted model, as plain data."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Final, Literal

from logitfit.base.record import Label, Record
from logitfit.data import Floats
from logitfit.families import FAMILIES, FamilyName
from logitfit.inputs.schema import Schema
from logitfit.model.metrics import Metrics, ScorecardBin, TrainingProfile
from logitfit.options import Hyperparameters, Scorecard, Unknown, Validation, WeightType
from logitfit.terms.encoding import Encoding, StoredTerm

Estimator = Literal["mle", "weak_prior", "penalized", "smooth", "firth", "ols"]
FORMAT_VERSION: Final = 2


@dataclass(frozen=True, kw_only=True)
class Step(Record):
    iteration: int
    loss: float


@dataclass(frozen=True, kw_only=True)
class Timings(Record):
    """Seconds."""

    queued: float = 0.0
    load: float = 0.0
    compile: float = 0.0
    fit: float = 0.0
    total: float = 0.0


@dataclass(frozen=True, kw_only=True)
class DataSummary(Record):
    hash: str
    """Of the values that were fitted."""
    rows: int
    rows_used: int
    rows_dropped: dict[str, int] = field(default_factory=dict)
    """By reason: `no_target`, `missing` or `zero_weight`."""
    positives: int
    total_weight: float


@dataclass(frozen=True, kw_only=True)
class Diagnostics(Record):
    aliased: list[str] = field(default_factory=list)
    """Terms that repeat earlier ones. Their coefficient is 0."""
    separated: list[str] = field(default_factory=list)
    """Terms with no finite maximum-likelihood estimate."""
    ignored: list[str] = field(default_factory=list)
    """Dates and identifiers that were left out."""
    at_bound: list[str] = field(default_factory=list)
    rows_outside_unit_interval: int | None = None
    """`ols` only: the training rows whose fitted value had to be clipped."""


@dataclass(frozen=True, kw_only=True)
class ChiSquareTest(Record):
    statistic: float
    df: int
    p_value: float


@dataclass(frozen=True, kw_only=True)
class Statistics(Record):
    """The whole fit's statistics, null where the estimator does not define them."""

    deviance: float | None = None
    null_deviance: float | None = None
    aic: float | None = None
    bic: float | None = None
    mcfadden_r2: float | None = None
    likelihood_ratio: ChiSquareTest | None = None
    wald: dict[str, ChiSquareTest] = field(default_factory=dict)
    """A joint test for each categorical feature, and for each term of a formula."""
    vif: dict[str, float] = field(default_factory=dict)
    """The variance inflation factor of each term."""


@dataclass(frozen=True, kw_only=True)
class Covariance(Record):
    type: Literal["model", "robust", "cluster"]
    std_errors: list[float | None]
    """The intercept's, then one for each term; null where a term is aliased or at a bound."""
    centred: list[float]
    """The lower triangle, row by row, of the covariance of (log-odds at the terms' means, *beta).

    A row's log-odds has variance v'Cv with v = (1, *(terms - means)). Centring keeps that accurate
    for columns far from 0.
    """


@dataclass(frozen=True, kw_only=True)
class PenaltyPath(Record):
    """The cross-validated curve, from the strongest penalty down."""

    penalties: list[float]
    log_loss: list[float]
    std_error: list[float]
    nonzero: list[int]
    chosen: float


@dataclass(frozen=True, kw_only=True)
class ModelMetrics(Record):
    train: Metrics
    validation: Metrics | None = None


@dataclass(frozen=True, kw_only=True)
class Equation(Record):
    """All that scoring needs.

    alpha + terms·beta + offset is the margin, which the family links to a probability.
    """

    schema: Schema
    terms: list[StoredTerm] = field(default_factory=list)
    family: FamilyName = "binomial"
    alpha: float
    beta: list[float]
    positive: Label = 1
    negative: Label = 0
    threshold: float = 0.5
    unknown: Unknown = "error"
    """What an unseen level or an unexpected gap gets, unless a request says."""
    covariance: Covariance | None = None
    scorecard: Scorecard | None = None

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.schema, self.terms)

    @property
    def is_logistic(self) -> bool:
        """Whether a margin is log-odds."""
        return FAMILIES[self.family].is_logistic

    def probabilities(self, margins: Floats) -> Floats:
        return FAMILIES[self.family].probabilities(margins)


@dataclass(frozen=True, kw_only=True)
class Model(Equation):
    format_version: Literal[1, 2] = 2
    """1 only until `upgraded` has run."""
    formula: str | None = None
    """As it was sent or, for `auto`, as it was chosen."""
    estimator: Estimator
    hyperparameters: Hyperparameters
    validation: Validation | None = None
    weight_type: WeightType = "frequency"
    converged: bool
    iterations: int
    optimality: float
    """The estimated distance from the optimum, in standardised units."""
    history: list[Step]
    device: str
    timings: Timings
    data: DataSummary
    metrics: ModelMetrics | None
    """Null if the model was edited after its fit."""
    statistics: Statistics
    path: PenaltyPath | None = None
    profile: TrainingProfile
    bins: list[ScorecardBin] | None = None
    """If all its features are bins or levels."""
    diagnostics: Diagnostics
    warnings: list[str]
    versions: dict[str, str]
    """Of the software that fitted it."""
