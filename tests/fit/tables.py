"""Small seeded data sets, and a short way to fit them."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from logitfit.data import Examples, Matrix
from logitfit.options import Hyperparameters, Spec
from logitfit.scoring.margins import Effects
from logitfit.training import train
from tests.support.equations import read_inputs


def matrix(rows=300, columns=4, seed=0, correlation=0.5, shift=-0.3):
    random = np.random.default_rng(seed)
    X = np.sqrt(1 - correlation) * random.standard_normal((rows, columns))
    X += np.sqrt(correlation) * random.standard_normal((rows, 1))
    beta = random.standard_normal(columns) / np.sqrt(columns)
    return X, (random.random(rows) < expit(X @ beta + shift)).astype(int)


def frame(rows=400, seed=0):
    """Two numbers and two categories, with spare columns for weights, offsets and clusters."""
    random = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "age": random.normal(45, 12, rows),
            "plan": random.choice(["basic", "plus", "pro"], rows),
            "spend": random.lognormal(3, 1, rows),
            "region": random.choice(list("NESW"), rows),
            "w": random.integers(1, 4, rows).astype(float),
            "shift": random.normal(0, 0.5, rows),
            "shop": random.integers(0, 25, rows),
        }
    )
    odds = 0.04 * (data.age - 45) - 0.01 * data.spend + 0.8 * (data.plan == "pro") + data["shift"]
    return data.assign(y=(random.random(rows) < expit(odds)).astype(int))


FEATURES = ["age", "plan", "spend", "region"]


def _spec(options):
    roles = {name: options.pop(name) for name in list(options) if name in Spec.__dataclass_fields__}
    return Spec(**roles, hyperparameters=Hyperparameters(**options))


def fit_matrix(X, y, sample_weight=None, progress=None, **options):
    X = X if hasattr(X, "indptr") else np.asarray(X, dtype=getattr(X, "dtype", float))
    return train(Examples(Matrix(X), np.asarray(y), sample_weight), _spec(options), progress)


def fit_table(data, **options):
    return train(
        Examples(pa.Table.from_pandas(pd.DataFrame(data), preserve_index=False)),
        _spec({"target": "y", **options}),
    )


def rows_of(folds):
    return [(fitted.rows, held_out.rows) for fitted, held_out in folds]


def theta(model):
    return np.array([model.alpha, *model.beta])


def log_odds(model, data):
    rows = Matrix(data) if isinstance(data, np.ndarray) else pa.Table.from_pandas(pd.DataFrame(data))
    reading = read_inputs(model.schema, rows)
    return Effects(model).margins(reading.inputs, reading.offset)


def dummies(data, drop_first=True):
    """The design matrix of `FEATURES`, its intercept first, in the order of our terms."""
    parts = [
        pd.get_dummies(data[[name]], drop_first=drop_first, dtype=float)
        if name in ("plan", "region")
        else data[[name]]
        for name in FEATURES
    ]
    return np.column_stack([np.ones(len(data)), *parts])
