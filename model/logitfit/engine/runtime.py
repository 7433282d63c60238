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
from logitfit.errors import InputError

_CELLS_WORTH_A_GPU = 1 << 21

jax.config.update("jax_enable_x64", True)
# A program then runs in the thread that calls it, so threads can each take a share of the rows.
jax.config.update("jax_cpu_enable_async_dispatch", False)


@cache
def _thread_pools() -> Any:
    return ThreadpoolController().select(user_api="blas")


@dataclass
class _Fits:
    running: int = 0
    limit: Any = None


_fits, _fits_lock = _Fits(), threading.Lock()


@contextmanager
def fitting() -> Iterator[None]:
    """While any fit runs, BLAS has one thread. Its idle ones would spin on the cores that the passes need."""
    with _fits_lock:
        _fits.limit = _fits.limit if _fits.running else _thread_pools().limit(limits=1)
        _fits.running += 1
    try:
        yield
    finally:
        with _fits_lock:
            _fits.running -= 1
            if not _fits.running:
                _fits.limit.restore_original_limits()


def choose_devices(request: str, cells: int) -> tuple[Any, ...]:
    accelerators = [device for device in jax.local_devices() if device.platform != "cpu"]
    if request == "gpu" and not accelerators:
        raise InputError('device is "gpu", but this worker has none: send "auto", or install the cuda extra.')
    wanted = request == "gpu" or (request == "auto" and cells >= _CELLS_WORTH_A_GPU)
    return tuple(accelerators if accelerators and wanted else jax.local_devices(backend="cpu")[:1])


def is_cpu(device: Any) -> bool:
    return bool(device.platform == "cpu")


def describe(devices: tuple[Any, ...]) -> str:
    if is_cpu(devices[0]):
        return "cpu"
    return f"{devices[0].platform} ({len(devices)} × {devices[0].device_kind})"


_host_bytes = cache(machine.memory_bytes)


def memory_bytes(devices: tuple[Any, ...]) -> int:
    """A card that does not tell its memory is given the benefit of the doubt."""
    if is_cpu(devices[0]):
        return _host_bytes()
    return sum(int((device.memory_stats() or {}).get("bytes_limit", 2**60)) for device in devices)
