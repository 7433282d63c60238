"""Callers' names and values as they appear in messages: short, and quoted so that they stay text."""

from collections.abc import Sequence

_LONGEST = 60


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= _LONGEST else text[:_LONGEST] + "…")


def listed(values: Sequence[object], most: int = 8) -> str:
    return ", ".join(map(quoted, values[:most])) + _more(values, most)


def abridged(phrases: Sequence[str], between: str = ", ", most: int = 8) -> str:
    return between.join(phrases[:most]) + _more(phrases, most)


def _more(values: Sequence[object], most: int) -> str:
    return f" and {len(values) - most:,} more" if len(values) > most else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
