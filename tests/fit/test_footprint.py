import subprocess
import sys
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from logitfit.data import Examples, Matrix
from logitfit.fit import footprint
from logitfit.fit.feasibility import check
from logitfit.inputs.prepare import prepare
from logitfit.metrics.evaluate import EvaluationOptions, evaluate
from logitfit.options import Hyperparameters, Spec, Validation
from logitfit.scoring.scorer import ScoreOptions, Scorer
from logitfit.training import train
from tests.support.accountants import claims, largest_claim, refuse_each

MIB = 2**20


def dense(rows, columns, dtype=float):
    random = np.random.default_rng(0)
    return Examples(Matrix(random.normal(size=(rows, columns)).astype(dtype)), random.random(rows) < 0.5)


def hashed(used):
    places = np.random.default_rng(0).integers(used, size=100_000)
    values = sparse.csr_array((np.ones(len(places)), (np.arange(len(places)) % 1000, places)), (1000, 50_000))
    return Examples(Matrix(values), np.arange(1000) % 2)


def levels(count):
    return Examples(pa.table({"a": [f"v{row % count}" for row in range(10_000)]}), np.arange(10_000) % 3 == 0)


def estimate(examples, validation=None, **options):
    spec = Spec(validation=validation, hyperparameters=Hyperparameters(**options))
    training = prepare(examples, spec)
    return footprint.fit_bytes(training, spec, check(training, spec))


def test_the_estimate_grows_with_the_work():
    plain = estimate(examples := dense(50_000, 16))
    assert estimate(dense(100_000, 16)) > plain + 50_000 * 16 * 8
    assert estimate(dense(50_000, 32)) >= plain + 50_000 * 16 * 8
    assert estimate(dense(700_000, 16, np.float32)) < estimate(dense(700_000, 16))
    assert estimate(examples, Validation(folds=5)) > plain
    assert estimate(examples, penalty="cv") > plain
    assert estimate(levels(2000)) > estimate(levels(2000), penalty=0.1) > estimate(levels(20)) + 8 * 2000**2


def test_a_matrixs_empty_columns_cost_less_than_full_ones():
    assert estimate(hashed(500), penalty=0.1) < estimate(hashed(50_000), penalty=0.1) - 20 * MIB


def test_the_estimate_needs_no_jax_and_the_machines_limits_no_numpy():
    code = "import sys, logitfit.base.machine; assert 'numpy' not in sys.modules; "
    code += "import logitfit.fit.footprint; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_train_reserves_the_estimate():
    examples = dense(200, 3)
    assert (estimate(examples), "Fitting 200 rows of 3 terms") in claims(partial(train, examples))


def test_admitting_a_small_request_reserves_little():
    assert largest_claim(partial(estimate, dense(1000, 50), Validation(folds=5))) < 4 * MIB


def test_every_refusal_comes_through_unchanged_even_from_a_fold():
    examples = dense(200, 3)
    values = examples.rows.values
    values[:, 2] = values[:, 1] + 1e-6 * values[:, 2]
    work = partial(train, examples, Spec(validation=Validation(folds=2)))
    assert sum(purpose.startswith("Telling apart") for _, purpose in claims(work)) >= 3
    refuse_each(work)


@pytest.mark.parametrize("asked", [{"interval": 0.9}, {"explain": True}, {"reasons": 2}])
def test_scoring_reserves_for_what_is_asked(asked):
    model = train(examples := dense(200, 3))

    def score(**options):
        return list(Scorer(model).score([examples.rows], ScoreOptions(**options)))

    assert largest_claim(partial(score, **asked)) > largest_claim(score)
    refuse_each(partial(score, **asked))


def test_evaluation_reserves_for_all_its_rows_at_once():
    model = train(dense(200, 3))
    work = partial(evaluate, model, Scorer(model), dense(10_000, 3), EvaluationOptions())
    size, purpose = claims(work)[0]
    assert (size > 80 * 10_000, purpose) == (True, "Evaluating 10,000 rows")
    refuse_each(work)
