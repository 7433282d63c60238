"""Mends JAX's cache of compiled programs, whose files a crash or a full disk can leave half-written.

An entry is two files: `<key>-cache` and, written after it, `<key>-atime`.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
from jax._src import compilation_cache


@cache
def mend_on_use() -> None:
    """JAX has no public hook for this. One that has moved these functions keeps its cache as it is."""
    module: Any = compilation_cache
    with suppress(AttributeError):
        module.get_executable_and_time = partial(_read, module.get_executable_and_time)
        module.put_executable_and_time = partial(_write, module.put_executable_and_time)


def _folder() -> Path:
    return Path(jax.config.values["jax_compilation_cache_dir"])


def _read(read: Callable[..., object], cache_key: str, *arguments: Any, **options: Any) -> object:
    try:
        return read(cache_key, *arguments, **options)
    except OSError:
        raise  # The disk or the lock is at fault, and the entry may be sound.
    except Exception:
        # JAX never writes over an entry.
        (_folder() / f"{cache_key}-cache").unlink(missing_ok=True)
        return None, None


def _write(write: Callable[..., None], *arguments: Any, **options: Any) -> None:
    try:
        write(*arguments, **options)
    except FileNotFoundError:
        # JAX 0.10 reads every entry's time before each write. An empty one is the first to be evicted.
        for entry in _folder().glob("*-cache"):
            entry.with_name(entry.name.removesuffix("cache") + "atime").touch()
        write(*arguments, **options)
