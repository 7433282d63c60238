"""What a caller can say about how to read a file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa

from logitfit.inputs.sources import Sources
from logitfit.values.facts import Facts, StatedType, described, facts_of
from logitfit.values.levels import loose_name
from logitfit.values.spelling import Mark


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    types: tuple[tuple[str, StatedType], ...] = ()
    missing_values: tuple[str, ...] = ()
    """Each for every column, or as `column:value` for one."""
    default_missing: bool | None = None
    date_format: str | None = None
    decimal: Mark | None = None
    header: int | Literal["none"] | None = None
    sheet: str | None = None

    def facts(self, names: Sequence[str], known: Sequence[Facts]) -> list[Facts]:
        """Each column's `known` facts, with what these options say of it."""
        shared, own = self._marks(names)
        stated = {loose_name(name): kind for name, kind in self.types if name not in names} | dict(self.types)
        told = {
            "decimal": self.decimal,
            "date_format": self.date_format,
            "default_missing": self.default_missing,
        }
        base = {facts: replace(facts, missing_values=shared, **told) for facts in set(known)}  # type: ignore[arg-type]
        if not (own or stated):
            return [base[facts] for facts in known]
        return [
            replace(
                base[facts],
                own_missing_values=own.get(name, ()),
                stated=stated.get(name) or stated.get(loose_name(name)),
            )
            for name, facts in zip(names, known, strict=True)
        ]

    def _marks(self, names: Sequence[str]) -> tuple[tuple[str, ...], dict[str, tuple[str, ...]]]:
        """The missing values for every column, and those for one. With no such column, 00:00 is a value."""
        shared, own = list[str](), dict[str, tuple[str, ...]]()
        columns = {loose_name(name): name for name in names} if ":" in "".join(self.missing_values) else {}
        for mark in self.missing_values:
            for place in (place for place, letter in enumerate(mark) if letter == ":"):
                if name := (mark[:place] if mark[:place] in names else columns.get(loose_name(mark[:place]))):
                    own[name] = (*own.get(name, ()), mark[place + 1 :].strip())
                    break
            else:
                shared.append(mark.strip())
        return tuple(shared), own

    def check_types(self, table: pa.Table) -> None:
        columns = Sources(table)
        for name, _ in self.types:
            columns.index(name, "named in types")

    def apply(self, table: pa.Table) -> pa.Table:
        """To rows that came as JSON."""
        self.check_types(table)
        names = table.column_names
        return described(table.columns, names, self.facts(names, [*map(facts_of, table.schema)]))


NO_OPTIONS = ReadOptions()
