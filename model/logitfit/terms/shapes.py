"""Learns the bases of `s()`, `values()` and `bins()`: their knots, levels and edges."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitfit.data import Bools, Floats
from logitfit.formula.transforms import as_held, transformed
from logitfit.formula.variables import Variable
from logitfit.inputs.schema import CategoryFeature, VectorFeature
from logitfit.inputs.weights import effective_size
from logitfit.options import Direction, Spec
from logitfit.terms.bases.smooth import Bins, CommonValues, Groups, Hats
from logitfit.terms.bases.steps import all_levels
from logitfit.terms.binning import choose_edges, choose_groups
from logitfit.terms.text import MOST_SHRUNKEN_WORDS
from logitfit.values.columns import TrainingSet

_MOST_KNOTS, _KNOTS_IN_ALL = 16, 400
_LEVELS_IN_ALL, _LEAST_LEVELS_IN_ALL = 2400, 500
# Of the rarer label, at the usual rate. A recipe spends no time on more levels that have fewer.
_ROWS_OF_A_TELLING_LEVEL = 3
# The share of the values that lies beyond each end knot.
_TAIL = 0.003
_MOST_COMMON_VALUES, _ROWS_OF_A_COMMON_VALUE = 100, 10


class Tally(NamedTuple):
    """A number's distinct ordinary values in rising order, or a category's codes."""

    values: Floats
    rows: Floats
    positives: Floats


@dataclass
class Shapes:
    training: TrainingSet
    spec: Spec
    features: dict[str, Any]
    columns: dict[str, Any]
    _tallies: dict[Variable, Tally] = field(default_factory=dict)

    @cached_property
    def rarer_rows(self) -> float:
        """How many rows have the rarer label, which is what limits the detail that can be learnt."""
        share = float(np.average(self.training.y, weights=self.training.weight))
        return min(share, 1 - share) * self._evidence

    @cached_property
    def _evidence(self) -> float:
        return effective_size(self.training)

    @cached_property
    def _shaped(self) -> list[Any]:
        assert self.training.formula
        names = {each.column for term in self.training.formula.terms for each in term if each.shape == "s"}
        return [feature for name, feature in self.features.items() if name in names]

    @cached_property
    def most_knots(self) -> int:
        numbers = sum(not isinstance(feature, CategoryFeature) for feature in self._shaped)
        return int(
            max(2, min(_MOST_KNOTS, max(math.sqrt(self.rarer_rows), 4), _KNOTS_IN_ALL / max(numbers, 1)))
        )

    @cached_property
    def _most_levels(self) -> int:
        assert self.training.formula
        formula = self.training.formula
        categories = [each for each in self._shaped if isinstance(each, CategoryFeature)]
        lists = sum(len(each.means) for each in self.features.values() if isinstance(each, VectorFeature))
        room = _LEVELS_IN_ALL - lists - MOST_SHRUNKEN_WORDS * bool(formula.texts)
        if formula.recipe:
            least = _ROWS_OF_A_TELLING_LEVEL / self.rarer_rows
            room = min(
                room,
                sum(share >= least for each in categories for share in [*each.shares, each.missing_share]),
            )
        room, widths = max(room, _LEAST_LEVELS_IN_ALL), [len(all_levels(each)) for each in categories]
        for taken, width in enumerate(sorted(widths)):
            if width > room / (len(widths) - taken):
                return max(2, room // (len(widths) - taken))
            room -= width
        return max(widths)

    def main(self, variable: Variable) -> Hats | Groups | Bins | CommonValues:
        is_category = isinstance(self.features[variable.column], CategoryFeature)
        if variable.shape == "bins":
            return self._groups_by_rate(variable) if is_category else self._bins(variable)
        if variable.shape == "values":
            return self.common_values(variable)
        if is_category:
            return self._commonest(variable, self._most_levels, pools=False)
        coding = "steps" if variable.column in self.spec.monotone else "contrasts"
        return self._hats(variable, self.most_knots, _TAIL, coding)

    def side(self, variable: Variable, width: int) -> Hats | Groups:
        """One of a pair's two bases, of about this many columns at most."""
        if isinstance(feature := self.features[variable.column], CategoryFeature):
            return self._commonest(variable, width, pools=True)
        knots = max(2, width - bool(feature.missing_share) - len(self.special(variable)))
        return self._hats(variable, knots, 0.5 / knots, "all")

    def common_values(self, variable: Variable) -> CommonValues:
        """Only those that float32 holds too, since they must match exactly."""
        values, rows, _ = self.tally(variable)
        with np.errstate(over="ignore"):
            usable = np.flatnonzero((rows >= _ROWS_OF_A_COMMON_VALUE) & (values.astype(np.float32) == values))
        common = usable[np.argsort(-rows[usable], kind="stable")[:_MOST_COMMON_VALUES]]
        return CommonValues(special=np.sort(values[common]).tolist())

    def special(self, variable: Variable) -> list[float]:
        return sorted(set(map(float, self.spec.special.get(variable.column, ()))))

    def ordinary(self, variable: Variable, raw: Floats) -> tuple[Bools, Floats]:
        """The rows with no gap or special code, and the variable's values there."""
        rows = ~(np.isnan(raw) | np.isin(raw, as_held(self.special(variable), raw)))
        return rows, transformed(raw[rows].astype(float, copy=False), variable.transforms)

    def tally(self, variable: Variable) -> Tally:
        key = Variable(variable.column, variable.transforms)
        if key not in self._tallies:
            self._tallies[key] = self._count(key)
        return self._tallies[key]

    def _count(self, variable: Variable) -> Tally:
        training, column = self.training, self.columns[variable.column]
        y, weight = training.y, training.weight
        if isinstance(feature := self.features[variable.column], CategoryFeature):
            values, places = np.arange(len(all_levels(feature)), dtype=float), column.codes
        else:
            if some := training.sample:
                column, y, weight = column.take(some.rows), y[some.rows], some.weight
            rows, ordinary = self.ordinary(variable, column.values)
            values, places = np.unique(ordinary, return_inverse=True)
            y, weight = y[rows], None if weight is None else weight[rows]
        weight = (np.ones(len(y)) if weight is None else weight) * (self._evidence / training.total_weight)
        totals = (np.bincount(places, each, len(values)).astype(float) for each in (weight, weight * y))
        return Tally(values, *totals)

    def _hats(self, variable: Variable, most: int, tail: float, coding: Any) -> Hats:
        """Knots lie at quantiles, in which a value weighs the root of its rows, so that a spike takes few."""
        values, rows, _ = self.tally(variable)
        if not len(values):
            values, rows = np.zeros(1), np.ones(1)
        shares = np.sqrt(rows) / np.sqrt(rows).sum()
        below, places = np.cumsum(shares), np.arange(len(values))
        if len(values) > most:
            spread = np.unique(np.searchsorted(below[:-1], np.linspace(tail, 1 - tail, most)))
            places = spread if len(spread) > 1 else places[[0, -1]]
        ranks = (below - shares / 2)[places]
        return Hats(
            knots=values[places].tolist(),
            ranks=((ranks - ranks[0]) / (np.ptp(ranks) or 1)).tolist(),
            coding=coding,
            transforms=list(variable.transforms),
            special=self.special(variable),
        )

    def _commonest(self, variable: Variable, most: int, pools: bool) -> Groups:
        """The other levels share one of the columns, or else have none."""
        rows = self.tally(variable).rows
        own = most - (pools and len(rows) > most)
        common = np.sort(np.argsort(-rows, kind="stable")[:own])
        groups = np.full(len(rows), own if pools else -1)
        groups[common] = np.arange(len(common))
        return Groups(function="s", groups=groups.tolist())

    def _groups_by_rate(self, variable: Variable) -> Groups:
        _, rows, positives = self.tally(variable)
        count = len(self.features[variable.column].levels)
        groups = choose_groups(rows[:count], positives[:count]) if count else []
        return Groups(function="bins", groups=groups + [max(groups, default=-1) + 1] * (len(rows) - count))

    def _bins(self, variable: Variable) -> Bins:
        assert self.training.formula
        directions: list[Direction | None] = [self.spec.monotone.get(variable.column)]
        if self.training.formula.recipe and directions == [None]:
            directions = ["increasing", "decreasing"]
        tally = self.tally(variable)
        edges, direction = choose_edges(*tally, directions) if len(tally.values) else ([], None)
        return Bins(
            edges=edges,
            direction=direction,
            transforms=list(variable.transforms),
            special=self.special(variable),
        )
