"""Inputs feature by feature, whether they came as columns or as a matrix."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from logitfit.data import Matrix
from logitfit.inputs.schema import Schema
from logitfit.values.columns import Column, Inputs, NumberColumn


def pick_columns(schema: Schema, inputs: Inputs, indices: Sequence[int]) -> list[Column]:
    """The features at `indices`. Only these columns of a sparse matrix become dense."""
    if not isinstance(inputs, Matrix):
        return [inputs[index] for index in indices]
    values = inputs.values if len(indices) == len(schema.features) else inputs.values[:, np.array(indices)]
    by_feature = np.ascontiguousarray(values.T.toarray() if isinstance(values, csr_array) else values.T)
    return [NumberColumn(schema.features[i].name, row) for i, row in zip(indices, by_feature, strict=True)]
