"""Keeps the outcomes of a few rows out of a model's profile, and so out of its report and its export."""

from collections.abc import Sequence
from dataclasses import replace

from logitfit.model.metrics import Distribution
from logitfit.model.records import Model

FEWEST_ROWS = 10


def without_small(bins: Distribution, rows: Sequence[float]) -> Distribution:
    """`fitted` goes too, since maximum likelihood makes it equal a level's observed rate."""

    def kept(values: list[float | None]) -> list[float | None]:
        return [value if count >= FEWEST_ROWS else None for value, count in zip(values, rows, strict=True)]

    means = bins.means and kept(bins.means)
    return replace(bins, means=means, observed=kept(bins.observed), fitted=kept(bins.fitted))


def hide_small_bins(model: Model) -> Model:
    """For a model that was stored with every rate. A bin's rows are worked out from its share."""
    profile, data = model.profile, model.data
    if profile.fewest_rows >= FEWEST_ROWS:
        return model
    # Under weights that are not counts, any share may be one row's.
    has_counts = model.weight_type == "frequency" and data.total_weight % 1 == 0
    sampled = data.total_weight * profile.rows / max(data.rows_used, 1) if has_counts else 0

    def hidden(bins: Distribution) -> Distribution:
        return without_small(bins, [round(share * sampled, 3) for share in bins.shares])

    score, features = profile.score and hidden(profile.score), list(map(hidden, profile.features))
    return replace(model, profile=replace(profile, score=score, features=features, fewest_rows=FEWEST_ROWS))
