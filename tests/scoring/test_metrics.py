from dataclasses import asdict

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics as reference

from logitfit.families import FAMILIES
from logitfit.metrics.measure import measure
from logitfit.metrics.threshold import choose_threshold
from logitfit.options import Costs


def draw(rows, seed=0, decimals=None):
    random = np.random.default_rng(seed)
    scores = random.normal(-0.5, 2, rows)
    scores = scores if decimals is None else scores.round(decimals)
    y = random.random(rows) < expit(0.3 + 0.7 * scores)
    y[:2] = True, False
    return y, scores, random.integers(1, 5, rows).astype(float)


def flatten(value):
    if isinstance(value, dict | list):
        return [
            leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in flatten(item)
        ]
    return [value]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("rows", "decimals"), [(300, None), (300, 0), (20_000, None)])
def test_metrics_equal_scikit_learns(rows, decimals, weighted):
    y, scores, weight = draw(rows, decimals=decimals)
    weight, p = weight if weighted else None, expit(scores)
    got = measure(y, scores, weight, 0.3)

    false_rate, true_rate, _ = reference.roc_curve(y, p, sample_weight=weight)
    (tn, fp), (fn, tp) = reference.confusion_matrix(y, p > 0.3, sample_weight=weight)
    want = {
        "log_loss": reference.log_loss(y, p, sample_weight=weight),
        "accuracy": reference.accuracy_score(y, p > 0.3, sample_weight=weight),
        "auc": reference.roc_auc_score(y, p, sample_weight=weight),
        "average_precision": reference.average_precision_score(y, p, sample_weight=weight),
        "brier": reference.brier_score_loss(y, p, sample_weight=weight),
        "ks": np.abs(true_rate - false_rate).max(),
        "base_rate": np.average(y, weights=weight),
    }
    assert {name: getattr(got, name) for name in want} == pytest.approx(want, abs=1e-12)
    assert flatten(asdict(got.confusion)) == [tp, fp, tn, fn]
    refit = sm.GLM(y, sm.add_constant(scores), sm.families.Binomial(), freq_weights=weight).fit()
    assert got.calibration_slope == pytest.approx(refit.params[1], abs=2e-5)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(2, 60), st.integers(0, 1000), st.sampled_from([None, 0]), st.sampled_from(list(FAMILIES)))
def test_frequency_weights_equal_repeated_rows_in_any_order(rows, seed, decimals, family):
    y, scores, weight = draw(rows, seed, decimals)
    weight[2::5] = 0
    repeated = np.random.default_rng(seed).permutation(np.repeat(np.arange(rows), weight.astype(int)))
    weighted = asdict(measure(y, scores, weight, 0.5, family)) | {"rows": None}
    plain = asdict(measure(y[repeated], scores[repeated], None, 0.5, family)) | {"rows": None}
    assert flatten(weighted) == pytest.approx(flatten(plain), abs=1e-12)


def test_the_calibration_table_holds_deciles():
    y, scores, _ = draw(1000)
    order = np.argsort(scores).reshape(10, 100)
    table = measure(y, scores, None, 0.5).calibration
    assert [row.share for row in table] == pytest.approx([0.1] * 10)
    assert [row.observed for row in table] == pytest.approx(y[order].mean(axis=1))
    assert [row.predicted for row in table] == pytest.approx(expit(scores)[order].mean(axis=1))


def test_curves_lie_on_the_true_curves():
    y, scores, _ = draw(5000)
    p, curves = expit(scores), measure(y, scores, None, 0.5).curves
    flagged = p >= np.array(curves.thresholds)[:, None] - 1e-13
    assert curves.true_positive_rate == pytest.approx(flagged[:, y].mean(axis=1))
    assert curves.false_positive_rate == pytest.approx(flagged[:, ~y].mean(axis=1))
    assert curves.precision == pytest.approx((flagged & y).sum(axis=1) / flagged.sum(axis=1))
    assert curves.positive_histogram == pytest.approx(np.histogram(p[y], 20, (0, 1))[0] / y.sum())
    assert len(curves.thresholds) < 110


def test_one_label_leaves_the_ranking_metrics_null():
    got = measure(np.ones(3, bool), np.zeros(3), None, 0.5)
    assert (got.auc, got.average_precision, got.ks, got.calibration_slope, got.curves) == (None,) * 5
    assert (got.log_loss, got.accuracy) == (pytest.approx(np.log(2)), 0)


def test_equal_scores_count_as_half_whatever_the_sign_of_zero():
    got = measure(np.array([True, False, True, False]), np.array([0.0, -0.0, -0.0, 0.0]), None, 0.5)
    assert (got.auc, got.ks, got.calibration_slope) == (0.5, 0, None)


def test_saturated_scores_keep_their_order_and_stay_finite():
    y = np.array([False, False, True, True, False])
    got = measure(y, np.array([-1.7e308, 50, 60, 1.7e308, 70]), None, 0.5)
    assert got.auc == pytest.approx(4 / 6 + 1 / 6)
    assert got.log_loss == pytest.approx((50 + 70) / 5)
    assert np.isfinite([value for value in flatten(asdict(got)) if value is not None]).all()


def test_the_slope_is_found_from_badly_calibrated_scores():
    y, scores, _ = draw(2000)
    slope = measure(y, scores, None, 0.5).calibration_slope
    assert measure(y, 300 - 40 * scores, None, 0.5).calibration_slope == pytest.approx(slope / -40)
    assert measure(scores > 0, scores, None, 0.5).calibration_slope is None


def test_linear_scores_are_clipped_for_losses_and_not_for_ranks():
    y, scores = np.array([False, True, False, True]), np.array([-0.5, -0.2, 0.4, 1.5])
    got = measure(y, scores, None, 0.5, family="linear")
    assert got.auc == reference.roc_auc_score(y, scores)
    assert got.brier == pytest.approx(reference.brier_score_loss(y, scores.clip(0, 1)))
    assert got.log_loss == pytest.approx(reference.log_loss(y, scores.clip(0, 1)))
    assert got.calibration_slope == pytest.approx(np.polyfit(scores, y, 1)[0])


@pytest.mark.parametrize("decimals", [None, 0])
@pytest.mark.parametrize(
    ("rule", "merit"),
    [
        ("f1", reference.f1_score),
        ("youden", reference.balanced_accuracy_score),
        (
            Costs(false_positive_cost=1, false_negative_cost=4),
            lambda y, flagged, sample_weight: -sample_weight @ ((flagged & ~y) + 4 * (y & ~flagged)),
        ),
    ],
)
def test_no_threshold_beats_the_chosen_one(rule, merit, decimals):
    y, scores, weight = draw(60, decimals=decimals)
    p = expit(scores)
    best = max(merit(y, p > cut, sample_weight=weight) for cut in np.unique([0, *p]))
    chosen = choose_threshold(rule, y, p, weight)
    assert merit(y, p > chosen, sample_weight=weight) == pytest.approx(best)
    assert chosen not in p


def test_a_threshold_can_flag_every_row_or_none():
    y, p = np.array([True, False, True, False]), np.array([0.2, 0.4, 0.6, 0.8])
    assert 0 < choose_threshold(Costs(false_positive_cost=1, false_negative_cost=9), y, p, None) < 0.2
    assert 0.8 < choose_threshold(Costs(false_positive_cost=9, false_negative_cost=1), y, p, None) < 1
