"""How a row's margin becomes its probability, and what a wrong one costs."""

from typing import Literal

from logitfit.families.binomial import BINOMIAL
from logitfit.families.family import Family
from logitfit.families.linear import LINEAR

FamilyName = Literal["binomial", "linear"]
FAMILIES: dict[FamilyName, Family] = {"binomial": BINOMIAL, "linear": LINEAR}
