"""What the rest of the library asks of a term."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from logitfit.base.record import Record
from logitfit.data import Floats
from logitfit.terms.blocks import Block
from logitfit.terms.expressions import Expression
from logitfit.values.columns import Inputs


class Term(Record, ABC):
    """It makes some columns of the design, each with a coefficient, from some of a model's inputs.

    Its methods are given what training learnt of those inputs, as `features`.
    """

    inputs: Sequence[str] | None
    """None is all of them."""

    @abstractmethod
    def takes(self, features: Sequence[Any]) -> bool:
        """Whether they are of the number and the type that it reads."""

    @property
    def is_shrunken(self) -> bool:
        """Whether its coefficients have a prior whose strength is estimated."""
        return False

    def row_bytes(self, features: Sequence[Any]) -> int:
        """Of its part of a design, where that is more than its inputs' size tells."""
        return 0

    def label(self, features: Sequence[Any]) -> str:
        """Of all its columns together."""
        return ":".join(feature.name for feature in features)

    def unmarked_width(self, features: Sequence[Any]) -> int:
        """For a term of one number: how many columns come before those that mark gaps and special codes."""
        return 1

    @abstractmethod
    def names(self, features: Sequence[Any]) -> list[str]:
        """Of its columns."""

    @abstractmethod
    def means(self, features: Sequence[Any]) -> list[float]:
        """Of its columns, over the training rows."""

    @abstractmethod
    def encode(self, features: Sequence[Any], values: Inputs, first: int) -> Iterable[Block]:
        """Its columns for these rows, numbered from `first`."""

    @abstractmethod
    def lower(self, features: Sequence[Any], beta: Floats, means: Floats) -> Expression:
        """What it adds to a margin, given the coefficients and the means of its columns."""
