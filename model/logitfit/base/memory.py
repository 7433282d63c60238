"""Lets a host program hear of each large allocation before it is made, and refuse it by raising."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Accountant = Callable[[int, str], None]

_accountant: ContextVar[Accountant | None] = ContextVar("accountant", default=None)


def reserve(size: float, purpose: str) -> None:
    """The next step peaks at up to `size` bytes above what is held now, mapped files aside.

    `purpose` is the subject of a refusal, as in "Fitting 5,000 rows of 20 terms".
    """
    if accountant := _accountant.get():
        accountant(int(size), purpose)


@contextmanager
def accounted(accountant: Accountant) -> Iterator[None]:
    """Covers this thread only, so a step reserves before it starts threads of its own."""
    token = _accountant.set(accountant)
    try:
        yield
    finally:
        _accountant.reset(token)
