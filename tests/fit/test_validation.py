import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from logitfit.errors import InputError
from logitfit.fit.folds import splits
from logitfit.metrics.threshold import choose_threshold
from logitfit.options import Start, Validation
from logitfit.values.columns import TrainingSet
from tests.fit.tables import FEATURES, fit_matrix, fit_table, frame, log_odds, matrix, rows_of


def test_each_fold_learns_its_own_fills_scales_and_threshold():
    data, folds = frame(), Validation(folds=4)
    data.loc[::7, "age"] = np.nan
    options = {"features": FEATURES, "penalty": 0.05, "threshold": "youden"}
    model = fit_table(data, validation=folds, **options)
    scores, flagged = np.zeros(400), np.zeros(400)
    for fitted, held_out in rows_of(splits(TrainingSet(inputs=[], y=data.y.to_numpy() == 1), folds, 0)):
        part = fit_table(data.iloc[fitted], **options)
        scores[held_out] = expit(log_odds(part, data.iloc[held_out]))
        flagged[held_out] = scores[held_out] > part.threshold
    got = model.metrics.validation
    want = [log_loss(data.y, scores), roc_auc_score(data.y, scores), np.mean(flagged == data.y)]
    assert [got.log_loss, got.auc, got.accuracy] == pytest.approx(want)
    assert model.threshold == pytest.approx(choose_threshold("youden", data.y.to_numpy() == 1, scores, None))
    assert model.beta == fit_table(data, **options).beta


def test_noise_does_not_look_predictive_when_the_penalty_is_chosen_inside_the_fold():
    X, y = matrix(120, 60)[0], np.arange(120) % 2
    assert fit_matrix(X, y, penalty="cv", validation=Validation(folds=3)).metrics.validation.auc < 0.62


def test_a_level_that_only_the_held_out_rows_have_scores_as_the_average():
    data = frame().assign(day=np.arange(400))
    data.loc[300:, "region"] = "new"
    later = Validation(fraction=0.25, order_by="day")
    model = fit_table(data, features=["region"], validation=later, reference={"region": "new"})
    average = expit(log_odds(fit_table(data[:300], features=["region"]), data[:300]).mean())
    assert model.metrics.validation.log_loss == pytest.approx(log_loss(data.y[300:], np.full(100, average)))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"estimator": "firth", "penalty": 0.1, "l1_ratio": 1}, "takes no penalty"),
        ({"validation": Validation(folds=50)}, "at most"),
        ({"solver": "newton", "epochs": 5}, "belong to gd"),
        ({"unpenalized": ["agee"], "penalty": 0.1}, "'agee'"),
        ({"bounds": {"agee": (0, None)}}, "'agee'"),
        ({"reference": {"plan": "gold"}}, "'gold'"),
        ({"class_weight": {"maybe": 2}}, "'maybe'"),
        ({"init": Start(beta=[1])}, "7 terms"),
        ({"penalty": 0.1, "covariance": "robust"}, "no standard errors"),
    ],
)
def test_an_impossible_request_says_what_to_change(options, words):
    with pytest.raises(InputError, match=words):
        fit_table(frame(60), features=FEATURES, **options)


def test_an_offset_that_cannot_be_log_odds_is_refused():
    with pytest.raises(InputError, match=r"'shift'.*logarithm"):
        fit_table(frame().assign(shift=np.arange(400) * 1e4), features=FEATURES, offset="shift")


def test_folds_with_fewer_rows_than_terms_get_no_ridge_that_the_saved_model_lacks():
    (X, y), folds = matrix(12, 8), Validation(folds=2)
    model, scores = fit_matrix(X, y, validation=folds), np.zeros(12)
    for fitted, held_out in rows_of(splits(TrainingSet(inputs=[], y=y == 1), folds, 0)):
        # Six rows alias all but the first five columns.
        scores[held_out] = log_odds(fit_matrix(X[fitted, :5], y[fitted]), X[held_out, :5])
    assert model.metrics.validation.log_loss == pytest.approx(log_loss(y, expit(scores)))


def test_folds_that_gradient_descent_leaves_unconverged_are_named():
    model = fit_matrix(*matrix(), epochs=3, validation=Validation(folds=3))
    assert "In validation fold 1: Gradient descent had not converged" in model.warnings[-1]
    assert "2 more folds" in model.warnings[-1]
