"""The layout of a delimited file, told from its first rows."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import pyarrow as pa

from logitfit.errors import InputError
from logitfit.tables.header import SAMPLE_ROWS, header_row, numbered_names

BLOCK_BYTES = 2**22

_DELIMITERS = "\t;,|"
_SAMPLE_BYTES = 2**17
_PLAIN_NUMBER = re.compile(r"[+-]?[\d.,]++([eE][+-]?\d+)?|NA|NaN|nan|\?")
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


def find_layout(content: pa.Buffer, header: int | Literal["none"] | None = None) -> Layout:
    lines = _first_lines(content, header if isinstance(header, int) else 0)
    first = lines[header - 1 if isinstance(header, int) else 0 :][:50]
    layouts = [_layout(lines, mark, header) for mark in _DELIMITERS if any(mark in line for line in first)]
    if all(layout.fit < 1 or layout.lines_above > 1 for layout in layouts) and any(
        " " in line for line in first
    ):
        layouts += filter(_is_spaced_table, [_layout(lines, " ", header)])
    best = max(layouts, key=lambda layout: (layout.fit, -layout.start), default=None)
    # A file of one column is read with a delimiter that no text holds.
    return best if best and best.fit else _layout(lines, "\x1f", header)


def _is_spaced_table(layout: Layout) -> bool:
    """Any text has spaces in it, so they part fields only where they give a column of numbers."""
    rows = [row for row in layout.rows if len(row) == len(layout.header)]
    # A lone name over text such as `Main 5` may have been passed over as a title.
    has_numbers = any(
        all(map(_PLAIN_NUMBER.fullmatch, column))
        and (layout.lines_above <= 1 or not _PLAIN_NUMBER.fullmatch(name))
        for name, column in zip(layout.header, zip(*rows, strict=True), strict=False)
    )
    return layout.fit > 0.5 and has_numbers and sum(map(bool, layout.header)) > 1


def _first_lines(content: pa.Buffer, skipped: int) -> list[str]:
    head = content[:_SAMPLE_BYTES].to_pybytes()
    if head.count(b"\n") < 20 + skipped:
        head = content[:BLOCK_BYTES].to_pybytes()
    lines = list(islice(io.StringIO(head.decode(errors="ignore"), newline=""), skipped + SAMPLE_ROWS * 2 + 1))
    if len(head) < content.size:
        if len(lines) < 2:
            raise InputError(f"The file's first line is longer than {BLOCK_BYTES:,} bytes: is it a table?")
        lines.pop()
    if len(lines) < skipped:
        raise InputError(f"header is {skipped}, but the file has no such line near its start.")
    return lines


def _layout(lines: list[str], delimiter: str, header: int | Literal["none"] | None) -> Layout:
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
        body = list(filter(None, rows))
        return Layout(delimiter, numbered_names(len(body[0])), body, 0, 0)
    if header is not None and not rows[0]:
        raise InputError(f"header is {header}, but that line is empty.")
    index = header_row(rows) if header is None else 0
    body = [row for row in rows[index + 1 :] if row]
    start = sum(len(line.encode()) for line in lines[: ends[index]])
    is_quoted = all(line.startswith('"') for line in lines[ends[index] :][:2])
    # Without quotes, a field too many may come of a comma in a name, or be a last column with no heading.
    may_be_named = is_quoted or (
        delimiter != "," and not any(_PLAIN_NUMBER.fullmatch(row[0]) for row in body)
    )
    return Layout(delimiter, _completed(rows[index], body, may_be_named), body, start, ends[index])


def is_filler(line: str, delimiter: str) -> bool:
    """A line of bare delimiters, a code fence, or the end-of-file mark of old programs."""
    return re.fullmatch(rf"[\s{delimiter}\x1a]*|```\w*", line) is not None


def _completed(header: list[str], body: list[list[str]], may_be_named: bool) -> list[str]:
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
        are_names = may_be_named and len(set(firsts)) == len(body) > 1
        if width == len(header) + 1 and (counts or are_names):
            return ["", *header]
    return header if any(header[width:]) else header[:width]
