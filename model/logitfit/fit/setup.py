"""A training set on the devices, and the passage between the caller's units and standardised ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logitfit.base.memory import reserve
from logitfit.base.progress import Reporter
from logitfit.base.sizes import with_the_rest
from logitfit.base.wording import quoted
from logitfit.data import Bools, Floats
from logitfit.engine import runtime
from logitfit.engine.design import Design
from logitfit.engine.objective import Objective
from logitfit.errors import InputError
from logitfit.families import FAMILIES, FamilyName
from logitfit.fit.feasibility import class_weights, in_batches
from logitfit.inputs.selection import recode
from logitfit.inputs.weights import effective_size
from logitfit.options import Hyperparameters, Spec
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Trace
from logitfit.terms.bases.smooth import Bins
from logitfit.terms.blocks import Blocks
from logitfit.terms.encoding import INTERCEPT, Encoding
from logitfit.terms.product import ProductTerm
from logitfit.values.columns import TrainingSet

_STRONGEST_PENALTY = 1e100
# A sparse column this full may have a mean that dwarfs its spread; only dense columns are centred exactly.
_NEARLY_FULL = 0.9


@dataclass(frozen=True)
class Setup:
    """Its vectors have an entry for the intercept and then one for each term."""

    training: TrainingSet
    spec: Spec
    options: Hyperparameters
    encoding: Encoding
    objective: Objective
    spread: Floats
    """Each term's population standard deviation."""
    total_weight: float
    """How many rows the fit's weights stand for."""

    @property
    def design(self) -> Design:
        return self.objective.design

    @cached_property
    def evidence(self) -> float:
        """How many rows they are worth, which is what shrunken terms' priors are weighed against."""
        if not self.encoding.shrunken:
            return self.total_weight
        return min(
            effective_size(self.training, class_weights(self.training, self.options)), self.total_weight
        )

    @cached_property
    def free(self) -> Bools:
        """All terms but the constant ones, which an intercept makes needless."""
        free: Bools = (self.spread > 0) | (self.design.centre != np.append(0, self.encoding.means))
        free[0] = self.options.fit_intercept
        return free

    @cached_property
    def penalized(self) -> Bools:
        penalized = np.arange(self.design.size) > 0
        if exempt := set(self.options.unpenalized):
            penalized[1:] = ~self.encoding.made_from(exempt)
        return penalized

    @cached_property
    def bounds(self) -> Floats:
        """The lower and the upper ones, in the caller's units."""
        bounds = np.array([[-np.inf], [np.inf]]).repeat(self.design.size, axis=1)
        if not (asked := self.options.bounds):
            return bounds
        # A category's bounds hold for each level. A number's are on its slope, which has its name.
        wanted = [asked.get(name) for name in self.encoding.names]
        for feature, span in self.encoding.categories():
            wanted[span] = [own or asked.get(feature.name) for own in wanted[span]]
        for index, ends in enumerate(wanted, 1):
            for side, bound in enumerate(ends or ()):
                bounds[side, index] = bounds[side, index] if bound is None else bound
        return bounds

    @property
    def bounded(self) -> Bools:
        bounded: Bools = np.isfinite(self.bounds[0]) | np.isfinite(self.bounds[1])
        return bounded

    def trace(self, report: Reporter) -> Trace:
        return Trace(self.options.tol or 0, self.options.max_iter or 1, report)

    def names(self, chosen: Bools) -> list[str]:
        return [
            self.encoding.names[index - 1] if index else INTERCEPT
            for index in np.flatnonzero(chosen).tolist()
        ]

    def penalty_units(self, spread: Floats | None = None) -> Floats:
        """What the penalty sees of a standardised coefficient of 1."""
        spread = self.spread if spread is None else spread
        units = np.where(spread > 0, spread, 1) if self.options.standardize else np.ones(len(spread))
        # Standardised, a rare word would weigh as much as a common one.
        for placed in self.encoding.texts:
            units[1:][placed.span] = 1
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

    def rescaled(self, centre: Floats, factor: Floats) -> Setup:
        setup = replace(self, objective=self.objective.rescaled(centre, factor))
        setup.__dict__["free"] = self.free
        return setup


def family_of(options: Hyperparameters) -> FamilyName:
    return "linear" if options.estimator == "ols" else "binomial"


def set_up(training: TrainingSet, spec: Spec, encoding: Encoding, checkpoint: Callable[[], None]) -> Setup:
    options = _with_monotone_bounds(spec, encoding).in_force()
    blocks = encoding.encode(recode(encoding.schema, training.inputs), len(training))
    devices = runtime.choose_devices(spec.device, blocks.cells)
    if in_batches(training, options):
        # Each batch is too small for a card, and must wait for the last.
        devices = runtime.choose_devices("cpu", 0)
    design = Design.build(_with_full_columns_dense(blocks), devices, checkpoint)
    share = 1 / len(training) if training.weight is None else training.weight / training.total_weight
    objective = Objective(
        design,
        training.y,
        np.broadcast_to(share, len(training)),
        training.offset,
        FAMILIES[family_of(options)],
    )
    means = np.append(0, encoding.means)
    spread = measure_spread(objective, means)
    if not np.isfinite(spread).all():
        term = encoding.names[int(np.argmin(np.isfinite(spread))) - 1]
        raise InputError(
            f"The values of {quoted(term)} are too extreme to square in floating point: rescale them."
        )
    scale = spread if options.fit_intercept else np.hypot(spread, means)
    objective = objective.rescaled(
        means * options.fit_intercept, 1 / np.where(scale > 0, scale, 1), (scale > 0).astype(float)
    )

    total = training.sample_size
    if by_label := class_weights(training, options):
        weight = objective.weight * np.where(training.y, by_label[1], by_label[0])
        growth = float(weight.sum())
        objective, total = replace(objective, weight=weight / growth), total * growth
    return Setup(training, spec, options, encoding, objective, spread, total)


def _with_monotone_bounds(spec: Spec, encoding: Encoding) -> Hyperparameters:
    """No column of a monotone input ever falls, so the signs of their coefficients decide."""
    bounds = dict(spec.hyperparameters.bounds)
    for term, _, features, span in encoding.placed if spec.monotone or encoding.products else ():
        basis = term.bases[0] if isinstance(term, ProductTerm) else None
        if direction := basis.direction if isinstance(basis, Bins) else spec.monotone.get(features[0].name):
            for name in encoding.names[span][: term.unmarked_width(features)]:
                low, high = bounds.get(name, (None, None))
                bounds[name] = (
                    (max(low or 0, 0.0), high) if direction == "increasing" else (low, min(high or 0, 0.0))
                )
    return replace(spec.hyperparameters, bounds=bounds)


def _with_full_columns_dense(blocks: Blocks) -> Blocks:
    for first, matrix in blocks.sparse:
        # A nearly full column shows in any sample of the rows.
        sample = matrix[:: max(1, blocks.rows // 1000)]
        if len(full := np.flatnonzero(np.bincount(sample.indices) > _NEARLY_FULL * sample.shape[0])):
            # Such a column is cut out, made dense, put in order and tiled, and its entries stay too.
            size = with_the_rest(24 * blocks.rows * len(full), blocks.rows) + 12 * matrix.nnz
            reserve(size, "Fitting a sparse matrix with nearly full columns")
            blocks = blocks.overriding(
                dict(zip((first + full).tolist(), matrix[:, full].toarray().T, strict=True))
            )
    return blocks


def measure_spread(objective: Objective, means: Floats, own_means: bool = True) -> Floats:
    """Each term's standard deviation under the objective's weights; 0 if it is constant but for rounding.

    `means` need only be near, as those of all rows are to a fold's, unless they are `own_means`.
    """
    # Measuring in units of the mean keeps the squares of very large or small values within range.
    unit = np.where(np.abs(means) > 1e-300, np.abs(means), 1)
    centred, shift = objective.rescaled(means, 1 / unit), np.zeros(len(means))
    with np.errstate(over="ignore", invalid="ignore"):
        squares = centred.reduce(lambda part: part.column_sums(part.weight, squared=True))
        if not own_means or ((squares > 0) & (squares < 1e-16)).any():
            shift = centred.reduce(lambda part: part.column_sums(part.weight)) / squares[0]
        variance = squares / squares[0] - shift**2
        spread: Floats = np.sqrt(np.maximum(variance, 0)) * unit
        # An entry is centred after summing, so there a constant leaves the rounding of its squares.
        noise = np.where(objective.design.blocks.is_dense, 1e-30 + 1e-12 * shift**2, 1e-11)
    spread[(variance <= noise) & ((means != 0) | (variance <= 0))] = 0
    spread[0] = 0
    return spread
