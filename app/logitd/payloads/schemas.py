"""The request fields that hold rows. These document them; `body.parse_body` reads and checks them."""

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from logitfit.base.record import Label

DATASET_ID = "^[A-Za-z0-9_.-]{1,64}$"


class SparseMatrix(BaseModel):
    """Compressed sparse rows, as in SciPy: row i holds `data[indptr[i]:indptr[i + 1]]`."""

    model_config = ConfigDict(extra="forbid")

    shape: tuple[NonNegativeInt, NonNegativeInt]
    indptr: list[NonNegativeInt]
    indices: list[NonNegativeInt]
    data: list[float]


class RowFields(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    X: list[list[float]] | SparseMatrix | None = None
    """A matrix of finite numbers, a row for each example."""
    feature_names: list[str] | None = None
    """The names of the columns of `X`. Default: x0, x1, …"""
    data: list[dict[str, Label | None]] | dict[str, list[Label | None]] | None = None
    """A table, as a list of rows or an object of columns. Null is a gap."""
    dataset: str | None = Field(None, pattern=DATASET_ID)
    """The id of an uploaded file."""


class LabelledRowFields(RowFields):
    y: list[Label] | None = None
    """A label for each row."""
    sample_weight: list[float] | None = None
    """A weight for each row."""
