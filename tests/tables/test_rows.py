"""Every row in is a row out, and no row of names is taken for data."""

import io

import openpyxl
import pytest

from logitfit.base.limits import Limits
from logitfit.files.formats import read_batches
from logitfit.files.options import ReadOptions
from logitfit.inputs.sources import kept_columns
from logitfit.values.arrays import table_of_json
from tests.tables.samples import PEOPLE, as_text, as_workbook, as_xls, contents, prepared, refusal

LINES = as_text().splitlines()
GRID = [list(PEOPLE[0]), *(list(row.values()) for row in PEOPLE)]


def column(content, name, **options):
    batches = read_batches(content.encode() if isinstance(content, str) else content, ReadOptions(**options))
    return [value or None for rows in batches for value in rows[name].to_pylist()]


@pytest.mark.parametrize(
    "content",
    [
        'a,b\n,\n1,2\n\n"", \n3,4\n,\n\n,\n',
        as_workbook(data=[["a", "b"], [], ["1", 2], [], ["3", 4], [None, " "]]),
    ],
    ids=["CSV", "xlsx"],
)
def test_an_empty_row_keeps_its_place_unless_it_is_last(stored, content):
    assert [(text and text.strip()) or None for text in column(content, "a")] == [None, "1", None, "3"]
    assert kept_columns(stored(content), ["b"])["b"].to_pylist() == [None, 2, None, 4]


def test_empty_rows_keep_their_places_across_batches():
    gaps = ",\n" * 2_500_000
    batches = list(read_batches(f"a,b\n1,2\n{gaps}3,4\n{gaps}".encode(), ReadOptions()))
    assert sum(map(len, batches)) == 2_500_002 and batches[-1]["a"][-1].as_py() == "3"


def test_empty_rows_are_nothing_to_a_fit(stored):
    training = prepared(stored("x,y\n1,0\n,\n2,1\n3,\n,\n4,1"), missing="error")
    assert (contents(training.inputs), training.dropped) == ({"x": [1, 2, 4]}, {"no_target": 1})


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LINES[1:]),
        "5.1,3.5,setosa\n4.9,3.0,setosa\n6.3,2.9,virginica\n",
        "p,x,s\ne,x,y\np,b,s\ne,b,y\n",
        "ham\tSee you at six\nspam\tYou have won\nham\tOn my way\n",
        "39, ?, 7\n50, Private, 3\n38, Private, 9\n",
        "?;1,5\n3;2,5\n4;0,5\n",
        "2024-01-31,0\n2024-02-01,1\n2024-02-05,0\n",
        "0.5 1\n0.7 0\n0.2 1\n",
        "1\n2\n5\n",
        "0,1,male,S\n1,3,female,C\n0,2,male,S\n",
        as_workbook(data=GRID[1:]),
    ],
    ids=range(11),
)
def test_a_file_with_no_header_loses_no_row(stored, content):
    assert "header=none" in refusal(stored, content)
    assert "header=none" in refusal(column, content, "x0")
    rows = len(content.splitlines()) if isinstance(content, str) else len(PEOPLE)
    assert len(column(content, "x0", header="none")) == stored(content, header="none").num_rows == rows


@pytest.mark.parametrize(
    "content",
    [
        "0,1,2\n5,6,1\n7,8,0",
        ",0,1,kind\n0,5,6,a\n1,7,8,b",
        "country,2020,2021\nfr,2500,2600\nde,1900,2020",
        "400.5,401,target\n0.2,0.3,1\n0.1,0.4,0",
        "x,y\n1,y\n2,n",
        "name,y\nann,y\nbob,n",
        "id,0,1,2\nann,5,6,1\nbob,7,8,0",
        "0,y\n0.5,yes\n0.7,no",
        "class,400,402\n" + "ripe,0.2,0.3\nraw,0.1,0.5\n" * 10,
        "colour,y\n" + "red,y\nblue,n\n" * 3,
    ],
)
def test_names_that_could_be_values_are_still_names(stored, content):
    assert stored(content).num_rows == content.strip().count("\n")


@pytest.mark.parametrize("save", [lambda rows: "\n".join(",".join(map(str, row)) for row in rows), as_xls])
def test_the_header_can_be_named(stored, save):
    content = save(
        [["X1", "X2", "Y"], ["limit", "age", "default"], *([row, 20 + row, row % 2] for row in range(9))]
    )
    assert "second header: add header=2" in refusal(stored, content)
    assert (stored(content, header=2).column_names, stored(content, header=2).num_rows) == (
        ["limit", "age", "default"],
        9,
    )
    assert "header is 99" in refusal(stored, content, header=99)


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LINES + LINES),
        "\n".join([*LINES, "\ufeff" + LINES[0], *LINES[1:]]),
        as_workbook(data=GRID + GRID),
    ],
    ids=["CSV", "byte-order mark", "xlsx"],
)
def test_a_repeated_header_is_named(stored, content):
    assert "Row 61 repeats the header" in refusal(stored, content)
    assert "Row 61 repeats the header" in refusal(column, content, "age")


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("distance", [1, 40])
def test_stray_quotes_swallow_no_rows(stored, delimiter, place, distance):
    rows = [[f"{row}.5", str(row % 2)] for row in range(100)]
    for index, row in enumerate(rows):
        row.insert(place, {10: '"urgent', 10 + distance: 'pipe 12"'}.get(index, "ok"))
    content = "\n".join(map(delimiter.join, [["a", "b", "c"], *rows]))
    assert "Row 11 opens a quote" in refusal(stored, content)
    assert "Row 11 opens a quote" in refusal(column, content, "a")


def test_text_that_truly_spans_lines_is_read(stored):
    notes = [
        '"Flat 2\n12, Main Street"',
        '"Hello, you\nbye"',
        '"Dear Sir\nthanks, but no"',
        '"Hi,\nfine"',
    ] * 10
    assert (
        stored("y,note\n" + "".join(f"{row % 2},{note}\n" for row, note in enumerate(notes))).num_rows == 40
    )


def test_text_before_its_label_may_span_lines(stored):
    assert stored('review,y\ngood,1\n"Hi,\nit was fine",0\nbad,1').num_rows == 3


@pytest.mark.parametrize("title", ["|1x3 Cross validator", "# a, b, y"])
def test_a_file_with_no_header_may_have_a_title(title):
    assert column(f"{title}\n25,a,0\n38,b,1\n44,a,1\n", "x0", header="none") == ["25", "38", "44"]


def merged_xlsx(rows, merged):
    book, sink = openpyxl.load_workbook(io.BytesIO(as_workbook(data=rows))), io.BytesIO()
    for top, bottom, left, right in merged:
        book.active.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    book.save(sink)
    return sink.getvalue()


@pytest.mark.parametrize("save", [merged_xlsx, as_xls])
def test_merged_cells_hold_their_value_in_every_row(stored, save):
    rows = [
        ["Sales by region"],
        ["region", "Figures", None, "y"],
        [None, "a", "b", None],
        ["north", 1.5, None, 0],
        [None, 2.5, 3.5, 1],
        ["south", 4.5, 5.5, 1],
        ["Source: our shops"],
    ]
    blocks = [
        (6, 6, 0, 3),
        (0, 0, 0, 3),
        (1, 2, 0, 0),
        (1, 1, 1, 2),
        (1, 2, 3, 3),
        (3, 4, 0, 0),
        (3, 3, 1, 2),
    ]
    assert contents(prepared(stored(save(rows, blocks))).inputs) == {
        "region": ["north", "north", "south"],
        "a": [1.5, 2.5, 4.5],
        "b": [1.5, 3.5, 5.5],
    }


@pytest.mark.parametrize("notes", [[["Field", "Meaning"], ["age", "In years"]], [["a", "a"], ["b", "c"]]])
def test_a_first_sheet_of_notes_is_named_as_the_cause(stored, notes):
    content = as_workbook(Notes=notes, Loans=GRID)
    message = refusal(lambda: prepared(stored(content), target="left"))
    assert "the sheet 'Notes'" in message and "sheet= to the query: 'Loans'" in message


def test_rows_that_are_nearly_all_gaps_give_the_same_table_as_with_nulls():
    rows = [{f"k{row % 30}": [1.5, "a", 7, True, None][row % 5]} for row in range(90)] + [{"K1": "b"}]
    filled = [dict.fromkeys(f"k{column}" for column in range(30)) | row for row in [*rows[:-1], {"k1": "b"}]]
    assert table_of_json(rows, Limits()).equals(table_of_json(filled, Limits()))
