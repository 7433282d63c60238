"""What an estimator hands on, in standardised units."""

from dataclasses import dataclass, field

from logitfit.data import Bools, Floats
from logitfit.fit.basis import Basis
from logitfit.model.records import Estimator, PenaltyPath
from logitfit.solvers.solution import Trace


@dataclass(frozen=True)
class Curvature:
    """What standard errors are made from, in the basis that the fit used."""

    basis: Basis
    theta: Floats
    information: Floats
    """The Hessian of the mean loss, and of the prior if there is one."""
    shrinkage: float = 0.0
    """How many fewer the effective coefficients are than the real ones."""
    precision: Floats | float = 0.0
    """The part of `information` that is from shrunken terms' priors."""


@dataclass(frozen=True, kw_only=True)
class Estimate:
    estimator: Estimator
    theta: Floats
    trace: Trace
    distance: float
    converged: bool = True
    aliased: Bools | None = None
    separated: Bools | None = None
    curvature: Curvature | None = None
    penalty: float = 0.0
    path: PenaltyPath | None = None
    strengths: dict[tuple[str, str], float] = field(default_factory=dict)
    """Of the shrunken terms' priors."""
    shortfall: str | None = None
    """Says what did not converge, in a fit that still gives a model."""
    warnings: list[str] = field(default_factory=list)
