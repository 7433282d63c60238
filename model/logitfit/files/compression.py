"""Unpacks a compressed file, or the lone file in a zip archive, to disk."""

import bz2
import gzip
import lzma
import mmap
import re
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from logitfit.base.limits import Limits
from logitfit.base.memory import reserve
from logitfit.base.wording import listed
from logitfit.errors import InputError

ZIP = b"PK\x03\x04"
_CODECS: dict[str, tuple[bytes, Callable[[Any], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bz2": (rb"BZh[1-9]1AY&", bz2.open),
    "xz": (rb"\xfd7zXZ\0", lzma.open),
    "zstd": (rb"\x28\xb5\x2f\xfd", lambda file: pa.CompressedInputStream(file, "zstd")),
}
_WINDOW_STEP = 2**23
# What macOS and Windows add to a folder that they zip.
_LITTER = re.compile(r"/$|(^|/)(__MACOSX/|\.DS_Store$|Thumbs\.db$|desktop\.ini$)")


def codec_of(head: bytes) -> str | None:
    return next((name for name, (magic, _) in _CODECS.items() if re.match(magic, head)), None)


def unpacked(content: pa.Buffer, limits: Limits, folder: Path | None) -> pa.Buffer:
    """Any other file comes back as it is, and so do xlsx and npz."""
    head = content[:8].to_pybytes()
    if codec := codec_of(head):
        return _spooled(_CODECS[codec][1](pa.BufferReader(content)), content.size, limits, folder)
    if not head.startswith(ZIP):
        return content
    with zipfile.ZipFile(pa.BufferReader(content)) as archive:
        names = [name for name in archive.namelist() if not _LITTER.search(name)]
        if "xl/workbook.xml" in names or any(name.endswith(".npy") for name in names):
            return content
        if "mimetype" in names or "xl/workbook.bin" in names:
            raise InputError("The file is an ods or xlsb workbook: save it as xlsx or CSV.")
        if len(names) != 1:
            raise InputError(
                f"The zip archive must hold one file, and has {listed(names) or 'none'}: send the table."
            )
        if archive.getinfo(names[0]).flag_bits & 1:
            raise InputError("The zip archive has a password: send the table itself.")
        return _spooled(archive.open(names[0]), content.size, limits, folder)


def _spooled(packed: Any, size: int, limits: Limits, folder: Path | None) -> pa.Buffer:
    with packed, tempfile.TemporaryFile(dir=folder) as file:
        while block := packed.read(2**20):
            limits.check_unpacked(file.tell() + len(block), size)
            file.write(block)
            # A decoder's window fills as it goes, and in xz or zstd it may be long.
            if file.tell() % _WINDOW_STEP < len(block):
                reserve(_WINDOW_STEP, "Unpacking the file")
        file.flush()
        return pa.py_buffer(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if file.tell() else b"")
