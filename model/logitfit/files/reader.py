"""What the reader of each format is given, and gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache

import pyarrow as pa

from logitfit.base.limits import Limits
from logitfit.files.options import ReadOptions
from logitfit.inputs.sources import check_unique
from logitfit.values.facts import Facts
from logitfit.values.levels import clean_text

READING = "Reading the file"

_CACHED_SCHEMA_BYTES = 2**15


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


def labelled(table: pa.Table, options: ReadOptions, known: Sequence[Facts]) -> pa.Table:
    """With clean names, and each column's facts in place of whatever metadata it came with."""
    schema = table.schema.serialize().to_pybytes()
    describe = _described if len(schema) < _CACHED_SCHEMA_BYTES else _described.__wrapped__
    return pa.Table.from_arrays(table.columns, schema=describe(schema, options, tuple(known)))


@lru_cache(maxsize=64)
def _described(serialized: bytes, options: ReadOptions, known: tuple[Facts, ...]) -> pa.Schema:
    """Cached, because a caller who scores small files sends the same schema each time."""
    schema = pa.ipc.read_schema(pa.py_buffer(serialized))
    names = column_names(schema.names)
    columns = zip(names, schema.types, options.facts(names, known), strict=True)
    return pa.schema([pa.field(name, kind, metadata=facts.metadata) for name, kind, facts in columns])
