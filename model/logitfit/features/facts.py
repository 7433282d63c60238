"""What is known about a column. It travels in the Arrow field's metadata, so that it is found out once."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from typing import Literal, TypeAlias

import pyarrow as pa

from logitfit.features.levels import GAP_TEXTS, level_text
from logitfit.features.numbers import Decimal

ColumnType: TypeAlias = Literal["number", "date", "category", "text", "other"]

_KEY = b"logitfit"


@dataclass(frozen=True, kw_only=True)
class Facts:
    decimal: Decimal = None
    decimal_stated: bool = False
    """Whether the caller gave `decimal`, which then holds whatever the column's own values suggest."""
    date_format: str | None = None
    missing_values: tuple[str, ...] = ()
    default_missing: bool = True
    type: ColumnType | None = None
    """None until the values have been looked at. `text` is nearly all distinct, and `other` has no use."""
    encoded: bool = False
    """Whether the caller's own table holds it as a category."""
    integer: bool = False
    has_gaps: bool = True
    """False only where a number or date is known to have none."""
    total: float | None = None
    """The sum of a stored number with no gaps, which saves each job a pass."""
    ignored: str | None = None
    """Why it is no feature by default."""
    problem: str | None = None
    """Why it cannot be used as its type."""

    @cached_property
    def gap_texts(self) -> frozenset[str]:
        defaults = GAP_TEXTS if self.default_missing else frozenset([""])
        return defaults.union(map(level_text, self.missing_values))

    @property
    def metadata(self) -> dict[bytes, str]:
        return {_KEY: json.dumps(asdict(self))}


NO_FACTS, _ENCODED = Facts(), Facts(encoded=True)


def facts_of(field: pa.Field) -> Facts:
    metadata = field.metadata
    if metadata and _KEY in metadata:
        return _decode(metadata[_KEY])
    return _ENCODED if pa.types.is_dictionary(field.type) else NO_FACTS


@lru_cache(maxsize=256)
def _decode(text: bytes) -> Facts:
    fields = json.loads(text)
    return Facts(**{**fields, "missing_values": tuple(fields["missing_values"])})
