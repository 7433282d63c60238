"""Makes one level of a word's several spellings, in training."""

from collections import defaultdict

import numpy as np

from logitfit.data import Floats
from logitfit.features.columns import CategoryColumn
from logitfit.features.levels import TRUTHS, folded, is_number, sort_levels, value_text


def merged(
    column: CategoryColumn, weight: Floats | None, any_case: bool
) -> tuple[CategoryColumn, dict[str, str]]:
    """The column under each word's commonest spelling, and the level that each other spelling became."""
    levels, groups = column.levels, defaultdict[str, list[int]](list)
    are_truths = {*TRUTHS, *TRUTHS.values()}.issuperset(levels) and not set(levels) <= TRUTHS.keys()
    for code, level in enumerate(levels):
        groups[TRUTHS.get(level, level) if are_truths else folded(level, any_case)].append(code)
    if len(groups) == len(levels):
        return column, {}
    totals, names = np.bincount(column.codes, weight, len(levels)), list(levels)
    for word, codes in groups.items():
        commonest = word if are_truths else levels[max(codes, key=lambda code: (totals[code], levels[code]))]
        for code in codes:
            names[code] = commonest
    # Levels that are not in sorted order are in the caller's own.
    kept = sort_levels(set(names)) if levels == sort_levels(levels) else list(dict.fromkeys(names))
    code_of = {level: code for code, level in enumerate(kept)}
    recoded = np.array([*map(code_of.get, names), len(kept)], dtype=np.int32).take(column.codes)
    variants = {old: new for old, new in zip(levels, names, strict=True) if old != new}
    return CategoryColumn(column.name, recoded, kept), variants


def are_codes(levels: list[str]) -> bool:
    """Whether spellings of one number are two levels, or its numbers stand beside codes such as V30."""
    numbers = list(filter(is_number, levels))
    if not numbers:
        return False
    lettered = (level for level in levels if level[0].isalpha() and level[-1].isdigit())
    return len(set(map(value_text, numbers))) < len(numbers) or any(lettered)
