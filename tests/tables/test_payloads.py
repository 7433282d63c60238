import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitd.payloads.body import parse_body
from logitd.payloads.storage import load_examples, write_payload
from logitfit.base.limits import Limits
from logitfit.data import Matrix
from logitfit.errors import TooLargeError
from tests.tables.samples import refusal

CSR = {"shape": [2, 3], "indptr": [0, 1, 3], "indices": [2, 1, 0], "data": [1, 2.5, 3]}


@pytest.fixture(params=[0, 5000], ids=["small", "large"])
def parse(request):
    """Large bodies take another parser, which must agree."""

    def parse(body, **limits):
        text = body if isinstance(body, str) else json.dumps(body)
        return parse_body(text.encode() + b" " * request.param, Limits(**limits))

    return parse


def test_rows_are_split_from_the_small_fields(parse):
    fields = {"model": "m", "hyperparameters": {"bounds": {"a": [None, 0]}}}
    payload = parse({"X": [[1, 2.5], [True, 10**20]], "y": [0, 1], "feature_names": ["a", "b"], **fields})
    assert payload.fields == fields
    assert (payload.rows.values.tolist(), payload.rows.names) == ([[1, 2.5], [1, 1e20]], ["a", "b"])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"X": [[1, 2], [3], [4, 5, 6]]}, "row 2 has 1 value but row 1 has 2"),
        ({"X": [1, 2]}, "Row 1 of X is not a list"),
        ({"X": [[1, 2], [3, "4"]]}, "text in row 2, column 2"),
        ({"X": [[None]]}, "null in row 1"),
        ({"X": [[1, []], [2, [3, 4]]]}, "a list in row 1, column 2"),
        ({"X": "text"}, "X must be a list of rows"),
        ({"X": {"a": [1]}}, "Named columns go in data"),
        ({"X": CSR | {"shape": [2]}}, "X.shape"),
        ({"X": CSR | {"indptr": [0, 3]}}, "2 rows need 3"),
        ({"X": CSR | {"indptr": [0, 4, 3]}}, "never fall"),
        ({"X": CSR | {"indices": [2, 1, -1]}}, "row 2 has one outside"),
        ({"X": CSR | {"indices": [3, 1, 0]}}, "row 1 has one outside"),
        ({"X": CSR | {"indices": [0.5, 1, 0]}}, "whole numbers"),
        ({"X": CSR | {"indices": [2**63, 1, 0]}}, "whole numbers"),
        ({"X": CSR | {"data": [[1], 2, 3]}}, "X.data must be"),
        ({"X": CSR | {"data": [1]}}, "X.data has 1"),
        ({"X": [[1]], "y": [[1]]}, "y must be a flat list"),
        ({"X": [[1]], "feature_names": [1]}, "list of names"),
        ({"X": [[1]], "data": []}, "exactly one"),
        ({}, "exactly one"),
        ({"data": [{"a": 1}, [1]]}, "Row 2 is not an object"),
        ({"data": {"a": [1, 2], "b": [1]}}, "'b' has 1 value but column 'a' has 2"),
        ({"data": {"a": 1}}, "list of rows"),
        ({"data": [{"a": 1}], "feature_names": ["a"]}, "use features"),
        ('{"X": [[1], [NaN]]}', "NaN or infinity at line 1"),
        ('{"X": [[-Infinity]]}', "NaN or infinity"),
        ('{"X": [[1e999]]}', "NaN or infinity"),
        ('{"X": [[1]', "not valid JSON"),
        ("age,plan", "To send a file"),
        ('["X"]', "must be a JSON object"),
        ('{"X": ' + "[" * 100_000, "nested 100,001 levels deep"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_body_is_refused_with_its_cause(parse, body, words):
    assert words in refusal(lambda: parse(body).examples())


@pytest.mark.parametrize(
    ("body", "limits"),
    [
        ({"X": [[1], [2]]}, {"rows": 1}),
        ({"X": [[1, 2]]}, {"columns": 1}),
        ({"X": CSR}, {"sparse_columns": 2}),
        ({"X": CSR | {"shape": [2, 10**15]}}, {}),
        ({"data": {"a": [1, 2]}}, {"rows": 1}),
        ({"data": [{"a": 1}, {"b": 1}]}, {"columns": 1}),
        ({"data": [{str(row): 1} for row in range(10_000)]}, {}),
    ],
)
def test_rows_and_columns_are_limited(parse, body, limits):
    assert "limit" in refusal(lambda: parse(body, **limits).rows, kind=TooLargeError)


@given(st.text('[]{}"\\a', max_size=12), st.integers(0, 5))
def test_brackets_in_text_are_no_nesting(text, lists):
    value = text
    for _ in range(lists):
        value = [text, value]
    body = json.dumps({"a": value, "b": {}}).encode()
    assert parse_body(body, Limits(json_depth=max(lists + 1, 2))).fields["a"] == value
    assert "nested" in refusal(parse_body, body, Limits(json_depth=max(lists, 1)))


def test_a_job_gets_back_what_was_sent(parse):
    def stored(rows=None, **body):
        write_payload(parse(body), sink := pa.BufferOutputStream())
        return load_examples(sink.getvalue(), rows)

    dense = stored(X=[[1, 2], [3, 4]], y=["a", "b"], sample_weight=[1, 0.5], feature_names=["p", "q"])
    assert (dense.rows.values.tolist(), dense.rows.names) == ([[1, 2], [3, 4]], ["p", "q"])
    assert (dense.y.to_pylist(), dense.sample_weight.to_pylist()) == (["a", "b"], [1, 0.5])
    assert stored(X=CSR).rows.values.toarray().tolist() == [[0, 0, 1], [3, 2.5, 0]]
    assert stored(data=[{"a": 1}, {"b": "x"}]).rows.to_pydict() == {"a": [1, None], "b": [None, "x"]}
    uploaded = Matrix(np.eye(2))
    assert stored(uploaded, y=[0, 1]).rows is uploaded
