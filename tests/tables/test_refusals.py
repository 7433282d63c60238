"""Files that are ambiguous, damaged or too large."""

import bz2
import gzip
import io
import lzma
import random

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from scipy import sparse

from logitfit.base.limits import Limits
from logitfit.errors import InputError, TooLargeError
from logitfit.files.formats import read_batches
from logitfit.files.options import ReadOptions
from tests.tables.samples import (
    PEOPLE,
    as_arrow,
    as_parquet,
    as_text,
    as_workbook,
    as_xls,
    as_zip,
    contents,
    prepared,
    refusal,
)

ZEROS = pa.table({"x": np.zeros(200_000)})


def saved(save, *arrays, **named):
    sink = io.BytesIO()
    save(sink, *arrays, **named)
    return sink.getvalue()


def csr_file(**changes):
    parts = {"format": b"csr", "shape": [2, 3], "indptr": [0, 1, 2], "indices": [0, 2], "data": [1.0, 2.0]}
    return saved(np.savez, **parts | changes)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a,b,y\n1,2,0\n\n1,2\n3,4,1\n", "line 4 has 2 fields but the header has 3"),
        ("Title\n\na,y\n1,0\n1,2,1\n3,1\n", "line 5 has 3 fields but the header has 2"),
        ("a,y\n5,2,0\n7,2,1\n", "line 2 has 3 fields"),
        ("a,b,y\n1,0\n2,1\n", "line 2 has 2 fields"),
        ("a,y\n" + "1.5,0\n" * 900_000 + "1\n", "line 900,002 has 1 field"),
        ("a,b, a \n1,2,3\n", "Columns 1 and 3 have the duplicate name 'a'"),
        ('y,a\n0,"open\n1,b\n0,c\n', "never closed"),
        ("", "empty"),
        (",,\n\n", "empty"),
        ("a,b\n", "no rows"),
        ('{"a": 1}\n{"a": }\n', "Line 2 is not valid JSON"),
        ('{"a": {"0": 1, "1": 2}, "y": {"0": 0, "1": 1}}', 'orient="records"'),
        ('// note\n{"a": 1}\n', "Line 1 is not valid JSON"),
        ('{"a": 1}\n[1]\n', "Row 2 is not an object"),
        (b"\x89PNG\0\0\xff", "not CSV"),
        (gzip.compress(as_text().encode())[:-20], "gzip file is damaged"),
        (as_parquet(ZEROS)[:-20], "Parquet file is damaged"),
        (as_arrow(ZEROS)[:-20], "Arrow file is damaged"),
        (as_workbook(data=[["a"], [1]])[:-20], "xlsx or npz file is damaged"),
        (as_workbook(data=[]), "empty"),
        (as_xls([["a"], [1]])[:2000], "damaged xls"),
        (lzma.compress(as_text().encode())[:-20], "xz file is damaged"),
        (bz2.compress(as_text().encode())[:-20], "bz2 file is damaged"),
        (pa.compress(as_text().encode(), "zstd", True)[:-20], "zstd file is damaged"),
        (as_zip({"train.csv": "a\n1", "test.csv": "a\n2"}), "one file, and has 'train.csv', 'test.csv'"),
        ("% By us\n\n@RELATION r\n@attribute x real\n@data\n1\n", "ARFF"),
        ("-1\n+1 1:0.5 7:-1e-3\n-1 2:1\n", "LIBSVM"),
        ("<html><table><tr><td>1", "HTML"),
        ("a b y\n1 2 0\n1  1\n3 4 1\n5 6 0\n", "separated by spaces"),
        ("name\tage\nAl\t30\t0\nBo\t40\t1\n", "line 2 has 3 fields"),
        ("a, b, y\n36, 5, 1\n60, 6, 0\n1,500, 3, 1\n4, 5, 1\n", "line 4 has 4 fields"),
        ("a,b\n1,2\n,,,\n3,4\n", "line 3 has 4 fields"),
        ("x,y\nann,1,0\nbob,2,1\n", "starts with its name"),
        (("é,y\n" + "é,1\n" * 100_000).encode() + "é,0".encode("cp1252"), "another encoding"),
        (csr_file(indices=[0, 3]), "from 0 to 2, but row 2"),
        (csr_file(format=b"csc", indptr=[0, 1, 2, 2], indices=[0, 9]), "X.indices"),
        (csr_file(indptr=[0, 5, 2]), "indptr must rise"),
        (csr_file(data=[1.0, np.nan]), "row 2, column 3"),
        (csr_file(data=np.array([{}, {}])), "damaged"),
        (saved(np.savez, X=np.eye(2)), "save_npz"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_an_upload_is_refused_with_its_cause(stored, content, words):
    assert words in refusal(stored, content)


def test_a_ragged_row_is_refused_at_scoring_too():
    assert "line 3" in refusal(list, read_batches(b"a,b\n1,2\n3\n4,5\n", ReadOptions()))


@pytest.mark.parametrize(
    ("content", "words", "way_out", "values"),
    [
        (
            "x,y\n01/02/2024,0\n02/02/2024,1",
            "'01/02/2024' in row 1",
            {"date_format": "%d/%m/%Y"},
            [19754, 19755],
        ),
        ("x,y\n02/02/2024,0\n02/01/2024,1", "day and month", {"date_format": "%m/%d/%Y"}, [19755, 19754]),
        ('x,y\n"1,234",0\n5,1', "decimal=", {"decimal": "."}, [1234, 5]),
        ("x;y\n1.234;0\n5;1", "decimal=", {"decimal": ","}, [1234, 5]),
        ('x,tags,y\n1.234,"1,2",0\n5,3,1', "decimal=", {"decimal": "."}, [1.234, 5]),
        pytest.param(
            as_workbook(data=[["x", "z", "y"], ["1.234", "0,5", 0], ["5", "1", 1]]),
            *("decimal=", {"decimal": ","}, [1234, 5]),
            id="xlsx",
        ),
        ("x;version;y\n1,234;2.5;0\n5;3;1", "decimal=", {"decimal": ","}, [1.234, 5]),
        ("x\ttags\ty\n1.234\t1,2\t0\n5\t3\t1", "decimal=", {"decimal": "."}, [1.234, 5]),
        ("x,y\n1,0\n?,1\n3,1", "'?' in row 2", {"missing_values": ("?",)}, [1, None, 3]),
        ("x,y\n1,0\n2,1\n3+,1", "categorical", {"types": {"x": "category"}}, ["1", "2", "3+"]),
        ("x,y\n$1,0\n$2,1\n€3,1", "'€3' in row 3", {"missing_values": ("€3",)}, [1, 2, None]),
    ],
)
def test_an_ambiguous_column_is_refused_only_when_used(stored, content, words, way_out, values):
    rows = stored(content)
    assert "x" not in contents(prepared(rows, exclude=["x"]).inputs)
    message = refusal(prepared, rows, features=["x"])
    assert "Column 'x'" in message and words in message
    assert contents(prepared(stored(content, **way_out), features=["x"]).inputs) == {"x": values}


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ("x,y\n-999,0\n2.5,1", {"missing_values": ("-999.0",)}, [None, 2.5]),
        ("y,x\n0,-999\n1,2.5", {"missing_values": ("-999",)}, [None, 2.5]),
        ("x,y\nNA,0\nEU,1\n,1", {"default_missing": False}, ["NA", "EU", None]),
        ("x,y\n007,0\n010,1", {"types": {"x": "number"}}, [7, 10]),
        ("x,y\n20240201,0\n20240202,1", {"types": {"x": "date"}, "date_format": "%Y%m%d"}, [19754, 19755]),
        ("x;z;y\n1.234;0,5;0\n5;1;1", {}, [1234, 5]),
        ("x;y\n1,234;0\n5,678;1", {}, [1.234, 5.678]),
    ],
)
def test_options_and_other_columns_settle_a_reading(stored, content, options, values):
    assert contents(prepared(stored(content, **options), features=["x"]).inputs) == {"x": values}


def test_an_empty_label_is_a_gap_whatever_else_is(stored):
    assert prepared(stored("x,y\n1,0\n2,\n3,1", default_missing=False)).dropped == {"no_target": 1}


def test_an_option_that_names_nothing_is_refused(stored):
    assert "no column 'z'" in refusal(stored, "x,y\n1,0", types={"z": "date"})
    assert "only 'data'" in refusal(stored, as_workbook(data=[["x"], [1]]), sheet="other")


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(b"x\n" + b"0\n" * 800_000),
        bz2.compress(b"x\n" + b"0\n" * 800_000),
        lzma.compress(b"x\n" + b"0\n" * 800_000),
        pa.compress(b"x\n" + b"0\n" * 800_000, "zstd", True),
        as_zip({"x.csv": b"x\n" + b"0\n" * 800_000}),
        as_xls([["x"] * 200, *[[]] * 500, [1]]),
        as_parquet(ZEROS),
        as_arrow(pa.table({"x": ["0" * 2_000_000]}), compression="zstd"),
        as_arrow(pa.table({"x": ["0" * 2_000_000]}), pa.ipc.new_stream, "lz4"),
        as_arrow(pa.table({"x": pa.array(["0" * 2_000_000]).dictionary_encode()}), compression="zstd"),
        as_arrow(pa.table({"x": pa.nulls(200_000)})),
        as_workbook(data=[["x"], *([f"{row}" + "0" * 30_000] for row in range(50))]),
        saved(sparse.save_npz, sparse.csr_array(np.ones((500, 500)))),
    ],
    ids=[
        "gzip",
        "bz2",
        "xz",
        "zstd",
        "zip",
        "xls",
        "Parquet",
        "Arrow",
        "Arrow stream",
        "Arrow dictionary",
        "Arrow nulls",
        "xlsx",
        "npz",
    ],
)
def test_a_small_file_cannot_unpack_past_the_limit(stored, content):
    assert len(content) < 100_000
    assert "1,000,000 bytes" in refusal(stored, content, Limits(unpacked_bytes=10**6), kind=TooLargeError)


def test_the_default_limits_stop_a_bomb(stored):
    assert "unpacks" in refusal(stored, gzip.compress(b"0" * 2**24) * 64, kind=TooLargeError)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "far"
    assert "unpacks" in refusal(stored, saved(book.save), kind=TooLargeError)


@pytest.mark.parametrize(
    "content", [as_text(), as_parquet(pa.Table.from_pylist(PEOPLE))], ids=["CSV", "Parquet"]
)
def test_rows_and_columns_are_limited(stored, content):
    assert stored(content, Limits(rows=60, columns=7)).shape == (60, 7)
    assert "59 rows" in refusal(stored, content, Limits(rows=59), kind=TooLargeError)
    assert "7 columns" in refusal(stored, content, Limits(columns=6), kind=TooLargeError)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_sparse_upload_stays_sparse(stored, layout):
    matrix = sparse.coo_array(([1, 2, 3], ([0, 0, 2], [5, 999_999, 0])), shape=(3, 1_000_000))
    values = stored(saved(sparse.save_npz, matrix.asformat(layout))).values
    assert (values.format, values.dtype, values.shape) == ("csr", np.float64, matrix.shape)
    assert (values != matrix).nnz == 0


@pytest.mark.parametrize(
    "content",
    [
        as_text().encode(),
        as_parquet(pa.Table.from_pylist(PEOPLE), compression=None),
        as_arrow(pa.Table.from_pylist(PEOPLE)),
        as_arrow(pa.Table.from_pylist(PEOPLE), pa.ipc.new_stream, "zstd"),
        csr_file(),
        as_xls([list(PEOPLE[0]), *(list(row.values()) for row in PEOPLE)], [(1, 2, 1, 1)]),
        as_workbook(data=[list(PEOPLE[0]), *(list(row.values()) for row in PEOPLE)]),
        as_zip({"people.csv": as_text()}),
    ],
    ids=["CSV", "Parquet", "Arrow", "Arrow stream", "npz", "xls", "xlsx", "zip"],
)
def test_a_damaged_file_is_read_or_refused_but_never_a_crash(stored, content):
    choices, refused = random.Random(0), 0
    for _ in range(100):
        damaged = bytearray(content)
        for _ in range(3):
            damaged[choices.randrange(len(damaged))] = choices.randrange(256)
        try:
            stored(bytes(damaged))
        except InputError:
            refused += 1
    assert refused
