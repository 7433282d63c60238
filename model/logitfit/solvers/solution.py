"""Where a solver stopped and why, and the trace that it leaves on the way."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum

from logitfit.base.progress import Reporter
from logitfit.data import Floats
from logitfit.errors import FitError
from logitfit.model.records import Step

_MOST_STEPS = 200


class Status(Enum):
    CONVERGED = 1
    OUT_OF_ITERATIONS = 2
    STALLED = 3
    TOO_WIDE = 4
    """More terms must move than this solver can take."""


@dataclass(frozen=True)
class Solution:
    theta: Floats
    status: Status
    distance: float
    """From the optimum, as the solver estimates it."""
    gradient: Floats | None = None
    """The loss's, one tiny step before an optimum."""

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED


@dataclass
class Trace:
    """One fit's iteration count, history and limits, shared by every solver that it runs."""

    tol: float
    max_iter: int
    report: Reporter = field(default_factory=Reporter)
    iterations: int = 0
    _steps: list[tuple[int, float]] = field(default_factory=list)
    _last: tuple[int, float] | None = None
    _stride: int = 1
    _fraction: float = 0.0

    @property
    def remaining(self) -> int:
        return self.max_iter - self.iterations

    def aside(self, tol: float, max_iter: int) -> Trace:
        """For a helping fit, whose iterations are not the model's."""
        return Trace(tol, max_iter, self.report.part(self._fraction, self._fraction))

    def restarted(self) -> Trace:
        return Trace(self.tol, self.max_iter, self.report)

    @contextmanager
    def at_most(self, iterations: int) -> Iterator[None]:
        """Allow only this many more, for now."""
        asked, self.max_iter = self.max_iter, min(self.max_iter, self.iterations + iterations)
        yield
        self.max_iter = asked

    def record(self, losses: list[float], distance: float) -> None:
        """Add the losses at successive iterates, of which the first is the current one."""
        for iteration, loss in enumerate(losses, self.iterations):
            if iteration % self._stride == 0 and (not self._steps or self._steps[-1][0] < iteration):
                self._steps.append((iteration, loss))
        if len(self._steps) > _MOST_STEPS:
            self._stride *= 2
            self._steps = [step for step in self._steps if step[0] % self._stride == 0]
        if losses:
            self.iterations += len(losses) - 1
            self._last = (self.iterations, losses[-1])
        # Convergence is geometric, so the digits gained measure progress better than the count does.
        digits = math.log(max(distance, self.tol)) / math.log(self.tol) if distance < 1 > self.tol else 0.0
        self._fraction = max(self._fraction, digits, self.iterations / self.max_iter)
        loss = self._last[1] if self._last and math.isfinite(self._last[1]) else None  # type: ignore[assignment]
        self.report(self._fraction, self.iterations, loss)

    @property
    def history(self) -> list[Step]:
        steps = dict([*self._steps, *([self._last] if self._last else [])])
        return [Step(iteration=at, loss=loss) for at, loss in steps.items() if math.isfinite(loss)]

    def require_convergence(self, solution: Solution) -> None:
        gap = f"it is about {solution.distance:.2g} from the optimum, and tol is {self.tol:g}"
        if solution.status == Status.STALLED:
            raise FitError(
                f"The fit can make no more progress in floating point: {gap}. Raise tol or the penalty."
            )
        if not solution.converged:
            raise FitError(
                f"The fit did not converge within max_iter = {self.max_iter}: {gap}. "
                'Raise max_iter or the penalty, or use solver "auto".'
            )
