"""The normal prior of each shrunken term: its precision is the sum of its components' strength · matrix."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from logitfit.data import Floats
from logitfit.terms.bases.smooth import Bins, CommonValues, Hats
from logitfit.terms.product import ProductTerm, StoredBasis
from logitfit.terms.term import Term

USUAL_STRENGTHS = {"trend": 0.3, "rough": 1.0, "step": 4.0, "level": 4.0, "mark": 1.0, "wide": 0.3}
"""Of each kind of component in a main effect. One over the variance of an effect in log-odds."""
OWN, OWN_STRENGTH = "own", 10.0
"""For a pair or common values, which borrow no strength from their like."""
_MARK_VARIANCE, _LEVEL_VARIANCE, _CONSTANT_VARIANCE = 4.0, 1.4, 0.3


class Component(NamedTuple):
    kind: str
    matrix: Floats
    rank: int


def components(term: Term, spread: Floats) -> Iterator[Component]:
    """`spread` is that of each of its columns."""
    if not isinstance(term, ProductTerm):
        # In these units, a strength is one over the variance of the whole term's effect.
        if len(spread):
            yield Component("wide", np.eye(len(spread)) * (float(spread @ spread) or 1), len(spread))
        return
    basis, width = term.bases[0], len(term.column_means)
    if len(term.bases) == 2:
        first, second = (np.linalg.inv(side_covariance(each) + _CONSTANT_VARIANCE) for each in term.bases)
        yield Component(OWN, np.kron(second, first).astype(float), width)
    elif isinstance(basis, Hats | Bins):
        for kind, contrasts in _contrasts(basis, width):
            if rank := len(contrasts) - (kind == "rough"):
                yield Component(kind, contrasts.T @ contrasts, rank)
    else:
        yield Component(OWN if isinstance(basis, CommonValues) else "level", np.eye(width), width)


def _contrasts(basis: Hats | Bins, width: int) -> Iterator[tuple[str, Floats]]:
    """Combinations of the coefficients that are independent under the prior, with equal variances."""
    own, means = len(basis.heights), np.array(basis.means)
    # A gap or a special code is shrunk towards the mean of the ordinary rows.
    ordinary = np.append(means[:own], np.zeros(width - own)) / max(1 - means[own:].sum(), 1e-12)
    yield "mark", np.eye(width)[own:] - ordinary
    rises = np.diff(np.pad(basis.heights, ((0, width - own), (0, 0)))).T
    if isinstance(basis, Bins):
        yield "step", rises
    elif own:
        # A straight line in the value, plus a random walk in the rank.
        in_rank, in_value = np.diff(basis.ranks), np.diff(basis.knots) / np.ptp(basis.knots)
        trend = (in_value / in_rank) @ rises / (in_value @ (in_value / in_rank))
        yield "trend", trend[None]
        yield "rough", (rises - np.outer(in_value, trend)) / np.sqrt(in_rank)[:, None]


def side_covariance(basis: StoredBasis) -> Floats:
    """Of one side of a pair. It has a mean of 0 over the rows, so that the pair holds no main effect."""
    shares = np.array(basis.means)
    if not isinstance(basis, Hats):
        return centred(_LEVEL_VARIANCE * np.eye(len(shares)), shares)
    knots, distances = len(basis.knots), np.abs(np.subtract.outer(basis.ranks, basis.ranks))
    along = centred(-2 * np.sqrt(distances), shares[:knots] + 1e-12)
    return centred(block_diag(along, _MARK_VARIANCE * np.eye(len(shares) - knots)), shares)


def centred(covariance: Floats, shares: Floats) -> Floats:
    less_mean = np.eye(len(shares)) - shares / shares.sum()
    return np.asarray(less_mean @ covariance @ less_mean.T)
