"""Keeps calls from queueing up behind a dependency that hangs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SLOW_SECONDS = _OPEN_SECONDS = 1.0


class Breaker:
    """After a slow failure, the calls that were waiting for a thread fail at once, and not each in turn."""

    def __init__(self, failure: type[Exception], refusal: Callable[[], Exception]) -> None:
        self._failure, self._refusal = failure, refusal
        self._open_until = 0.0

    @contextmanager
    def guard(self) -> Iterator[None]:
        if (started := time.monotonic()) < self._open_until:
            raise self._refusal()
        try:
            yield
        except self._failure:
            if time.monotonic() - started > _SLOW_SECONDS:
                self._open_until = time.monotonic() + _OPEN_SECONDS
            raise
        self._open_until = 0.0
