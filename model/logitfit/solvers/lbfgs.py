"""Limited-memory BFGS from a preconditioner, moving only the terms that the lasso and bounds let move."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.linalg.blas import daxpy, dtrsv

from logitfit.data import Bools, Floats
from logitfit.solvers.descent import Point, Proposal, Solver, step_size
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.quadratic import damped

PAIRS = 10
# A step this many times `tol` is not the last, so the way left needs no close estimate.
_FAR = 10


class Preconditioner(NamedTuple):
    values: Floats
    """A Hessian's upper Cholesky factor, or just the inverse of its diagonal."""
    steps: int
    """After this many, the next one is due."""
    is_last_resort: bool
    """Whether no other would do better, if this one leads nowhere."""

    def solve(self, vector: Floats) -> Floats:
        values = self.values
        return values * vector if values.ndim == 1 else dtrsv(values, dtrsv(values, vector, trans=1))


class _Pair(NamedTuple):
    move: Floats
    change: Floats
    """Of the objective's gradient, over the move."""
    curvature: float


@dataclass
class Lbfgs(Solver):
    preconditioner_at: Callable[[Floats, int], Preconditioner]
    """Given theta, and how many preconditioners came before."""
    ridge: Floats
    tol: float
    preconditioner: Preconditioner | None = None
    renewals: int = -1
    steps: int = 0
    pairs: deque[_Pair] = field(default_factory=lambda: deque(maxlen=PAIRS))

    def propose(self, point: Point, penalty: Penalty) -> Proposal:
        theta = point.theta
        if self.preconditioner is None or self.steps >= self.preconditioner.steps:
            self.renewals, self.steps = self.renewals + 1, 0
            self.preconditioner = self.preconditioner_at(theta, self.renewals)
            self.pairs.clear()
        preconditioner, limits = self.preconditioner, None
        slope, interior = penalty.slope(theta, point.gradient), penalty.interior(theta)
        direction = self._inverse_hessian_times(-slope, preconditioner, interior | (slope != 0))
        if not penalty.is_smooth:
            direction, limits = direction * (interior | (direction * slope < 0)), penalty.face(theta, slope)
        distance = step_size(theta, direction)
        if preconditioner.values.ndim == 2:
            # The more steps a fit has needed, the less its preconditioner can be trusted.
            distance *= min(max((self.steps + 10 * self.renewals - 1) / 4, 1), 8)
            return Proposal(theta + direction, distance, 0 if self.steps else distance, limits)
        if distance > _FAR * self.tol:
            return Proposal(theta + direction, 10 * distance, np.inf, limits)
        # A diagonal preconditioner makes steps far shorter than the way left, so the pace so far counts too.
        distance = max(10 * distance, self._way_left(theta))
        farthest = step_size(theta, penalty.farthest_optimum(slope, preconditioner.values))
        return Proposal(theta + direction, distance, max(3 * farthest, 0 if self.steps else distance), limits)

    def learn(self, move: Floats, change: Floats, is_slow: bool) -> None:
        change = change + self.ridge * move
        self.pairs.append(_Pair(move, change, float(move @ change)))
        self.steps += 1

    def recover(self) -> bool:
        failed, self.preconditioner = self.preconditioner, None
        return failed is not None and not failed.is_last_resort

    def _way_left(self, theta: Floats) -> float:
        """Three times the sum of all moves to come, if they go on shrinking as the last ones have."""
        moves, half = [pair.move for pair in self.pairs], PAIRS // 2
        recent, earlier = (
            step_size(theta, sum(some, np.zeros(len(theta)))) for some in (moves[-half:], moves[:-half])
        )
        return 3 * recent * (recent / (earlier - recent) if earlier > 1.1 * recent else 10)

    def _inverse_hessian_times(self, vector: Floats, preconditioner: Preconditioner, moving: Bools) -> Floats:
        """The two-loop recursion, over the terms that are moving. It overwrites `vector`."""
        pairs, mask = list(self.pairs), 1.0 * moving
        if not moving.all():
            masked = ((move * mask, change * mask) for move, change, _ in pairs)
            pairs = [_Pair(move, change, float(move @ change)) for move, change in masked]

        def precondition(vector: Floats) -> Floats:
            return mask * preconditioner.solve(vector)

        pairs, weights = [pair for pair in pairs if pair.curvature > 1e-200], []
        for move, change, curvature in reversed(pairs):
            weights.append(float(move @ vector) / curvature)
            vector = daxpy(change, vector, a=-weights[-1])
        vector = precondition(vector)
        if pairs:
            vector *= pairs[-1].curvature / (pairs[-1].change @ precondition(pairs[-1].change))
        for move, change, curvature in pairs:
            vector = daxpy(move, vector, a=weights.pop() - float(change @ vector) / curvature)
        return vector


def factorised(hessian: Floats, penalty: Penalty) -> tuple[Floats, float]:
    """Cholesky's upper factor, and the least share of its curvature that a term has to itself."""
    system, fixed = damped(hessian, penalty), np.flatnonzero(~penalty.free)
    system[fixed], system[:, fixed], system[fixed, fixed] = 0, 0, 1
    diagonal = system.diagonal().copy()
    factor, failed = lapack.dpotrf(system.T, clean=False, overwrite_a=True)
    if failed:
        return np.diag(np.sqrt(diagonal)).T, 0.0
    return factor, float((factor.diagonal() ** 2 / diagonal).min())


def inverse_of(factor: Floats) -> Floats:
    """Of the matrix whose upper Cholesky factor this is."""
    upper = lapack.dpotri(factor)[0]
    return np.where(np.tri(len(upper), dtype=bool), upper.T, upper)
