"""Restarts a fit that drags, on columns that are orthogonal under its IRLS weights.

Far outliers, or rows fitted to the last digit, can leave the other rows' differences too small to resolve.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from logitfit.data import Floats
from logitfit.fit.basis import SUSPECT_VARIANCE, Basis
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Solution, Status, Trace


def converge(
    solve: Callable[[Basis, Penalty, Floats], Solution],
    basis: Basis,
    penalty: Penalty,
    theta: Floats,
    trace: Trace,
    patience: int,
    least_variance: float = SUSPECT_VARIANCE,
    holds_flat_terms: bool = True,
) -> tuple[Basis, Penalty, Solution]:
    """Each round has `patience` iterations. Raises FitError if the last does not converge."""
    plain = (penalty.ridge == 0) & np.isinf(penalty.lower) & np.isinf(penalty.upper)
    while True:
        with trace.at_most(patience):
            solution = solve(basis, penalty, theta)
        if solution.converged or trace.remaining <= 0:
            break
        before = basis.objective
        basis, theta, flat = basis.orthogonalised(solution.theta, penalty.free & plain, least_variance)
        flat &= holds_flat_terms
        if solution.status == Status.STALLED and basis.objective is before and not flat.any():
            break
        penalty = replace(penalty, free=penalty.free & ~flat)
        trace.iterations += 1  # So that even rounds with no step come to an end.
    trace.require_convergence(solution)
    # Rows far out on the wrong side have no weight either, but they still pull on the terms that are held.
    if (flat := basis.free & ~penalty.free).any():
        pull = float(np.abs(basis.objective.evaluate(solution.theta)[1][flat]).max())
        trace.require_convergence(Solution(theta, Status.STALLED, pull) if pull > trace.tol else solution)
    return basis, penalty, solution
