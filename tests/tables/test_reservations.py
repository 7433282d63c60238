import gzip
import io
from functools import cache, partial

import numpy as np
import orjson
import pyarrow as pa
import pytest
import xlwt
from pyarrow import csv, feather, parquet
from scipy import sparse

from logitfit.base.limits import Limits
from logitfit.base.memory import accounted
from logitfit.errors import TooLargeError
from logitfit.files.formats import read_batches, read_file
from logitfit.files.options import NO_OPTIONS
from logitfit.inputs.sizes import typing_bytes
from logitfit.values.arrays import table_of_json
from tests.support.accountants import claims, largest_claim, refuse_each
from tests.tables.samples import as_workbook

MIB = 2**20


def written(write, rows):
    sink = io.BytesIO()
    write(rows, sink)
    return sink.getvalue()


def cells(rows):
    return [rows.column_names, *map(list, zip(*rows.to_pydict().values(), strict=True))]


def xls(rows, sink):
    sheet = (book := xlwt.Workbook()).add_sheet("data")
    for top, row in enumerate(cells(rows)):
        for left, value in enumerate(row):
            sheet.write(top, left, value)
    book.save(sink)


def npz(rows, sink):
    sparse.save_npz(sink, sparse.csc_array(np.column_stack(rows.columns[:-1])))


as_csv = partial(written, csv.write_csv)
FORMATS = {
    "csv": as_csv,
    "utf-16": lambda rows: as_csv(rows).decode().encode("utf-16"),
    "padded": lambda rows: as_csv(rows).replace(b",", b", "),
    "gzip": lambda rows: gzip.compress(as_csv(rows)),
    "parquet": partial(written, parquet.write_table),
    "arrow": partial(written, partial(feather.write_feather, compression="zstd")),
    "json": lambda rows: orjson.dumps(rows.to_pylist()),
    "json columns": lambda rows: orjson.dumps(rows.to_pydict()),
    "json lines": lambda rows: b"\n".join(map(orjson.dumps, rows.to_pylist())),
    "xlsx": lambda rows: as_workbook(data=cells(rows)),
    "xls": partial(written, xls),
    "npz": partial(written, npz),
}
each_format = pytest.mark.parametrize("kind", FORMATS)


@cache
def file(kind, rows, columns):
    random = np.random.default_rng(0)
    numbers = {f"measure_{index}": random.normal(size=rows) for index in range(columns - 1)}
    return FORMATS[kind](pa.table(numbers | {"city": random.choice(["Oslo", "Bogotá"], rows)}))


def stream(content):
    return list(read_batches(content, NO_OPTIONS))


@each_format
def test_every_refusal_comes_through_unchanged(stored, kind):
    refuse_each(partial(stored, file(kind, 300, 5)))
    refuse_each(partial(stream, file(kind, 300, 5)))


@each_format
def test_a_small_file_reserves_little_and_a_larger_one_more(stored, kind):
    for read in (stored, stream):
        small, large = (largest_claim(partial(read, file(kind, *shape))) for shape in [(300, 5), (1000, 50)])
        assert 5 * small < large < 16 * MIB


@each_format
def test_a_reader_reserves_its_values_before_it_holds_them(kind):
    content, before, held = file(kind, 1000, 50), pa.total_allocated_bytes(), []
    values = 8 * 1000 * 49

    def accountant(size, purpose):
        if size >= values:
            held.append(pa.total_allocated_bytes() - before)
            raise TooLargeError(purpose)

    with accounted(accountant), pytest.raises(TooLargeError, match="Reading the file"):
        read_file(content, NO_OPTIONS)
    assert held[0] < values / 2


def test_a_parquet_file_first_reserves_what_it_unpacks_to():
    content = written(parquet.write_table, pa.table({"a": np.zeros(1_000_000)}))
    assert len(content) < 100_000
    assert claims(partial(read_file, content, NO_OPTIONS))[0][0] >= 8_000_000


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY"])
def test_a_large_parquet_file_reserves_its_text_of_every_type(stored, encoding):
    texts = pa.array([f"{row:x} {'text' * 10}" if row % 9 else None for row in range(40_000)])
    kinds = [pa.string(), pa.large_string(), pa.binary(), pa.string_view(), pa.json_()]
    rows = pa.table({f"c{place}": texts.cast(kind) for place, kind in enumerate(kinds)})
    content = written(partial(parquet.write_table, use_dictionary=False, column_encoding=encoding), rows)
    assert largest_claim(partial(read_file, content, NO_OPTIONS)) > 5 * texts.nbytes
    assert stored(content).shape == rows.shape


def test_rows_with_keys_of_their_own_reserve_the_whole_table():
    [(size, purpose)] = claims(partial(table_of_json, [{f"k{row}": 1} for row in range(300)], Limits()))
    assert size >= 16 * 300**2
    assert purpose == "A table of 300 rows and 300 columns"


def test_many_levels_reserve_more_than_few_even_when_sorted():
    rows = np.arange(100_000)
    few, many = (pa.table({"a": [f"level {code}" for code in codes]}) for codes in (rows % 9, rows // 3))
    assert typing_bytes(many, [0]) > 4 * typing_bytes(few, [0])


@pytest.mark.parametrize("shift", range(3))
def test_a_long_line_is_still_read_as_utf8_wherever_its_sample_ends(shift):
    text = "a" * shift + "€" * 500_000
    assert read_file(orjson.dumps([{"t": text}]), NO_OPTIONS)["t"].to_pylist() == [text]
