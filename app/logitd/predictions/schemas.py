from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from logitd.datasets.schemas import ReadQuery
from logitd.payloads.schemas import RowFields
from logitfit.base.record import Label
from logitfit.options import Unknown
from logitfit.scoring.scorer import ScoreOptions

MAX_REASONS = 100


class PredictOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    model: str
    """`churn:3`, `churn@alias`, or `churn`: its `production` alias if it has one, else its newest version."""
    unknown: Unknown | None = None
    """What an unseen level or an unexpected gap gets: a 422, the feature's training average, or no score.

    The default is the model's own.
    """
    keep: list[str] = Field(default_factory=list, max_length=1000)
    """Columns to echo in the reply, such as an id."""
    threshold: float | None = Field(None, ge=0, le=1)
    """Label rows by this instead of the model's threshold."""
    interval: float | None = Field(None, gt=0, lt=1)
    """A confidence level, such as 0.95, which adds `ci_low` and `ci_high`."""
    explain: bool = False
    """Add `baseline` and each row's `contributions` to the log-odds, by feature."""
    reasons: int | None = Field(None, ge=1, le=MAX_REASONS)
    """Name up to this many features that most raise each row's probability."""

    def scoring(self, discreet: bool) -> ScoreOptions:
        asked = {name: getattr(self, name) for name in ScoreOptions.__annotations__ if name != "discreet"}
        return ScoreOptions(**asked, discreet=discreet)


class PredictRequest(RowFields, PredictOptions):
    """A model, and rows as one of `X`, `data` or `dataset`."""


class PredictQuery(ReadQuery, PredictOptions):
    """The options of a request whose body is a file."""


class Prediction(BaseModel):
    """Each list has an entry for every row, in the order sent: null for a row that got no score."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    model: str
    """The version that scored the rows."""
    positive: Label
    """The label whose probability is given."""
    threshold: float
    probabilities: list[float | None]
    labels: list[Label | None]
    warnings: list[str]
    points: list[float | None] | None = None
    """If the model was trained with `scorecard`."""
    ci_low: list[float | None] | None = None
    ci_high: list[float | None] | None = None
    baseline: float | None = None
    """The average training log-odds. A row's log-odds is baseline + contributions + offset."""
    contributions: list[dict[str, float] | None] | None = None
    reasons: list[list[str] | None] | None = None
    keep: dict[str, list[Any]] | None = None
