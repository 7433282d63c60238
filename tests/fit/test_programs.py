import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from logitfit.data import Examples
from logitfit.engine import programs
from logitfit.fit.warmup import all_programs
from logitfit.options import Hyperparameters, Spec, Validation
from logitfit.training import train

PROGRAMS = """
import resource, sys
from pathlib import Path
import jax, numpy
from logitfit.base import machine
from logitfit.engine import programs

folder, count, most_bytes, processor = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
if most_bytes >= 0:  # A write past this size fails as on a full disk.
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
machine.processor = lambda: processor
programs.keep_in(folder)

@programs.Program
def times(x, *, factor):
    return x * factor

for factor in range(2, 2 + count):
    assert times(jax.devices()[0], numpy.ones(1, "float32"), factor=factor).item() == factor
print(programs.compile_count())
"""


def compiled(folder, count, most_bytes=-1, processor="one"):
    """How many of these programs a new process has to compile."""
    arguments = map(str, [folder, count, most_bytes, processor])
    done = subprocess.run(
        [sys.executable, "-B", "-W", "error", "-c", PROGRAMS, *arguments], capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def test_a_program_is_loaded_only_if_it_is_whole_private_and_under_its_own_name(tmp_path):
    assert compiled(tmp_path, 6) == 6
    empty, cut, zeroed, shared, swapped, sound = tmp_path.iterdir()
    assert sound.stat().st_mode & 0o077 == 0
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-20])
    zeroed.write_bytes(bytes(zeroed.stat().st_size))
    shared.chmod(0o660)
    swapped.write_bytes(sound.read_bytes())
    assert [compiled(tmp_path, 6), compiled(tmp_path, 6)] == [5, 0]


def test_another_processor_compiles_its_own_programs(tmp_path):
    assert [compiled(tmp_path, 1, processor=name) for name in ("one", "another", "one")] == [1, 1, 0]


def test_a_full_disk_stops_nothing_and_leaves_nothing_behind(tmp_path):
    assert compiled(tmp_path, 2, most_bytes=100) == 2
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_stops_nothing(tmp_path):
    (tmp_path / "file").touch()
    assert compiled(tmp_path / "file/compiled", 1) == 1


@pytest.fixture(scope="module")
def warmed():
    for load in all_programs():
        load()


def table(rows, numbers, levels):
    random = np.random.default_rng(rows)
    columns = {
        f"x{index}": random.standard_normal(rows).astype("f4" if rows % 2 else "f8")
        for index in range(numbers)
    }
    columns |= {"gappy": pa.array(random.random(rows), mask=random.random(rows) < 0.1)} if levels else {}
    for index, count in enumerate(levels):
        columns[f"c{index}"] = pa.array([f"L{code}" for code in random.integers(count, size=rows)])
    return Examples(pa.table(columns), random.random(rows) < 0.4)


@pytest.mark.parametrize(
    ("rows", "numbers", "levels", "options"),
    [
        (12, 1, [], {}),
        (201, 9, [3, 4], {"estimator": "firth"}),
        (900, 40, [20, 30], {"estimator": "ols"}),
        (3000, 70, [], {"solver": "newton", "covariance": "robust"}),
        (2000, 300, [5], {"penalty": 0.01, "l1_ratio": 1}),
        (41, 2000, [], {"penalty": 0.1}),
        (9000, 0, [300] * 15, {"penalty": 0.02, "l1_ratio": 0.5}),
        (150_000, 20, [50], {}),
        (500, 30, [7], {"penalty": "cv"}),
        (500, 3, [400], {"epochs": 3, "penalty": 0.1}),
        (700, 17, [], {"epochs": 2, "batch_size": 10}),
        (700, 17, [], {"epochs": 2, "batch_size": 300}),
    ],
)
def test_after_the_warm_up_no_table_compiles_anything(warmed, rows, numbers, levels, options):
    before, spec = (
        programs.compile_count(),
        Spec(hyperparameters=Hyperparameters(**options), validation=Validation(folds=2)),
    )
    model = train(table(rows, numbers, levels), spec)
    assert (programs.compile_count(), model.timings.compile) == (before, 0)
