"""The one layer around every request: access, size limits, errors, request ids, metrics and logs.

It is plain ASGI, and costs a scoring request a few microseconds.
"""

import itertools
import re
import secrets
from collections.abc import Awaitable, Callable
from time import perf_counter

import structlog
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from logitd.health.metrics import request_timer
from logitd.http.access import Access, is_open, is_scoring
from logitd.http.bodies import SMALL_BODY
from logitd.http.errors import problem_response
from logitd.problems import Problem, as_problem
from logitd.services import Services

Shortcut = Callable[[Services, Scope, Receive, Send], Awaitable[None]]

_SHORTCUTS: dict[str, Shortcut] = {}
_USABLE_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")

log = structlog.get_logger()


def shortcut(path: str) -> Callable[[Shortcut], Shortcut]:
    """Serve POSTs to the path with no framework work. Declare an ordinary route too, for the docs."""

    def register(handler: Shortcut) -> Shortcut:
        _SHORTCUTS[path] = handler
        return handler

    return register


class Gate:
    def __init__(self, app: ASGIApp, services: Services) -> None:
        self._app, self._services, self._settings = app, services, services.settings
        self._access = Access(services.settings)
        self._id_prefix, self._ids = secrets.token_hex(6).encode(), itertools.count(1)
        self._log_everything = services.settings.log_level == "debug"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = perf_counter(), 0
        path, method, headers = scope["path"], scope["method"], dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if not request_id or not _USABLE_REQUEST_ID.fullmatch(request_id):
            request_id = b"%b-%x" % (self._id_prefix, next(self._ids))
        scope["logitd.headers"], scope["logitd.request_id"] = headers, request_id

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id)]
            return send(message)

        handler = _SHORTCUTS.get(path) if method == "POST" else None
        try:
            self._access.check(scope, headers)
            receive = self._limited(receive, path, headers)
            if handler:
                await handler(self._services, scope, receive, send_with_id)
            elif "\0" in path:
                raise Problem(404, "No path holds a NUL character.")
            else:
                await self._app(scope, receive, send_with_id)
        except ClientDisconnect:
            status = 499
        except Exception as error:
            problem = _explain(error, request_id.decode())
            if status:
                raise ConnectionAbortedError("The reply failed after it had begun.") from None
            await problem_response(problem, path)(scope, receive, send_with_id)
        finally:
            seconds = perf_counter() - started
            route = path if handler else getattr(scope.get("route"), "path", "other")
            request_timer(method, route, status).observe(seconds)
            if status >= 400 or self._log_everything or not (handler or is_scoring(path) or is_open(path)):
                facts = {"method": method, "path": path[:200], "status": status, "seconds": round(seconds, 6)}
                log.info("request", request_id=request_id.decode(), **facts)

    def _limited(self, receive: Receive, path: str, headers: dict[bytes, bytes]) -> Receive:
        limit, way_out = self._limit(path, headers.get(b"content-type", b""))
        if b"content-length" in headers and b"transfer-encoding" not in headers:
            if int(headers[b"content-length"]) > limit:
                raise _too_large(limit, way_out)
            return receive
        room = limit

        async def counted() -> Message:
            nonlocal room
            message = await receive()
            room -= len(message.get("body", b""))
            if room < 0:
                raise _too_large(limit, way_out)
            return message

        return counted

    def _limit(self, path: str, content_type: bytes) -> tuple[int, str]:
        if path == "/datasets" or (path == "/predict" and _is_file(content_type.strip().lower())):
            return self._settings.max_upload_bytes, "Split the file, or raise LOGITD_MAX_UPLOAD_BYTES."
        if path.startswith("/models/") and path.split("/")[3:4] == ["aliases"]:
            return SMALL_BODY, "Shorten the note."
        return self._settings.max_json_bytes, "Upload the rows to /datasets, or raise LOGITD_MAX_JSON_BYTES."


def _is_file(content_type: bytes) -> bool:
    return not content_type.startswith((b"application/json", b"application/x-www-form")) and bool(
        content_type
    )


def _too_large(limit: int, way_out: str) -> Problem:
    return Problem(413, f"The body is over the limit of {limit:,} bytes. {way_out}")


def _explain(error: Exception, request_id: str) -> Problem:
    problem = as_problem(error)
    if problem is None or problem.status >= 500:
        log.error("request failed", request_id=request_id, exc_info=error)
    return problem or Problem(500, f"The service failed. Its log has the cause, under request {request_id}.")
