"""From a text file's bytes to UTF-8."""

import codecs
import io
from itertools import filterfalse

import charset_normalizer
import pyarrow as pa

from logitfit.base.memory import reserve
from logitfit.files.reader import READING

# In order of preference. Left to choose, the library misreads short files and some that are UTF-8.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def as_utf8(content: pa.Buffer) -> pa.Buffer | None:
    """None if it is not text. Arrow then reads UTF-8 in place, so a large file is never held in memory."""
    found = charset_normalizer.from_bytes(_sample(content), cp_isolation=_ENCODINGS, threshold=10)
    encoding = min((match.encoding for match in found), key=_ENCODINGS.index, default=None)
    if encoding == "utf_8":
        return content[3:] if content[:3].to_pybytes() == codecs.BOM_UTF8 else content
    if encoding is None:
        return None
    # As a string, at up to two bytes a character, and then as UTF-8.
    reserve(content.size * (3 if encoding == "cp1252" else 2), READING)
    return pa.py_buffer(codecs.decode(memoryview(content), encoding).encode())


def _sample(content: pa.Buffer) -> bytes:
    """The first lines that say anything about the encoding, padded to a whole character in any of them."""
    file = io.BufferedReader(pa.BufferReader(content))

    def read_lines() -> bytes:
        lines = file.read(2**18) + file.readline(2**20)
        # JSON may be all one line, which is cut between two of UTF-8's characters instead.
        for _ in range(0 if lines.endswith(b"\n") else 3):
            lines += file.read(b"\x80" <= file.peek(1)[:1] < b"\xc0")
        return lines

    lines = next(filterfalse(bytes.isascii, iter(read_lines, b"")), b"")
    return lines + bytes(-len(lines) % 4)
