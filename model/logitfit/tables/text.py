"""From a text file's bytes to UTF-8."""

import codecs

import charset_normalizer
import numpy as np
import pyarrow as pa

from logitfit.errors import InputError

# Left to choose among all code pages, the library misreads short Western European files.
_ENCODINGS = ["utf_16", "utf_32", "cp1252"]


def as_utf8(content: pa.Buffer) -> pa.Buffer:
    # Arrow reads UTF-8 in place, and decoding a large file only to encode it again would triple its memory.
    if not _is_utf8(content):
        text = charset_normalizer.from_bytes(
            content.to_pybytes(), cp_isolation=_ENCODINGS, threshold=10
        ).best()
        content = pa.py_buffer(b"\0" if text is None else str(text).encode())
    head = content[:1024].to_pybytes()
    if b"\0" in head.partition(b"\n")[0]:
        raise InputError(
            "The file is not CSV, TSV, JSON Lines, Parquet, Arrow, xlsx or npz: save it as one of those."
        )
    return content[len(codecs.BOM_UTF8) :] if head.startswith(codecs.BOM_UTF8) else content


def _is_utf8(content: pa.Buffer) -> bool:
    bounds = pa.py_buffer(np.array([0, content.size], dtype=np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, bounds, content).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
