"""Page-aligned host memory, which a CPU device uses in place and which costs nothing until it is written."""

import contextlib
import gc
import math
import mmap
import sys
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_HUGE_PAGE, _ALIGNMENT = 1 << 21, 64
_SIZES_WORTH_KEEPING = range(1 << 25, 1 << 31)
# Portable builds of Python for Linux lack the name, since their C library is older than it.
_MADV_FREE = getattr(mmap, "MADV_FREE", 8)
_spare: deque[mmap.mmap] = deque(maxlen=1)


def _map(size: int, used: int) -> mmap.mmap:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    if sys.platform == "linux":
        flags |= mmap.MAP_NORESERVE
    memory = mmap.mmap(-1, max(size, 1), flags)
    # Some systems use huge pages unasked, where a few bytes would take a whole one.
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE if used >= _HUGE_PAGE else mmap.MADV_NOHUGEPAGE)
    return memory


def zeroed(size: int, used: int) -> NDArray[np.uint8]:
    """`size` bytes, of which about `used` will be written."""
    return np.frombuffer(_map(size, used), np.uint8, size)


def aligned(shape: tuple[int, ...], dtype: DTypeLike, make: Callable[..., Any] = np.zeros) -> NDArray[Any]:
    """An array that a program reads in place. For a short one, this is quicker than a mapping of its own."""
    spare = make(math.prod(shape) * np.dtype(dtype).itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, spare, -spare.ctypes.data % _ALIGNMENT)


def in_tiles(by_row: NDArray[Any], shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """A line for each tile. The last one in use is filled up with zeros, and the rest are not written."""
    tiled = aligned(shape, dtype, np.empty)
    tiled[(len(by_row) - 1) // shape[1]] = 0
    tiled.ravel()[: len(by_row)] = by_row
    return tiled


def recycled(size: int, used: int) -> NDArray[np.uint8]:
    """As `zeroed`, but perhaps holding an earlier fit's bytes.

    In a virtual machine, fresh pages can cost several times the whole fit. So one buffer is kept between
    fits, marked so that the system may take it back whenever it is short.
    """
    if used not in _SIZES_WORTH_KEEPING:
        return zeroed(size, used)
    gc.collect(0)  # JAX lets go of host arrays only when the collector runs.
    memory = None
    with contextlib.suppress(IndexError):
        memory = _spare.pop()
    if memory is None or not size <= len(memory) < 2 * size:
        memory = _map(1 << (size - 1).bit_length(), used)
    else:
        _trim(memory, used)
    array = np.frombuffer(memory, np.uint8, size)
    weakref.finalize(array, _keep, memory).atexit = False
    return array


def release() -> None:
    """Gives back the buffer that is kept between fits."""
    gc.collect(0)
    _spare.clear()


def _trim(memory: mmap.mmap, used: int) -> None:
    """Drops the pages that only an earlier fit wrote, which would stay resident beside this one's."""
    if (first := -(-used // _HUGE_PAGE) * _HUGE_PAGE) < len(memory):
        with contextlib.suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_DONTNEED, first, len(memory) - first)


def _keep(memory: mmap.mmap) -> None:
    with contextlib.suppress(OSError):
        memory.madvise(_MADV_FREE)
        _spare.append(memory)
