"""The scorer against a design matrix written out by hand."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import expit
from scipy.stats import norm

from logitfit.data import Matrix
from logitfit.errors import InputError, TooLargeError
from logitfit.inputs.schema import CategoryFeature, NumberFeature, Schema
from logitfit.inputs.selection import recode
from logitfit.model.records import Covariance
from logitfit.scoring.margins import Effects
from logitfit.scoring.scorer import ScoreOptions, Scorer
from logitfit.values.columns import CategoryColumn, NumberColumn
from tests.support.equations import equation_of

SCHEMA = Schema(
    features=[
        CategoryFeature(
            name="plan", levels=["a", "b", "c"], shares=[0.2, 0.3, 0.4], missing_share=0.1, reference="b"
        ),
        NumberFeature(name="age", mean=40.0, missing_share=0.2),
        CategoryFeature(name="zone", levels=["1", "2"], shares=[0.75, 0.25]),
        NumberFeature(name="debt", mean=2.0),
    ],
    offset="shift",
)
BETA = np.array([0.5, -1.0, 0.3, 0.02, -0.7, 0.1, 0.9, -0.4])
ROOT = np.random.default_rng(0).normal(size=(9, 9)) / 30
COVARIANCE = Covariance(type="model", std_errors=[], centred=(ROOT @ ROOT.T)[np.tril_indices(9)].tolist())
EQUATION = equation_of(SCHEMA, alpha=-0.3, beta=BETA.tolist(), covariance=COVARIANCE)
TABLE = pa.table(
    {
        "debt": [1.0, 5.0, None, 0.0],
        "zone": ["1", "2", "9", None],
        "age": [30.0, None, 55.0, 20.0],
        "plan": ["a", "b", None, "new"],
        "shift": [0.0, 0.1, 0.2, 0.3],
    }
)
# plan[a], plan[c], plan[(missing)], age, age[(missing)], zone[1], zone[2], debt
DESIGN = np.array(
    [
        [1, 0, 0, 30, 0, 1, 0, 1],
        [0, 0, 0, 40, 1, 0, 1, 5],
        [0, 0, 1, 55, 0, 0.75, 0.25, 2],
        [0.2, 0.4, 0.1, 20, 0, 0.75, 0.25, 0],
    ]
)
MEANS = np.array([0.2, 0.4, 0.1, 40, 0.2, 0.75, 0.25, 2])
LOG_ODDS = -0.3 + DESIGN @ BETA + TABLE["shift"].to_numpy()


def score(equation, rows, **options):
    [scores] = Scorer(equation).score([rows], ScoreOptions(**options))
    return scores


def numeric(beta, means=None, **fields):
    means = np.zeros(len(beta)) if means is None else means
    features = [NumberFeature(name=f"x{index}", mean=mean) for index, mean in enumerate(means)]
    return equation_of(Schema(features=features), alpha=0.25, beta=list(beta), **fields)


def as_table(values):
    return pa.table({f"x{index}": column for index, column in enumerate(np.array(values).T)})


def test_gaps_and_unseen_levels_score_as_their_terms_say():
    assert score(EQUATION, TABLE, unknown="average").probabilities == pytest.approx(
        expit(LOG_ODDS), abs=1e-14
    )


def test_intervals_equal_the_quadratic_form():
    centred = np.column_stack([np.ones(4), DESIGN - MEANS])
    reach = norm.ppf(0.95) * np.linalg.norm(centred @ ROOT, axis=1)
    low, high = score(EQUATION, TABLE, unknown="average", interval=0.9).bounds
    assert (low, high) == (pytest.approx(expit(LOG_ODDS - reach)), pytest.approx(expit(LOG_ODDS + reach)))


def test_an_interval_needs_a_covariance():
    with pytest.raises(InputError, match="standard errors"):
        score(replace(EQUATION, covariance=None), TABLE[:1], interval=0.9)


def test_contributions_are_each_features_distance_from_the_average():
    scores = score(EQUATION, TABLE, unknown="average", explain=True, reasons=3)
    assert scores.contributions == pytest.approx(
        np.add.reduceat((DESIGN - MEANS) * BETA, [0, 3, 5, 7], axis=1)
    )
    total = Scorer(EQUATION).baseline + scores.contributions.sum(axis=1) + TABLE["shift"].to_numpy()
    assert total == pytest.approx(LOG_ODDS)
    assert scores.reasons.tolist() == [[0, 3, -1], [2, 0, -1], [0, 1, -1], [3, -1, -1]]


def test_the_linear_model_scores_clipped():
    scores = score(replace(numeric([1.0]), family="linear"), Matrix(np.array([[-3], [0.5], [3]])))
    assert scores.probabilities.tolist() == [0, 0.75, 1]


@pytest.mark.parametrize("form", [as_table, lambda x: Matrix(np.array(x)), lambda x: Matrix(csr_array(x))])
def test_terms_that_overflow_against_each_other_keep_their_sign(form):
    covariance = Covariance(type="model", std_errors=[], centred=[0.01, 0, 0.01, 0, 0, 0.01])
    rows = form([[1.7e308, 1e308], [1e308, 1.7e308], [2.0**1023, 2.0**1023], [0, 0]])
    scores = score(numeric([8.0, -8.0], covariance=covariance), rows, interval=0.95, explain=True, reasons=1)
    assert scores.probabilities == pytest.approx([1, 0, expit(0.25), expit(0.25)])
    assert scores.bounds[0][:3].tolist() == [1, 0, 0] and scores.bounds[1][:3].tolist() == [1, 0, 1]
    assert np.isfinite(scores.contributions).all()


@settings(max_examples=40)
@given(st.integers(0, 10_000), st.integers(1, 12), st.integers(1, 14))
def test_sparse_equals_dense(seed, width, count):
    random = np.random.default_rng(seed)
    equation = numeric(random.normal(size=width), random.normal(size=width))
    values = random.normal(size=(9, width)) * (random.random((9, width)) < 0.4)
    dense, sparse = (
        score(equation, Matrix(x), reasons=count, explain=True) for x in (values, csr_array(values))
    )
    assert sparse.probabilities == pytest.approx(dense.probabilities, abs=1e-14)
    assert sparse.contributions == pytest.approx(dense.contributions)
    assert sparse.reasons.tolist() == dense.reasons.tolist()


def test_wide_sparse_rows_get_reasons_but_no_endless_explanation():
    equation = numeric(np.arange(100_000.0))
    rows = Matrix(csr_array((np.ones(200), (np.arange(200), np.arange(200) + 7)), shape=(200, 100_000)))
    assert score(equation, rows, reasons=2).reasons.tolist() == [[row + 7, -1] for row in range(200)]
    with pytest.raises(TooLargeError, match="reasons"):
        score(equation, rows, explain=True)


@pytest.mark.parametrize("form", [as_table, Matrix])
def test_a_row_scores_the_same_to_the_last_bit_in_any_batch(form):
    random = np.random.default_rng(0)
    scorer, values = Scorer(numeric(random.normal(size=37) / 6)), random.normal(size=(50, 37))
    [whole] = scorer.score([form(values)], ScoreOptions())
    singly = scorer.score([form(values[row : row + 1]) for row in range(50)], ScoreOptions())
    assert [scores.probabilities[0] for scores in singly] == whole.probabilities.tolist()


def test_long_input_is_cut_into_batches_that_count_rows_from_its_start():
    values = np.zeros((150_000, 1))
    values[140_000] = np.nan
    batches = list(Scorer(numeric([1.0])).score([as_table(values)], ScoreOptions(unknown="null")))
    assert [len(scores.probabilities) for scores in batches] == [65_536, 65_536, 18_928]
    assert "row 140,001" in batches[-1].warnings[0]


def test_recode_gives_a_level_that_a_fold_never_saw_the_average():
    plan = CategoryColumn("plan", np.array([0, 1, 2, 4]), ["a", "aa", "b", "c"])
    equation = equation_of(Schema(features=SCHEMA.features[:1]), alpha=-0.3, beta=BETA[:3].tolist())
    inputs = recode(equation.schema, [NumberColumn("other", np.zeros(4)), plan])
    assert Effects(equation).margins(inputs) + 0.3 == pytest.approx([0.5, MEANS[:3] @ BETA[:3], 0, 0.3])
