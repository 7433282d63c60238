"""Drops terms that repeat earlier ones, and orthogonalises those that nearly do.

A Gram matrix resolves a term's distance from the earlier ones only to about 1e-7. So it just names suspects,
and each suspect's residual is then worked out from the rows. A residual of nothing but rounding means an
aliased term. Any other takes its term's place, which leaves the solvers a well-conditioned problem.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from logitfit.base.memory import reserve
from logitfit.base.sizes import hessian_bytes, with_the_rest
from logitfit.data import Bools, Floats, Ints
from logitfit.engine.design import Design
from logitfit.engine.objective import Objective
from logitfit.solvers.penalty import Penalty

SUSPECT_VARIANCE = 1e-7
_UNRESOLVED_VARIANCE = 1e-12
_LEAST_RESIDUAL = 1e-11
_MOST_ROUNDS = 20
_PURPOSE = "Telling apart terms that nearly repeat each other"


@dataclass(frozen=True)
class Basis:
    objective: Objective
    free: Bools
    transform: Floats | None = None
    """From this basis's coefficients to the terms' own, if any term was replaced."""
    null: Floats | None = None
    """For each aliased term, a column: the combination of terms that is 0 on every row."""
    rounding: Floats | None = None
    """How far rounding may have moved each column's values, where that was worked out."""

    @property
    def aliased(self) -> Bools:
        return ~self.free & (np.arange(len(self.free)) > 0)

    def to_terms(self, theta: Floats) -> Floats:
        return theta if self.transform is None else self.transform @ theta

    def orthogonalised(
        self, theta: Floats, among: Bools, least_variance: float = SUSPECT_VARIANCE
    ) -> tuple[Basis, Floats, Bools]:
        """New columns for the terms `among`, orthogonal under the IRLS weights at theta.

        Also gives theta in the new basis, and the terms that have no weight left.
        """
        curvature = self.objective.family.curvature
        weight = self.objective.by_row(lambda part: part.weight * curvature(part.margins(theta)))
        reweighted = replace(self.objective, weight=weight / max(weight.sum(), 1e-300))
        inner = find_basis(reweighted, among, least_variance=least_variance)
        basis = self
        if inner.transform is not None:
            objective = replace(self.objective, design=inner.objective.design)
            basis = Basis(objective, self.free, self.to_terms(inner.transform))
        return basis, inner.from_terms(theta), among & ~inner.free

    def from_terms(self, theta: Floats) -> Floats:
        return theta if self.transform is None else np.linalg.solve(self.transform, theta)

    def with_own_bounds(self, penalty: Penalty) -> Penalty:
        """A bounded term's coefficient differs in this basis by a power of two, so its bounds stay exact."""
        scale = 1 if self.transform is None else self.transform.diagonal()
        return replace(penalty, lower=penalty.lower / scale, upper=penalty.upper / scale)


def find_basis(
    objective: Objective,
    free: Bools,
    sample: Objective | None = None,
    bounded: Bools | None = None,
    least_variance: float = SUSPECT_VARIANCE,
    rounding: Floats | None = None,
) -> Basis:
    """A `bounded` term must keep a coefficient of its own, so it is mixed into no other term's column."""
    size = objective.design.size
    bounded = np.zeros(size, dtype=bool) if bounded is None else bounded
    # What a sample of the rows can tell apart, all of them can.
    matrix = (sample or objective).gram()
    if is_well_conditioned(matrix, free, least_variance):
        return Basis(objective, free)
    reserve(hessian_bytes(size), _PURPOSE)
    free, transform, null = free.copy(), np.eye(size), []
    rounding = _rounding(objective.design) if rounding is None else rounding
    for attempt in range(_MOST_ROUNDS):
        matrix = matrix if sample is None and not attempt else objective.gram()
        aliased, residuals = _Regressions(objective, matrix, free, bounded, least_variance).judge(rounding)
        for term, combination in aliased.items():
            free[term] = False
            null.append(transform @ combination)
        columns, step = {}, np.eye(size)
        for term, (combination, residual, length) in residuals.items():
            unit = 2.0 ** np.ceil(np.log2(length))
            columns[term], step[:, term] = residual / unit, combination / unit
        if not columns:
            break
        objective, transform = _with_columns(objective, columns), transform @ step
        rounding = rounding @ np.abs(step)
    changed = not np.array_equal(transform, np.eye(size))
    return Basis(
        objective, free, transform if changed else None, np.array(null).T if null else None, rounding
    )


def is_well_conditioned(matrix: Floats, free: Bools, least_variance: float) -> bool:
    """Whether each free term keeps this much variance of its own, given the terms before it."""
    block = matrix if free.all() else matrix[np.ix_(free, free)]
    if not len(block):
        return True
    factor, failed = lapack.dpotrf(block)
    return not failed and bool(
        (factor.diagonal() ** 2 > least_variance * block.diagonal().clip(min=1e-2)).all()
    )


def _rounding(design: Design) -> Floats:
    """How far rounding may have moved each standardised value: text often holds just 15 digits."""
    precision = 2e-7 if design.blocks.is_float32 else 4e-15
    rounding: Floats = precision * (1 + np.abs(design.centre * design.factor))
    # Values far from 0 are often exact, as times are, so their distance from it is only trusted so far.
    return rounding.clip(max=1e-5)


def _with_columns(objective: Objective, columns: dict[int, Floats]) -> Objective:
    old = objective.design
    blocks, centre, factor = old.blocks.overriding(columns), old.centre.copy(), old.factor.copy()
    centre[list(columns)], factor[list(columns)] = 0, 1
    reserve(with_the_rest(old.rows * old.layout.row_bytes(blocks), old.rows), _PURPOSE)
    return replace(objective, design=old.of(blocks).scaled(centre, factor))


class _Regressions:
    """Of each suspect term on the sound terms before it, or on all of them if it is bounded."""

    def __init__(
        self, objective: Objective, matrix: Floats, free: Bools, bounded: Bools, least_variance: float
    ) -> None:
        self.objective, self.matrix = objective, matrix
        self.suspects: dict[int, float] = {}
        self.before = np.where(bounded, len(free), np.arange(len(free)))
        lower: Any = np.zeros(matrix.shape, order="F")
        sound: list[int] = []
        for term in np.flatnonzero(free & ~bounded).tolist():
            known = lower[term:, : len(sound)]
            rest = matrix[term:, term] - known @ known[0]
            if rest[0] > least_variance * max(matrix[term, term], 1e-2):
                lower[term:, len(sound)] = rest / np.sqrt(rest[0])
                sound.append(term)
            else:
                self.suspects[term] = rest[0]
        self.sound: Ints = np.array(sound, dtype=int)
        self.lower = lower[self.sound, : len(sound)]
        last = np.flatnonzero(free & bounded)
        explained = solve_triangular(self.lower, matrix[np.ix_(self.sound, last)], lower=True) ** 2
        for term, left in zip(last.tolist(), matrix[last, last] - explained.sum(axis=0), strict=True):
            if left <= least_variance * max(matrix[term, term], 1e-2):
                self.suspects[term] = left

    def judge(self, rounding: Floats) -> tuple[dict[int, Floats], dict[int, tuple[Floats, Floats, float]]]:
        """The aliased terms with their combinations, and the others with their residuals too."""
        terms = np.array(list(self.suspects), dtype=int)
        alone = 1.0 * (terms[:, None] == np.arange(len(rounding)))
        rough = dict(zip(self.suspects, alone - self._explained(self.matrix[terms], terms), strict=True))
        aliased = {term: rough[term] for term in rough if self.suspects[term] < _UNRESOLVED_VARIANCE}
        # Nested categories alias terms by the hundred, and one random blend of them tests them all.
        if len(aliased) > 1:
            blend = np.random.default_rng(0).uniform(1, 2, len(aliased)) @ np.array(list(aliased.values()))
            if self._residual(blend, max(aliased))[2] > _LEAST_RESIDUAL:
                aliased = {}
        else:
            aliased = {}
        residuals = {}
        # Each residual is kept, and then scaled.
        reserve(2 * 8 * self.objective.design.rows * (len(rough) - len(aliased) + 2), _PURPOSE)
        for term in rough.keys() - aliased.keys():
            combination, residual, length = self._residual(rough[term], term)
            if length <= _LEAST_RESIDUAL + np.abs(combination) @ rounding:
                aliased[term] = combination
            else:
                residuals[term] = combination, residual, length
        return dict(sorted(aliased.items())), residuals

    def _explained(self, products: Floats, terms: Ints) -> Floats:
        """For each of `terms`, the regression on the sound terms before it, given the products with them."""
        half = solve_triangular(self.lower, products[:, self.sound].T, lower=True, check_finite=False)
        half *= self.sound[:, None] < self.before[terms]
        result = np.zeros_like(products)
        result[:, self.sound] = solve_triangular(self.lower, half, "T", lower=True, check_finite=False).T
        return result

    def _residual(self, rough: Floats, term: int) -> tuple[Floats, Floats, float]:
        products = self.objective.reduce(lambda part: part.column_sums(part.weight * part.times(rough)))
        combination = rough - self._explained(products[None], np.array([term]))[0]
        residual = self.objective.by_row(lambda part: part.times(combination))
        return combination, residual, float(np.sqrt(self.objective.weight @ residual**2))
