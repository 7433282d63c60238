"""JSON Lines, or one JSON document of rows or columns. Values are read just as in a request's `data`."""

import io
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import orjson
import pyarrow as pa

from logitfit.base.memory import reserve
from logitfit.errors import InputError
from logitfit.files.reader import READING, TableReader, labelled
from logitfit.files.sampling import Excerpt
from logitfit.values.arrays import as_text, is_nested, table_of_json, table_of_records, unusable
from logitfit.values.facts import Facts, facts_of

_BATCH_ROWS = 20_000
_RESERVED_AT_ONCE = 2**21
# As Python objects and as the parser's own nodes, beside two copies of the text.
_VALUE_BYTES, _CONTAINER_BYTES = 66, 150


class JsonReader(TableReader):
    def batches(self) -> Iterator[pa.Table]:
        if (document := self._document()) is not None:
            yield self._labelled(table_of_json(document, self.limits))
            return
        records, rows = self._records(), 0
        # A key that a whole batch lacks is still a column of gaps, if an earlier batch had it.
        names: list[str] = []
        while batch := list(islice(records, _BATCH_ROWS)):
            table = table_of_records(batch, self.limits, rows, names)
            rows, names = rows + len(batch), table.column_names
            self.limits.check_unpacked(8 * rows * len(names), self.content.size)
            del batch  # Or it would be held beside the next.
            yield self._labelled(table)

    def whole(self) -> pa.Table:
        reserve(8 * self._excerpt.count(b",\n"), READING)
        tables = list(self.batches())
        reserve(
            8 * sum(len(table) * (tables[-1].num_columns - table.num_columns) for table in tables), READING
        )
        columns, known = {}, []
        # A batch has the columns of those before it first, and in their order.
        for place, name in enumerate(tables[-1].column_names):
            having = [table for table in tables if place < table.num_columns]
            lacking = [pa.nulls(len(table)) for table in tables[: len(tables) - len(having)]]
            columns[name] = _joined(lacking + [table.column(place).chunk(0) for table in having])
            known.append(Facts(slips=sum((facts_of(table.field(place)).slips for table in having), ())))
        return labelled(pa.table(columns), self.options, known)

    def _labelled(self, table: pa.Table) -> pa.Table:
        return labelled(table, self.options, [*map(facts_of, table.schema)])

    @cached_property
    def _excerpt(self) -> Excerpt:
        return Excerpt(self.content)

    @cached_property
    def _parsed_bytes(self) -> float:
        objects = _VALUE_BYTES * self._excerpt.count(b",") + _CONTAINER_BYTES * self._excerpt.count(b"[{")
        return float(2 * self.content.size + objects)

    def _document(self) -> Any:
        """The whole file, if it is one value that is not a single row."""
        with suppress(orjson.JSONDecodeError):
            orjson.loads(self.content[: 2**20].to_pybytes().lstrip().partition(b"\n")[0])
            if self.content.size > 2**20:
                return None
        reserve(self._parsed_bytes, READING)
        with suppress(orjson.JSONDecodeError):
            document = orjson.loads(memoryview(self.content).cast("B"))
            is_row = isinstance(document, dict) and not {list, dict}.issuperset(map(type, document.values()))
            return [document] if is_row else document
        return None

    def _records(self) -> Iterator[Any]:
        reserved = 0
        for number, line in enumerate(io.TextIOWrapper(pa.BufferReader(self.content), "utf-8"), 1):
            if (reserved := reserved - len(line)) < 0:
                reserved = _RESERVED_AT_ONCE
                reserve(self._parsed_bytes * min(1, (len(line) + reserved) / self.content.size), READING)
            try:
                if not line.isspace():
                    yield orjson.loads(line)
            except orjson.JSONDecodeError as error:
                raise InputError(
                    f"Line {number:,} is not valid JSON ({error.msg} at column {error.colno:,}): "
                    "write one object on each line, with null for a gap."
                ) from None


def _joined(parts: list[pa.Array]) -> pa.ChunkedArray:
    kinds = {part.type for part in parts if part.null_count < len(part)}
    if any(is_nested(part.type) and {part.type} != kinds for part in parts):
        return pa.chunked_array([unusable(sum(map(len, parts)))])
    if len(kinds) != 1:
        return pa.chunked_array(map(as_text, parts))
    kind = kinds.pop()
    return pa.chunked_array([part if part.type == kind else pa.nulls(len(part), kind) for part in parts])
