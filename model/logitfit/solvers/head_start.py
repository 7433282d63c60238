"""Whole Newton steps in one compiled loop, for a table so small that trips to the host would cost most.

It has no line search and decides nothing: it stops at the first step that fails, and `descend` goes on from
wherever it got to.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from logitfit.data import Floats
from logitfit.engine import passes
from logitfit.engine.gram import Chosen, dense_pairs
from logitfit.engine.layout import SMALL_SIDES, graded
from logitfit.engine.objective import Objective
from logitfit.engine.programs import Program
from logitfit.engine.tile import Tiles, item, loop
from logitfit.families.family import Family
from logitfit.solvers.descent import reach
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Trace

_MOST_STEPS, _MOST_TILES = 32, 32


class _State(NamedTuple):
    theta: Array
    step: Array
    losses: Array
    """At each point that was accepted, after an infinite one."""
    accepted: Array
    goes_on: Array
    weight: Array


def _solve(system: Array, vector: Array, size: Array) -> Array:
    """By elimination, since only compiling sets LAPACK up. A positive definite system needs no pivots."""

    def eliminate(at: Array, rows: Array) -> Array:
        pivot = item(rows, at) / item(item(rows, at), at)
        return jnp.where(
            (jnp.arange(len(rows)) == at)[:, None], pivot, rows - item(rows.T, at)[:, None] * pivot
        )

    return loop(size, eliminate, jnp.column_stack([system, vector]))[:, -1]


@Program
def newton_steps(
    tiles: Tiles, scaling: Array, rows: Any, chosen: Chosen, vectors: Array, *, family: Family
) -> tuple[Array, Array]:
    """Gives theta and the objective on the way. `vectors` ends with the most steps and the shortest."""
    start, ridge, damping, free, (most, shortest, *_) = vectors
    side = len(start)

    def take(state: _State) -> _State:
        trial = state.theta + state.step
        padded = jnp.pad(trial, (0, scaling.shape[1] - side))
        loss, gradient, weight = passes.gradient.function(
            tiles, scaling, *rows, padded, state.weight, family=family
        )
        zeros = jnp.zeros((1, 1, side, side))
        hessian = dense_pairs.function(tiles, weight, chosen, zeros, rough=False)[0, 0]
        diagonal = jnp.where(free > 0, ridge + damping * (hessian.diagonal() + 1e-10), 1)
        step = -_solve(
            hessian * jnp.outer(free, free) + jnp.diag(diagonal),
            free * (gradient[:side] + ridge * trial),
            chosen.dense,
        )
        loss, length = loss + ridge @ trial**2 / 2, jnp.abs(step).max()
        gains = loss < state.losses[state.accepted]
        is_sound = gains & (length < reach(trial)) & (state.accepted < most)
        return _State(
            jnp.where(gains, trial, state.theta),
            jnp.where(is_sound, step, 0),
            state.losses.at[state.accepted + 1].set(jnp.where(gains, loss, jnp.inf)),
            state.accepted + gains,
            is_sound & (length > shortest),
            weight,
        )

    first = _State(
        start,
        jnp.zeros(side),
        jnp.full(_MOST_STEPS + 2, jnp.inf),
        jnp.int32(0),
        jnp.bool_(True),
        jnp.zeros((_MOST_TILES, rows[1].shape[1])),
    )
    last = lax.while_loop(lambda state: state.goes_on, take, first)
    return jnp.stack([last.theta, last.step]), last.losses


def head_start(objective: Objective, penalty: Penalty, theta: Floats, trace: Trace) -> Floats:
    """For a smooth penalty. It leaves theta as it is unless the design is small, dense and in order."""
    design, size = objective.design, len(theta)
    is_plain = (
        size <= SMALL_SIDES[-1] and design.blocks.is_dense.all() and (design.slots == np.arange(size)).all()
    )
    if not (
        is_plain
        and design.layout.on_cpu
        and design.rows <= _MOST_TILES * design.layout.tile_rows
        and len(objective.parts()) == 1
    ):
        return theta
    vectors = np.zeros((5, graded(size, SMALL_SIDES)))
    vectors[:4, :size] = theta, penalty.ridge, penalty.damping, penalty.free
    # Each step squares the distance, so the last one needs no pass to check it here.
    vectors[4, :2] = min(trace.remaining, _MOST_STEPS), min(math.sqrt(trace.tol) / 2, 0.01)
    chosen = objective.whole_gram.chosen
    found = objective.reduce(
        lambda part: part.run(
            newton_steps, design.scaling, part.padded, chosen, vectors, family=objective.family
        )
    )
    (reached, step), losses = np.asarray(found[0])[:, :size], np.asarray(found[1]).tolist()
    trace.record(list(filter(math.isfinite, losses)), np.inf)
    trace.iterations += bool(step.any())
    result: Floats = reached + step
    return result
