"""A training set on the devices, and the passage between the caller's units and standardised ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logitfit.base.wording import quoted
from logitfit.data import Bools, Floats
from logitfit.engine import runtime
from logitfit.engine.design import Design
from logitfit.engine.objective import Objective
from logitfit.errors import InputError
from logitfit.families import BINOMIAL
from logitfit.fit.encode import encode
from logitfit.fit.feasibility import class_weights, in_batches
from logitfit.inputs.schema import INTERCEPT, NumberFeature, Schema
from logitfit.options import Hyperparameters, Spec
from logitfit.solvers.penalty import Penalty
from logitfit.values.columns import TrainingSet

_STRONGEST_PENALTY = 1e100


@dataclass(frozen=True)
class Setup:
    """Its vectors have an entry for the intercept and then one for each term."""

    training: TrainingSet
    spec: Spec
    options: Hyperparameters
    schema: Schema
    objective: Objective
    spread: Floats
    """Each term's population standard deviation."""
    total_weight: float
    """How many rows the fit's weights stand for."""

    @property
    def design(self) -> Design:
        return self.objective.design

    @cached_property
    def free(self) -> Bools:
        """All terms but the constant ones, which an intercept makes needless."""
        free: Bools = (self.spread > 0) | (self.design.centre != np.append(0, self.schema.term_means))
        free[0] = self.options.fit_intercept
        return free

    @cached_property
    def penalized(self) -> Bools:
        penalized = np.arange(self.design.size) > 0
        if exempt := set(self.options.unpenalized):
            for feature, span in self.schema.spans():
                penalized[1:][span] = feature.name not in exempt
        return penalized

    @cached_property
    def bounds(self) -> Floats:
        """The lower and the upper ones, in the caller's units."""
        bounds = np.array([[-np.inf], [np.inf]]).repeat(self.design.size, axis=1)
        asked = self.options.bounds
        for feature, span in self.schema.spans() if asked else ():
            for index, term in enumerate(feature.terms, span.start + 1):
                # A number's bounds are on its slope, not on its gap term.
                whole = None if isinstance(feature, NumberFeature) else asked.get(feature.name)
                for side, bound in enumerate(asked.get(term) or whole or ()):
                    bounds[side, index] = bounds[side, index] if bound is None else bound
        return bounds

    @property
    def bounded(self) -> Bools:
        bounded: Bools = np.isfinite(self.bounds[0]) | np.isfinite(self.bounds[1])
        return bounded

    def names(self, chosen: Bools) -> list[str]:
        return [
            self.schema.terms[index - 1] if index else INTERCEPT for index in np.flatnonzero(chosen).tolist()
        ]

    def penalty_units(self, spread: Floats | None = None) -> Floats:
        """What the penalty sees of a standardised coefficient of 1."""
        spread = self.spread if spread is None else spread
        units = np.where(spread > 0, spread, 1) if self.options.standardize else 1
        return self.penalized * self.design.factor * units

    @cached_property
    def restraint(self) -> Penalty:
        """The bounds, and no penalty."""
        penalty = Penalty.none(self.free)
        if self.options.bounds:
            lower, upper = self.bounds / self.design.factor
            penalty = replace(penalty, lower=lower, upper=upper)
        return penalty

    def penalty(self, restraint: Penalty, strength: float, spread: Floats | None = None) -> Penalty:
        """`restraint` with the caller's penalty added."""
        units, mix = self.penalty_units(spread), self.options.l1_ratio
        with np.errstate(over="ignore"):
            ridge, lasso = strength * (1 - mix) * units * units, strength * mix * units
        return replace(
            restraint,
            ridge=restraint.ridge + ridge.clip(0, _STRONGEST_PENALTY),
            lasso=lasso.clip(0, _STRONGEST_PENALTY),
        )

    def at_bound(self, theta: Floats) -> Bools:
        at_bound: Bools = (theta <= self.restraint.lower) | (theta >= self.restraint.upper)
        return at_bound

    def in_callers_units(self, theta: Floats) -> tuple[float, Floats]:
        """Alpha and beta."""
        beta = theta * self.design.factor
        if self.options.bounds:
            nearest = np.where(theta <= self.restraint.lower, *self.bounds)
            beta = np.where(self.at_bound(theta), nearest, beta.clip(*self.bounds))
        return float(theta[0] - beta @ self.design.centre), beta[1:] + 0.0

    def standardised(self, alpha: float, beta: Floats) -> Floats:
        return np.append(alpha + beta @ self.design.centre[1:], beta / self.design.factor[1:])

    def rescaled(self, centre: Floats, factor: Floats) -> "Setup":
        setup = replace(self, objective=self.objective.rescaled(centre, factor))
        setup.__dict__["free"] = self.free
        return setup


def set_up(training: TrainingSet, spec: Spec, schema: Schema, checkpoint: Callable[[], None]) -> Setup:
    options, blocks = spec.hyperparameters.in_force(), encode(schema, training.inputs, len(training))
    devices = runtime.choose_devices(spec.device, blocks.cells)
    if in_batches(training, options):
        devices = devices[:1]
    design = Design.build(blocks, devices, checkpoint)
    share = 1 / len(training) if training.weight is None else training.weight / training.total_weight
    objective = Objective(
        design, training.y, np.broadcast_to(share, len(training)), training.offset, BINOMIAL
    )
    means = np.append(0, schema.term_means)
    spread = measure_spread(objective, means)
    if not np.isfinite(spread).all():
        term = schema.terms[int(np.argmin(np.isfinite(spread))) - 1]
        raise InputError(
            f"The values of {quoted(term)} are too extreme to square in floating point: rescale them."
        )
    scale = spread if options.fit_intercept else np.hypot(spread, means)
    objective = objective.rescaled(
        means * options.fit_intercept, 1 / np.where(scale > 0, scale, 1), 1.0 * (scale > 0)
    )

    total = training.sample_size
    if by_label := class_weights(training, options):
        weight = objective.weight * np.where(training.y, by_label[1], by_label[0])
        growth = float(weight.sum())
        objective, total = replace(objective, weight=weight / growth), total * growth
    return Setup(training, spec, options, schema, objective, spread, total)


def measure_spread(objective: Objective, means: Floats, own_means: bool = True) -> Floats:
    """Each term's standard deviation under the objective's weights; 0 if it is constant but for rounding.

    `means` need only be near, as those of all rows are to a fold's, unless they are `own_means`.
    """
    # Measuring in units of the mean keeps the squares of very large or small values within range.
    unit = np.where(np.abs(means) > 1e-300, np.abs(means), 1)
    centred, shift = objective.rescaled(means, 1 / unit), np.zeros(len(means))
    with np.errstate(over="ignore", invalid="ignore"):
        squares = centred.reduce(lambda part: part.column_sums(part.weight, power=2))
        if not own_means or ((squares > 0) & (squares < 1e-16)).any():
            shift = centred.reduce(lambda part: part.column_sums(part.weight)) / squares[0]
        variance = squares / squares[0] - shift**2
        spread: Floats = np.sqrt(np.maximum(variance, 0)) * unit
        # An entry is centred after summing, so there a constant leaves the rounding of its squares.
        noise = np.where(objective.design.blocks.is_dense, 1e-30 + 1e-12 * shift**2, 1e-11)
    spread[(variance <= noise) & ((means != 0) | (variance <= 0))] = 0
    spread[0] = 0
    return spread
