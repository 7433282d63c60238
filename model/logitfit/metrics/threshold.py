"""The probability above which a row is labelled positive."""

from typing import Literal

import numpy as np

from logitfit.data import Bools, Floats
from logitfit.metrics.ranking import rank
from logitfit.options import Costs


def choose_threshold(
    rule: float | Literal["f1", "youden"] | Costs, y: Bools, probabilities: Floats, weight: Floats | None
) -> float:
    """The best cut by `rule`, placed midway between two scores so that rounding moves no row across it."""
    if isinstance(rule, int | float):
        return float(rule)
    ranking = rank(y, probabilities, weight)
    # Cut i flags the i highest scores. A probability of 0 exceeds no threshold, so it is never flagged.
    hits, alarms = (np.concatenate([[0.0], np.cumsum(w)]) for w in (ranking.positive, ranking.negative))
    cuts = len(hits) - int(ranking.scores[-1] <= 0)
    if isinstance(rule, Costs):
        dearest = max(rule.false_negative_cost, rule.false_positive_cost)
        merit = rule.false_negative_cost / dearest * hits - rule.false_positive_cost / dearest * alarms
    elif rule == "f1":
        merit = hits / (hits + alarms + (hits[-1] or 1.0))
    else:
        merit = hits / (hits[-1] or 1.0) - alarms / (alarms[-1] or 1.0)
    best = int(merit[:cuts].argmax())
    above = ranking.scores[best - 1] if best else 1.0
    below = ranking.scores[best] if best < len(ranking.scores) else 0.0
    return float(above + below) / 2
