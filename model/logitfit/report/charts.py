"""The geometry of a small chart. `templates/chart.html` draws it as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

_LARGEST = 1e300


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return min(max((value - self.low) / (self.high - self.low), 0.0), 1.0)


def _plain(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e3 * size and value % (size / 10) == 0:
            return f"{value / size:g}{suffix}".replace("-", "−")
    return f"{value:.6g}".replace("-", "−")


def round_axis(title: str, values: Sequence[float], label: Callable[[float], str] = _plain) -> Axis:
    """An axis that covers the values in a few round steps."""
    low, high = (min(max(end(values, default=0.0), -_LARGEST), _LARGEST) for end in (min, max))
    span = max(high - low, abs(low) * 1e-4, 1 / _LARGEST) if high > low else abs(low) + 1
    power = 10.0 ** math.floor(math.log10(span / 4))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10, 20) if span <= 4 * power * factor)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    ticks = [(index * step, label(index * step)) for index in range(first, last + 1)]
    return Axis(title, first * step, last * step, ticks)


def rate_axis(title: str, values: Sequence[float] = (1.0,)) -> Axis:
    return round_axis(title, [0.0, *values], lambda share: f"{100 * share:.4g}%")


@dataclass(frozen=True)
class Series:
    mark: Literal["line", "dots", "rings", "steps", "guide", "cells"]
    points: Sequence[tuple[float, float]]
    label: str = ""
    tone: Literal["main", "other"] = "main"
    opacity: float = 1.0


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: list[Series]
    note: str = ""
    left: int = 52

    width: ClassVar[int] = 320
    height: ClassVar[int] = 226
    right: ClassVar[int] = 298
    top: ClassVar[int] = 8
    bottom: ClassVar[int] = 188

    def across(self, value: float) -> float:
        return round(self.left + (self.right - self.left) * self.x.share(value), 1)

    def down(self, value: float) -> float:
        return round(self.bottom - (self.bottom - self.top) * self.y.share(value), 1)

    def path(self, series: Series) -> str:
        points = dict.fromkeys((self.across(x), self.down(y)) for x, y in series.points)
        if series.mark in ("dots", "rings"):
            r = 3 if series.mark == "dots" else 5
            return "".join(
                f"M{x - r} {y}a{r} {r} 0 1 0 {2 * r} 0a{r} {r} 0 1 0 {-2 * r} 0" for x, y in points
            )
        if series.mark == "cells":
            return "".join(
                f"M{self.across(x - 0.5)} {self.down(y - 0.5)}H{self.across(x + 0.5)}"
                f"V{self.down(y + 0.5)}H{self.across(x - 0.5)}z"
                for x, y in series.points
            )
        if series.mark == "steps":
            outline = "".join(f"V{y}H{x}" for x, y in points)
            return f"M{self.left} {self.bottom}{outline}V{self.bottom}"
        return "".join(f"{'L' if index else 'M'}{x} {y}" for index, (x, y) in enumerate(points))
