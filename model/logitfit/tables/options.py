"""What a caller can say about how to read a file."""

from dataclasses import dataclass, field
from typing import Literal

from logitfit.features.facts import Facts
from logitfit.features.numbers import Decimal

StatedType = Literal["number", "category", "date"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    types: dict[str, StatedType] = field(default_factory=dict)
    missing_values: tuple[str, ...] = ()
    default_missing: bool = True
    date_format: str | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None

    def facts(self, decimal: Decimal = None) -> Facts:
        """For a file whose values suggest this decimal mark."""
        return Facts(
            decimal=self.decimal or decimal,
            decimal_stated=self.decimal is not None,
            date_format=self.date_format,
            missing_values=self.missing_values,
            default_missing=self.default_missing,
        )
