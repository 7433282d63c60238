"""Minimises a quadratic model of the loss plus the penalty, exactly, by an active-set method."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from logitfit.data import Floats, Ints
from logitfit.solvers.penalty import Penalty

_HALVINGS = 0.5 ** np.arange(12)
# A term with less of its curvature than this to itself repeats the others.
_FLAT = 1e-11
_NEARLY_FLAT = 1e-8
_SLOPE_ROUNDING = 1e-14
# No step this long comes from rounding.
_BEYOND_ROUNDING = 0.1


def damped(hessian: Floats, penalty: Penalty) -> Floats:
    system = hessian.copy()
    system.flat[:: len(system) + 1] += penalty.stiffness(hessian.diagonal())
    return system


def minimize_quadratic(hessian: Floats, gradient: Floats, start: Floats, penalty: Penalty) -> Floats:
    """The model has this Hessian, and this gradient at `start`."""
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
    factor, solution, failed = lapack.dposv(system, slope)
    is_curved = (factor.diagonal() ** 2 > _NEARLY_FLAT * system.diagonal()).all()
    if not failed and (is_curved or np.abs(solution).max() > _BEYOND_ROUNDING):
        return -np.asarray(solution)
    kept = np.ones(len(slope), dtype=bool)
    if penalty.lasso.any():
        repeats, flat = flat_directions(hessian, penalty)
        kept[repeats] = np.abs(slope @ flat) > (_SLOPE_ROUNDING + 1e-10 * penalty.lasso) @ np.abs(flat)
    direction = np.zeros(len(slope))
    direction[kept] = -solve_damped(system[np.ix_(kept, kept)], slope[kept])
    return direction


def flat_directions(hessian: Floats, penalty: Penalty) -> tuple[Ints, Floats]:
    """The free terms that repeat others, and a column for each: 1 for it, and what makes up for that."""
    system = hessian + np.diag(penalty.ridge)
    free = np.flatnonzero(penalty.free)
    scale = np.sqrt(system.diagonal()[free].clip(min=1e-300))
    factor, order, rank, _ = lapack.dpstrf(system[np.ix_(free, free)] / np.outer(scale, scale), tol=_FLAT)
    kept, repeats = order[:rank] - 1, order[rank:] - 1
    shares = solve_triangular(factor[:rank, :rank], factor[:rank, rank:], check_finite=False)
    flat = np.zeros((len(system), len(repeats)))
    flat[free[kept]] = -shares * scale[repeats] / scale[kept, None]
    flat[free[repeats], np.arange(len(repeats))] = 1
    return free[repeats], flat


def solve_damped(system: Floats, vector: Floats) -> Floats:
    """Adds damping for as long as rounding leaves the system short of positive definite."""
    scale = np.abs(system.diagonal()).max()
    for damping in 10.0 ** np.arange(-14, 1):
        _, solution, failed = lapack.dposv(system, vector)
        if not failed:
            break
        system = system + damping * scale * np.eye(len(system))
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
