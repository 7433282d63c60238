"""Learns the schema of a training set: its means, gaps, levels and references."""

import numpy as np
from scipy.sparse import csr_array

from logitfit.base.threads import dot, map_large
from logitfit.base.wording import listed, quoted
from logitfit.data import Floats, Matrix
from logitfit.errors import InputError
from logitfit.inputs.schema import (
    MISSING,
    CategoryFeature,
    Feature,
    NumberFeature,
    Schema,
    TextFeature,
    VectorFeature,
)
from logitfit.options import Spec
from logitfit.values.columns import CategoryColumn, Column, Inputs, NumberColumn, TextColumn, TrainingSet
from logitfit.values.levels import folded, level_text, value_text
from logitfit.values.spelling import Range

_CELLS_AT_ONCE, _LEAST_ROWS_AT_ONCE = 1 << 22, 1024


def learn_schema(training: TrainingSet, spec: Spec, in_fold: bool = False) -> Schema:
    """A fold may lack a reference level that all the rows have, and then takes the default."""
    shares = None if training.weight is None else training.weight / training.total_weight
    features: list[Feature]
    if isinstance(training.inputs, Matrix):
        means = _matrix_means(training.inputs.values, shares).tolist()
        names = training.inputs.column_names
        features = [NumberFeature(name=name, mean=mean) for name, mean in zip(names, means, strict=True)]
    else:
        cells = len(training) * len(training.inputs)
        features = map_large(lambda column: _feature(column, shares), training.inputs, cells)
        _choose_references(features, spec, in_fold)
    return Schema(
        features=features,
        target=spec.target,
        weight=spec.weight,
        offset=spec.offset,
        **vars(training.file),
    )


def ranges_of(training: TrainingSet, spec: Spec) -> dict[str, Range]:
    if spec.offset is None or training.offset is None:
        return _feature_ranges(training.inputs)
    return _feature_ranges(training.inputs) | {
        spec.offset: _range(NumberColumn(spec.offset, training.offset))
    }


def _feature_ranges(inputs: Inputs) -> dict[str, Range]:
    if not isinstance(inputs, Matrix):
        numbers = [column for column in inputs if isinstance(column, NumberColumn)]
        cells = sum(len(column.values) for column in numbers if column.known_range is None)
        return dict(zip((column.name for column in numbers), map_large(_range, numbers, cells), strict=True))
    if not isinstance(values := inputs.values, np.ndarray):
        return {}
    lows, highs = map_large(lambda extreme: extreme(values, axis=0).tolist(), [np.min, np.max], values.size)
    return dict(zip(inputs.column_names, zip(lows, highs, strict=True), strict=True))


def _range(column: NumberColumn) -> Range:
    return column.known_range or (float(np.fmin.reduce(column.values)), float(np.fmax.reduce(column.values)))


def _matrix_means(values: Floats | csr_array, shares: Floats | None) -> Floats:
    rows, width = values.shape
    weights = np.broadcast_to(1 / rows, rows) if shares is None else shares
    if isinstance(values, csr_array):
        return np.asarray(weights @ values)
    step = max(_LEAST_ROWS_AT_ONCE, _CELLS_AT_ONCE // max(1, width))

    def part(first: int) -> Floats:
        # Unlike a product, einsum widens float32 as it goes instead of copying the matrix.
        return np.asarray(np.einsum("i,ij->j", weights[first:][:step], values[first:][:step]))

    return np.asarray(sum(map_large(part, range(0, rows, step), values.size)))


def _feature(column: Column, shares: Floats | None) -> Feature:
    match column:
        case NumberColumn():
            return _number(column, shares)
        case CategoryColumn():
            return _category(column, shares)
        case TextColumn():
            return TextFeature(name=column.name, type="text")
    missing_share = float(np.average(column.gaps, weights=shares))
    means = _matrix_means(column.values, shares) / ((1 - missing_share) or 1)
    if 0 < missing_share < 1:  # As for a number.
        present = ~column.gaps[:, None]
        means = means.clip(
            column.values.min(0, where=present, initial=np.inf),
            column.values.max(0, where=present, initial=-np.inf),
        )
    return VectorFeature(name=column.name, type="vector", means=means.tolist(), missing_share=missing_share)


def _number(column: NumberColumn, shares: Floats | None) -> NumberFeature:
    values, missing_share = column.values, 0.0
    mean = column.total / len(values) if shares is None else dot(shares, values)
    if not np.isfinite(mean):
        gaps = np.isnan(values)
        shares = np.full(len(values), 1 / len(values)) if shares is None else shares
        missing_share, present = min(float(shares[gaps].sum()), 1.0), shares[~gaps]
        # A column of 1 or blank must stay constant once it is filled, though its mean may be off by rounding.
        mean = float(np.clip(dot(present / present.sum(), values[~gaps]), *_range(column)))
    return NumberFeature(
        name=column.name,
        type=column.type,
        mean=mean,
        missing_share=missing_share,
        date_format=column.date_format,
    )


def _category(column: CategoryColumn, row_shares: Floats | None) -> CategoryFeature:
    totals = np.bincount(column.codes, row_shares, len(column.levels) + 1)
    shares = totals / totals.sum()
    seen = np.flatnonzero(shares[:-1])
    return CategoryFeature(
        name=column.name,
        levels=[column.levels[index] for index in seen.tolist()],
        shares=shares[seen].tolist(),
        missing_share=float(shares[-1]),
    )


def _choose_references(features: list[Feature], spec: Spec, in_fold: bool) -> None:
    options = spec.hyperparameters
    stands_in_for_intercept = not options.fit_intercept
    for feature in features:
        if not isinstance(feature, CategoryFeature):
            continue
        if feature.name in spec.reference and (level := _requested(feature, spec, in_fold)) is not None:
            feature.reference = level
        elif options.penalized and feature.name not in options.unpenalized:
            continue
        elif stands_in_for_intercept:
            stands_in_for_intercept = False
        else:
            feature.reference = feature.levels[0] if feature.levels else MISSING


def _requested(feature: CategoryFeature, spec: Spec, in_fold: bool) -> str | None:
    level = level_text(spec.reference[feature.name])
    if level in feature.levels or (level == MISSING and feature.missing_share):
        return level
    alike = [
        each for each in feature.levels if folded(value_text(each), True) == folded(value_text(level), True)
    ]
    if len(alike) == 1:
        return alike[0]
    if in_fold:
        return None
    raise InputError(
        f"reference {quoted(level)} is not a level of {quoted(feature.name)} in the rows used: "
        f"pick one of {listed(feature.levels)}."
    )
