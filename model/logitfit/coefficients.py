"""The table of estimates, as R prints it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

from logitfit.base.record import Record
from logitfit.model.records import Equation
from logitfit.terms.encoding import INTERCEPT

_LARGEST_EXPONENT = 709


@dataclass(frozen=True, kw_only=True)
class Coefficient(Record):
    term: str
    estimate: float
    std_error: float | None = None
    z: float | None = None
    p_value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    odds_ratio: float | None = None


def coefficient_table(
    model: Equation, rows: slice | Sequence[int] = slice(None), level: float = 0.95
) -> list[Coefficient]:
    """The intercept and then each term, with Wald intervals."""
    reach = NormalDist().inv_cdf((1 + level) / 2)
    table = []
    for row in range(1 + len(model.beta))[rows] if isinstance(rows, slice) else rows:
        term, estimate = (
            (model.encoding.names[row - 1], model.beta[row - 1]) if row else (INTERCEPT, model.alpha)
        )
        error = model.covariance.std_errors[row] if model.covariance else None
        has_odds = model.is_logistic and estimate < _LARGEST_EXPONENT
        wald = _wald(estimate, error, reach) if error else {}
        odds_ratio = math.exp(estimate) if has_odds else None
        table.append(Coefficient(term=term, estimate=estimate, odds_ratio=odds_ratio, **wald))
    return table


def _wald(estimate: float, error: float, reach: float) -> dict[str, float]:
    z = estimate / error
    return {
        "std_error": error,
        "z": z,
        "p_value": math.erfc(abs(z) / math.sqrt(2)),
        "ci_low": estimate - reach * error,
        "ci_high": estimate + reach * error,
    }
