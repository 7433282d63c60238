"""From a text file's bytes to UTF-8."""

import codecs
import io
from itertools import filterfalse

import charset_normalizer
import pyarrow as pa

# In order of preference. Left to choose, the library misreads short files and some that are UTF-8.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def as_utf8(content: pa.Buffer) -> pa.Buffer | None:
    """None if it is not text. Arrow then reads UTF-8 in place, so a large file is never held in memory."""
    found = charset_normalizer.from_bytes(_sample(content), cp_isolation=_ENCODINGS, threshold=10)
    encoding = min((match.encoding for match in found), key=_ENCODINGS.index, default=None)
    if encoding == "utf_8":
        return content[3:] if content[:3].to_pybytes() == codecs.BOM_UTF8 else content
    return None if encoding is None else pa.py_buffer(codecs.decode(memoryview(content), encoding).encode())


def _sample(content: pa.Buffer) -> bytes:
    """The first lines that say anything about the encoding, padded to a whole character in any of them."""
    file = io.BufferedReader(pa.BufferReader(content))
    lines = next(filterfalse(bytes.isascii, iter(lambda: file.read(2**18) + file.readline(), b"")), b"")
    return lines + bytes(-len(lines) % 4)
