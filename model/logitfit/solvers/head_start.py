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
from logitfit.solvers.descent import Point, Start, reach
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Trace

_MOST_STEPS, _MOST_TILES = 32, 32


class _State(NamedTuple):
    point: Array
    """The last that was accepted: theta, the gradient and then the Hessian, a row each."""
    loss: Array
    step: Array
    values: Array
    """The objective at each point that was accepted, after an infinite one."""
    accepted: Array
    last_length: Array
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
    """Gives the last point; and its loss, the length of the step to it, and the objective on the way.

    `vectors` ends with the most steps to take, and the length of one that is not worth taking.
    """
    start, ridge, damping, free, (most, shortest, *_) = vectors
    side = len(start)

    def take(state: _State) -> _State:
        trial = state.point[0] + state.step
        padded, zeros = jnp.pad(trial, (0, scaling.shape[1] - side)), jnp.zeros((1, 1, side, side))
        loss, gradient, weight = passes.gradient.function(
            tiles, scaling, *rows, padded, state.weight, family=family
        )
        hessian = dense_pairs.function(tiles, weight, chosen, zeros, rough=False)[0, 0]
        diagonal = jnp.where(free > 0, ridge + damping * (hessian.diagonal() + 1e-10), 1)
        system = hessian * jnp.outer(free, free) + jnp.diag(diagonal)
        step = -_solve(system, free * (gradient[:side] + ridge * trial), chosen.dense)
        value, length = loss + ridge @ trial**2 / 2, jnp.abs(step).max()
        gains = (value < state.values[state.accepted]) | (state.accepted == 0)
        return _State(
            jnp.where(gains, jnp.vstack([trial, gradient[:side], hessian]), state.point),
            jnp.where(gains, loss, state.loss),
            step,
            state.values.at[state.accepted + 1].set(jnp.where(gains, value, jnp.inf)),
            state.accepted + gains,
            jnp.where(gains & (state.accepted > 0), jnp.abs(state.step).max(), state.last_length),
            gains & (shortest < length) & (length < reach(trial)) & (state.accepted < most),
            weight,
        )

    point, values = jnp.zeros((side + 2, side)).at[0].set(start), jnp.full(_MOST_STEPS + 2, jnp.inf)
    weight, endless = jnp.zeros((_MOST_TILES, rows[1].shape[1])), jnp.float64(jnp.inf)
    first = _State(point, endless, jnp.zeros(side), values, jnp.int32(0), endless, jnp.bool_(True), weight)
    last = lax.while_loop(lambda state: state.goes_on, take, first)
    return last.point, jnp.append(jnp.stack([last.loss, last.last_length]), last.values)


def head_start(objective: Objective, penalty: Penalty, theta: Floats, trace: Trace) -> Start | None:
    """For a smooth penalty. None unless the design is small, and dense with its columns in order."""
    design, size = objective.design, len(theta)
    is_small = size <= SMALL_SIDES[-1] and design.rows <= _MOST_TILES * design.layout.tile_rows
    if not (is_small and design.layout.on_cpu and design.blocks.is_plain_matrix) or objective.parts()[1:]:
        return None
    vectors = np.zeros((5, graded(size, SMALL_SIDES)))
    vectors[:4, :size] = theta, penalty.ridge, penalty.damping, penalty.free
    # Once steps shrink quickly, `descend` puts the way left at a tenth of the next one.
    vectors[4, :2] = min(trace.remaining, _MOST_STEPS), 5 * trace.tol
    arrays = objective.whole_gram.chosen, vectors
    found = objective.reduce(
        lambda part: part.run(newton_steps, design.scaling, part.padded, *arrays, family=objective.family)
    )
    point, (loss, last_length, *values) = np.array(found[0])[: size + 2, :size], np.asarray(found[1]).tolist()
    trace.record(list(filter(math.isfinite, values)), np.inf)
    return Start(Point(point[0], loss, point[1], point[2:]), last_length)
