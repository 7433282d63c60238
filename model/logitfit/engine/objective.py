"""The weighted log loss of a design, and its derivatives, as the host sees them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.base.memory import reserve
from logitfit.data import Floats, Ints
from logitfit.engine import passes
from logitfit.engine.design import Design
from logitfit.engine.hessian import derivatives
from logitfit.engine.runtime import fetch
from logitfit.engine.tile import Data
from logitfit.fit.footprint import hessian_bytes


@dataclass(frozen=True)
class Objective:
    design: Design
    signed_weight: Floats
    """Each row's share of the total weight, negated for a negative label."""
    offset: Floats | None = None

    @cached_property
    def data(self) -> Data:
        return self.design.data(self.signed_weight, self.offset)

    def rescaled(self, centre: Floats, factor: Floats, mean_squares: Floats | None = None) -> "Objective":
        return self._viewed(self.design.scaled(centre, factor, mean_squares))

    def thinned(self, step: int) -> "Objective":
        """An estimate of this objective from every so-manyth tile."""
        return self._viewed(replace(self.design, step=self.design.step * step))

    def _viewed(self, design: Design) -> "Objective":
        """The weights and offsets stay on the devices."""
        objective = Objective(design, self.signed_weight, self.offset)
        objective.__dict__["data"] = replace(self.data, scaling=design.scaling, window=design.window)
        return objective

    def only(self, rows: Ints, share: Floats | float = 1.0) -> "Objective":
        """The mean loss of some rows, or of a share of each, with no copy of the design."""
        signed_weight = np.zeros(self.design.rows)
        signed_weight[rows] = self.signed_weight[rows] * share
        return replace(self, signed_weight=signed_weight / np.abs(signed_weight).sum())

    def margins(self, theta: Floats) -> Floats:
        products = self.design.times(theta)
        return products if self.offset is None else products + self.offset

    def evaluate(self, theta: Floats) -> tuple[float, Floats]:
        loss, gradient = self._run(passes.loss_and_gradient, self.data, theta)
        return float(loss), gradient[: len(theta)]

    def diagonal(self, theta: Floats | None) -> Floats:
        """The Hessian's diagonal or, with no theta, each term's weighted sum of squares."""
        diagonal: Floats = self._run(passes.hessian_diagonal, self.data, theta)
        return diagonal[: self.design.size]

    def derivatives(
        self, theta: Floats, terms: Ints | None = None, dtype: type = np.float64
    ) -> tuple[float, Floats, Floats]:
        """The loss, the gradient, and the Hessian of all terms or of `terms`."""
        design, size = self.design, len(theta if terms is None else terms)
        selection = None if terms is None or size == len(theta) else design.selection(terms)
        if selection is not None and design.size > MAX_HESSIAN_TERMS + 1:
            # How many of a wide model's terms come to need one is not known in advance.
            reserve(hessian_bytes(len(selection.scaling.slab_factor)), f"A Hessian of {size:,} terms")
        work = design.hessian_work
        if selection is not None and design.tiles.slabs is None:
            work = design.gradient_work + work * (size / len(theta)) ** 2
        loss, gradient, hessian = 0.0, np.zeros(len(theta)), np.zeros((size, size))
        for part in design.windows(self.data, work):
            sums = self._run(derivatives, part, theta, selection, dtype)
            loss += float(sums[0])
            gradient += sums[1][: len(theta)]
            hessian += sums[2][:size, :size]
        return loss, gradient, hessian

    def _run(self, kernel: Callable[..., Any], data: Data, theta: Floats | None, *options: Any) -> Any:
        self.design.checkpoint()
        return fetch(
            data.mesh, kernel, data, None if theta is None else self.design.layout.pad(theta), *options
        )


# At zero margins a row's residual is half its weight and its curvature a quarter, so the passes
# that the solvers have already compiled also give these plain weighted sums.


def weighted_sum(design: Design, weight: Floats) -> Floats:
    """X'w."""
    return Objective(design, -2 * weight).evaluate(np.zeros(design.size))[1]


def gram(design: Design, weight: Floats) -> Floats:
    """X' diag(|w|) X."""
    return 4 * Objective(design, weight).derivatives(np.zeros(design.size))[2]
