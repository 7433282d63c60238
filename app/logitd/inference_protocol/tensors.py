"""Tensors, in JSON or in binary, to and from Arrow arrays."""

import math
import struct
from typing import Any

import numpy as np
import pyarrow as pa

from logitd.inference_protocol.schemas import Datatype, RequestInput
from logitd.platform.problems import shorten
from logitfit.base.memory import reserve
from logitfit.errors import InputError
from logitfit.values.arrays import array_of, as_text

_TYPES: dict[Datatype, pa.DataType] = {
    "BOOL": pa.bool_(),
    "UINT8": pa.uint8(),
    "UINT16": pa.uint16(),
    "UINT32": pa.uint32(),
    "UINT64": pa.uint64(),
    "INT8": pa.int8(),
    "INT16": pa.int16(),
    "INT32": pa.int32(),
    "INT64": pa.int64(),
    "FP16": pa.float16(),
    "FP32": pa.float32(),
    "FP64": pa.float64(),
    "BYTES": pa.string(),
}
_LENGTH = struct.Struct("<I")


def datatype_of(values: pa.Array) -> Datatype:
    return next(name for name, arrow_type in _TYPES.items() if arrow_type == values.type)


def decode_inputs(inputs: list[RequestInput], binary: memoryview) -> list[pa.Array]:
    """Each tensor's values, flat and in row-major order."""
    arrays = []
    for tensor in inputs:
        name, size = (
            repr(shorten(tensor.name)),
            tensor.parameters.binary_data_size if tensor.parameters else None,
        )
        try:
            values = _from_json(tensor) if size is None else _from_binary(tensor.datatype, binary[:size])
        except ValueError, TypeError, OverflowError, struct.error, pa.ArrowNotImplementedError:
            raise InputError(f"Input {name} holds data that is not {tensor.datatype} in its shape.") from None
        if len(values) != math.prod(tensor.shape):
            raise InputError(f"Input {name} has the shape {tensor.shape} but {len(values)} values.")
        arrays.append(values)
        binary = binary[size:] if size else binary
    if len(binary):
        raise InputError(f"The body has {len(binary):,} bytes more than its inputs' binary_data_size.")
    return arrays


def to_binary(values: pa.Array) -> bytes:
    if values.type != pa.string():
        return bytes(values.to_numpy(zero_copy_only=False).tobytes())
    return b"".join(_LENGTH.pack(len(text)) + text for text in values.cast(pa.binary()).to_pylist())


def _from_json(tensor: RequestInput) -> pa.Array:
    data: list[Any] = tensor.data or []
    if data and isinstance(data[0], list):
        if any(type(row) is not list or [len(row)] != tensor.shape[1:] for row in data):
            raise ValueError
        data = [value for row in data for value in row]
    if tensor.datatype.startswith("FP"):
        # JSON's digits are kept as they were written, rather than rounded to a narrower float.
        return pa.array(data, pa.float64())
    # One tensor of text may hold a row's numbers too.
    return (as_text(array_of(data)) if tensor.datatype == "BYTES" else pa.array(data)).cast(
        _TYPES[tensor.datatype]
    )


def _from_binary(datatype: Datatype, content: memoryview) -> pa.Array:
    # Numbers are widened and may be split into columns, and each text becomes an object.
    growth = 15 if datatype == "BYTES" else 24 / max(1, _TYPES[datatype].bit_width // 8)
    reserve(growth * len(content), f"A tensor of {len(content):,} bytes")
    if datatype != "BYTES":
        numbers = np.frombuffer(content, _TYPES[datatype].to_pandas_dtype())
        return pa.array(numbers.astype(np.float32) if datatype == "FP16" else numbers)
    texts, start = [], 0
    while start < len(content):
        (length,) = _LENGTH.unpack_from(content, start)
        start += _LENGTH.size + length
        texts.append(str(content[start - length : start], "utf-8"))
    if start > len(content):
        raise ValueError
    return pa.array(texts, pa.string())
