"""A version in memory, and its stored form."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import TypeAdapter

from logitfit.model import Model

STORED_MODEL = TypeAdapter(Model)

T = TypeVar("T")


@dataclass(eq=False)
class Version:
    name: str
    version: int
    created_at: float
    job_id: str | None
    model: Model
    ref: str = field(init=False)
    _derived: dict[Callable[["Version"], Any], Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.ref = f"{self.name}:{self.version}"

    def derived(self, build: Callable[["Version"], T]) -> T:
        """`build(self)`, worked out once and kept for as long as the version is cached."""
        if build not in self._derived:
            self._derived[build] = build(self)
        value: T = self._derived[build]
        return value
