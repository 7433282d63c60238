"""What a request's headers and query say about its body and the reply that it wants."""

from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

from logitd.datasets.schemas import ValueQuery
from logitd.platform.problems import Problem, shorten
from logitd.predictions.schemas import PredictQuery, PredictRequest
from logitd.predictions.table_reply import TABLE_TYPES
from logitfit.files.options import NO_OPTIONS, ReadOptions

JSON = "application/json"
_LISTS = {name for name, field in PredictQuery.model_fields.items() if "list[" in str(field.annotation)}


@lru_cache(maxsize=64)
def body_is_json(content_type: bytes) -> bool:
    """`curl -d` calls any body a form."""
    media_type = content_type.partition(b";")[0].strip().lower()
    if media_type.startswith(b"multipart/"):
        raise Problem(415, "Send the file itself as the body, as `curl --data-binary @rows.csv` does.")
    return media_type in (b"", JSON.encode(), b"application/x-www-form-urlencoded")


@lru_cache(maxsize=64)
def reply_type(accept: bytes) -> str:
    """The type that `Accept` likes best of those on offer, and otherwise JSON."""
    best, best_quality = JSON, 0.0
    for entry in accept.decode("latin-1").lower().replace(" ", "").split(","):
        media_type, *parameters = entry.split(";")
        try:
            quality = next((float(each[2:]) for each in parameters if each.startswith("q=")), 1.0)
        except ValueError:
            continue
        if (media_type == JSON or media_type in TABLE_TYPES) and quality > best_quality:
            best, best_quality = media_type, quality
    return best


def query_fields(query: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
        fields[name] = [*fields.get(name, []), value] if name in _LISTS else value
    return fields


def split_query(query: bytes) -> tuple[ReadOptions, dict[str, Any]]:
    """For a JSON body: how to read the values in its `data`, and the other options."""
    fields = query_fields(query)
    reading = {name: fields.pop(name) for name in ValueQuery.model_fields if name in fields}
    return ValueQuery.model_validate(reading).options() if reading else NO_OPTIONS, fields


def json_request(query: dict[str, Any], fields: dict[str, Any]) -> PredictRequest:
    """A JSON body's options may stand in the query too."""
    for name in query.keys() & fields.keys():
        if query[name] != fields[name]:
            raise Problem(422, f"{shorten(name)} is in both the query and the body: send it once.")
    return PredictRequest.model_validate(query | fields, strict=not query)
