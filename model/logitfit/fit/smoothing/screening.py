"""Finds the pairs and the common values that would add most to a fit of main effects, from its residuals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.data import Floats, Ints
from logitfit.fit.smoothing.priors import centred, side_covariance
from logitfit.formula.variables import Variable
from logitfit.inputs.schema import CategoryFeature
from logitfit.terms.learning import Learner
from logitfit.terms.product import ProductTerm
from logitfit.values.columns import Column

MOST_COLUMNS = 64
"""Only the strongest are tried."""
_MOST_PAIRS, _GRID = 30, 14
# A pair has cells for each special code, which would leave its grid no knots.
_MOST_CODES = 6
_TERMS_IN_ALL, _TERMS_A_ROOT_ROW, _LEAST_ROOM = 1000, 50, 100
# The variances that a term's effects may have, and how many pairs are expected to have each.
_VARIANCES = np.array([0, 0.003, 0.01, 0.03, 0.1, 0.3, 1])
_PRIOR_PAIRS = np.array([3, 1, 0.5, 0.25, 0.1, 0.1, 0.1])
# In log likelihood.
_LEAST_GAIN_OF_VALUES, _PRICE_OF_A_PAIR, _LEAST_PRICE_OF_A_TERM = 3.0, 0.55, 0.005


class Candidate(NamedTuple):
    term: ProductTerm
    variance: float


class _Side(NamedTuple):
    cells: Ints
    """Each row's nearest knot, or its level."""
    shapes: Floats
    """The prior's eigenfunctions, by cell, the smoothest first."""
    widths: Ints
    """How many columns it takes to hold the first so many of them."""


class _Grid(NamedTuple):
    """A pair. Its scores and information are by the shapes of both sides."""

    one: _Side
    other: _Side

    def cells(self) -> Ints:
        return self.one.cells * _GRID + self.other.cells

    def scores(self, cells: Ints, residuals: Floats) -> Floats:
        return (
            self.one.shapes.T @ np.bincount(cells, residuals, _GRID**2).reshape(_GRID, -1) @ self.other.shapes
        )

    def information(self, cells: Ints, weights: Floats) -> Floats:
        totals = np.bincount(cells, weights, _GRID**2).reshape(_GRID, -1)
        return self.one.shapes.T**2 @ totals @ self.other.shapes**2


@dataclass
class Screen:
    learner: Learner
    columns: dict[str, Column]
    """Perhaps a sample of the learner's rows."""
    residuals: Floats
    weights: Floats
    """The IRLS weights. Like the residuals, they are of those rows, and count a row as 1."""

    def candidates(self, variables: list[Variable], terms: int) -> list[Candidate]:
        """For a model that has this many terms already."""
        most = min(_TERMS_IN_ALL, _TERMS_A_ROOT_ROW * math.sqrt(self.learner.shapes.rarer_rows))
        room = min(max(most - terms, _LEAST_ROOM), max(MAX_HESSIAN_TERMS - terms, 0))
        found = []
        for _, width, candidate in sorted(self._common_values(variables), key=lambda each: -each[0]):
            if width <= room / 2:
                room -= width
                found.append(candidate)
        variables = [each for each in variables if len(self.learner.shapes.special(each)) <= _MOST_CODES]
        return found + (self._pairs(variables, room) if len(variables) > 1 else [])

    def _common_values(self, variables: list[Variable]) -> Iterator[tuple[float, int, Candidate]]:
        learner, shapes = self.learner, self.learner.shapes
        for variable in variables:
            feature = learner.features[name := variable.column]
            if (
                isinstance(feature, CategoryFeature)
                or len(shapes.tally(variable).values) <= shapes.most_knots
            ):
                continue
            if width := len((basis := shapes.common_values(variable)).special):
                cells, _ = basis.pieces(feature).axis.locate(self.columns[name])
                scores, information = (
                    np.bincount(cells, each, width + 2)[1:-1].astype(float)
                    for each in (self.residuals, self.weights)
                )
                if (gains := _evidence(scores, information)).max() > _LEAST_GAIN_OF_VALUES:
                    yield (
                        gains.max(),
                        width,
                        Candidate(ProductTerm(inputs=[name], bases=[basis]), _VARIANCES[gains.argmax()]),
                    )

    def _side(self, variable: Variable) -> _Side:
        feature, column = (self.learner.features[variable.column], self.columns[variable.column])
        basis = self.learner.shapes.side(variable, _GRID).with_means(
            feature, column, self.weights / self.weights.sum()
        )
        pieces = basis.pieces(feature)
        columns, values = pieces.entries(pieces.axis.locate(column))
        width = len(basis.means)
        cells = np.take_along_axis(columns, values.argmax(axis=0)[None], axis=0)[0]
        shares = np.bincount(cells, self.weights, width) / self.weights.sum() + 1e-12
        covariance = centred(side_covariance(basis), shares)
        variances, vectors = np.linalg.eigh(covariance * np.sqrt(np.outer(shares, shares)))
        shapes = (vectors * np.sqrt(variances.clip(min=0) / shares[:, None]))[:, :0:-1]
        least = 3 + len(self.learner.shapes.special(variable))
        least += not isinstance(feature, CategoryFeature) and feature.missing_share > 0
        return _Side(cells, np.pad(shapes, (0, _GRID - width)), np.arange(2, _GRID + 1).clip(least, width))

    def _pairs(self, variables: list[Variable], room: float) -> list[Candidate]:
        sides, pairs = list(map(self._side, variables)), list(combinations(range(len(variables)), 2))
        grids = [_Grid(sides[a], sides[b]) for a, b in pairs]
        scores, information = np.empty((2, len(pairs), _GRID - 1, _GRID - 1))
        for place, grid in enumerate(grids):
            cells = grid.cells()
            scores[place], information[place] = (
                grid.scores(cells, self.residuals),
                grid.information(cells, self.weights),
            )
        variances = _likely_variances(
            _evidence(*(each.reshape(len(pairs), -1) for each in (scores, information)))
        )
        shrinking = variances[:, None, None] / (1 + information * variances[:, None, None])
        alone = (information * (scores * shrinking) ** 2 / 2).sum(axis=(1, 2))
        # Pairs of related columns show the same thing, so each is judged on what the stronger ones leave.
        gains, residuals = np.zeros((len(pairs), (_GRID - 1) ** 2)), self.residuals.copy()
        for place in np.argsort(-alone, kind="stable")[
            : min(3 * _MOST_PAIRS, (alone > _PRICE_OF_A_PAIR).sum())
        ]:
            grid = grids[place]
            effects = grid.scores(cells := grid.cells(), residuals) * shrinking[place]
            gains[place] = (information[place] * effects**2 / 2).cumsum(axis=0).cumsum(axis=1).ravel()
            moves = (grid.one.shapes @ effects @ grid.other.shapes.T).take(cells)
            residuals -= min(1, residuals @ moves / (self.weights @ moves**2 + 1e-12)) * self.weights * moves
        sizes = np.array([np.outer(sides[a].widths, sides[b].widths).ravel() for a, b in pairs])
        found = []
        for place, cut in _affordable(gains, sizes, room):
            both = [variables[each] for each in pairs[place]]
            widths = (
                sides[each].widths[at] for each, at in zip(pairs[place], divmod(cut, _GRID - 1), strict=True)
            )
            bases = [
                self.learner.shapes.side(variable, int(width))
                for variable, width in zip(both, widths, strict=True)
            ]
            found.append(
                Candidate(
                    ProductTerm(inputs=[each.column for each in both], bases=list(bases)), variances[place]
                )
            )
        return found


def _evidence(scores: Floats, information: Floats) -> Floats:
    """Under each variance, what independent effects on the last axis add to the log marginal likelihood."""
    gains = [
        (scores**2 * each / (1 + each * information) - np.log1p(each * information)).sum(axis=-1) / 2
        for each in _VARIANCES
    ]
    return np.array(gains).T


def _likely_variances(evidence: Floats) -> Floats:
    """Each pair's posterior mean. The prior is fitted to all pairs by EM, which discounts the lucky ones."""
    prior = np.ones(len(_VARIANCES))
    for _ in range(50):
        posterior = softmax(evidence + np.log(prior), axis=1)
        prior = posterior.sum(axis=0) + _PRIOR_PAIRS
    return np.asarray(posterior @ _VARIANCES)


def _affordable(gains: Floats, sizes: Ints, room: float) -> list[tuple[int, int]]:
    """Pairs, each with its best grid at a price for each term, which rises until they fit."""
    price = _LEAST_PRICE_OF_A_TERM
    while True:
        net = gains - price * sizes - _PRICE_OF_A_PAIR
        grids, best = net.argmax(axis=1), net.max(axis=1)
        chosen = np.argsort(-best, kind="stable")[: min(_MOST_PAIRS, np.count_nonzero(best > 0))]
        if sizes[chosen, grids[chosen]].sum() <= room:
            return list(zip(chosen.tolist(), grids[chosen].tolist(), strict=True))
        price *= 1.15
