"""How a fit says where it is. A listener stops the fit by raising."""

from collections.abc import Callable
from dataclasses import dataclass

from logitfit.record import Record


@dataclass(frozen=True)
class Progress(Record):
    stage: str
    fraction: float
    """Of the whole job, from 0 to 1."""
    iteration: int = 0
    loss: float | None = None


Listener = Callable[[Progress], None]


def ignore(progress: Progress) -> None:
    """The listener for a caller who does not watch."""


@dataclass(frozen=True)
class Reporter:
    """Reports one part of a job, as its share of the whole."""

    listener: Listener = ignore
    stage: str = "fitting"
    start: float = 0.0
    stop: float = 1.0

    def __call__(self, fraction: float = 0.0, iteration: int = 0, loss: float | None = None) -> None:
        self.listener(Progress(self.stage, self._at(fraction), iteration, loss))

    def part(self, start: float, stop: float, stage: str | None = None) -> "Reporter":
        return Reporter(self.listener, stage or self.stage, self._at(start), self._at(stop))

    def _at(self, fraction: float) -> float:
        return self.start + (self.stop - self.start) * min(max(fraction, 0.0), 1.0)
