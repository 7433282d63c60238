"""Reading a request's body. The gate has already put a limit on its size."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from logitd.platform.storage import Storage

# Up to this size, parsing costs less than handing the body to another process.
SMALL_BODY = 2**20


class Scratch:
    """One request's folder, made only if it is needed."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._cleanup = storage, ExitStack()
        self._folder: Path | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._folder:
            await asyncio.shield(asyncio.to_thread(self._cleanup.close))

    def file(self, name: str) -> Path:
        self._folder = self._folder or self._cleanup.enter_context(self._storage.scratch())
        return self._folder / name

    async def receive(self, receive: Receive, small: int = SMALL_BODY) -> bytes | Path:
        """A small body as it is. A bigger one is written to a file, in bounded memory."""
        held, file = bytearray(), None
        async for chunk in _chunks(receive):
            held += chunk
            if len(held) > SMALL_BODY:
                await asyncio.to_thread(_append, file := self.file("body"), held)
                held = bytearray()
        if file is None and len(held) <= small:
            return bytes(held)
        await asyncio.to_thread(_append, file := self.file("body"), held)
        return file


def declared_length(headers: dict[bytes, bytes]) -> float:
    return math.inf if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))


async def read_body(receive: Receive) -> bytes:
    message = await receive()
    if message["type"] == "http.request" and not message.get("more_body"):
        body: bytes = message.get("body", b"")
        return body
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return b"".join([message["body"], *[chunk async for chunk in _chunks(receive)]])


async def _chunks(receive: Receive) -> AsyncIterator[bytes]:
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        yield message.get("body", b"")
        if not message.get("more_body"):
            return


def _append(file: Path, content: bytearray) -> None:
    with file.open("ab") as stream:
        stream.write(content)
