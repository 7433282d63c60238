"""How large an Arrow IPC file unpacks. pyarrow tells only by unpacking it, so this reads its FlatBuffers."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

FILE_MAGIC = b"ARROW1"

# Field numbers and message types, from Arrow's File.fbs and Message.fbs.
_FOOTER_DICTIONARIES, _FOOTER_BATCHES = 2, 3
_MESSAGE_HEADER, _DICTIONARY_DATA, _BATCH_BUFFERS, _BATCH_COMPRESSION = 2, 1, 2, 3


@dataclass(frozen=True)
class _Node:
    buffer: pa.Buffer
    at: int

    def read(self, layout: str, offset: int = 0) -> int:
        value: int = struct.unpack_from(layout, self.buffer, self.at + offset)[0]
        return value

    def follow(self) -> _Node:
        return _Node(self.buffer, self.at + self.read("<I"))

    def child(self, field: int) -> _Node | None:
        directory, entry = _Node(self.buffer, self.at - self.read("<i")), 4 + 2 * field
        offset = directory.read("<H", entry) if entry < directory.read("<H") else 0
        return _Node(self.buffer, self.at + offset).follow() if offset else None

    def structs(self, field: int, size: int) -> Iterator[_Node]:
        if vector := self.child(field):
            yield from (
                _Node(self.buffer, vector.at + 4 + size * index) for index in range(vector.read("<I"))
            )


def unpacked_size(content: pa.Buffer) -> int:
    in_place, compressed = unpacked_sizes(content)
    return in_place + sum(compressed)


def unpacked_sizes(content: pa.Buffer) -> tuple[int, list[int]]:
    """The size of the messages that are read in place, and of each compressed one."""
    in_place, compressed = 0, []
    for message in _messages(content):
        batch = _Node(message.metadata, 0).follow().child(_MESSAGE_HEADER)
        if batch and message.type == "dictionary":
            batch = batch.child(_DICTIONARY_DATA)
        if batch is None or message.type not in ("dictionary", "record batch"):
            continue
        if batch.child(_BATCH_COMPRESSION) is None:
            in_place += len(message.body or b"")
            continue
        compressed.append(0)
        for buffer in batch.structs(_BATCH_BUFFERS, 16):
            offset, length = buffer.read("<Q"), buffer.read("<Q", 8)
            # A compressed buffer starts with its full length.
            compressed[-1] += max(length, _Node(message.body, offset).read("<q") if length else 0)
    return in_place, compressed


def _messages(content: pa.Buffer) -> Iterator[pa.ipc.Message]:
    if content[: len(FILE_MAGIC)].to_pybytes() != FILE_MAGIC:
        yield from pa.ipc.MessageReader.open_stream(content)
        return
    end = _Node(content, content.size - len(FILE_MAGIC) - 4)
    footer = _Node(content, end.at - end.read("<I")).follow()
    for field in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        for block in footer.structs(field, 24):
            yield pa.ipc.read_message(content[block.read("<Q") :])
