"""Reports, exports and imports. Their work is done in a helper, so that no model holds up scoring."""

import os
from contextlib import nullcontext
from dataclasses import fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from pydantic import TypeAdapter

from logitd.exports.schemas import MEDIA_TYPES, ExportedModel, Format
from logitd.http.replies import Outcome, Workspace
from logitd.payloads.body import body_bytes
from logitd.payloads.decoding import reserve_for_parsing
from logitd.platform.processes.budget import patience
from logitd.platform.processes.helper import Output
from logitd.registry.document import require_format
from logitd.registry.version import Version
from logitd.registry.versions import Packed, pack, publish
from logitd.services import Services
from logitfit.base.memory import reserve
from logitfit.errors import InputError, NewerFormatError, TooLargeError
from logitfit.exports.consistency import check_equation, check_findings
from logitfit.exports.dialects import DialectName
from logitfit.exports.edits import as_edited, seal_of
from logitfit.exports.sql import to_sql
from logitfit.model.records import Model
from logitfit.model.upgrade import upgraded, with_terms
from logitfit.report.page import render_report

_EXPORTED_MODEL = TypeAdapter(ExportedModel)
_BYTES_A_PIECE = 2000
_BYTES_A_TERM = {"html": 200, "json": 200, "sql": 600, "onnx": 600}


def write_report(version: Version, workspace: Workspace) -> Outcome:
    model = _model_for(version, "html")
    if model.encoding.products:
        model = replace(model, covariance=version.document.covariance())
    page = render_report(model, version.ref, datetime.fromtimestamp(version.created_at, UTC))
    workspace.output.write(page.encode())
    return _outcome(version, "html", "inline")


def write_export(version: Version, form: Format, dialect: DialectName, workspace: Workspace) -> Outcome:
    model = _model_for(version, form)
    reserve(_BYTES_A_PIECE * model.encoding.piece_count * (form == "sql"), "Exporting the model")
    if form == "json":
        parts = _parts(replace(model, covariance=version.document.covariance()))
        exported = ExportedModel(**parts, name=version.name, version=version.version, seal=seal_of(model))
        reserve(3 * version.document.size, "Exporting the model")
        content = _EXPORTED_MODEL.dump_json(exported)
    elif form == "sql":
        content = to_sql(model, dialect).encode()
    else:
        # Slow to import, and most processes never need it.
        from logitfit.exports.onnx_graph import to_onnx

        content = to_onnx(model, version.ref)
    workspace.output.write(content)
    return _outcome(version, form, "attachment")


def _model_for(version: Version, form: str) -> Model:
    model = version.document.model()
    reserve(_BYTES_A_TERM[form] * len(model.beta), f"Writing {len(model.beta):,} terms as {form.upper()}")
    return model


def _outcome(version: Version, form: str, disposition: str) -> Outcome:
    file = f"{version.name}-{version.version}.{form}"
    headers = {"Content-Disposition": f'{disposition}; filename="{file}"', "Logitd-Model": version.ref}
    return Outcome(MEDIA_TYPES[form], headers)


def read_export(content: bytes) -> tuple[str, Model]:
    reserve_for_parsing(content)
    try:
        require_format(content)
    except NewerFormatError as error:
        raise InputError(str(error)) from None
    exported = _EXPORTED_MODEL.validate_json(content, strict=True)
    model = with_terms(Model(**_parts(exported)))
    check_equation(model)
    if exported.format_version > 1:
        model = as_edited(model, exported.seal)
    check_findings(model)
    return exported.name, upgraded(model)


def pack_export(body: bytes | Path, most_terms: int, output: IO[bytes]) -> tuple[str, dict[str, Any]]:
    """Writes the model's stored form, and gives its name and summary."""
    name, model = read_export(body_bytes(body))
    if len(model.beta) > most_terms:
        raise TooLargeError(
            f"The model has {len(model.beta):,} terms, over the limit of {most_terms:,}. "
            "Raise LOGITD_MAX_TERMS."
        )
    packed = pack(model)
    output.write(packed.document)
    return name, packed.summary


def publish_packed(services: Services, name: str, summary: dict[str, Any], output: Output) -> str:
    def store() -> str:
        if isinstance(output, bytes):
            return publish(services, name, Packed(summary, output))
        # The database's driver copies it twice more.
        reserve(3 * output.seek(0, os.SEEK_END), "Storing the model")
        output.seek(0)
        return publish(services, name, Packed(summary, output.read()))

    with nullcontext() if isinstance(output, bytes) else output:
        return services.budget.run(store, patience())


def _parts(model: Model) -> dict[str, Any]:
    return {part.name: getattr(model, part.name) for part in fields(Model)}
