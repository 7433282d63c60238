"""What the reader of each format is given, and gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from logitfit.features.facts import Facts
from logitfit.features.levels import clean_text
from logitfit.features.source import check_unique
from logitfit.tables.limits import Limits
from logitfit.tables.options import ReadOptions


class TableReader(ABC):
    def __init__(self, content: pa.Buffer, options: ReadOptions, limits: Limits) -> None:
        self.content, self.options, self.limits = content, options, limits

    def narrow(self, columns: Sequence[str]) -> None:  # noqa: B027
        """Only these columns will be used, so a format that can skip the others may."""

    @abstractmethod
    def whole(self) -> pa.Table:
        """All the rows, to be stored."""

    def batches(self) -> Iterator[pa.Table]:
        """The rows a part at a time, to be scored. There is at least one part."""
        yield self.whole()


def column_names(header: Sequence[str]) -> list[str]:
    names = [clean_text(name) or f"Unnamed: {index}" for index, name in enumerate(header)]
    check_unique(names)
    return names


def labelled(table: pa.Table, facts: Facts, encoded: Sequence[bool] | None = None) -> pa.Table:
    """With clean names, and the file's facts in place of whatever metadata it came with."""
    if encoded is None:
        encoded = [pa.types.is_dictionary(kind) for kind in table.schema.types]
    metadata = {flag: replace(facts, encoded=flag).metadata for flag in set(encoded)}
    described = zip(column_names(table.column_names), table.schema.types, encoded, strict=True)
    schema = pa.schema([pa.field(name, kind, metadata=metadata[flag]) for name, kind, flag in described])
    return pa.Table.from_arrays(table.columns, schema=schema)
