"""How a fit says where it is. A listener stops the fit by raising."""

from collections.abc import Callable
from dataclasses import dataclass, field

from logitfit.base.record import Record


@dataclass(frozen=True)
class Progress(Record):
    stage: str
    fraction: float
    """Of the whole job, from 0 to 1."""
    iteration: int = 0
    loss: float | None = None


Listener = Callable[[Progress], None]


@dataclass
class _Channel:
    listener: Listener | None = None
    latest: Progress = Progress("loading", 0.0)


@dataclass(frozen=True)
class Reporter:
    """Reports one part of a job, as its share of the whole. The fraction never falls."""

    channel: _Channel = field(default_factory=_Channel)
    stage: str = "fitting"
    start: float = 0.0
    stop: float = 1.0

    @staticmethod
    def to(listener: Listener | None) -> Reporter:
        return Reporter(_Channel(listener))

    def __call__(self, fraction: float = 0.0, iteration: int = 0, loss: float | None = None) -> None:
        if self.channel.listener:
            reached = max(self._at(fraction), self.channel.latest.fraction)
            self.channel.latest = Progress(self.stage, reached, iteration, loss)
            self.again()

    def again(self) -> None:
        """Repeat the latest report, which gives the listener a chance to stop the fit."""
        if self.channel.listener:
            self.channel.listener(self.channel.latest)

    def part(self, start: float, stop: float, stage: str | None = None) -> Reporter:
        return Reporter(self.channel, stage or self.stage, self._at(start), self._at(stop))

    def _at(self, fraction: float) -> float:
        return self.start + (self.stop - self.start) * min(max(fraction, 0.0), 1.0)
