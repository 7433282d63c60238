"""Tells a JSON row's misspelt key from a key that it leaves out for a gap."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile

from logitfit.data import Bools
from logitfit.errors import InputError
from logitfit.features.levels import loose_name
from logitfit.features.source import Source
from logitfit.features.sources import Sources
from logitfit.features.wording import quoted

_SHORTEST, _LONGEST, _MOST_ALIKE = 3, 100, 20


def check_keys(columns: Sources, features: Iterable[Source], suspects: Iterable[str]) -> None:
    """Refuses a row that lacks a feature, and has one of the `suspects` that is one letter from its name."""
    if not (lacking := [source for source in features if source.facts.lacks_key]):
        return
    alike = defaultdict[str, list[str]](list)
    for name in suspects:
        for stub in _stubs(name):
            alike[stub].append(name)
    for source in lacking:
        for name in sorted({name for stub in _stubs(source.name) for name in alike[stub][:_MOST_ALIKE]}):
            if _one_letter_apart(loose_name(name), loose_name(source.name)):
                rows = are_null(source) & ~are_null(columns.at(columns.index(name, "a key")))
                if rows.any():
                    raise InputError(
                        f"Row {source.first_row + rows.argmax() + 1:,} lacks {quoted(source.name)} but has "
                        f"{quoted(name)}: correct that key, or send null for a gap in {quoted(source.name)}."
                    )


def are_null(source: Source) -> Bools:
    nulls: Bools = source.values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    return nulls


def _stubs(name: str) -> Iterator[str]:
    """Two names one letter apart share one of these."""
    name = loose_name(name)
    if len(name) <= _LONGEST:
        yield from (name[:place] + name[place + 1 :] for place in range(len(name) + 1))


def _one_letter_apart(one: str, other: str) -> bool:
    """One added, dropped or changed, or two swapped. Names such as lag1 and lag2 are a series."""
    if max(len(one), len(other)) < _SHORTEST:
        return False
    for _ in range(2):
        shared = sum(takewhile(bool, map(str.__eq__, one, other)))
        one, other = one[shared:][::-1], other[shared:][::-1]
    is_slip = max(len(one), len(other)) == 1 or (len(one) == 2 and one == other[::-1])
    return is_slip and not (one + other).isdigit()
