"""Python values and Arrow arrays, brought to the few Arrow types that the rest of the library reads."""

import datetime
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.base.limits import Limits
from logitfit.base.memory import reserve
from logitfit.base.threads import map_large
from logitfit.base.wording import counted, quoted
from logitfit.data import Floats
from logitfit.errors import InputError
from logitfit.values.facts import NO_FACTS, Facts, described
from logitfit.values.keys import find_slips
from logitfit.values.levels import loose_name
from logitfit.values.numbers import holds

_TYPES: dict[frozenset[type], pa.DataType] = {
    frozenset(): pa.float64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
    frozenset([int]): pa.int64(),
    frozenset([bool]): pa.bool_(),
    frozenset([str]): pa.large_string(),
    frozenset([datetime.date]): pa.date32(),
    frozenset([datetime.timedelta]): pa.duration("us"),
}
# A true number that must travel as text is pinned as 1.234e0, which no decimal comma can make a thousand of.
_UNPINNED = r"(-?[1-9]\d{0,2}\.\d{3})"
_BLOCK = 2**22
_CELL_BYTES, _COLUMN_BYTES, _CELLS_WORTH_RESERVING = 12, 2000, 1000
_READY = {kind.id for kind in (pa.float64(), pa.float32(), pa.int64(), pa.string(), pa.large_string())}


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def is_time(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def is_nested(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(getattr(kind, "storage_type", kind)))


def is_vectors(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return bool(is_list and is_numeric(kind.value_type))


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def as_text(values: pa.Array) -> pa.Array:
    texts = values.cast(pa.large_string())
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        return pc.replace_substring_regex(texts, f"^{_UNPINNED}$", r"\1e0")
    return texts


def without_pinned_points(texts: pa.Array) -> pa.Array:
    return (
        pc.replace_substring_regex(texts, f"^{_UNPINNED}e0$", r"\1")
        if holds(texts.buffers()[2], b".")
        else texts
    )


def unusable(rows: int) -> pa.Array:
    """Stands in for objects, or lists of anything but numbers. They are an error only if they are used."""
    return pa.nulls(rows, pa.list_(pa.null()))


def all_finite(values: Floats) -> bool:
    """One pass in the usual case, since a NaN or an infinity spoils the sum."""
    flat = values.ravel(order="K")
    if flat.size > _BLOCK:
        return all(map_large(all_finite, np.array_split(flat, -(-flat.size // _BLOCK)), flat.size))
    return math.isfinite(np.einsum("i->", flat)) or bool(np.isfinite(flat).all())


def array_of(values: Any) -> pa.Array:
    """One array of a type that the library reads, from Arrow, NumPy or a list as JSON gives it."""
    if isinstance(values, pa.ChunkedArray):
        if values.num_chunks != 1 and pa.types.is_string(values.type):
            values = values.cast(pa.large_string())
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    elif isinstance(values, np.ndarray) and values.dtype != object:
        values = pa.array(values)
    elif not isinstance(values, pa.Array):
        return _from_python(values)
    return values if values.type.id in _READY else _simplified(values)


def _simplified(values: pa.Array) -> pa.Array:
    kind, types = values.type, pa.types
    if isinstance(values, pa.ExtensionArray):
        return array_of(values.storage)
    if types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(
            values.indices, array_of(values.dictionary), ordered=kind.ordered, safe=False
        )
    if types.is_null(kind) or types.is_float16(kind):
        return values.cast(pa.float64())
    if is_numeric(kind) or is_time(kind) or types.is_boolean(kind) or types.is_duration(kind):
        return values
    # Decimals, times of day, string views and bytes. What has no text, such as a list, stays as it is.
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return as_text(values)
    return values


def _from_python(values: Sequence[Any]) -> pa.Array:
    kinds = frozenset(map(type, values)) - {type(None)}
    if kinds == {list} and type(next(chain.from_iterable(filter(None, values)), None)) in (int, float):
        with suppress(OverflowError, pa.ArrowException):
            return pa.array(values, pa.list_(pa.float64()))
    if list in kinds or dict in kinds:
        return unusable(len(values))
    if kinds in _TYPES:
        # Integers too long for the type go on as text, which keeps every digit.
        with suppress(OverflowError, pa.ArrowInvalid):
            return pa.array(values, _TYPES[kinds])
    return pa.array([None if value is None else _text_of(value) for value in values], pa.large_string())


def _text_of(value: object) -> str:
    text = str(value)
    return f"{text}e0" if type(value) is float and re.fullmatch(_UNPINNED, text) else text


def _reserve_table(rows: int, columns: int, first_values: Iterable[Any]) -> None:
    if rows * columns > _CELLS_WORTH_RESERVING:
        texts = sum(len(value) for value in first_values if type(value) is str) * rows / min(rows, 4)
        size = columns * (rows * _CELL_BYTES + _COLUMN_BYTES) + 2.5 * texts  # Its buffer grows by doubling.
        reserve(size, f"A table of {counted(rows, 'row')} and {counted(columns, 'column')}")


def table_of_json(data: Any, limits: Limits) -> pa.Table:
    """From a list of rows or an object of columns."""
    if type(data) is list:
        return table_of_records(data, limits)
    if type(data) is not dict or not {list}.issuperset(map(type, data.values())):
        raise InputError(
            'data must be a list of rows, as in [{"age": 41}], or an object of columns, as in {"age": [41]}. '
            'From pandas, use orient="records".'
        )
    first = next(iter(data), "")
    rows = len(data.get(first, []))
    limits.check_shape(rows, len(data))
    for name, values in data.items():
        if len(values) != rows:
            raise InputError(
                f"Column {quoted(name)} has {counted(len(values), 'value')} but column {quoted(first)} has "
                f"{rows:,}: give every column one value for each row, with null for a gap."
            )
    _reserve_table(rows, len(data), (value for values in data.values() for value in values[:4]))
    return pa.Table.from_arrays(list(map(_from_python, data.values())), names=list(data))


def _values_under(keys: list[str], records: Sequence[dict[str, Any]]) -> list[Any]:
    values = list(map(dict.get, records, repeat(keys[0])))
    for key in keys[1:]:
        others = map(dict.get, records, repeat(key))
        values = [old if new is None else new for old, new in zip(values, others, strict=True)]
    return values


def _columns_of(records: Sequence[dict[str, Any]], keys_by_column: list[list[str]]) -> list[pa.Array]:
    if 10 * sum(map(len, records)) > len(records) * len(keys_by_column):
        return [_from_python(_values_under(keys, records)) for keys in keys_by_column]
    # Where nearly all cells are gaps, only the others are visited.
    by_column = [dict[int, Any]() for _ in keys_by_column]
    by_key = {key: found for keys, found in zip(keys_by_column, by_column, strict=True) for key in keys}
    for row, record in enumerate(records):
        for key, value in record.items():
            if value is not None:
                by_key[key][row] = value
    arrays = []
    for found in by_column:
        places = np.full(len(records), len(found), np.int32)
        places[list(found)] = np.arange(len(found))
        arrays.append(_from_python([*found.values(), None]).take(places))
    return arrays


def table_of_records(
    records: Sequence[Any], limits: Limits, first_row: int = 0, known: Sequence[str] = ()
) -> pa.Table:
    """A key that a record lacks is a gap."""
    names: dict[str, object] = dict.fromkeys(known)
    for row, record in enumerate(records, first_row + 1):
        if type(record) is not dict:
            raise InputError(f'Row {row:,} is not an object: send each row as {{"column": value, …}}.')
        names.update(record)
    limits.check_shape(first_row + len(records), len(names))
    # Rows that each bring their own keys make a table far larger than their text.
    limits.check_unpacked(8 * len(records) * len(names), sum(map(len, records)))
    if records and not names:
        return pa.table({"": pa.nulls(len(records))})
    some = (value for record in records[:4] for value in record.values())
    _reserve_table(len(records), len(names), some)
    columns, first_spelling = dict[str, list[str]](), dict[str, str]()
    for name in names:
        # Age in some rows and age in the others is one column, as it is when each row comes alone.
        twin = first_spelling.setdefault(loose_name(name), name)
        if twin == name or name in known or any(name in record and twin in record for record in records):
            columns[name] = [name]
        else:
            columns[twin].append(name)
    arrays = _columns_of(records, [*columns.values()])
    if sum(map(len, records)) == len(records) * len(columns):
        return pa.Table.from_arrays(arrays, names=list(columns))
    keys = Counter(chain.from_iterable(records))
    slips = find_slips(records, columns, [name for name in columns if keys[name] < len(records)], first_row)
    return described(
        arrays, list(columns), [Facts(slips=slips[name]) if name in slips else NO_FACTS for name in columns]
    )
