"""How a caller names a version: `churn:3`, `churn@alias`, `churn@latest` or `churn`."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from logitd.platform.problems import Problem, shorten

LATEST, PRODUCTION = "latest", "production"
MAX_VERSION = 999_999_999

_NAME = "[A-Za-z0-9][A-Za-z0-9_.-]{0,127}"
_REF = re.compile(f"({_NAME})(?::([0-9]{{1,9}})|@({_NAME}))?")
NAME_PATTERN = f"^{_NAME}$"

Name = Annotated[str, Field(pattern=NAME_PATTERN)]


@dataclass(frozen=True)
class Ref:
    name: str
    version: int | None
    alias: str | None


def parse_ref(text: str) -> Ref:
    if not (match := _REF.fullmatch(text)):
        raise Problem(404, f"There is no model {shorten(text)!r}. Write `name`, `name:3` or `name@alias`.")
    name, version, alias = match.groups()
    return Ref(name, None if version is None else int(version), alias)
