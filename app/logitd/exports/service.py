"""Each function runs in a helper process, so that even the widest model does not hold up scoring."""

from contextlib import closing
from dataclasses import fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fastapi import Response
from pydantic import TypeAdapter

from logitd.backend import open_backend
from logitd.database.engine import create_engine
from logitd.exports.schemas import Document, ExportedModel, Format
from logitd.models import service as models
from logitd.models.refs import parse_ref
from logitd.models.schemas import model_response
from logitd.models.version import Version
from logitd.settings import Settings
from logitfit.errors import TooLargeError
from logitfit.exports.consistency import check_equation, check_findings
from logitfit.exports.dialects import DialectName
from logitfit.exports.edits import as_edited, seal_of
from logitfit.exports.sql import to_sql
from logitfit.model import Model
from logitfit.report.page import render_report

_EXPORTED_MODEL = TypeAdapter(ExportedModel)


def report(settings: Settings, ref: str) -> Document:
    version = _load(settings, ref)
    page = render_report(version.model, version.ref, datetime.fromtimestamp(version.created_at, UTC))
    return Document(version.ref, "html", page.encode())


def export(settings: Settings, ref: str, form: Format, dialect: DialectName) -> Document:
    version = _load(settings, ref)
    if form == "json":
        parts = _parts(replace(version.model, format_version=2))
        exported = ExportedModel(
            **parts, name=version.name, version=version.version, seal=seal_of(version.model)
        )
        content = _EXPORTED_MODEL.dump_json(exported)
    elif form == "sql":
        content = to_sql(version.model, dialect).encode()
    else:
        # Slow to import, and most processes never need it.
        from logitfit.exports.onnx_graph import to_onnx

        content = to_onnx(version.model, version.ref)
    return Document(version.ref, form, content)


def read_export(content: bytes) -> tuple[str, Model]:
    exported = _EXPORTED_MODEL.validate_json(content, strict=True)
    model = Model(**_parts(exported))
    check_equation(model)
    if exported.format_version > 1:
        model = as_edited(model, exported.seal)
    check_findings(model)
    return exported.name, model


def import_export(settings: Settings, body: bytes | Path, name: str | None) -> tuple[str, Response]:
    """The name that gained a version, and the reply."""
    own_name, model = read_export(body.read_bytes() if isinstance(body, Path) else body)
    if len(model.beta) > settings.max_terms:
        raise TooLargeError(
            f"The model has {len(model.beta):,} terms, over the limit of {settings.max_terms:,}. "
            "Raise LOGITD_MAX_TERMS."
        )
    with closing(open_backend(settings)) as backend:
        version = models.publish(backend, name or own_name, model)
    return version.name, model_response(version, 201)


def _parts(model: Model) -> dict[str, Any]:
    return {part.name: getattr(model, part.name) for part in fields(Model)}


def _load(settings: Settings, text: str) -> Version:
    ref, database = parse_ref(text), create_engine(settings)
    try:
        with database.connect() as connection:
            number, _ = models.resolve(connection, ref)
            return models.load(connection, ref.name, number)
    finally:
        database.dispose()
