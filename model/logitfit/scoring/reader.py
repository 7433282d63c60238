"""Reads rows to score by a model's schema. Nothing is guessed from the rows themselves."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.base.wording import counted, listed, quoted
from logitfit.data import Bools, Floats, Matrix, Rows
from logitfit.errors import InputError
from logitfit.inputs.roles import matrix_column, matrix_table
from logitfit.inputs.schema import (
    CategoryFeature,
    Feature,
    NumberFeature,
    Schema,
    TextFeature,
    VectorFeature,
    widened,
)
from logitfit.inputs.sources import Sources, no_such_column
from logitfit.inputs.vectors import check_matrix, read_complete
from logitfit.options import Unknown
from logitfit.values.arrays import all_finite, is_text, is_time
from logitfit.values.columns import CategoryColumn, Column, Inputs, NumberColumn, VectorColumn
from logitfit.values.conversion import require_text
from logitfit.values.facts import Facts
from logitfit.values.keys import misspelt
from logitfit.values.levels import loose_name
from logitfit.values.lists import vector_column
from logitfit.values.matching import EXCEL_DATE, Matcher
from logitfit.values.source import Source
from logitfit.values.units import check_units
from logitfit.values.words import text_column

_WAY_OUT = 'correct it, or set unknown to "average" or "null".'
_OUTCOME = {"average": "scored with the training average.", "null": "not scored."}
_MOST_WARNINGS = 20
_EXCEL_DAY = np.datetime64(EXCEL_DATE).astype(int)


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
        self.warn(source, rows, f"{fault}: {_OUTCOME[unknown]}")

    def warn(self, source: Source, rows: Bools, comment: str) -> None:
        if len(self.warnings) < _MOST_WARNINGS and rows.any():
            self.warnings.append(str(source.error(rows, comment)))


class Reader:
    """Keeps the look-ups that one schema needs."""

    def __init__(self, schema: Schema, unknown: Unknown = "error") -> None:
        """`unknown` is the default."""
        self._schema, self._unknown = schema, unknown
        self._names = [feature.name for feature in schema.features]
        self._takes_matrix = not schema.has_gap_numbers and all(
            isinstance(feature, NumberFeature) for feature in schema.features
        )

    @cached_property
    def _matchers(self) -> dict[str, Matcher]:
        return {
            feature.name: Matcher(feature.levels, self._schema.spelling(feature.name))
            for feature in self._schema.features
            if isinstance(feature, CategoryFeature)
        }

    @cached_property
    def _known_keys(self) -> set[str]:
        schema = self._schema
        roles = filter(None, [schema.target, schema.weight, schema.offset])
        names = [*self._names, *schema.other_columns, *roles]
        return {*names, *map(loose_name, names)}

    def _check_keys(self, source: Source) -> None:
        for key, row in source.facts.slips:
            # Another spelling of the feature's own name is left over only where some row has both.
            if (
                key if loose_name(key) == loose_name(source.name) else loose_name(key)
            ) not in self._known_keys:
                raise misspelt(source.name, key, row)

    def read(
        self, rows: Rows, unknown: Unknown | None = None, first_row: int = 0, discreet: bool = False
    ) -> Reading:
        if isinstance(rows, Matrix):
            return self._read_matrix(rows, unknown, first_row, discreet)
        if not rows.num_columns and not rows.num_rows:
            names = dict.fromkeys([*self._names, *filter(None, [self._schema.offset])], pa.array([], "str"))
            rows = pa.table(names)
        sources, columns = Sources(rows, first_row, self._schema, discreet), list[Column]()
        reading = Reading(columns, rows.num_rows)
        for feature, (low, high) in zip(
            self._schema.features, self._schema.usual_values.T.tolist(), strict=True
        ):
            values = sources.floats(feature.name) if feature.type == "number" and rows.num_rows else None
            if values is not None and low <= values.min().item() and values.max().item() <= high:
                columns.append(NumberColumn(feature.name, values))
                continue
            source = sources.get(feature.name, "a feature of the model")
            self._check_keys(source)
            if isinstance(feature, TextFeature):
                columns.append(text_column(source))
            elif isinstance(feature, VectorFeature):
                columns.append(column := vector_column(source, len(feature.means)))
                _note_gaps(feature, source, column.gaps, unknown or self._unknown, reading)
            elif isinstance(feature, CategoryFeature):
                columns.append(self._category(feature, source, unknown, reading))
            else:
                columns.append(self._number(feature, source, unknown or self._unknown, reading))
        if self._schema.offset is not None:
            reading.offset = self._offset(sources.get(self._schema.offset, "the model's offset"))
        return reading

    def _read_matrix(
        self, matrix: Matrix, unknown: Unknown | None, first_row: int, discreet: bool
    ) -> Reading:
        check_matrix(matrix, first_row)
        (rows, width), offset = matrix.values.shape, self._schema.offset
        match self._schema.features, matrix:
            case [VectorFeature(name=name, means=means)], Matrix(np.ndarray() as values, None):
                if offset is None and width == len(means):
                    return Reading([VectorColumn(name, values, np.zeros(rows, bool))], rows)
                if offset is None and rows:
                    raise InputError(
                        f"X has {counted(width, 'column')} but {listed([name])} takes {len(means):,}."
                    )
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
            return self.read(matrix_table(matrix), unknown, first_row, discreet)
        if offset is None and (matrix.names is self._names or matrix.names == self._names):
            reading = Reading(matrix, rows)
        else:
            places = {name: index for index, name in enumerate(matrix.column_names)}
            for name in self._names if offset is None else [*self._names, offset]:
                if name not in places:
                    raise no_such_column(name, "needed by the model", matrix.column_names)
            reading = Reading(
                Matrix(matrix.values[:, [places[name] for name in self._names]], self._names), rows
            )
            if offset is not None:
                reading.offset = self._offset(self._matrix_column(matrix, places[offset], offset, first_row))
        if self._schema.ranges and rows and isinstance(reading.inputs, Matrix):
            self._check_matrix_ranges(reading.inputs, first_row, reading)
        return reading

    def _offset(self, source: Source) -> Floats:
        values = read_complete(source, "its offset")
        check_units(source, values, self._schema.ranges.get(self._schema.offset or ""))
        return values

    def _matrix_column(self, matrix: Matrix, index: int, name: str, first_row: int) -> Source:
        facts = Facts(spelling=self._schema.spelling(name))
        return Source(name, matrix_column(matrix, index, name).values, facts, first_row)

    def _check_matrix_ranges(self, matrix: Matrix, first_row: int, reading: Reading) -> None:
        values, (low, high) = matrix.values, self._schema.usual_values
        if isinstance(values, np.ndarray):
            unusual = ((values < low) | (values > high)).any(axis=0)
        else:
            unusual = (values.min(axis=0).toarray().ravel() < low) | (
                values.max(axis=0).toarray().ravel() > high
            )
        for index in np.flatnonzero(unusual).tolist():
            name = self._names[index]
            if self._schema.spelling(name).unit == "percent" or len(reading.warnings) < _MOST_WARNINGS:
                source = self._matrix_column(matrix, index, name, first_row)
                self._number(NumberFeature(name=name, mean=0), source, "error", reading)

    def _category(
        self, feature: CategoryFeature, source: Source, unknown: Unknown | None, reading: Reading
    ) -> Column:
        matcher, gap = self._matchers[feature.name], len(feature.levels)
        if source.facts.spelling.codes:
            require_text(source)
        found, average = source.category(matcher.exact), gap + 1
        codes = np.array([*matcher.codes(found.levels, average, source), gap], dtype=np.int32).take(
            found.codes
        )
        if codes.max(initial=0) >= gap:
            default: Unknown = "average" if feature.takes_unseen else self._unknown
            unseen, gaps = codes == average, codes == gap
            if count := int(np.count_nonzero(unseen)):
                reading.unseen[feature.name] = count
                known = source.disclose(f" (it had {listed(feature.levels, 5)})")
                reading.settle(source, unseen, f"a level that training never saw{known}", unknown or default)
            _note_gaps(feature, source, gaps, unknown or default, reading)
        return CategoryColumn(feature.name, codes, feature.levels)

    def _number(self, feature: NumberFeature, source: Source, unknown: Unknown, reading: Reading) -> Column:
        training = self._schema.ranges.get(feature.name)
        if feature.type == "date":
            values = _days(feature, source, reading)
        else:
            values = source.numbers()
            check_units(source, values, training)
            _note_contrary_marks(source, reading)
        if source.facts.has_gaps and not all_finite(values):
            _note_gaps(feature, source, np.isnan(values), unknown, reading)
        if training:
            low, high = widened(training)
            # The range itself is not given, since whoever may score may not be allowed to know it.
            comment = (
                "which is far outside the training range, so its score is a guess: check it and its unit."
            )
            reading.warn(source, (values < np.float64(low)) | (values > np.float64(high)), comment)
        return NumberColumn(feature.name, values, feature.type, feature.date_format)


def _days(feature: NumberFeature, source: Source, reading: Reading) -> Floats:
    date_format = source.facts.date_format or feature.date_format
    if int(feature.mean // 1) == _EXCEL_DAY and is_text(source.values.type):
        source = replace(
            source, values=pc.replace_substring_regex(source.values, r"^\d\d:", rf"{EXCEL_DATE} \0")
        )
    if date_format is None or is_time(source.values.type):
        return source.dates(date_format).values
    dates = source.parsed_dates(date_format)
    if (dates.ambiguous & source.present).any():
        comment = f"yet dates that could be either were read as {quoted(date_format)}: check date_format."
        reading.warn(source, (dates.contrary(date_format) & source.present)[source.distinct[1]], comment)
    return source.dates(date_format, dates).values


def _note_contrary_marks(source: Source, reading: Reading) -> None:
    """A neighbour never changes what a value means, but it may show that the caller means something else."""
    marks = source.marks
    if marks.decimal and source.needs_parsing(marks) and (source.numerals.ambiguous & source.present).any():
        contrary = source.numerals.only_with("," if marks.decimal == "." else ".") & source.present
        comment = f"yet numbers that could be either were read with decimal={marks.decimal!r}: check decimal."
        reading.warn(source, contrary[source.distinct[1]], comment)


def _note_gaps(feature: Feature, source: Source, gaps: Bools, unknown: Unknown, reading: Reading) -> None:
    if count := int(np.count_nonzero(gaps)):
        reading.gaps[feature.name] = count
        if not feature.missing_share:
            reading.settle(source, gaps, "but had no gaps in training", unknown)
