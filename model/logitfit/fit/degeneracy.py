"""Finds the aliased and the separated terms among those that no penalty holds, and a prior for the latter."""

from dataclasses import replace

import numpy as np

from logitfit.base.memory import reserve
from logitfit.base.wording import listed
from logitfit.data import Bools, Floats, Ints
from logitfit.errors import FitError
from logitfit.fit.basis import find_basis
from logitfit.fit.separation import find_separated
from logitfit.fit.setup import Setup
from logitfit.solvers.minimizer import Minimizer
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Trace

_PRIOR_SD_PER_SPAN = 2.5


def diagnose(setup: Setup, among: Bools, trace: Trace, rows: Ints | None = None) -> tuple[Bools, Bools]:
    """The aliased and the separated terms of the model that has only the terms `among` and these rows."""
    terms = np.flatnonzero(among | (np.arange(len(among)) == 0))
    objective, whole = replace(setup.objective, offset=None), setup.design
    if len(terms) < whole.size or rows is not None:
        copies = (2 if rows is None else 3) * min(1, len(terms) / max(1, whole.dense_width))
        reserve(copies * whole.rows * whole.row_bytes, "Checking the unpenalized terms")
        blocks, y, weight = whole.blocks.select(terms), objective.y, objective.weight
        if rows is not None:
            blocks, y, weight = blocks.take(rows), y[rows], weight[rows] / weight[rows].sum()
        design = whole.of(blocks).scaled(whole.centre[terms], whole.factor[terms])
        objective = replace(objective, design=design, y=y, weight=weight)
    basis = find_basis(objective, setup.free[terms], Minimizer(objective).sample)
    aliased, separated = np.zeros((2, whole.size), dtype=bool)
    aliased[terms] = basis.aliased
    lower, upper = np.isfinite(setup.bounds[:, terms])
    limits = np.vstack([np.eye(len(terms))[lower], -np.eye(len(terms))[upper]])
    separated[terms] = find_separated(basis, None, trace, limits)
    return aliased, separated


def refuse_if_mle(setup: Setup, separated: Bools) -> None:
    if setup.options.estimator == "mle" and separated.any():
        names = listed(setup.names(separated))
        raise FitError(
            f"No maximum-likelihood estimate exists, because the labels are separated by {names}. "
            'Use estimator "auto" or "firth", add a penalty, or leave those features out.'
        )


def restrain(setup: Setup, aliased: Bools, separated: Bools) -> Penalty:
    """The bounds, the aliased terms held, and the weak prior as a ridge on the mean loss."""
    precision: Floats = np.zeros(len(separated))
    for term in np.flatnonzero(separated).tolist():
        span = setup.design.blocks.span(term) or 2 * setup.spread[term] or 1 / setup.design.factor[term]
        precision[term] = (span * setup.design.factor[term] / _PRIOR_SD_PER_SPAN) ** 2 / setup.total_weight
    return replace(setup.restraint, ridge=precision, free=setup.free & ~aliased)
