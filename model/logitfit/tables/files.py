"""Opens a file in any supported format, which is told from its bytes rather than its name."""

import gzip
import mmap
import re
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import fastexcel
import pyarrow as pa

from logitfit.data import Matrix, Rows
from logitfit.errors import InputError
from logitfit.tables.columnar import ArrowReader, ParquetReader
from logitfit.tables.delimited import DelimitedReader
from logitfit.tables.ipc_sizes import FILE_MAGIC
from logitfit.tables.json_lines import JsonReader
from logitfit.tables.limits import DEFAULT_LIMITS, Limits
from logitfit.tables.options import ReadOptions
from logitfit.tables.reader import TableReader
from logitfit.tables.sparse import read_npz
from logitfit.tables.text import as_utf8
from logitfit.tables.workbook import WorkbookReader

_GZIP, _ZIP, _PARQUET, _ARROW_STREAM = b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"\xff\xff\xff\xff"
_NAMES = {
    _GZIP: "gzip",
    _ZIP: "xlsx or npz",
    _PARQUET: "Parquet",
    FILE_MAGIC: "Arrow",
    _ARROW_STREAM: "Arrow",
}
# A comment above JSON is a fault in JSON, not a title above CSV.
_JSON = re.compile(rb'((//|#|```).*\n)*\s*(\{\s*["}]|\[\s*[][{])')
_DAMAGE = (
    *(pa.ArrowException, fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, struct.error),
    *(OSError, EOFError, ValueError, LookupError, OverflowError, RuntimeError),
)


def is_packed(content: bytes) -> bool:
    """Whether even a short file may take long to read."""
    return content.startswith((_GZIP, _ZIP, _PARQUET))


def read_file(content: bytes | Path, options: ReadOptions, limits: Limits = DEFAULT_LIMITS) -> Rows:
    with _opened(content, options, limits) as reader:
        if isinstance(reader, Matrix):
            return reader
        table = reader.whole()
        limits.check_shape(*table.shape)
        return table


def read_batches(
    content: bytes | Path,
    options: ReadOptions,
    limits: Limits = DEFAULT_LIMITS,
    columns: Sequence[str] | None = None,
) -> Iterator[Rows]:
    """At least one batch, with at least `columns`. Text is left as text, for a model's schema to read."""
    with _opened(content, options, limits) as reader:
        if isinstance(reader, Matrix):
            yield reader
            return
        if columns:
            reader.narrow(columns)
        rows = 0
        for table in reader.batches():
            rows += table.num_rows
            limits.check_shape(rows, table.num_columns)
            yield table


@contextmanager
def _opened(source: bytes | Path, options: ReadOptions, limits: Limits) -> Iterator[TableReader | Matrix]:
    if isinstance(source, Path):
        with pa.memory_map(str(source)) as file:
            content = file.read_buffer()
    else:
        content = pa.py_buffer(source)
    head = content[:8].to_pybytes()
    try:
        if head.startswith(_GZIP):
            content = _gunzipped(content, limits, source.parent if isinstance(source, Path) else None)
        yield _reader(content, options, limits)
    except _DAMAGE as error:
        # A full disk or a lack of memory is not the file's fault.
        if isinstance(error, InputError | MemoryError) or getattr(error, "errno", None):
            raise
        name = next((name for magic, name in _NAMES.items() if head.startswith(magic)), "text")
        raise InputError(f"The {name} file is damaged, cut short or not a table: export it again.") from error


def _reader(content: pa.Buffer, options: ReadOptions, limits: Limits) -> TableReader | Matrix:
    head = content[:8].to_pybytes()
    if head.startswith(_PARQUET) and not head.decode("latin-1").isprintable():
        return ParquetReader(content, options, limits)
    if head.startswith((FILE_MAGIC + b"\0", _ARROW_STREAM)):
        return ArrowReader(content, options, limits)
    if head.startswith(_ZIP):
        with zipfile.ZipFile(pa.BufferReader(content)) as archive:
            limits.check_unpacked(sum(member.file_size for member in archive.infolist()), content.size)
            names = archive.namelist()
        if "xl/workbook.xml" in names:
            return WorkbookReader(content, options, limits)
        if not any(name.endswith(".npy") for name in names):
            raise InputError("The file is a zip archive, not xlsx or npz: send the table itself, or gzip it.")
        return read_npz(content, limits)
    content = as_utf8(content)
    return (JsonReader if _JSON.match(content[:4096].to_pybytes()) else DelimitedReader)(
        content, options, limits
    )


def _gunzipped(content: pa.Buffer, limits: Limits, folder: Path | None) -> pa.Buffer:
    with gzip.open(pa.BufferReader(content)) as packed, tempfile.TemporaryFile(dir=folder) as file:
        while block := packed.read(2**20):
            limits.check_unpacked(file.tell() + len(block), content.size)
            file.write(block)
        file.flush()
        return pa.py_buffer(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if file.tell() else b"")
