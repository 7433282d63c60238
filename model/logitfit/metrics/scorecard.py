"""The table of a model whose features are all bins or levels."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.data import Ints, Matrix
from logitfit.formula.syntax import number_text
from logitfit.inputs.schema import MISSING, CategoryFeature
from logitfit.inputs.selection import recode
from logitfit.model.metrics import ScorecardBin
from logitfit.model.records import Equation
from logitfit.model.small_bins import FEWEST_ROWS
from logitfit.options import Scorecard
from logitfit.scoring.margins import Effects
from logitfit.terms.bases.smooth import Bins, Groups
from logitfit.terms.bases.steps import Cut, Levels, Marks, all_levels, range_names
from logitfit.terms.category import CategoryTerm
from logitfit.terms.product import ProductTerm
from logitfit.values.columns import Column, TrainingSet


def scorecard_bins(equation: Equation, training: TrainingSet, scale: Scorecard) -> list[ScorecardBin] | None:
    """None for any other model. A row's points are the sum of those of its bins."""
    features, bases = equation.schema.features, _binning(equation)
    if bases is None or isinstance(inputs := recode(equation.schema, training.inputs), Matrix):
        return None
    effects, table = Effects(equation), list[ScorecardBin]()
    margin = equation.alpha + float(np.array(equation.beta) @ equation.encoding.means)
    # Each feature has an equal share of the average row's points.
    of_the_others = scale.points_for(margin) * (1 - 1 / sum(basis is not None for basis in bases))
    for place, (feature, column, basis) in enumerate(zip(features, inputs, bases, strict=True)):
        if basis is None:
            continue
        bins, names = _bins_of(feature, column, basis)
        counts: Any = np.bincount(2 * bins + training.y, training.weight, 2 * len(names)).reshape(-1, 2)
        counts = counts * (training.sample_size / training.total_weight)
        examples = np.zeros(len(names), int)
        examples[bins] = np.arange(len(bins))
        moves = effects.alone(place, column.take(examples))
        points = scale.points_for(margin + moves) - of_the_others
        rows = np.bincount(bins, training.counts, len(names))
        table += _items(feature.name, names, counts, rows >= FEWEST_ROWS, points.tolist())
    return table


def _binning(equation: Equation) -> list[Any] | None:
    """Each feature's one basis, or None if it has no term."""
    if not equation.is_logistic or not 0 < len(equation.beta) <= MAX_HESSIAN_TERMS:
        return None
    by_place = defaultdict[int, list[Any]](list)
    for term, places, _, _ in equation.encoding.placed:
        bases = term.bases if isinstance(term, ProductTerm) else [Levels()] * isinstance(term, CategoryTerm)
        if len(bases) != 1 or not isinstance(bases[0], Levels | Groups | Cut | Bins | Marks):
            return None
        by_place[places[0]].append(bases[0])
    found = [
        sorted(by_place[place], key=lambda basis: isinstance(basis, Marks))
        for place in range(len(equation.schema.features))
    ]
    is_one_each = all(all(isinstance(each, Marks) for each in bases[1:]) for bases in found)
    return [next(iter(bases), None) for bases in found] if is_one_each else None


def _bins_of(feature: Any, column: Column, basis: Any) -> tuple[Ints, list[str]]:
    """Each row's bin, and their names."""
    cells, _ = basis.pieces(feature).axis.locate(column)
    if not isinstance(feature, CategoryFeature):
        ranges = range_names(
            getattr(basis, "edges", []),
            "all",
            _day if feature.type == "date" and not basis.transforms else number_text,
        )
        return cells, [*ranges, *map(number_text, basis.special), MISSING]
    if not isinstance(basis, Groups) or basis.function == "s":
        return cells.astype(np.intp), all_levels(feature)
    members = [list[str]() for _ in range(max(basis.groups) + 1)]
    for group, level in zip(basis.groups, all_levels(feature), strict=True):
        members[group].append(level)
    return np.take(basis.groups, cells), list(map(", ".join, members))


def _day(days: float) -> str:
    return np.datetime_as_string(
        np.datetime64(math.floor(min(max(days, -1e9), 1e9) * 86_400), "s"), unit="auto"
    )


def _items(
    feature: str, names: list[str], counts: Any, are_large: Any, points: list[float]
) -> Iterator[ScorecardBin]:
    totals = counts.sum(axis=0)
    for name, own, is_large, score in zip(names, counts, are_large, points, strict=True):
        if rows := float(own.sum()):
            # Half a row of each label keeps a bin that lacks one finite.
            negatives, positives = ((own + 0.5 * (not own.all())) / totals).tolist()
            woe = math.log(negatives / positives)
            found = {"rate": float(own[1]) / rows, "woe": woe, "iv": (negatives - positives) * woe}
            yield ScorecardBin(
                feature=feature, bin=name, rows=rows, points=score, **(found if is_large else {})
            )
