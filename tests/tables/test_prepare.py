import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from logitfit.base.limits import Limits
from logitfit.data import Examples, Matrix
from logitfit.errors import TooLargeError
from logitfit.inputs.labels import read_labels
from logitfit.inputs.prepare import prepare
from logitfit.options import Hyperparameters, Spec, Validation
from logitfit.values.arrays import table_of_json
from logitfit.values.dates import parse_dates
from logitfit.values.levels import level_text
from logitfit.values.source import Source
from tests.tables.samples import contents, prepared, refusal


def table(**columns):
    return table_of_json(columns, Limits())


@pytest.mark.parametrize(
    ("level", "spellings"),
    [
        ("2", [2, 2.0, "2", " 2.00 ", "+2", "2e0"]),
        ("0", [0, -0.0, "-0"]),
        ("0.5", [0.5, "0.5", "5e-1"]),
        ("01234", ["01234", " 01234"]),
        ("true", [True, "TRUE", "True"]),
        ("é b", ["e\u0301 b", "é\xa0b"]),
        ("9007199254740993", [9007199254740993, "9007199254740993.0"]),
        ("1e999", ["1e999"]),
        pytest.param("1" * 10**6 + "x", ["1" * 10**6 + "x "], id="a million digits"),
    ],
)
def test_spellings_of_one_level(level, spellings):
    assert {level_text(spelling) for spelling in spellings} == {level}


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_is_the_same_level_in_arrow_and_as_text(number):
    levels = {Source.of([value], "x").category().levels[0] for value in (number, repr(number))}
    assert levels == {level_text(level_text(number))}


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1'234", 1234),
        ("12,34,567", 1234567),
        ("7.3 %", 0.073),
        ("−2", -2),
        ("2-", -2),
        ("１２", 12),
        ("-£3", -3),
        ("1,5e3", 1500),
    ],
)
def test_numbers_as_people_write_them(text, number):
    assert Source.of([text], "x").numbers().tolist() == [number]


@given(st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2200, 1, 1)))
def test_a_time_is_the_same_number_however_it_is_written(time):
    time = time.replace(microsecond=0)
    spellings = ["%Y-%m-%d %H:%M:%S", "%Y/%m/%dT%H:%M:%SZ", "%a, %d %b %Y %I:%M:%S %p"]
    days = {parse_dates(pa.array([time.strftime(spelling)])).days[0] for spelling in spellings}
    assert days == {Source("x", pa.array([time])).dates().values[0]}
    assert days.pop() == pytest.approx((time - datetime.datetime(1970, 1, 1)) / datetime.timedelta(1))


@pytest.mark.parametrize("text", ["2023-02-29", "31/31/2024", "1.2.3", "2024-01-31 25:00", "soon"])
def test_what_is_not_a_date(text):
    assert np.isnan(parse_dates(pa.array([text])).days).all()


def test_levels_sort_by_value_or_by_code_point_and_answers_merge():
    rows = table(n=[10, 9, 2.0, "2"], t=["b", "B", "10", "a"], a=["Yes", "no", "yes", "NA"], y=[0, 1, 0, 1])
    columns = prepared(rows, categorical=["n"]).inputs
    assert [column.levels for column in columns] == [["2", "9", "10"], ["10", "B", "a", "b"], ["no", "yes"]]
    assert contents(columns)["a"] == ["yes", "no", "yes", None]


def test_dates_identifiers_and_empty_columns_are_left_out_unless_named():
    count = range(40)
    left_out = {
        "Unnamed: 0": [row * 3 for row in count],
        "n": list(count),
        "loanID": [float(row * 7) for row in count],
        "name": [f"person {row}" for row in count],
        "opened": [f"01/0{row % 9 + 1}/2024" for row in count],
        "blank": [None] * 40,
    }
    used = {"paid": [row * 7 for row in count], "branch_id": [row % 4 for row in count]}
    rows = table(**left_out, **used, y=[0, 1] * 20)
    training = prepared(rows)
    assert (list(training.ignored), list(contents(training.inputs))) == (list(left_out), list(used))
    assert all(repr(name) in " ".join(training.warnings) for name in left_out)
    assert list(contents(prepared(rows, features=["name", "n"]).inputs)) == ["n", "name"]
    assert "no values" in refusal(prepared, rows, features=["blank"])


def test_numbers_with_a_stray_word_are_no_identifier():
    values = [row + 0.5 for row in range(400)] + ["unknown"] * 2
    assert "'unknown' in row 401 (the first of 2" in refusal(prepared, table(x=values, y=[0, 1] * 201))


@pytest.mark.parametrize(
    ("y", "positive", "labels"),
    [
        ([0.0, 1.0, 1.0], None, (1, 0)),
        ([-1, 1, 1], None, (1, -1)),
        ([False, True, "TRUE"], None, (True, False)),
        (["N", "Y", " Y"], None, ("Y", "N")),
        (["stay", "churn", "churn"], "Churn", ("churn", "stay")),
        (["a", "A", "A"], "A", ("A", "a")),
        ([1, 2, 2], "2", (2, 1)),
        ([1, 0, 0], 0, (0, 1)),
    ],
)
def test_labels(y, positive, labels):
    training = prepared(table(x=[1, 2, 3], y=y), positive=positive)
    assert repr((training.positive, training.negative)) == repr(labels)
    assert training.y.tolist() == read_labels(y, *labels)[0].tolist() == [False, True, True]


def test_labels_for_evaluation_are_the_models():
    y, known = read_labels(["YES", None, "no"], "yes", "no")
    assert (y.tolist(), known.tolist()) == ([True, False, False], [True, False, True])
    assert "'maybe' in row 2" in refusal(read_labels, ["yes", "maybe"], "yes", "no")


@pytest.mark.parametrize(
    ("columns", "spec", "words"),
    [
        ({"y": ["a", "b", "a"]}, {}, "'a', 'b': set positive"),
        ({"y": ["yes", "no", "maybe"]}, {}, "3 labels"),
        ({"y": [1, 1, None]}, {}, "only one class"),
        ({"y": [None] * 3}, {}, "No rows are left"),
        ({}, {"positive": "yes"}, "positive is 'yes'"),
        ({}, {"target": "z"}, "no column 'z' (named as target). Its columns are 'x', 'y'"),
        ({}, {"exclude": ["z"]}, "no column 'z'"),
        ({}, {"features": ["x", "y"]}, "'y' is the target"),
        ({}, {"weight": "y"}, "both target and weight"),
        ({"x": [1, None, 3]}, {"missing": "error"}, "'x' has no value in row 2"),
        ({"x": [1, float("inf"), 3]}, {}, "row 2, which is not a finite"),
        ({"x": [[1], 2, 3]}, {}, "neither numbers, dates nor text"),
        ({"w": [1, -1, 1]}, {"weight": "w"}, "row 2, and a weight cannot be negative"),
        ({"o": [1, 1, None]}, {"offset": "o"}, "row 3, and every row needs its offset"),
        (
            {"t": ["May", "June", "May"]},
            {"validation": Validation(folds=2, order_by="t")},
            "numbers or dates",
        ),
    ],
)
def test_a_table_is_refused_with_its_cause(columns, spec, words):
    assert words in refusal(prepared, table(**{"x": [1, 2, 3], "y": [0, 1, 1]} | columns), **spec)


def test_dropped_rows_are_counted_and_leave_no_trace():
    rows = table(c=["a", "b", "gone", "gone", None, "b"], w=[1, 2, 0, 1, 1, 3], y=[0, 1, 7, None, 1, 0])
    training = prepared(rows, weight="w", missing="drop")
    assert training.dropped == {"no_target": 1, "zero_weight": 1, "missing": 1}
    assert (training.inputs[0].levels, contents(training.inputs)) == (["a", "b"], {"c": ["a", "b", "b"]})
    assert (training.weight.tolist(), training.y.tolist()) == ([1, 2, 3], [False, True, False])
    assert "Dropped 1 row with no target." in training.warnings


def test_columns_with_another_role_are_read_and_are_no_features():
    rows = table(
        x=[1, 2, 3],
        o=["0.5", 1, 2],
        g=["b", "a", "b"],
        t=["2 Jan 1970", "1970-01-01", "1970-01-05"],
        y=[0, 1, 1],
    )
    options = {"offset": "o", "hyperparameters": Hyperparameters(cluster="g")}
    training = prepared(rows, validation=Validation(folds=2, order_by="t"), **options)
    assert list(contents(training.inputs)) == ["x"]
    assert [vector.tolist() for vector in (training.offset, training.cluster, training.order)] == [
        [0.5, 1, 2],
        [1, 0, 1],
        [1, 0, 4],
    ]
    assert prepared(rows, features=["x"], validation=Validation(folds=2, group="g")).group.tolist() == [
        1,
        0,
        1,
    ]


def test_levels_are_limited():
    examples = Examples(table(c=["a", "b", "c"], y=[0, 1, 1]))
    assert len(prepare(examples, Spec(target="y"), Limits(levels=3)).inputs[0].levels) == 3
    assert "'c' has more" in refusal(
        prepare, examples, Spec(target="y"), Limits(levels=2), kind=TooLargeError
    )


def test_float_columns_and_matrices_are_not_copied():
    values = np.array([[0.5, 1], [1.5, 2]], dtype=np.float32)
    assert prepare(Examples(Matrix(values), [0, 1]), Spec()).inputs.values is values
    assert np.shares_memory(prepared(pa.table({"x": values[0], "y": [0, 1]})).inputs[0].values, values)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_a_matrix_gives_its_columns_roles_by_name(kind):
    matrix = Matrix(kind(np.array([[1.0, 5, 0], [2, 6, 3], [3, 7, 4]])), ["a", "o", "b"])
    training = prepare(Examples(matrix, [0, 0, 1], [1, 0, 2]), Spec(offset="o"))
    assert type(training.inputs.values) is type(matrix.values)
    assert sparse.csr_array(training.inputs.values).toarray().tolist() == [[1, 0], [3, 4]]
    assert (training.inputs.names, training.offset.tolist()) == (["a", "b"], [5, 7])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"y": [0]}, "y has 1 value but the data has 2 rows"),
        ({"y": None}, "needs y"),
        ({"y": [0, None]}, "y has no value in row 2"),
        ({"sample_weight": [0, 0]}, "No rows are left"),
        ({"rows": Matrix(np.array([[1, 2], [3, np.nan]]))}, "row 2, column 2"),
        ({"rows": Matrix(np.eye(2), ["a"])}, "1 name but X has 2 columns"),
        ({"rows": Matrix(np.eye(2), ["a", "a"])}, "duplicate name 'a'"),
    ],
)
def test_a_matrix_is_refused_with_its_cause(changes, words):
    assert words in refusal(prepare, Examples(**{"rows": Matrix(np.eye(2)), "y": [0, 1]} | changes), Spec())


@pytest.mark.parametrize("name", ["day", "Week", "age_years", "dose (mg)", "x", "t"])
def test_a_measure_that_happens_to_count_the_rows_is_a_feature(name):
    rows = table(**{name: list(range(40)), "X": list(range(1, 41))}, z=[0.5] * 40, y=[0, 1] * 20)
    assert list(contents(prepared(rows).inputs)) == [name, "z"]


def test_phone_numbers_and_dates_as_digits_are_left_out_but_large_amounts_are_not():
    rows = table(
        phone=[5551234000 + 7 * row for row in range(40)],
        CASEID=[100 + 3 * row for row in range(40)],
        opened=[None, *(20240101.0 + row % 28 for row in range(39))],
        revenue=[20240101 + 977 * row for row in range(40)],
        year=list(range(1980, 2020)),
        y=[0, 1] * 20,
    )
    assert list(prepared(rows).ignored) == ["phone", "CASEID", "opened"]
    assert contents(prepared(rows, features=["opened"]).inputs)["opened"][:2] == [None, 19723]


def test_a_day_that_its_month_lacks_is_no_date_in_any_format():
    for texts, spelling in [(["31/02/2030", "01/03/2030"], "%d/%m/%Y"), (["300231", "300301"], "%y%m%d")]:
        np.testing.assert_equal(parse_dates(pa.array(texts), spelling).days, [np.nan, 21974])
