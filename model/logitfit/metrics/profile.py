"""The training distribution that a model keeps, taken from a sample of the rows."""

import math

import numpy as np
from scipy.sparse import csr_array

from logitfit.base.threads import dot
from logitfit.data import Floats, Ints, Matrix
from logitfit.inputs.schema import CategoryFeature
from logitfit.inputs.selection import pick_columns, recode
from logitfit.metrics.bins import decile_edges, level_bins, number_bins
from logitfit.model.metrics import Distribution, TrainingProfile
from logitfit.model.records import Equation
from logitfit.model.small_bins import FEWEST_ROWS, without_small
from logitfit.scoring.explanations import contributions
from logitfit.scoring.margins import Effects
from logitfit.values.columns import CategoryColumn, Inputs, NumberColumn, TrainingSet, take_inputs

MAX_FEATURES = 1000
"""A wider model keeps the features that move its score most."""
MAX_LEVELS = 30
_SAMPLE_CELLS = 200_000
_FEWEST_ROWS, _MOST_ROWS = 2000, 10_000


class _Sample:
    """Rows drawn at random, with enough of a rare label for its rates to mean something."""

    def __init__(self, training: TrainingSet, probabilities: Floats, size: int) -> None:
        self.inputs, self.weight, y = training.inputs, training.weight, training.y
        self._counts = training.counts
        if len(training) > 1.5 * size:
            rows, stands_for = _draw(training, size)
            self.inputs, y, probabilities = take_inputs(self.inputs, rows), y[rows], probabilities[rows]
            self.weight = None if self.weight is None else self.weight[rows]
            self._counts = None if self._counts is None else self._counts[rows]
            mass = stands_for if self.weight is None else stands_for * self.weight
        else:
            mass = np.ones(len(y)) if self.weight is None else self.weight
        self.share: Floats = mass / mass.sum(dtype=float)
        self.probabilities = probabilities
        self._observed, self._fitted = self.share * y, self.share * probabilities

    def number(self, name: str, values: Floats, importance: float = 0.0) -> Distribution:
        values = values.astype(float, copy=False)
        edges = decile_edges(values, self.weight)
        bins = number_bins(values, edges)
        shares = np.bincount(bins, self.share, len(edges) + 2).tolist()
        found = Distribution(
            name=name,
            edges=edges,
            shares=shares,
            means=[*_means(bins, self.share * values, shares)[:-1], None],
            observed=_means(bins, self._observed, shares),
            fitted=_means(bins, self._fitted, shares),
            importance=importance,
        )
        return self._without_small(found, bins)

    def category(self, feature: CategoryFeature, column: CategoryColumn, importance: float) -> Distribution:
        commonest = np.sort(np.argsort(np.negative(feature.shares), kind="stable")[:MAX_LEVELS])
        levels = [feature.levels[code] for code in commonest]
        bin_of_code = level_bins(column, levels)
        bins = bin_of_code.take(column.codes)
        sampled = np.bincount(bins, self.share, len(levels) + 2).tolist()
        found = Distribution(
            name=feature.name,
            levels=levels,
            shares=np.bincount(bin_of_code, [*feature.shares, feature.missing_share, 0.0]).tolist(),
            observed=_means(bins, self._observed, sampled),
            fitted=_means(bins, self._fitted, sampled),
            importance=importance,
        )
        return self._without_small(found, bins)

    def _without_small(self, found: Distribution, bins: Ints) -> Distribution:
        return without_small(found, np.bincount(bins, self._counts, len(found.shares)).tolist())

    def deviation(self, values: Floats) -> float:
        centred = values - dot(self.share, values)
        return math.sqrt(dot(self.share * centred, centred))


def profile_training(equation: Equation, training: TrainingSet, probabilities: Floats) -> TrainingProfile:
    schema, effects = equation.schema, Effects(equation)
    size = min(max(_SAMPLE_CELLS // max(len(schema.features), 1), _FEWEST_ROWS), _MOST_ROWS)
    sample = _Sample(training, probabilities, size)
    inputs = recode(schema, sample.inputs)
    indices = _main_features(effects, inputs, sample)
    features, moves = [], contributions(effects, inputs, len(sample.share)) if effects.pieces else None
    for index, column in zip(indices, pick_columns(schema, inputs, indices), strict=True):
        feature = schema.features[index]
        importance = sample.deviation(effects.of(index, column) if moves is None else moves[:, index])
        if isinstance(column := effects.as_profiled(index, column), NumberColumn):
            features.append(sample.number(feature.name, column.values, importance))
        elif isinstance(feature, CategoryFeature):
            features.append(sample.category(feature, column, importance))
    # Equal rows may differ in a score's last bit, and no edge must fall between them.
    score = sample.number("score", sample.probabilities.round(12))
    return TrainingProfile(rows=len(sample.share), score=score, features=features, fewest_rows=FEWEST_ROWS)


def _draw(training: TrainingSet, size: int) -> tuple[Ints, Floats]:
    """Sorted rows, and how many rows of the whole each stands for."""
    random, y = np.random.default_rng(0), training.y
    rows = random.choice(len(y), size, replace=False, shuffle=False)
    positives = np.count_nonzero(y)
    rare = positives < len(y) / 2
    if min(positives, len(y) - positives) < len(y) / 10:
        members = np.flatnonzero(y == rare)
        extra = random.choice(members, min(len(members), size // 10), replace=False, shuffle=False)
        rows = np.concatenate([rows[y[rows] != rare], extra])
    rows.sort()
    drawn = np.count_nonzero(y[rows])
    return rows, np.where(y[rows], positives / drawn, (len(y) - positives) / (len(rows) - drawn))


def _main_features(effects: Effects, inputs: Inputs, sample: _Sample) -> list[int]:
    if len(effects.slopes) <= MAX_FEATURES:
        return list(range(len(effects.slopes)))
    if isinstance(inputs, Matrix):
        values, share = inputs.values, sample.share
        if isinstance(values, csr_array):
            variance = np.maximum(share @ values.power(2) - (share @ values) ** 2, 0)
        else:
            variance = share @ (values - share @ values) ** 2
        importance = np.abs(effects.slopes) * np.sqrt(variance)
    else:
        importance = np.array(
            list(map(sample.deviation, contributions(effects, inputs, len(sample.share)).T))
        )
    return sorted(np.argpartition(-importance, MAX_FEATURES)[:MAX_FEATURES].tolist())


def _means(bins: Ints, weighted: Floats, shares: list[float]) -> list[float | None]:
    totals = np.bincount(bins, weighted, len(shares)).tolist()
    return [total / share if share else None for total, share in zip(totals, shares, strict=True)]
