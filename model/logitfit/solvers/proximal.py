"""Proximal Newton: each step solves a quadratic model exactly, which gives the lasso its exact zeros.

The set of moving terms changes size at every step, so this loop runs on the host, over compiled passes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.data import Floats, Ints
from logitfit.solvers.descent import left_after_step, line_search, step_size
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.quadratic import minimize_quadratic
from logitfit.solvers.solution import Solution, Status, Trace

_TERMS_ALWAYS_KEPT = 256


@dataclass
class ProximalNewton:
    """Keeps its Hessian from one call to the next, mended by BFGS, while the steps shrink quickly."""

    evaluate: Callable[[Floats], tuple[float, Floats]]
    hessian_of: Callable[[Floats, Ints, bool], Floats]
    """Given theta, the terms, and whether a rough one has already proved too slow."""
    patience: int = 2
    """How many slow steps it takes to renew the Hessian. At 0, every step does."""
    terms: Ints | None = None
    hessian: Floats | None = None
    ending: tuple[Floats, Floats] | None = None
    """The last optimum, and the gradient one tiny step before it."""

    def minimize(
        self, penalty: Penalty, theta: Floats, trace: Trace, most: float = np.inf
    ) -> Solution | None:
        """None if more terms must move than `most`, or than a Hessian can hold."""
        loss, gradient = self.evaluate(theta)
        loss += penalty.value(theta)
        trace.record([loss], np.inf)
        previous, slow_steps, renewals = np.inf, 0, 0
        while True:
            slope, interior = penalty.slope(theta, gradient), penalty.interior(theta)
            if interior.sum() > most:
                return None
            wanted = interior | (slope != 0)
            covered = self.terms is not None and wanted[self.terms].sum() == wanted.sum()
            if self.terms is None or self.hessian is None or not covered or slow_steps >= self.patience:
                if interior.sum() >= MAX_HESSIAN_TERMS and not covered:
                    return None
                self.terms = _working_set(penalty, theta, gradient)
                self.hessian = self.hessian_of(theta, self.terms, renewals >= 3)
                renewals, slow_steps = renewals + (slow_steps > 0), 0
                covered = wanted[self.terms].sum() == wanted.sum()
            target, terms = theta.copy(), self.terms
            target[terms] = minimize_quadratic(
                self.hessian, gradient[terms], theta[terms], penalty.take(terms)
            )
            distance = step_size(theta, target - theta)
            left = float(distance * left_after_step(distance, previous))
            if covered and left <= trace.tol / 2:
                self.ending = target, gradient
                return Solution(target, Status.CONVERGED, left)
            if trace.remaining <= 0:
                return Solution(theta, Status.OUT_OF_ITERATIONS, distance)
            found = line_search(self.evaluate, penalty, theta, loss, gradient, target)
            if found is None:
                return Solution(theta, Status.STALLED, distance)
            trace.record([loss, found[1]], distance)
            self._mend((found[0] - theta)[terms], (found[2] - gradient)[terms])
            (theta, loss, gradient), slow_steps = found, slow_steps + (distance > 0.4 * previous)
            previous = distance

    def _mend(self, move: Floats, change: Floats) -> None:
        assert self.hessian is not None
        predicted = self.hessian @ move
        bend, predicted_bend = move @ change, move @ predicted
        # Along a direction that the loss ignores, both are rounding noise.
        if min(bend, predicted_bend) > 1e-6 * (self.hessian.diagonal() @ move**2):
            self.hessian += np.outer(change, change / bend) - np.outer(predicted, predicted / predicted_bend)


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
