"""A job's inline examples as bytes: an Arrow stream of labels, weights and names, then one of the rows."""

import pyarrow as pa

from logitd.payloads.body import Payload, with_names
from logitfit.data import Examples, Rows
from logitfit.files.stored import as_rows, as_table, pack_vectors, unpack_vectors
from logitfit.values.arrays import array_of


def write_payload(payload: Payload, sink: pa.NativeFile) -> None:
    names = None if payload.feature_names is None else array_of(payload.feature_names)
    vectors = {"y": payload.y, "sample_weight": payload.sample_weight, "feature_names": names}
    tables = [pack_vectors({name: vector for name, vector in vectors.items() if vector is not None})]
    if payload.rows is not None:
        tables.append(as_table(payload.rows))
    for table in tables:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)


def load_examples(content: pa.Buffer, stored_rows: Rows | None = None) -> Examples:
    source = pa.BufferReader(content)
    vectors = unpack_vectors(pa.ipc.open_stream(source).read_all())
    rows = as_rows(pa.ipc.open_stream(source).read_all()) if stored_rows is None else stored_rows
    names = vectors["feature_names"].to_pylist() if "feature_names" in vectors else None
    return Examples(with_names(rows, names), vectors.get("y"), vectors.get("sample_weight"))
