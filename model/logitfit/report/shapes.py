"""The report's charts of a formula: each feature's shape, and each pair."""

import heapq
from collections.abc import Sequence

import numpy as np

from logitfit.data import Floats
from logitfit.inputs.schema import MISSING, CategoryFeature, NumberFeature
from logitfit.model.metrics import Distribution
from logitfit.model.records import Model
from logitfit.report.charts import Axis, Chart, Series, round_axis
from logitfit.report.figures import value_axis
from logitfit.report.wording import number, shorten
from logitfit.scoring.curves import Curves, Point
from logitfit.terms.encoding import Placed
from logitfit.terms.product import ProductTerm
from logitfit.values.columns import Column, NumberColumn

MOST_CHARTS = 60
_MOST_LEVELS, _MOST_CELLS, _SHADES = 12, 10, 5


def shape_charts(model: Model) -> list[Chart]:
    """Strongest first."""
    if not (model.encoding.products or model.encoding.texts):
        return []
    curves = Curves(model)
    drawable = [each for each in curves.strongest if model.schema.features[each[0]].type != "vector"]
    return [_shape(model, curves, *each) for each in drawable[:MOST_CHARTS]]


def pair_charts(model: Model) -> list[Chart]:
    pairs = [
        (term, placed)
        for term, placed in model.encoding.products
        if len(set(placed.places)) == len(placed.places) == 2
    ]
    if not pairs:
        return []
    curves = Curves(model)
    profiled = dict(curves.strongest)
    drawable = [each for each in pairs if profiled.keys() >= set(each[1].places)]
    return [_pair(model, curves, *each, profiled) for each in drawable[:MOST_CHARTS]]


def _shape(model: Model, curves: Curves, place: int, bins: Distribution) -> Chart:
    feature, points = model.schema.features[place], curves.of(place, bins).curve
    title = "Log-odds" if model.is_logistic else "Probability"
    if not isinstance(feature, NumberFeature):
        common, which = points[:_MOST_LEVELS], "strongest words"
        if isinstance(feature, CategoryFeature):
            shares = dict[object, float](
                zip([*feature.levels, None], [*feature.shares, feature.missing_share], strict=True)
            )
            common, which = (
                heapq.nlargest(_MOST_LEVELS, points, key=lambda point: shares[point.value]),
                "commonest levels",
            )
        shown = sorted(common, key=lambda point: point.effect)
        bands = [Series("guide", [(end, row) for end in _band(point)]) for row, point in enumerate(shown)]
        dots = Series("dots", [(point.effect, row) for row, point in enumerate(shown)])
        y = Axis("", -0.6, len(shown) - 0.4, _ticks([point.value for point in shown], 13))
        note = f"The {len(shown)} {which}." if len(shown) < len(points) else ""
        return Chart(shorten(bins.name), round_axis(title, _extent(shown)), y, [*bands, dots], note, left=92)
    special = {None, *(code for axis in curves.number_axes(place) for code in axis.special)}
    shown = [point for point in points if point.value not in special]
    values = np.array([point.value for point in shown], float).tolist()
    lines = [
        Series("guide", list(zip(values, end, strict=True))) for end in zip(*map(_band, shown), strict=True)
    ]
    lines.append(Series("line", list(zip(values, (point.effect for point in shown), strict=True))))
    marks = [f"{_text(each.value)}: {number(each.effect)}." for each in points if each.value in special]
    x = value_axis(values, feature.type == "date")
    return Chart(shorten(bins.name), x, round_axis(title, _extent(shown)), lines, " ".join(marks[:6]))


def _band(point: Point) -> list[float]:
    return [end for end in (point.ci_low, point.ci_high) if end is not None]


def _extent(points: list[Point]) -> list[float]:
    """A very wide band may not flatten the curve."""
    effects = [0.0, *(point.effect for point in points)]
    low, high = min(effects), max(effects)
    ends = np.clip(
        [end for point in points for end in _band(point)], low - max(high - low, 1), high + max(high - low, 1)
    )
    return [*effects, *ends.tolist()]


def _pair(
    model: Model, curves: Curves, term: ProductTerm, placed: Placed, profiled: dict[int, Distribution]
) -> Chart:
    (across, xs), (down, ys) = (_coarse_grid(curves, place, profiled[place]) for place in placed.places)
    piecewise = term.lower(
        placed.features, np.array(model.beta[placed.span]), model.encoding.means[placed.span]
    )
    x, y = (each.ravel() for each in np.meshgrid(range(len(xs)), range(len(ys))))
    located = [
        axis.locate(each) for axis, each in zip(piecewise.axes, (across.take(x), down.take(y)), strict=True)
    ]
    with np.errstate(over="ignore", invalid="ignore"):
        effects: Floats = np.nan_to_num(piecewise.at(located) - piecewise.average)
    shades = np.rint(effects / (np.abs(effects).max() or 1) * _SHADES)
    series = [
        Series(
            "cells",
            list(zip(x[shades == shade], y[shades == shade], strict=True)),
            "",
            "main" if shade > 0 else "other",
            abs(shade) / _SHADES,
        )
        for shade in np.unique(shades[shades != 0]).tolist()
    ]
    first, second = (shorten(feature.name, 30) for feature in placed.features)
    x_axis = Axis(first, -0.5, len(xs) - 0.5, _ticks(xs, 8)[:: -(-len(xs) // 4)])
    note = f"What the pair adds, from {number(effects.min())} (orange) to {number(effects.max())} (blue)."
    return Chart(
        shorten(term.label(placed.features)),
        x_axis,
        Axis(second, -0.5, len(ys) - 0.5, _ticks(ys, 10)),
        series,
        note,
        left=84,
    )


def _coarse_grid(
    curves: Curves, place: int, bins: Distribution
) -> tuple[Column, Sequence[float | str | None]]:
    """A number's deciles, or some levels, and then any gap."""
    grid = curves.grid(place, bins)
    assert grid
    column, values = grid
    places = list(range(len(values) - (values[-1] is None)))
    if isinstance(column, NumberColumn) and places:
        middles = [mean for mean in bins.means or () if mean is not None] or bins.edges or [0.0]
        places = np.unique(np.abs(column.values[places, None] - middles).argmin(axis=0)).tolist()
    places = places[:_MOST_CELLS] + [len(values) - 1] * (values[-1] is None)
    return column.take(np.array(places)), [values[each] for each in places]


def _text(value: float | str | None) -> str:
    return MISSING if value is None else value if isinstance(value, str) else number(value)


def _ticks(values: Sequence[float | str | None], length: int) -> list[tuple[float, str]]:
    return [(float(place), shorten(_text(value), length)) for place, value in enumerate(values)]
