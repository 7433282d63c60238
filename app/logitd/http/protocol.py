"""uvicorn's HTTP, with a limit on a request's head, refusals as problems, and upgrades ignored."""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from logitd.http.errors import problem_response
from logitd.problems import Problem

MAX_HEAD_BYTES = 2**16


class Protocol(HttpToolsProtocol):
    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._read_again_without_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self.send_400_response("")
        else:
            head_is_whole = self.cycle is not None and self.cycle.scope is self.scope
            self._head_bytes = 0 if head_is_whole else self._head_bytes + len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response("")

    def _should_upgrade(self) -> bool:
        """Keeps uvicorn from starting on a request that will be read again."""
        return True

    def _read_again_without_upgrade(self, rest: bytes) -> None:
        """Java's HttpClient and `curl --http2` offer HTTP/2, at which the parser drops the body."""
        if (method := self.parser.get_method()) == b"CONNECT":
            self.send_400_response("")
            return
        start = b"%b %b HTTP/%b\r\n" % (method, self.url, self.parser.get_http_version().encode())
        headers = (b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"".join([start, *headers, b"\r\n", rest]))

    def send_400_response(self, msg: str) -> None:
        detail = (
            f"The request is not valid HTTP, or its address and headers are over {MAX_HEAD_BYTES:,} bytes."
        )
        reply = problem_response(Problem(400, detail, headers={"Connection": "close"}), "")
        head = b"".join(b"%b: %b\r\n" % header for header in reply.raw_headers)
        self.transport.write(b"HTTP/1.1 400 Bad Request\r\n%b\r\n%b" % (head, bytes(reply.body)))
        self.transport.close()
