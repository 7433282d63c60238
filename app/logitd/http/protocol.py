"""uvicorn's HTTP, with limits on a request's head and on silence, refusals as problems, and no upgrades."""

import asyncio

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from logitd.http.errors import problem_response
from logitd.platform.problems import Problem

MAX_HEAD_BYTES = 2**16
_CHECKS = 6
# A slow reader shows no progress until the kernel's buffer of several MB has drained.
_PATIENCE_WITH_READERS = 10


class Protocol(HttpToolsProtocol):
    read_timeout = 30.0
    _head_bytes = _progress = _stalled_checks = 0
    _last_state: object = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check_for_stall()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)
        if (
            self.cycle
            and self.cycle.disconnected
            and (task := vars(self.cycle)["scope"].pop("logitd.task", None))
        ):
            task.cancel()

    def resume_writing(self) -> None:
        self._progress += 1
        super().resume_writing()

    def _check_for_stall(self) -> None:
        """The bytes of a head are no progress, so all of it must come within the time."""
        state = (self._progress, self.transport.get_write_buffer_size())
        is_stalled = state == self._last_state and self._waits_for_caller()
        self._last_state, self._stalled_checks = state, self._stalled_checks + 1 if is_stalled else 0
        self._next_check = self.loop.call_later(self.read_timeout / _CHECKS, self._check_for_stall)
        if self._stalled_checks >= _CHECKS * (_PATIENCE_WITH_READERS if state[1] else 1):
            self.transport.abort()

    def _waits_for_caller(self) -> bool:
        if self.cycle is None or self.transport.get_write_buffer_size():
            return True
        if self.cycle.response_complete:
            has_begun_another = vars(self.cycle)["scope"] is not self.scope
            return has_begun_another or self.cycle.more_body or self.timeout_keep_alive_task is None
        return self.cycle.more_body and not (self.flow.read_paused or self.cycle.waiting_for_100_continue)

    def data_received(self, data: bytes | bytearray | memoryview) -> None:
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._read_again_without_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self.send_400_response("")
        else:
            cycle = self.cycle
            if cycle and cycle.scope is self.scope and (cycle.more_body or not cycle.response_complete):
                self._head_bytes, self._progress = 0, self._progress + 1
                if self.flow.read_paused and not (cycle.more_body or self.pipeline):
                    self.flow.resume_reading()  # Or a hang-up would go unseen.
                return
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response("")

    def _should_upgrade(self) -> bool:
        """Keeps uvicorn from starting on a request that will be read again."""
        return True

    def _read_again_without_upgrade(self, rest: bytes | bytearray | memoryview) -> None:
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
