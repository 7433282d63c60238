"""The canonical text of names and levels, which makes 2, 2.0 and "2" one level in every format."""

import math
import re
import unicodedata
from collections.abc import Iterable

from logitfit.values.syntax import unsigned_number

GAP_TEXTS = frozenset(
    ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "Null", "NULL", "NaN", "nan", "NAN", "NaT", r"\N"]
)
ANSWERS = frozenset(["yes", "no", "y", "n"])
"""Words that are the same level in any letter case, in any column."""
TRUTHS = {"0": "false", "1": "true"}

# A leading zero makes a code, not a number.
_NUMBER = re.compile(rf"[+-]?(?:(?P<whole>0|[1-9]\d*)(?:\.0*)?|(?!0\d){unsigned_number()})", re.A)


def clean_text(text: str) -> str:
    """With plain spaces, none at the ends, and accents composed."""
    return unicodedata.normalize("NFC", text.strip().replace("\N{NO-BREAK SPACE}", " "))


def loose_name(name: str) -> str:
    """Equal for names that differ only in letter case, or in spaces for underscores."""
    return "_".join(clean_text(name).casefold().split())


def level_text(value: object) -> str:
    """Text keeps its spelling, since 2.1 and 2.10 may be two codes, unless only a program would write it."""
    return _canonical(
        value, by_value=not isinstance(value, str) or "e+" in value or "e-" in value or value.endswith("e0")
    )


def value_text(value: object) -> str:
    """The same for every spelling of a number, as labels and marks for a gap need."""
    return _canonical(value, by_value=True)


def _canonical(value: object, by_value: bool) -> str:
    text = clean_text(str(value))
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text.lower() if text.lower() in ("true", "false") else text
    # Under a decimal comma, 1.000 is a thousand.
    if (whole := number["whole"]) and (
        by_value or whole == "0" or len(whole) > 3 or not text.endswith(".000")
    ):
        return f"-{whole}" if text[0] == "-" and whole != "0" else whole
    if not by_value or not math.isfinite(real := float(text)):
        return text
    return str(int(real)) if real.is_integer() and abs(real) < 2**64 else repr(real)


def folded(level: str, any_case: bool) -> str:
    """Equal for spellings of one word. Codes such as `Ab` or `a1` may differ by their case alone."""
    if level.lower() in ANSWERS:
        return level.lower()
    if not any_case:
        return level
    word = unicodedata.normalize("NFKC", level).casefold()
    return word if sum(map(str.isalpha, word)) >= 3 and not any(map(str.isdigit, word)) else level


def is_number(level: str) -> bool:
    return _NUMBER.fullmatch(level) is not None


def numbers_among(levels: Iterable[str]) -> list[float]:
    return [number for level in levels if is_number(level) and math.isfinite(number := float(level))]


def sort_levels(levels: Iterable[str]) -> list[str]:
    """Numbers by value, and text by code point."""
    by_text = sorted(levels)
    return sorted(by_text, key=float) if all(map(is_number, by_text)) else by_text
