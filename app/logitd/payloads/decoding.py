"""From bytes to a JSON object, within the limit on nesting."""

import codecs
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
import simdjson

from logitfit.base.memory import reserve
from logitfit.errors import InputError

# Below this size, starting simdjson costs more than it saves.
_LAZY_BYTES = 2048
_MOST_FIELDS = 64
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEP = np.zeros(256, dtype=np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1
_BLOCK = 2**22
_BYTES_A_LAZY_VALUE, _BYTES_A_VALUE, _BYTES_A_CONTAINER = 48, 90, 200
_NOT_WORTH_COUNTING = _COUNTED_AT_ONCE = 2**17


def decode(body: bytes, most_depth: int) -> dict[str, Any]:
    """In a large body, `X` is left as simdjson's, so that its numbers never become Python objects."""
    body = body.removeprefix(codecs.BOM_UTF8)
    is_lazy = len(body) >= _LAZY_BYTES and b'"X"' in body
    if is_lazy:
        _reserve(body, _BYTES_A_LAZY_VALUE, 0)
    else:
        reserve_for_parsing(body)
    if len(body) >= _LAZY_BYTES or body.count(b"[") + body.count(b"{") > most_depth:
        depth = _depth(body)
        if depth > most_depth:
            raise InputError(f"The JSON is nested {depth:,} levels deep, and the limit is {most_depth}.")
        if is_lazy:
            # orjson reads what simdjson will not, such as very long integers, or says where the fault is.
            with suppress(ValueError, RuntimeError, KeyError):
                return _decode_lazily(body, depth)
            reserve_for_parsing(body)
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InputError(_fault(error)) from None
    if type(document) is not dict:
        raise InputError('The body must be a JSON object, such as {"model": "churn", "data": [{"age": 41}]}.')
    return document


def reserve_for_parsing(body: bytes) -> None:
    """For the Python objects that it becomes."""
    _reserve(body, _BYTES_A_VALUE, _BYTES_A_CONTAINER)


def _reserve(body: bytes, each_value: int, each_container: int) -> None:
    if len(body) > _NOT_WORTH_COUNTING:
        size, codes = 2 * len(body), np.frombuffer(body, np.uint8)
        # Many times as fast as `bytes.count`. Setting that bit makes a square bracket a curly one.
        for block in np.split(codes, range(_COUNTED_AT_ONCE, len(codes), _COUNTED_AT_ONCE)):
            size += each_value * int(np.count_nonzero(block == ord(",")))
            if each_container:
                size += each_container * int(np.count_nonzero(block | 32 == ord("{")))
        reserve(size, f"Parsing {len(body):,} bytes of JSON")


def _depth(body: bytes) -> int:
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(body.translate(None, _NOT_STRUCTURE).replace(b'""', b""), dtype=np.uint8)
    deepest, level, in_text = 0, 0, False
    for start in range(0, len(marks), _BLOCK):
        block = marks[start : start + _BLOCK]
        quoted = np.logical_xor.accumulate(block == ord('"')) ^ in_text
        levels = level + np.cumsum(_STEP[block] * ~quoted)
        deepest, level, in_text = max(deepest, int(levels.max())), int(levels[-1]), bool(quoted[-1])
    return deepest


def _decode_lazily(body: bytes, depth: int) -> dict[str, Any]:
    root = simdjson.Parser().parse(body)
    if not isinstance(root, simdjson.Object) or not len(root) == len(set(root)) <= _MOST_FIELDS:
        raise ValueError
    if "data" in root:
        reserve_for_parsing(body)
    document = {name: root[name] if name == "X" else plain(root[name]) for name in root}
    matrix: Any = document.get("X")
    # simdjson flattens lists without a word. Only a body over three deep can have one inside a row of X.
    if depth > 3 and isinstance(matrix, simdjson.Array | simdjson.Object):
        text: Any = matrix.mini
        if text.count(b"[") > len(matrix) + isinstance(matrix, simdjson.Array):
            raise ValueError
    return document


def plain(value: Any) -> Any:
    if isinstance(value, simdjson.Array):
        return value.as_list()
    return value.as_dict() if isinstance(value, simdjson.Object) else value


def _fault(error: orjson.JSONDecodeError) -> str:
    place = f"line {error.lineno:,}, column {error.colno:,}"
    rest = error.doc[error.pos : error.pos + 9].lstrip("-").lower()
    if rest.startswith(("nan", "inf")) or "infinity" in error.msg:
        return f"The JSON has NaN or infinity at {place}: send finite numbers, and null for a gap in data."
    if not error.doc.lstrip().startswith(("{", "[")):
        return (
            "The body is not valid JSON. To send a file, upload it to /datasets, "
            "or give /predict its Content-Type."
        )
    return f"The body is not valid JSON: {error.msg} at {place}."
