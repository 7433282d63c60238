import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(scope="session")
def loans():
    """Numbers and categories, some with gaps, an offset and text labels."""
    random, rows = np.random.default_rng(0), 600
    frame = pd.DataFrame(
        {
            "income": random.normal(50, 10, rows).round(2),
            "age": np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 80, rows)),
            "plan": random.choice(["basic", "pro", "=team", None], rows),
            "zip": random.choice(["01234", "1234", "99"], rows),
            "shift": random.normal(0, 0.2, rows).round(3),
        }
    )
    log_odds = (50 - frame.income) / 10 + (frame.plan == "pro") - (frame.zip == "99") + frame["shift"]
    return frame.assign(late=np.where(random.random(rows) < expit(log_odds), "yes", "no"))


@pytest.fixture(scope="session")
def loan_rows(loans):
    return loans.astype(object).where(loans.notna(), None).to_dict("records")


@pytest.fixture(scope="session")
def loan_model(api, loan_rows):
    return api.train(model="scoring-loans", data=loan_rows, target="late", offset="shift")["ref"]


@pytest.fixture(scope="session")
def toy_model(api):
    """Scores 0.25 where a is 0 and 0.75 where it is 1, whatever b is."""
    X = [[a, b] for b in (0, 1) for a in (0, 0, 0, 0, 1, 1, 1, 1)]
    return api.train(model="scoring-toy", X=X, y=[1, 0, 0, 0, 1, 1, 1, 0] * 2, feature_names=["a", "b"])[
        "ref"
    ]
