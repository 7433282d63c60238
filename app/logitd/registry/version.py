"""A version in memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from logitd.registry.document import Document
from logitfit.model.records import Model


@dataclass(eq=False)
class Version:
    name: str
    version: int
    created_at: float
    job_id: str | None
    document: Document
    ref: str = field(init=False)
    _derived: dict[Callable[[Version], Any], Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.ref = f"{self.name}:{self.version}"

    def has(self, build: Callable[[Version], Any]) -> bool:
        return build in self._derived

    def derived[T](self, build: Callable[[Version], T]) -> T:
        """`build(self)`, worked out once and kept for as long as the version is cached."""
        if build not in (derived := self._derived):
            derived[build] = build(self)
        value: T = derived[build]
        return value

    def unload(self) -> object:
        """Returns what was derived, since freeing that may take a while."""
        derived, self._derived = self._derived, {}
        self.document.forget_reading()
        return derived

    def __reduce__(self) -> tuple[Any, ...]:
        return Version, (self.name, self.version, self.created_at, self.job_id, self.document)


def model_of(version: Version) -> Model:
    return version.document.model()
