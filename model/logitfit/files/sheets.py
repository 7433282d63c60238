"""The sheets of an xlsx or xls workbook, as plain cells."""

import datetime
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import python_calamine as calamine
import xlrd

from logitfit.base.limits import Limits
from logitfit.base.memory import reserve
from logitfit.errors import InputError
from logitfit.files.reader import READING

_COLUMN, _ROW = re.compile(rb"""r=["']([A-Z]{1,8})\d"""), re.compile(rb"""r=["'][A-Z]*(\d{1,12})""")
_BYTES_A_CELL = 32
# A cell has a place in the parser's grid, in a row and in a column. A value takes a few times its size.
_GRID_CELL_BYTES, _COPIES_OF_XML, _COPIES_OF_XLS = 56, 1.3, 8


@dataclass(frozen=True)
class Grid:
    cells: list[list[Any]]
    """From A1, with "" for an empty cell or an error."""
    merged: list[tuple[range, range]]
    """The rows and the columns of each block of merged cells."""


@dataclass(frozen=True)
class Sheet:
    name: str
    visible: bool
    load: Callable[[], Grid]


def xlsx_sheets(content: pa.Buffer, limits: Limits) -> Iterator[Sheet]:
    reserve(_checked_size(content, limits), READING)
    book = calamine.CalamineWorkbook.from_filelike(pa.BufferReader(content))

    def load(name: str) -> Grid:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        blocks = sheet.merged_cell_ranges or []
        merged = [(range(top, bottom + 1), range(left, right + 1)) for (top, left), (bottom, right) in blocks]
        return Grid(sheet.to_python(skip_empty_area=False), merged)

    for sheet in book.sheets_metadata:
        if sheet.typ == calamine.SheetTypeEnum.WorkSheet:
            yield Sheet(
                sheet.name, sheet.visible == calamine.SheetVisibleEnum.Visible, partial(load, sheet.name)
            )


def _checked_size(content: pa.Buffer, limits: Limits) -> float:
    """To read the largest sheet. It is unpacked as a full grid, so one far cell can cost gigabytes."""
    largest, shared_bytes, shared_texts, most_uses = 0.0, 0, 0, 0
    with zipfile.ZipFile(pa.BufferReader(content)) as archive:
        for member in archive.infolist():
            rows = columns = uses = 0
            with archive.open(member) as xml:
                while block := xml.read(2**22) + xml.readline(2**12):
                    rows = max(rows, *map(int, {b"0", *_ROW.findall(block)}))
                    columns = max(columns, 0, *map(_column_number, set(_COLUMN.findall(block))))
                    if member.filename.endswith("sharedStrings.xml"):
                        shared_bytes, shared_texts = member.file_size, shared_texts + block.count(b"si>") // 2
                    else:
                        uses += block.count(b't="s"')
            limits.check_unpacked(rows * columns * _BYTES_A_CELL, content.size)
            if "worksheets/" in member.filename:
                largest = max(largest, rows * columns * _GRID_CELL_BYTES + member.file_size * _COPIES_OF_XML)
                most_uses = max(most_uses, uses)
    # Each cell gets copies of its own of a shared text.
    return largest + shared_bytes * (1 + 3 * most_uses / max(1, shared_texts))


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))


def xls_sheets(content: pa.Buffer, limits: Limits) -> Iterator[Sheet]:
    """By xlrd, which unlike calamine can leave out the empty cells of a sheet whose size is not yet known."""
    reserve(content.size * _COPIES_OF_XLS, READING)
    try:
        book = xlrd.open_workbook(
            file_contents=content.to_pybytes(), logfile=io.StringIO(), formatting_info=True, ragged_rows=True
        )
    # It fails on a damaged file with any kind of exception.
    except Exception as error:
        raise InputError(
            "The file is a damaged xls, a workbook with a password, or another Office file: "
            "save the table as xlsx or CSV."
        ) from error

    def load(sheet: Any) -> Grid:
        limits.check_unpacked(sheet.nrows * sheet.ncols * _BYTES_A_CELL, content.size)
        reserve(sheet.nrows * sheet.ncols * _BYTES_A_CELL, READING)
        rows = ([_xls_value(cell, book) for cell in row] for row in sheet.get_rows())
        merged = [(range(top, bottom), range(left, right)) for top, bottom, left, right in sheet.merged_cells]
        return Grid([row + [""] * (sheet.ncols - len(row)) for row in rows], merged)

    for sheet in book.sheets():
        yield Sheet(sheet.name, not sheet.visibility, partial(load, sheet))


def _xls_value(cell: Any, book: Any) -> Any:
    if cell.ctype == xlrd.XL_CELL_DATE:
        style = book.format_map[book.xf_list[cell.xf_index].format_key].format_str
        if re.search(r"\[[hms]+\]", style, re.I):
            return datetime.timedelta(seconds=round(cell.value * 86_400, 3))
        moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
        return moment.time() if cell.value < 1 else moment
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return bool(cell.value)
    return "" if cell.ctype == xlrd.XL_CELL_ERROR else cell.value
