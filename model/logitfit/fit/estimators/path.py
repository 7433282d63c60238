"""Chooses the penalty by held-out log loss, along a warm-started path.

A fold is the same design with other weights, so nothing is copied. Its own standard deviations enter
through the penalty. The folds walk the path together, and stop once the curve has clearly turned up.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from logitfit.base.progress import Reporter
from logitfit.data import Floats, Ints
from logitfit.engine.objective import Objective
from logitfit.errors import FitError
from logitfit.fit.folds import Splits
from logitfit.fit.setup import Setup, measure_spread
from logitfit.fit.start import held, null_start
from logitfit.model.records import PenaltyPath
from logitfit.solvers.minimizer import Minimizer
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Trace
from logitfit.values.columns import Subset

_LASSO_POINTS, _RIDGE_POINTS = 50, 30
# A coefficient this far out changes a held-out loss by far less than the folds differ.
_FOLD_TOL = 1e-3
_START_ITERATIONS = 300
_POINTS_PAST_THE_BEST = 4
_CLEAR_RISE = 1.01


@dataclass
class _Fold:
    minimizer: Minimizer
    held_out: Objective
    weight: float
    """Of the held-out rows."""
    restraint: Penalty
    spread: Floats
    theta: Floats
    previous: Floats

    def advance(self, setup: Setup, strength: float, report: Reporter) -> float:
        """The held-out loss under the next penalty. Raises FitError if that fit does not converge."""
        penalty = setup.penalty(self.restraint, strength, self.spread)
        # The path is smooth between kinks, so carrying on as before is a better start than standing still.
        guess = 2 * self.theta - self.previous
        guess[(guess * self.theta <= 0) & (penalty.lasso > 0)] = 0
        trace = Trace(_FOLD_TOL, setup.options.max_iter or 1, report)
        solution = self.minimizer.minimize(penalty, guess, trace, warm=True)
        trace.require_convergence(solution)
        self.previous, self.theta = self.theta, solution.theta
        return self.held_out.evaluate(self.theta)[0]


def choose_penalty(
    setup: Setup,
    whole: Minimizer,
    restraint: Penalty,
    splits: Splits,
    restraint_of: Callable[[Ints], Penalty],
    report: Reporter,
) -> tuple[PenaltyPath, Floats, float | None]:
    """Also gives coefficients near the chosen optimum, and any penalty at which a fold failed to converge."""
    exempt = replace(restraint, free=restraint.free & ~setup.penalized)
    start = held(null_start(setup), restraint)
    if setup.options.unpenalized or setup.objective.offset is not None:
        start = whole.minimize(exempt, start, Trace(_FOLD_TOL, _START_ITERATIONS, report.part(0, 0))).theta
    strengths = _strengths(setup, restraint.slope(start, whole.objective.evaluate(start)[1]))
    folds = [_fold(setup, whole, split, restraint_of(split[0].rows), start) for split in splits]
    losses: list[float] = []
    errors, nonzero, best, unconverged = [], [], start, None
    for index, strength in enumerate(strengths):
        here = report.part(index / len(strengths), index / len(strengths))
        try:
            by_fold = [fold.advance(setup, strength, here) for fold in folds]
        except FitError as error:
            if not losses:
                raise FitError(f"In choosing the penalty: {error}") from error
            unconverged = strength
            break
        losses.append(float(np.average(by_fold, weights=[fold.weight for fold in folds])))
        errors.append(float(np.std(by_fold, ddof=1) / np.sqrt(len(folds))))
        nonzero.append(round(np.mean([np.count_nonzero(fold.theta[1:]) for fold in folds])))
        lowest = int(np.argmin(losses))
        if lowest == index:
            best = np.median([fold.theta for fold in folds], axis=0)
        if index - lowest >= _POINTS_PAST_THE_BEST and losses[-1] > _CLEAR_RISE * losses[lowest]:
            break
    walked = strengths[: len(losses)]
    path = PenaltyPath(
        penalties=walked, log_loss=losses, std_error=errors, nonzero=nonzero, chosen=walked[lowest]
    )
    return path, best, unconverged


def _fold(
    setup: Setup, whole: Minimizer, split: tuple[Subset, Subset], restraint: Penalty, start: Floats
) -> _Fold:
    weight = setup.training.weight
    fitted, held_out = (
        (part.rows, 1.0 if part.weight is None or weight is None else part.weight / weight[part.rows])
        for part in split
    )
    plain = objective = whole.objective.only(*fitted)
    if setup.options.class_weight or objective.design is not setup.design:
        plain = replace(
            setup.objective, weight=np.ones(setup.design.rows) if weight is None else weight
        ).only(*fitted)
    spread = measure_spread(plain, np.append(0, setup.encoding.means), own_means=False)
    restraint = replace(restraint, free=restraint.free & ((spread > 0) | (setup.spread == 0)))
    minimizer, start = Minimizer(objective, whole.solver, whole), held(start, restraint)
    held_out_weight = float(np.sum(setup.objective.weight[held_out[0]] * held_out[1]))
    return _Fold(minimizer, whole.objective.only(*held_out), held_out_weight, restraint, spread, start, start)


def _strengths(setup: Setup, slope: Floats) -> list[float]:
    """From where every penalised coefficient is at or near 0, down to where the penalty hardly matters."""
    mix, active = setup.options.l1_ratio, setup.penalized & setup.free
    if not active.any():
        return [1.0]
    units, slope = setup.penalty_units()[active].clip(1e-40, 1e40), np.abs(slope[active]).clip(min=1e-12)
    # Many correlated terms can outweigh a ridge that would hold any one of them.
    top, bottom = (
        max(100 / units.min() ** 2, (units**-2.0).sum()),
        0.01 / setup.training.observations() / units.max() ** 2,
    )
    if mix:
        top = (slope / units).max() / max(mix, 1e-3)
        lasso_bottom = 1e-4 * slope.max() / units.max() / mix
        bottom = min(lasso_bottom, bottom / (1 - mix) * 100) if mix < 1 else lasso_bottom
    strengths: list[float] = np.geomspace(top, bottom, _LASSO_POINTS if mix else _RIDGE_POINTS).tolist()
    return strengths
