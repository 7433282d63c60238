"""Fits on a GPU, against the CPU's. Where there is no card, a second CPU device stands in for one."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy import sparse

from logitfit.engine import layout, passes, runtime
from logitfit.errors import DeviceError, TooLargeError
from logitfit.families.binomial import BINOMIAL
from logitfit.fit import fitting
from tests.fit.tables import FEATURES, fit_matrix, fit_table, frame, matrix, theta
from tests.fit.test_engine import check_passes, mixed


@pytest.fixture(autouse=True)
def cards(monkeypatch):
    """With tiles so small that a test's table fills several."""
    if not (found := runtime.cards()):
        found, put = tuple(jax.local_devices()[1:]), jax.device_put
        # A CPU device would use the host's memory in place.
        monkeypatch.setattr(jax, "device_put", lambda array, device: put(np.array(array), device))
    monkeypatch.setattr(runtime, "cards", lambda: found)
    monkeypatch.setattr(layout, "_GPU_TILE_CELLS", 1 << 15)
    return found


@pytest.mark.parametrize(("rows", "dense"), [(3, 2), (3000, 20)])
def test_each_pass_is_that_of_the_plain_matrix(rows, dense):
    design = check_passes(rows, dense, "gpu")
    assert not design.layout.on_cpu and len(design.layout.devices) == 1


def test_rows_go_to_as_many_cards_as_they_need(cards, monkeypatch):
    monkeypatch.setattr(runtime, "cards", lambda: (cards * 3)[:3])
    monkeypatch.setattr(runtime, "free_bytes", lambda device: 200_000)
    design = check_passes(1500, 3, "gpu")
    assert len(design.layout.devices) == 2
    assert {shard.device for shard in design.shards} == set(cards[:2])


def test_a_gradient_pass_has_no_loop():
    objective, _ = mixed(3000, 20, "gpu")
    part, design = objective.parts()[0], objective.design
    arrays = part.tiles, design.scaling, *part.padded, design.scaling[0], None
    traced = str(jax.make_jaxpr(lambda *all: passes.gradient.function(*all, family=BINOMIAL))(*arrays))
    assert "reduce_sum" in traced and "while" not in traced and "scan" not in traced


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight": "w", "offset": "shift", "cluster": "shop"},
        {"penalty": "cv", "l1_ratio": 1.0},
        {"estimator": "firth"},
        {"estimator": "ols"},
        {"epochs": 20},
    ],
    ids=str,
)
def test_a_table_gives_the_cpus_model(options):
    data = frame(5000)
    on_card, on_cpu = (fit_table(data, features=FEATURES, device=on, **options) for on in ("gpu", "cpu"))
    assert on_card.device.startswith("gpu (1 × ") and on_cpu.device == "cpu"
    np.testing.assert_allclose(theta(on_card), theta(on_cpu), atol=1e-6)
    if on_cpu.covariance:
        np.testing.assert_allclose(on_card.covariance.std_errors, on_cpu.covariance.std_errors, rtol=1e-5)


def uneven_rows():
    """Some are empty, and one is full."""
    random = np.random.default_rng(0)
    X = sparse.vstack([sparse.random_array((1999, 300), density=0.01, rng=random), np.ones((1, 300))])
    return sparse.csr_array(X), random.random(2000) < 0.4


@pytest.mark.parametrize("kind", ["float32", "sparse"])
def test_a_matrix_gives_the_cpus_model(kind):
    X, y = uneven_rows() if kind == "sparse" else matrix(3000, 20)
    X = X.astype(np.float32)
    on_card, on_cpu = (fit_matrix(X, y, penalty=0.01, tol=1e-8, device=on) for on in ("gpu", "cpu"))
    np.testing.assert_allclose(theta(on_card), theta(on_cpu), atol=1e-7)


def test_mini_batches_stay_on_the_cpu():
    assert fit_matrix(*matrix(), device="gpu", batch_size=32, epochs=2).device == "cpu"


def test_auto_takes_a_card_only_for_much_data_that_fits_it(monkeypatch):
    assert fit_matrix(*matrix()).device == "cpu"
    monkeypatch.setattr(runtime, "_CELLS_WORTH_A_GPU", 1000)
    assert fit_matrix(*matrix()).device != "cpu"
    monkeypatch.setattr(runtime, "free_bytes", lambda device: 10**9 if runtime.is_cpu(device) else 10_000)
    assert fit_matrix(*matrix()).device == "cpu"
    with pytest.raises(TooLargeError, match=r"needs 29 kB on the device, and gpu .* has [12]0 kB"):
        fit_matrix(*matrix(), device="gpu")


@pytest.mark.parametrize(
    ("message", "error", "told"),
    [
        ("RESOURCE_EXHAUSTED: Out of memory", TooLargeError, "ran out of memory"),
        ("INTERNAL: CUDA_ERROR_ECC_UNCORRECTABLE\nand more", DeviceError, "ECC_UNCORRECTABLE. Try again"),
    ],
)
def test_a_card_that_fails_is_named_or_left_for_the_cpu(monkeypatch, message, error, told):
    def estimate(setup, *rest, real=fitting._of_given_terms):
        if setup.design.layout.on_cpu:
            return real(setup, *rest)
        raise jax.errors.JaxRuntimeError(message)

    monkeypatch.setattr(fitting, "_of_given_terms", estimate)
    monkeypatch.setattr(runtime, "_CELLS_WORTH_A_GPU", 0)
    assert fit_matrix(*matrix()).device == "cpu"
    with pytest.raises(error, match=told):
        fit_matrix(*matrix(), device="gpu")


def test_the_cpu_stays_available_when_jax_is_told_to_use_only_cards():
    program = "from logitfit.engine.runtime import jax; assert jax.config.jax_platforms == 'cuda,cpu'"
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ | {"JAX_PLATFORMS": "cuda"})
