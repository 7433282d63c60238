"""Shrunken terms weigh rows by what they can tell, and keep what they do tell."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from logitfit.data import Examples
from logitfit.inputs.prepare import prepare
from logitfit.inputs.weights import effective_size
from logitfit.options import Spec
from logitfit.scoring.curves import Curves
from tests.fit.tables import fit_table
from tests.formulas.test_shapes import curved, drawn, excess_loss

NOISE = {name: lambda random, rows: random.standard_normal(rows) for name in "defghij"}


def straight(data):
    return data.a


def size_of(data, **options):
    return effective_size(
        prepare(Examples(pa.Table.from_pandas(data, preserve_index=False)), Spec(target="y", **options))
    )


def test_copies_count_once_and_rows_that_merely_agree_count_in_full():
    data = drawn(straight, 1500)
    assert size_of(data) == pytest.approx(1500)
    assert size_of(pd.concat([data] * 3)) == pytest.approx(1500)
    assert size_of(data.assign(w=3), weight="w", weight_type="frequency") == pytest.approx(1500)
    assert size_of(data.assign(w=[0.5, 1.5] * 750), weight="w") == pytest.approx(1500 / 1.25)
    coarse = (2 * data).round().assign(y=data.y)
    assert size_of(coarse) == pytest.approx(1500)
    counted = coarse.value_counts().reset_index()
    assert size_of(counted, weight="count", weight_type="frequency") == pytest.approx(1500)


@pytest.mark.parametrize(("rows", "risk"), [(50_000, 0.5), (3000, 0.5), (50_000, 1)])
def test_a_risk_in_one_corner_does_not_make_the_other_rows_copies(rows, risk):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.integers(7, size=(rows, 3)), columns=list("abc"))
    labels = (data.a == 6) & (data.b >= 5) & (random.random(rows) < risk)
    assert size_of(data.assign(y=1 * labels)) == pytest.approx(rows)


def test_a_heavy_row_is_never_left_out_of_a_sample():
    data = drawn(straight, 160_000).assign(w=1)
    spec = Spec(target="y", weight="w", weight_type="frequency")
    assert prepare(Examples(pa.Table.from_pandas(data)), spec).sample
    data.loc[4, "w"] = 200_000
    assert not prepare(Examples(pa.Table.from_pandas(data)), spec).sample


@pytest.mark.parametrize(
    "weights",
    [lambda random: random.lognormal(0, 1, 2000), lambda random: random.integers(50, 3000, 2000), None],
    ids=["sampling", "a survey's", "copies"],
)
def test_weights_and_copies_do_not_make_noise_look_like_pairs(weights):
    data = drawn(straight, 2000, **NOISE)
    options = {"weight": "w"} if weights else {}
    data = (
        data.assign(w=weights(np.random.default_rng(1)))
        if weights
        else pd.concat([data] * 2, ignore_index=True)
    )
    assert excess_loss(fit_table(data, formula="auto", **options), straight, **NOISE) < 0.015
    if weights:
        assert "straight line" not in " ".join(fit_table(data, **options).warnings)


def test_auto_keeps_every_level_that_has_rows_enough():
    effects = np.random.default_rng(5).normal(size=600)
    shop = {"shop": lambda random, rows: np.char.add("s", random.integers(600, size=rows).astype(str))}
    model = fit_table(
        drawn(lambda data: effects[data.shop.str[1:].astype(int)], 15_000, **shop), formula="auto"
    )
    assert sum(name.startswith("s(shop)[") for name in model.encoding.names) == 600


def test_levels_that_find_no_room_are_named():
    shop = {"shop": lambda random, rows: np.char.add("s", (np.arange(rows) % 900).astype(str))}
    model = fit_table(drawn(straight, 2700, **shop), formula="auto")
    assert any("rarer levels of 'shop'" in warning for warning in model.warnings)


def test_many_special_codes_make_no_huge_pairs():
    data, codes = drawn(curved), list(range(900, 930))
    data.loc[:299, ["b", "c"]] = np.random.default_rng(0).choice(codes, (300, 2))
    assert len(fit_table(data, formula="auto", special={"b": codes, "c": codes}).beta) < 300


def test_a_scorecard_leaves_out_most_noise():
    model = fit_table(drawn(straight, 5000, **NOISE), formula="scorecard")
    kept = [feature.name for feature in model.schema.features]
    assert "a" in kept and len(kept) <= 2


def test_a_shape_held_flat_counts_for_no_coefficient():
    model = fit_table(drawn(straight), formula="s(a)", monotone={"a": "decreasing"})
    assert model.statistics.aic - model.statistics.deviance == pytest.approx(2)


def test_robust_bands_allow_for_shrinking_too():
    shop = {"shop": lambda random, rows: np.char.add("s", random.integers(100, size=rows).astype(str))}
    effects = np.random.default_rng(5).normal(size=100) / 2
    data = drawn(lambda data: effects[data.shop.str[1:].astype(int)], 1500, **shop)
    widths = []
    for covariance in ("model", "robust"):
        curves = Curves(fit_table(data, formula="s(shop)", covariance=covariance))
        widths.append(np.mean([each.ci_high - each.ci_low for each in curves.of(*curves.strongest[0]).curve]))
    assert widths[1] == pytest.approx(widths[0], rel=0.05)


def test_a_chosen_solver_keeps_the_weak_prior():
    town = {"town": lambda random, rows: np.char.add("t", random.integers(100, size=rows).astype(str))}
    data = drawn(straight, 400, **town)
    assert fit_table(data).estimator == "smooth"
    assert fit_table(data, solver="newton").estimator == "weak_prior"
