"""However a table is saved, training and scoring read the same values from it."""

import bz2
import csv
import datetime
import gzip
import json
import lzma
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from logitfit.files.formats import read_batches
from logitfit.files.options import ReadOptions
from logitfit.inputs.learn import learn_schema
from logitfit.inputs.sources import kept_columns
from logitfit.options import Spec
from tests.support.equations import read_inputs
from tests.tables.samples import (
    FEATURES,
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

CLEAN, TABLE = as_text(), pa.Table.from_pylist(PEOPLE)
LINES = CLEAN.splitlines()
GRID = [list(PEOPLE[0]), *(list(row.values()) for row in PEOPLE)]
EXPECTED = {name: [row[name] for row in PEOPLE] for name in FEATURES}
EXPECTED["joined"] = [(day - datetime.date(1970, 1, 1)).days for day in EXPECTED["joined"]]


def european(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def dated(spelling):
    return as_text(joined=lambda day: day.strftime(spelling))


FILES = {
    "clean": CLEAN,
    "tabs": as_text(delimiter="\t"),
    "pipes": as_text(delimiter="|"),
    "decimal commas": as_text(delimiter=";", income=lambda value: str(value).replace(".", ",")),
    "thousands points": as_text(delimiter=";", income=european),
    "thousands spaces": as_text(delimiter=";", income=lambda value: european(value).replace(".", "\u202f")),
    "currency": as_text(income=lambda value: f"${value:,.2f}" if value > 0 else f"(${-value:,.2f})"),
    "all quoted": as_text(quoting=csv.QUOTE_ALL),
    "spaces before quotes": as_text(delimiter=";", quoting=csv.QUOTE_ALL).replace(";", ", "),
    "spaces around values": as_text(delimiter=";").replace(";", " ; "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": as_text(delimiter="\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "separate accents": CLEAN.replace("í", "i\u0301"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "titles": "Churn, by plan\nExported:,2024-05-01\n\n" + CLEAN,
    "padded title": "Churn,,,,,,\n,,,,,,\n" + CLEAN,
    "group names": "Who,,,What,,Where,Why\n" + CLEAN,
    "sep line": "sep=;\n" + as_text(delimiter=";"),
    "empty rows": "\n".join([*LINES[:9], "", "  ", *LINES[9:], ",,,,,,", ",,"]),
    "trailing delimiters": "\n".join([LINES[0], *(line + "," for line in LINES[1:])]),
    "NA": as_text(age=lambda age: "NA" if age is None else age),
    "padded null": as_text(age=lambda age: " null " if age is None else f"{age}.0"),
    "labels in any case": CLEAN.replace("yes\n", "YES\n", 3).replace("no\n", "No\n", 4),
    "pandas row numbers": "\n".join(f"{row - 1 if row else ''},{line}" for row, line in enumerate(LINES)),
    "R row names": "\n".join(f'"{row}",{line}' if row else line for row, line in enumerate(LINES)),
    "R row names of a subset": "\n".join(
        f'"{row * 3}",{line}' if row else line for row, line in enumerate(LINES)
    ),
    "dates as digits": dated("%Y%m%d"),
    "SAS dates": dated("%d%b%Y"),
    "SAS times": dated("%d%b%Y:00:00:00"),
    "Japanese dates": dated("%Y年%m月%d日"),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%y"),
    "dotted dates": dated("%d.%m.%Y 00:00"),
    "month names": dated("%B %d, %Y"),
    "short month names": dated("%d-%b-%y"),
    "zoned times": dated("%Y-%m-%dT02:00:00+02:00"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": as_zip({"data/": "", "data/people.csv": CLEAN, "__MACOSX/data/._people.csv": "x"}),
    "zipped xlsx": as_zip({"people.xlsx": as_workbook(data=GRID)}),
    "spaces": as_text(delimiter=" ", age=lambda age: age or "NA"),
    "aligned spaces": " "
    + as_text(delimiter="|", plan='"{}"'.format, age=lambda age: age or "NA")
    .replace('"""', '"')
    .replace("|", "   ")
    .replace("\n", " \n "),
    "R text row names": "\n".join(f'"car {row}",{line}' if row else line for row, line in enumerate(LINES)),
    "JSON Lines": "\n".join(json.dumps(row, default=str) for row in PEOPLE),
    "JSON rows": json.dumps(PEOPLE, default=str, indent=1),
    "JSON columns": json.dumps(TABLE.to_pydict(), default=str),
    "Parquet": as_parquet(TABLE, row_group_size=7),
    "Parquet with delta text": as_parquet(
        TABLE, use_dictionary=False, column_encoding={"plan": "DELTA_BYTE_ARRAY"}
    ),
    "Parquet with an index": as_parquet(pa.Table.from_pandas(pd.DataFrame(PEOPLE), preserve_index=True)),
    "Arrow file": as_arrow(TABLE, compression="zstd", rows=50),
    "Arrow stream": as_arrow(TABLE, pa.ipc.new_stream, "lz4"),
    "Arrow's other types": as_arrow(
        pa.table(
            TABLE.to_pydict()
            | {"plan": TABLE["plan"].cast(pa.string_view()), "zip": TABLE["zip"].dictionary_encode()}
            | {"age": TABLE["age"].cast(pa.uint8()), "joined": TABLE["joined"].cast(pa.timestamp("ns"))}
            | {"income": [Decimal(str(row["income"])) for row in PEOPLE]}
        )
    ),
    "xlsx": as_workbook(data=GRID),
    "xlsx with notes": as_workbook(notes=[["Read me"]], data=[[], ["Churn"], [], *GRID, [], [" "]]),
    "xlsx from C2": as_workbook(data=[[], *([None, None, *row] for row in GRID)]),
    "xls": as_xls([["Churn"], *GRID]),
}
# The model is trained on true dates, so it has no order of day and month to lend.
DATE_FORMATS = {"day first": "%d/%m/%Y", "month first": "%m/%d/%y", "dotted dates": "%d/%m/%Y"}


@pytest.mark.parametrize("name", FILES)
def test_training_reads_the_same_values(stored, name):
    rows = stored(FILES[name])
    training = prepared(rows, target="left", features=FEATURES)
    assert contents(training.inputs) == EXPECTED
    assert training.y.tolist() == [row["left"] == "yes" for row in PEOPLE]
    assert list(contents(prepared(rows, target="left").inputs)) == ["plan", "age", "income", "zip"]


@pytest.mark.parametrize("name", FILES)
def test_scoring_reads_the_same_values(stored, name):
    spec = {"target": "left", "features": FEATURES}
    schema = learn_schema(prepared(TABLE, **spec), Spec(**spec))
    content = FILES[name].encode() if isinstance(FILES[name], str) else FILES[name]
    told = {"date_format": DATE_FORMATS.get(name)}
    for batches in (read_batches(content, ReadOptions(**told)), [stored(content, **told)]):
        parts = [contents(read_inputs(schema, rows).inputs) for rows in batches]
        assert {name: [value for part in parts for value in part[name]] for name in FEATURES} == EXPECTED


@pytest.mark.parametrize("level", ["größe", "José", "São Paulo", "5 € – “net”", "Søren", "œuf"])
def test_a_short_windows_file_keeps_its_letters(stored, level):
    assert contents(prepared(stored(f"x,y\n{level},1\nb,0".encode("cp1252"))).inputs) == {"x": [level, "b"]}


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("x\n0,5\n1,25\n", {"x": [0.5, 1.25]}),
        ("x\n3\n0,5\n1,25\n", {"x": [3, 0.5, 1.25]}),
        ('x\n1\n""\n\n2\n', {"x": [1, None, 2]}),
        ("Export;\n;\ngröße;y\n0,5;1\n;\n", {"größe": [0.5], "y": [1]}),
        ("Report, Q1\nBy us, today\nx;y\n0,5;1\n", {"x": [0.5], "y": [1]}),
        ("tags,y\na;b,1\nc;d,0\n", {"tags": ["a;b", "c;d"], "y": [1, 0]}),
        (
            "name,2020,2021\nbob,NA,NA\nann,1,2\n",
            {"name": ["bob", "ann"], "2020": [None, 1], "2021": [None, 2]},
        ),
        ("# By us, today\n# v2\nx,y\n0.5,1\n", {"x": [0.5], "y": [1]}),
        ("# of kids,y\n2,1\n", {"# of kids": [2], "y": [1]}),
        ("0,1,y\n5,6,1\n", {"0": [5], "1": [6], "y": [1]}),
        ('"a\nb",c\n1,"two\nlines"\n', {"a\nb": [1], "c": ["two\nlines"]}),
        (
            'a,b\n"12\\" pipe","say \\"hi\\", \\\\"\n"C:\\x\\",""\n',
            {"a": ['12" pipe', "C:\\x\\"], "b": ['say "hi", \\', ""]},
        ),
        ("full name\nAnn Lee\nBo Li\n", {"full name": ["Ann Lee", "Bo Li"]}),
        ("loan term\n36 months\n60 months\n", {"loan term": ["36 months", "60 months"]}),
        ("net pay\n1 200\n3 400\n", {"net pay": [1200, 3400]}),
        ("day of sale\n1 Jan 2024\n2 Jan 2024\n", {"day of sale": ["1 Jan 2024", "2 Jan 2024"]}),
        ("x\n1,5\n", {"x": [1.5]}),
        ("# a y\n1.5e+00 0.0e+00\n2.5e+00 1.0e+00\n", {"a": [1.5, 2.5], "y": [0, 1]}),
        ('"a" "b"\n"Mazda" 30 21\n', {"Unnamed: 0": ["Mazda"], "a": [30], "b": [21]}),
        (
            "id,wait\n" + "7,1:30:00\n" * 30 + "02,0:00:01\n",
            {"id": ["7"] * 30 + ["02"], "wait": ["1:30:00"] * 30 + ["0:00:01"]},
        ),
        ("street\nMain 5\nElm 7\n", {"street": ["Main 5", "Elm 7"]}),
        ("a,b\nNA,NA\n1.5,2.5\n", {"a": [None, 1.5], "b": [None, 2.5]}),
        ("a,b,c\nx,,\ny,,\nz,u,v\n", {"a": ["x", "y", "z"], "b": ["", "", "u"], "c": ["", "", "v"]}),
        ("id,n\n9007199254740993,7\n", {"id": [9007199254740993], "n": [7]}),
        ("id,n\n9007199254740993,7\nNA,8\n", {"id": [9007199254740993, None], "n": [7, 8]}),
        ("id,n\n9907199254740993001,7\n", {"id": ["9907199254740993001"], "n": [7]}),
    ],
)
def test_a_layout_is_told_from_few_rows(stored, content, columns):
    rows = stored(content)
    assert kept_columns(rows, rows.column_names).to_pydict() == columns


def test_what_comes_after_the_first_rows_counts(stored):
    lines = ["y,measure,code,place", *(f"{row % 2},{row}.5,{row % 9},Bonn" for row in range(300_000))]
    rows = stored("\n".join([*lines, "1,(2.5),2.5,Köln"]).encode("cp1252"))
    last = {name: values[-1] for name, values in contents(prepared(rows).inputs).items()}
    assert last == {"measure": -2.5, "code": 2.5, "place": "Köln"}


def test_json_lines_may_change_type_or_gain_a_key_late(stored):
    records = [{"x": 1, "y": row % 2} for row in range(20_000)] + [{"x": 2.5, "y": 1, "late": "a"}]
    found = contents(prepared(stored("\n".join(map(json.dumps, records)))).inputs)
    assert (found["x"][-2:], found["late"][-2:]) == ([1, 2.5], [None, "a"])


def test_a_workbook_keeps_every_digit_beside_text(stored):
    content = as_workbook(first=[["a", "b"], [1, 2]], data=[["x", "y"], [1.5e-12, 1], ["?", 0], ["2", 1]])
    assert contents(prepared(stored(content, sheet="data", missing_values=("?",))).inputs) == {
        "x": [1.5e-12, None, 2]
    }


@pytest.mark.parametrize("save", [as_parquet, as_arrow])
def test_a_column_of_lists_is_refused_only_when_used(stored, save):
    rows = stored(save(pa.table({"tags": [["a"], []], "x": [1, 2], "y": [0, 1]})))
    assert contents(prepared(rows, exclude=["tags"]).inputs) == {"x": [1, 2]}
    assert "'tags' holds neither" in refusal(prepared, rows)


def test_a_large_file_is_scored_in_parts():
    content = b"x,note\n" + b"".join(b'%d,"a\nb"\n' % row for row in range(800_000))
    batches = list(read_batches(content, ReadOptions()))
    assert len(batches) > 1
    assert pa.concat_tables(batches)["x"].cast(pa.int64()).to_pylist() == list(range(800_000))


@pytest.mark.parametrize(
    "content", [b"a,b", b"a,b\n\n", as_parquet(pa.table({"a": [1], "b": [1]})[:0])], ids=len
)
def test_a_file_with_no_rows_gives_one_empty_batch(content):
    assert [rows.shape for rows in read_batches(content, ReadOptions())] == [(0, 2)]


def test_stored_columns_are_fitted_without_a_copy(stored):
    rows = stored(CLEAN)
    plan, age, income, _ = prepared(rows, target="left").inputs
    for name, vector in [("plan", plan.codes), ("age", age.values), ("income", income.values)]:
        assert vector.ctypes.data in [buffer.address for buffer in rows[name].chunk(0).buffers() if buffer]


def test_a_workbook_keeps_the_level_none(stored):
    rows = stored(as_workbook(data=[["cover", "floors", "x"], ["None", "None", "NA"], ["None", 2, 0.5]]))
    assert kept_columns(rows, rows.column_names).to_pydict() == {
        "cover": ["None", "None"],
        "floors": ["None", "2"],
        "x": [None, 0.5],
    }
