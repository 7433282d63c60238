"""The texts that mean each level, for engines that can only compare strings."""

import unicodedata

import numpy as np

from logitfit.base.wording import listed
from logitfit.errors import InputError
from logitfit.inputs.schema import CategoryFeature, Feature
from logitfit.model.records import Equation
from logitfit.terms.expressions import Lookup, Slope, Weighted
from logitfit.values.levels import ANSWERS, TRUTHS, folded, is_number, value_text

_ANY_CASE = ANSWERS | {"true", "false"}


def refuse_text(model: Equation, form: str) -> None:
    if texts := [feature.name for feature in model.schema.features if feature.type == "text"]:
        raise InputError(f"{form} cannot split {listed(texts)} into words. Export the model as JSON.")


def gap_effect(model: Equation, effect: Slope | Lookup | Weighted) -> float | None:
    return unknown_effect(model, effect) if effect.gap is None else effect.gap


def unknown_effect(model: Equation, effect: Slope | Lookup | Weighted) -> float | None:
    """Of a level, or a gap, that training never saw. None leaves the row with no score."""
    return effect.average if model.unknown == "average" else None


def unseen_effect(model: Equation, feature: CategoryFeature, effect: Lookup) -> float | None:
    return effect.average if feature.takes_unseen else unknown_effect(model, effect)


def takes_gaps(model: Equation, feature: Feature) -> bool:
    return bool(feature.missing_share) or model.unknown == "average"


def codes_of(feature: CategoryFeature) -> Lookup:
    """Gives a level's cell in the place of its effect."""
    gap = len(feature.levels)
    return Lookup(
        levels=np.arange(gap, dtype=float), gap=gap if feature.missing_share else None, average=gap + 1
    )


def effect_by_text(feature: CategoryFeature, effect: Lookup, model: Equation) -> dict[str, float]:
    """A level's own text wins over another level's spelling and over the words for a gap."""
    by_level = dict(zip(feature.levels, effect.levels.tolist(), strict=True))
    spelling = model.schema.spelling(feature.name)
    others = list(spelling.variants)
    if spelling.any_case and unseen_effect(model, feature, effect) is not None:
        # Here a spelling that the export lacks would get a wrong score, and not just none.
        others += [case(level) for level in by_level for case in (str.lower, str.upper, str.title)]
    by_word = {folded(level, True): value for level, value in by_level.items()}
    by_level = {text: by_word[word] for text in others if (word := folded(text, True)) in by_word} | by_level
    if are_truths(feature):
        by_level |= {
            digit + end: by_level[word]
            for digit, word in TRUTHS.items()
            if word in by_level
            for end in ("", ".0")
        }
    by_text = dict(by_level)
    for level, value in by_level.items():
        for text in _spellings(level):
            by_text.setdefault(text, value)
    if effect.gap is not None:
        for text in model.schema.gap_texts(feature.name):
            by_text.setdefault(text, effect.gap)
    return by_text


def are_truths(feature: CategoryFeature) -> bool:
    return set(feature.levels) <= set(TRUTHS.values())


def _spellings(level: str) -> list[str]:
    if level.lower() in _ANY_CASE:
        return [level.lower(), level.title(), level.upper()]
    return [unicodedata.normalize("NFD", level), level.replace(" ", "\N{NO-BREAK SPACE}")]


def effect_by_number(by_text: dict[str, float], codes: bool) -> dict[float, float]:
    """For the levels that any spelling of their number matches. Among `codes`, only whole numbers do."""
    numbers = [text for text in by_text if is_number(text) and abs(float(text)) < 2**53]
    if codes:
        return {float(text): by_text[text] for text in numbers if text.lstrip("-").isdigit()}
    # Where several levels spell one number, the plainest comes last, and so has it.
    return {float(text): by_text[text] for text in sorted(numbers, key=lambda text: value_text(text) == text)}
