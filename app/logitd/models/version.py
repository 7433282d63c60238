"""A version in memory, and its stored form."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import simdjson
from pydantic import Field, TypeAdapter

from logitfit.features.schema import Feature
from logitfit.model import Model

STORED_MODEL = TypeAdapter(Model)
_FEATURE: TypeAdapter[Feature] = TypeAdapter(Annotated[Feature, Field(discriminator="type")])
_READ_AT_ONCE_BYTES = 2**18

T = TypeVar("T")


@dataclass(eq=False)
class Version:
    name: str
    version: int
    created_at: float
    job_id: str | None
    model: Model
    stored_bytes: int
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


def read_model(document: bytes) -> Model:
    """A wide model is read a feature at a time: one call would hold the GIL, and scoring, for seconds."""
    if len(document) <= _READ_AT_ONCE_BYTES:
        return STORED_MODEL.validate_json(document)
    stored: Any = simdjson.Parser().parse(document)
    schema = {**_all_but("features", stored["schema"]), "features": []}
    model = STORED_MODEL.validate_python({**_all_but("schema", stored), "schema": schema})
    model.schema.features.extend(
        _FEATURE.validate_python(feature.as_dict()) for feature in stored["schema"]["features"]
    )
    return model


def _all_but(skipped: str, fields: simdjson.Object) -> dict[str, object]:
    return {name: _plain(fields[name]) for name in fields if name != skipped}


def _plain(value: object) -> object:
    if isinstance(value, simdjson.Object):
        return value.as_dict()
    return value.as_list() if isinstance(value, simdjson.Array) else value
