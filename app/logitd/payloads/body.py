"""Splits a JSON request into its rows and its small fields."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from logitd.payloads.decoding import decode
from logitd.payloads.matrices import read_matrix
from logitfit.base.limits import Limits
from logitfit.base.memory import reserve
from logitfit.data import Examples, Matrix, Rows
from logitfit.errors import InputError
from logitfit.files.options import NO_OPTIONS, ReadOptions
from logitfit.values.arrays import array_of, table_of_json


class Payload:
    """Rows are converted when first asked for, so a caller that needs only the raw lists pays nothing."""

    def __init__(self, document: dict[str, Any], limits: Limits, reading: ReadOptions = NO_OPTIONS) -> None:
        self.X, self.data = document.pop("X", None), document.pop("data", None)
        self._names = document.pop("feature_names", None)
        self._y, self._weights = document.pop("y", None), document.pop("sample_weight", None)
        self.fields, self._limits, self._reading = document, limits, reading

    @property
    def has_inline(self) -> bool:
        """Whether the request itself holds any of the examples."""
        return any(part is not None for part in (self.X, self.data, self._names, self._y, self._weights))

    @cached_property
    def feature_names(self) -> list[str] | None:
        names: list[str] | None = self._names
        if names is not None and (type(names) is not list or not {str}.issuperset(map(type, names))):
            raise InputError("feature_names must be a list of names, one for each column of X.")
        return names

    @cached_property
    def rows(self) -> Rows | None:
        if self.X is not None:
            return Matrix(read_matrix(self.X, self._limits), self.feature_names)
        if self.data is None:
            return None
        table = table_of_json(self.data, self._limits)
        return table if self._reading == NO_OPTIONS else self._reading.apply(table)

    @cached_property
    def y(self) -> pa.Array | None:
        return _vector(self._y, "y", "label")

    @cached_property
    def sample_weight(self) -> pa.Array | None:
        return _vector(self._weights, "sample_weight", "number")

    def examples(self, stored_rows: Rows | None = None) -> Examples:
        if sum(part is not None for part in (self.X, self.data, stored_rows)) != 1:
            raise InputError("Send the rows as exactly one of X, data and dataset.")
        if self.data is None and self._reading != NO_OPTIONS:
            raise InputError(
                "The options for reading values go with data, or with a file's upload: drop them here."
            )
        rows = self.rows if stored_rows is None else stored_rows
        return Examples(with_names(rows, self.feature_names), self.y, self.sample_weight)


def body_bytes(content: bytes | Path) -> bytes:
    if isinstance(content, bytes):
        return content
    reserve(size := content.stat().st_size, f"A body of {size:,} bytes")
    return content.read_bytes()


def parse_body(body: bytes, limits: Limits, reading: ReadOptions = NO_OPTIONS) -> Payload:
    return Payload(decode(body, limits.json_depth), limits, reading)


def with_names(rows: Rows, names: list[str] | None) -> Rows:
    if names is None:
        return rows
    if not isinstance(rows, Matrix):
        raise InputError("feature_names goes with a matrix, and a table names its own columns: use features.")
    return Matrix(rows.values, names)


def _vector(values: Any, name: str, noun: str) -> pa.Array | None:
    if values is None:
        return None
    if type(values) is list and not pa.types.is_nested((vector := array_of(values)).type):
        return vector
    raise InputError(f"{name} must be a flat list, with one {noun} for each row.")
