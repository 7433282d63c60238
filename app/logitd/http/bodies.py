"""Reading a request's body. The gate has already put a limit on its size."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

from starlette.requests import ClientDisconnect
from starlette.types import Receive

# Up to this size, parsing costs less than handing the body to another process.
SMALL_BODY = 2**20


async def read_body(receive: Receive) -> bytes:
    message = await receive()
    if message["type"] == "http.request" and not message.get("more_body"):
        body: bytes = message.get("body", b"")
        return body
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return b"".join([message["body"], *[chunk async for chunk in _chunks(receive)]])


async def read_or_spool(receive: Receive, file: Path, small: int = SMALL_BODY) -> bytes | Path:
    """A small body as it is. A bigger one is written to the file, in bounded memory."""
    held = bytearray()
    spooled = False
    async for chunk in _chunks(receive):
        held += chunk
        if len(held) > max(small, SMALL_BODY):
            await asyncio.to_thread(_append, file, held)
            held, spooled = bytearray(), True
    if not spooled and len(held) <= small:
        return bytes(held)
    await asyncio.to_thread(_append, file, held)
    return file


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
