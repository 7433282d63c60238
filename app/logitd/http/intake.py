"""The limits on what callers send: the size of one body, and the memory that all bodies hold at once."""

from starlette.types import Message, Receive, Scope

from logitd.http.bodies import SMALL_BODY
from logitd.platform.problems import Problem
from logitd.platform.settings import Settings

# A connection's own buffer holds this much anyway.
UNCOUNTED_BYTES = 2**16


class Intake:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.room = settings.memory_limit // 24
        self.always_allowed = min(UNCOUNTED_BYTES, settings.max_json_bytes, settings.max_upload_bytes)

    def limit(self, path: str, content_type: bytes) -> tuple[int, str]:
        if path == "/datasets" or (path == "/predict" and _is_file(content_type.strip().lower())):
            return self._settings.max_upload_bytes, "Split the file, or raise LOGITD_MAX_UPLOAD_BYTES."
        if path.startswith("/models/") and path.split("/")[3:4] == ["aliases"]:
            return SMALL_BODY, "Shorten the note."
        return self._settings.max_json_bytes, "Upload the rows to /datasets, or raise LOGITD_MAX_JSON_BYTES."


class Counted:
    """An ASGI `receive` under those limits. Only bytes that have arrived count, and silence is free."""

    def __init__(
        self, intake: Intake, receive: Receive, path: str, content_type: bytes, length: float
    ) -> None:
        self._intake, self._receive = intake, receive
        self._limit, self._way_out = intake.limit(path, content_type)
        self._received = self._held = 0
        if self._limit < length < float("inf"):
            raise self._too_large()

    async def __call__(self) -> Message:
        message = await self._receive()
        self._received += len(message.get("body", b""))
        if self._received > self._limit:
            raise self._too_large()
        # The rest of a big body goes to disk.
        more = max(0, min(self._received, SMALL_BODY) - UNCOUNTED_BYTES) - self._held
        if more > self._intake.room:
            detail = "Too many large requests are in flight for the service's memory. Try again shortly."
            raise Problem(429, detail, headers={"Retry-After": "1"})
        self._intake.room -= more
        self._held += more
        if self._received > SMALL_BODY and not message.get("more_body"):
            self.release()
        return message

    def release(self) -> None:
        self._intake.room, self._held = self._intake.room + self._held, 0

    def _too_large(self) -> Problem:
        return Problem(413, f"The body is over the limit of {self._limit:,} bytes. {self._way_out}")


def release_body(scope: Scope) -> None:
    """For a route that lets go of its body long before it answers."""
    if counted := scope.get("logitd.counted"):
        counted.release()


def _is_file(content_type: bytes) -> bool:
    return bool(content_type) and not content_type.startswith(
        (b"application/json", b"application/x-www-form")
    )
