"""Picks and combines the solvers for an objective."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.data import Floats, Ints
from logitfit.engine.objective import Objective
from logitfit.engine.sample import draw_sample
from logitfit.solvers.descent import Point, Solver, descend, step_size
from logitfit.solvers.head_start import head_start
from logitfit.solvers.lbfgs import PAIRS, Lbfgs, Preconditioner, factorised
from logitfit.solvers.newton import ExactNewton, Newton
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.quadratic import minimize_quadratic
from logitfit.solvers.solution import Solution, Status, Trace
from logitfit.solvers.wide import WideNewton, dense_rows, has_few_rows, step_work

_WORK_OF_A_CHEAP_HESSIAN = 1.5e6
_TERMS_ALWAYS_WORTH_A_HESSIAN = 300
_SAMPLE_ROWS_PER_TERM_TO_FIT = 30
_TERMS_ALWAYS_WORTH_FACTORING = 400
_FLOPS_WORTH_A_CELL = 300
_ITERATIONS_BEFORE_FACTORING = 200
_NEWTON_STEPS = 3
# Below this, a float32 Hessian is mostly rounding in some direction.
_LEAST_ROUGH_PIVOT = 1e-4
_STEPS_ON_A_KEPT_HESSIAN = 6
_ROUGH_TOL = 1e-3


@dataclass
class Minimizer:
    """Minimises one objective under any number of penalties, keeping what it learns of its curvature."""

    objective: Objective
    solver: str = "auto"
    parent: Minimizer | None = None
    """For a fold: the minimiser of all rows, whose sample serves the fold too."""
    _kept_hessian: Floats | None = field(default=None, init=False)
    """A fold's last one, which changes little from one penalty of a path to the next."""

    @cached_property
    def sample(self) -> Objective | None:
        if self.solver != "auto" or self.objective.design.hessian_work < _WORK_OF_A_CHEAP_HESSIAN:
            return None
        return self.parent.sample if self.parent else draw_sample(self.objective)

    def over(self, objective: Objective) -> Minimizer:
        return self if objective is self.objective else Minimizer(objective, self.solver)

    def minimize(self, penalty: Penalty, theta: Floats, trace: Trace, warm: bool = False) -> Solution:
        """`warm` says that theta is already near the optimum."""
        design = self.objective.design
        if not penalty.is_smooth:
            theta = np.where(penalty.free, np.clip(theta, penalty.lower, penalty.upper), theta)
        if self.solver == "lbfgs":
            return self._verified(penalty, self._with_diagonal(penalty, theta, trace), trace)
        if not penalty.is_smooth:
            return self._with_kinks(
                penalty, theta if warm else self._fit_sample(penalty, theta, trace), trace
            )
        if self.solver == "newton" or design.hessian_work + design.size**3 / 100 < _WORK_OF_A_CHEAP_HESSIAN:
            derivatives, start = self.objective.derivatives, head_start(self.objective, penalty, theta, trace)
            return descend(
                ExactNewton(), lambda at: Point(at, *derivatives(at)), penalty, start or theta, trace
            )
        if design.size > min(MAX_HESSIAN_TERMS + 1, max(design.rows + 1, _TERMS_ALWAYS_WORTH_A_HESSIAN)):
            return self._with_many_terms(penalty, theta, trace)
        return self._with_hessians(penalty, theta if warm else self._fit_sample(penalty, theta, trace), trace)

    def distance(self, penalty: Penalty, theta: Floats) -> float:
        """From the optimum: the length of a Newton step, with the exact Hessian if there is room for one."""
        if len(theta) <= MAX_HESSIAN_TERMS + 1:
            return step_size(theta, newton_step(self.objective, penalty, theta)[1])
        slope = penalty.slope(theta, self.objective.evaluate(theta)[1])
        inverse = self._inverse_diagonal(penalty, theta)
        return float(np.abs([100 * slope * inverse, penalty.farthest_optimum(slope, inverse)]).max())

    def last_hessian(self, terms: Ints) -> Floats | None:
        """The rough one that Newton's method ended with, if it covers these terms."""
        known, hessian = self._newton.terms, self._newton.hessian
        if known is None or hessian is None or not np.isin(terms, known).all():
            return None
        places = np.searchsorted(known, terms)
        return hessian[np.ix_(places, places)]

    def _descend(self, solver: Solver, penalty: Penalty, theta: Floats, trace: Trace) -> Solution:
        return descend(
            solver, lambda theta: Point(theta, *self.objective.evaluate(theta)), penalty, theta, trace
        )

    @cached_property
    def _newton(self) -> Newton:
        objective, sample = self.objective, self.sample

        def hessian_of(theta: Floats, terms: Ints, exact: bool) -> Floats:
            return (objective if exact or sample is None else sample).derivatives(theta, terms)[2]

        return Newton(hessian_of, patience=0 if self.solver == "newton" else 2)

    def _with_kinks(self, penalty: Penalty, theta: Floats, trace: Trace) -> Solution:
        """Newton's method, but where its factorisations dwarf a pass, L-BFGS does all but the last steps."""

        def with_newton(theta: Floats, most_terms: float) -> Solution | None:
            self._newton.most_terms, self._newton.slow_steps, self._newton.renewals = most_terms, 0, 0
            solution = self._descend(self._newton, penalty, theta, trace)
            return None if solution.status == Status.TOO_WIDE else solution

        work = self.objective.design.gradient_work
        most = max(_TERMS_ALWAYS_WORTH_FACTORING, np.cbrt(_FLOPS_WORTH_A_CELL * work))
        if solution := with_newton(theta, np.inf if self.solver == "newton" else most):
            return solution
        if trace.tol >= _ROUGH_TOL:
            return self._with_diagonal(penalty, theta, trace)
        with trace.at_most(_ITERATIONS_BEFORE_FACTORING):
            theta = self._with_diagonal(penalty, theta, trace).theta
        return with_newton(theta, np.inf) or self._with_diagonal(penalty, theta, trace)

    def _with_many_terms(self, penalty: Penalty, theta: Floats, trace: Trace) -> Solution:
        """L-BFGS, but where rows are few, only for about as long as Newton's method would take."""
        design, whole = self.objective.design, self.parent or self
        if not has_few_rows(design):
            return self._with_diagonal(penalty, theta, trace)
        # Along a path, what was slow under one penalty is slower under the next.
        if "_rows" not in vars(whole):
            patience = _NEWTON_STEPS * step_work(design) / (design.gradient_work + 8 * PAIRS * design.size)
            with trace.at_most(int(min(50 + patience, 0.9 * trace.remaining)) or 1):
                solution = self._with_diagonal(penalty, theta, trace)
            if solution.converged:
                return solution
            theta = solution.theta
        return self._descend(WideNewton(self.objective, whole._rows), penalty, theta, trace)

    @cached_property
    def _rows(self) -> Floats:
        return dense_rows(self.objective.design)

    def _fit_sample(self, penalty: Penalty, theta: Floats, trace: Trace) -> Floats:
        """A cheap start: the sample's own optimum."""
        sample = self.sample
        if sample is None or sample.design.rows_read < _SAMPLE_ROWS_PER_TERM_TO_FIT * len(theta):
            return theta
        # A sample may be separated where all rows are not.
        steadied = replace(penalty, ridge=penalty.ridge + 0.1 / sample.design.rows_read)
        minimizer, aside = Minimizer(sample), trace.aside(tol=0.02, max_iter=30)
        if sample.design.step == 1:
            minimizer.sample = None
        if penalty.is_smooth:
            return minimizer._with_hessians(steadied, theta, aside).theta
        return minimizer.minimize(steadied, theta, aside).theta

    def _with_hessians(self, penalty: Penalty, theta: Floats, trace: Trace) -> Solution:
        """L-BFGS from a Hessian: the sample's at first, and the exact one if that is slow."""
        design = self.objective.design

        def preconditioner_at(theta: Floats, before: int) -> Preconditioner:
            if not before and self._kept_hessian is not None:
                return Preconditioner(
                    factorised(self._kept_hessian, penalty)[0], _STEPS_ON_A_KEPT_HESSIAN, False
                )
            source = self.sample if self.sample and before < 2 else self.objective
            for rough in (True, False) if source.whole_gram.can_be_rough else (False,):
                hessian = source.derivatives(theta, rough=rough)[2]
                factor, least_pivot = factorised(hessian, penalty)
                if least_pivot > _LEAST_ROUGH_PIVOT:
                    break
            self._kept_hessian = hessian if self.parent else None
            # Go on for about twice as long as a new Hessian would take.
            steps = 2 * (source.design.hessian_work + design.size**3 / 20) / design.gradient_work
            return Preconditioner(factor, int(min(max(steps, 14), 50)), source is self.objective)

        return self._descend(Lbfgs(preconditioner_at, penalty.ridge, trace.tol), penalty, theta, trace)

    def _inverse_diagonal(self, penalty: Penalty, theta: Floats) -> Floats:
        diagonal = self.objective.diagonal(theta)
        inverse: Floats = 1 / (np.maximum(diagonal, 1e-8 * diagonal[0]) + penalty.ridge + 1e-20)
        return inverse

    def _with_diagonal(self, penalty: Penalty, theta: Floats, trace: Trace) -> Solution:
        """L-BFGS from the Hessian's diagonal, renewed ever less often as the fit settles."""

        def preconditioner_at(theta: Floats, before: int) -> Preconditioner:
            return Preconditioner(self._inverse_diagonal(penalty, theta), 6 * 10**before, True)

        return self._descend(Lbfgs(preconditioner_at, penalty.ridge, trace.tol), penalty, theta, trace)

    def _verified(self, penalty: Penalty, solution: Solution, trace: Trace) -> Solution:
        """On a badly conditioned problem L-BFGS crawls and seems to have arrived, so a Hessian decides."""
        if not solution.converged or len(solution.theta) > MAX_HESSIAN_TERMS + 1:
            return solution
        if (distance := self.distance(penalty, solution.theta)) <= trace.tol:
            return replace(solution, distance=distance)
        return Minimizer(self.objective).minimize(penalty, solution.theta, trace, warm=True)


def newton_step(objective: Objective, penalty: Penalty, theta: Floats) -> tuple[Floats, Floats]:
    """The exact Hessian, and the step that it gives."""
    _, gradient, hessian = objective.derivatives(theta)
    return hessian, minimize_quadratic(hessian, gradient, theta, penalty) - theta
