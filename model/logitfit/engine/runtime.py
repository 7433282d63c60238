"""Sets JAX up, picks the devices, and keeps count of compiling."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import scipy.linalg  # noqa: F401 (its BLAS must be loaded before the controller looks for one)
from threadpoolctl import ThreadpoolController

from logitfit.base import machine
from logitfit.base.threads import CORES
from logitfit.engine import compile_cache
from logitfit.errors import InputError

_CELLS_WORTH_SHARDING = 1 << 18
_CELLS_WORTH_A_GPU = 1 << 21
# Each takes about 6 MB. Past this many, all are dropped, and come back from the cache on disk.
_MOST_PROGRAMS_IN_MEMORY = 200
_MOST_CACHE_BYTES = 1 << 29

jax.config.update("jax_enable_x64", True)
# XLA runs a loop on one core, so each core is made a device with its own share of the rows.
if jax.config.values["jax_num_cpu_devices"] < 0:
    with contextlib.suppress(RuntimeError):  # The host program has already started JAX.
        jax.config.update("jax_num_cpu_devices", CORES)


@dataclass
class _Compiles:
    count: int = 0
    count_when_cleared: int = 0


class _ThisThread(threading.local):
    compile_seconds = 0.0


Result = TypeVar("Result")
_compiles, _this_thread = _Compiles(), _ThisThread()
_all_devices = threading.Lock()


def _on_duration(event: str, duration_secs: float, **_: str | int) -> None:
    if event.endswith(("/backend_compile_duration", "/jaxpr_to_mlir_module_duration")):
        _this_thread.compile_seconds += duration_secs
        _compiles.count += event.endswith("/backend_compile_duration")


jax.monitoring.register_event_duration_secs_listener(_on_duration)


def configure(cache_dir: Path | None) -> None:
    """Keep compiled programs in `cache_dir` across restarts."""
    if cache_dir is not None:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir))
        jax.config.update("jax_compilation_cache_max_size", _MOST_CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        compile_cache.mend_on_use()


def compile_count() -> int:
    return _compiles.count


def compile_seconds() -> float:
    return _this_thread.compile_seconds


def fetch(sharded: object, program: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Run a compiled program, and bring its results to the host.

    Two sharded programs at once could each hold one device and wait for the other's, so they take turns.
    """
    with _all_devices if sharded else contextlib.nullcontext():
        results: Result = jax.tree.map(np.asarray, program(*arguments, **options))
        return results


@cache
def _thread_pools() -> Any:
    return ThreadpoolController().select(user_api="blas")


def forget_programs() -> None:
    jax.clear_caches()
    _compiles.count_when_cleared = _compiles.count


@contextlib.contextmanager
def fitting() -> Iterator[None]:
    """The setting that every fit runs in."""
    if _compiles.count - _compiles.count_when_cleared > _MOST_PROGRAMS_IN_MEMORY:
        forget_programs()
    # Idle BLAS threads spin, on the cores that the devices need.
    with _thread_pools().limit(limits=1):
        yield


@cache
def has_only_cpus() -> bool:
    return jax.default_backend() == "cpu"


def choose_devices(request: str, cells: int) -> tuple[Any, ...]:
    accelerators = [device for device in jax.local_devices() if device.platform != "cpu"]
    if request == "gpu" and not accelerators:
        raise InputError('device is "gpu", but this worker has none: send "auto", or install the cuda extra.')
    wanted = request == "gpu" or (request == "auto" and cells >= _CELLS_WORTH_A_GPU)
    devices = accelerators if accelerators and wanted else jax.local_devices(backend="cpu")
    return tuple(devices if cells >= _CELLS_WORTH_SHARDING else devices[:1])


def describe(devices: tuple[Any, ...]) -> str:
    if devices[0].platform == "cpu":
        return "cpu"
    return f"{devices[0].platform} ({len(devices)} × {devices[0].device_kind})"


_host_bytes = cache(machine.memory_bytes)


def memory_bytes(devices: tuple[Any, ...]) -> int:
    if devices[0].platform == "cpu":
        return _host_bytes()
    return sum(int(device.memory_stats()["bytes_limit"]) for device in devices)
