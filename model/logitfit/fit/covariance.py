"""The covariance of the estimates: from the model, or a sandwich by row or by cluster."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg import lapack

from logitfit.data import Bools, Floats
from logitfit.engine.matrix import sums_by_group
from logitfit.engine.source import Part
from logitfit.fit.estimators.estimate import Curvature, Estimate
from logitfit.fit.setup import Setup
from logitfit.model.records import Covariance
from logitfit.solvers.lbfgs import inverse_of

Kind = Literal["model", "robust", "cluster"]


@dataclass(frozen=True)
class Uncertainty:
    """In standardised units, with zeros for the terms that were not estimated."""

    kind: Kind
    estimated: Bools
    matrix: Floats
    inverse_information: Floats
    in_basis: Floats
    transform: Floats | None

    def variance(self, combination: Floats) -> float:
        """Worked out in the fit's basis, since the huge entries of nearly collinear terms would cancel."""
        own = combination if self.transform is None else combination @ self.transform
        return max(float(own @ self.in_basis @ own), 0.0)


def uncertainty(setup: Setup, estimate: Estimate) -> Uncertainty | None:
    curvature = estimate.curvature
    if curvature is None or setup.options.covariance == "none":
        return None
    estimated = curvature.basis.free & ~setup.at_bound(estimate.theta)
    block = np.ix_(estimated, estimated)
    factor, failed = lapack.dpotrf(curvature.information[block])
    if failed or not estimated.any():
        return None
    bread = np.zeros_like(curvature.information)
    bread[block] = inverse_of(factor)
    kind = kind_of(setup)
    if kind == "model":
        matrix = in_basis = bread / setup.evidence
    else:
        # Without the priors' part, a band would leave out the bias that shrinking brings.
        matrix = in_basis = bread @ (_meat(setup, curvature) + curvature.precision / setup.evidence) @ bread
    if (transform := curvature.basis.transform) is not None:
        matrix, bread = transform @ matrix @ transform.T, transform @ bread @ transform.T
    return Uncertainty(kind, estimated, matrix, bread, in_basis, transform)


def kind_of(setup: Setup) -> Kind:
    if setup.options.covariance == "cluster":
        return "cluster"
    unmodelled = not (setup.objective.family.is_logistic and weights_are_counts(setup))
    return "robust" if unmodelled or setup.options.covariance == "robust" else "model"


def weights_are_counts(setup: Setup) -> bool:
    """Whether the weighted likelihood is a true likelihood."""
    return setup.training.weight_type == "frequency" and not setup.options.class_weight


def _meat(setup: Setup, curvature: Curvature) -> Floats:
    training, objective = setup.training, curvature.basis.objective

    def scores(part: Part) -> Floats:
        found: Floats = part.weight * objective.family.slope(part.margins(curvature.theta), part.y)
        return found

    if training.cluster is not None:
        clusters = np.count_nonzero(np.bincount(training.cluster))
        by_cluster = sums_by_group(objective.design, objective.by_row(scores), training.cluster)
        return np.asarray(sum(sums.T @ sums for sums in by_cluster) * clusters / (clusters - 1))
    # A row with frequency w is w rows, each with a w-th of its score.
    repeats = training.weight if training.weight_type == "frequency" else None
    return objective.gram(lambda part: scores(part) ** 2 / (1 if repeats is None else repeats[part.rows]))


def in_callers_units(setup: Setup, found: Uncertainty) -> Covariance | None:
    """None if the units are so extreme that a variance is out of floating point's range."""
    centre, factor, matrix = setup.design.centre, setup.design.factor, found.matrix
    at_zero, at_means = -centre * factor, (np.append(0, setup.encoding.means) - centre) * factor
    at_zero[0] = at_means[0] = 1
    errors = np.sqrt(np.append(found.variance(at_zero), matrix.diagonal()[1:]).clip(min=0)) * factor
    with np.errstate(over="ignore", invalid="ignore"):
        centred = matrix * factor * factor[:, None]
        centred[:, 0] = matrix @ at_means * factor
        centred[0, 0] = found.variance(at_means)
    if not np.isfinite(centred).all():
        return None
    return Covariance(
        type=found.kind,
        std_errors=[
            error if known else None for error, known in zip(errors.tolist(), found.estimated, strict=True)
        ],
        centred=centred[np.tri(len(centred), dtype=bool)].tolist(),
    )
