"""The texts that mean each level, for engines that can only compare strings."""

import unicodedata

from logitfit.features.levels import ANSWERS, GAP_TEXTS, level_text
from logitfit.features.schema import CategoryEffect, CategoryFeature, Schema

_ANY_CASE = ANSWERS | {"true", "false"}


def gap_texts(schema: Schema) -> list[str]:
    return sorted(GAP_TEXTS.union(schema.missing_values))


def effect_by_text(feature: CategoryFeature, effect: CategoryEffect, schema: Schema) -> dict[str, float]:
    """A level's own text wins over another level's spelling and over the words for a gap."""
    by_level = dict(zip(feature.levels, effect.levels.tolist(), strict=True))
    by_text = dict(by_level)
    for level, value in by_level.items():
        for text in _spellings(level):
            by_text.setdefault(text, value)
    if effect.gap is not None:
        for text in gap_texts(schema):
            by_text.setdefault(text, effect.gap)
    return by_text


def _spellings(level: str) -> list[str]:
    if level.lower() in _ANY_CASE:
        return [level.lower(), level.title(), level.upper()]
    return [unicodedata.normalize("NFD", level), level.replace(" ", "\N{NO-BREAK SPACE}")]


def plain_number(level: str) -> float | None:
    """The number that a level stands for, unless it is a code such as 007 or too long for a double."""
    try:
        value = float(level)
    except ValueError:
        return None
    return value if abs(value) < 2**53 and level_text(value) == level else None
