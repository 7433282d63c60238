import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

from logitfit.engine import layout, runtime
from logitfit.errors import InputError, TooLargeError
from tests.fit.tables import FEATURES, fit_matrix, fit_table, frame, matrix, theta


def results():
    """One fit through each compiled pass."""
    X, y = matrix(30_000, 5)
    X[X < 0.3] = 0
    table = fit_table(frame(30_000), features=FEATURES, cluster="shop", weight="w", offset="shift")
    others = [
        fit_matrix(sparse.csr_array(X), y, **options) for options in ({"estimator": "firth"}, {"epochs": 5})
    ]
    return np.concatenate([table.covariance.std_errors, *map(theta, [table, *others])])


@pytest.fixture(scope="module")
def on_one_device():
    return results()


def test_rows_shard_over_any_number_of_devices(on_one_device, tmp_path):
    program = (
        "import jax, numpy, sys; jax.config.update('jax_num_cpu_devices', 3);"
        "from logitfit.engine import runtime; runtime._CELLS_WORTH_SHARDING = 0;"
        "assert len(runtime.choose_devices('cpu', 1)) == 3;"
        "from tests.fit.test_devices import results; numpy.save(sys.argv[1], results())"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "results.npy"], check=True)
    assert np.load(tmp_path / "results.npy") == pytest.approx(on_one_device, abs=1e-7)


def test_the_layout_meant_for_a_gpu_gives_the_same_results(on_one_device, monkeypatch):
    monkeypatch.setattr(layout.Layout, "on_cpu", False)
    assert results() == pytest.approx(on_one_device, abs=1e-7)


def test_sharded_fits_can_run_side_by_side():
    X, y = matrix(60_000, 22)
    with ThreadPoolExecutor(3) as pool:
        betas = list(pool.map(lambda _: fit_matrix(X, y).beta, range(6)))
    assert all(beta == pytest.approx(betas[0]) for beta in betas)


@pytest.mark.parametrize("sizes", [(100, 900, 7000), (40_000, 41_234, 90_001)])
def test_a_new_row_count_or_penalty_compiles_nothing(sizes):
    fit_matrix(*matrix(sizes[0], 18), penalty=0.1, solver="lbfgs")
    before = runtime.compile_count()
    for rows, columns in zip(sizes, (17, 20, 24), strict=True):
        fit_matrix(*matrix(rows, columns), penalty=1 / rows, solver="lbfgs")
    assert runtime.compile_count() == before > 0


def test_data_too_big_for_the_device_is_refused_with_the_sizes(monkeypatch):
    monkeypatch.setattr(runtime, "memory_bytes", lambda devices: 20_000)
    with pytest.raises(TooLargeError, match=r"needs 29 kB.*has 20 kB"):
        fit_matrix(*matrix())


def test_asking_for_a_gpu_fails_where_there_is_none(monkeypatch):
    cpus = runtime.jax.local_devices(backend="cpu")
    monkeypatch.setattr(runtime.jax, "local_devices", lambda backend=None: cpus)
    with pytest.raises(InputError, match="has none"):
        fit_matrix(*matrix(), device="gpu")
