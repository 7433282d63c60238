"""What is known about a column. It travels in the Arrow field's metadata, so that it is found out once."""

import datetime
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any, Literal

import pyarrow as pa

from logitfit.errors import NewerFormatError
from logitfit.values.keys import Slips
from logitfit.values.levels import GAP_TEXTS, value_text
from logitfit.values.spelling import PLAIN, Mark, Spelling

StatedType = Literal["number", "category", "date"]
ColumnType = Literal["number", "date", "category", "text", "vector", "other"]

_KEY = b"logitfit"


@dataclass(frozen=True, kw_only=True)
class Facts:
    # What the caller said.
    stated: StatedType | None = None
    decimal: Mark | None = None
    date_format: str | None = None
    missing_values: tuple[str, ...] = ()
    """Those for every column."""
    own_missing_values: tuple[str, ...] = ()
    default_missing: bool | None = None

    # What the file shows.
    delimiter: str | None = None
    shown: tuple[Mark, ...] = ()
    """The decimal marks in the first rows of all its columns."""
    encoded: bool = False
    """Whether the caller's own table holds it as a category."""
    text_lost: bool = False
    """Whether its text was made numbers as it was read, as a large file's measurements are."""
    slips: Slips = ()
    empty_rows: int = 0
    """How many of the file's rows hold nothing at all."""
    other_sheets: str | None = None
    """Says which sheet was read, if there are more."""

    # What its values show.
    type: ColumnType | None = None
    """None until the values have been looked at. `text` is nearly all distinct, and `other` has no use."""
    spelling: Spelling = PLAIN
    """At scoring, the model's takes its place."""
    found_date_format: str | None = None
    integer: bool = False
    has_gaps: bool = True
    """False only where a number or date is known to have none."""
    gap_words: tuple[str, ...] = ()
    """The texts that stood for a number's gaps."""
    total: float | None = None
    """The sum of a stored number with no gaps, which saves each job a pass."""
    range: tuple[float, float] | None = None
    ignored: str | None = None
    """Why it is no feature by default."""
    problem: str | None = None
    """Why it cannot be used as its type."""

    @property
    def marks(self) -> tuple[str, ...]:
        """All the values that the caller, or the model, says are gaps."""
        return self.missing_values + self.own_missing_values + self.spelling.missing_values

    @cached_property
    def gap_texts(self) -> frozenset[str]:
        defaults = frozenset([""]) if self.default_missing is False else GAP_TEXTS
        return defaults.union(self.marks, map(value_text, self.marks))

    @cached_property
    def metadata(self) -> dict[bytes, str]:
        known = {name: value for name, default in _DEFAULTS if (value := getattr(self, name)) != default}
        return {_KEY: json.dumps(known, default=vars)}


_DEFAULTS = [(each.name, each.default) for each in fields(Facts)]
NO_FACTS, ENCODED = Facts(), Facts(encoded=True)


def facts_of(field: pa.Field) -> Facts:
    metadata = field.metadata
    if metadata and _KEY in metadata:
        return _decode(metadata[_KEY])
    return ENCODED if pa.types.is_dictionary(field.type) else NO_FACTS


def described(columns: Sequence[Any], names: Sequence[str], facts: Sequence[Facts]) -> pa.Table:
    fields = (
        pa.field(name, column.type, metadata=None if known is NO_FACTS else known.metadata)
        for name, column, known in zip(names, columns, facts, strict=True)
    )
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


@lru_cache(maxsize=256)
def _decode(text: bytes) -> Facts:
    stored = {name: _frozen(value) for name, value in json.loads(text.decode()).items()}
    facts: Facts = _record(Facts, _from_format_1(stored) if "decimal_stated" in stored else stored)
    return facts


def _record(kind: Any, stored: dict[str, Any]) -> Any:
    if stored.keys() - kind.__dataclass_fields__.keys():
        raise NewerFormatError("This data")
    return kind(**stored)


def _frozen(value: Any) -> Any:
    if type(value) is dict:
        return _record(Spelling, {name: _frozen(part) for name, part in value.items()})
    return tuple(map(_frozen, value)) if type(value) is list else value


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """There `decimal` was the file's mark, stated or found, and ";" where a comma was only likely."""
    mark, stated = stored.pop("decimal"), stored.pop("decimal_stated")
    delimiter, spelling = ";" if mark in (",", ";") else None, PLAIN
    if stored["type"] == "date":
        spelling = Spelling(last_year=datetime.date.today().year)
    elif stored["type"] == "number" and mark in (".", ","):
        spelling = Spelling(decimal=mark, delimiter=delimiter)
    return stored | {
        "decimal": mark if stated and mark != ";" else None,
        "delimiter": delimiter,
        "shown": (mark,) if mark in (".", ",") else (),
        "default_missing": None if stored["default_missing"] else False,
        "spelling": spelling,
    }
