"""A formula that cannot be used is refused, with the place and the cause."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitfit.data import Examples
from logitfit.errors import InputError
from logitfit.fit.feasibility import check
from logitfit.formula.syntax import written
from logitfit.inputs.prepare import prepare
from logitfit.options import Hyperparameters, Spec
from tests.fit.tables import frame

DATA = pa.Table.from_pandas(frame(60))


def names(formula, data=DATA, **options):
    spec = Spec(formula=formula, **{"target": "y", **options})
    return check(prepare(Examples(data), spec), spec).names


@pytest.mark.parametrize(
    ("formula", "told"),
    [
        ("y ~ age +", "at its end: a term or a closing bracket is missing"),
        ("", "at its end"),
        ("y ~ age spend", "character 9, 'spend': this cannot stand here"),
        ("y ~ age; spend", "character 8, '; spend'"),
        ("y ~ age + len(age)", "character 11, 'len(age)': there is no function 'len'"),
        ("y ~ __import__(os)", "there is no function"),
        ("y ~ age + agee", "character 11, 'agee': the data has no column 'agee'"),
        ("y ~ I(age.real)", "no column 'age.real'"),
        ("y ~ I(age * spend)", "The only arithmetic is a power"),
        ("y ~ age^2", "For a power, write I(x^2)"),
        ("y ~ age + y", "'y' is the target"),
        ("log(y) ~ age", "the left side must be the name"),
        ("age ~ spend", "another target"),
        ("y ~ log(plan)", "log(plan) needs numbers, and 'plan' is a category"),
        ("y ~ factor(w) + poly(w, 2)", "cannot be a number too"),
        ("y ~ poly(w, 3)", "needs more than 3 distinct values"),
        ("y ~ poly(age, 2.5)", "a whole number from 1 to 10"),
        ("y ~ ns(age)", "as in ns(x, 3)"),
        ("y ~ ns(age, knots = 3)", "as in ns(x, 3)"),
        ("y ~ cut(age, 3)", "a list of 1 to 100 points"),
        ("y ~ clip(age, 5, 1)", "the low end must be below"),
        ("y ~ log(ns(age, 2))", "cannot stand inside"),
        ("y ~ age:0", "a column's name is needed"),
        ("y ~ offset(age) + offset(spend)", "one offset"),
        ("y ~ " + "(" * 5000 + "age" + ")" * 5000, "nested past the limit of 20"),
        ("y ~ " + "age + " * 10_000, "the limit is 50,000"),
        ("y ~ age:plan:spend:region:w:shift:shop", "at most 6 variables"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_formula_is_refused_at_its_place(formula, told):
    with pytest.raises(InputError, match=re.escape(told)):
        names(formula)


@pytest.mark.parametrize(
    ("formula", "options", "told"),
    [
        ("age", {"features": ["age"]}, "drop features and exclude"),
        ("age", {"special": {"plan": [1]}}, "'plan', which is not a numeric feature"),
        ("age", {"monotone": {"spend": "increasing"}}, "'spend', which is not a numeric feature"),
        ("age * plan", {"monotone": {"age": "increasing"}}, "age:plan can turn"),
        ("I(age^2)", {"monotone": {"age": "increasing"}}, "can turn"),
        ("ns(age, 2)", {"hyperparameters": Hyperparameters(bounds={"age": (0, 1)})}, "which is no term"),
    ],
)
def test_options_that_disagree_with_the_formula_are_refused(formula, options, told):
    with pytest.raises(InputError, match=re.escape(told)):
        names(formula, **options)


@pytest.mark.parametrize(
    ("formula", "told"),
    [(".^3", "multiplies out"), (".^2", "interactions and functions"), ("factor(x0):factor(x1)", "terms of")],
)
def test_too_many_terms_are_refused_before_any_is_built(formula, told, monkeypatch):
    monkeypatch.delattr("logitfit.terms.product.ProductTerm.with_means")
    random = np.random.default_rng(0)
    wide = pa.table({f"x{index}": random.normal(size=200) for index in range(100)} | {"y": [0, 1] * 100})
    with pytest.raises(InputError, match=told):
        names(formula, wide)


@pytest.mark.parametrize("name", ["a b", "2x", "größe", "a`b\\", "log", "auto", "x.1", "a:b", "."])
def test_any_name_can_be_written(name):
    assert names(f"y ~ {written(name)}", DATA.select(["age", "y"]).rename_columns([name, "y"])) == [name]


_PIECES = [
    "age",
    "plan",
    "y",
    ".",
    "0",
    "1",
    "2",
    "+",
    "-",
    ":",
    "*",
    "/",
    "^",
    "(",
    ")",
    "[",
    "]",
    ",",
    "~",
    "=",
    "log(",
    "I(",
    "s(",
    "cut(",
    "c(",
    "ns(",
    "clip(",
    "offset(",
    "factor(",
    "`",
]


@given(st.lists(st.sampled_from(_PIECES), max_size=8))
def test_any_text_gives_terms_or_a_refusal(pieces):
    with suppress(InputError):
        found = names(" ".join(pieces))
        assert len(set(found)) == len(found)
