"""Newton's method (iteratively reweighted least squares), for a smooth objective."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_factor, cho_solve

from logitfit.engine.design import Design
from logitfit.engine.hessian import derivatives
from logitfit.solvers.descent import Probe, Search, descend, step_size
from logitfit.solvers.loop import Problem, Solver, State


def newton(design: Design) -> Solver:
    return Solver(_step, None, Search.start(design.layout.size), design.hessian_work)


def _step(problem: Problem, state: State) -> State:
    penalty = problem.penalty

    def probe(theta: Array) -> Probe:
        loss, gradient, hessian = derivatives(problem.data, theta)
        diagonal = jnp.where(penalty.free, penalty.stiffness(jnp.diag(hessian)), 1)
        system = jnp.where(jnp.outer(penalty.free, penalty.free), hessian, 0) + jnp.diag(diagonal)
        direction = -cho_solve(cho_factor(system), penalty.slope(theta, gradient))
        return Probe(loss, gradient, direction, step_size(theta, direction), None)

    return descend(problem, state, probe)
