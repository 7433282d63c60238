"""The quick path for small requests must be indistinguishable from the general one."""

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logitfit.scoring.margins import Effects
from logitfit.scoring.quick import QuickScorer
from tests.scoring.test_predict import STREAM, encode, send_file
from tests.scoring.test_scorer import EQUATION, numeric

ODD = st.sampled_from(
    [
        None,
        True,
        False,
        "",
        "NA",
        "3",
        " pro ",
        "PRO",
        1234,
        1234.0,
        "1234.0",
        99,
        -0.0,
        1.7e308,
        2**63,
        [1],
        {},
    ]
)
NUMBER = st.one_of(st.floats(-100, 100), st.integers(-100, 100))
ROW = st.fixed_dictionaries(
    {
        "income": NUMBER,
        "age": st.none() | NUMBER,
        "plan": st.sampled_from(["basic", "pro", "=team", None]),
        "zip": st.sampled_from(["01234", "1234", 99, 99.0]),
        "shift": NUMBER,
    }
)
CHANGES = st.dictionaries(
    st.sampled_from(["income", "age", "plan", "zip", "shift", "Age", "x"]), ODD, max_size=1
)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "unknown": st.sampled_from(["average", "null", "x"]),
        "threshold": st.floats(0, 1.1) | st.none(),
    },
)


def assert_paths_agree(api, request):
    # Only the general path knows `explain`.
    quick, general = (api.post("/predict", json=body) for body in (request, {**request, "explain": False}))
    assert quick.status_code == general.status_code < 500
    assert quick.json() == general.json()
    assert quick.headers.keys() == general.headers.keys()


@settings(max_examples=200)
@given(rows=st.lists(ROW, min_size=1, max_size=3), changes=CHANGES, options=OPTIONS)
def test_named_rows(api, loan_model, rows, changes, options):
    assert_paths_agree(api, {"model": loan_model, "data": [*rows[1:], rows[0] | changes], **options})


@settings(max_examples=150)
@given(
    rows=st.lists(st.lists(NUMBER, min_size=2, max_size=2), max_size=3),
    last=st.lists(NUMBER | ODD, min_size=1, max_size=3) | ODD,
    repeats=st.sampled_from([1, 3000]),
    options=OPTIONS,
)
def test_matrices(api, toy_model, rows, last, repeats, options):
    assert_paths_agree(api, {"model": toy_model, "X": [*rows * repeats, last], **options})


COLUMN = st.one_of(
    st.builds(pa.array, st.lists(values, min_size=3, max_size=3), st.just(kind))
    for values, kind in [
        (st.floats(-100, 100), pa.float64()),
        (st.floats() | st.none(), pa.float64()),
        (st.floats(-100, 100), pa.float32()),
        (st.integers(-(2**63), 2**63 - 1), pa.int64()),
        (st.booleans(), pa.bool_()),
        (st.sampled_from(["1", "x"]), pa.string()),
    ]
)


@settings(max_examples=150)
@given(
    st.tuples(COLUMN, COLUMN),
    st.sampled_from(["ab", "ba", "aa", "aB", "ac"]),
    st.sampled_from([None, 100, -20]),
)
def test_arrow_streams(api, toy_model, columns, names, cut):
    content = encode(pa.table(list(columns), list(names)), STREAM)[:cut]
    quick, general = (
        send_file(api, content, STREAM, STREAM, model=toy_model, **more) for more in ({}, {"explain": False})
    )
    assert quick.status_code == general.status_code < 500
    assert (quick.content, quick.headers.keys()) == (general.content, general.headers.keys())


def test_everyday_rows_do_take_the_quick_path():
    row = {"plan": None, "age": None, "zone": 2, "debt": 1, "shift": 0.5, "id": "extra"}
    margin = -0.3 + 0.3 + (0.02 * 40 - 0.7) + 0.9 - 0.4 + 0.5
    assert QuickScorer(Effects(EQUATION)).named([row]) == pytest.approx([margin])
    assert QuickScorer(Effects(numeric([1.0, 2.0]))).matrix([[1, 0.5]]) == pytest.approx([2.25])
    batch = pa.record_batch({"x1": [0.5], "x0": [1]})
    assert QuickScorer(Effects(numeric([1.0, 2.0]))).batch(batch) == pytest.approx([2.25])
