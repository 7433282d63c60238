"""Picks and combines the solvers for an objective."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.data import Floats, Ints
from logitfit.engine.design import WORK_PER_CALL
from logitfit.engine.objective import Objective
from logitfit.engine.sample import draw_sample
from logitfit.solvers.descent import step_size
from logitfit.solvers.lbfgs import lbfgs, lbfgs_work
from logitfit.solvers.loop import run
from logitfit.solvers.newton import newton
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.proximal import ProximalNewton
from logitfit.solvers.quadratic import damped, minimize_quadratic
from logitfit.solvers.solution import Solution, Status, Trace
from logitfit.solvers.wide import dense_rows, has_few_rows, minimize_wide, step_work

_WORK_OF_A_CHEAP_HESSIAN = 1.5e6
_TERMS_ALWAYS_WORTH_A_HESSIAN = 300
_SAMPLE_ROWS_PER_TERM_TO_FIT = 30
_TERMS_ALWAYS_WORTH_FACTORING = 400
_FLOPS_WORTH_A_CELL = 300
_ITERATIONS_BEFORE_FACTORING = 200
_NEWTON_STEPS = 3
_ROUGH_TOL = 1e-3
_WIDTH_WORTH_FLOAT32 = 64


@dataclass
class Minimizer:
    """Minimises one objective under any number of penalties, keeping what it learns of its curvature."""

    objective: Objective
    solver: str = "auto"
    parent: "Minimizer | None" = None
    """For a fold: the minimiser of all rows, whose sample serves the fold too."""

    @cached_property
    def sample(self) -> Objective | None:
        if self.solver != "auto" or self.objective.design.hessian_work < _WORK_OF_A_CHEAP_HESSIAN:
            return None
        return self.parent.sample if self.parent else draw_sample(self.objective)

    def over(self, objective: Objective) -> "Minimizer":
        return self if objective is self.objective else Minimizer(objective, self.solver)

    def minimize(self, penalty: Penalty, theta: Floats, trace: Trace, warm: bool = False) -> Solution:
        """`warm` says that theta is already near the optimum."""
        design = self.objective.design
        theta = np.where(penalty.free, np.clip(theta, penalty.lower, penalty.upper), theta)
        if self.solver == "lbfgs":
            return self._with_diagonal(penalty, theta, trace)
        if not penalty.is_smooth:
            return self._with_kinks(
                penalty, theta if warm else self._fit_sample(penalty, theta, trace), trace
            )
        if self.solver == "newton" or design.hessian_work + design.size**3 / 100 < _WORK_OF_A_CHEAP_HESSIAN:
            if design.hessian_work < 2 * WORK_PER_CALL:
                return run(newton(design), self.objective, penalty, theta, trace)
            # One compiled step would be too long to cancel.
            return self._proximal.minimize(penalty, theta, trace) or self._with_diagonal(
                penalty, theta, trace
            )
        if design.size > min(MAX_HESSIAN_TERMS + 1, max(design.rows + 1, _TERMS_ALWAYS_WORTH_A_HESSIAN)):
            return self._with_many_terms(penalty, theta, trace)
        return self._with_hessians(penalty, theta if warm else self._fit_sample(penalty, theta, trace), trace)

    def distance(self, penalty: Penalty, theta: Floats) -> float:
        """From the optimum: the length of a Newton step, with the exact Hessian if there is room for one."""
        if len(theta) <= MAX_HESSIAN_TERMS + 1:
            _, gradient, hessian = self.objective.derivatives(theta)
            return float(step_size(theta, minimize_quadratic(hessian, gradient, theta, penalty) - theta))
        slope = penalty.slope(theta, self.objective.evaluate(theta)[1])
        inverse = self._inverse_diagonal(penalty, theta)
        return float(np.abs([100 * slope * inverse, penalty.farthest_optimum(slope, inverse)]).max())

    def gradient(self, theta: Floats) -> Floats:
        """The loss's, which costs no pass where proximal Newton has just ended."""
        ending = self._proximal.ending
        return ending[1] if ending and ending[0] is theta else self.objective.evaluate(theta)[1]

    def last_hessian(self, terms: Ints) -> Floats | None:
        """The rough one that proximal Newton ended with, if it covers these terms."""
        known, hessian = self._proximal.terms, self._proximal.hessian
        if known is None or hessian is None or not np.isin(terms, known).all():
            return None
        places = np.searchsorted(known, terms)
        return hessian[np.ix_(places, places)]

    @cached_property
    def _proximal(self) -> ProximalNewton:
        objective, sample = self.objective, self.sample

        def hessian_of(theta: Floats, terms: Ints, exact: bool) -> Floats:
            return (objective if exact or sample is None else sample).derivatives(theta, terms)[2]

        return ProximalNewton(objective.evaluate, hessian_of, patience=0 if self.solver == "newton" else 2)

    def _with_kinks(self, penalty: Penalty, theta: Floats, trace: Trace) -> Solution:
        """Proximal Newton, but where its factorisations dwarf a pass, L-BFGS does all but the last steps."""
        most = max(
            _TERMS_ALWAYS_WORTH_FACTORING, np.cbrt(_FLOPS_WORTH_A_CELL * self.objective.design.gradient_work)
        )
        if solution := self._proximal.minimize(
            penalty, theta, trace, np.inf if self.solver == "newton" else most
        ):
            return solution
        if trace.tol >= _ROUGH_TOL:
            return self._with_diagonal(penalty, theta, trace)
        with trace.at_most(_ITERATIONS_BEFORE_FACTORING):
            theta = self._with_diagonal(penalty, theta, trace).theta
        return self._proximal.minimize(penalty, theta, trace) or self._with_diagonal(penalty, theta, trace)

    def _with_many_terms(self, penalty: Penalty, theta: Floats, trace: Trace) -> Solution:
        """L-BFGS, but where rows are few, only for about as long as Newton's method would take."""
        design, whole = self.objective.design, self.parent or self
        if not has_few_rows(design):
            return self._with_diagonal(penalty, theta, trace)
        # Along a path, what was slow under one penalty is slower under the next.
        if "_rows" not in vars(whole):
            patience = _NEWTON_STEPS * step_work(design) / lbfgs_work(design)
            with trace.at_most(int(min(50 + patience, 0.9 * trace.remaining)) or 1):
                solution = self._with_diagonal(penalty, theta, trace)
            if solution.converged:
                return solution
            theta = solution.theta
        return minimize_wide(self.objective, whole._rows, penalty, theta, trace)

    @cached_property
    def _rows(self) -> Floats:
        return dense_rows(self.objective.design)

    def _fit_sample(self, penalty: Penalty, theta: Floats, trace: Trace) -> Floats:
        """A cheap start: the sample's own optimum."""
        sample = self.sample
        if sample is None or sample.design.rows_read < _SAMPLE_ROWS_PER_TERM_TO_FIT * len(theta):
            return theta
        # A sample may be separated where all rows are not.
        steadied = penalty._replace(ridge=penalty.ridge + 0.1 / sample.design.rows_read)
        minimizer, aside = Minimizer(sample), trace.aside(tol=0.02, max_iter=30)
        if sample.design.step == 1:
            minimizer.sample = None
        if penalty.is_smooth:
            return minimizer._with_hessians(steadied, theta, aside).theta
        return minimizer.minimize(steadied, theta, aside).theta

    def _with_hessians(self, penalty: Penalty, theta: Floats, trace: Trace) -> Solution:
        """L-BFGS from the inverse of a Hessian: the sample's at first, and the exact one if that is slow."""
        design, rounds = self.objective.design, 0
        while True:
            source = self.sample if self.sample and rounds < 2 else self.objective
            metric = _inverse_hessian(source, penalty, theta)
            # Go on for about twice as long as a new Hessian would take.
            work = source.design.hessian_work + design.size**3 / 20
            iterations = int(np.clip(2 * work / design.gradient_work, 14, 50))
            solution = run(
                lbfgs(design, metric, 10 * rounds), self.objective, penalty, theta, trace, iterations
            )
            stuck = solution.status == Status.STALLED and source is self.objective
            if solution.converged or stuck or trace.remaining <= 0:
                return solution
            theta, rounds = solution.theta, rounds + 1

    def _inverse_diagonal(self, penalty: Penalty, theta: Floats) -> Floats:
        diagonal = self.objective.diagonal(theta)
        inverse: Floats = 1 / (np.maximum(diagonal, 1e-8 * diagonal[0]) + penalty.ridge + 1e-20)
        return inverse

    def _with_diagonal(self, penalty: Penalty, theta: Floats, trace: Trace) -> Solution:
        """L-BFGS from the Hessian's diagonal, renewed ever less often as the fit settles."""
        design, iterations = self.objective.design, 6
        while True:
            solver = lbfgs(design, self._inverse_diagonal(penalty, theta))
            solution = run(solver, self.objective, penalty, theta, trace, iterations)
            theta, iterations = solution.theta, iterations * 10
            if solution.converged and self.solver == "lbfgs" and len(theta) <= MAX_HESSIAN_TERMS + 1:
                return self._verified(penalty, theta, trace)
            if solution.status != Status.OUT_OF_ITERATIONS or trace.remaining <= 0:
                return solution

    def _verified(self, penalty: Penalty, theta: Floats, trace: Trace) -> Solution:
        """On a badly conditioned problem L-BFGS crawls and seems to have arrived, so a Hessian decides."""
        distance = self.distance(penalty, theta)
        if distance <= trace.tol:
            return Solution(theta, Status.CONVERGED, distance)
        return Minimizer(self.objective).minimize(penalty, theta, trace, warm=True)


def _inverse_hessian(objective: Objective, penalty: Penalty, theta: Floats) -> Floats:
    wide = objective.design.layout.dense_width >= _WIDTH_WORTH_FLOAT32
    fixed = np.flatnonzero(~penalty.free)
    for dtype, least_pivot in [(np.float32, 1e-4), (np.float64, 0.0)][0 if wide else 1 :]:
        system = damped(objective.derivatives(theta, dtype=dtype)[2], penalty)
        system[fixed], system[:, fixed], system[fixed, fixed] = 0, 0, 1
        diagonal = system.diagonal().copy()
        factor, failed = lapack.dpotrf(system.T, overwrite_a=True)
        if not failed and (factor.diagonal() ** 2 / diagonal).min() > least_pivot:
            upper = lapack.dpotri(factor, overwrite_c=True)[0]
            inverse: Floats = upper + upper.T
            inverse.flat[:: len(theta) + 1] /= 2
            return inverse
    return np.diag(1 / diagonal)
