"""Textbook gradient descent: θ ← θ − rate · ∇loss, on all rows or on shuffled mini-batches."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from logitfit.data import Ints
from logitfit.engine.design import Design
from logitfit.engine.layout import power_of_two
from logitfit.engine.passes import GradientSums, loss_and_gradient
from logitfit.engine.tile import Data, Tile, standardise
from logitfit.solvers.loop import Problem, Solver, State
from logitfit.solvers.solution import Status

_MOST_ROWS_GATHERED = 1024


class _Batches(NamedTuple):
    rate: Array
    seed: Array
    rows: Array
    batch_size: Array
    lanes: Array
    """0, 1, 2, …: as many as the rows that are gathered at once."""
    starts: Array | None
    """Where rows are counts, their observations are shuffled: row i holds those from starts[i] on."""


class _Epoch(NamedTuple):
    shuffled: Array
    done: Array
    """How many of the shuffled rows have been used."""


def full_batch(design: Design, rate: float) -> Solver:
    return Solver(_full_step, np.float64(rate), None, design.gradient_work)


def mini_batch(design: Design, rate: float, batch_size: int, seed: int, counts: Ints | None) -> Solver:
    """The design must be on one device, since a batch draws on all of its rows."""
    lanes = np.arange(min(max(32, power_of_two(batch_size)), _MOST_ROWS_GATHERED))
    rows, starts = design.rows, None
    if counts is not None:
        ends = np.cumsum(counts if design.order is None else counts[design.order])
        rows, starts = (
            int(ends[-1]),
            np.pad(np.append(0, ends), (0, power_of_two(len(ends)) - len(ends)), "edge"),
        )
    settings: Any = (np.float64(rate), np.int64(seed), np.int64(rows), np.int64(batch_size), lanes, starts)
    epoch: Any = (np.zeros(power_of_two(rows), np.int32), np.int64(0))
    work = 10 * design.gradient_work * max(batch_size, len(lanes)) / design.rows
    return Solver(_batch_step, _Batches(*settings), _Epoch(*epoch), work)


def _moved(problem: Problem, state: State, gradient: Array, rate: Array) -> State:
    """Take the step, unless the epochs are over."""
    penalty, theta = problem.penalty, state.theta
    stepped = penalty.shrink(theta - rate * (gradient + penalty.ridge * theta), rate)
    status = jnp.select(
        [~jnp.isfinite(state.loss), state.iteration >= problem.max_iter],
        [Status.STALLED, Status.OUT_OF_ITERATIONS],
        Status.RUNNING,
    )
    theta = jnp.where(penalty.free & (status == Status.RUNNING), stepped, theta)
    return state._replace(theta=theta, status=status.astype(int))


def _measured(problem: Problem, state: State) -> tuple[State, Array]:
    loss, gradient = loss_and_gradient(problem.data, state.theta)
    loss += problem.penalty.value(state.theta)
    return state._replace(loss=loss, iteration=state.iteration + 1), gradient


def _full_step(problem: Problem, state: State) -> State:
    return _moved(problem, *_measured(problem, state), rate=problem.settings)


def _batch_step(problem: Problem, state: State) -> State:
    batches, data = problem.settings, problem.data

    def begin_epoch(state: State) -> State:
        state, _ = _measured(problem, state)
        key = jax.random.fold_in(jax.random.key(batches.seed), state.iteration)
        places = jnp.arange(len(state.memory.shuffled), dtype=jnp.uint64)
        # Sorting random high bits shuffles the row numbers in the low bits, and leaves the padding last.
        draws = jnp.where(places < batches.rows, jax.random.bits(key, places.shape) >> 32, 2**32 - 1)
        shuffled = (jnp.sort(draws << 32 | places) & (2**32 - 1)).astype(jnp.int32)
        return state._replace(memory=state.memory._replace(shuffled=shuffled))

    state = lax.cond(state.memory.done == 0, begin_epoch, lambda state: state, state)
    (shuffled, first), margins = state.memory, data.scaling.margins_at(state.theta)
    last, lanes = jnp.minimum(first + batches.batch_size, batches.rows), batches.lanes

    def add(part: Array, sums: GradientSums) -> GradientSums:
        places = first + part * len(lanes) + lanes
        rows, share = shuffled[jnp.minimum(places, last - 1)], 1.0 * (places < last)
        if batches.starts is not None:
            rows = jnp.searchsorted(batches.starts, rows, side="right") - 1
            share /= batches.starts[rows + 1] - batches.starts[rows]
        tile = _gather(data, rows, share)
        return sums.add(tile, margins(tile))

    sums = lax.fori_loop(0, -((first - last) // len(lanes)), add, GradientSums.zero(data.scaling))
    gradient = sums.finish(data.scaling)[1] * batches.rows / (last - first)
    state = state._replace(memory=_Epoch(shuffled, last % batches.rows))
    return _moved(problem, state, gradient, batches.rate)


def _gather(data: Data, rows: Array, share: Array) -> Tile:
    (tile, row), slabs = jnp.divmod(rows, data.offset.shape[1]), data.tiles.slabs
    depths = None if slabs is None else slabs.starts[tile + 1] - slabs.starts[tile]

    def slab(at: Array) -> tuple[Array, Array | float]:
        assert slabs is not None and depths is not None
        where = (slabs.starts[tile] + at, row)
        return jnp.where(at < depths, slabs.terms[where], 0), 1.0 if slabs.values is None else slabs.values[
            where
        ]

    dense = standardise(data.tiles.dense[tile, :, row].T, data.scaling)
    signed_weight = share * data.signed_weight[tile, row]
    return Tile(dense, signed_weight, data.offset[tile, row], None if depths is None else depths.max(), slab)
