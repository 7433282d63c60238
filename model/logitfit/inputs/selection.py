"""Inputs by a schema's features and levels, whether they came as columns or as a matrix."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from logitfit.data import Matrix
from logitfit.inputs.schema import CategoryFeature, Schema
from logitfit.values.columns import CategoryColumn, Column, Inputs, NumberColumn


def pick_columns(schema: Schema, inputs: Inputs, indices: Sequence[int]) -> list[Column]:
    """The features at `indices`. Only these columns of a sparse matrix become dense."""
    if not isinstance(inputs, Matrix):
        return [inputs[index] for index in indices]
    is_whole = list(indices) == list(range(len(schema.features)))
    values = inputs.values if is_whole else inputs.values[:, np.array(indices)]
    by_feature = np.ascontiguousarray(values.T.toarray() if isinstance(values, csr_array) else values.T)
    return [NumberColumn(schema.features[i].name, row) for i, row in zip(indices, by_feature, strict=True)]


def recode(schema: Schema, inputs: Inputs) -> Inputs:
    """Re-express category codes in the levels of `schema`. A level that it lacks becomes the average."""
    if isinstance(inputs, Matrix):
        return inputs
    by_name = {column.name: column for column in inputs}
    columns = []
    for feature in schema.features:
        column = by_name[feature.name]
        if isinstance(feature, CategoryFeature) and isinstance(column, CategoryColumn):
            column = _recode_column(column, feature.levels)
        columns.append(column)
    return columns


def _recode_column(column: CategoryColumn, levels: list[str]) -> CategoryColumn:
    if column.levels == levels:
        return column
    code_of = {level: code for code, level in enumerate(levels)}
    gap, average = len(levels), len(levels) + 1
    codes = np.array([*(code_of.get(level, average) for level in column.levels), gap, average], np.int32)
    return replace(column, codes=codes.take(column.codes), levels=levels)
