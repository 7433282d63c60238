"""A stored file is Arrow, then a mark and a checksum of what came before."""

from pathlib import Path

import pyarrow as pa
import xxhash

from logitfit.base.threads import map_large

_MARK, _DIGEST_BYTES = b"xxh3-16M", 8
_TRAILER_BYTES = len(_MARK) + _DIGEST_BYTES
_BLOCK_BYTES = 2**24
# Files of format 1 have no checksum, and end as Arrow's files or streams do.
_PLAIN_ENDS = (b"ARROW1", b"\xff\xff\xff\xff\0\0\0\0")


def append_checksum(file: Path) -> None:
    digest = _digest(_mapped(file))
    with file.open("ab") as stream:
        stream.write(_MARK + digest)


def is_intact(file: Path) -> bool:
    content, trailer = _split(file)
    return trailer == _MARK + _digest(content) if trailer.startswith(_MARK) else trailer.endswith(_PLAIN_ENDS)


def content_of(file: Path) -> pa.Buffer:
    """Unchecked. The mapping outlives the file's deletion."""
    return _split(file)[0]


def _split(file: Path) -> tuple[pa.Buffer, bytes]:
    whole = _mapped(file)
    end = max(0, whole.size - _TRAILER_BYTES)
    trailer = whole[end:].to_pybytes()
    return whole[:end] if trailer.startswith(_MARK) else whole, trailer


def _mapped(file: Path) -> pa.Buffer:
    with pa.memory_map(str(file)) as mapping:
        return mapping.read_buffer()


def _digest(content: pa.Buffer) -> bytes:
    """Of the digests of blocks, so that all cores can share the work."""
    blocks = [content[start : start + _BLOCK_BYTES] for start in range(0, content.size, _BLOCK_BYTES)]
    return xxhash.xxh3_64_digest(b"".join(map_large(xxhash.xxh3_64_digest, blocks, content.size // 16)))
