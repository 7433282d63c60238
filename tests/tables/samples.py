"""One small table, and ways to save it and read it back."""

import csv
import datetime
import io
import random
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
import xlwt
from pyarrow import parquet

from logitfit.data import Examples
from logitfit.errors import InputError
from logitfit.inputs.prepare import prepare
from logitfit.options import Spec
from logitfit.values.columns import CategoryColumn

_random = random.Random(1)
PEOPLE = [
    {
        "customer_id": 1001 + row,
        "plan": _random.choice(["basic", "pro, annual", "família"]),
        "age": None if row % 17 == 5 else _random.randint(18, 80),
        "income": round(_random.uniform(-5000, 90000), 2),
        "joined": datetime.date(2023, 1, 1) + datetime.timedelta(_random.randrange(600)),
        "zip": _random.choice(["01234", "1234"]),
        "left": _random.choice(["yes", "no"]),
    }
    for row in range(60)
]
FEATURES = ["plan", "age", "income", "joined", "zip"]


def as_text(rows=PEOPLE, delimiter=",", quoting=csv.QUOTE_MINIMAL, **spell):
    """Keywords are functions that write one column's values."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows(
        [spell[name](value) if name in spell else value for name, value in row.items()] for row in rows
    )
    return text.getvalue()


def as_parquet(table, **options):
    sink = io.BytesIO()
    parquet.write_table(table, sink, **options)
    return sink.getvalue()


def as_arrow(table, new=pa.ipc.new_file, compression=None, rows=None):
    sink = io.BytesIO()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, rows)
    return sink.getvalue()


def as_workbook(**sheets):
    book, sink = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(sink)
    return sink.getvalue()


def as_xls(rows, merged=()):
    book, sink = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("data")
    styles = {datetime.date: "yyyy-mm-dd", datetime.timedelta: "[h]:mm:ss"}
    for top, row in enumerate(rows):
        for left, value in enumerate(row):
            style = xlwt.easyxf(num_format_str=styles.get(type(value), "general"))
            sheet.write(
                top,
                left,
                value.total_seconds() / 86_400 if type(value) is datetime.timedelta else value,
                style,
            )
    sheet.merged_ranges.extend(merged)
    book.save(sink)
    return sink.getvalue()


def as_zip(members):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return sink.getvalue()


def values_of(column):
    """As a list, with None for a gap."""
    if isinstance(column, CategoryColumn):
        return [[*column.levels, None, "(average)"][code] for code in column.codes]
    return [None if np.isnan(value) else value for value in column.values.tolist()]


def contents(inputs):
    return {column.name: values_of(column) for column in inputs}


def prepared(rows, **spec):
    return prepare(Examples(rows), Spec(**{"target": "y", **spec}))


def refusal(function, *arguments, kind=InputError, **keywords):
    with pytest.raises(kind) as caught:
        function(*arguments, **keywords)
    assert len(str(caught.value)) < 1000
    return str(caught.value)
