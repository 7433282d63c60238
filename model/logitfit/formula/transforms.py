"""The functions that take a number to another number."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from logitfit.base.record import Record
from logitfit.data import Bools, Floats, Vector
from logitfit.formula.syntax import number_text

MAX_TRANSFORMS = 3
ARGUMENT_COUNTS = {"log": 0, "log1p": 0, "sqrt": 0, "power": 1, "clip": 2}


@dataclass(frozen=True)
class Transform(Record):
    function: Literal["log", "log1p", "sqrt", "power", "clip"]
    arguments: tuple[float, ...] = ()

    def __call__(self, values: Vector) -> Vector:
        return getattr(np, self.function)(values, *self.arguments)

    def label(self, inner: str) -> str:
        texts = list(map(number_text, self.arguments))
        if self.function == "power":
            return f"I({inner}^{texts[0]})"
        return f"{self.function}({', '.join([inner, *texts])})"

    @property
    def never_falls(self) -> bool:
        return self.function != "power" or (self.arguments[0] > 0 and self.arguments[0] % 2 != 0)


def transformed(values: Vector, transforms: Iterable[Transform]) -> Vector:
    """NaN where a function has no finite value."""
    for transform in transforms:
        with np.errstate(all="ignore"):
            values = transform(values)
            values = values + (values - values)
    return values


def outside_domain(values: Floats, transforms: Iterable[Transform], special: Iterable[float]) -> Bools:
    """Gaps and special codes pass through no function."""
    found: Bools = np.isnan(transformed(values.astype(float, copy=False), transforms)) & ~np.isnan(values)
    return found & ~np.isin(values, as_held(special, values)) if found.any() else found


def as_held(codes: Iterable[float], values: Floats) -> Floats:
    """Special codes as this column would hold them: float32 has no 99.9."""
    with np.errstate(over="ignore"):
        return np.array(list(codes), np.float32 if values.dtype == np.float32 else float)


def domain_complaint(column: str, transforms: Iterable[Transform]) -> str:
    return f"for which {labelled(column, transforms)} has no finite value"


def labelled(column: str, transforms: Iterable[Transform]) -> str:
    for transform in transforms:
        column = transform.label(column)
    return column
