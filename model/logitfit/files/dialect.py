"""The dialect of a delimited file, told from its first rows."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice
from statistics import median_high
from typing import Literal

import numpy as np
import pyarrow as pa

from logitfit.base.memory import reserve
from logitfit.errors import InputError
from logitfit.files.header import SAMPLE_ROWS, header_row, numbered_names
from logitfit.files.reader import READING
from logitfit.values.dates import DAY_FIRST, parse_dates
from logitfit.values.numbers import Numerals
from logitfit.values.syntax import ANY_MARKS

BLOCK_BYTES = 2**22

_DELIMITERS = "\t;,|"
_SAMPLE_BYTES = 2**17
# As lines, and then as a Python string for each cell.
_SAMPLE_COPIES = 12
_LINE_END = re.compile(rb"\r\n?|\n")
_PLAIN_NUMBER = re.compile(rf"{ANY_MARKS}|NA|NaN|nan|\?")
csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))


@dataclass(frozen=True)
class Dialect:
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


def find_dialect(content: pa.Buffer, header: int | Literal["none"] | None = None) -> Dialect:
    lines = _first_lines(content, header if isinstance(header, int) else 0)
    first = lines[header - 1 if isinstance(header, int) else 0 :][:50]
    layouts = [_dialect(lines, mark, header) for mark in _DELIMITERS if any(mark in line for line in first)]
    best = max(layouts, key=lambda dialect: (dialect.fit, -dialect.start), default=None)
    if any(" " in line for line in first) and (not best or not best.fit or best.lines_above > 1):
        spaced = _dialect(lines, " ", header)
        # Any other delimiter wins, unless it finds no header until further down.
        if _is_spaced_table(spaced) and not (best and best.fit and best.start <= spaced.start):
            return spaced
    # A file of one column is read with a delimiter that no text holds.
    return best if best and best.fit else _dialect(lines, "\x1f", header)


def _is_spaced_table(dialect: Dialect) -> bool:
    """Any text has spaces in it, so they part fields only where they give a column of numbers."""
    rows = [row for row in dialect.rows if len(row) == len(dialect.header)]
    # A lone name over text such as `Main 5` may have been passed over as a title.
    has_numbers = any(
        all(map(_PLAIN_NUMBER.fullmatch, column))
        and (dialect.lines_above <= 1 or not _PLAIN_NUMBER.fullmatch(name))
        for name, column in zip(dialect.header, zip(*rows, strict=True), strict=False)
    )
    if dialect.fit <= 0.5 or not has_numbers or sum(map(bool, dialect.header)) < 2:
        return False
    # Nor do they where each line is one value, as are `1 200`, `1 Jan 2024` and `36 months`.
    lines = pa.array(map(" ".join, rows), pa.string())
    units = {row[1] for row in rows} if len(dialect.header) == 2 else set()
    has_unit = len(units) == 1 < len(rows) and not _PLAIN_NUMBER.fullmatch(units.pop())
    return (
        not has_unit and not (Numerals(lines).readable | ~np.isnan(parse_dates(lines, DAY_FIRST).days)).all()
    )


def _first_lines(content: pa.Buffer, skipped: int) -> list[str]:
    head = content[:_SAMPLE_BYTES].to_pybytes()
    if head.count(b"\n") < 20 + skipped:
        head = content[:BLOCK_BYTES].to_pybytes()
        reserve(len(head) * _SAMPLE_COPIES, READING)
    lines = list(islice(io.StringIO(head.decode(errors="ignore"), newline=""), skipped + SAMPLE_ROWS * 2 + 1))
    if len(head) < content.size:
        if len(lines) < 2:
            raise InputError(f"The file's first line is longer than {BLOCK_BYTES:,} bytes: is it a table?")
        lines.pop()
    if len(lines) < skipped:
        raise InputError(f"header is {skipped}, but the file has no such line near its start.")
    return lines


def _dialect(lines: list[str], delimiter: str, header: int | Literal["none"] | None) -> Dialect:
    skipped = header - 1 if isinstance(header, int) else 0
    parsed = [line.strip(" \r\n") + "\n" for line in lines[skipped:]] if delimiter == " " else lines[skipped:]
    reader = csv.reader(parsed, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    for row in islice(reader, SAMPLE_ROWS):
        rows.append([] if is_filler(delimiter.join(row), delimiter) else row)
        ends.append(skipped + reader.line_num)
    if not any(rows):
        raise InputError("The file is empty: it needs a header and rows.")
    if header == "none":
        # Comments and titles are the only lines that cannot be a row.
        is_wide = median_high(len(row) for row in rows if row) > 1
        data = [
            place
            for place, row in enumerate(rows)
            if row and row[0][:2] not in ("#", "# ") and len(row) > is_wide
        ]
        top = data[0] if data else next(place for place, row in enumerate(rows) if row)
        above, body = ends[top - 1] if top else 0, list(filter(None, rows[top:]))
        names = numbered_names(len(body[0]))
    else:
        if header is not None and not rows[0]:
            raise InputError(f"header is {header}, but that line is empty.")
        index = header_row(rows) if header is None else 0
        above, body = ends[index], list(filter(None, rows[index + 1 :]))
        is_quoted = all(line.startswith('"') for line in lines[above:][:2])
        names = _completed(rows[index], body, is_quoted)
    return Dialect(delimiter, names, body, sum(len(line.encode()) for line in lines[:above]), above)


def is_filler(line: str, delimiter: str) -> bool:
    """A line of bare delimiters, a code fence, or the end-of-file mark of old programs."""
    return re.fullmatch(rf"[\s{delimiter}\x1a]*|```\w*", line) is not None


def without_filler_at_end(body: pa.Buffer, delimiter: str) -> pa.Buffer:
    """There a line of delimiters may have any width. Further up it holds a row's place, and must fit."""
    tail = body[max(0, body.size - _SAMPLE_BYTES) :].to_pybytes()
    end = _LINE_END.search(tail, len(tail.rstrip(b" \t\r\n\x1a" + delimiter.encode())))
    return body[: body.size - len(tail) + end.end()] if end else body


def _completed(header: list[str], body: list[list[str]], is_quoted: bool) -> list[str]:
    """Fits the header to rows that all differ from it in the same harmless way."""
    widths = set(map(len, body))
    if len(widths) != 1:
        return header
    width = widths.pop()
    # NumPy writes its header as a comment.
    if header[0] == "#" and width == len(header) - 1:
        return header[1:]
    if width > len(header):
        if not any(cell.strip() for row in body for cell in row[len(header) :]):
            return header + [""] * (width - len(header))
        # R's write.table gives its row names no heading. By default it quotes them.
        firsts = [row[0] for row in body]
        counts = len(header) > 1 and firsts == [str(number + 1) for number in range(len(body))]
        are_names = is_quoted and len(set(firsts)) == len(body)
        if width == len(header) + 1 and (counts or are_names):
            return ["", *header]
    return header if any(header[width:]) else header[:width]
