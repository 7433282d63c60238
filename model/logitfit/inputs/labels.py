"""The target: which rows are positive, and which have no label."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitfit.base.record import Label
from logitfit.base.wording import listed, quoted
from logitfit.data import Bools, Ints
from logitfit.errors import InputError
from logitfit.values.arrays import is_numeric
from logitfit.values.levels import is_number, value_text
from logitfit.values.source import Source

_IMPLIED = {("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("n", "y")}
_LABEL_WORDS = {label for pair in _IMPLIED for label in pair}
_MOST_LABELS = 1000


@dataclass(frozen=True)
class Target:
    source: Source
    codes: Ints
    """An index into `texts`; one past the last is a gap."""
    texts: list[str]
    known: Bools | None
    """Which rows have a label, where not all do."""
    are_numbers: bool = True

    @classmethod
    def of(cls, values: Any, expected: tuple[str, ...] = ()) -> Target:
        source = Source.of(values, "y")
        target, marks = cls._read(source, expected), source.facts.missing_values
        if marks and target.labels < 2:
            # A mark meant for the features, such as 0, does not take away one of the two labels.
            words = tuple(mark for mark in marks if not (is_number(mark) or mark.casefold() in _LABEL_WORDS))
            spared = cls._read(source.as_written(missing_values=words), expected)
            return replace(spared, are_numbers=target.are_numbers) if spared.labels == 2 else target
        return target

    @property
    def labels(self) -> int:
        return len({text.casefold() for text in self.texts})

    @classmethod
    def _read(cls, source: Source, expected: tuple[str, ...]) -> Target:
        are_numbers = is_numeric(source.values.type)
        if is_numeric(source.values.type) and not source.values.null_count and not source.facts.marks:
            numbers = source.values.to_numpy()
            ones = numbers == 1
            if np.count_nonzero(numbers) == np.count_nonzero(ones):
                return cls(source, ones.view(np.int8), ["0", "1"], None)
        if len(distinct := source.distinct[0]) > _MOST_LABELS:
            raise InputError(
                f"{source.title} has {len(distinct):,} distinct values, "
                "but a target needs exactly two labels: "
                "recode it to two, or choose another target."
            )
        column = source.category(expected, value_text)
        known = column.codes < len(column.levels)
        return cls(source, column.codes, column.levels, None if known.all() else known, are_numbers)

    def rows_of(self, codes: list[int]) -> Bools:
        return self.codes == codes[0] if len(codes) == 1 else np.isin(self.codes, codes)

    def codes_of(self, label: Label, other: Label | None = None) -> list[int]:
        """Case does not count, unless nothing else tells the two labels apart."""
        text = value_text(label)
        if other is not None and value_text(other).casefold() == text.casefold():
            return [code for code, found in enumerate(self.texts) if found == text]
        return [code for code, found in enumerate(self.texts) if found.casefold() == text.casefold()]

    def label(self, text: str) -> Label:
        if text in ("true", "false"):
            return text == "true"
        if self.are_numbers and is_number(text):
            return int(text) if text.lstrip("-").isdigit() else float(text)
        return text


def choose_labels(target: Target, used: Bools | None, positive: Label | None) -> tuple[Bools, Label, Label]:
    """The positive rows, the positive label and the negative one, judged on the rows in use."""
    codes, title = target.codes if used is None else target.codes[used], target.source.title
    few = len(target.texts) <= 4
    counts = (
        [np.count_nonzero(codes == code) for code in range(len(target.texts))] if few else np.bincount(codes)
    )
    found = sorted((code for code, count in enumerate(counts) if count), key=lambda code: -counts[code])
    spellings: dict[str, list[int]] = {}
    for code in found:
        spellings.setdefault(target.texts[code].casefold(), []).append(code)
    groups = list(spellings.values())
    if len(found) == 2 and positive is not None:
        groups = [[code] for code in found]
    texts = [target.texts[group[0]] for group in groups]
    if len(groups) < 2:
        marks = target.source.facts.marks if target.known is not None else ()
        cause = (
            f" Its missing_values are {listed(marks)}: write column:value for one column's." if marks else ""
        )
        raise InputError(
            f"{title} has only one class, {listed(texts)}: a fit needs rows of both labels.{cause}"
        )
    if len(groups) > 2:
        others = target.rows_of([code for group in groups[2:] for code in group])
        raise target.source.error(
            others if used is None else others & used,
            f"which makes {len(groups):,} labels ({listed(texts)}), but a target needs exactly two: "
            "recode the others, or remove their rows.",
        )
    which = _positive_of(texts, positive, title)
    return target.rows_of(groups[which]), target.label(texts[which]), target.label(texts[1 - which])


def _positive_of(texts: list[str], positive: Label | None, title: str) -> int:
    folded = [text.casefold() for text in texts]
    if positive is None:
        for which in (0, 1):
            if (folded[1 - which], folded[which]) in _IMPLIED:
                return which
        raise InputError(
            f"{title} has the labels {listed(sorted(texts))}: "
            "set positive to the one whose probability you want."
        )
    wanted = value_text(positive)
    if wanted in texts:
        return texts.index(wanted)
    if wanted.casefold() in folded:
        return folded.index(wanted.casefold())
    raise InputError(
        f"positive is {quoted(wanted)}, but the labels are {listed(sorted(texts))}: use one of them."
    )


def read_labels(values: Any, positive: Label, negative: Label) -> tuple[Bools, Bools | None]:
    """Which rows have a model's positive label; and which have a label at all, where not all do."""
    target = Target.of(values, (value_text(positive), value_text(negative)))
    y = target.rows_of(target.codes_of(positive, negative))
    foreign = ~(y | target.rows_of(target.codes_of(negative, positive)))
    if target.known is not None:
        foreign &= target.known
    if foreign.any():
        labels = listed([value_text(positive), value_text(negative)])
        raise target.source.error(foreign, f"but the model's labels are {labels}: use those.")
    return y, target.known
