"""CSV and TSV."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from logitfit.errors import InputError
from logitfit.features.arrays import is_text
from logitfit.features.numbers import Decimal, settled_mark
from logitfit.features.wording import counted
from logitfit.tables.header import sample_decimal, without_empty_rows
from logitfit.tables.layout import BLOCK_BYTES, find_layout, is_filler
from logitfit.tables.limits import Limits
from logitfit.tables.options import ReadOptions
from logitfit.tables.reader import TableReader, column_names, labelled

_QUOTE = ord('"')


class DelimitedReader(TableReader):
    def __init__(self, content: pa.Buffer, options: ReadOptions, limits: Limits) -> None:
        super().__init__(content, options, limits)
        self._layout = layout = find_layout(content)
        limits.check_shape(0, len(layout.header))
        self._names = column_names(layout.header)
        usual: Decimal = ";" if layout.delimiter == ";" else None
        self._facts = options.facts(settled_mark(usual, sample_decimal(layout.rows)))
        self._body = content[layout.start :]
        self._has_quotes = _holds(self._body, _QUOTE)
        # Arrow opens a quote only at the very start of a field.
        if (
            self._has_quotes
            and (padded := f'{layout.delimiter} "'.encode()) in self._body[:4096].to_pybytes()
        ):
            unpad = rb'("[^"]*")|(?<=%s) +(?=")' % re.escape(padded[:1])
            self._body = pa.py_buffer(re.sub(unpad, rb"\1", self._body.to_pybytes()))
        self._text_types = dict.fromkeys(self._names, pa.string())
        self._ragged: Any = None

    def whole(self) -> pa.Table:
        if not self._body.size:
            return self._empty()
        if measures := self._measures():
            # Arrow parses these while it reads, unless a row further down holds something else.
            with suppress(pa.ArrowInvalid):
                return self._finished(csv.read_csv(self._body, **self._settings(measures)), last=True)
        with self._explained():
            return self._finished(csv.read_csv(self._body, **self._settings()), last=True)

    def batches(self) -> Iterator[pa.Table]:
        held = None
        with self._explained():
            for batch in csv.open_csv(self._body, **self._settings()) if self._body.size else []:
                if held is not None:
                    yield self._finished(held)
                held = pa.Table.from_batches([batch])
        yield self._empty() if held is None else self._finished(held, last=True)

    def _measures(self) -> list[str]:
        """Columns with fractions and no codes in the first rows. The first stays text, to show empty rows."""
        mark = "," if self._facts.decimal in (",", ";") else "."
        number = re.compile(rf"-?(0|[1-9]\d*)([{mark}]\d+)?([eE][+-]?\d+)?|NA|")
        rows = [row for row in self._layout.rows if len(row) == len(self._names)]
        columns = list(zip(self._names, zip(*rows, strict=True), strict=False))[1:]
        return [
            name
            for name, cells in columns
            if any(mark in cell for cell in cells) and all(map(number.fullmatch, cells))
            if not self.options.types or self.options.types.get(name) in (None, "number")
        ]

    def _settings(self, measures: list[str] | None = None, counting: bool = False) -> dict[str, Any]:
        delimiter = self._layout.delimiter

        def on_ragged(row: Any) -> str:
            if is_filler(row.text, delimiter):
                return "skip"
            self._ragged = row
            return "error"

        return {
            "read_options": csv.ReadOptions(
                column_names=self._names, block_size=BLOCK_BYTES, use_threads=not counting
            ),
            "parse_options": csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=self._has_quotes,
                ignore_empty_lines=not counting,
                invalid_row_handler=on_ragged,
            ),
            "convert_options": csv.ConvertOptions(
                column_types=self._text_types | dict.fromkeys(measures or [], pa.float64()),
                null_values=list(self._facts.gap_texts),
                decimal_point="," if self._facts.decimal in (",", ";") else ".",
                check_utf8=False,
            ),
        }

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except pa.ArrowInvalid:
            if self._ragged is None:
                raise InputError(
                    f"A row is longer than {BLOCK_BYTES:,} bytes: look for a quote that is never closed."
                ) from None
            # Only a single thread knows which row it is on.
            with suppress(pa.ArrowInvalid):
                for _ in csv.open_csv(self._body, **self._settings(counting=True)):
                    pass
            raise InputError(
                f"The file is ragged: the row on line {self._layout.lines_above + self._ragged.number:,} has "
                f"{counted(self._ragged.actual_columns, 'field')} but the header has {len(self._names):,}. "
                f"Give it {len(self._names):,}, and put quotes around any value that holds the delimiter."
            ) from None

    def _finished(self, table: pa.Table, last: bool = False) -> pa.Table:
        if last and self._has_quotes and table.num_rows:
            self._check_closed(table)
        if table.num_columns > 1:
            table = without_empty_rows(table)
        else:
            # Here "" is how a program writes a gap.
            table = table.filter(pc.invert(pc.utf8_is_space(table.column(0))))
        return labelled(table, self._facts)

    def _check_closed(self, table: pa.Table) -> None:
        """Arrow lets a quote that is never closed swallow the rest of the file."""
        column = table.column(table.num_columns - 1)
        value = column[-1].as_py() if is_text(column.type) else ""
        swallowed = b'"' + value.encode().replace(b'"', b'""')
        if re.search(r"[\r\n].", value) and self._body[-len(swallowed) :].to_pybytes() == swallowed:
            raise InputError(
                f"The last field of a row, {counted(len(value.splitlines()), 'line')} from the end of the "
                "file, "
                "opens a quote that is never closed: close it, or remove it."
            )

    def _empty(self) -> pa.Table:
        return labelled(pa.schema(self._text_types).empty_table(), self._facts)


def _holds(content: pa.Buffer, byte: int) -> bool:
    view, step = np.frombuffer(content, np.uint8), 2**18
    return any(byte in view[start : start + step].tobytes() for start in range(0, len(view), step))
