from dataclasses import dataclass, field
from typing import Literal

from logitd.registry.refs import Name
from logitfit.base.record import Label
from logitfit.exports.edits import Seal
from logitfit.model.records import Model

Format = Literal["json", "onnx", "sql"]

MEDIA_TYPES = {
    "json": "application/json",
    "onnx": "application/octet-stream",
    "sql": "text/plain",
    "html": "text/html",
}


@dataclass(frozen=True, kw_only=True)
class ExportedModel(Model):
    """A whole model, as `format=json` exports it."""

    name: Name
    version: int | None = None
    """Its number where it was exported. An import takes the next number here."""
    seal: Seal | None = None
    """Shows whether the equation has been edited. Format 1 has none."""
    # No defaults: a file that has lost one of these would score differently without a word.
    format_version: Literal[1, 2] = field()
    positive: Label = field()
    negative: Label = field()
    threshold: float = field()
