from dataclasses import dataclass

from pydantic import ConfigDict, Field

from logitd.payloads.schemas import LabelledRowFields
from logitfit.metrics.evaluate import Evaluation, EvaluationOptions
from logitfit.options import Unknown


class EvaluateRequest(LabelledRowFields):
    """Rows as one of `X`, `data` or `dataset`, with or without labels."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    target: str | None = None
    """The column of labels. Default: the one that training used, if it is there."""
    weight: str | None = None
    """The column of weights. Default: the one that training used, if it is there."""
    unknown: Unknown = "average"
    """What an unseen level or an unexpected gap gets: the training average, no score, or a 422."""
    threshold: float | None = Field(None, ge=0, le=1)
    """Judge labels by this instead of the model's threshold."""

    def options(self) -> EvaluationOptions:
        return EvaluationOptions(
            target=self.target, weight=self.weight, unknown=self.unknown, threshold=self.threshold
        )


@dataclass(frozen=True, kw_only=True)
class EvaluationReply(Evaluation):
    model: str
    """The version that scored the rows."""
    threshold: float
