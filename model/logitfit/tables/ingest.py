"""Parses an uploaded file once, into the stored form, and profiles its columns."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from logitfit.data import Matrix
from logitfit.errors import InputError
from logitfit.features.arrays import is_text
from logitfit.features.columns import NumberColumn
from logitfit.features.facts import Facts
from logitfit.features.guess import UNNAMED, typed
from logitfit.features.source import Source, Sources
from logitfit.record import Record
from logitfit.tables.files import read_file
from logitfit.tables.limits import DEFAULT_LIMITS, Limits
from logitfit.tables.options import ReadOptions, StatedType
from logitfit.tables.profile import ColumnProfile, profile_column
from logitfit.tables.stored import write_rows
from logitfit.threads import map_large


@dataclass(frozen=True, kw_only=True)
class SparseProfile(Record):
    columns: int
    values: int
    """How many are stored."""


@dataclass(frozen=True, kw_only=True)
class Profile(Record):
    rows: int
    columns: list[ColumnProfile]
    """Empty for a sparse matrix, whose columns are x0, x1, …"""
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
    stated = _stated_types(Sources(rows), options)
    # Each column is let go once it is converted, so the table is never held twice.
    waiting = {index: rows.select([index]) for index in range(width)}
    del rows

    def convert(index: int) -> tuple[Source, ColumnProfile]:
        source = _encoded(typed(Sources(waiting.pop(index)).at(0), stated.get(index)))
        return Source(source.name, source.values, _with_total(source)), profile_column(source)

    # A delimiter at the end of each line makes a column with neither name nor values.
    kept = [
        (source, profile)
        for source, profile in map_large(convert, range(width), count * width)
        if profile.missing < count or not UNNAMED.fullmatch(source.name)
    ]
    fields = [pa.field(source.name, source.values.type, metadata=source.facts.metadata) for source, _ in kept]
    write_rows(pa.table([source.values for source, _ in kept], schema=pa.schema(fields)), stored)
    return Profile(rows=count, columns=[profile for _, profile in kept])


def _stated_types(sources: Sources, options: ReadOptions) -> dict[int, StatedType]:
    return {sources.index(name, "named in types"): kind for name, kind in options.types.items()}


def _with_total(source: Source) -> Facts:
    facts = source.facts
    if facts.type != "number" or facts.has_gaps or facts.problem:
        return facts
    total = (source.column or NumberColumn(source.name, source.numbers())).total
    return replace(facts, total=total) if np.isfinite(total) else facts


def _encoded(source: Source) -> Source:
    """Text keeps its spelling, in a dictionary whose order makes the indices the codes of its levels."""
    kind = source.values.type
    if source.facts.type not in ("category", "date") or not is_text(getattr(kind, "value_type", kind)):
        return source
    texts, indices = source.distinct
    order = np.flatnonzero(np.bincount(indices, minlength=len(texts)))
    if source.facts.type == "category":
        order = order[np.argsort(Source("", texts.take(order), source.facts).category().codes, kind="stable")]
    places = np.zeros(len(texts), dtype=np.int32)
    places[order] = np.arange(len(order))
    values = pa.DictionaryArray.from_arrays(places.take(indices), texts.take(order), safe=False)
    return Source(source.name, values, replace(source.facts, encoded=False))
