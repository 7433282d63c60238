import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import random_array
from sklearn import metrics as reference

from logitfit.data import Matrix
from logitfit.metrics.bins import decile_edges
from logitfit.metrics.profile import MAX_FEATURES, profile_training
from logitfit.scoring.margins import Effects
from logitfit.values.columns import TrainingSet
from tests.scoring.test_scorer import numeric
from tests.support.service import ok, refused


def evaluate(api, model, **request):
    return ok(api.post(f"/models/{model}/evaluate", json=request))


def test_the_training_rows_give_the_training_metrics_and_no_drift(api, loans, loan_rows, loan_model):
    trained = ok(api.get(f"/models/{loan_model}"))["metrics"]["train"]
    reply = evaluate(api, loan_model, data=loan_rows)
    assert (reply["model"], reply["rows"], reply["warnings"]) == (loan_model, 600, [])
    for name in ("log_loss", "auc", "accuracy", "brier", "average_precision", "ks", "confusion"):
        assert reply["metrics"][name] == pytest.approx(trained[name])
    features = reply["drift"]["features"]
    assert [reply["drift"]["score"], *(each["psi"] for each in features.values())] == pytest.approx([0] * 5)
    assert features["age"]["missing_rate"] == pytest.approx(features["age"]["training_missing_rate"])
    assert evaluate(api, loan_model, dataset=api.upload(loans.to_csv(index=False).encode())["id"]) == reply


def test_drift_is_measured_without_labels_and_names_what_moved(api, loans, loan_rows, loan_model):
    rows = [{**row, "income": row["income"] + 10} for row in loan_rows]
    for index, row in enumerate(rows):
        del row["late"]
        row.update({"zip": "new"} if index < 60 else {"income": None} if index < 90 else {})
    reply = evaluate(api, loan_model, data=rows)
    features = reply["drift"]["features"]
    assert reply["metrics"] is None and "'late'" in reply["warnings"][-1]
    assert reply["drift"]["score"] > 0.25 and features["income"]["psi"] > 0.25
    assert features["plan"]["psi"] == pytest.approx(0)
    assert (features["zip"]["unseen_rate"], features["income"]["missing_rate"]) == pytest.approx((0.1, 0.05))

    expected = np.append(loans.zip.value_counts().sort_index() / 600, 1e-4)
    actual = np.append(loans.zip[60:].value_counts().sort_index() / 600, 0.1)
    assert features["zip"]["psi"] == pytest.approx(np.sum((actual - expected) * np.log(actual / expected)))


def test_metrics_of_new_rows_equal_scikit_learns_across_batches(api, toy_model):
    random = np.random.default_rng(1)
    X, weight = random.normal(size=(70_000, 2)).round(2) * [1, 0], random.integers(0, 3, 70_000)
    y = random.random(70_000) < 0.3 + 0.4 * (X[:, 0] > 0)
    p = np.array(api.predict(toy_model, X=X.tolist())["probabilities"])
    request = {
        "X": X.tolist(),
        "y": y.astype(int).tolist(),
        "sample_weight": weight.tolist(),
        "threshold": 0.3,
    }
    got = evaluate(api, toy_model, **request)["metrics"]
    assert got["log_loss"] == pytest.approx(reference.log_loss(y, p, sample_weight=weight))
    assert got["auc"] == pytest.approx(reference.roc_auc_score(y, p, sample_weight=weight))
    assert got["accuracy"] == pytest.approx(reference.accuracy_score(y, p > 0.3, sample_weight=weight))


def test_sparse_rows_evaluate_as_dense_ones(api, toy_model):
    sparse = {"shape": [4, 2], "indptr": [0, 1, 1, 3, 4], "indices": [0, 0, 1, 1], "data": [1, -2, 1, 3]}
    labels = {"y": [1, 0, 0, 1], "sample_weight": [1, 2, 3, 4]}
    dense = evaluate(api, toy_model, X=[[1, 0], [0, 0], [-2, 1], [0, 3]], **labels)
    assert evaluate(api, toy_model, X=sparse, **labels) == dense


def test_rows_with_no_label_or_no_score_stay_out_of_the_metrics(api, loan_rows, loan_model):
    extra = [{**loan_rows[0], "late": None}, {**loan_rows[0], "zip": "new"}]
    reply = evaluate(api, loan_model, data=loan_rows + extra, unknown="null")
    assert reply["metrics"] == evaluate(api, loan_model, data=loan_rows)["metrics"]
    assert reply["rows"] == 602 and len(reply["warnings"]) == 2


def test_a_weight_column_counts_as_repeated_rows(api, toy_model):
    data = {"a": [0, 1, 1, 0], "b": [0, 0, 0, 1], "won": [0, 1, 0, 1], "n": [3, 2, 1, 0]}
    weighted = evaluate(api, toy_model, data=data, target="won", weight="n")
    repeated = pa.table(data).take(np.repeat(range(4), data["n"])).to_pydict()
    plain = evaluate(api, toy_model, data=repeated, target="won")
    assert weighted["drift"] == plain["drift"]
    assert weighted["metrics"] == plain["metrics"] | {"rows": 3}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"X": [[0, 0]], "y": [0, 1]}, ["y has 2 values", "1 row"]),
        ({"X": [[0, 0]], "y": ["maybe"]}, ["'maybe'", "labels"]),
        ({"X": [[0, 0]], "sample_weight": [0]}, ["weight above 0"]),
        ({"X": []}, ["at least one row"]),
        ({"data": [{"a": 0, "b": 0}], "target": "won"}, ["'won'"]),
        ({"data": [{"a": None, "b": 0}], "unknown": "error"}, ["'a'"]),
        ({"X": [[0, 0]], "explain": True}, ["explain"]),
    ],
)
def test_a_bad_evaluation_names_its_cause(api, toy_model, fields, words):
    refused(api.post(f"/models/{toy_model}/evaluate", json=fields), *words)


@pytest.mark.parametrize(
    ("values", "edges"),
    [
        (np.arange(100.0), np.arange(9.5, 90, 10)),
        (np.repeat([0.0, 1], [2, 98]), [0.5]),
        (np.repeat([0.0, 1, 2, np.nan], [2, 96, 2, 50]), [0.5, 1.5]),
        (np.full(5, 3.0), [3 - 3e-6, 3 + 3e-6]),
    ],
)
def test_bins_part_even_a_lopsided_column(values, edges):
    assert decile_edges(values, None) == pytest.approx(edges, abs=1e-9)
    distinct, counts = np.unique(values, return_counts=True)
    assert decile_edges(distinct, counts.astype(float)) == pytest.approx(edges, abs=1e-9)


def profile(equation, values, y):
    training = TrainingSet(inputs=Matrix(values), y=y)
    return profile_training(
        equation, training, equation.probabilities(Effects(equation).margins(training.inputs))
    )


def test_a_sample_of_sorted_rows_with_rare_positives_stands_for_all_of_them():
    values = np.linspace(0, 1, 200_000)[:, None]
    y = (np.arange(200_000) % 100 == 0) & (values[:, 0] > 0.5)
    found = profile(numeric([2.0]), values, y)
    [feature] = found.features
    assert found.rows < 12_000
    assert feature.shares[:-1] == pytest.approx(np.diff([0, *feature.edges, 1]), abs=0.01)
    assert (feature.observed[0], feature.observed[-2]) == (0, pytest.approx(0.01, rel=0.15))
    assert feature.importance == pytest.approx(2 / 12**0.5, rel=0.02)


def test_a_wide_sparse_model_keeps_only_the_features_that_matter():
    values = random_array((500, 20_000), density=0.05, format="csr", rng=0)
    beta = (np.arange(20_000) % 20 == 3) * 0.01
    found = profile(numeric(beta), values, np.arange(500) % 2 == 0)
    assert [feature.name for feature in found.features] == [f"x{index}" for index in np.flatnonzero(beta)]
    assert len(found.features) == MAX_FEATURES


@pytest.mark.parametrize("usual", [0, 2.5, 99])
def test_drift_sees_the_rest_of_a_column_that_is_mostly_one_value(api, usual):
    def rows(scale):
        return {"late": [usual if row % 12 else scale * (1 + row % 5) for row in range(1200)]}

    ref = api.train(data=rows(1), y=[row % 7 < 2 for row in range(1200)])["ref"]
    same, grown = (ok(api.post(f"/models/{ref}/evaluate", json={"data": rows(scale)})) for scale in (1, 10))
    assert same["drift"]["features"]["late"]["psi"] < 1e-9
    assert grown["drift"]["features"]["late"]["psi"] > 0.25
