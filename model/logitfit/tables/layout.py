"""The layout of a delimited file, told from its first rows."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from logitfit.errors import InputError
from logitfit.tables.header import SAMPLE_ROWS, header_row

BLOCK_BYTES = 2**22

_DELIMITERS = "\t;,|"
_SAMPLE_BYTES = 2**17
csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str]
    rows: list[list[str]]
    """The first rows below the header, less the empty ones."""
    start: int
    """The offset of the byte after the header."""
    lines_above: int
    """Down to the header, and with it."""

    @property
    def fit(self) -> float:
        """The share of the rows that are as wide as the header."""
        width = len(self.header)
        return (1 + sum(len(row) == width for row in self.rows)) / (1 + len(self.rows)) if width > 1 else 0


def find_layout(content: pa.Buffer) -> Layout:
    lines = _first_lines(content)
    layouts = [_layout(lines, mark) for mark in _DELIMITERS if any(mark in line for line in lines[:50])]
    best = max(layouts, key=lambda layout: (layout.fit, -layout.start), default=None)
    # A file of one column is read with a delimiter that no text holds.
    return best if best and best.fit else _layout(lines, "\x1f")


def _first_lines(content: pa.Buffer) -> list[str]:
    head = content[:_SAMPLE_BYTES].to_pybytes()
    if head.count(b"\n") < 20:
        head = content[:BLOCK_BYTES].to_pybytes()
    lines = list(io.StringIO(head.decode(errors="ignore"), newline=""))
    if len(head) < content.size and len(lines) < 2:
        raise InputError(f"The file's first line is longer than {BLOCK_BYTES:,} bytes: is it a table?")
    return lines[: SAMPLE_ROWS * 2] if len(head) == content.size else lines[:-1][: SAMPLE_ROWS * 2]


def _layout(lines: list[str], delimiter: str) -> Layout:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    for row in islice(reader, SAMPLE_ROWS):
        rows.append([] if is_filler(delimiter.join(row), delimiter) else row)
        ends.append(reader.line_num)
    if not any(rows):
        raise InputError("The file is empty: it needs a header and rows.")
    index = header_row(rows)
    body = [row for row in rows[index + 1 :] if row]
    start = sum(len(line.encode()) for line in lines[: ends[index]])
    is_quoted = all(line.startswith('"') for line in lines[ends[index] :][:2])
    return Layout(delimiter, _completed(rows[index], body, is_quoted), body, start, ends[index])


def is_filler(line: str, delimiter: str) -> bool:
    """A line of bare delimiters, a code fence, or the end-of-file mark of old programs."""
    return re.fullmatch(rf"[\s{delimiter}\x1a]*|```\w*", line) is not None


def _completed(header: list[str], body: list[list[str]], is_quoted: bool) -> list[str]:
    """Fits the header to rows that all differ from it in the same harmless way."""
    widths = set(map(len, body))
    if len(widths) != 1:
        return header
    width = widths.pop()
    if width > len(header):
        if not any(cell.strip() for row in body for cell in row[len(header) :]):
            return header + [""] * (width - len(header))
        # R's write.table gives its row names no heading. By default it quotes them.
        firsts = [row[0] for row in body]
        counts = firsts == [str(number + 1) for number in range(len(body))]
        are_names = is_quoted and len(set(firsts)) == len(body) > 1 and all(map(str.isdigit, firsts))
        if width == len(header) + 1 and (counts or are_names):
            return ["", *header]
    return header if any(header[width:]) else header[:width]
