"""Whether predicted probabilities match the rates observed."""

import numpy as np

from logitfit.base.threads import dot
from logitfit.data import Floats
from logitfit.families.binomial import BINOMIAL
from logitfit.metrics.ranking import Ranking, count_above
from logitfit.model.metrics import CalibrationBin

_DECILES = np.arange(1, 10) / 10
_EXACT_UP_TO = 4096
_POOLS = 1024
_POOL_EDGES = np.sinh(np.linspace(-5, 5, 512))
_MAX_STEPS = 100


def calibration_table(
    ranking: Ranking, probabilities: Floats, weight: Floats, running_weight: Floats
) -> list[CalibrationBin]:
    """Up to ten bins of about equal weight, lowest first. Equal scores share a bin."""
    total = running_weight[-1]
    cuts = np.searchsorted(running_weight, _DECILES * total * (1 - 1e-12)) + 1
    starts = np.unique(np.append(cuts[cuts < len(weight)], 0))
    weights, predicted, observed = (
        np.add.reduceat(values, starts)[::-1].tolist()
        for values in (weight, weight * probabilities, ranking.positive)
    )
    return [
        CalibrationBin(share=w / float(total), predicted=p / w, observed=o / w)
        for w, p, o in zip(weights, predicted, observed, strict=True)
    ]


def linear_slope(ranking: Ranking, weight: Floats) -> float | None:
    """The least-squares slope of the label on the score."""
    centred = ranking.scores - dot(weight, ranking.scores) / weight.sum()
    spread = dot(weight * centred, centred)
    return dot(ranking.positive, centred) / spread if len(weight) > 1 and spread > 0 else None


def logistic_slope(ranking: Ranking, weight: Floats) -> float | None:
    """The slope of a logistic regression of the label on the log-odds. None if they separate the labels."""
    (first_positive, last_positive), (first_negative, last_negative) = map(
        _extent, (ranking.positive, ranking.negative)
    )
    if last_positive <= first_negative or last_negative <= first_positive:
        return None
    scores, positive = ranking.scores, ranking.positive
    if len(scores) > _EXACT_UP_TO:
        # Pools are narrow both in rows and in log-odds, so that a pool's mean stands for all of it.
        starts = np.union1d(
            np.arange(0, len(scores), len(scores) // _POOLS), count_above(scores, _POOL_EDGES)
        )
        starts = starts[starts < len(scores)]
        scores, positive, weight = (np.add.reduceat(v, starts) for v in (scores * weight, positive, weight))
        scores /= weight
    total = weight.sum()
    return _newton_slope(scores, positive / total, weight / total)


def _extent(weight: Floats) -> tuple[int, int]:
    present = weight > 0
    return int(present.argmax()), len(present) - 1 - int(present[::-1].argmax())


def _newton_slope(scores: Floats, positive: Floats, weight: Floats) -> float | None:
    def loss(log_odds: Floats) -> float:
        softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
        return dot(weight, softplus) - dot(positive, log_odds)

    # Start from the scores as they are, unless the base rate alone does better.
    slope, log_odds, current = 1.0, scores, loss(scores)
    base = np.full_like(scores, np.log(positive.sum() / max((weight - positive).sum(), 1e-300)))
    if (base_loss := loss(base)) < current:
        slope, log_odds, current = 0.0, base, base_loss
    for _ in range(_MAX_STEPS):
        fitted = BINOMIAL.probabilities(log_odds)
        residual, curvature = positive - weight * fitted, weight * fitted * (1 - fitted)
        level = float(curvature.sum())
        centred = scores - dot(curvature, scores) / (level or 1.0)
        spread = dot(curvature * centred, centred)
        if not spread > 0:
            return None
        shift, step = float(residual.sum()) / level, dot(residual, centred) / spread
        if shift * shift * level + step * step * spread < 1e-10 * level:
            return slope + step
        for size in (0.5**halvings for halvings in range(40)):
            trial = log_odds + size * (shift + step * centred)
            if (trial_loss := loss(trial)) <= current:
                break
        else:
            return slope
        slope, log_odds, current = slope + size * step, trial, trial_loss
    return None
