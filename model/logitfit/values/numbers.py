"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, (12), $5, 12% and 1:30:00.

Each text is read by itself. Only one like 1,234 or 1.234 has two readings, and `Marks` picks between them.
"""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.data import Bools, Floats
from logitfit.values.durations import parse_durations
from logitfit.values.spelling import Mark, Spelling
from logitfit.values.syntax import unsigned_number

PADDED = r"^\s*[+-]?0\d[^:]*$"
"""A leading zero, as in a code, and not in a time."""

_CURRENCY = "[$€£¥₹]"
_NEGATIVE = r"^\((.+)\)$|^([^-]+)-$"
_PROBE = 64


def _pattern(mark: str, separator: str) -> str:
    plain = unsigned_number(mark)
    # Groups of two are India's lakhs and crores.
    groups = rf"({separator}\d{{3}})+|({separator}\d\d)+{separator}\d{{3}}|([' ’]\d{{3}})+"
    return rf"^[+-]?({plain}|[1-9]\d{{0,2}}({groups})({mark}\d*)?)$"


_PATTERNS: dict[Mark, str] = {".": _pattern(r"\.", ","), ",": _pattern(",", r"\.")}
_OTHER: dict[Mark, Mark] = {".": ",", ",": "."}


class Marks(NamedTuple):
    """What 1,234 and 1.234 mean."""

    decimal: Mark | None
    """The one with this mark is a fraction."""
    settled: bool = False
    """Whether the other is a thousand and more. If not, it is refused."""

    @staticmethod
    def usual(delimiter: str | None) -> Marks:
        return Marks("," if delimiter == ";" else ".")

    @staticmethod
    def of_model(spelling: Spelling, delimiter: str | None) -> Marks:
        """Training's, unless the file's delimiter says otherwise."""
        usual = Marks.usual(delimiter)
        if spelling.decimal is None:
            return usual
        if (
            delimiter not in (",", ";")
            or delimiter == spelling.delimiter
            or spelling.decimal == usual.decimal
        ):
            return Marks(spelling.decimal, settled=True)
        return Marks(None) if spelling.grouped else usual

    def given(self, shown: Collection[Mark]) -> Marks:
        """In training, the mark that other values show either settles a doubt or raises one."""
        if len(shown) != 1:
            return self
        [mark] = shown
        return Marks(mark, settled=mark == self.decimal)


def matches(texts: pa.Array, pattern: str) -> Bools:
    found: Bools = pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)
    return found


def holds(content: pa.Buffer | None, characters: bytes) -> bool:
    """Whether any of the characters occurs, found many times faster than by a pattern."""
    view, step = memoryview(content or b""), 2**18
    blocks = (view[start : start + step].tobytes() for start in range(0, len(view), step))
    return any(character in block for block in blocks for character in characters)


def plain_numbers(texts: pa.Array, decimal: Mark | None, gaps: Collection[str]) -> Floats | None:
    """The fast path, for text that is all gaps and numbers as a program writes them."""
    # A failing cast is slow, since it goes on to the end, so the first few are tried alone.
    if decimal is None or (len(texts) > _PROBE and plain_numbers(texts[:_PROBE], decimal, gaps) is None):
        return None
    absent = pc.is_in(texts, pa.array(gaps, texts.type))
    texts = pc.if_else(absent, None, texts) if absent.true_count else texts
    if decimal == ",":
        if pc.any(pc.match_substring(texts, ".")).as_py():
            return None
        texts = pc.replace_substring(texts, ",", ".")
    try:
        numbers: Floats = texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return numbers


class Numerals:
    """Texts that may be numbers, and what each shows of how it is written."""

    def __init__(self, texts: pa.Array) -> None:
        self._texts = bare = pc.utf8_trim_whitespace(texts)
        self.currencies = pa.nulls(len(texts), texts.type)
        self.percent = np.zeros(len(texts), dtype=bool)
        if matches(bare, r"[^\d.,eE+-]|-$").any():
            bare = pc.replace_substring(pc.utf8_normalize(bare, "NFKC"), "−", "-")
            self.currencies = pc.extract_regex(bare, f"(?P<symbol>{_CURRENCY})").flatten()[0]
            self.percent = matches(bare, r"^[^eE]*%\)?$")
            bare = pc.replace_substring_regex(bare, f" ?{_CURRENCY} ?", "", max_replacements=1)
            bare = pc.replace_substring_regex(bare, r"^([^eE]*?) ?%(\)?)$", r"\1\2")
            bare = pc.replace_substring_regex(bare, _NEGATIVE, r"-\1\2")
        self._bare = bare
        self._under = {mark: matches(bare, pattern) for mark, pattern in _PATTERNS.items()}

    @cached_property
    def seconds(self) -> Floats:
        """Of those that are durations."""
        return parse_durations(pc.if_else(self._under["."] | self._under[","], None, self._texts))

    @property
    def readable(self) -> Bools:
        return self._under["."] | self._under[","] | ~np.isnan(self.seconds)

    def with_mark(self, mark: Mark) -> Bools:
        return matches(self._bare, f"[{mark}]") & (self._under["."] | self._under[","])

    @cached_property
    def ambiguous(self) -> Bools:
        return self._under["."] & self._under[","] & matches(self._bare, "[.,]")

    def only_with(self, mark: Mark) -> Bools:
        """The texts that are numbers only if this is the decimal mark."""
        return self._under[mark] & ~self._under[_OTHER[mark]]

    def shown(self, among: Bools | bool = True) -> list[Mark]:
        return [mark for mark in _PATTERNS if (self.only_with(mark) & among).any()]

    def grouped(self, decimal: Mark) -> bool:
        return bool((self._under[decimal] & self.with_mark(_OTHER[decimal])).any())

    def doubtful(self, marks: Marks) -> Bools:
        if marks.settled:
            return np.zeros_like(self.percent)
        return self.ambiguous & ~self.with_mark(marks.decimal) if marks.decimal else self.ambiguous

    def read(self, marks: Marks) -> Floats:
        """NaN where a text is no number, or is doubtful."""
        comma = self._under[","] if marks.decimal == "," else self.only_with(",")
        digits = pc.replace_substring_regex(self._bare, "[,' ’]", "")
        if comma.any():
            swapped = pc.replace_substring(pc.replace_substring_regex(self._bare, "[.' ’]", ""), ",", ".")
            digits = pc.if_else(comma, swapped, digits)
        digits = pc.if_else((comma | self._under["."]) & ~self.doubtful(marks), digits, None)
        if self.percent.any():
            # Shifting the exponent in the text makes 7.3% exactly 0.073.
            digits = pc.if_else(self.percent, pc.replace_substring_regex(digits, r"(.)$", r"\1e-2"), digits)
        numbers = digits.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return np.where(np.isnan(numbers), self.seconds, numbers)
