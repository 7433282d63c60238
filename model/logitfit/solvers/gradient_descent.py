"""Textbook gradient descent: θ ← θ − rate · ∇loss, on all rows or on shuffled mini-batches.

Its steps are many and cheap, so they are taken in a compiled loop. The loop runs in slices, between which a
fit reports its progress and can be stopped.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from logitfit.data import Floats, Ints, Vector
from logitfit.engine import memory, passes
from logitfit.engine.design import WORK_PER_CALL
from logitfit.engine.layout import SLOT_CAPACITIES
from logitfit.engine.objective import Objective
from logitfit.engine.programs import Program
from logitfit.engine.tile import Scaling, Sums, Tiles, gather_tile, loop, stretch
from logitfit.families.family import Family
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Solution, Status, Trace

_GATHERED_ROWS = 64
LISTED_ROWS = 1 << 14
MOST_SLOTS = SLOT_CAPACITIES[1]
_EPOCHS_PER_CALL = 256


class Batches(NamedTuple):
    size: int
    seed: int
    counts: Ints | None
    """Where rows are counts, their observations are shuffled."""


def _step(theta: Vector, gradient: Vector, penalty: Penalty, rate: Vector) -> Vector:
    moved = penalty.shrink(theta - rate * (gradient + penalty.ridge * theta), rate)
    return theta.__array_namespace__().where(penalty.free, moved, theta)


@Program
def take_epochs(
    tiles: Tiles, scaling: Array, rows: Any, limits: Array, theta: Array, settings: Array, *, family: Family
) -> tuple[Array, Array]:
    """Also gives the objective before each step."""
    penalty, (rate, epochs) = Penalty(*limits), settings

    def take(epoch: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        theta, losses, scratch = carry
        loss, gradient, scratch = passes.gradient.function(
            tiles, scaling, *rows, theta, scratch, family=family
        )
        return (
            _step(theta, gradient, penalty, rate),
            losses.at[epoch].set(loss + penalty.value(theta)),
            scratch,
        )

    return loop(
        epochs.astype(jnp.int32), take, (theta, jnp.zeros(_EPOCHS_PER_CALL), jnp.zeros_like(rows[1]))
    )[:2]


@Program
def take_batches(
    tiles: Tiles,
    scaling: Array,
    rows: Array,
    limits: Array,
    theta: Array,
    settings: Array,
    *,
    family: Family,
) -> Array:
    """`rows` has the label, the weight and the offset of each row that the table lists."""
    penalty, columns, count = Penalty(*limits), Scaling(tiles, scaling), tiles.listed
    rate, size = settings[0], settings[1].astype(jnp.int32)

    def take(batch: Array, theta: Array) -> Array:
        first, times = batch * size, columns.times(theta)
        last = jnp.minimum(first + size, count)

        def add(turn: Array, sums: Sums) -> Sums:
            start = first + turn * _GATHERED_ROWS
            tile = gather_tile(tiles, start, _GATHERED_ROWS)
            y, weight, offset = stretch(rows, start, _GATHERED_ROWS).T
            slopes = weight * family.slope(times(tile) + offset, y > 0)
            return columns.add(sums, tile, jnp.where(start + jnp.arange(_GATHERED_ROWS) < last, slopes, 0))

        gradient = columns.finish(
            loop(-((first - last) // _GATHERED_ROWS), add, columns.zero(_GATHERED_ROWS))
        )
        moved: Array = _step(theta, gradient / (last - first), penalty, rate)
        return moved

    return loop(-(-count // size), take, theta)


def gradient_descent(
    objective: Objective, penalty: Penalty, theta: Floats, trace: Trace, rate: float, batches: Batches | None
) -> Solution:
    """Takes `trace.max_iter` epochs, unless the loss overflows."""
    descent, done, losses = _Descent(objective, penalty, rate), 0, list[float]()
    random = np.random.default_rng(batches and batches.seed)
    with np.errstate(over="ignore", invalid="ignore"):
        while done < trace.max_iter and all(map(math.isfinite, losses)):
            if batches:
                found, theta = [descent.value(theta)], descent.shuffled_epoch(theta, batches, random)
            else:
                theta, found = descent.epochs(theta, trace.max_iter - done)
            done, losses = done + len(found), losses[-1:] + found
            trace.record(losses, np.inf)
        trace.record(losses := [losses[-1], descent.value(theta)], np.inf)
    return Solution(theta, Status.OUT_OF_ITERATIONS if math.isfinite(sum(losses)) else Status.STALLED, np.inf)


@dataclass
class _Descent:
    objective: Objective
    penalty: Penalty
    rate: float

    def value(self, theta: Floats) -> float:
        return float(self.objective.evaluate(theta)[0] + self.penalty.value(theta))

    def epochs(self, theta: Floats, most: int) -> tuple[Floats, list[float]]:
        """Some epochs on all rows, and the objective before each."""
        objective, design = self.objective, self.objective.design
        if len(objective.parts()) > 1 or design.capacity > MOST_SLOTS:
            # A step then takes far longer than the trip to the host.
            loss, gradient = objective.evaluate(theta)
            return _step(theta, gradient, self.penalty, self.rate), [loss + self.penalty.value(theta)]
        count = min(most, _EPOCHS_PER_CALL, math.ceil(WORK_PER_CALL / design.gradient_work))
        moved, losses = objective.reduce(
            lambda part: part.run(
                take_epochs, *self._arrays(part.padded, theta, count), family=objective.family
            )
        )
        return np.asarray(moved).take(design.slots), np.asarray(losses)[:count].tolist()

    def shuffled_epoch(self, theta: Floats, batches: Batches, random: np.random.Generator) -> Floats:
        objective, design, size = self.objective, self.objective.design, batches.size
        [shard], tile_rows = design.shards, design.layout.tile_rows
        held = np.arange(design.rows) if isinstance(shard.rows, range) else shard.rows
        counts = np.ones(design.rows, int) if batches.counts is None else batches.counts
        places = random.permutation(np.arange(design.rows).repeat(counts[held]))
        # A gathered cell costs about ten that are read in order.
        affordable = WORK_PER_CALL / 10 / design.gradient_work * design.rows * min(1, size / _GATHERED_ROWS)
        at_once = size * max(1, int(min(LISTED_ROWS - _GATHERED_ROWS, affordable)) // size)
        for first in range(0, len(places), at_once):
            design.checkpoint()
            rows = held[listed := places[first : first + at_once]]
            weight = objective.weight[rows] / counts[rows] * len(places)
            if at_once > LISTED_ROWS - _GATHERED_ROWS:  # One batch is more than a call can list.
                gradient = objective.take(rows, weight / len(rows)).evaluate(theta)[1]
                theta = _step(theta, gradient, self.penalty, self.rate)
                continue
            values = memory.aligned((LISTED_ROWS, 3), float)
            values[: len(rows), 0], values[: len(rows), 1] = objective.y[rows], weight
            values[: len(rows), 2] = 0 if objective.offset is None else objective.offset[rows]
            tiles = shard.tiles(listed // tile_rows, LISTED_ROWS, listed % tile_rows)
            moved = take_batches(
                shard.device, tiles, *self._arrays(values, theta, size), family=objective.family
            )
            theta = np.asarray(moved).take(design.slots)
        return theta

    def _arrays(self, rows: Any, theta: Floats, count: int) -> tuple[Any, ...]:
        design = self.objective.design
        return (
            design.scaling,
            rows,
            self._limits,
            design.in_slots(theta)[0],
            np.array([self.rate, count], float),
        )

    @cached_property
    def _limits(self) -> Floats:
        return self.objective.design.in_slots(*self.penalty.vectors)
