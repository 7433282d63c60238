"""Lengths of time as spreadsheets, pandas, Python and ISO 8601 write them, read as seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.data import Floats

# 1:30 is not among them, since it could be hours and minutes, or minutes and seconds.
_SPELLINGS = (
    r"^(?P<days>-?\d+) days?(?:,? \+?(?P<hours>\d\d?):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?))?$",
    r"^(?P<sign>-)?(?P<hours>\d+):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?)$",
    r"^(?P<sign>-)?P(?:(?P<days>-?\d+)D)?"
    r"(?:T(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:(?P<seconds>\d+(?:\.\d+)?)S)?)?$",
)
_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def parse_durations(texts: pa.Array) -> Floats:
    """NaN where a text is none."""
    seconds = np.full(len(texts), np.nan)
    texts = pc.if_else(pc.match_substring_regex(texts, r"\d[:DHMS ]"), texts, None)
    for spelling in _SPELLINGS if texts.null_count < len(texts) else ():
        found = pc.extract_regex(texts, spelling)
        parts = dict(zip((field.name for field in found.type), found.drop_null().flatten(), strict=True))
        total = sum(_number(parts[name]) * length for name, length in _SECONDS.items() if name in parts)
        sign = 1 - 2 * pc.binary_length(parts["sign"]).to_numpy() if "sign" in parts else 1
        seconds[found.is_valid().to_numpy(zero_copy_only=False)] = sign * total
    return seconds


def _number(part: pa.Array) -> Floats:
    numbers: Floats = pc.if_else(pc.equal(part, ""), "0", part).cast(pa.float64()).to_numpy()
    return numbers


def seconds_of(durations: pa.Array) -> Floats:
    ticks = durations.cast(pa.int64()).cast(pa.float64(), safe=False)
    seconds: Floats = ticks.to_numpy(zero_copy_only=False) / TICKS_A_SECOND[durations.type.unit]
    return seconds
