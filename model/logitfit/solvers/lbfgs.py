"""Limited-memory BFGS from a starting metric, moving only the terms that the lasso and bounds let move."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from logitfit.data import Floats
from logitfit.engine.design import Design
from logitfit.engine.passes import loss_and_gradient
from logitfit.solvers.descent import Probe, Search, descend, step_size
from logitfit.solvers.loop import Problem, Solver, State

_PAIRS = 10


class _Pairs(NamedTuple):
    moves: Array
    changes: Array
    """Of the gradient, over each move."""
    made: Array


def lbfgs(design: Design, metric: Floats) -> Solver:
    """`metric` stands for the inverse Hessian: a matrix, or just a diagonal."""
    size = design.layout.size
    pairs: Any = (np.zeros((_PAIRS, size)), np.zeros((_PAIRS, size)), np.int64(0))
    padded = np.pad(metric, (0, size - design.size))
    work = design.gradient_work + padded.size + 8 * _PAIRS * size
    return Solver(_step, padded, Search.start(size, _Pairs(*pairs)), work)


def _step(problem: Problem, state: State) -> State:
    penalty, metric, search = problem.penalty, problem.settings, state.memory

    def probe(theta: Array) -> Probe:
        loss, gradient = loss_and_gradient(problem.data, theta)
        # Even a rejected trial tells the curvature along its move.
        move, old = theta - state.theta, search.memory
        change, at = gradient - search.gradient + penalty.ridge * move, old.made % _PAIRS
        pairs = _Pairs(old.moves.at[at].set(move), old.changes.at[at].set(change), old.made + 1)
        slope, interior = penalty.slope(theta, gradient), penalty.interior(theta)
        direction = -_apply_inverse_hessian(slope, interior | (slope != 0), pairs, metric)
        direction = jnp.where(interior | (direction * slope < 0), direction, 0)
        distance = step_size(theta, direction)
        if metric.ndim == 1:
            # A diagonal metric makes steps far shorter than the way left, so the pace so far counts too.
            distance = jnp.maximum(10 * distance, _way_left(theta, pairs))
        return Probe(loss, gradient, direction, distance, pairs)

    return descend(problem, state, probe)


def _way_left(theta: Array, pairs: _Pairs) -> Array:
    """Three times the sum of all moves to come, if they go on shrinking as the last ones have."""
    is_recent = (pairs.made - 1 - jnp.arange(_PAIRS)) % _PAIRS < _PAIRS // 2
    recent, earlier = (step_size(theta, (half * 1.0) @ pairs.moves) for half in (is_recent, ~is_recent))
    return 3 * recent * jnp.where(earlier > 1.1 * recent, recent / (earlier - recent), 10)  # type: ignore[no-any-return]


def _apply_inverse_hessian(slope: Array, moving: Array, pairs: _Pairs, metric: Array) -> Array:
    def precondition(vector: Array) -> Array:
        return jnp.where(moving, metric * vector if metric.ndim == 1 else metric @ vector, 0)

    def pair(age: Array) -> tuple[Array, Array, Array]:
        at = (pairs.made - 1 - age) % _PAIRS
        move, change = jnp.where(moving, pairs.moves[at], 0), jnp.where(moving, pairs.changes[at], 0)
        bend = move @ change
        return move, change, jnp.where(bend > 1e-200, 1 / bend, 0)

    def backward(age: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (vector, weights), (move, change, inverse_bend) = carry, pair(age)
        weight = inverse_bend * (move @ vector)
        return vector - weight * change, weights.at[age].set(weight)

    def forward(index: Array, vector: Array) -> Array:
        move, change, inverse_bend = pair(known - 1 - index)
        return vector + (weights[known - 1 - index] - inverse_bend * (change @ vector)) * move  # type: ignore[no-any-return]

    known = jnp.minimum(pairs.made - 1, _PAIRS)
    vector, weights = lax.fori_loop(0, known, backward, (slope, jnp.zeros(_PAIRS)))
    _, change, inverse_bend = pair(jnp.zeros((), int))
    stretch = jnp.where(inverse_bend > 0, 1 / (inverse_bend * (change @ precondition(change))), 1)
    return lax.fori_loop(0, known, forward, stretch * precondition(vector))  # type: ignore[no-any-return]
