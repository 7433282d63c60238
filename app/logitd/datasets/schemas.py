from dataclasses import replace
from datetime import datetime
from typing import Annotated, Literal, cast, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator

from logitfit.files.ingest import SparseProfile
from logitfit.files.options import ReadOptions
from logitfit.files.profile import ColumnProfile
from logitfit.values.facts import StatedType

_ALIASES = {"text": "category", "string": "category", "categorical": "category", "numeric": "number"}


def _stated_types(items: list[str]) -> dict[str, StatedType]:
    types, name = {}, ""
    # A piece with no type after it is the start of a name that holds a comma.
    for piece in ",".join(items).split(",") if items else []:
        column, _, word = (name + piece).rpartition(":")
        kind = _ALIASES.get(word.strip(), word.strip())
        if column and kind in get_args(StatedType):
            types[column], name = cast(StatedType, kind), ""
        else:
            name += piece + ","
    if name:
        raise ValueError("write it as column:type, where type is number, category or date")
    return types


class ValueQuery(BaseModel):
    """Settles what is ambiguous in a table's values."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    types: list[Annotated[str, Field(max_length=10_000)]] = []
    """Types in place of those found, such as `zip:category,opened:date,amount:number`."""
    missing_values: list[Annotated[str, Field(max_length=200)]] = Field([], max_length=20)
    """More texts that mean a gap, such as `?,-999`. Write `chol:0` for one column's."""
    default_missing: bool | None = None
    """Whether NA, N/A, null and the like are gaps, as by default they are. An empty cell always is."""
    date_format: str | None = Field(None, max_length=64, pattern=r"^[ -~]*%[Yy][ -~]*$")
    """How dates are written, such as `%d/%m/%Y`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""

    @field_validator("types")
    @classmethod
    def _check_types(cls, items: list[str]) -> list[str]:
        _stated_types(items)
        return items

    def options(self) -> ReadOptions:
        return ReadOptions(
            types=tuple(_stated_types(self.types).items()),
            missing_values=tuple(text for item in self.missing_values for text in item.split(",")),
            default_missing=self.default_missing,
            date_format=self.date_format,
            decimal=self.decimal,
        )


class ReadQuery(ValueQuery):
    """Settles what is ambiguous in a file."""

    header: Annotated[int, Field(ge=1, le=10_000)] | Literal["none"] | None = None
    """The number of the line that holds the names, or `none`: the columns are then x0, x1, …"""
    sheet: str | None = None
    """The name of a workbook's sheet. Default: the first that holds a table."""

    def options(self) -> ReadOptions:
        return replace(super().options(), header=self.header, sheet=self.sheet)


class Dataset(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    id: str
    created_at: datetime
    rows: int
    columns: list[ColumnProfile]
    """Empty for a sparse matrix, whose columns are x0, x1, …"""
    sparse: SparseProfile | None = None
