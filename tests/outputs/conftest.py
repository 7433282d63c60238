import pytest

from tests.outputs.examples import awkward_request


@pytest.fixture(scope="session")
def awkward(api):
    """A model with every kind of feature, under names and levels that need quoting."""
    return api.train(**awkward_request(), model="awkward", validation={"folds": 3})


@pytest.fixture(scope="session")
def linear(api):
    return api.train(**awkward_request(), model="awkward-linear", hyperparameters={"estimator": "ols"})
