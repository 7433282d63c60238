"""uvicorn's HTTP, with a limit on a request's head and with its own refusals as problems."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from logitd.http.errors import problem_response
from logitd.problems import Problem

MAX_HEAD_BYTES = 2**16


class Protocol(HttpToolsProtocol):
    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle is not None and self.cycle.scope is self.scope:
            self._head_bytes = 0
            return
        self._head_bytes += len(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("")

    def send_400_response(self, msg: str) -> None:
        detail = (
            f"The request is not valid HTTP, or its address and headers are over {MAX_HEAD_BYTES:,} bytes."
        )
        reply = problem_response(Problem(400, detail, headers={"Connection": "close"}), "")
        head = b"".join(b"%b: %b\r\n" % header for header in reply.raw_headers)
        self.transport.write(b"HTTP/1.1 400 Bad Request\r\n%b\r\n%b" % (head, bytes(reply.body)))
        self.transport.close()
