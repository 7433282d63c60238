"""CSV, TSV and their like."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from logitfit.base.limits import Limits
from logitfit.base.memory import reserve
from logitfit.base.wording import counted
from logitfit.errors import InputError
from logitfit.files.dialect import BLOCK_BYTES, find_dialect, is_filler, without_filler_at_end
from logitfit.files.header import Sample, check_header, shown_marks
from logitfit.files.options import ReadOptions
from logitfit.files.quoting import (
    check_closed,
    check_no_rows_swallowed,
    without_backslashes,
    without_padding,
)
from logitfit.files.reader import READING, TableReader, column_names, labelled
from logitfit.files.rows import check_no_header, empty_rows, ending_with_data, without_empty_end
from logitfit.files.sampling import Excerpt
from logitfit.values.conversion import file_marks
from logitfit.values.facts import NO_FACTS, Facts
from logitfit.values.numbers import holds
from logitfit.values.syntax import unsigned_number

_BYTES_WORTH_PARSING_ON_SIGHT = 2**20
# How many parsed blocks' worth each of Arrow's threads holds, and how many a stream does.
_BLOCKS_A_THREAD, _BLOCKS_A_STREAM = 6, 16
_CHUNK_BYTES = 1000


class DelimitedReader(TableReader):
    def __init__(self, content: pa.Buffer, options: ReadOptions, limits: Limits) -> None:
        super().__init__(content, options, limits)
        content = without_backslashes(content)
        self._dialect = dialect = find_dialect(content, options.header)
        limits.check_shape(0, len(dialect.header))
        check_header(dialect.header, dialect.rows, dialect.lines_above, options)
        self._names = column_names(dialect.header)
        self._facts = Facts(delimiter=dialect.delimiter)
        self._has_quotes = holds(content[dialect.start :], b'"')
        self._body = without_padding(
            without_filler_at_end(content[dialect.start :], dialect.delimiter),
            dialect.delimiter,
            self._has_quotes,
        )
        self._text_types = dict.fromkeys(self._names, pa.string())
        self._ragged: Any = None

    def whole(self) -> pa.Table:
        if not self._body.size:
            return self._labelled(self._empty(), self._facts)
        facts, table = replace(self._facts, shown=shown_marks(self._dialect.rows)), None
        told = self.options.facts(self._names, [facts] * len(self._names))
        if measures := self._measures(told):
            self._reserve_whole(measures)
            # Arrow parses these while it reads, unless a row further down holds something else.
            with suppress(pa.ArrowInvalid):
                table = csv.read_csv(
                    self._body, **self._settings(measures, replace(told[0], own_missing_values=()))
                )
        if table is None:
            self._reserve_whole()
            with self._explained():
                table, measures = csv.read_csv(self._body, **self._settings()), {}
        table = self._checked(table, 0, last=True)
        if table.num_columns > 1:
            table = without_empty_end(table)
            facts = replace(facts, empty_rows=int(empty_rows(table).sum()))
        known = [
            replace(facts, text_lost=True, gap_words=measures[name]) if name in measures else facts
            for name in self._names
        ]
        return labelled(table, self.options, known)

    def batches(self) -> Iterator[pa.Table]:
        tables, is_empty = self._checked_batches(), True
        for table in ending_with_data(tables) if len(self._names) > 1 else tables:
            is_empty = False
            yield self._labelled(table, self._facts)
        if is_empty:
            yield self._labelled(self._empty(), self._facts)

    def _checked_batches(self) -> Iterator[pa.Table]:
        held, done = None, 0
        reserve(self._blocks_bytes(_BLOCKS_A_STREAM), READING)
        with self._explained():
            for batch in csv.open_csv(self._body, **self._settings()) if self._body.size else []:
                if held is not None:
                    yield self._checked(held, done)
                    done += held.num_rows
                    reserve(self._blocks_bytes(2), READING)
                held = pa.Table.from_batches([batch])
        if held is not None:
            yield self._checked(held, done, last=True)

    @cached_property
    def _cells(self) -> float:
        return Excerpt(self._body).count(b"\n" + self._dialect.delimiter.encode())

    def _blocks_bytes(self, blocks: int) -> float:
        """A parsed block is its text and an offset for each cell. A short file is held about three times."""
        share = min(3, blocks * BLOCK_BYTES / max(1, self._body.size))
        return float(share * (self._body.size + 4 * self._cells))

    def _reserve_whole(self, measures: Collection[str] = ()) -> None:
        size, width = self._body.size, len(self._names)
        sample = zip(self._names, zip(*self._dialect.rows[:4], strict=False), strict=False)
        lengths = {name: len(cells) + sum(map(len, cells)) for name, cells in sample}
        texts = [length for name, length in lengths.items() if name not in measures]
        # The search for empty rows copies a column of text.
        text = size * ((sum(texts) + max(texts)) / sum(lengths.values()) if texts else 2)
        # A number takes 8 bytes, and a text has an offset of 4 in place of its delimiter.
        cells = self._cells * (3 + 5 * len(measures) / width)
        chunks = width * (1 + size // BLOCK_BYTES) * _CHUNK_BYTES
        reserve(text + cells + chunks + self._blocks_bytes(_BLOCKS_A_THREAD * pa.cpu_count()), READING)

    def _measures(self, told: list[Facts]) -> dict[str, tuple[str, ...]]:
        """A large file's columns of varied fractions, each with the words for a gap in its first rows.

        The first column stays text, to show empty rows, and so does any whose numbers may be codes.
        """
        if self._body.size < _BYTES_WORTH_PARSING_ON_SIGHT:
            return {}
        mark, measures = file_marks(told[0]).decimal or ".", {}
        number = re.compile(rf"-?(?!0\d){unsigned_number(f'[{mark}]')}")
        rows = [row for row in self._dialect.rows if len(row) == len(self._names)]
        for name, facts, cells in list(zip(self._names, told, zip(*rows, strict=True), strict=False))[1:]:
            values = [cell for cell in cells if cell not in facts.gap_texts]
            is_varied = len(set(values)) >= max(20, 0.8 * len(values)) and any(
                mark in cell for cell in values
            )
            if is_varied and facts.stated in (None, "number") and all(map(number.fullmatch, values)):
                measures[name] = tuple(sorted(facts.gap_texts.intersection(cells) - {""}))
        return measures

    def _settings(
        self, measures: Collection[str] = (), facts: Facts = NO_FACTS, counting: bool = False
    ) -> dict[str, Any]:
        delimiter = self._dialect.delimiter

        def on_ragged(row: Any) -> str:
            if is_filler(row.text, ""):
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
                column_types=self._text_types | dict.fromkeys(measures, pa.float64()),
                null_values=list(facts.gap_texts),
                decimal_point=file_marks(facts).decimal,
            ),
        }

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise InputError(
                    "The file starts as UTF-8 and goes on in another encoding: save it as one."
                ) from None
            if self._ragged is None:
                raise InputError(
                    f"A row is longer than {BLOCK_BYTES:,} bytes: look for a quote that is never closed."
                ) from None
            # Only a single thread knows which row it is on.
            with suppress(pa.ArrowInvalid):
                for _ in csv.open_csv(self._body, **self._settings(counting=True)):
                    pass
            raise InputError(self._why_ragged()) from None

    def _why_ragged(self) -> str:
        row, width = self._ragged, len(self._names)
        if "\n" in row.text.strip():
            remedy = "It opens a quote that runs on over later lines: remove that quote, or close it."
        elif self._dialect.delimiter == " ":
            remedy = (
                "In a file separated by spaces, write NA for a gap, and quote any value that holds a space."
            )
        else:
            remedy = f"Give it {width:,}, and put quotes around any value that holds the delimiter."
            if all(len(each) == width + 1 for each in self._dialect.rows):
                remedy += " If each row starts with its name, as in R, give that column a heading."
        return (
            f"The file is ragged: the row on line {self._dialect.lines_above + (row.number or 1):,} has "
            f"{counted(row.actual_columns, 'field')} but the header has {width:,}. {remedy}"
        )

    @cached_property
    def _sample(self) -> Sample:
        return Sample([row for row in self._dialect.rows if len(row) == len(self._names)], self.options)

    def _checked(self, table: pa.Table, first_row: int, last: bool = False) -> pa.Table:
        if self._has_quotes and table.num_rows:
            if last:
                check_closed(table, self._body)
            check_no_rows_swallowed(table, self._dialect.delimiter, self._sample, first_row)
        if self.options.header != 1:
            check_no_header(table, self._dialect.header, first_row)
        # In a file of one column, "" is how a program writes a gap, and spaces are a blank line.
        return table if table.num_columns > 1 else table.filter(pc.invert(pc.utf8_is_space(table.column(0))))

    def _labelled(self, table: pa.Table, facts: Facts) -> pa.Table:
        return labelled(table, self.options, [facts] * table.num_columns)

    def _empty(self) -> pa.Table:
        return pa.schema(self._text_types).empty_table()
