"""The stored form of rows: uncompressed Arrow, which is memory-mapped and fitted without a copy."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
from scipy.sparse import csr_array

from logitfit.data import Matrix, Rows

_MATRIX = {b"logitfit": b"matrix"}


def pack_vectors(vectors: Mapping[str, pa.Array]) -> pa.Table:
    """Vectors of different lengths, as a table of one row."""
    return pa.table(
        {name: pa.LargeListArray.from_arrays([0, len(vector)], vector) for name, vector in vectors.items()}
    )


def unpack_vectors(table: pa.Table) -> dict[str, pa.Array]:
    return {name: table[name].chunk(0).values for name in table.column_names}


def as_table(rows: Rows) -> pa.Table:
    if not isinstance(rows, Matrix):
        return rows
    values = rows.values
    if isinstance(values, csr_array):
        parts = {"data": values.data, "indices": values.indices, "indptr": values.indptr}
    else:
        parts = {"data": values.ravel()}
    vectors = {"shape": pa.array(values.shape)} | {name: pa.array(part) for name, part in parts.items()}
    return pack_vectors(vectors).replace_schema_metadata(_MATRIX)


def as_rows(table: pa.Table) -> Rows:
    if table.schema.metadata != _MATRIX:
        return table
    parts = {name: vector.to_numpy() for name, vector in unpack_vectors(table).items()}
    rows, columns = parts["shape"].tolist()
    if "indptr" not in parts:
        return Matrix(parts["data"].reshape(rows, columns))
    return Matrix(csr_array((parts["data"], parts["indices"], parts["indptr"]), shape=(rows, columns)))


def write_rows(rows: Rows, path: Path) -> None:
    table = as_table(rows)
    with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)


def read_rows(content: pa.Buffer) -> Rows:
    return as_rows(pa.ipc.open_file(content).read_all())
