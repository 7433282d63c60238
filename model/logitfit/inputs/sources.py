"""A table's columns by name."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from logitfit.base.wording import listed, quoted
from logitfit.data import Floats
from logitfit.errors import InputError
from logitfit.inputs.schema import Schema
from logitfit.values.arrays import array_of, is_text, without_pinned_points
from logitfit.values.facts import facts_of
from logitfit.values.levels import loose_name
from logitfit.values.source import Source

_FLOATS = (pa.float64(), pa.float32())


class Sources:
    """Where no name matches exactly, case and spacing do not count. A `model` gives their spellings."""

    def __init__(
        self, table: pa.Table, first_row: int = 0, model: Schema | None = None, discreet: bool = False
    ) -> None:
        self._table, self._schema, self._first_row, self._model = table, table.schema, first_row, model
        self._discreet = discreet
        self.names: list[str] = self._schema.names
        self._exact = {name: index for index, name in enumerate(self.names)}
        if len(self._exact) < len(self.names):
            check_unique(self.names)

    @cached_property
    def _loosely(self) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        # Where a model has both T and t, one must not stand in for the other.
        taken = {feature.name for feature in self._model.features} if self._model else set()
        for index, name in enumerate(self.names):
            if name not in taken:
                loose = loose_name(name)
                found[loose] = None if loose in found else index
        return found

    def at(self, index: int) -> Source:
        values, facts, written = (
            array_of(self._table.column(index)),
            facts_of(self._schema.field(index)),
            None,
        )
        if facts.type == "number" and pa.types.is_struct(values.type):
            values, written = values.flatten()
        return Source(
            self.names[index], values, facts, self._first_row, written=written, discreet=self._discreet
        )

    def position(self, name: str) -> int | None:
        return self._exact[name] if name in self._exact else self._loosely.get(loose_name(name))

    def index(self, name: str, role: str) -> int:
        index = self.position(name)
        if index is None:
            raise self.absent(name, role)
        return index

    def absent(self, name: str, role: str) -> InputError:
        error = no_such_column(name, role, self.names)
        sheets = facts_of(self._schema.field(0)).other_sheets if self.names else None
        return InputError(f"{error} {sheets}") if sheets else error

    def floats(self, name: str) -> Floats | None:
        """The fast path, for a column that needs no reading. Its values may not be finite."""
        index = self._exact.get(name)
        if index is None or (column := self._table.column(index)).type not in _FLOATS:
            return None
        facts = facts_of(self._schema.field(index))
        if facts.marks or facts.text_lost or (self._model and self._model.gap_numbers(name)):
            return None
        values: Floats = column.to_numpy()
        return values

    def find(self, name: str) -> Source | None:
        index = self.position(name)
        return None if index is None else self._spelt(self.at(index), name)

    def get(self, name: str, role: str) -> Source:
        return self._spelt(self.at(self.index(name, role)), name)

    def _spelt(self, source: Source, name: str) -> Source:
        """An upload has read its columns as training would, which for a model's rows must be undone."""
        if (model := self._model) is None:
            return source
        facts, spelling = source.facts, model.spelling(name)
        if (
            source.written is None
            and facts.spelling == spelling
            and model.default_missing
            and not model.missing_values
        ):
            return source
        return source.as_written(
            spelling=spelling,
            missing_values=(*facts.missing_values, *model.missing_values),
            default_missing=model.default_missing if facts.default_missing is None else facts.default_missing,
            has_gaps=facts.has_gaps or bool(model.missing_values or spelling.missing_values),
        )


def stored_column(source: Source) -> pa.Array:
    """In the form that `Sources.at` opens."""
    if source.written is None:
        return source.values
    return pa.StructArray.from_arrays([source.values, source.written], ["number", "written"])


def no_such_column(name: str, role: str, names: Sequence[str]) -> InputError:
    return InputError(f"The data has no column {quoted(name)} ({role}). Its columns are {listed(names, 20)}.")


def check_unique(names: Sequence[str]) -> None:
    seen: dict[str, int] = {}
    for place, name in enumerate(names, 1):
        if seen.setdefault(name, place) != place:
            raise InputError(
                f"Columns {seen[name]} and {place} have the duplicate name {quoted(name)}: "
                "rename or remove one."
            )


def _is_more_than_a_number(source: Source) -> bool:
    """Whether an upload made a number of a padded code, a duration or an integer too long for any type."""
    if source.written is None:
        return False
    is_rounded = pa.types.is_floating(source.values.type) and (np.abs(source.numbers()) >= 2**53).any()
    return bool(is_rounded or source.facts.spelling.unit == "duration" or len(source.as_written().code_like))


def kept_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """These columns as the caller sent them, to be echoed."""
    sources, kept = Sources(table), {}
    for name in names:
        source = sources.get(name, "named in keep")
        values = source.values
        if pa.types.is_nested(values.type):
            raise InputError(f"{source.title} holds lists or objects, which keep cannot echo.")
        if _is_more_than_a_number(source):
            values = source.written
        elif source.facts.type == "number" and pa.types.is_floating(values.type):
            values = pa.array(values.to_numpy(), from_pandas=True)
            values = values.cast(pa.int64()) if source.facts.integer else values
        values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
        kept[name] = without_pinned_points(values) if is_text(values.type) else values
    return pa.table(kept)
