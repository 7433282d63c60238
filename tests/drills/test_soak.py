import numpy as np
import pytest

from tests.drills.soak import SAMPLES, keeps_growing

TIME = np.linspace(0, 1, SAMPLES)
WARM_UP = np.minimum(1000 + 3000 * TIME, 1900)
SETTLED = {
    "level": np.full(SAMPLES, 1900.0),
    "plateau": WARM_UP,
    "slowing": 1900 - 900 * np.exp(-10 * TIME),
    "falling": 1900 - 300 * TIME,
    "cleared now and then": 1700 + 300 * (6 * TIME % 1),
    "a late spike": WARM_UP + 900 * (TIME > 0.95),
}
GROWING = {
    "slowly": 1900 + 190 * TIME,
    "fast": 1000 + 3000 * TIME,
    "after warming up": WARM_UP + 190 * TIME,
    "in steps": 1900 + 50 * np.floor(6 * TIME),
    "though cleared now and then": 1700 + 300 * (6 * TIME % 1) + 600 * TIME,
}


def verdicts(memory):
    noise = np.random.default_rng(0).normal(0, 20, (50, SAMPLES))
    return {keeps_growing(samples.tolist()) for samples in (memory, *(memory + noise))}


@pytest.mark.parametrize("name", SETTLED)
def test_memory_that_settles_passes(name):
    assert verdicts(SETTLED[name]) == {False}


@pytest.mark.parametrize("name", GROWING)
def test_memory_that_keeps_growing_fails(name):
    assert verdicts(GROWING[name]) == {True}
