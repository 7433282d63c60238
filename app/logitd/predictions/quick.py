"""The reply to a small, plain request, with no schema validation and no tables.

Anything else, and so everything that must be refused, is left to the general path.
"""

import orjson

from logitd.health.metrics import ROWS_SCORED
from logitd.predictions.served import find_served
from logitd.services import Services
from logitfit.scoring.margins import probabilities

MAX_BYTES = 2**14


async def quick_reply(services: Services, body: bytes) -> tuple[str, bytes] | None:
    """The ref that scored the rows, and the JSON."""
    try:
        request = orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
    if type(request) is not dict:
        return None
    form = "X" if "X" in request else "data"
    ref, rows = request.pop("model", None), request.pop(form, None)
    unknown, threshold = request.pop("unknown", "error"), request.pop("threshold", None)
    if (
        request
        or type(ref) is not str
        or type(rows) is not list
        or not 0 < len(rows) <= services.settings.max_rows
        or unknown not in ("error", "average", "null")
        or not (threshold is None or (type(threshold) is float and 0 <= threshold <= 1))
    ):
        return None
    served = await find_served(services, ref)
    if served.quick is None:
        return None
    margins = served.quick.matrix(rows) if form == "X" else served.quick.named(rows)
    if margins is None:
        return None
    reply = served.head(threshold)
    fitted = probabilities(served.model, margins)
    reply.update(warnings=[], probabilities=fitted, labels=served.labels(fitted > reply["threshold"]))
    ROWS_SCORED.inc(len(rows))
    return served.ref, orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)
