"""A model's stored form. A large one stays on disk, and is read in parts and only as far as needed."""

import mmap
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec
from pydantic import Field, TypeAdapter

from logitd.platform.storage import Storage
from logitfit.base.memory import reserve
from logitfit.inputs.schema import Feature
from logitfit.model.records import Covariance, Model
from logitfit.model.upgrade import require_known_format, upgraded

STORED_MODEL = TypeAdapter(Model)
# Up to this size, reading a model at once holds the GIL for only a few milliseconds.
SMALL_BYTES = 2**18
BYTES_IN_MEMORY = 3
"""For each byte of JSON that is read."""
_FEATURES = TypeAdapter(list[Annotated[Feature, Field(discriminator="type")]])
_FEATURES_AT_ONCE = 2000


@dataclass(unsafe_hash=True)
class Document:
    content: bytes | Path
    size: int
    bytes_read: int = field(init=False, compare=False)
    """How much of it is in memory, as text or as a model."""

    def __post_init__(self) -> None:
        self.forget_reading()

    def forget_reading(self) -> None:
        self.bytes_read = self.size if isinstance(self.content, bytes) else 0

    @classmethod
    def on_disk(cls, parts: Iterable[bytes], storage: Storage) -> Document:
        """The file lasts as long as the result does. Helpers read it too, and so need no database."""
        with ExitStack() as stack:
            with (file := stack.enter_context(storage.scratch()) / "model.json").open("wb") as output:
                output.writelines(parts)
            document = cls(file, file.stat().st_size)
            weakref.finalize(document, stack.pop_all().close)
        return document

    @property
    def is_small(self) -> bool:
        return self.size <= SMALL_BYTES

    def model(self) -> Model:
        """In a large one `covariance.centred` is left empty, since little but intervals need it."""
        require_format(self._bytes())
        return upgraded(self._as_stored())

    def _as_stored(self) -> Model:
        if self.is_small and isinstance(self.content, bytes):
            return STORED_MODEL.validate_json(self.content)
        fields: dict[str, Any] = _fields(self._bytes())
        if covariance := _fields(fields["covariance"]):
            fields["covariance"] = msgspec.Raw(msgspec.json.encode(covariance | {"centred": []}))
        size = sum(map(len, fields.values()))
        reserve((BYTES_IN_MEMORY + 0.5) * size, "Loading the model")
        schema = _fields(fields["schema"])
        model = STORED_MODEL.validate_json(
            msgspec.json.encode(fields | {"schema": schema | {"features": []}})
        )
        for batch in _batches(schema["features"]):
            model.schema.features.extend(_FEATURES.validate_json(batch))
        self.bytes_read = max(self.bytes_read, size)
        return model

    def covariance(self) -> Covariance | None:
        text = _fields(self._bytes())["covariance"]
        reserve(2 * len(text), "Loading the model's covariance")
        found: Covariance | None = msgspec.json.decode(text, type=Covariance | None)
        self.bytes_read = self.size
        return found

    def _bytes(self) -> Any:
        if isinstance(self.content, bytes):
            return self.content
        with self.content.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)


class _Versioned(msgspec.Struct):
    format_version: int


def require_format(text: Any) -> None:
    """Before the rest is read, since a later release's fields would only be called unknown."""
    with suppress(msgspec.DecodeError, RecursionError):
        require_known_format(msgspec.json.decode(text, type=_Versioned).format_version)


def _fields(text: Any) -> dict[str, Any]:
    """An object's values, as views of their text."""
    return msgspec.json.decode(text, type=dict[str, msgspec.Raw] | None) or {}


def _batches(text: msgspec.Raw) -> Iterator[bytes]:
    items = msgspec.json.decode(text, type=list[msgspec.Raw])
    for start in range(0, len(items), _FEATURES_AT_ONCE):
        yield msgspec.json.encode(items[start : start + _FEATURES_AT_ONCE])
