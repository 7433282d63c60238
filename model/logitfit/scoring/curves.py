"""Each feature's effect along its values, with a confidence band."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
from scipy.sparse import csr_array

from logitfit.base.memory import reserve
from logitfit.base.record import Record
from logitfit.data import Floats, Ints
from logitfit.formula.transforms import outside_domain
from logitfit.inputs.schema import CategoryFeature, Feature, NumberFeature, TextFeature, VectorFeature
from logitfit.model.metrics import Distribution
from logitfit.model.records import Model
from logitfit.terms.blocks import Blocks
from logitfit.terms.encoding import Placed
from logitfit.terms.piecewise import NumberAxis
from logitfit.terms.product import ProductTerm
from logitfit.terms.text import TextTerm
from logitfit.values.columns import CategoryColumn, Column, NumberColumn, TextColumn

MAX_LEVELS = 100
_EVEN_POINTS = 21


@dataclass(frozen=True, kw_only=True)
class Point(Record):
    value: float | str | None
    """A number, a date's days since 1970-01-01, a level, a word, or null for a gap."""
    effect: float
    """In log-odds, beside the training average. Other features in an interaction are at their averages."""
    ci_low: float | None = None
    ci_high: float | None = None


@dataclass(frozen=True, kw_only=True)
class FeatureEffect(Record):
    feature: str
    importance: float
    """The standard deviation of its contribution over the training rows."""
    curve: list[Point]


class Curves:
    def __init__(self, model: Model) -> None:
        self._model, self._beta = model, np.array(model.beta)
        profiled = {bins.name: bins for bins in model.profile.features}
        places = {
            each.name: place for place, each in enumerate(model.schema.features) if each.name in profiled
        }
        ranked = sorted(places, key=lambda name: -profiled[name].importance)
        self.strongest = [(places[name], profiled[name]) for name in ranked]
        """The features that the model has a profile of, each with its place in the schema."""

    def of(self, place: int, bins: Distribution, level: float = 0.95) -> FeatureEffect:
        if (grid := self.grid(place, bins)) is None:
            return FeatureEffect(feature=bins.name, importance=bins.importance, curve=[])
        column, values = grid
        terms = [self._along(each, place, column) for each in self._terms_of(place)]
        columns = np.concatenate([np.zeros(0, int), *(columns for columns, _ in terms)])
        rows = np.hstack([np.zeros((len(values), 0)), *(rows for _, rows in terms)])
        with np.errstate(over="ignore", invalid="ignore"):
            effects = rows @ self._beta[columns]
            ends = [effects + sign * reach for reach in self._reach(columns, rows, level) for sign in (-1, 1)]
        curve = [
            Point(value=value, **dict(zip(("effect", "ci_low", "ci_high"), numbers, strict=False)))
            for value, numbers in zip(values, np.nan_to_num([effects, *ends]).T.tolist(), strict=True)
        ]
        return FeatureEffect(feature=bins.name, importance=bins.importance, curve=curve)

    def grid(self, place: int, bins: Distribution) -> tuple[Column, Sequence[float | str | None]] | None:
        """Where a feature's curve is given: for a text at its strongest words, and for a list nowhere."""
        feature: Feature = self._model.schema.features[place]
        if isinstance(feature, VectorFeature):
            return None
        if isinstance(feature, TextFeature):
            [(term, _, _, span)] = self._terms_of(place)
            assert isinstance(term, TextTerm)
            words = [
                term.words[each] for each in np.argsort(-np.abs(self._beta[span]), kind="stable")[:MAX_LEVELS]
            ]
            return TextColumn(feature.name, words, csr_array(np.eye(len(words)))), words
        gap = [None] * bool(feature.missing_share)
        if isinstance(feature, CategoryFeature):
            codes = np.sort(np.argsort(np.negative(feature.shares), kind="stable")[:MAX_LEVELS]).tolist()
            every = np.array(codes + [len(feature.levels)] * len(gap), int)
            return CategoryColumn(feature.name, every, feature.levels), [
                *map(feature.levels.__getitem__, codes),
                *gap,
            ]
        values = [*self._numbers(feature, bins, self.number_axes(place)).tolist(), *gap]
        return NumberColumn(feature.name, np.array(values, float)), values

    def number_axes(self, place: int) -> list[NumberAxis]:
        axes = (
            pieces.axis
            for term, placed in self._model.encoding.products
            if place in placed.places
            for pieces, own in zip(term.pieces(placed.features), placed.places, strict=True)
            if own == place
        )
        return [axis for axis in axes if isinstance(axis, NumberAxis)]

    def _terms_of(self, place: int) -> list[Placed]:
        return [each for each in self._model.encoding.placed if place in each.places]

    def _numbers(self, feature: NumberFeature, bins: Distribution, axes: list[NumberAxis]) -> Floats:
        """The deciles and the ends, and where it may bend, its knots and even steps too."""
        special = sorted({code for axis in axes for code in axis.special})
        known = [*(bins.edges or ()), *self._model.schema.ranges.get(feature.name, ()), feature.mean]
        if special:
            # The ends, the mean, and an edge beside a code may all lie where no ordinary value does.
            ordinary = (
                mean for mean in bins.means or () if mean is not None and not np.isclose(mean, special).any()
            )
            known = list(ordinary) or known
        values = np.array(known)
        if axes:
            knots = [edge for axis in axes if not axis.transforms for edge in axis.edges]
            steps = [
                np.nextafter(edge, np.inf)
                for axis in axes
                if not (axis.transforms or axis.degree)
                for edge in axis.edges
            ]
            values = np.concatenate([values, np.linspace(min(known), max(known), _EVEN_POINTS), knots, steps])
        for axis in axes:
            values = values[~outside_domain(values, axis.transforms, special)]
        return np.union1d(values, special)

    def _along(self, placed: Placed, place: int, column: Column) -> tuple[Ints, Floats]:
        """A term's coefficients, and its centred columns at these values."""
        term, places, features, span = placed
        means, columns = self._model.encoding.means, np.arange(span.start, span.stop)
        if isinstance(term, ProductTerm):
            return columns, term.along(features, [column if each == place else None for each in places])
        if term.inputs is None:
            assert isinstance(column, NumberColumn)
            return np.array([place]), column.values[:, None] - means[place]
        reserve(24 * column.rows * len(columns), f"The effects of {len(columns):,} terms")
        blocks = Blocks.of(column.rows, 1 + len(columns), term.encode(features, [column], 1))
        return columns, blocks.all_dense().dense[0].values - means[span]

    def _reach(self, columns: Ints, rows: Floats, level: float) -> list[Floats]:
        """Empty if the model has no covariance."""
        if self._triangle is None:
            return []
        reserve(32 * len(columns) ** 2, f"A band from {len(columns):,} terms")
        later, earlier = np.maximum.outer(columns, columns) + 1, np.minimum.outer(columns, columns) + 1
        variances = (rows @ self._triangle[later * (later + 1) // 2 + earlier] * rows).sum(axis=1)
        return [NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(variances.clip(min=0))]

    @cached_property
    def _triangle(self) -> Floats | None:
        covariance = self._model.covariance
        return np.array(covariance.centred) if covariance and covariance.centred else None
