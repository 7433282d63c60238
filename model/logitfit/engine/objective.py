"""A family's weighted mean loss over some rows, and its derivatives."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.base.memory import reserve
from logitfit.base.sizes import hessian_bytes
from logitfit.data import Floats, Ints
from logitfit.engine import memory, passes
from logitfit.engine.gram import Gram
from logitfit.engine.layout import GRAM_SIDES, graded
from logitfit.engine.source import Part, RowSource
from logitfit.families.family import Family

# Each thread's last weights, for its next pass to write over. A new array costs as much as a small pass.
_scratch = threading.local()


@dataclass(frozen=True)
class Objective(RowSource):
    family: Family

    def rescaled(self, centre: Floats, factor: Floats, mean_squares: Floats | None = None) -> Objective:
        objective = replace(self, design=self.design.scaled(centre, factor, mean_squares))
        vars(objective)["_tiled"] = self._tiled
        return objective

    def thinned(self, step: int) -> Objective:
        """An estimate of this objective from every so-manyth tile."""
        return replace(self, design=replace(self.design, step=self.design.step * step))

    def only(self, rows: Ints, share: Floats | float = 1.0) -> Objective:
        """The mean loss of some rows, or of a share of each, with no copy of the design."""
        weight = np.zeros(self.design.rows)
        weight[rows] = self.weight[rows] * share
        return replace(self, weight=weight / weight.sum())

    def take(self, rows: Ints, weight: Floats) -> Objective:
        """A copy of some rows, with these weights."""
        offset = None if self.offset is None else self.offset[rows]
        return Objective(self.design.take(rows), self.y[rows], weight, offset, self.family)

    @cached_property
    def base_rate(self) -> float:
        return self.reduce(lambda part: float(part.weight @ part.y))

    def evaluate(self, theta: Floats) -> tuple[float, Floats]:
        """The loss and its gradient."""
        kernel = self._gradient_at(theta)
        loss, gradient = self.reduce(lambda part: kernel(part)[:2])
        return loss, gradient.take(self.design.slots)

    def diagonal(self, theta: Floats) -> Floats:
        """The Hessian's."""
        curvature = self.family.curvature
        diagonal: Floats = self.reduce(
            lambda part: part.column_sums(part.weight * curvature(part.margins(theta)), squared=True)
        )
        return diagonal

    def derivatives(
        self, theta: Floats, columns: Ints | None = None, rough: bool = False
    ) -> tuple[float, Floats, Floats]:
        """The loss, the gradient, and the Hessian of all or some columns. A rough one can only steer."""
        design, kernel, work = self.design, self._gradient_at(theta), self.design.hessian_work
        if columns is None or len(columns) == design.size:
            gram = self.whole_gram
        else:
            if design.size > MAX_HESSIAN_TERMS + 1:
                # How many of a wide model's terms come to need one is not known in advance.
                reserve(
                    hessian_bytes(graded(len(columns), GRAM_SIDES)), f"A Hessian of {len(columns):,} terms"
                )
            if not design.blocks.entries_per_row:
                work = design.gradient_work + work * (len(columns) / design.size) ** 2
            gram = Gram(design, columns)

        sums = gram.zeros()

        def add(part: Part) -> tuple[float, Floats]:
            loss, gradient, curvature = kernel(part)
            gram.add(sums, part, curvature, rough)
            return loss, gradient

        loss, gradient = self.reduce(add, work=work)
        return loss, gradient.take(design.slots), gram.finish(sums)

    def gram(self, weight: Callable[[Part], Floats] = lambda part: part.weight) -> Floats:
        """X'WX."""
        gram, sums = self.whole_gram, self.whole_gram.zeros()
        self.reduce(lambda part: gram.add(sums, part, part.pad(weight(part))), work=self.design.hessian_work)
        return gram.finish(sums)

    @cached_property
    def whole_gram(self) -> Gram:
        return Gram(self.design, np.arange(self.design.size))

    def _gradient_at(self, theta: Floats) -> Callable[[Part], tuple[float, Floats, Any]]:
        scaling, padded = self.design.scaling, self.design.in_slots(theta)[0]
        on_cpu = self.design.layout.on_cpu

        def kernel(part: Part) -> tuple[float, Floats, Any]:
            scratch = _take_scratch(part.padded[1].shape) if on_cpu else None
            loss, gradient, curvature = part.run(
                passes.gradient, scaling, *part.padded, padded, scratch, family=self.family
            )
            if on_cpu:
                _scratch.last = curvature
            return np.asarray(loss).item(), np.asarray(gradient), curvature

        return kernel


def _take_scratch(shape: tuple[int, ...]) -> Any:
    last = vars(_scratch).pop("last", None)
    return last if last is not None and last.shape == shape else memory.aligned(shape, float)
