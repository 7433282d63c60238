"""The one loop of the solvers that run to the optimum. Each proposes a step, and a line search takes it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitfit.data import Floats, Vector
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Solution, Status, Trace

_SHORTEST_STEP = 1e-14
_LOSS_NOISE = 1e-13


class Point(NamedTuple):
    """The loss with no penalty at theta, and its derivatives."""

    theta: Floats
    loss: float
    gradient: Floats
    hessian: Floats | None = None


class Start(NamedTuple):
    """A point that has been evaluated already, and the length of the step that led to it."""

    point: Point
    last_step: float


class Proposal(NamedTuple):
    target: Floats
    distance: float
    """From the optimum, as the solver estimates it."""
    least_left: float = 0.0
    """What may be left of the way after this step, however quickly the steps have shrunk."""
    limits: tuple[Floats, Floats] | None = None
    """Each trial point is clipped to these."""
    is_last: bool = False
    """Whether to stop here, unless it has converged."""


class Solver(ABC):
    @abstractmethod
    def propose(self, point: Point, penalty: Penalty) -> Proposal | None:
        """None if the problem has outgrown this solver."""

    def learn(self, move: Floats, change: Floats, is_slow: bool) -> None:
        """From a step that was taken, and the change in the loss's gradient over it."""
        return

    def recover(self) -> bool:
        """After a step that gained nothing: whether it has another to propose."""
        return False


def descend(
    solver: Solver, evaluate: Callable[[Floats], Point], penalty: Penalty, start: Floats | Start, trace: Trace
) -> Solution:
    point, previous = start if isinstance(start, Start) else (evaluate(start), np.inf)
    theta = point.theta
    value = point.loss + penalty.value(theta)
    trace.record([value], np.inf)
    while proposal := solver.propose(point, penalty):
        distance = proposal.distance
        left = max(distance * _share_left(distance, previous), proposal.least_left)
        if left <= trace.tol / 2:
            # The last step is known to be tiny, so it is taken without another pass.
            return Solution(_clipped(proposal.target, proposal), Status.CONVERGED, left, point.gradient)
        if trace.remaining <= 0:
            return Solution(point.theta, Status.OUT_OF_ITERATIONS, distance)
        is_hopeless = proposal.is_last or not np.isfinite(distance)
        found = None if is_hopeless else _line_search(evaluate, penalty, point, value, proposal)
        if found is None:
            if not solver.recover():
                return Solution(point.theta, Status.STALLED, distance)
            previous = np.inf
            continue
        trace.record([value, found[1]], distance)
        solver.learn(
            found[0].theta - point.theta, found[0].gradient - point.gradient, distance > 0.4 * previous
        )
        (point, value), previous = found, distance
    return Solution(theta, Status.TOO_WIDE, np.inf)


def step_size(theta: Floats, direction: Floats) -> float:
    """In standardised units, or relative to a coefficient so large that floats cannot resolve those."""
    return float((abs(direction) / (1 + abs(theta) / 100)).max())


def reach(theta: Vector) -> Vector:
    """Where the loss is nearly flat a Newton step is huge, so it may only multiply the coefficients."""
    return 10 * (1 + abs(theta).max())


def _share_left(distance: float, previous: float) -> float:
    """The way that a step will leave, over its length: put at four times what the last one left.

    Where steps shrink slowly, those to come add up to more than this one.
    """
    return min(max(4 * distance / (previous + 1e-300), 0.1), 3) if previous < 1 else 1


def _clipped(theta: Floats, proposal: Proposal) -> Floats:
    return theta if proposal.limits is None else theta.clip(*proposal.limits)


def _line_search(
    evaluate: Callable[[Floats], Point], penalty: Penalty, point: Point, value: float, proposal: Proposal
) -> tuple[Point, float] | None:
    """A better point on the way to the target, and the objective there."""
    theta, direction = point.theta, proposal.target - point.theta
    smooth_slope = point.gradient + penalty.ridge * theta
    longest = length = min(1.0, float(reach(theta) / (abs(direction).max() + 1e-200)))
    while length > _SHORTEST_STEP * longest:
        # Rounding must not move a term off the kink or bound that the target puts it on.
        trial = evaluate(_clipped(proposal.target if length == 1 else theta + length * direction, proposal))
        new_value, move = trial.loss + penalty.value(trial.theta), trial.theta - theta
        slope = smooth_slope @ move + (
            0 if penalty.is_smooth else penalty.lasso @ (abs(trial.theta) - abs(theta))
        )
        if new_value < value + 1e-4 * min(slope, 0):
            return trial, new_value
        # Near the optimum the gain is lost in the loss's rounding, and only the slopes can tell.
        curvature = float((trial.gradient - point.gradient + penalty.ridge * move) @ move)
        if new_value <= value + _LOSS_NOISE * abs(value) and curvature <= -1.9 * slope:
            return trial, new_value
        length *= min(max(-float(slope) / curvature, 0.1), 0.5) if curvature > 0 else 0.3
    return None
