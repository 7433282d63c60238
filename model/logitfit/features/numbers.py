"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, (12), $5 and 12%."""

from collections.abc import Collection
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.data import Bools, Floats

Decimal: TypeAlias = Literal[".", ",", ";"] | None
"""The decimal mark. Where no value shows it, None reads 1.234 but doubts 1,234, and ";" (for a file of
semicolons) reads 1,234 but doubts 1.234."""

CODE = r"^\s*[+-]?0\d"
"""A leading zero makes a code, not a number."""

_CURRENCY = "[$€£¥₹]"
_NEGATIVE = r"^\((.+)\)$|^([^-]+)-$"
_EXPONENT = r"([eE][+-]?\d+)?"
_PROBE = 64


def _pattern(mark: str, separator: str) -> str:
    # Groups of two are India's lakhs and crores.
    whole = rf"(\d+|[1-9]\d{{0,2}}(([{separator}' ’]\d{{3}})*|({separator}\d\d)+){separator}\d{{3}}"
    whole += r"|[1-9]\d{0,2}([' ’]\d{3})+)"
    return rf"^[+-]?({whole}({mark}\d*)?|{mark}\d+){_EXPONENT}$"


_WITH_POINT, _WITH_COMMA = _pattern(r"\.", ","), _pattern(",", r"\.")


def matches(texts: pa.Array, pattern: str) -> Bools:
    found: Bools = pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)
    return found


def plain_numbers(texts: pa.Array, decimal: Decimal, gaps: Collection[str]) -> Floats | None:
    """The fast path, for text that is all gaps and numbers as a program writes them."""
    # A failing cast is slow, since it goes on to the end, so the first few are tried alone.
    if len(texts) > _PROBE and plain_numbers(texts[:_PROBE], decimal, gaps) is None:
        return None
    if decimal in (",", ";"):
        if pc.any(pc.match_substring(texts, ".")).as_py():
            return None
        texts = pc.replace_substring(texts, ",", ".")
    absent = pc.is_in(texts, pa.array(gaps, texts.type))
    try:
        floats = (pc.if_else(absent, None, texts) if absent.true_count else texts).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    numbers: Floats = floats.to_numpy(zero_copy_only=False)
    return numbers


def decimal_votes(texts: pa.Array) -> tuple[int, int]:
    """How many of these texts can be read only with a decimal point, and how many only with a comma."""
    bare = _bare(texts)
    point, comma = matches(bare, _WITH_POINT), matches(bare, _WITH_COMMA)
    return int(np.count_nonzero(point & ~comma)), int(np.count_nonzero(comma & ~point))


def settled_mark(usual: Decimal, shown: Decimal) -> Decimal:
    """The mark that other values show may settle a doubt or raise one, but never turns 1.234 into 1234."""
    if shown is None:
        return usual
    if usual in (",", ";"):
        return "," if shown == "," else None
    return "." if shown == "." else ";"


def parse_numbers(texts: pa.Array, decimal: Decimal) -> tuple[Floats, Bools]:
    """The numbers, NaN where a text is none; and which texts could be either of two numbers."""
    bare = _bare(texts)
    comma = decimal in (",", ";")
    readable = matches(bare, _WITH_COMMA if comma else _WITH_POINT)
    doubtful = np.zeros(len(texts), dtype=bool)
    if decimal in (None, ";"):
        doubtful = matches(bare, rf"^[+-]?[1-9]\d{{0,2}}[{'.' if comma else ','}]\d{{3}}$")
    digits = pc.replace_substring_regex(bare, f"[{'.' if comma else ','}' ’]", "")
    digits = pc.if_else(readable & ~doubtful, pc.replace_substring(digits, ",", "."), None)
    # Shifting the exponent in the text makes 7.3% exactly 0.073.
    percent = matches(texts, r"^[^eE]*%\s*$")
    if percent.any():
        digits = pc.if_else(percent, pc.replace_substring_regex(digits, r"(.)$", r"\1e-2"), digits)
    return digits.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True), doubtful


def _bare(texts: pa.Array) -> pa.Array:
    """Without units, and with a plain minus in front."""
    texts = pc.utf8_trim_whitespace(texts)
    if not matches(texts, r"[^\d.,eE+-]|-$").any():
        return texts
    texts = pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "−", "-")
    # A second currency is left in, and so is not read as if it were the first.
    symbols = pc.extract_regex(texts, f"(?P<symbol>{_CURRENCY})").drop_null()
    if len(symbols):
        texts = pc.replace_substring_regex(
            texts, f" ?[{symbols[0]['symbol'].as_py()}] ?", "", max_replacements=1
        )
    texts = pc.replace_substring_regex(texts, r"^([^eE]*?) ?%$", r"\1")
    return pc.replace_substring_regex(texts, _NEGATIVE, r"-\1\2")
