"""Quotes that Arrow would misread: padded ones, those escaped with a backslash, and strays."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.base.memory import reserve
from logitfit.base.wording import counted, quoted
from logitfit.errors import InputError
from logitfit.files.header import Sample
from logitfit.files.reader import READING
from logitfit.files.sampling import Excerpt
from logitfit.values.arrays import is_text
from logitfit.values.numbers import holds

_SPARE_SPACES = re.compile(rb'("[^"]*")|(?<![^\r\n ]) +| +(?![^\r\n])')
# Only a field that is well formed with backslashes is read that way, which leaves "C:\files\" as it is.
_ESCAPED_FIELD = re.compile(rb'(?<![^\r\n,;|\t ])"[^"\\]*+(?:\\.[^"\\]*+)++"(?![^\r\n,;|\t ])', re.DOTALL)
_MOST_SUSPECTS = 1000
# A match, and the text before it, are each an object until all are joined.
_MATCH_BYTES = 250


def without_backslashes(content: pa.Buffer) -> pa.Buffer:
    """Spark and R write \\" for a quote, where RFC 4180 doubles it."""
    if not holds(content, b"\\") or not re.search(rb'\\"', _view(content)):
        return content
    return _replaced(_ESCAPED_FIELD, _doubled, content)


def without_padding(body: pa.Buffer, delimiter: str, has_quotes: bool) -> pa.Buffer:
    """Most files have none, and are not copied."""
    mark = re.escape(delimiter.encode())
    if delimiter == " ":
        if re.search(rb"  |^ | \r?$", _view(body), re.MULTILINE):
            body = _replaced(_SPARE_SPACES, rb"\1", body)
    # Arrow opens a quote only at the very start of a field.
    elif has_quotes and f'{delimiter} "'.encode() in body[:4096].to_pybytes():
        body = _replaced(re.compile(rb'("[^"]*")|(?<=%s) +(?=")' % mark), rb"\1", body)
    return body


def _replaced(
    pattern: re.Pattern[bytes], by: bytes | Callable[[re.Match[bytes]], bytes], content: pa.Buffer
) -> pa.Buffer:
    excerpt = Excerpt(content)
    reserve(3 * content.size + len(pattern.findall(excerpt.text)) * excerpt.scale * _MATCH_BYTES, READING)
    return pa.py_buffer(pattern.sub(by, content.to_pybytes()))


def _view(body: pa.Buffer) -> memoryview:
    return memoryview(body).cast("B")


def _doubled(field: re.Match[bytes]) -> bytes:
    if b'\\"' not in field[0][:-1]:
        return field[0]
    return re.sub(rb'\\(["\\])', lambda found: b'""' if found[1] == b'"' else b"\\", field[0])


def check_no_rows_swallowed(table: pa.Table, delimiter: str, sample: Sample, first_row: int) -> None:
    """Two stray quotes make one value of all between them. Its lines then read as the table's own rows."""
    width = table.num_columns
    for place, name in enumerate(table.column_names if width > 1 else ()):
        column = table.column(place)
        if not is_text(column.type) or not any(holds(chunk.buffers()[2], b"\n\r") for chunk in column.chunks):
            continue
        marks = pc.count_substring(column, delimiter).to_numpy()
        lines = pc.count_substring_regex(column, r"[\r\n]+").to_numpy()
        for row in np.flatnonzero((lines > 0) & (marks == lines * (width - 1)))[:_MOST_SUSPECTS].tolist():
            value = column[row].as_py()
            first, *middle, last = (line.split(delimiter) for line in re.split(r"[\r\n]+", value))
            # Only the cells from inside the value have a say, and a note may look like anything.
            swallowed = [
                [""] * (place + 1) + first[1:],
                *([*row[:place], "", *row[place + 1 :]] for row in middle),
                last[:-1],
            ]
            is_aligned = len(first) == width - place and all(len(row) == width for row in middle)
            is_prose = f"{delimiter} " in value
            if is_aligned and (
                len(middle) * (width - 2) > 8 or (not is_prose and any(map(sample.reads_as_data, swallowed)))
            ):
                raise InputError(
                    f"Row {first_row + row + 1:,} opens a quote in column {quoted(name)} that "
                    f"swallows the next {counted(len(middle) + 1, 'row')}: remove that quote, or close it."
                )


def check_closed(table: pa.Table, body: pa.Buffer) -> None:
    """Arrow lets a quote that is never closed swallow the rest of the file."""
    column = table.column(table.num_columns - 1)
    value = (column[-1].as_py() or "") if is_text(column.type) else ""
    swallowed = b'"' + value.encode().replace(b'"', b'""')
    if re.search(r"[\r\n].", value) and body[-len(swallowed) :].to_pybytes() == swallowed:
        raise InputError(
            f"The last field of a row, {counted(len(value.splitlines()), 'line')} from the end of the file, "
            "opens a quote that is never closed: close it, or remove it."
        )
