"""RFC 9457 problems, and the one place where other exceptions become them."""

import errno
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import sqlalchemy.exc
from obstore.exceptions import BaseError as StorageError
from pydantic import BaseModel, ValidationError

from logitd.platform.database.postgresql import READ_ONLY
from logitfit.errors import DeviceError, LogitError, NewerFormatError, TooLargeError

MAX_ERRORS = 20
MAX_DETAIL = 1500
_SHOULD_BE = "Input should be "
# pydantic puts the member of a union that it tried into an error's path.
_UNION_MEMBER = re.compile(r"(constrained-)?(bool|int|float|str)|[a-z-]+\[.*\]|Start|Costs")
# obstore has classes for these, but does not use them for listings and uploads in parts.
_REFUSED = re.compile(r"401 Unauthorized|403 Forbidden|<Code>(InvalidToken|ExpiredToken)</Code>")
_RETRY_SOON = {"Retry-After": "2"}


class FieldError(BaseModel):
    field: str
    detail: str


class ProblemDocument(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldError] = []


class Problem(Exception):
    """A refusal. `detail` names the cause and the way out."""

    def __init__(
        self,
        status: int,
        detail: str,
        errors: Sequence[FieldError] = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, detail, errors, headers)
        self.status, self.detail, self.errors = status, shorten(detail, MAX_DETAIL), list(errors)
        self.headers = dict(headers or {})

    def document(self) -> ProblemDocument:
        title = HTTPStatus(self.status).phrase
        return ProblemDocument(title=title, status=self.status, detail=self.detail, errors=self.errors)


def shorten(text: str, length: int = 80) -> str:
    """A caller's text, made short and encodable enough to quote in a reply."""
    text = text if len(text) <= length else text[: length - 1] + "…"
    return text.encode(errors="replace").decode()


def invalid_fields(errors: Sequence[Mapping[str, Any]]) -> Problem:
    """The problem for pydantic's errors, less the input that they carry."""
    reasons: dict[str, list[str]] = {}
    for error in errors[: MAX_ERRORS * 4]:
        field = ".".join(str(part) for part in error["loc"] if not _UNION_MEMBER.fullmatch(str(part)))
        reasons.setdefault(shorten(field.removeprefix("body."), 60), []).append(_reason(error))
    fields = [FieldError(field=field, detail=_either(said)) for field, said in reasons.items()][:MAX_ERRORS]
    first = [f"{error.field}: {error.detail}" if error.field else error.detail for error in fields[:3]]
    return Problem(422, " ".join(first) + (" See `errors` for more." if len(fields) > 3 else ""), fields)


def _reason(error: Mapping[str, Any]) -> str:
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return "Unknown field: check its spelling against /docs"
    if error["type"] == "dataclass_type":
        return f"{_SHOULD_BE}an object"
    return str(error["msg"]).removeprefix("Value error, ").rstrip(".")


def _either(reasons: list[str]) -> str:
    """A field that may take several types has a reason for each."""
    first, *others = dict.fromkeys(reason.split(", unable to parse")[0] for reason in reasons)
    return shorten(", or ".join([first, *(reason.removeprefix(_SHOULD_BE) for reason in others)]), 200) + "."


def as_problem(error: BaseException) -> Problem | None:
    """What to tell the caller about an exception, or None if it is a fault in the service."""
    match error:
        case Problem():
            return error
        case TooLargeError():
            return Problem(413, str(error))
        case DeviceError():
            return Problem(500, str(error))
        case NewerFormatError():
            return Problem(409, str(error))
        case LogitError():
            return Problem(422, str(error))
        case ValidationError():
            return invalid_fields(error.errors(include_input=False, include_url=False))
        case MemoryError():
            return Problem(413, "The data do not fit in memory. Send fewer rows or columns.")
        case _ if _is_disk_full(error):
            return Problem(507, "The service's disk is full. Free some space and send the request again.")
        case (
            sqlalchemy.exc.OperationalError()
            | sqlalchemy.exc.InterfaceError()
            | sqlalchemy.exc.TimeoutError()
        ):
            return Problem(503, "The database is not available. Try again shortly.", headers=_RETRY_SOON)
        case sqlalchemy.exc.DBAPIError() if getattr(error.orig, "sqlstate", "") == READ_ONLY:
            return Problem(503, "The database is read-only. Try again shortly.", headers=_RETRY_SOON)
        case StorageError() if _REFUSED.search(str(error)):
            return Problem(
                502,
                "The object store refused the service's credentials. Check AWS_ACCESS_KEY_ID, "
                "AWS_SECRET_ACCESS_KEY or the role, and their rights to the bucket in LOGITD_STORAGE_URL.",
            )
        case StorageError():
            return Problem(503, "The object store is not available. Try again shortly.", headers=_RETRY_SOON)
    return None


def _is_disk_full(error: BaseException) -> bool:
    if isinstance(error, sqlalchemy.exc.DBAPIError):
        sqlite, postgresql = getattr(error.orig, "sqlite_errorname", ""), getattr(error.orig, "sqlstate", "")
        return sqlite == "SQLITE_FULL" or postgresql == "53100"
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
