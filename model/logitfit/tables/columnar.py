"""Parquet and Arrow IPC. Each says how large it is before any of it is unpacked."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyarrow import parquet

from logitfit.tables.ipc_sizes import FILE_MAGIC, unpacked_size
from logitfit.tables.limits import Limits
from logitfit.tables.options import ReadOptions
from logitfit.tables.reader import TableReader, labelled

_BATCH_CELLS = 2_000_000


class ParquetReader(TableReader):
    def __init__(self, content: pa.Buffer, options: ReadOptions, limits: Limits) -> None:
        super().__init__(content, options, limits)
        file = parquet.ParquetFile(content)
        metadata, schema = file.metadata, file.schema_arrow
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        limits.check_shape(sum(group.num_rows for group in groups), metadata.num_columns)
        widths = [max(8, file.schema.column(index).length or 0) for index in range(metadata.num_columns)]
        chunks = [(group.column(index), width) for group in groups for index, width in enumerate(widths)]
        unpacked = sum(
            max(chunk.total_uncompressed_size, chunk.num_values * width) for chunk, width in chunks
        )
        limits.check_unpacked(unpacked, content.size)
        self._encoded = {field.name: pa.types.is_dictionary(field.type) for field in schema}
        self._columns: list[str] | None = None
        # Text stays a dictionary, so that one long value in many rows is held once.
        leaves = (file.schema.column(index) for index in range(metadata.num_columns))
        texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
        self._file = parquet.ParquetFile(content, metadata=metadata, read_dictionary=texts)

    def narrow(self, columns: Sequence[str]) -> None:
        # Where a name must be matched loosely, or is absent, the rest are needed to say so.
        if self._encoded.keys() >= set(columns):
            self._columns = list(dict.fromkeys(columns))

    def whole(self) -> pa.Table:
        return self._labelled(self._file.read())

    def batches(self) -> Iterator[pa.Table]:
        if not self._file.metadata.num_rows:
            yield self.whole()
        rows = max(1000, _BATCH_CELLS // max(1, len(self._columns or self._encoded)))
        for batch in self._file.iter_batches(rows, columns=self._columns):
            yield self._labelled(pa.Table.from_batches([batch]))

    def _labelled(self, table: pa.Table) -> pa.Table:
        return labelled(
            _validated(table), self.options.facts(), [self._encoded[name] for name in table.column_names]
        )


class ArrowReader(TableReader):
    def whole(self) -> pa.Table:
        return pa.concat_tables(self.batches())

    def batches(self) -> Iterator[pa.Table]:
        self.limits.check_unpacked(unpacked_size(self.content), self.content.size)
        if self.content[: len(FILE_MAGIC)].to_pybytes() == FILE_MAGIC:
            reader = pa.ipc.open_file(self.content)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pa.ipc.open_stream(self.content)
        rows, facts = 0, self.options.facts()
        for batch in batches:
            rows += batch.num_rows
            self.limits.check_shape(rows, batch.num_columns)
            # Nulls and booleans take next to no room until they are read as numbers.
            self.limits.check_unpacked(8 * rows * batch.num_columns, self.content.size)
            yield labelled(_validated(pa.Table.from_batches([batch])), facts)
        if not rows:
            yield labelled(reader.schema.empty_table(), facts)


def _validated(table: pa.Table) -> pa.Table:
    """Arrow trusts a file's offsets and indices, and reads outside its memory where they are wrong."""
    table.validate(full=True)
    return table
