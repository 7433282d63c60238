"""How a column's values are written. Training finds that out once, and the model keeps it."""

from dataclasses import dataclass
from typing import Literal

from logitfit.base.record import Record

Mark = Literal[".", ","]
Unit = Literal["percent", "duration"]
Range = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Spelling(Record):
    """A model of format 1 has the defaults, which read values as it always has."""

    decimal: Mark | None = None
    """The decimal mark, if the column or its file showed one."""
    grouped: bool = False
    """Whether the other mark parted thousands."""
    delimiter: str | None = None
    """The training file's, so that one like it is read as it was."""
    unit: Unit | None = None
    """`12%` counts as 0.12, and a duration as its seconds."""
    currency: str | None = None
    last_year: int = 2068
    """A two-digit year is the latest that it can be, up to this one."""
    any_case: bool = False
    """Whether a word is the same level in any letter case or width."""
    variants: tuple[str, ...] = ()
    """The other spellings of its levels that training saw."""
    codes: bool = False
    """Whether its levels are codes, such as 250.10, which another spelling of that number does not match."""
    missing_values: tuple[str, ...] = ()
    """Values that mean a gap in this column alone."""


PLAIN = Spelling()
