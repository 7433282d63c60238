"""The reply to a small, plain request, with no schema validation and no tables.

Anything else, and so everything that must be refused, is left to the general path.
"""

import io
import struct
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import simdjson

from logitd.http.replies import Outcome
from logitd.payloads.matrices import read_matrix
from logitd.platform.metrics import ROWS_SCORED
from logitd.predictions.served import Plain, Served, find_served
from logitd.predictions.table_reply import ARROW_STREAM, write_table
from logitd.services import Services
from logitfit.base.limits import Limits
from logitfit.files.ipc_sizes import unpacked_size
from logitfit.scoring.quick import QuickScorer
from logitfit.scoring.scorer import ScoreOptions, Scores

_SHORT_BYTES = 2**14
_DEFAULTS = ScoreOptions()
# Used by the event loop alone. A new parser for each request would fault in fresh memory each time.
_PARSER = simdjson.Parser()


async def json_reply(services: Services, body: bytes) -> tuple[str, bytes] | None:
    """The ref that scored the rows, and the JSON."""
    limits = services.settings.input_limits
    try:
        request = orjson.loads(body) if len(body) <= _SHORT_BYTES else _long_matrix_request(body, limits)
    except ValueError, TypeError, RuntimeError:
        return None
    if type(request) is not dict:
        return None
    form = "X" if "X" in request else "data"
    ref, rows = request.pop("model", None), request.pop(form, None)
    unknown, threshold = request.pop("unknown", "error"), request.pop("threshold", None)
    if (
        request
        or type(ref) is not str
        or type(rows) not in (list, np.ndarray)
        or not 0 < len(rows) <= limits.rows
        or unknown not in ("error", "average", "null")
        or not (threshold is None or (type(threshold) is float and 0 <= threshold <= 1))
    ):
        return None
    served = await find_served(services, ref)
    options = _DEFAULTS if threshold is None else ScoreOptions(threshold=threshold)
    plain = Plain(rows, QuickScorer.matrix if form == "X" else QuickScorer.named)
    if (scores := _scored(served, plain, options)) is None:
        return None
    reply = served.head(threshold)
    reply.update(warnings=[], probabilities=scores.probabilities, labels=served.labels(scores.is_positive))
    if scores.points is not None:
        reply["points"] = scores.points
    return served.ref, orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)


def _scored(served: Served, rows: Plain, options: ScoreOptions) -> Scores | None:
    found = list(served.score(rows, options, outcome := Outcome()))
    ROWS_SCORED.inc(outcome.rows_scored)
    return found[0] if found else None


def _long_matrix_request(body: bytes, limits: Limits) -> dict[str, Any] | None:
    """The fields of a request whose only lists are X and its rows, so that its depth needs no measuring."""
    if b'"X"' not in body[:300]:
        return None
    root: Any = _PARSER.parse(body)
    if not isinstance(root, simdjson.Object) or not len(root) == len(set(root)) <= 4 or "X" not in root:
        return None
    request: dict[str, Any] = {name: root[name] for name in root}
    # Setting that bit makes a square bracket a curly one.
    brackets = np.count_nonzero(np.frombuffer(body, np.uint8) | 32 == ord("{"))
    if not isinstance(request["X"], simdjson.Array) or brackets != len(request["X"]) + 2:
        return None
    return request | {"X": read_matrix(request["X"], limits)}


def arrow_reply(served: Served, body: bytes, limits: Limits) -> bytes | None:
    """For an uncompressed Arrow stream of one batch that holds the features and nothing else."""
    content = pa.py_buffer(body)
    try:
        if served.quick is None or unpacked_size(content) > len(body):
            return None
        [batch] = pa.ipc.open_stream(content)
        batch.validate(full=True)
        limits.check_shape(batch.num_rows, batch.num_columns)
    except pa.ArrowException, OSError, ValueError, OverflowError, struct.error:
        return None
    plain = Plain(batch, QuickScorer.batch)
    if batch.num_columns != served.width or not (scores := _scored(served, plain, _DEFAULTS)):
        return None
    write_table(iter([scores]), served, _DEFAULTS, output := io.BytesIO(), ARROW_STREAM)
    return output.getvalue()
