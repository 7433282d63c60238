"""The client's side of HTTP. Every failure ends the command with one plain message."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import httpx

from logitd.cli.terminal import fail, transfer_bar

_CHUNK = 2**20


def path_of(*parts: str) -> str:
    if not all(part.strip(".") and "/" not in part for part in parts):
        fail("There is no model or alias of that name. `logitd models` lists them.")
    return "".join(f"/{quote(part, safe=':@')}" for part in parts)


def without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


class Connection:
    def __init__(self, url: str, key: str | None) -> None:
        url = url if "://" in url else f"http://{url}"
        if key and not (key.isascii() and key.strip().isprintable()):
            fail("The key holds a character that no key can. Check --key or LOGITD_KEY.")
        try:
            self._client = httpx.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {key.strip()}"} if key else {},
                # Reading a large upload or scoring it can take the service minutes.
                timeout=httpx.Timeout(None, connect=10),
            )
        except httpx.InvalidURL:
            fail("That is not a URL. Check --url or LOGITD_URL.")

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def json(self, method: str, path: str, **request: Any) -> Any:
        with self._reply(method, path, **request) as reply:
            try:
                return reply.json() if reply.read() else None
            except ValueError:
                fail(f"What answers at {self._address} is not logitd. Check --url or LOGITD_URL.")

    def items(self, path: str) -> Iterator[Any]:
        cursor = None
        while True:
            page = self.json("GET", path, params=without_none({"limit": 1000, "cursor": cursor}))
            yield from page["items"]
            if not (cursor := page["next"]):
                return

    def download(self, method: str, path: str, sink: IO[bytes], **request: Any) -> httpx.Headers:
        with self._reply(method, path, **request) as reply:
            for chunk in reply.iter_bytes():
                sink.write(chunk)
            return reply.headers

    def tidy(self, path: str) -> None:
        """Delete what the command made for itself. A failure here must not hide the command's own result."""
        with suppress(httpx.HTTPError):
            self._client.delete(path, timeout=10)

    @property
    def _address(self) -> str:
        return str(self._client.base_url.copy_with(userinfo=b"")).rstrip("/")

    @contextmanager
    def _reply(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        try:
            with self._client.stream(method, path, **request) as reply:
                if not reply.is_success:
                    fail(self._refusal(reply))
                yield reply
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol) as error:
            fail(f"Cannot reach logitd at {self._address} ({error}). Start `logitd serve`, or give --url.")
        except httpx.HTTPError as error:
            fail(f"The connection to {self._address} broke ({error}).")

    def _refusal(self, reply: httpx.Response) -> str:
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            return "The key is missing or wrong. Give it with --key or LOGITD_KEY."
        if reply.headers.get("content-type") != "application/problem+json":
            return (
                f"{self._address} answered {reply.status_code} {reply.reason_phrase}, and not as logitd does."
            )
        reply.read()
        return str(reply.json()["detail"])


@contextmanager
def file_body(file: Path, media_type: str = "application/octet-stream") -> Iterator[dict[str, Any]]:
    """The arguments that stream a file as a request's body, under a progress bar."""
    headers = {"Content-Type": media_type}
    # A pipe has no size.
    size = file.stat().st_size if file.is_file() else None
    if size is not None:
        headers["Content-Length"] = str(size)
    with file.open("rb") as source, transfer_bar(f"Sending {file.name}", size) as advance:

        def chunks() -> Iterator[bytes]:
            while chunk := source.read(_CHUNK):
                advance(len(chunk))
                yield chunk

        yield {"content": chunks(), "headers": headers}


@contextmanager
def saving(file: Path | None) -> Iterator[IO[bytes]]:
    """Writes the file, or standard output, only once the whole reply has come."""
    if file and not file.parent.is_dir():
        fail(f"There is no folder {file.parent}.")
    with tempfile.TemporaryFile() as whole:
        try:
            yield whole
            whole.seek(0)
            if file is None:
                shutil.copyfileobj(whole, sys.stdout.buffer)
            else:
                with file.open("wb") as sink:
                    shutil.copyfileobj(whole, sink)
        except BrokenPipeError:
            raise
        except OSError as error:
            fail(f"Cannot write {file or 'the output'}: {error.strerror}.")
