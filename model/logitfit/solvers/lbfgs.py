"""Limited-memory BFGS from a starting metric, moving only the terms that the lasso and bounds let move."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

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
    products: Array
    """Of each move with its own change and later ones, over the terms in `mask`."""
    mask: Array
    """1 for a term that is moving. Multiplying by it is several times quicker than selecting."""
    made: Array

    def add(self, move: Array, change: Array, mask: Array) -> "_Pairs":
        at = self.made % _PAIRS
        moves, changes = self.moves.at[at].set(move), self.changes.at[at].set(change)
        products = lax.cond(
            jnp.abs(mask - self.mask).sum() == 0,
            lambda: self.products.at[:, at].set(moves @ (change * mask)),
            lambda: jnp.einsum("in,jn->ij", moves, changes * mask),
        )
        return _Pairs(moves, changes, products, mask, self.made + 1)


def lbfgs(design: Design, metric: Floats, steps_before: int = 0) -> Solver:
    """`metric` stands for the inverse Hessian: a matrix, or just a diagonal."""
    size = design.layout.size
    pairs: Any = (
        *np.zeros((2, _PAIRS, size)),
        np.zeros((_PAIRS, _PAIRS)),
        np.zeros(size),
        np.int64(steps_before),
    )
    padded = np.pad(metric, (0, size - design.size))
    return Solver(_step, padded, Search.start(size, _Pairs(*pairs)), lbfgs_work(design) + padded.size)


def lbfgs_work(design: Design) -> float:
    return design.gradient_work + 8 * _PAIRS * design.layout.size


def _step(problem: Problem, state: State) -> State:
    penalty, metric, search = problem.penalty, problem.settings, state.memory

    def probe(theta: Array) -> Probe:
        loss, gradient = loss_and_gradient(problem.data, theta)
        slope, interior = penalty.slope(theta, gradient), penalty.interior(theta)
        # Even a rejected trial tells the curvature along its move.
        move = theta - state.theta
        change = gradient - search.gradient + penalty.ridge * move
        pairs = search.memory.add(move, change, 1.0 * (interior | (slope != 0)))
        direction = -_apply_inverse_hessian(slope, pairs, metric)
        direction = jnp.where(interior | (direction * slope < 0), direction, 0)
        distance = step_size(theta, direction)
        if metric.ndim == 2:
            # The more steps a fit has needed, the less its metric can be trusted.
            return Probe(loss, gradient, direction, distance * jnp.clip(pairs.made / 4 - 0.5, 1, 8), pairs)
        # A diagonal metric makes steps far shorter than the way left, so the pace so far counts too.
        distance = jnp.maximum(10 * distance, _way_left(theta, pairs))
        farthest = step_size(theta, penalty.farthest_optimum(slope, metric))
        return Probe(loss, gradient, direction, distance, pairs, 3 * farthest)

    return descend(problem, state, probe)


def _way_left(theta: Array, pairs: _Pairs) -> Array:
    """Three times the sum of all moves to come, if they go on shrinking as the last ones have."""
    is_recent = (pairs.made - 1 - jnp.arange(_PAIRS)) % _PAIRS < _PAIRS // 2
    recent, earlier = (step_size(theta, (half * 1.0) @ pairs.moves) for half in (is_recent, ~is_recent))
    return 3 * recent * jnp.where(earlier > 1.1 * recent, recent / (earlier - recent), 10)  # type: ignore[no-any-return]


def _apply_inverse_hessian(slope: Array, pairs: _Pairs, metric: Array) -> Array:
    """The compact form of Byrd, Nocedal and Schnabel (1994), which reads the pairs as whole matrices."""
    moves, changes, products, mask, made = pairs
    oldest_first = (made + jnp.arange(_PAIRS)) % _PAIRS
    curvatures, newest = products.diagonal(), oldest_first[-1]
    usable = (curvatures > 1e-200)[oldest_first]
    upper = jnp.where(jnp.outer(usable, usable), products[oldest_first][:, oldest_first], jnp.eye(_PAIRS))

    def precondition(vector: Array) -> Array:
        return mask * (metric * vector if metric.ndim == 1 else metric @ (mask * vector))

    def solve(vector: Array, trans: int) -> Array:
        solved = solve_triangular(jnp.triu(upper), vector[oldest_first] * usable, trans)
        return jnp.zeros(_PAIRS).at[oldest_first].set(solved)

    stretch = jnp.where(usable[-1], curvatures[newest] / (changes[newest] @ precondition(changes[newest])), 1)
    weights = solve(moves @ slope, 0)
    vector = stretch * precondition(slope - weights @ changes)
    return vector + mask * (solve(curvatures * weights - changes @ vector, 1) @ moves)
