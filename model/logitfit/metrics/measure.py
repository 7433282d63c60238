"""How well scores match labels. Ties count as half, and a weight of 3 is three equal rows."""

import numpy as np

from logitfit.base.threads import dot
from logitfit.data import Bools, Floats
from logitfit.families import FAMILIES, FamilyName
from logitfit.metrics.calibration import calibration_table, linear_slope, logistic_slope
from logitfit.metrics.ranking import Ranking, count_above, rank
from logitfit.model.metrics import Confusion, Curves, Metrics

_CURVE_STEPS = np.linspace(0, 1, 51)
_HISTOGRAM_EDGES = np.linspace(0, 1, 21)[1:-1]
# Squares of scores up to this size stay finite.
_LARGEST_SCORE = 1e100
# The linear model can say 0 or 1 and be wrong, which would make its log loss infinite.
_LEAST_PROBABILITY = float(np.finfo(float).eps)


def measure(
    y: Bools, scores: Floats, weight: Floats | None, threshold: float, family: FamilyName = "binomial"
) -> Metrics:
    """`scores` are the family's margins."""
    ranking, linear = rank(y, scores, weight), not FAMILIES[family].is_logistic
    if max(ranking.scores[0], -ranking.scores[-1]) > _LARGEST_SCORE:
        ranking.scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE, out=ranking.scores)
    positive, negative = ranking.positive, ranking.negative
    fitted = FAMILIES[family].probabilities(ranking.scores)
    at_score = positive + negative
    hits, alarms = np.cumsum(positive), np.cumsum(negative)
    flagged = hits + alarms
    positives, negatives, total = float(hits[-1]), float(alarms[-1]), float(flagged[-1])
    confusion = _confusion(ranking, int(count_above(fitted, threshold)))
    log_loss = _linear_log_loss(ranking, fitted) if linear else _log_loss(ranking, at_score)

    # Fresh arrays of a million values cost more than the arithmetic on them, so one is reused.
    work = np.subtract(1.0, fitted)
    brier = dot(positive, np.square(work, out=work)) + dot(negative, np.square(fitted, out=work))
    auc = average_precision = ks = slope = curves = None
    if positives and negatives:
        auc = min((dot(negative, hits) - dot(negative, positive) / 2) / positives / negatives, 1.0)
        average_precision = min(dot(positive, np.divide(hits, flagged, out=work)) / positives, 1.0)
        np.subtract(np.multiply(hits, negatives / positives, out=work), alarms, out=work)
        ks = min(float(max(work.max(), -work.min())) / negatives, 1.0)
        slope = (linear_slope if linear else logistic_slope)(ranking, at_score)
        curves = _curves(fitted, hits, alarms)
    return Metrics(
        rows=len(y),
        base_rate=positives / total,
        log_loss=log_loss / total,
        accuracy=min((confusion.true_positive + confusion.true_negative) / total, 1.0),
        auc=auc,
        average_precision=average_precision,
        brier=brier / total,
        ks=ks,
        confusion=confusion,
        calibration=calibration_table(ranking, fitted, at_score, flagged),
        calibration_slope=slope,
        curves=curves,
    )


def _confusion(ranking: Ranking, cut: int) -> Confusion:
    return Confusion(
        true_positive=float(ranking.positive[:cut].sum()),
        false_positive=float(ranking.negative[:cut].sum()),
        true_negative=float(ranking.negative[cut:].sum()),
        false_negative=float(ranking.positive[cut:].sum()),
    )


def _log_loss(ranking: Ranking, at_score: Floats) -> float:
    """Each row costs log(1 + exp(-|score|)), and |score| more if it is on the wrong side of 0."""
    scores, cut = ranking.scores, int(count_above(ranking.scores, 0.0))
    wrong_side = dot(ranking.negative[:cut], scores[:cut]) - dot(ranking.positive[cut:], scores[cut:])
    work = np.copysign(scores, -1.0)
    return wrong_side + dot(at_score, np.log1p(np.exp(work, out=work), out=work))


def _linear_log_loss(ranking: Ranking, fitted: Floats) -> float:
    fitted = fitted.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return -dot(ranking.positive, np.log(fitted)) - dot(ranking.negative, np.log1p(-fitted))


def _curves(fitted: Floats, hits: Floats, alarms: Floats) -> Curves:
    """Each point flags the rows whose probability is at least its threshold."""
    steps = [np.searchsorted(running, _CURVE_STEPS * running[-1]) for running in (hits, alarms)]
    points = np.unique(np.concatenate([*steps, [len(hits) - 1]]))
    cuts = count_above(fitted, _HISTOGRAM_EDGES)

    def histogram(running: Floats) -> list[float]:
        above = np.concatenate([[1.0], np.where(cuts > 0, running[cuts - 1], 0.0) / running[-1], [0.0]])
        shares: list[float] = (above[:-1] - above[1:]).tolist()
        return shares

    return Curves(
        thresholds=fitted[points].tolist(),
        false_positive_rate=(alarms[points] / alarms[-1]).tolist(),
        true_positive_rate=(hits[points] / hits[-1]).tolist(),
        precision=(hits[points] / (hits[points] + alarms[points])).tolist(),
        positive_histogram=histogram(hits),
        negative_histogram=histogram(alarms),
    )
