"""The report's coefficient tables, each with its plot of odds ratios."""

import math
from dataclasses import dataclass

import numpy as np

from logitfit.coefficients import Coefficient, coefficient_table
from logitfit.data import Ints
from logitfit.model.records import Model
from logitfit.report.charts import Axis, round_axis
from logitfit.report.wording import number
from logitfit.terms.number import NumberTerm

MAIN_TERMS = 30
MOST_TERMS = 2000
_ODDS_RANGES = (1.01, 1.1, 1.25, 2, 4, 5, 10, 20, 50, 100, 1000)


@dataclass(frozen=True)
class TermTable:
    rows: list[Coefficient]
    """The intercept first."""
    axis: Axis

    def place(self, estimate: float) -> str:
        return f"{100 * self.axis.share(estimate):.1f}%"


def term_tables(model: Model) -> list[TermTable]:
    """One table of all terms, or for a wide model the main ones and then as many as a page can hold."""
    if len(model.beta) <= 2 * MAIN_TERMS:
        return [_table(model, coefficient_table(model))]
    ranked = (_by_influence(model)[:MOST_TERMS] + 1).tolist()
    shown = (ranked[:MAIN_TERMS], sorted(ranked))
    return [_table(model, coefficient_table(model, [0, *rows])) for rows in shown]


def odds(estimate: float) -> str:
    """An odds ratio, with enough digits to tell it from 1."""
    if abs(estimate) > 700:
        return "> 1e300" if estimate > 0 else "< 1e−300"
    if 1e-9 < abs(estimate) < 0.1:
        return f"{math.exp(estimate):.{1 - math.floor(math.log10(abs(estimate)))}f}"
    return number(math.exp(estimate))


def _by_influence(model: Model) -> Ints:
    """Terms by how far they move the score. A number's spread is known only through the profile."""
    size, shares = np.abs(model.beta), np.clip(model.encoding.means, 0, 1)
    influence = size * np.sqrt(shares * (1 - shares))
    importance = {bins.name: bins.importance for bins in model.profile.features}
    for term, _, features, span in model.encoding.placed:
        strengths = [importance.get(feature.name, 0.0) for feature in features]
        if term.inputs is None:
            influence[span] = strengths
        elif any(feature.type not in ("category", "text") for feature in features):
            own = 1 if isinstance(term, NumberTerm) else span.stop - span.start
            influence[span][:own] = min(strengths) / own
    return np.lexsort((-size, -influence))


def _table(model: Model, rows: list[Coefficient]) -> TermTable:
    sizes = sorted(abs(row.estimate) for row in rows[1:] if row.estimate) or [1.0]
    # Neither one estimate in odd units nor one very wide interval may squeeze the rest onto the middle line.
    largest = max(size for size in sizes if size <= 20 * sizes[3 * len(sizes) // 4])
    widest = max((abs(end) for row in rows[1:] for end in (row.ci_low, row.ci_high) if end), default=largest)
    reach = min(widest, 1.5 * largest)
    if not model.is_logistic:
        end, label = round_axis("", [0, reach]).ticks[-1]
        return TermTable(rows, Axis("", -end, end, [(-end, f"−{label}"), (0, "0"), (end, label)]))
    ratio = next((ratio for ratio in _ODDS_RANGES if math.log(ratio) >= reach), _ODDS_RANGES[-1])
    end = math.log(ratio)
    return TermTable(rows, Axis("", -end, end, [(-end, f"{1 / ratio:.2g}"), (0, "1"), (end, f"{ratio:g}")]))
