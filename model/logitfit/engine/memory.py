"""Page-aligned host memory, which a CPU device uses in place and which costs nothing until it is written."""

import contextlib
import gc
import mmap
import sys
import weakref
from collections import deque

import numpy as np
from numpy.typing import NDArray

_HUGE_PAGE = 1 << 21
_SIZES_WORTH_KEEPING = range(1 << 25, 1 << 31)
_spare: deque[mmap.mmap] = deque(maxlen=1)


def _map(size: int, used: int) -> mmap.mmap:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    if sys.platform == "linux":
        flags |= getattr(mmap, "MAP_NORESERVE", 0x4000)  # Python before 3.13 lacks the name.
    memory = mmap.mmap(-1, size, flags)
    # Some systems use huge pages unasked, where a few bytes for each device would take one each.
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE if used >= _HUGE_PAGE else mmap.MADV_NOHUGEPAGE)
    return memory


def zeroed(size: int, used: int) -> NDArray[np.uint8]:
    """`size` bytes, of which about `used` will be written."""
    return np.frombuffer(_map(size, used), np.uint8)


def recycled(size: int, used: int, shards: int = 1) -> NDArray[np.uint8]:
    """The same, but perhaps holding an earlier fit's bytes. Each of its `shards` is used from its start.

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
        _trim(memory, size, used, shards)
    array = np.frombuffer(memory, np.uint8, size)
    weakref.finalize(array, _keep, memory).atexit = False
    return array


def release() -> None:
    """Gives back the buffer that is kept between fits."""
    gc.collect(0)
    _spare.clear()


def _trim(memory: mmap.mmap, size: int, used: int, shards: int) -> None:
    """Drops the pages that only an earlier fit wrote, which would stay resident beside this one's."""
    starts = [index * size // shards for index in range(shards)]
    for start, following in zip(starts, [*starts[1:], len(memory)], strict=True):
        first = -(-(start + used // shards) // _HUGE_PAGE) * _HUGE_PAGE
        if (length := following // _HUGE_PAGE * _HUGE_PAGE - first) > 0:
            with contextlib.suppress(AttributeError, OSError):
                memory.madvise(mmap.MADV_DONTNEED, first, length)


def _keep(memory: mmap.mmap) -> None:
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_FREE)
        _spare.append(memory)
