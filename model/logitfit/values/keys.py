"""Tells a JSON row's misspelt key from a key that it leaves out for a gap."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

from logitfit.base.wording import quoted
from logitfit.errors import InputError
from logitfit.values.levels import loose_name

Slips = tuple[tuple[str, int], ...]
"""For a column: each key like its name that stands in a row which lacks it, with the first such row."""

_SHORTEST, _LONGEST, _MOST_ALIKE = 3, 100, 8


def find_slips(
    records: Sequence[dict[str, Any]], names: Collection[str], lacking: Sequence[str], first_row: int
) -> dict[str, Slips]:
    by_stub, stands_for = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    loose = {name: loose_name(name) for name in names}
    for name in names:
        for stub in _stubs(loose[name]):
            by_stub[stub].append(name)
    for name in lacking:
        near = dict.fromkeys(key for stub in _stubs(loose[name]) for key in by_stub[stub][: _MOST_ALIKE * 2])
        alike = (key for key in near if key != name and _within_a_letter(loose[key], loose[name]))
        for key in islice(alike, _MOST_ALIKE):
            stands_for[key].append(name)
    first_rows = defaultdict[str, dict[str, int]](dict)
    for row, record in enumerate(records if stands_for else (), first_row + 1):
        for key in filter(stands_for.__contains__, record):
            for name in stands_for[key]:
                if name not in record:
                    first_rows[name].setdefault(key, row)
    return {name: tuple(rows.items()) for name, rows in first_rows.items()}


def misspelt(name: str, key: str, row: int, remedy: str = "") -> InputError:
    return InputError(
        f"Row {row:,} lacks {quoted(name)} but has {quoted(key)}: correct that key, or send null for a gap "
        f"in {quoted(name)}.{remedy}"
    )


def _stubs(name: str) -> Iterator[str]:
    """Two names within a letter of each other share one of these."""
    if len(name) <= _LONGEST:
        yield from (name[:place] + name[place + 1 :] for place in range(len(name) + 1))


def _within_a_letter(one: str, other: str) -> bool:
    """One added, dropped or changed, or two swapped. Names such as lag1 and lag2 are a series."""
    if max(len(one), len(other)) < _SHORTEST:
        return False
    for _ in range(2):
        shared = sum(takewhile(bool, map(str.__eq__, one, other, strict=False)))
        one, other = one[shared:][::-1], other[shared:][::-1]
    is_slip = max(len(one), len(other)) <= 1 or (len(one) == 2 and one == other[::-1])
    return is_slip and not (one + other).isdigit()
