"""The compiled loop that every solver runs in. It runs in slices, so that progress and cancelling work."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from logitfit.data import Floats
from logitfit.engine.design import WORK_PER_CALL
from logitfit.engine.objective import Objective
from logitfit.engine.runtime import fetch
from logitfit.engine.tile import Data
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Solution, Status, Trace

_SLICE_SECONDS = 0.25
_LOSSES_PER_SLICE = 256
_WORK_OF_ANY_STEP = 2e4


class Problem(NamedTuple):
    data: Data
    penalty: Penalty
    tol: Array
    max_iter: Array
    settings: Any
    """The solver's own."""


class State(NamedTuple):
    theta: Array
    loss: Array
    iteration: Array
    """The one that `loss` belongs to; -1 before the first."""
    distance: Array
    status: Array
    memory: Any
    """The solver's own."""


class Solver(NamedTuple):
    step: Callable[[Problem, State], State]
    settings: Any
    memory: Any
    work: float
    """Of one step."""


@partial(jax.jit, static_argnums=0)
def _advance(
    step: Callable[[Problem, State], State], problem: Problem, state: State, steps: Array
) -> tuple[State, Array]:
    first = jnp.maximum(state.iteration, 0)

    def goes_on(carry: tuple[State, Array, Array]) -> Array:
        state, _, taken = carry
        return (
            (state.status == Status.RUNNING) & (taken < steps) & (state.iteration - first < _LOSSES_PER_SLICE)
        )

    def take_step(carry: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
        state, losses, taken = carry
        state = step(problem, state)
        return state, losses.at[jnp.maximum(state.iteration - first, 0)].set(state.loss), taken + 1

    losses = jnp.full(_LOSSES_PER_SLICE + 1, state.loss)
    state, losses, _ = lax.while_loop(goes_on, take_step, (state, losses, jnp.zeros((), int)))
    return state, jnp.concatenate([jnp.stack([state.iteration, state.status, state.distance]), losses])


def run(
    solver: Solver,
    objective: Objective,
    penalty: Penalty,
    theta: Floats,
    trace: Trace,
    most: int | None = None,
) -> Solution:
    """Iterate until the solver stops, or for `most` iterations."""
    layout = objective.design.layout
    limits: Any = np.float64(trace.tol), np.int64(min(trace.remaining, most or trace.remaining))
    problem = Problem(objective.data, penalty.padded(layout), limits[0], limits[1], solver.settings)
    start: Any = (layout.pad(theta), np.float64(np.inf), np.int64(-1), np.float64(np.inf), np.int64(0))
    state = State(*start, memory=solver.memory)  # type: ignore[misc]
    steps, recorded, status = (
        max(2, int(3 * WORK_PER_CALL / (solver.work + _WORK_OF_ANY_STEP))),
        0,
        Status.RUNNING,
    )
    while status == Status.RUNNING:
        began = time.perf_counter()
        state, summary = fetch(layout.mesh, _advance, solver.step, problem, state, np.int64(steps))
        iteration, code, distance, *losses = np.asarray(summary).tolist()
        trace.record(losses[: int(iteration) - recorded + 1], distance)
        recorded, status = max(0, int(iteration)), Status(int(code))
        if status == Status.RUNNING:
            pace = _SLICE_SECONDS / (time.perf_counter() - began)
            steps = int(np.clip(steps * min(pace, 4), 1, 1 << 20))
    return Solution(np.array(state.theta)[: len(theta)], status, distance)
