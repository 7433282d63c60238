"""The fixed set of programs that serves every table on a CPU, loaded or compiled ahead of the first job."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from jax import ShapeDtypeStruct

from logitfit.engine import gram, passes, runtime
from logitfit.engine.design import Design
from logitfit.engine.layout import GRAM_SIDES, SLOT_CAPACITIES, SMALL_SIDES
from logitfit.engine.objective import Objective
from logitfit.engine.programs import Program
from logitfit.families.binomial import BINOMIAL
from logitfit.families.linear import LINEAR
from logitfit.solvers import gradient_descent, head_start
from logitfit.terms.blocks import Blocks

FIRST_NEEDED = 5
"""How many of the first programs any fit of a few terms needs."""


def _floats(*shape: int) -> Any:
    return ShapeDtypeStruct(shape, float)


def all_programs(most_terms: float = np.inf) -> Iterator[Callable[[], object]]:
    """Each call loads or compiles one. Those that small tables need come first."""
    design = Design.build(Blocks.of(1, 1, []), runtime.choose_devices("cpu", 0), lambda: None)
    objective = Objective(design, np.ones(1, bool), np.ones(1), None, BINOMIAL)
    [part], chosen = objective.parts(), objective.whole_gram.chosen
    rows, weight, renumbered = part.padded, part.padded[1], ShapeDtypeStruct(SLOT_CAPACITIES[-1:], np.int32)

    def load(program: Program, *arrays: Any, tiles: Any = part.tiles, **fixed: Any) -> Callable[[], object]:
        return partial(program.load, part.device, tiles, *arrays, **fixed)

    def vector_passes(capacity: int) -> Iterator[Callable[[], object]]:
        scaling, theta = _floats(2, capacity), _floats(capacity)
        yield load(passes.column_sums, scaling, weight, np.array(True))
        yield load(passes.gradient, scaling, *rows, theta, weight, family=BINOMIAL)
        yield load(passes.products, scaling, theta, np.array(True))

    yield from vector_passes(SLOT_CAPACITIES[0])
    for side in (side for side in GRAM_SIDES if side <= most_terms):
        for rough in (False, True) if side >= gram.LEAST_ROUGH_SIDE else (False,):
            yield load(gram.dense_pairs, weight, chosen, _floats(*gram.dense_shape(side)), rough=rough)
        if side in SMALL_SIDES:
            yield load(
                head_start.newton_steps, design.scaling, rows, chosen, _floats(5, side), family=BINOMIAL
            )
        if side in gram.ENTRY_SIDES:
            yield load(gram.mixed_pairs, weight, chosen, renumbered, _floats(*gram.mixed_shape(side)))
            yield load(gram.entry_pairs, weight, chosen, renumbered, _floats(side * side))
    if most_terms <= SLOT_CAPACITIES[0]:
        return
    for capacity in SLOT_CAPACITIES[1:]:
        yield from vector_passes(capacity)
    listed = design.shards[0].tiles(np.arange(0), gradient_descent.LISTED_ROWS)
    for capacity in SLOT_CAPACITIES[:2]:
        scaling, theta = _floats(2, capacity), _floats(capacity)
        yield load(passes.gradient, scaling, *rows, theta, weight, family=LINEAR)
        stepping = _floats(5, capacity), theta, _floats(2)
        yield load(gradient_descent.take_epochs, scaling, rows, *stepping, family=BINOMIAL)
        values = _floats(gradient_descent.LISTED_ROWS, 3)
        yield load(gradient_descent.take_batches, scaling, values, *stepping, tiles=listed, family=BINOMIAL)
