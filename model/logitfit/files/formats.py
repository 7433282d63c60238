"""Opens a file in any supported format, which is told from its bytes rather than its name."""

import lzma
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError

from logitfit.base.limits import DEFAULT_LIMITS, Limits
from logitfit.data import Matrix, Rows
from logitfit.errors import InputError
from logitfit.files.columnar import ArrowReader, ParquetReader
from logitfit.files.compression import ZIP, codec_of, unpacked
from logitfit.files.delimited import DelimitedReader
from logitfit.files.ipc_sizes import FILE_MAGIC
from logitfit.files.json_lines import JsonReader
from logitfit.files.matrices import read_npy, read_npz
from logitfit.files.options import ReadOptions
from logitfit.files.reader import TableReader
from logitfit.files.sheets import xls_sheets, xlsx_sheets
from logitfit.files.text import as_utf8
from logitfit.files.workbook import WorkbookReader

_XLS, _PARQUET, _ARROW_STREAM = b"\xd0\xcf\x11\xe0", b"PAR1", b"\xff\xff\xff\xff"
_NPY = b"\x93NUMPY"
_NAMES = {
    _NPY: "npy",
    ZIP: "zip, xlsx or npz",
    _XLS: "xls",
    _PARQUET: "Parquet",
    FILE_MAGIC: "Arrow",
    _ARROW_STREAM: "Arrow",
}
# A comment above JSON is a fault in JSON, not a title above CSV.
_JSON = re.compile(rb'((//|#|```).*\n)*\s*(\{\s*["}]|\[\s*[][{])')
_ARFF = re.compile(rb"(?i)(\s*+%.*+)*+\s*+@relation\s")
_LIBSVM = re.compile(
    rb"(\s*+#.*+)*+(\s*+[-+\d.]++[ \t]*+(?=\r?\n))*+"  # Comments, and rows of zeros.
    rb"\s*+[-+\d.,]++( qid:\d+)?([ \t]++\d++:[-+\d.eE]++)++[ \t]*+(#|\r?\n|\Z)"
)
_MARKUP = re.compile(rb"(?i)\s*+<(!doctype html|html|table|\?xml)")
# Text that would otherwise pass for a table of one column.
_NOT_READ = {
    _ARFF: "ARFF: save it as CSV, and upload that with missing_values=?",
    _LIBSVM: "LIBSVM: load it with scikit-learn's load_svmlight_file, and upload it as SciPy's npz",
    _MARKUP: "HTML or XML, whatever its name says: save it as xlsx or CSV",
}
_DAMAGE = (
    *(pa.ArrowException, CalamineError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error),
    *(OSError, EOFError, ValueError, LookupError, OverflowError, RuntimeError),
)


def is_packed(content: bytes) -> bool:
    """Whether even a short file may take long to read."""
    return content.startswith((ZIP, _XLS, _PARQUET)) or codec_of(content[:8]) is not None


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
        content = unpacked(content, limits, source.parent if isinstance(source, Path) else None)
        yield _reader(content, options, limits)
    except _DAMAGE as error:
        # A full disk or a lack of memory is not the file's fault.
        if isinstance(error, InputError | MemoryError) or getattr(error, "errno", None):
            raise
        name = next(
            (name for magic, name in _NAMES.items() if head.startswith(magic)), codec_of(head) or "text"
        )
        raise InputError(f"The {name} file is damaged, cut short or not a table: export it again.") from error


def _reader(content: pa.Buffer, options: ReadOptions, limits: Limits) -> TableReader | Matrix:
    head = content[:8].to_pybytes()
    if head.startswith(_PARQUET) and not head.decode("latin-1").isprintable():
        return ParquetReader(content, options, limits)
    if head.startswith((FILE_MAGIC + b"\0", _ARROW_STREAM)):
        return ArrowReader(content, options, limits)
    if head.startswith(_NPY):
        return read_npy(content, limits)
    if head.startswith(_XLS):
        return WorkbookReader(content, options, limits, xls_sheets(content, limits))
    if head.startswith(ZIP):
        with zipfile.ZipFile(pa.BufferReader(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
            limits.check_unpacked(size, content.size)
            names = archive.namelist()
        if "xl/workbook.xml" in names:
            return WorkbookReader(content, options, limits, xlsx_sheets(content, limits))
        return read_npz(content, size, limits)
    text = as_utf8(content)
    head = b"\0" if text is None else text[: 2**16].to_pybytes()
    if b"\0" in head[:1024].partition(b"\n")[0]:
        raise InputError(
            "The file is not CSV, TSV, JSON Lines, Parquet, Arrow, xlsx, xls, npy or npz: save it as one."
        )
    for start, remedy in _NOT_READ.items():
        if start.match(head):
            raise InputError(f"The file is {remedy}.")
    return (JsonReader if _JSON.match(head[:4096]) else DelimitedReader)(text, options, limits)
