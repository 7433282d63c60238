"""From a caller's rows to their scores, in batches of bounded size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa
from scipy.sparse import csr_array

from logitfit.base.memory import reserve
from logitfit.data import Bools, Floats, Ints, Matrix, Rows
from logitfit.errors import InputError, TooLargeError
from logitfit.formula.transforms import domain_complaint, outside_domain
from logitfit.inputs.selection import pick_columns
from logitfit.inputs.sources import kept_columns
from logitfit.model.records import Equation
from logitfit.options import Unknown
from logitfit.scoring import explanations
from logitfit.scoring.intervals import Intervals
from logitfit.scoring.margins import Effects
from logitfit.scoring.reader import Reader, Reading
from logitfit.terms.piecewise import NumberAxis
from logitfit.values.columns import NumberColumn
from logitfit.values.source import Source

MAX_WARNINGS = 20
MAX_SPARSE_CONTRIBUTIONS = 10_000_000
_MOST_CELLS_OF_A_TERM = 1000
_BATCH_ROWS = 65_536
_BATCH_CELLS = 4_000_000
_EXPLAINED_BATCH_CELLS = 250_000
_ROW_BYTES, _SPARSE_REASON_BYTES = 64, 170


@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    unknown: Unknown | None = None
    threshold: float | None = None
    interval: float | None = None
    explain: bool = False
    reasons: int | None = None
    keep: list[str] = field(default_factory=list)
    discreet: bool = False
    """Keep training's values out of errors and warnings."""


@dataclass(kw_only=True)
class Scores:
    """One batch. Each array has an entry for every row, which means nothing where `unscored`."""

    kept: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    probabilities: Floats
    is_positive: Bools
    unscored: Bools | None = None
    warnings: list[str] = field(default_factory=list)
    """Of this batch and those before it."""
    points: Floats | None = None
    bounds: tuple[Floats, Floats] | None = None
    contributions: Floats | None = None
    reasons: Ints | None = None


class Scorer:
    """Built once for a model, and safe to share between threads."""

    def __init__(self, equation: Equation) -> None:
        self.equation = equation
        self.reader = Reader(equation.schema, equation.unknown)
        self.effects = Effects(equation)

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.equation.schema.features]

    @cached_property
    def baseline(self) -> float:
        return explanations.baseline(self.effects)

    @cached_property
    def _intervals(self) -> Intervals:
        if self.equation.covariance is None:
            raise InputError(
                "interval needs standard errors, and this model has none: "
                'train it with no penalty and a covariance other than "none", or drop interval.'
            )
        return Intervals(self.equation, self.equation.covariance)

    def threshold(self, override: float | None) -> float:
        return self.equation.threshold if override is None else override

    def read(self, batches: Iterable[Rows], options: ScoreOptions) -> Iterator[tuple[Rows, Reading, int]]:
        """Each piece of the rows, its reading with all warnings so far, and the count of rows before it."""
        done = 0
        warnings: list[str] = []
        for rows in self._pieces(batches, options):
            reserve(self._piece_bytes(rows, options), "Scoring these rows")
            reading = self.reader.read(rows, options.unknown, done, options.discreet)
            self._check_domains(reading, done)
            warnings = list(dict.fromkeys(warnings + reading.warnings))[:MAX_WARNINGS]
            yield rows, replace(reading, warnings=warnings) if warnings else reading, done
            done += reading.rows

    @cached_property
    def _transformed(self) -> list[tuple[int, NumberAxis]]:
        axes = (pair for places, each in self.effects.pieces for pair in zip(places, each.axes, strict=True))
        return [
            (place, axis)
            for place, axis in dict.fromkeys(axes)
            if isinstance(axis, NumberAxis) and axis.transforms
        ]

    def _check_domains(self, reading: Reading, first_row: int) -> None:
        for place, axis in self._transformed:
            [column] = pick_columns(self.equation.schema, reading.inputs, [place])
            assert isinstance(column, NumberColumn)
            if (outside := outside_domain(column.values, axis.transforms, axis.special)).any():
                source = Source(column.name, pa.array(column.values), first_row=first_row)
                raise source.error(outside, f"{domain_complaint(column.name, axis.transforms)}: correct it.")

    def score(self, batches: Iterable[Rows], options: ScoreOptions) -> Iterator[Scores]:
        for rows, reading, _ in self.read(batches, options):
            yield self._score(rows, reading, options)

    @cached_property
    def _formula_cells(self) -> int:
        wide = sum(min(len(each.weights), _MOST_CELLS_OF_A_TERM) for each in self.effects.weighted.values())
        return len(self.names) + 2 * len(self.effects.pieces) + wide

    def cells_per_row(self, rows: Rows, options: ScoreOptions) -> int:
        """How many values scoring one row holds, beyond those that a sparse row brings."""
        if self.effects.pieces or self.effects.weighted:
            return max(1, len(self.equation.beta)) if options.interval else self._formula_cells
        stays_sparse = is_sparse(rows) and not (options.explain or options.interval)
        return (options.reasons if stays_sparse else len(self.effects.slopes)) or 1

    def _pieces(self, batches: Iterable[Rows], options: ScoreOptions) -> Iterator[Rows]:
        """The same rows, cut so that the work on each piece takes bounded memory."""
        for rows in batches:
            if options.explain and is_sparse(rows):
                self._check_sparse_explain(row_count(rows))
            width = self.cells_per_row(rows, options)
            cells = _EXPLAINED_BATCH_CELLS if options.explain or options.reasons else _BATCH_CELLS
            size, count = max(min(cells // width, _BATCH_ROWS), 1), row_count(rows)
            if count <= size:
                yield rows
                continue
            for start in range(0, count, size):
                cut = slice(start, start + size)
                yield Matrix(rows.values[cut], rows.names) if isinstance(rows, Matrix) else rows[cut]

    def _piece_bytes(self, rows: Rows, options: ScoreOptions) -> int:
        """Each value is read as a number, and copied about three times for each thing that is asked."""
        asked = bool(options.interval) + options.explain + bool(options.reasons)
        size = row_count(rows) * (self.cells_per_row(rows, options) * 8 * (1 + 3 * asked) + _ROW_BYTES)
        if isinstance(rows, Matrix) and isinstance(rows.values, csr_array):
            size += rows.values.nnz * (_SPARSE_REASON_BYTES if options.reasons else 12)
        return size

    def margins(self, reading: Reading) -> Floats:
        return self.effects.margins(reading.inputs, reading.offset, reading.rows)

    def scores_of(self, margins: Floats, options: ScoreOptions) -> Scores:
        fitted = self.equation.probabilities(margins)
        scale = self.equation.scorecard
        points = scale.points_for(margins.clip(-1e290, 1e290)) if scale else None
        return Scores(
            probabilities=fitted, is_positive=fitted > self.threshold(options.threshold), points=points
        )

    def _score(self, rows: Rows, reading: Reading, options: ScoreOptions) -> Scores:
        scores = self.scores_of(margins := self.margins(reading), options)
        scores.kept = _kept(rows, options.keep)
        scores.unscored, scores.warnings = reading.unscored, reading.warnings
        if options.interval:
            scores.bounds = self._intervals.bounds(reading.inputs, margins, options.interval)
        if options.explain:
            scores.contributions = explanations.contributions(self.effects, reading.inputs, reading.rows)
        if options.reasons:
            scores.reasons = explanations.reasons(self.effects, reading.inputs, reading.rows, options.reasons)
        return scores

    def _check_sparse_explain(self, rows: int) -> None:
        if rows * len(self.names) > MAX_SPARSE_CONTRIBUTIONS:
            raise TooLargeError(
                f"explain lists all {len(self.names):,} features for each sparse row, and the limit is "
                f"{MAX_SPARSE_CONTRIBUTIONS:,} contributions: send fewer rows, or ask for reasons instead."
            )


def row_count(rows: Rows) -> int:
    return int(rows.values.shape[0] if isinstance(rows, Matrix) else rows.num_rows)


def is_sparse(rows: Rows) -> bool:
    return isinstance(rows, Matrix) and isinstance(rows.values, csr_array)


def _kept(rows: Rows, names: list[str]) -> dict[str, pa.ChunkedArray]:
    if not names:
        return {}
    if isinstance(rows, Matrix):
        raise InputError("keep echoes named columns, and X has none: send the rows as data, or drop keep.")
    # `keep=a,b` means two columns, unless one has that very name.
    parts = ([name] if name in rows.column_names else name.split(",") for name in names)
    names = list(dict.fromkeys(name for part in parts for name in part))
    if not rows.num_rows and not rows.num_columns:
        return dict.fromkeys(names, pa.chunked_array([], pa.string()))
    return dict(zip(names, kept_columns(rows, names).columns, strict=True))
