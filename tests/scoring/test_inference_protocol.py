import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.support.service import ok

PROBABILITIES = np.array([[0.25, 0.75], [0.75, 0.25]])


@pytest.fixture
def client(service):
    with triton.InferenceServerClient(f"127.0.0.1:{service.port}") as connected:
        yield connected


def tensor(name, values, **options):
    described = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return described.set_data_from_numpy(values, **options)


def test_health_and_metadata(client, loan_model):
    assert client.is_server_live() and client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert client.is_model_ready("scoring-loans") and client.is_model_ready("scoring-loans", "1")
    assert not client.is_model_ready("scoring-loans", "2") and not client.is_model_ready("absent")
    metadata = client.get_model_metadata("scoring-loans")
    assert metadata == client.get_model_metadata("scoring-loans", "1")
    assert (metadata["name"], metadata["versions"]) == ("scoring-loans", ["1"])
    assert {each["name"]: each["datatype"] for each in metadata["inputs"] + metadata["outputs"]} == {
        **dict.fromkeys(["income", "age", "shift", "predict_proba"], "FP64"),
        **dict.fromkeys(["plan", "zip", "predict"], "BYTES"),
    }


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.int64, np.uint8, bool])
def test_one_matrix(client, toy_model, dtype, binary):
    result = client.infer(
        "scoring-toy", [tensor("X", np.eye(2, dtype=dtype), binary_data=binary)], request_id="7"
    )
    assert result.as_numpy("predict_proba") == pytest.approx(PROBABILITIES, abs=1e-6)
    assert result.as_numpy("predict").tolist() == [[1], [0]]
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("7", "1")


@pytest.mark.parametrize("binary", [True, False])
def test_a_tensor_for_each_feature_scores_as_predict_does(client, api, loans, loan_rows, loan_model, binary):
    numbers = [tensor(name, loans[name].to_numpy()) for name in ("shift", "age", "income")]
    texts = [tensor(n, loans[[n]].fillna("").to_numpy(object), binary_data=binary) for n in ("zip", "plan")]
    outputs = [triton.InferRequestedOutput("predict", binary), triton.InferRequestedOutput("predict_proba")]
    result = client.infer("scoring-loans@latest", texts + numbers, outputs=outputs)
    want = api.predict(loan_model, data=loan_rows)
    assert result.as_numpy("predict_proba")[:, 1].tolist() == want["probabilities"]
    assert result.as_numpy("predict").ravel().astype(str).tolist() == want["labels"]


def test_a_big_tensor(client, toy_model):
    result = client.infer("scoring-toy", [tensor("X", np.tile(np.eye(2), (60_000, 1)))], model_version="1")
    assert np.abs(result.as_numpy("predict_proba") - np.tile(PROBABILITIES, (60_000, 1))).max() < 1e-6


def test_a_refusal_reaches_the_client_in_words(client, toy_model):
    with pytest.raises(InferenceServerException, match=r"shape \[1, 3\].*2 columns"):
        client.infer("scoring-toy", [tensor("X", np.ones((1, 3)))])
    with pytest.raises(InferenceServerException, match="absent"):
        client.infer("absent", [tensor("X", np.ones((1, 3)))])


def infer(api, *inputs, **fields):
    inputs = [
        {"name": "X", "shape": [2, 2], "datatype": "FP64", "data": [1, 0, 0, 1], **each} for each in inputs
    ]
    return api.post("/v2/models/scoring-toy/infer", json={"inputs": inputs, **fields})


def test_json_data_may_be_nested_text_or_one_flat_row(api, toy_model):
    want = ok(infer(api, {}))
    assert [output["name"] for output in want["outputs"]] == ["predict", "predict_proba"]
    assert ok(infer(api, {"data": [[1, 0], [0, 1]]})) == want
    assert ok(infer(api, {"datatype": "BYTES", "data": list("1001")})) == want
    assert ok(infer(api, {"shape": [2], "data": [1, 0]}))["outputs"][0]["data"] == [1]
    assert ok(infer(api, {"shape": [0, 2], "data": []}))["outputs"][1]["shape"] == [0, 2]


def test_an_mlserver_codec_gets_the_one_output_that_it_can_decode(api, toy_model):
    [output] = ok(infer(api, {}, parameters={"content_type": "np"}))["outputs"]
    assert (output["name"], output["shape"], output["parameters"]) == (
        "predict",
        [2, 1],
        {"content_type": "np"},
    )


def test_a_gap_needs_a_rule(api, toy_model):
    gap = {"data": [None, 0, 0, 1]}
    assert "'a'" in ok(infer(api, gap), 400)["error"]
    reply = ok(infer(api, gap, parameters={"unknown": "average"}))
    assert reply["outputs"][1]["data"][:2] == pytest.approx([0.5, 0.5], abs=1e-6)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([{"data": [1, 2, 3]}], "3 values"),
        ([{"data": [[1], [2, 3, 4]]}], "shape"),
        ([{"data": [1, 2, 3, "x"]}], "not FP64"),
        ([{"data": [1, 2, 3, {}], "datatype": "BYTES"}], "not BYTES"),
        ([{"data": [1, 2, 3, 0.5], "datatype": "INT64"}], "not INT64"),
        ([{"data": [{}] * 4, "datatype": "BOOL"}], "not BOOL"),
        ([{"datatype": "COMPLEX"}], "datatype"),
        ([{"shape": [-1, 2]}], "shape"),
        ([{"parameters": {"binary_data_size": 32}}], "0 values"),
        ([{"name": "a", "shape": [4]}], "'b'"),
        ([{"name": "a", "shape": [4]}, {"name": "b", "shape": [1], "data": [1]}], "same n"),
        ([{"name": "a", "shape": [4]}] * 2, "duplicate"),
        ([], "inputs"),
    ],
)
def test_a_bad_request_is_a_400_in_the_protocols_form(api, toy_model, inputs, words):
    reply = ok(infer(api, *inputs), 400)
    assert list(reply) == ["error"] and words in reply["error"]


def test_one_tensor_of_text_may_hold_numbers_too(api, loan_model):
    row = {"income": 50.5, "age": None, "plan": "pro", "zip": "01234", "shift": 0}
    tensor = {"name": "X", "shape": [1, 5], "datatype": "BYTES", "data": list(row.values())}
    reply = api.post(f"/v2/models/{loan_model}/infer", json={"inputs": [tensor]}).json()
    assert reply["outputs"][1]["data"][1:] == api.predict(loan_model, data=[row])["probabilities"]
