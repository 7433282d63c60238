"""The one layer around every request: access, size limits, errors, request ids, metrics and logs.

It is plain ASGI, and costs a scoring request a few microseconds.
"""

import asyncio
import itertools
import re
import secrets
from collections.abc import Awaitable, Callable
from time import perf_counter

import structlog
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from logitd.http.access import Access, is_open, is_scoring
from logitd.http.bodies import declared_length
from logitd.http.errors import problem_response
from logitd.http.intake import Counted, Intake, release_body
from logitd.platform.metrics import request_timer
from logitd.platform.problems import Problem, as_problem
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
        self._app, self._services, self._intake = app, services, Intake(services.settings)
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
        # The protocol cancels it if the caller hangs up.
        scope["logitd.task"] = asyncio.current_task()

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id)]
            return send(message)

        handler = _SHORTCUTS.get(path) if method == "POST" else None
        try:
            self._access.check(scope, headers)
            if (length := declared_length(headers)) > self._intake.always_allowed:
                content_type = headers.get(b"content-type", b"")
                receive = scope["logitd.counted"] = Counted(self._intake, receive, path, content_type, length)
            if handler:
                await handler(self._services, scope, receive, send_with_id)
            elif "\0" in path:
                raise Problem(404, "No path holds a NUL character.")
            else:
                await self._app(scope, receive, send_with_id)
        except ClientDisconnect:
            status = 499
        except asyncio.CancelledError:
            if "logitd.task" not in scope:
                status = 499
            elif not status:
                problem = Problem(503, "The service is stopping. Try again.", headers={"Retry-After": "2"})
                await problem_response(problem, path)(scope, receive, send_with_id)
        except Exception as error:
            problem = _explain(error, request_id.decode())
            if status:
                raise ConnectionAbortedError("The reply failed after it had begun.") from None
            await problem_response(problem, path)(scope, receive, send_with_id)
        finally:
            scope.pop("logitd.task", None)
            release_body(scope)
            seconds = perf_counter() - started
            route = path if handler else getattr(scope.get("route"), "path", "other")
            request_timer(method, route, status).observe(seconds)
            if status >= 400 or self._log_everything or not (handler or is_scoring(path) or is_open(path)):
                facts = {"method": method, "path": path[:200], "status": status, "seconds": round(seconds, 6)}
                log.info("request", request_id=request_id.decode(), **facts)


def _explain(error: Exception, request_id: str) -> Problem:
    problem = as_problem(error)
    if problem is None or problem.status >= 500:
        log.error("request failed", request_id=request_id, exc_info=error)
    return problem or Problem(500, f"The service failed. Its log has the cause, under request {request_id}.")
