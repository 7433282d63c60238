import io
import math

import numpy as np
import pytest
from scipy import sparse

from tests.support.service import ok, refused
from tests.tables.samples import as_text

SMALL = b"x,plan,opened,y\n1,pro,2024-01-31,1\nNA,pro,2024-02-01,0\n4,basic,,1\n"


def test_an_upload_answers_with_a_profile(api):
    dataset = api.upload(SMALL)
    x, plan, opened, _ = dataset["columns"]
    assert (dataset["rows"], x["name"], x["type"], x["missing"]) == (3, "x", "number", 1)
    assert [x["summary"][key] for key in ("min", "max", "mean")] == [1, 4, 2.5]
    assert (plan["type"], plan["summary"]["commonest"]) == ("category", {"pro": 2, "basic": 1})
    assert (opened["type"], opened["missing"], opened["summary"]["max"]) == ("date", 1, "2024-02-01")
    assert ok(api.get(f"/datasets/{dataset['id']}")) == dataset
    assert dataset in api.items("/datasets", limit=50)


@pytest.mark.parametrize("repeats", [1, 40_000])
def test_multipart_stores_what_the_raw_body_does(api, repeats):
    content = SMALL + SMALL.partition(b"\n")[2] * repeats
    sent = ok(api.post("/datasets", files={"file": ("people.csv", content)}), 201)
    assert (sent["rows"], sent["columns"]) == (3 + 3 * repeats, api.upload(content)["columns"])


def test_a_multipart_body_must_be_just_a_whole_file(api):
    refused(api.post("/datasets", files={"other": SMALL}), "`file`")
    refused(api.post("/datasets", files={"file": SMALL}, data={"decimal": ","}), "query")
    cut_short = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + SMALL
    for content, words in [(cut_short, "cut short"), (b"--b\r\nno header\r\n\r\n", "malformed")]:
        headers = {"Content-Type": "multipart/form-data; boundary=b"}
        refused(api.post("/datasets", content=content, headers=headers), words)


def test_query_options_settle_the_reading(api):
    content = b'"a,b";d;n\n1;01/02/2024;1.234\n2;?;-\n'
    assert [bool(column["problem"]) for column in api.upload(content, missing_values="?,-")["columns"]] == [
        False,
        True,
        True,
    ]
    options = {
        "types": "a,b:category",
        "missing_values": ["?", "-"],
        "date_format": "%d/%m/%Y",
        "decimal": ",",
    }
    code, date, number = api.upload(content, **options)["columns"]
    assert (code["type"], date["summary"]["min"], number["summary"]["min"]) == (
        "category",
        "2024-02-01",
        1234,
    )
    refused(api.post("/datasets?types=d:colour", content=content), "column:type")
    refused(api.post("/datasets?decimals=,", content=content), "decimals")


def test_a_model_outlives_its_data_set_and_so_does_an_accepted_job(api):
    dataset = api.upload(as_text().encode())["id"]
    job = api.submit(dataset=dataset, target="left")
    ok(api.delete(f"/datasets/{dataset}"), 204)
    model = api.finish(job)["model"]
    row = {"plan": "basic", "age": None, "income": 5, "zip": "01234"}
    assert 0 < api.predict(model, data=[row])["probabilities"][0] < 1
    refused(api.get(f"/datasets/{dataset}"), dataset, status=404)
    refused(api.delete(f"/datasets/{dataset}"), status=404)
    refused(api.post("/train", json={"dataset": dataset, "target": "left"}), status=404)


def test_a_sparse_upload_trains_with_y_and_scores(api):
    file = io.BytesIO()
    sparse.save_npz(file, sparse.csr_array(np.repeat([[0], [1]], 4, axis=0)))
    dataset = api.upload(file.getvalue(), "application/octet-stream")
    assert (dataset["rows"], dataset["sparse"]) == (8, {"columns": 1, "values": 4})
    model = api.train(dataset=dataset["id"], y=[1, 0, 0, 0, 1, 1, 1, 0], feature_names=["word"])
    assert (model["terms"], model["beta"]) == (["word"], [pytest.approx(math.log(9))])
    scores = api.predict(model["ref"], dataset=dataset["id"])["probabilities"]
    assert scores == pytest.approx([0.25] * 4 + [0.75] * 4)
