"""Parses an uploaded file once, into the stored form, and profiles its columns."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from logitfit.base.limits import DEFAULT_LIMITS, Limits
from logitfit.base.memory import reserve
from logitfit.base.record import Record
from logitfit.base.threads import CORES, map_large
from logitfit.base.wording import counted
from logitfit.data import Matrix
from logitfit.errors import InputError
from logitfit.files.formats import read_file
from logitfit.files.options import ReadOptions
from logitfit.files.profile import ColumnProfile, profile_column
from logitfit.files.stored import write_rows
from logitfit.inputs.sizes import typing_bytes
from logitfit.inputs.sources import Sources, stored_column
from logitfit.values.arrays import is_text, value_type
from logitfit.values.facts import Facts, described
from logitfit.values.guess import UNNAMED, typed
from logitfit.values.source import Source

_CELLS_A_ROUND, _MOST_ROUNDS = 2**23, 4


@dataclass(frozen=True, kw_only=True)
class SparseProfile(Record):
    columns: int
    values: int
    """How many are stored."""


@dataclass(frozen=True, kw_only=True)
class Profile(Record):
    rows: int
    columns: list[ColumnProfile]
    """Empty for a matrix, whose columns are x0, x1, …"""
    sparse: SparseProfile | None = None


def ingest(
    content: bytes | Path, stored: Path, options: ReadOptions, limits: Limits = DEFAULT_LIMITS
) -> Profile:
    rows = read_file(content, options, limits)
    count, width = rows.values.shape if isinstance(rows, Matrix) else rows.shape
    if not count:
        raise InputError("The file has no rows: it needs a header, and at least one row below it.")
    if isinstance(rows, Matrix):
        write_rows(rows, stored)
        return Profile(rows=count, columns=[], sparse=SparseProfile(columns=width, values=rows.values.size))
    options.check_types(rows)
    # Each column is let go once it is converted, so the table is never held twice.
    waiting = {index: rows.select([index]) for index in range(width)}
    # How much of that memory is used again shows only afterwards, so a large table is reserved for in rounds.
    step = CORES * max(2, -(-max(_CELLS_A_ROUND // count, -(-width // _MOST_ROUNDS)) // CORES))
    rounds = [range(width)[start : start + step] for start in range(0, width, step)]
    sizes = [typing_bytes(rows, places) for places in rounds]
    del rows

    def convert(index: int) -> tuple[Source, ColumnProfile]:
        source = _encoded(typed(Sources(waiting.pop(index)).at(0)))
        profile = profile_column(source)
        return Source(source.name, stored_column(source), _with_summary(source, profile)), profile

    converted = []
    for places, size in zip(rounds, sizes, strict=True):
        reserve(size, f"Storing {counted(count, 'row')} of {counted(width, 'column')}")
        converted += map_large(convert, places, count * width)
    # A delimiter at the end of each line makes a column with neither name nor values.
    kept = [
        (source, profile)
        for source, profile in converted
        if profile.missing < count or not UNNAMED.fullmatch(source.name)
    ]
    if not kept:
        raise InputError("The file has no column with a name or a value.")
    write_rows(described(*zip(*((s.values, s.name, s.facts) for s, _ in kept), strict=True)), stored)
    return Profile(rows=count, columns=[profile for _, profile in kept])


def _with_summary(source: Source, profile: ColumnProfile) -> Facts:
    """A number's range and sum, which save each job a pass."""
    facts, summary = source.facts, profile.summary
    if facts.type != "number" or not isinstance(summary.min, float) or not isinstance(summary.max, float):
        return facts
    total = np.nan if facts.has_gaps or summary.mean is None else summary.mean * len(source.values)
    return replace(facts, range=(summary.min, summary.max), total=total if np.isfinite(total) else None)


def _encoded(source: Source) -> Source:
    """Text keeps its spelling, in a dictionary whose order makes the indices the codes of its levels."""
    kind = source.values.type
    if source.facts.type not in ("category", "date") or not is_text(value_type(kind)):
        return source
    texts, indices = source.distinct
    order = np.flatnonzero(np.bincount(indices, minlength=len(texts)))
    is_ordered = getattr(kind, "ordered", False)
    if source.facts.type == "category" and not is_ordered:
        order = order[np.argsort(Source("", texts.take(order), source.facts).category().codes, kind="stable")]
    places = np.zeros(len(texts), dtype=np.int32)
    places[order] = np.arange(len(order))
    values = pa.DictionaryArray.from_arrays(
        places.take(indices), texts.take(order), ordered=is_ordered, safe=False
    )
    return Source(source.name, values, replace(source.facts, encoded=False))
