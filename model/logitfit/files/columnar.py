"""Parquet and Arrow IPC. Each says how large it is before any of it is unpacked."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from logitfit.base.limits import Limits
from logitfit.base.memory import reserve
from logitfit.files.ipc_sizes import FILE_MAGIC, unpacked_sizes
from logitfit.files.options import ReadOptions
from logitfit.files.reader import READING, TableReader, labelled
from logitfit.inputs.sources import check_unique
from logitfit.values.arrays import is_nested, is_text, is_vectors, unusable, value_type
from logitfit.values.facts import ENCODED, NO_FACTS, Facts

_BATCH_CELLS, _PLAIN_TEXT_ROWS = 2_000_000, 4096
# Each Parquet column's decoder holds a page and a dictionary, of about 1 MiB each, and its own state.
_PAGES_BYTES, _DECODER_BYTES = 3 * 2**20, 10_000
# Distinct text is hashed into a dictionary that grows by doubling.
_COPIES_OF_TEXT = 3
_SCRATCH_ROW_BYTES = 8
_LISTS_AT_ONCE, _LIST_ITEM_BYTES = 256, 24
# By Arrow's allocator.
_ROUNDED_UP = 1.25
_BYTES_WORTH_SAMPLING = 2**22
_WIDTHS = {"BOOLEAN": 1, "INT64": 8, "INT96": 12, "DOUBLE": 8}


class ParquetReader(TableReader):
    def __init__(self, content: pa.Buffer, options: ReadOptions, limits: Limits) -> None:
        super().__init__(content, options, limits)
        file = parquet.ParquetFile(content)
        self._metadata, self._schema = file.metadata, file.schema_arrow
        # Not the metadata of each column chunk: where that is damaged, pyarrow aborts the process.
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        leaves = [file.schema.column(index) for index in range(file.metadata.num_columns)]
        self._rows = sum(group.num_rows for group in groups)
        limits.check_shape(self._rows, len(leaves))
        as_numbers = self._rows * sum(max(8, leaf.length or 0) for leaf in leaves)
        self._group_bytes = [group.total_byte_size for group in groups]
        limits.check_unpacked(max(as_numbers, sum(self._group_bytes)), content.size)
        self._widths = {leaf.path: leaf.length or _WIDTHS.get(leaf.physical_type, 4) for leaf in leaves}
        # A categorical comes back as a dictionary anyway, and asking for one would lose its order.
        ordered = {field.name for field in self._schema if getattr(field.type, "ordered", False)}
        self._texts = [
            leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY" and leaf.path not in ordered
        ]
        check_unique(self._schema.names)

    def narrow(self, columns: Sequence[str]) -> None:
        # Where a name must be matched loosely, or is absent, the rest are needed to say so.
        if set(self._schema.names).issuperset(columns):
            self._schema = pa.schema(map(self._schema.field, dict.fromkeys(columns)))

    def whole(self) -> pa.Table:
        tables = list(self._read(self._rows))
        return pa.concat_tables(table.cast(tables[-1].schema) for table in tables)

    def batches(self) -> Iterator[pa.Table]:
        return self._read(max(1, _BATCH_CELLS // max(1, len(self._schema) + sum(self._vectors.values()))))

    @cached_property
    def _vectors(self) -> dict[str, int]:
        """The length of the lists in each column that may be a feature. Only reading them all can tell."""
        found = dict[str, int]()
        for name in (each.name for each in self._schema if is_vectors(each.type)):
            lengths = set[int]()
            for batch in self._decoded([name], _LISTS_AT_ONCE) if self._rows else ():
                lengths.update(pc.list_value_length(batch[name]).drop_null().unique().to_pylist())
                if len(lengths) > 1:
                    break
                self.limits.check_unpacked(
                    8 * self._rows * sum([*found.values(), *lengths]), self.content.size
                )
            else:
                found[name] = max(lengths, default=1)
        return found

    def _read(self, rows_at_once: int) -> Iterator[pa.Table]:
        known = _facts(self._schema)
        flat = {
            each.name: None for each in self._schema if each.name in self._vectors or not is_nested(each.type)
        }
        size = self._reserve([*flat], min(rows_at_once, self._rows))
        for batch in self._decoded([*flat], rows_at_once) if self._rows else [self._schema.empty_table()]:
            columns = [
                batch[name] if name in flat else unusable(batch.num_rows) for name in self._schema.names
            ]
            yield labelled(_validated(pa.table(columns, self._schema.names)), self.options, known)
            if rows_at_once < self._rows:
                reserve(size, READING)

    def _reserve(self, columns: list[str], rows: int) -> float:
        """For the decoders and the first batch. Gives the size of a batch."""
        group = max(self._group_bytes, default=0) * len(columns) / max(1, len(self._widths))
        decoders = min(2 * group, len(columns) * _PAGES_BYTES) + len(columns) * _DECODER_BYTES
        size: float = rows * (sum(self._widths.get(name, 8) for name in columns) + _SCRATCH_ROW_BYTES)
        size += rows * _LIST_ITEM_BYTES * sum(self._vectors.values())
        reserve(decoders + size, READING)
        if texts := [*set(columns).intersection(self._texts)]:
            size += _COPIES_OF_TEXT * self._text_bytes(texts) * rows / max(1, self._rows)
            reserve(decoders + size, READING)
        return size

    def _text_bytes(self, texts: list[str]) -> float:
        """Of the distinct texts. The file tells only its total, so the first rows tell their part of it."""
        total = sum(self._group_bytes)
        if total < _BYTES_WORTH_SAMPLING or not self._rows:
            return float(total)
        seen = 0.0
        for first in islice(self._decoded(texts, _PLAIN_TEXT_ROWS), 1):
            distinct = (
                column.unique().cast(kind) if is_text(kind := value_type(column.type)) else column
                for column in _validated(pa.table(first)).columns
            )
            seen = (
                sum(each.nbytes + 12 * len(each) for each in distinct) * self._rows / max(1, first.num_rows)
            )
        # What the other columns cannot account for is text, whatever the first rows are like.
        has_all = len(self._schema) == len(self._widths) and not any(map(is_nested, self._schema.types))
        return float(max(min(seen, 2 * total), has_all * (total - self._rows * sum(self._widths.values()))))

    def _decoded(self, columns: list[str], rows_at_once: int) -> Iterator[pa.RecordBatch]:
        """Text stays a dictionary, so that one long value in many rows is held once."""
        done = unpacked = 0
        file = parquet.ParquetFile(self.content, metadata=self._metadata, read_dictionary=self._texts)
        try:
            for batch in file.iter_batches(rows_at_once, columns=columns):
                done += batch.num_rows
                yield batch
        except OSError as error:
            if "DictAccumulator" not in str(error):
                raise
            # pyarrow cannot make a dictionary of delta-encoded text, which Spark and DuckDB may write.
            file = parquet.ParquetFile(self.content, metadata=self._metadata)
            for batch in file.iter_batches(_PLAIN_TEXT_ROWS, columns=columns):
                unpacked += batch.nbytes
                self.limits.check_unpacked(unpacked, self.content.size)
                if done < batch.num_rows:
                    yield batch[done:]
                done = max(0, done - batch.num_rows)


class ArrowReader(TableReader):
    def whole(self) -> pa.Table:
        return pa.concat_tables(self._read(all_at_once=True))

    def batches(self) -> Iterator[pa.Table]:
        return self._read(all_at_once=False)

    def _read(self, all_at_once: bool) -> Iterator[pa.Table]:
        in_place, compressed = unpacked_sizes(self.content)
        self.limits.check_unpacked(in_place + sum(compressed), self.content.size)
        # In a stream, one batch is still held while the next is unpacked.
        reserve(_ROUNDED_UP * sum(compressed if all_at_once else sorted(compressed)[-2:]), READING)
        if self.content[: len(FILE_MAGIC)].to_pybytes() == FILE_MAGIC:
            reader = pa.ipc.open_file(self.content)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pa.ipc.open_stream(self.content)
        rows, known = 0, _facts(reader.schema)
        for batch in batches:
            rows += batch.num_rows
            self.limits.check_shape(rows, batch.num_columns)
            # Nulls and booleans take next to no room until they are read as numbers.
            self.limits.check_unpacked(8 * rows * batch.num_columns, self.content.size)
            yield labelled(_validated(pa.Table.from_batches([batch])), self.options, known)
        if not rows:
            yield labelled(reader.schema.empty_table(), self.options, known)


def _facts(schema: pa.Schema) -> list[Facts]:
    return [ENCODED if pa.types.is_dictionary(kind) else NO_FACTS for kind in schema.types]


def _validated(table: pa.Table) -> pa.Table:
    """Arrow trusts a file's offsets and indices, and reads outside its memory where they are wrong."""
    table.validate(full=True)
    return table
