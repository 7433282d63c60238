"""What a caller who may only score learns from errors and warnings."""

import numpy as np
import pyarrow as pa
import pytest

from logitfit.data import Matrix
from logitfit.errors import InputError
from logitfit.inputs.schema import CategoryFeature, NumberFeature, Schema
from logitfit.scoring.scorer import ScoreOptions, Scorer
from logitfit.values.spelling import Spelling
from tests.support.equations import equation_of

SCHEMA = Schema(
    features=[
        CategoryFeature(name="ward", levels=["Oncology", "Psychiatry"], shares=[0.5, 0.5]),
        NumberFeature(name="fee", mean=6543.0),
        NumberFeature(name="rate", mean=0.456),
        NumberFeature(name="born", type="date", mean=3456.0, date_format="%d/%m/%Y"),
    ],
    target="relapse",
    offset="shift",
    missing_values=["withheld"],
    spellings={
        "ward": Spelling(any_case=True, variants=("ONCOLOGY",)),
        "fee": Spelling(currency="£", decimal="."),
        "rate": Spelling(unit="percent"),
        "shift": Spelling(currency="£"),
    },
    ranges={"fee": (4321, 8765), "rate": (0.345, 0.567), "born": (2345, 4567), "shift": (-3.21, 3.21)},
    other_columns=["surname"],
)
SECRETS = ["oncology", "psychiatry", "£", "withheld", "relapse", "surname", "above 1", "197", "198"]
SECRETS += ["321", "3.21", "345", "456", "543", "567", "765"]
SCORER = Scorer(equation_of(SCHEMA, alpha=0, beta=[0.0] * 5))
SOUND = {"ward": "Oncology", "fee": "5000", "rate": "40%", "born": "01/02/1980", "shift": "0"}


def said(rows, **options):
    try:
        [scores] = SCORER.score([rows], ScoreOptions(**options))
    except InputError as error:
        return str(error)
    return " ".join(scores.warnings)


def with_second(column, value):
    return pa.Table.from_pylist([SOUND, SOUND | {column: value}])


@pytest.mark.parametrize("unknown", ["error", "average", "null"])
@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("ward", "Oncolgy", "never saw"),
        ("ward", None, "no gaps"),
        ("fee", "€5000", "another currency"),
        ("fee", "22%", "drop the %"),
        ("fee", "1:30:00", "duration"),
        ("fee", "9000000", "far outside"),
        ("fee", "dear", "not a number"),
        ("rate", "40", "had a %"),
        ("born", "2090-01-01", "far outside"),
        ("born", "12/31/2000", "date_format"),
        ("born", "soon", "not a date"),
        ("shift", "€1", "another currency"),
        ("shift", "2%", "drop the %"),
    ],
)
def test_a_message_names_the_callers_fault_and_nothing_of_training(column, value, cause, unknown):
    message = said(with_second(column, value), unknown=unknown, discreet=True)
    assert f"Column {column!r} has {repr(value) if value else 'no value'} in row 2" in message
    assert cause in message
    assert [secret for secret in SECRETS if secret in message.lower()] == []


def test_a_matrix_is_no_way_round():
    matrix = Matrix(np.array([[7.0, 5000, 0.4, 3000, 0]]), list(SOUND))
    assert "never saw: correct it" in said(matrix, discreet=True)


def test_other_callers_are_told_what_training_had():
    assert "never saw (it had 'Oncology', 'Psychiatry'): " in said(with_second("ward", "Oncolgy"))
    assert "training was in £." in said(with_second("fee", "€5000"))
    assert "training had numbers above 1 and no %, so" in said(with_second("fee", "22%"))
