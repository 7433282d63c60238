"""Excel workbooks."""

import re
import zipfile
from dataclasses import replace

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.errors import InputError
from logitfit.features.arrays import is_text
from logitfit.features.facts import Facts
from logitfit.features.numbers import matches
from logitfit.features.wording import listed, quoted
from logitfit.tables.header import SAMPLE_ROWS, header_row, sample_decimal, without_empty_rows
from logitfit.tables.reader import TableReader, column_names, labelled

_COLUMN, _ROW = re.compile(rb"""r=["']([A-Z]{1,8})\d"""), re.compile(rb"""r=["'][A-Z]*(\d{1,12})""")
_BYTES_A_CELL = 32
_ROUNDED = r"^-?(0|[1-9]\d*)(\.\d+)?$"


class WorkbookReader(TableReader):
    def whole(self) -> pa.Table:
        self._check_extent()
        book = fastexcel.read_excel(self.content.to_pybytes())
        sheet, texts = self._choose_sheet(book)
        rows = list(zip(*(column[:SAMPLE_ROWS].fill_null("").to_pylist() for column in texts), strict=True))
        index = header_row(rows)
        names = column_names(rows[index])
        columns = (
            book.load_sheet(sheet, header_row=None, skip_rows=index + 1, schema_sample_rows=None)
            .to_arrow()
            .columns
        )
        columns = [
            self._with_words(column, text[index + 1 :]) for column, text in zip(columns, texts, strict=True)
        ]
        if any(is_text(column.type) and matches(column, _ROUNDED).any() for column in columns):
            floats = book.load_sheet(sheet, header_row=None, skip_rows=index + 1, dtypes="float").to_arrow()
            columns = list(map(_with_exact_numbers, columns, floats.columns))
        table = pa.Table.from_arrays(list(map(_whole_as_integers, columns)), names=names)
        return labelled(without_empty_rows(table), self._facts(table))

    def _facts(self, table: pa.Table) -> Facts:
        """For numbers that were stored as text."""
        texts = [column[:SAMPLE_ROWS].drop_null().to_pylist() for column in table if is_text(column.type)]
        decimal = sample_decimal(texts)
        if decimal != "," or self.options.decimal:
            return self.options.facts(decimal)
        # Beside 1,5 in text, 1.234 may be text for a thousand or a true number, so it stays in doubt.
        return replace(self.options.facts(";"), decimal_stated=True)

    def _with_words(self, column: pa.Array, texts: pa.Array) -> pa.Array:
        """In a column with no other text, fastexcel takes None and other words of its own for gaps."""
        lost = texts.filter(column.is_null()).drop_null().unique().to_pylist()
        return column if self.options.facts().gap_texts.issuperset(lost) else texts

    def _check_extent(self) -> None:
        """A sheet is unpacked as a full grid, so one far cell can cost gigabytes."""
        with zipfile.ZipFile(pa.BufferReader(self.content)) as archive:
            for member in archive.infolist():
                rows = columns = 0
                with archive.open(member) as xml:
                    while block := xml.read(2**22) + xml.readline(2**12):
                        rows = max(rows, *map(int, {b"0", *_ROW.findall(block)}))
                        columns = max(columns, 0, *map(_column_number, set(_COLUMN.findall(block))))
                self.limits.check_unpacked(rows * columns * _BYTES_A_CELL, self.content.size)

    def _choose_sheet(self, book: fastexcel.ExcelReader) -> tuple[str, list[pa.Array]]:
        """The one named, or else the first with more than one column. Also its cells, as text."""
        wanted, found = self.options.sheet, []
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(f"The workbook has no sheet {quoted(wanted)}, only {listed(book.sheet_names)}.")
        for name in book.sheet_names if wanted is None else [wanted]:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            self.limits.check_shape(0, sheet.width)
            columns = sheet.to_arrow().columns
            if any(matches(column[:SAMPLE_ROWS], r"\S").any() for column in columns) and (
                wanted or sheet.visible == "visible"
            ):
                found.append((name, columns))
                if len(columns) > 1:
                    return found[-1]
        if not found:
            raise InputError("The sheet is empty: it needs a header and rows.")
        return found[0]


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))


def _with_exact_numbers(column: pa.Array, floats: pa.Array) -> pa.Array:
    """In a column that also holds text, fastexcel rounds numbers to nine decimals."""
    if not is_text(column.type):
        return column
    shown = pc.if_else(matches(column, _ROUNDED), column, None).cast(pa.float64())
    return pc.if_else(pc.not_equal(shown, floats).fill_null(False), floats.cast(column.type), column)


def _whole_as_integers(column: pa.Array) -> pa.Array:
    is_whole = pa.types.is_floating(column.type) and pc.all(pc.equal(column, pc.trunc(column))).as_py()
    return column.cast(pa.int64()) if is_whole and pc.max(pc.abs(column)).as_py() < 2**53 else column
