"""Reads rows to score by a model's schema. Nothing is guessed from the rows themselves."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa

from logitfit.data import Bools, Floats, Matrix, Rows
from logitfit.errors import InputError
from logitfit.features.arrays import all_finite
from logitfit.features.columns import CategoryColumn, Column, Inputs, NumberColumn
from logitfit.features.levels import ANSWERS, level_text
from logitfit.features.numbers import CODE, matches
from logitfit.features.roles import matrix_column, matrix_table
from logitfit.features.schema import CategoryFeature, Feature, NumberFeature, Schema
from logitfit.features.source import Source, Sources, no_such_column
from logitfit.features.vectors import check_matrix, read_complete
from logitfit.features.wording import counted, listed

Unknown: TypeAlias = Literal["error", "average", "null"]

_WAY_OUT = 'correct it, or set unknown to "average" or "null".'
_OUTCOME = {"average": "scored with the training average.", "null": "not scored."}
_MOST_WARNINGS = 20


@dataclass
class Reading:
    inputs: Inputs
    """In the schema's order. A level that training never saw has the code of the training average."""
    rows: int
    offset: Floats | None = None
    unscored: Bools | None = None
    warnings: list[str] = field(default_factory=list)
    gaps: dict[str, int] = field(default_factory=dict)
    unseen: dict[str, int] = field(default_factory=dict)

    def settle(self, source: Source, rows: Bools, fault: str, unknown: Unknown) -> None:
        if unknown == "error":
            raise source.error(rows, f"{fault}: {_WAY_OUT}")
        if unknown == "null":
            self.unscored = rows if self.unscored is None else self.unscored | rows
        if len(self.warnings) < _MOST_WARNINGS:
            self.warnings.append(str(source.error(rows, f"{fault}: {_OUTCOME[unknown]}")))


class Reader:
    """Keeps the look-ups that one schema needs."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._numbered: dict[str, dict[str, int]] = {}
        self._names = [feature.name for feature in schema.features]
        self._takes_matrix = not schema.gap_numbers and all(
            isinstance(feature, NumberFeature) for feature in schema.features
        )

    @cached_property
    def _codes(self) -> dict[str, dict[str, int]]:
        return {
            feature.name: {
                level.lower(): code for code, level in enumerate(feature.levels) if level.lower() in ANSWERS
            }
            | {level: code for code, level in enumerate(feature.levels)}
            for feature in self._schema.features
            if isinstance(feature, CategoryFeature)
        }

    def _codes_by_number(self, feature: CategoryFeature) -> dict[str, int]:
        if feature.name not in self._numbered:
            numbers = _respelt(feature.levels, Source(feature.name, pa.nulls(0)))
            counts = Counter(numbers)
            self._numbered[feature.name] = {
                number: code for code, number in enumerate(numbers) if counts[number] == 1
            }
        return self._numbered[feature.name]

    def read(self, rows: Rows, unknown: Unknown = "error", first_row: int = 0) -> Reading:
        if isinstance(rows, Matrix):
            return self._read_matrix(rows, unknown, first_row)
        if not rows.num_columns and not rows.num_rows:
            names = dict.fromkeys([*self._names, *filter(None, [self._schema.offset])], pa.array([], "str"))
            rows = pa.table(names)
        sources, columns = Sources(rows, first_row, self._schema), list[Column]()
        reading = Reading(columns, rows.num_rows)
        for feature in self._schema.features:
            if feature.type == "number" and (values := sources.finite_floats(feature.name)) is not None:
                columns.append(NumberColumn(feature.name, values))
                continue
            source = sources.get(feature.name, "a feature of the model")
            if isinstance(feature, CategoryFeature):
                columns.append(self._category(feature, source, unknown, reading))
            else:
                columns.append(_number(feature, source, unknown, reading))
        if self._schema.offset is not None:
            reading.offset = read_complete(
                sources.get(self._schema.offset, "the model's offset"), "its offset"
            )
        return reading

    def _read_matrix(self, matrix: Matrix, unknown: Unknown, first_row: int) -> Reading:
        check_matrix(matrix, first_row)
        (rows, width), offset = matrix.values.shape, self._schema.offset
        if matrix.names is None:
            if offset is not None:
                raise InputError(
                    f"The model needs its offset, {listed([offset])}: send feature_names with X."
                )
            if not rows:
                return self.read(pa.table({}))
            if width != len(self._names):
                raise InputError(
                    f"X has {counted(width, 'column')} but the model has "
                    f"{counted(len(self._names), 'feature')}: "
                    f"{listed(self._names)}."
                )
            matrix = Matrix(matrix.values, self._names)
        if not self._takes_matrix:
            return self.read(matrix_table(matrix), unknown, first_row)
        if offset is None and (matrix.names is self._names or matrix.names == self._names):
            return Reading(matrix, rows)
        places = {name: index for index, name in enumerate(matrix.column_names)}
        for name in self._names if offset is None else [*self._names, offset]:
            if name not in places:
                raise no_such_column(name, "needed by the model", matrix.column_names)
        reading = Reading(Matrix(matrix.values[:, [places[name] for name in self._names]], self._names), rows)
        if offset is not None:
            reading.offset = read_complete(matrix_column(matrix, places[offset], offset), "its offset")
        return reading

    def _category(
        self, feature: CategoryFeature, source: Source, unknown: Unknown, reading: Reading
    ) -> Column:
        code_of, gap = self._codes[feature.name], len(feature.levels)
        found, average = source.category(code_of), gap + 1
        table = np.array([*(code_of.get(level, average) for level in found.levels), gap], dtype=np.int32)
        if len(new := np.flatnonzero(table == average)):
            respelt = _respelt([found.levels[index] for index in new], source)
            if source.facts.type == "number":
                # An upload with only 10% and 20%, of a model's none, 10% and 20%, holds them as numbers.
                code_of = self._codes_by_number(feature)
            table[new] = [code_of.get(level, average) for level in respelt]
        codes = table.take(found.codes)
        if codes.max(initial=0) >= gap:
            unseen, gaps = codes == average, codes == gap
            if count := int(np.count_nonzero(unseen)):
                reading.unseen[feature.name] = count
                fault = f"a level that training never saw (it had {listed(feature.levels, 5)})"
                reading.settle(source, unseen, fault, unknown)
            _note_gaps(feature, source, gaps, unknown, reading)
        return CategoryColumn(feature.name, codes, feature.levels)


def _respelt(levels: list[str], source: Source) -> list[str]:
    """Levels as training would have read them: 1,5 in a column of numbers is 1.5, and YES is yes."""
    texts = pa.array(levels, pa.large_string())
    numbers = np.where(matches(texts, CODE), np.nan, source.parsed_numbers(texts)[0])
    return [
        level.lower() if level.lower() in ANSWERS else level if math.isnan(number) else level_text(number)
        for level, number in zip(levels, numbers.tolist(), strict=True)
    ]


def _number(feature: NumberFeature, source: Source, unknown: Unknown, reading: Reading) -> Column:
    values = source.dates(feature.date_format).values if feature.type == "date" else source.numbers()
    if source.facts.has_gaps and not all_finite(values):
        _note_gaps(feature, source, np.isnan(values), unknown, reading)
    return NumberColumn(feature.name, values, feature.type, feature.date_format)


def _note_gaps(feature: Feature, source: Source, gaps: Bools, unknown: Unknown, reading: Reading) -> None:
    if count := int(np.count_nonzero(gaps)):
        reading.gaps[feature.name] = count
        if not feature.missing_share:
            reading.settle(source, gaps, "but had no gaps in training", unknown)


def read_inputs(schema: Schema, rows: Rows, unknown: Unknown = "error", first_row: int = 0) -> Reading:
    return Reader(schema).read(rows, unknown, first_row)
