"""Tells the caller which columns were left out of a training set, and which values were taken for gaps."""

from logitfit.base.wording import abridged, listed, quoted
from logitfit.values.levels import GAP_TEXTS


def gap_notes(columns_by_word: dict[str, list[str]], marks: list[str]) -> list[str]:
    found = [f"{quoted(word)} in {listed(columns, 4)}" for word, columns in columns_by_word.items()]
    keep = (
        " If NA or the like is a true value, set default_missing=false."
        if GAP_TEXTS & columns_by_word.keys()
        else ""
    )
    notes = [f"Counted as gaps: {abridged(found, '; ')}.{keep}"] if found else []
    if strays := [
        mark for mark in marks if ":" in mark and mark[0].isalpha() and mark not in columns_by_word
    ]:
        notes.append(f"missing_values has {listed(strays)}, but there is no such column or value: check it.")
    return notes


def ignored_notes(ignored: dict[str, str]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in ignored.items():
        by_reason.setdefault(reason, []).append(name)
    return [
        f"Left out {listed(names)}{', each' if len(names) > 1 else ''} because {reason}."
        + ("" if reason == "it has no values" else " To use a column anyway, name it in features.")
        for reason, names in by_reason.items()
    ]
