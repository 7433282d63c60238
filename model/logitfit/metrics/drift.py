"""How far new rows have moved from the training distribution."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from logitfit.base.record import Record
from logitfit.data import Floats, Matrix
from logitfit.inputs.selection import pick_columns
from logitfit.metrics.bins import level_bins, number_bins
from logitfit.model.metrics import Distribution
from logitfit.model.records import Model
from logitfit.scoring.margins import Effects
from logitfit.values.columns import CategoryColumn, Inputs

# The usual floor, which keeps the index finite where a bin is empty on one side.
_LEAST_SHARE = 1e-4


@dataclass(frozen=True, kw_only=True)
class FeatureDrift(Record):
    psi: float
    """The population stability index. By custom, under 0.1 is stable and over 0.25 is a major shift."""
    missing_rate: float
    training_missing_rate: float
    unseen_rate: float
    """The share of rows with a level that training never saw."""


@dataclass(frozen=True, kw_only=True)
class Drift(Record):
    score: float | None
    """The population stability index of the probability. Null if the equation was edited after the fit."""
    features: dict[str, FeatureDrift]


class DriftCounter:
    """Counts rows into the training profile's bins, a batch at a time."""

    def __init__(self, model: Model, effects: Effects) -> None:
        self._effects = effects
        self._schema, self._profile = model.schema, model.profile
        profiled = {distribution.name: distribution for distribution in model.profile.features}
        self._features = {
            i: profiled[f.name] for i, f in enumerate(model.schema.features) if f.name in profiled
        }
        self._counts = {index: np.zeros(len(each.shares)) for index, each in self._features.items()}
        self._unseen = dict.fromkeys(self._features, 0.0)
        self._score = np.zeros(len(model.profile.score.shares) if model.profile.score else 0)

    def add(self, inputs: Inputs, probabilities: Floats, weight: Floats | None) -> None:
        """A probability of NaN marks a row that has no score."""
        if self._profile.score:
            self._score += _count(self._profile.score, probabilities, weight)
        if isinstance(inputs, Matrix) and isinstance(inputs.values, csr_array):
            self._add_sparse(inputs.values, np.ones(len(probabilities)) if weight is None else weight)
            return
        columns = pick_columns(self._schema, inputs, list(self._features))
        for (index, training), column in zip(self._features.items(), columns, strict=True):
            if isinstance(column := self._effects.as_profiled(index, column), CategoryColumn):
                by_code = np.bincount(column.codes, weight, len(column.levels) + 2)
                self._counts[index] += np.bincount(level_bins(column, training.levels or []), by_code)
                self._unseen[index] += float(by_code[-1])
            else:
                self._counts[index] += _count(training, column.values, weight)

    def _add_sparse(self, values: csr_array, weight: Floats) -> None:
        columns, total = values[:, np.array(list(self._features), dtype=int)].tocsc(), weight.sum()
        for place, (index, training) in enumerate(self._features.items()):
            stored = slice(columns.indptr[place], columns.indptr[place + 1])
            counts = _count(training, columns.data[stored], weight[columns.indices[stored]])
            counts[np.searchsorted(training.edges or [], 0.0)] += total - counts.sum()
            self._counts[index] += counts

    def result(self) -> Drift:
        features = {
            training.name: FeatureDrift(
                psi=stability_index(training.shares, self._counts[index]),
                missing_rate=float(self._counts[index][-1] / self._counts[index].sum()),
                training_missing_rate=self._schema.features[index].missing_share,
                unseen_rate=float(self._unseen[index] / self._counts[index].sum()),
            )
            for index, training in self._features.items()
        }
        score = stability_index(self._profile.score.shares, self._score) if self._profile.score else None
        return Drift(score=score, features=features)


def stability_index(expected_shares: list[float], counts: Floats) -> float:
    expected, actual = np.maximum(np.array([expected_shares, counts / counts.sum()]), _LEAST_SHARE)
    return float(np.sum((actual - expected) * np.log(actual / expected)))


def _count(training: Distribution, values: Floats, weight: Floats | None) -> Floats:
    bins = number_bins(values, training.edges or [])
    return np.bincount(bins, weight, len(training.shares)).astype(float)
