"""Finds the level that a value to score stands for: its exact text, or else another spelling of it."""

import math
from collections import Counter
from functools import cached_property

import numpy as np
import pyarrow as pa

from logitfit.values.arrays import is_numeric, value_type
from logitfit.values.levels import TRUTHS, folded, value_text
from logitfit.values.numbers import PADDED, Marks, Numerals, matches
from logitfit.values.source import Source
from logitfit.values.spelling import Spelling

EXCEL_DATE = "1899-12-31"
"""Models of format 1 hold a workbook's times of day as times on this date."""


class Matcher:
    def __init__(self, levels: list[str], spelling: Spelling) -> None:
        self._levels, self._spelling = levels, spelling
        self.exact = {level: code for code, level in enumerate(levels)}

    @cached_property
    def _by_word(self) -> dict[str, int]:
        words = {folded(level, self._spelling.any_case): code for level, code in self.exact.items()}
        times = ((word, code) for word, code in words.items() if word.startswith(EXCEL_DATE))
        words |= {word[len(EXCEL_DATE) :].strip() or "00:00:00": code for word, code in list(times)}
        if set(words) <= set(TRUTHS.values()):
            words |= {digit: words[word] for digit, word in TRUTHS.items() if word in words}
        return words

    @cached_property
    def _by_number(self) -> dict[str | None, int]:
        """A number that several levels spell belongs to the plainest of them, or to none."""
        numbers = _numbers(self._levels, Marks("."))
        counts = Counter(numbers)
        return {
            number: code
            for code, number in enumerate(numbers)
            if number and (counts[number] == 1 or number == self._levels[code])
        }

    def codes(self, levels: list[str], unseen: int, source: Source | None = None) -> list[int]:
        """Of texts, or of the values that were found in `source`."""
        codes = [self.exact.get(level, unseen) for level in levels]
        if not (others := [place for place, code in enumerate(codes) if code == unseen]):
            return codes
        is_typed = source is not None and is_numeric(value_type(source.values.type))
        numbers = _numbers(
            [levels[place] for place in others], source.marks if source and not is_typed else Marks(".")
        )
        by_number = self._by_number if any(numbers) and not self._spelling.codes else {}
        for place, number in zip(others, numbers, strict=True):
            word = folded(levels[place], self._spelling.any_case)
            codes[place] = self._by_word.get(word, by_number.get(number, unseen))
        return codes


def _numbers(levels: list[str], marks: Marks) -> list[str | None]:
    """The canonical text of those that are numbers: 1,5 and 1.50 are 1.5."""
    texts = pa.array(levels, pa.large_string())
    numbers = np.where(matches(texts, rf"{PADDED}|^[+-]?\d{{16,}}$"), np.nan, Numerals(texts).read(marks))
    return [None if math.isnan(number) else value_text(number) for number in numbers.tolist()]
