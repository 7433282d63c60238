from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter

from logitd.registry.version import Version
from logitfit.base.record import Label
from logitfit.inputs.schema import Feature
from logitfit.model import records as fitted
from logitfit.options import Hyperparameters, Scorecard, Unknown, Validation, WeightType
from logitfit.values.spelling import Mark, Spelling


class _Identity(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    ref: str
    name: str
    version: int
    created_at: datetime
    job: str | None
    """The job that trained it, or null if it was imported."""


class ModelReply(_Identity):
    """A version. Its covariance and training profile are left to the JSON export."""

    target: str | None
    positive: Label
    negative: Label
    threshold: float
    unknown: Unknown
    """What an unseen level or an unexpected gap gets, unless a request says."""
    estimator: fitted.Estimator
    converged: bool
    iterations: int
    optimality: float
    """The estimated distance from the optimum, in standardised units."""
    warnings: list[str]
    formula: str | None
    """As it was sent or, for `auto`, as it was chosen."""
    scorecard: Scorecard | None
    terms: list[str]
    beta: list[float]
    """One for each term, in the units of the data."""
    alpha: float
    """The intercept."""
    features: list[Feature]
    """The columns that scoring needs, in the order of `X`."""
    missing_values: list[str]
    """The training file's own marks for a gap, which mean a gap at scoring too."""
    default_missing: bool
    decimal: Mark | None
    date_format: str | None
    spellings: dict[str, Spelling]
    """How training found each column's values to be written. Scoring reads them that way."""
    offset: str | None
    weight: str | None
    weight_type: WeightType
    hyperparameters: Hyperparameters
    validation: Validation | None
    diagnostics: fitted.Diagnostics
    statistics: fitted.Statistics
    metrics: fitted.ModelMetrics | None
    """Null if it was imported with edits."""
    path: fitted.PenaltyPath | None
    history: list[fitted.Step]
    data: fitted.DataSummary
    device: str
    timings: fitted.Timings
    versions: dict[str, str]
    """Of the software that fitted it."""


class VersionSummary(_Identity):
    aliases: list[str]
    estimator: fitted.Estimator
    converged: bool
    rows: int
    terms: int
    log_loss: float | None
    auc: float | None
    held_out: bool
    """Whether `log_loss` and `auc` come from validation, and not from the training rows."""


class ModelSummary(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    name: str
    ref: str
    """The version that the plain name means."""
    latest_version: int
    versions: int
    aliases: dict[str, int]
    updated_at: datetime


def describe(version: Version, model: fitted.Model) -> bytes:
    schema = model.schema
    known: dict[str, Any] = {**vars(model), **vars(schema), **vars(version)}
    own = [f"{name}:{mark}" for name, each in schema.spellings.items() for mark in each.missing_values]
    known |= {
        "terms": model.encoding.names,
        "job": version.job_id,
        "missing_values": schema.missing_values + own,
    }
    return _MODEL_REPLY.dump_json(ModelReply.model_validate(known))


_MODEL_REPLY = TypeAdapter(ModelReply)
