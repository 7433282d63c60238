"""Sets JAX up, and picks the devices."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import scipy.linalg  # noqa: F401 (its BLAS must be loaded before the controller looks for one)
from threadpoolctl import ThreadpoolController

from logitfit.base import machine
from logitfit.errors import DeviceError, DeviceMemoryError, InputError

# Below this, a CPU has finished by the time that the data has reached a card.
_CELLS_WORTH_A_GPU = 10**8
SHRINK = "use fewer rows or columns, or send float32"

jax.config.update("jax_enable_x64", True)
# A program then runs in the thread that calls it, so threads can each take a share of the rows.
jax.config.update("jax_cpu_enable_async_dispatch", False)
if (_platforms := jax.config.values["jax_platforms"]) and "cpu" not in _platforms.split(","):
    jax.config.update("jax_platforms", f"{_platforms},cpu")  # Small fits need it.


@cache
def _thread_pools() -> Any:
    return ThreadpoolController().select(user_api="blas")


@dataclass
class _Fits:
    running: int = 0
    limit: Any = None


_fits, _fits_lock = _Fits(), threading.Lock()


@contextmanager
def fitting(may_use_cards: bool) -> Iterator[None]:
    """While any fit runs, BLAS has one thread. Its idle ones would spin on the cores that the passes need.

    JAX's errors become the library's here.
    """
    with _fits_lock:
        _fits.limit = _fits.limit if _fits.running else _thread_pools().limit(limits=1)
        _fits.running += 1
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" in str(error):
            raise DeviceMemoryError(f"The fit ran out of memory on its device: {SHRINK}.") from error
        if not (may_use_cards and cards()):
            raise
        cause = str(error).partition("\n")[0][:300]
        raise DeviceError(f'The GPU failed: {cause}. Try again, or set device to "cpu".') from error
    finally:
        with _fits_lock:
            _fits.running -= 1
            if not _fits.running:
                _fits.limit.restore_original_limits()


@cache
def cards() -> tuple[Any, ...]:
    return tuple(device for device in jax.local_devices() if device.platform != "cpu")


def cards_answer() -> bool:
    """After a fatal error, a card serves this process no more."""
    try:
        return all(int(jax.device_put(1, card)) for card in cards())
    except jax.errors.JaxRuntimeError as error:
        return "RESOURCE_EXHAUSTED" in str(error)


def choose_devices(request: str, cells: int) -> tuple[Any, ...]:
    """Those that the fit may use."""
    if request == "gpu" and not cards():
        raise InputError('device is "gpu", but this worker has none: send "auto", or install the cuda extra.')
    wanted = request == "gpu" or (request == "auto" and cells >= _CELLS_WORTH_A_GPU)
    return cards() if wanted and cards() else (jax.local_devices(backend="cpu")[0],)


def is_cpu(device: Any) -> bool:
    return device not in cards()


def describe(devices: tuple[Any, ...]) -> str:
    if is_cpu(devices[0]):
        return "cpu"
    return f"gpu ({len(devices)} × {devices[0].device_kind})"


_host_bytes = cache(machine.memory_bytes)


def free_bytes(device: Any) -> int:
    """A card that does not tell its memory is given the benefit of the doubt. A CPU gives all it has."""
    if is_cpu(device):
        return _host_bytes()
    stats = device.memory_stats() or {}
    return int(stats.get("bytes_limit", 2**60) - stats.get("bytes_in_use", 0))
