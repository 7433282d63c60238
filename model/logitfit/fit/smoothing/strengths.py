"""Estimates the priors' strengths from the marginal likelihood, by Wood and Fasiolo's (2017) update."""

from collections.abc import Mapping

import numpy as np

from logitfit.data import Floats
from logitfit.fit.setup import Setup
from logitfit.fit.smoothing.priors import OWN, OWN_STRENGTH, USUAL_STRENGTHS, components

Key = tuple[str, str]
"""A term's label, and a kind of component."""
_RANGE = (1e-3, 1e6)
# Each strength has a prior of its own, worth this many effective coefficients.
_OWN_PULL, _PULL_TO_THE_LIKE, _STEADYING = 1.0, 2.0, 0.6


class Strengths:
    """Its matrices and vectors are in standardised units, and for the mean loss."""

    def __init__(self, setup: Setup, known: Mapping[Key, float]) -> None:
        """Main effects keep the strengths that are `known`. For other terms, those are starts."""
        self._rows, self._size = setup.evidence, setup.design.size
        self._spans, self._matrices, keys, ranks = list[slice](), list[Floats](), list[Key](), list[int]()
        for placed in setup.encoding.shrunken:
            span = slice(placed.span.start + 1, placed.span.stop + 1)
            for kind, matrix, rank in components(placed.term, setup.spread[span]):
                self._spans.append(span)
                self._matrices.append(matrix * np.outer(setup.design.factor[span], setup.design.factor[span]))
                keys.append((placed.term.label(placed.features), kind))
                ranks.append(rank)
        self._keys, self._ranks, self._kinds = keys, np.array(ranks), np.array([kind for _, kind in keys])
        self._start = np.array([known.get(key, USUAL_STRENGTHS.get(key[1], OWN_STRENGTH)) for key in keys])
        self._is_held = np.array([key in known for key in keys], bool) & (self._kinds != OWN)
        self._values: Floats = self._start

    @property
    def by_key(self) -> dict[Key, float]:
        return dict(zip(self._keys, self._values.tolist(), strict=True))

    def precision(self) -> Floats:
        total = np.zeros((self._size, self._size))
        for span, matrix, strength in zip(self._spans, self._matrices, self._values, strict=True):
            total[span, span] += strength / self._rows * matrix
        return total

    def _effective_counts(self, inverse: Floats) -> Floats:
        """Of each component's coefficients, given the inverse of the Hessian with the priors."""
        traces = [
            np.vdot(inverse[span, span], each) for span, each in zip(self._spans, self._matrices, strict=True)
        ]
        counts: Floats = (self._ranks - self._values * traces / self._rows).clip(min=1e-9)
        return counts

    def update(self, theta: Floats, inverse: Floats) -> None:
        counts = self._effective_counts(inverse)
        pairs = zip(self._spans, self._matrices, strict=True)
        squares = np.array([theta[span] @ matrix @ theta[span] for span, matrix in pairs]).clip(min=0)
        new = (counts + _OWN_PULL) / (squares + _OWN_PULL / self._start)
        # One component seldom has enough coefficients to go by, so it is pulled to the others of its kind.
        alone = np.log((counts + _STEADYING) / (squares + _STEADYING / self._values))
        for kind, usual in USUAL_STRENGTHS.items():
            weights = (self._kinds == kind) * counts / (counts + _PULL_TO_THE_LIKE)
            centre = np.exp((weights @ alone + np.log(usual)) / (weights.sum() + 1))
            pulled = (counts + _PULL_TO_THE_LIKE) / (squares + _PULL_TO_THE_LIKE / centre)
            new = np.where(self._kinds == kind, pulled, new)
        self._values = np.where(self._is_held, self._start, new.clip(*_RANGE))
