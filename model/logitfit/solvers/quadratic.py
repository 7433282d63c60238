"""Minimises a quadratic model of the loss plus the penalty, exactly, by an active-set method."""

import numpy as np
from scipy.linalg import lapack

from logitfit.data import Floats
from logitfit.solvers.penalty import Penalty

_HALVINGS = 0.5 ** np.arange(12)
# A term with less of its damped curvature than this to itself repeats the others.
_NEARLY_FLAT = 1e-8
_SLOPE_ROUNDING = 1e-14


def damped(hessian: Floats, penalty: Penalty) -> Floats:
    system = hessian.copy()
    system.flat[:: len(system) + 1] += penalty.stiffness(hessian.diagonal())
    return system


def minimize_quadratic(hessian: Floats, gradient: Floats, start: Floats, penalty: Penalty) -> Floats:
    """The model has this Hessian, and this gradient at `start`."""
    if penalty.is_smooth:
        step, free = np.zeros(len(start)), penalty.free
        system = damped(hessian, penalty)
        system = system if free.all() else system[np.ix_(free, free)]
        step[free] = solve_damped(system, (gradient + penalty.ridge * start)[free]) if len(system) else 0
        return start - step
    theta, held = start.copy(), np.zeros(len(start), dtype=bool)
    solved_face = False
    for _ in range(100 + 10 * len(start)):
        here = gradient + hessian @ (theta - start)
        slope, interior = penalty.slope(theta, here), penalty.interior(theta)
        entering = ~interior & ~held & (np.abs(slope) > 1e-12 * (np.abs(here) + penalty.lasso))
        moving = np.flatnonzero(interior | entering)
        if not len(moving) or (solved_face and not entering.any()):
            break
        block, part = hessian[np.ix_(moving, moving)], penalty.take(moving)
        direction = _newton_direction(block, part, slope[moving])
        backwards = entering[moving] & (direction * slope[moving] >= 0)
        if backwards.any():
            held[moving[backwards]] = True
            continue
        theta[moving], solved_face = _best_on_path(block, slope[moving], theta[moving], direction, part)
        held[:] = False
    return theta


def _newton_direction(hessian: Floats, penalty: Penalty, slope: Floats) -> Floats:
    """It does not move along a flat direction in which the optimality conditions already hold.

    There the slope is only rounding, which divided by no curvature would look like a long way to go.
    """
    system = damped(hessian, penalty)
    factor, step, failed = lapack.dposv(system, slope)
    if failed:
        return -solve_damped(system, slope)
    if penalty.lasso.any() and (factor.diagonal() ** 2 < _NEARLY_FLAT * system.diagonal()).any():
        # What the damping alone holds back lies along the flat directions.
        damping = penalty.stiffness(hessian.diagonal()) - penalty.ridge
        flat = lapack.dpotrs(factor, damping * step)[0]
        if (np.abs(damping * flat) < _SLOPE_ROUNDING + 1e-9 * penalty.lasso).all():
            step = step - flat
    return -np.asarray(step)


def solve_damped(system: Floats, vector: Floats) -> Floats:
    """Adds damping for as long as rounding leaves the system short of positive definite."""
    for exponent in range(-14, 1):
        _, solution, failed = lapack.dposv(system, vector)
        if not failed:
            break
        system = system + 10.0**exponent * np.abs(system.diagonal()).max() * np.eye(len(system))
    return np.asarray(solution)


def _best_on_path(
    hessian: Floats, slope: Floats, theta: Floats, direction: Floats, penalty: Penalty
) -> tuple[Floats, bool]:
    """Follow the direction, each term stopping at its kink or bound. Also says if none had to."""
    lower, upper = penalty.face(theta, slope)
    limits = np.where(direction < 0, lower, upper)
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = np.where(direction != 0, (limits - theta) / direction, np.inf)
    if reach.min() >= 1:
        return np.clip(theta + direction, lower, upper), True
    stops = np.sort(reach[reach < 1])
    lengths = np.concatenate(
        [_HALVINGS[stops[0] < _HALVINGS], stops[((len(stops) - 1) * _HALVINGS).astype(int)]]
    )
    lengths = np.append(lengths, stops[0])[:, None]
    points = np.where(lengths >= reach, limits, theta + lengths * direction)
    moves = points - theta
    gains = moves @ slope + ((moves @ hessian + moves * penalty.ridge) * moves).sum(axis=1) / 2
    return points[np.argmin(gains)], False
