"""Newton's method. Each step solves a quadratic model exactly, which gives the lasso its exact zeros."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.data import Bools, Floats, Ints
from logitfit.solvers.descent import Point, Proposal, Solver, step_size
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.quadratic import minimize_quadratic

_TERMS_ALWAYS_KEPT = 256


class ExactNewton(Solver):
    """For points that come with their Hessians."""

    def propose(self, point: Point, penalty: Penalty) -> Proposal:
        assert point.hessian is not None
        target = minimize_quadratic(point.hessian, point.gradient, point.theta, penalty)
        return Proposal(target, step_size(point.theta, target - point.theta))


@dataclass
class Newton(Solver):
    """Keeps the Hessian of the terms that move, under BFGS updates, while the steps shrink quickly."""

    hessian_of: Callable[[Floats, Ints, bool], Floats]
    """Given theta, the terms, and whether a rough one has already proved too slow."""
    patience: int = 2
    """How many slow steps it takes to renew the Hessian. At 0, every step does."""
    most_terms: float = np.inf
    """It gives up if more must move than this, or than a Hessian can hold."""
    terms: Ints | None = None
    hessian: Floats | None = None
    slow_steps: int = 0
    renewals: int = 0

    def propose(self, point: Point, penalty: Penalty) -> Proposal | None:
        theta, gradient = point.theta, point.gradient
        interior = penalty.interior(theta)
        wanted, moving = interior | (penalty.slope(theta, gradient) != 0), np.count_nonzero(interior)
        if moving > self.most_terms or (
            len(theta) > MAX_HESSIAN_TERMS + 1 and moving >= MAX_HESSIAN_TERMS and not self._covers(wanted)
        ):
            return None
        if (
            self.terms is None
            or self.hessian is None
            or not self._covers(wanted)
            or self.slow_steps >= self.patience
        ):
            self.terms = _working_set(penalty, theta, gradient)
            self.hessian = self.hessian_of(theta, self.terms, self.renewals >= 3)
            self.renewals, self.slow_steps = self.renewals + (self.slow_steps > 0), 0
        target, terms = theta.copy(), self.terms
        target[terms] = minimize_quadratic(self.hessian, gradient[terms], theta[terms], penalty.take(terms))
        return Proposal(target, step_size(theta, target - theta), 0 if self._covers(wanted) else np.inf)

    def learn(self, move: Floats, change: Floats, is_slow: bool) -> None:
        self.slow_steps += is_slow
        if self.hessian is None or self.slow_steps >= self.patience:
            return
        move, change = move[self.terms], change[self.terms]
        predicted = self.hessian @ move
        curvature, predicted_curvature = move @ change, move @ predicted
        # Along a direction that the loss ignores, both are rounding noise.
        if min(curvature, predicted_curvature) > 1e-6 * (self.hessian.diagonal() @ move**2):
            self.hessian += np.outer(change, change / curvature) - np.outer(
                predicted, predicted / predicted_curvature
            )

    def _covers(self, wanted: Bools) -> bool:
        return self.terms is not None and np.count_nonzero(wanted[self.terms]) == np.count_nonzero(wanted)


def _working_set(penalty: Penalty, theta: Floats, gradient: Floats) -> Ints:
    """The terms that are moving, and as many again of those nearest to it."""
    interior = penalty.interior(theta)
    count = min(max(_TERMS_ALWAYS_KEPT, 2 * int(interior.sum())), MAX_HESSIAN_TERMS + 1)
    if count >= len(theta):
        return np.arange(len(theta))
    slope = np.abs(penalty.slope(theta, gradient))
    urgency = np.where(slope > 0, slope, np.minimum(np.abs(gradient) - penalty.lasso, 0))
    urgency[~penalty.free] = -np.inf
    urgency[interior] = np.finfo(float).max
    urgency[0] = np.inf
    return np.sort(np.argpartition(-urgency, count)[:count])
