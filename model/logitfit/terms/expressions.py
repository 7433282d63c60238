"""What a fitted term adds to a row's margin. Scoring, SQL and ONNX are all made from these."""

from dataclasses import dataclass

from logitfit.data import Floats
from logitfit.terms.piecewise import Piecewise


@dataclass(frozen=True, kw_only=True)
class Slope:
    """A value adds `slope * value`, and a gap adds `gap`, if training had any."""

    slope: float
    gap: float | None = None
    average: float = 0.0
    """Over the training rows."""


@dataclass(frozen=True, kw_only=True)
class Lookup:
    """A level adds its entry in `levels`, and a gap adds `gap`, if training had any."""

    levels: Floats
    gap: float | None
    average: float


@dataclass(frozen=True, kw_only=True)
class Slopes:
    """A `Slope` with no gap for each of many inputs."""

    slopes: Floats
    averages: Floats


type Expression = Slope | Lookup | Slopes | Piecewise
