"""Makes one level of a word's several spellings, and gathers the spellings that a model keeps."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from logitfit.base.wording import abridged, quoted
from logitfit.data import Floats, Matrix
from logitfit.inputs.roles import Roles
from logitfit.values.columns import CategoryColumn, Column, Inputs
from logitfit.values.levels import TRUTHS, folded, is_number, sort_levels, value_text
from logitfit.values.source import Source
from logitfit.values.spelling import PLAIN, Spelling


def _spelling(source: Source) -> Spelling:
    own = source.facts.own_missing_values
    return (
        replace(source.facts.spelling, missing_values=tuple(map(value_text, own)))
        if own
        else source.facts.spelling
    )


def with_spellings(
    inputs: Inputs, roles: Roles, others: list[Source], weight: Floats | None
) -> tuple[Inputs, dict[str, Spelling], list[str]]:
    """The inputs with one level for each word, the spellings that the model keeps, and any note on that."""
    if isinstance(inputs, Matrix):
        return inputs, {}, []
    columns, merges = list[Column](), []
    spellings = {source.name: _spelling(source) for source in others if source.is_column}
    for column in inputs:
        spelling = _spelling(roles.features[column.name])
        if isinstance(column, CategoryColumn):
            any_case = column.name not in roles.named_categories
            column, variants = _merged(column, weight, any_case)
            spelling = replace(
                spelling, any_case=any_case, variants=tuple(variants), codes=_are_codes(column.levels)
            )
            merges += [
                f"{quoted(old)} as {quoted(new)} in {quoted(column.name)}" for old, new in variants.items()
            ]
        columns.append(column)
        spellings[column.name] = spelling
    spellings = {name: spelling for name, spelling in spellings.items() if spelling != PLAIN}
    note = f"Read {abridged(merges)}. To keep such spellings apart, name the column in categorical."
    return columns, spellings, [note] if merges else []


def _merged(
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


def _are_codes(levels: list[str]) -> bool:
    """Whether spellings of one number are two levels, or its numbers stand beside codes such as V30."""
    numbers = list(filter(is_number, levels))
    if not numbers:
        return False
    lettered = (level for level in levels if level[0].isalpha() and level[-1].isdigit())
    return len(set(map(value_text, numbers))) < len(numbers) or any(lettered)
