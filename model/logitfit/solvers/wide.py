"""The Newton step of a ridge with many terms, from a system with one equation for each row."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from logitfit.base.memory import reserve
from logitfit.data import Floats
from logitfit.engine.design import Design
from logitfit.engine.matrix import sums_by_group
from logitfit.engine.objective import Objective
from logitfit.solvers.descent import Point, Proposal, Solver, step_size
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.quadratic import solve_damped

_MOST_ROWS = 5000
# Exact steps that have not arrived by now are lost in rounding.
_MOST_STEPS = 100
# The rows are copied out dense, which for sparse data may be far more than they take as they are.
_MOST_CELLS = 1 << 25


def has_few_rows(design: Design) -> bool:
    fits = design.rows * design.size <= max(_MOST_CELLS, 2 * design.blocks.cells)
    return fits and design.rows <= _MOST_ROWS


def step_work(design: Design) -> float:
    """In cells read by a gradient pass, each of which takes as long as about 20 multiplications."""
    return design.rows * design.size * (design.rows / 20 + 10)


def dense_rows(design: Design) -> Floats:
    # The rows, two scaled copies at each step, and the system that those give.
    size = 3 * 8 * design.rows * (design.size + design.rows)
    reserve(size, f"Newton's method on {design.rows:,} rows of {design.size - 1:,} terms")
    return np.vstack([*sums_by_group(design, np.ones(design.rows), np.arange(design.rows))])


@dataclass
class WideNewton(Solver):
    objective: Objective
    rows: Floats
    steps: int = 0

    def propose(self, point: Point, penalty: Penalty) -> Proposal:
        theta, objective, self.steps = point.theta, self.objective, self.steps + 1
        margins = self.rows @ theta + (0 if objective.offset is None else objective.offset)
        weight = objective.weight * objective.family.curvature(margins)
        step = _solve(self.rows, weight, penalty, penalty.slope(theta, point.gradient))
        distance = step_size(theta, step)
        return Proposal(theta - step, distance, distance, is_last=self.steps > _MOST_STEPS)


def _solve(rows: Floats, weight: Floats, penalty: Penalty, slope: Floats) -> Floats:
    """(X'WX + ridge)⁻¹ slope, by Woodbury's identity. Terms with no ridge are eliminated first."""
    if not (used := weight > 0).all():
        rows, weight = rows[used], weight[used]
    plain, root = penalty.free & (penalty.ridge == 0), np.sqrt(weight)[:, None]
    scale = (penalty.free & ~plain) / np.sqrt(penalty.stiffness(np.einsum("i,ij,ij->j", weight, rows, rows)))
    scaled, unpenalized, rest = rows * scale, rows[:, plain] * root, slope * scale
    scaled *= root
    factor = cho_factor(np.eye(len(rows)) + scaled @ scaled.T, check_finite=False)
    step = np.zeros(len(slope))
    if plain.any():
        solved = cho_solve(factor, unpenalized, check_finite=False)
        step[plain] = solve_damped(unpenalized.T @ solved, slope[plain] - scaled @ rest @ solved)
        rest -= unpenalized @ step[plain] @ scaled
    step += scale * (rest - cho_solve(factor, scaled @ rest, check_finite=False) @ scaled)
    return step
