"""Rows as callers hold them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

type Floats = NDArray[np.float64]
"""Data as callers send it may be float32 too."""
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Vector = Any
"""An array of NumPy or of JAX."""


@dataclass(frozen=True)
class Matrix:
    """Numbers with no gaps, a row for each example: dense (float64 or float32) or CSR."""

    values: Floats | csr_array
    names: Sequence[str] | None = None

    @property
    def column_names(self) -> Sequence[str]:
        return self.names or [f"x{index}" for index in range(self.values.shape[1])]

    def name(self, index: int) -> str:
        return self.names[index] if self.names else f"x{index}"


type Rows = pa.Table | Matrix


@dataclass(frozen=True)
class Examples:
    """Labelled rows. A table may hold its own labels and weights, in the columns that the spec names."""

    rows: Rows
    y: Sequence[Any] | NDArray[Any] | pa.Array | None = None
    sample_weight: Sequence[float] | Floats | None = None
