"""What a number is, as patterns that both Python and Arrow read. No run of digits can match in two ways."""

EXPONENT = r"(?:[eE][+-]?\d+)?"
ANY_MARKS = rf"[+-]?[\d.,]+{EXPONENT}"
"""Enough to tell a cell of data from a name, before the file's marks are known."""


def unsigned_number(mark: str = r"\.") -> str:
    """As a program writes it, with this decimal mark and no groups."""
    return rf"(?:\d+(?:{mark}\d*)?|{mark}\d+){EXPONENT}"
