"""Compiles each pass once for each shape of its arrays, and keeps the programs in memory and on disk.

A program on disk loads with no tracing and no compiling. It is machine code, so it is used only if this user
alone can have written it, for this source, these versions and this processor.
"""

import inspect
import os
import pickle
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jaxlib.version
import xxhash
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from logitfit.base import machine

# Only large jobs and accelerators add to the fixed set, so these limits are seldom reached.
_MOST_IN_MEMORY, _MOST_ON_DISK = 200, 400
_DIGEST_BYTES = 16
# Threads already share the rows. XLA would split a tile's loops again, and wait for each half.
# The highest level of optimisation compiles a sixth more slowly, and runs no faster.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_backend_optimization_level": 2,
}


@dataclass
class _Cache:
    folder: Path | None = None
    loaded: dict[tuple[Any, ...], Any] = field(default_factory=dict)
    locks: dict[tuple[Any, ...], threading.Lock] = field(default_factory=dict)
    compile_count: int = 0
    saves: bool = True


class _ThisThread(threading.local):
    compile_seconds = 0.0


_cache, _this_thread = _Cache(), _ThisThread()


def keep_in(folder: Path) -> None:
    _cache.folder = folder


def forget() -> None:
    """Frees their memory. They come back from the disk."""
    _cache.loaded.clear()
    _cache.locks.clear()
    jax.clear_caches()


def are_saved() -> bool:
    """False if the last program that was compiled did not reach the disk."""
    return _cache.saves


def compile_count() -> int:
    return _cache.compile_count


def compile_seconds() -> float:
    """How long this thread has waited for the compiler."""
    return _this_thread.compile_seconds


@dataclass(frozen=True)
class Program:
    """A jitted function of arrays.

    Its keyword arguments are fixed when it is compiled. One named `sums` or `scratch` is overwritten.
    """

    function: Callable[..., Any]

    def __call__(self, device: Any, *arrays: Any, **fixed: Any) -> Any:
        return self.load(device, *arrays, **fixed)(*arrays)

    def load(self, device: Any, *arrays: Any, **fixed: Any) -> Any:
        shapes = [(array.shape, array.dtype) for array in jax.tree.leaves(arrays)]
        key = (self.function, device, *fixed.items(), *shapes)
        if (program := _cache.loaded.get(key)) is not None:
            return program
        began, compiled_before = time.perf_counter(), _cache.compile_count
        if len(_cache.loaded) >= _MOST_IN_MEMORY:
            forget()
        with _cache.locks.setdefault(key, threading.Lock()):
            if (program := _cache.loaded.get(key)) is None:
                identity = (_environment(), device.client.platform_version, device.device_kind, *key[1:])
                name = (
                    f"{self.function.__name__}-{xxhash.xxh3_128_hexdigest(repr(identity).encode())}.program"
                )
                program = _read(name, device) or _compile(name, self.function, device, arrays, fixed)
                _cache.loaded[key] = program
        if _cache.compile_count > compiled_before:
            _this_thread.compile_seconds += time.perf_counter() - began
        return program


@cache
def _environment() -> tuple[str | None, ...]:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    source = xxhash.xxh3_128_hexdigest(b"".join(file.read_bytes() for file in sources))
    versions = sys.version, jax.__version__, jaxlib.version.__version__
    return source, *versions, machine.processor(), os.environ.get("XLA_FLAGS")


def _compile(name: str, function: Callable[..., Any], device: Any, arrays: Any, fixed: dict[str, Any]) -> Any:
    place = jax.device_put(0, device).sharding
    shapes = jax.tree.map(
        lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=place), arrays
    )
    donated = {"sums", "scratch"} & inspect.signature(function).parameters.keys()
    program = (
        jax.jit(function, static_argnames=fixed, donate_argnames=donated)
        .lower(*shapes, **fixed)
        .compile(_CPU_OPTIONS if device.platform == "cpu" else None)
    )
    _cache.compile_count += 1
    try:
        if _cache.folder:
            _write(_cache.folder / name, pickle.dumps(serialize(program)))
        _cache.saves = _cache.folder is not None
    except OSError:
        _cache.saves = False
    return program


def _digest(name: str, content: bytes) -> bytes:
    return xxhash.xxh3_128_digest(name.encode() + content)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.touch(mode=0o600)
        draft.write_bytes(_digest(path.name, content) + content)
        draft.replace(path)
    for old in sorted(path.parent.glob("*.program"), key=os.path.getmtime)[:-_MOST_ON_DISK]:
        old.unlink(missing_ok=True)


def _read(name: str, device: Any) -> Any:
    """None if the file is missing, damaged or not private. Compiling then replaces it."""
    if _cache.folder is None:
        return None
    with suppress(OSError), (_cache.folder / name).open("rb") as file:
        found = os.fstat(file.fileno())
        if found.st_uid == os.geteuid() and not found.st_mode & 0o022:
            digest, content = file.read(_DIGEST_BYTES), file.read()
            if digest == _digest(name, content):
                with suppress(OSError):
                    os.utime(file.fileno())  # So that the least recently used are the first to be deleted.
                code, inputs, outputs = pickle.loads(content)
                return deserialize_and_load(code, inputs, outputs, device.client, [device])
    return None
