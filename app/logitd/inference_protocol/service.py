"""An inference request's tensors as rows, and their scores as tensors."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from logitd.http.replies import Outcome, Workspace
from logitd.inference_protocol.schemas import (
    InferenceRequest,
    RequestInput,
    RequestOutput,
    RequestParameters,
)
from logitd.inference_protocol.tensors import datatype_of, decode_inputs, to_binary
from logitd.payloads.decoding import reserve_for_parsing
from logitd.predictions.request import Body
from logitd.predictions.served import Served
from logitfit.base.limits import Limits
from logitfit.base.memory import reserve
from logitfit.base.wording import counted, listed, quoted
from logitfit.data import Matrix, Rows
from logitfit.errors import InputError
from logitfit.inputs.schema import Feature, VectorFeature
from logitfit.scoring.scorer import ScoreOptions, row_count
from logitfit.values.arrays import is_numeric

HEADER_LENGTH = "Inference-Header-Content-Length"
_INPUTS_AT_ONCE = 1000
_BYTES_A_SCORE = 250


async def describe(served: Served) -> AsyncIterator[bytes]:
    """The JSON of `ModelMetadata`, a part at a time, since a model may have a million inputs."""
    name, _, version = served.ref.partition(":")
    outputs = [
        _tensor("predict", datatype_of(served.label_array)),
        _tensor("predict_proba", "FP64", width=2),
    ]
    head = {"name": name, "versions": [version], "platform": "logitd", "outputs": outputs, "inputs": []}
    yield orjson.dumps(head).removesuffix(b"]}")
    features, comma = served.model.schema.features, b""
    for start in range(0, len(features), _INPUTS_AT_ONCE):
        part = features[start : start + _INPUTS_AT_ONCE]
        inputs = list(map(_input, part))
        yield comma + orjson.dumps(inputs)[1:-1]
        comma = b","
        await asyncio.sleep(0)
    for offset in served.input_names[len(features) :]:
        yield comma + orjson.dumps(_tensor(offset, "FP64"))
    yield b"]}"


def _input(feature: Feature) -> dict[str, Any]:
    if isinstance(feature, VectorFeature):
        return _tensor(feature.name, "FP64", len(feature.means))
    return _tensor(feature.name, "FP64" if feature.type == "number" else "BYTES")


def _tensor(name: str, datatype: str, width: int = 1) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": (-1, width)}


def infer(
    served: Served, body: Body, json_bytes: int | None, discreet: bool, workspace: Workspace
) -> Outcome:
    content = memoryview(whole := body.read())
    json_bytes = len(content) if json_bytes is None else json_bytes
    reserve_for_parsing(whole[:json_bytes])
    try:
        request = InferenceRequest.model_validate(orjson.loads(content[:json_bytes]))
    except orjson.JSONDecodeError as error:
        raise InputError(f"The request is not valid JSON: {error}.") from None
    parameters = request.parameters or RequestParameters()
    rows = _rows(served, request.inputs, decode_inputs(request.inputs, content[json_bytes:]), body.limits)
    # A tensor has no place for a row with no score.
    options = ScoreOptions(
        unknown=parameters.unknown or ("error" if served.model.unknown == "null" else None),
        threshold=parameters.threshold,
        discreet=discreet,
    )
    reserve(_BYTES_A_SCORE * row_count(rows), f"Scoring {row_count(rows):,} rows")
    batches = list(served.score([rows], options, outcome := Outcome()))
    positive = np.concatenate([scores.probabilities for scores in batches])
    is_positive = np.concatenate([scores.is_positive for scores in batches])
    tensors = {
        "predict": (served.label_array.take(is_positive.view(np.int8)), 1),
        "predict_proba": (pa.array(np.column_stack([1 - positive, positive]).ravel()), 2),
    }

    # MLServer's codecs mark a request with a content type, and can decode only the one output it gives them.
    default = [RequestOutput(name="predict"), RequestOutput(name="predict_proba")]
    outputs, binaries = [], list[bytes]()
    for asked in request.outputs or default[: 1 if parameters.content_type else 2]:
        values, width = tensors[asked.name]
        binary = asked.parameters and asked.parameters.binary_data
        binary = parameters.binary_data_output if binary is None else binary
        outputs.append(_output(asked.name, values, [len(positive), width], binaries if binary else None))

    name, _, version = served.ref.partition(":")
    reply = {"model_name": name, "model_version": version, "outputs": outputs}
    head = orjson.dumps(reply if request.id is None else {"id": request.id, **reply})
    workspace.output.writelines([head, *binaries])
    if binaries:
        outcome.media_type, outcome.headers[HEADER_LENGTH] = "application/octet-stream", str(len(head))
    return outcome


def _output(name: str, values: pa.Array, shape: list[int], binaries: list[bytes] | None) -> dict[str, Any]:
    output = {"name": name, "shape": shape, "datatype": datatype_of(values)}
    if binaries is None:
        codec = "str" if output["datatype"] == "BYTES" else "np"
        data = values.to_numpy(zero_copy_only=False).tolist()
        return {**output, "parameters": {"content_type": codec}, "data": data}
    binaries.append(to_binary(values))
    return {**output, "parameters": {"binary_data_size": len(binaries[-1])}}


def _rows(served: Served, inputs: list[RequestInput], arrays: list[pa.Array], limits: Limits) -> Rows:
    names, features = served.input_names, served.model.schema.features
    wide = (features[place] for place in served.scorer.effects.weighted)
    widths = {each.name: len(each.means) for each in wide if isinstance(each, VectorFeature)}
    if len(inputs) == 1 and len(names) == 1 and widths:
        inputs = [inputs[0].model_copy(update={"name": names[0]})]
    elif len(inputs) == 1 and (inputs[0].name not in names or inputs[0].shape[1:] not in ([], [1])):
        return _matrix(names, inputs[0], arrays[0], limits)
    for place, tensor in enumerate(inputs):
        width = widths.get(tensor.name)
        is_shaped = tensor.shape[1:] in ([[width]] if width else [[], [1]])
        if is_shaped and width:
            arrays[place] = _as_lists(arrays[place], width)
        if not is_shaped or len(arrays[place]) != len(arrays[0]):
            raise InputError(
                f"Input {quoted(tensor.name)} has the shape {tensor.shape}: with a tensor for each feature, "
                f"{f'it must be [n, {width}]' if width else 'all must be [n] or [n, 1]'} for the same n."
            )
    limits.check_shape(len(arrays[0]), len(arrays))
    return pa.Table.from_arrays(arrays, [tensor.name for tensor in inputs])


def _as_lists(values: pa.Array, width: int) -> pa.Array:
    """A row of NaN or null is a gap."""
    gaps = values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False).reshape(-1, width).all(axis=1)
    return pa.FixedSizeListArray.from_arrays(values, width, mask=pa.array(gaps))


def _matrix(names: list[str], tensor: RequestInput, values: pa.Array, limits: Limits) -> Rows:
    width = len(names)
    if not width or not (tensor.shape[-1:] == [width] or (width == 1 and len(tensor.shape) < 2)):
        raise InputError(
            f"Input {quoted(tensor.name)} has the shape {tensor.shape}, but the model takes "
            f"{counted(width, 'column')}: {listed(names)}. Send [n, {width}], or a tensor named for each."
        )
    limits.check_shape(len(values) // width, 0)
    if is_numeric(values.type):
        numbers = values.to_numpy(zero_copy_only=False).astype(float, copy=False)
        if np.isfinite(numbers).all():
            return Matrix(numbers.reshape(-1, width), names)
    # Only a table can hold gaps and text.
    limits.check_shape(0, width)
    return pa.Table.from_arrays([values.take(np.arange(i, len(values), width)) for i in range(width)], names)
