"""Picks the file out of a multipart body as it streams in."""

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.types import Message, Receive

from logitd.platform.problems import Problem

_ONE_FILE = "A multipart upload must have just one part, named `file`. Options go in the query."


class FilePart:
    """An ASGI `receive` whose body is the content of the part named `file`."""

    def __init__(self, receive: Receive, content_type: str) -> None:
        self._receive, self._headers, self._chunks = receive, bytearray(), list[bytes]()
        self._parts, self._ended = 0, False
        boundary = parse_options_header(content_type)[1].get(b"boundary", b"")
        if not 0 < len(boundary) <= 200:
            raise Problem(422, "The multipart Content-Type has no valid boundary.")
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_value": lambda data, start, end: self._headers.extend(data[start:end]),
                "on_header_end": lambda: self._headers.extend(b"\n"),
                "on_headers_finished": self._begin,
                "on_part_data": lambda data, start, end: self._chunks.append(data[start:end]),
                "on_end": self._end,
            },
        )

    def _begin(self) -> None:
        self._parts += 1
        names = [parse_options_header(bytes(value))[1].get(b"name") for value in self._headers.splitlines()]
        if self._parts > 1 or b"file" not in names:
            raise Problem(422, _ONE_FILE)

    def _end(self) -> None:
        self._ended = True

    async def __call__(self) -> Message:
        message = await self._receive()
        if message["type"] != "http.request":
            return message
        try:
            self._parser.write(message.get("body", b""))
        except FormParserError:
            raise Problem(422, "The multipart body is malformed.") from None
        if not message.get("more_body") and not (self._ended and self._parts):
            raise Problem(422, f"The multipart body is empty or cut short. {_ONE_FILE}")
        body, self._chunks = b"".join(self._chunks), []
        return {**message, "body": body}
