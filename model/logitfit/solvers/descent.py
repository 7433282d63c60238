"""The line search that the Newton and quasi-Newton solvers share: one pass over the data for each step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from logitfit.data import Floats
from logitfit.solvers.loop import Problem, State
from logitfit.solvers.penalty import Penalty, Vector
from logitfit.solvers.solution import Status

_SHORTEST_STEP = 1e-14
_LOSS_NOISE = 1e-13


class Search(NamedTuple):
    gradient: Array
    direction: Array
    length: Array
    memory: Any

    @staticmethod
    def start(size: int, memory: Any = None) -> "Search":
        zeros: Any = np.zeros(size)
        return Search(zeros, zeros, np.float64(1), memory)  # type: ignore[arg-type]


class Probe(NamedTuple):
    """What a solver makes of a trial point."""

    loss: Array
    gradient: Array
    direction: Array
    distance: Array
    memory: Any
    least_left: Array | float = 0.0
    """What may be left of the way after the next step, however quickly the steps have shrunk."""


def improves(before: Vector, after: Vector, slope: Vector, bend: Vector) -> Vector:
    """Whether a move gains enough, given the slope along it at its start and that slope's rise by its end.

    Near the optimum the gain is lost in the loss's rounding, and only the slopes can tell.
    """
    within_noise = after <= before + _LOSS_NOISE * abs(before)
    return (after < before + 1e-4 * slope) | (within_noise & (bend <= -1.9 * slope))


def step_size(theta: Vector, direction: Vector) -> Vector:
    """In standardised units, or relative to a coefficient so large that floats cannot resolve those."""
    return (abs(direction) / (1 + abs(theta) / 100)).max()


def left_after_step(distance: Vector, previous: Vector) -> Vector:
    """The way that a step will leave, over its length: put at four times what the last one left.

    Where steps shrink slowly, those to come add up to more than this one.
    """
    xp = distance.__array_namespace__()
    return xp.where(previous < 1, xp.clip(4 * distance / (previous + 1e-300), 0.1, 3), 1)


def within_reach(theta: Vector, direction: Vector) -> Vector:
    """Where the loss is nearly flat a Newton step is huge, so it may only multiply the coefficients."""
    reach = 10 * (1 + abs(theta).max())
    return direction * (reach / theta.__array_namespace__().maximum(reach, abs(direction).max()))


def line_search(
    evaluate: Callable[[Floats], tuple[float, Floats]],
    penalty: Penalty,
    theta: Floats,
    loss: float,
    gradient: Floats,
    target: Floats,
) -> tuple[Floats, float, Floats] | None:
    """On the host: a better point on the way to `target`, with its objective and its loss's gradient."""
    length, direction = 1.0, within_reach(theta, target - theta)
    while length > _SHORTEST_STEP:
        # Rounding must not move a term off the kink or bound that the target puts it on.
        trial = np.where(length * direction == target - theta, target, theta + length * direction)
        new_loss, new_gradient = evaluate(trial)
        new_loss, move = new_loss + penalty.value(trial), trial - theta
        along = (gradient + penalty.ridge * theta) @ move + penalty.lasso @ (np.abs(trial) - np.abs(theta))
        if improves(loss, new_loss, along, (new_gradient - gradient + penalty.ridge * move) @ move):
            return trial, new_loss, new_gradient
        length *= 0.3
    return None


def descend(problem: Problem, state: State, probe: Callable[[Array], Probe]) -> State:
    penalty, search = problem.penalty, state.memory
    slope = penalty.slope(state.theta, search.gradient)
    trial = jnp.clip(state.theta + search.length * search.direction, *penalty.face(state.theta, slope))
    trial = jnp.where(penalty.free, trial, state.theta)
    found = probe(trial)
    loss, move = found.loss + penalty.value(trial), trial - state.theta
    along, bend = slope @ move, (found.gradient - search.gradient + penalty.ridge * move) @ move
    accepted = (state.iteration < 0) | improves(state.loss, loss, along, bend)
    shorter = search.length * jnp.clip(jnp.nan_to_num(-along / bend), 0.1, 0.5)

    def choose(new: Array, old: Array) -> Array:
        return jnp.where(accepted, new, old)

    iteration, distance = state.iteration + accepted, choose(found.distance, state.distance)
    left = jnp.maximum(distance * left_after_step(distance, state.distance), found.least_left)
    converged = accepted & (left <= problem.tol / 2)
    length = choose(jnp.ones(()), shorter)
    stalled = ~(length > _SHORTEST_STEP) | jnp.isnan(distance)
    status = jnp.select(
        [converged, stalled, iteration >= problem.max_iter],
        [Status.CONVERGED, Status.STALLED, Status.OUT_OF_ITERATIONS],
        Status.RUNNING,
    )
    # The last direction is known to be tiny, so it is taken without another pass.
    last = jnp.clip(trial + found.direction, *penalty.face(trial, penalty.slope(trial, found.gradient)))
    theta = jnp.where(converged & penalty.free, last, choose(trial, state.theta))
    search = Search(
        choose(found.gradient, search.gradient),
        choose(within_reach(trial, found.direction), search.direction),
        length,
        found.memory,
    )
    distance = jnp.where(converged, left, distance)
    return State(theta, choose(loss, state.loss), iteration, distance, status.astype(int), search)
