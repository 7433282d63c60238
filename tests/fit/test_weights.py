"""What weights are taken for, and how folds treat them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from logitfit.errors import InputError
from logitfit.options import Validation
from tests.fit.tables import fit_matrix, fit_table, matrix

FOLDS = Validation(folds=5)
TITANIC = pd.read_csv(Path(__file__).parents[2] / "docs/titanic.csv").rename(columns={"Survived": "y"})


def mentions_weight_type(model):
    return any("weight_type" in warning for warning in model.warnings)


@pytest.mark.parametrize("features", [None, ["Sex"], ["Class", "Age"]])
def test_a_table_of_counts_validates_as_its_rows_do(features):
    people = TITANIC.loc[TITANIC.index.repeat(TITANIC.People)].drop(columns="People")
    options = {"features": features, "validation": FOLDS, "penalty": "cv", "l1_ratio": 1}
    counted, listed = fit_table(TITANIC, weight="People", **options), fit_table(people, **options)
    assert counted.metrics.validation.auc == pytest.approx(listed.metrics.validation.auc)
    assert counted.beta == pytest.approx(listed.beta, abs=1e-5) and any(counted.beta)
    assert counted.metrics.validation.rows == 24 and not mentions_weight_type(counted)


def test_a_larger_table_of_counts_may_repeat_its_features_evenly():
    counts = pd.concat([TITANIC[TITANIC.Age == "Adult"]] * 9)
    model = fit_table(counts, weight="People", validation=FOLDS)
    assert model.metrics.validation.auc > 0.74 and not mentions_weight_type(model)


@pytest.mark.parametrize("seed", range(5))
def test_a_small_survey_is_no_table_of_counts(seed):
    random = np.random.default_rng(seed)
    X, y = random.integers(3, size=(90, 3)), random.integers(2, size=90)
    assert mentions_weight_type(fit_matrix(X * 1.0, y, random.integers(200, 3000, 90)))


@pytest.mark.parametrize("validation", [FOLDS, Validation(fraction=0.2), Validation(fraction=1e-12)])
@pytest.mark.parametrize("scale", [1e5, 1e40])
def test_counts_too_large_to_list_are_split_too(validation, scale):
    model = fit_table(TITANIC.assign(People=TITANIC.People * scale), weight="People", validation=validation)
    assert model.metrics.validation.auc == pytest.approx(model.metrics.train.auc, abs=0.003)


def test_mini_batches_refuse_more_counts_than_they_can_shuffle():
    with pytest.raises(InputError, match="drop batch_size"):
        fit_table(TITANIC.assign(People=TITANIC.People * 1e6), weight="People", batch_size=32)


@pytest.mark.parametrize("answers", ["numbers", "yes or no"])
def test_a_surveys_whole_weights_do_not_leak_across_folds(answers):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 60)) if answers == "numbers" else random.integers(2, size=(300, 6)) * 1.0
    y, weight = np.arange(300) % 2, random.integers(500, 9000, 300)
    model = fit_matrix(X, y, weight, validation=FOLDS)
    whole = fit_matrix(X, y, weight, validation=FOLDS, weight_type="sampling")
    assert model.metrics.validation.log_loss == pytest.approx(whole.metrics.validation.log_loss)
    assert model.metrics.validation.log_loss > np.log(2)
    assert mentions_weight_type(model) and not mentions_weight_type(whole)


def test_fractional_weights_are_sampling_weights_unless_stated():
    (X, y), weight = matrix(), np.random.default_rng(0).uniform(500, 9000, 300)
    default, sampling, frequency = (
        fit_matrix(X, y, weight, weight_type=stated) for stated in (None, "sampling", "frequency")
    )
    assert (default.weight_type, frequency.weight_type) == ("sampling", "frequency")
    assert default.covariance == sampling.covariance and mentions_weight_type(default)
    assert frequency.covariance.std_errors[1] < default.covariance.std_errors[1] / 30


def test_stated_fractional_counts_keep_their_total_across_folds():
    (X, y), weight = matrix(), np.random.default_rng(0).uniform(0.2, 6, 300)
    model = fit_matrix(X, y, weight, weight_type="frequency", validation=FOLDS)
    assert sum(vars(model.metrics.validation.confusion).values()) == pytest.approx(weight.sum())
