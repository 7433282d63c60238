"""What each of the report's charts shows."""

import heapq
import math

import numpy as np

from logitfit.inputs.schema import MISSING
from logitfit.model.metrics import Curves, Distribution, Metrics
from logitfit.model.records import Model, PenaltyPath
from logitfit.report.charts import Axis, Chart, Series, rate_axis, round_axis
from logitfit.report.wording import number, percent, shorten

MAIN_FEATURES = 9
_MOST_LEVELS = 12
_DIAGONAL = Series("guide", [(0, 0), (1, 1)])


def performance_charts(model: Model, metrics: Metrics) -> list[Chart]:
    if (curves := metrics.curves) is None:
        return [_calibration(metrics)]
    return [
        _roc(metrics, curves),
        _precision_recall(metrics, curves),
        _calibration(metrics),
        _scores(model, curves),
    ]


def fit_charts(model: Model) -> list[Chart]:
    return [_history(model), *([_penalty_path(model.path)] if model.path else [])]


def feature_charts(model: Model) -> list[Chart]:
    wide = {feature.name for feature in model.schema.features if feature.type in ("text", "vector")}
    drawable = (bins for bins in model.profile.features if _has_points(bins) and bins.name not in wide)
    main = heapq.nlargest(MAIN_FEATURES, drawable, key=lambda bins: bins.importance)
    dates = {feature.name for feature in model.schema.features if feature.type == "date"}
    return [_by_level(bins) if bins.edges is None else _by_value(bins, bins.name in dates) for bins in main]


def _has_points(bins: Distribution) -> bool:
    """A number's gaps have no place on its axis."""
    return any(rate is not None for rate in (bins.observed if bins.edges is None else bins.observed[:-1]))


def _roc(metrics: Metrics, curves: Curves) -> Chart:
    points = [(0.0, 0.0), *zip(curves.false_positive_rate, curves.true_positive_rate, strict=True)]
    x, y = rate_axis("False positive rate"), rate_axis("True positive rate")
    note = f"AUC {number(metrics.auc)}. The diagonal is guessing."
    return Chart("ROC curve", x, y, [_DIAGONAL, Series("line", points)], note)


def _precision_recall(metrics: Metrics, curves: Curves) -> Chart:
    points = list(zip(curves.true_positive_rate, curves.precision, strict=True))
    guessing = Series("guide", [(0, metrics.base_rate), (1, metrics.base_rate)])
    note = f"Average precision {number(metrics.average_precision)}. The dashed line is guessing."
    series = [guessing, Series("line", points)]
    return Chart("Precision and recall", rate_axis("Recall"), rate_axis("Precision"), series, note)


def _calibration(metrics: Metrics) -> Chart:
    points = [(group.predicted, group.observed) for group in metrics.calibration]
    rates = [rate for point in points for rate in point]
    x, y = rate_axis("Predicted", rates), rate_axis("Observed", rates)
    series = [Series("guide", [(0, 0), (x.high, x.high)]), Series("line", points), Series("dots", points)]
    note = f"Slope {number(metrics.calibration_slope)}. On the diagonal, probabilities come true."
    return Chart("Calibration", x, y, series, note)


def _scores(model: Model, curves: Curves) -> Chart:
    def ends(shares: list[float]) -> list[tuple[float, float]]:
        return [((index + 1) / len(shares), share) for index, share in enumerate(shares)]

    series = [
        Series("steps", ends(curves.negative_histogram), shorten(model.negative, 24), "other"),
        Series("steps", ends(curves.positive_histogram), shorten(model.positive, 24)),
        Series("guide", [(model.threshold, 0), (model.threshold, 1)]),
    ]
    y = rate_axis("Share of the class", curves.positive_histogram + curves.negative_histogram)
    return Chart("Scores by class", rate_axis("Predicted"), y, series, "The dashed line is the threshold.")


def _history(model: Model) -> Chart:
    points = [(float(step.iteration), step.loss) for step in model.history]
    x = round_axis("Iteration", [0, 4, *(iteration for iteration, _ in points)])
    y = round_axis("Loss", [loss for _, loss in points])
    series = [Series("line", points), Series("dots", points[-1:])]
    return Chart("Loss history", x, y, series, f"Final loss {number(points[-1][1], 6)}." if points else "")


def _penalty_path(path: PenaltyPath) -> Chart:
    powers = [math.log10(penalty) for penalty in path.penalties]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1
    ticks = [(float(power), f"1e{power}") for power in range(low, high + 1, (high - low + 4) // 5)]
    loss, error = np.array(path.log_loss), np.array(path.std_error)
    y = round_axis("Held-out log loss", [*(loss - error), *(loss + error)])
    chosen = int(np.argmin(np.abs(np.array(path.penalties) - path.chosen)))
    series = [
        *(Series("guide", list(zip(powers, edge, strict=True))) for edge in (loss - error, loss + error)),
        Series("line", list(zip(powers, loss, strict=True))),
        Series("dots", [(powers[chosen], loss[chosen])], "chosen", "other"),
    ]
    note = f"Penalty {number(path.chosen)} keeps {path.nonzero[chosen]:,} terms. Dashed: one standard error."
    return Chart("Penalty path", Axis("Penalty", low, high, ticks), y, series, note)


def _day(days: float) -> str:
    return str(np.datetime64(int(min(max(days, -7e5), 29e5)), "D"))


def value_axis(values: list[float], is_date: bool) -> Axis:
    if not is_date:
        return round_axis("", values)
    axis = round_axis("", values, _day)
    return Axis("", axis.low, axis.high, axis.ticks[1::2])


def _by_value(bins: Distribution, is_date: bool) -> Chart:
    def points(rates: list[float | None]) -> list[tuple[float, float]]:
        pairs = zip(bins.means or [], rates[:-1], strict=False)
        return [(mean, rate) for mean, rate in pairs if mean is not None and rate is not None]

    fitted, observed = points(bins.fitted), points(bins.observed)
    x = value_axis([mean for mean, _ in fitted], is_date)
    y = rate_axis("Positive", [rate for _, rate in fitted + observed])
    series = [Series("line", fitted), Series("dots", fitted, "fitted"), Series("rings", observed, "observed")]
    gaps = f"Gaps: {percent(bins.observed[-1])} observed, {percent(bins.fitted[-1])} fitted."
    gaps = "Gaps: too few rows for a rate." if bins.observed[-1] is None else gaps
    return Chart(shorten(bins.name), x, y, series, gaps if bins.shares[-1] else "")


def _by_level(bins: Distribution) -> Chart:
    names = [*(bins.levels or []), "(others)", MISSING]
    filled = [index for index, share in enumerate(bins.shares) if share]
    rated = [index for index in filled if bins.observed[index] is not None]
    shown = sorted(heapq.nlargest(_MOST_LEVELS, rated, key=bins.shares.__getitem__), reverse=True)

    def points(rates: list[float | None]) -> list[tuple[float, float]]:
        return [(rate, row) for row, index in enumerate(shown) if (rate := rates[index]) is not None]

    fitted, observed = points(bins.fitted), points(bins.observed)
    ticks = [(float(row), shorten(names[index], 13)) for row, index in enumerate(shown)]
    x, y = (
        rate_axis("Positive", [rate for rate, _ in fitted + observed]),
        Axis("", -0.6, len(shown) - 0.4, ticks),
    )
    series = [Series("dots", fitted, "fitted"), Series("rings", observed, "observed")]
    note = f"The {len(shown)} commonest levels." if len(shown) < len(rated) else ""
    if not note and len(rated) < len(filled):
        note = "Levels with too few rows are left out."
    return Chart(shorten(bins.name), x, y, series, note, left=92)
