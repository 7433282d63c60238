"""Stand-ins for a host program that keeps count of memory."""

import pytest

from logitfit.base.memory import accounted
from logitfit.errors import TooLargeError


class Busy(Exception):
    """A host's own refusal."""


def claims(work):
    """The size and the purpose of each reservation."""
    made = []
    with accounted(lambda size, purpose: made.append((size, purpose))):
        work()
    return made


def largest_claim(work):
    return max(size for size, _ in claims(work))


def refuse(work, turn, error):
    """Checks that the error which the reservation of this turn raises is the one that comes out."""
    turns = iter(range(turn + 1))

    def accountant(size, purpose):
        if next(turns) == turn:
            raise error

    with accounted(accountant), pytest.raises(type(error)) as caught:
        work()
    assert caught.value is error


def refuse_each(work):
    count = len(claims(work))
    assert count
    for turn in range(count):
        refuse(work, turn, TooLargeError("Too large."))
        refuse(work, turn, Busy())
