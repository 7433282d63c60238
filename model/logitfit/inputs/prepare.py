"""From a caller's examples to a training set: every check on roles, labels, weights and gaps."""

from dataclasses import replace

import numpy as np

from logitfit.base.limits import DEFAULT_LIMITS, Limits
from logitfit.base.memory import reserve
from logitfit.base.wording import counted, quoted
from logitfit.data import Bools, Examples, Floats, Ints, Matrix
from logitfit.errors import InputError
from logitfit.inputs.formula import check_values
from logitfit.inputs.labels import Target, choose_labels
from logitfit.inputs.merging import with_spellings
from logitfit.inputs.notes import gap_notes, ignored_notes
from logitfit.inputs.roles import Roles, matrix_roles, preparing, table_roles
from logitfit.inputs.sizes import inputs_bytes
from logitfit.inputs.vectors import check_length, check_weights
from logitfit.inputs.weights import with_weight_type
from logitfit.options import Spec
from logitfit.values.arrays import all_finite
from logitfit.values.columns import (
    CategoryColumn,
    Column,
    Inputs,
    NumberColumn,
    TrainingSet,
    take_inputs,
)
from logitfit.values.conversion import as_numbers
from logitfit.values.guess import typed
from logitfit.values.source import Source

_WHY_DROPPED = {"no_target": "no target", "zero_weight": "a weight of 0", "missing": "a gap"}
# For each row. Weights and groups may be sorted, to find those that recur.
_LABEL_BYTES, _ROLE_BYTES = 16, 48


class _Selection:
    """The rows still in use, and how many were dropped for each reason."""

    def __init__(self, spec: Spec) -> None:
        self.used: Bools | None = None
        self.dropped: dict[str, int] = {}
        self.gap_words: dict[str, list[str]] = {}
        """For each text that was taken for a gap, its columns."""
        self._spec = spec

    def note_gaps(self, source: Source) -> None:
        for word in source.gap_words():
            self.gap_words.setdefault(word, []).append(source.name)

    def among_used(self, rows: Bools) -> Bools:
        return rows if self.used is None else rows & self.used

    def drop(self, rows: Bools, reason: str) -> None:
        if count := int(np.count_nonzero(self.among_used(rows))):
            self.dropped[reason] = self.dropped.get(reason, 0) + count
            self.used = self.among_used(~rows)

    def settle_gaps(self, source: Source, gaps: Bools, complaint: str) -> None:
        """For gaps that cannot be filled."""
        if self._spec.missing == "drop":
            self.drop(gaps, "missing")
        elif (gaps := self.among_used(gaps)).any():
            raise source.error(gaps, complaint)


def prepare(examples: Examples, spec: Spec, limits: Limits = DEFAULT_LIMITS) -> TrainingSet:
    rows = examples.rows
    count = rows.values.shape[0] if isinstance(rows, Matrix) else rows.num_rows
    if count == 0:
        raise InputError("The data has no rows.")
    if spec.target is None and examples.y is None:
        missing = "y, a label for each row" if isinstance(rows, Matrix) else "target, the column of labels"
        raise InputError(f"The request needs {missing}.")
    roles = matrix_roles(rows, spec, limits) if isinstance(rows, Matrix) else table_roles(rows, spec, limits)
    _add_vector(roles, "target", "y", examples.y, count)
    _add_vector(roles, "weight", "sample_weight", examples.sample_weight, count)

    purpose = preparing(count, (rows.values if isinstance(rows, Matrix) else rows).shape[1])
    reserve(count * (_LABEL_BYTES + _ROLE_BYTES * (len(roles.sources) - 1)), purpose)
    selection = _Selection(spec)
    labels = roles.sources.pop("target")
    target = Target.of(labels)
    if target.known is not None:
        if isinstance(rows, Matrix) and not labels.is_column:
            raise labels.error(
                ~target.known, "and every row of X needs a label: fill it in, or remove the row."
            )
        selection.drop(~target.known, "no_target")
        selection.note_gaps(target.source)
        # A file's empty rows keep their places for scoring, and are nothing to a fit.
        if left := selection.dropped.pop("no_target") - labels.facts.empty_rows:
            selection.dropped["no_target"] = left
    for role in roles.sources.keys() & {"weight", "offset"}:
        if roles.sources[role].facts.type is None:
            roles.sources[role] = as_numbers(roles.sources[role])
    vectors = {role: _read_role(role, source, selection) for role, source in roles.sources.items()}
    for source, _ in roles.with_gaps:
        selection.note_gaps(source)
    if spec.missing != "indicator":
        for source, column in roles.with_gaps:
            complaint = 'and missing is "error": fill it in, or set missing to "indicator" or "drop".'
            selection.settle_gaps(source, _gaps(column), complaint)

    used = selection.used
    notes = [f"Dropped {counted(n, 'row')} with {_WHY_DROPPED[why]}." for why, n in selection.dropped.items()]
    if used is not None and not used.any():
        raise InputError(f"No rows are left to fit. {' '.join(notes)}")
    y, positive, negative = choose_labels(target, used, spec.positive)
    inputs = roles.inputs
    if roles.formula and not isinstance(inputs, Matrix):
        check_values(roles.formula, spec, inputs, roles.features, used)
    if used is not None:
        reserve(
            (inputs_bytes(inputs) + count * (9 + 8 * len(vectors))) * np.count_nonzero(used) / count, purpose
        )
        kept = np.flatnonzero(used)
        inputs, y = take_inputs(inputs, kept), y[kept]
        vectors = {role: vector[kept] for role, vector in vectors.items()}
    inputs = _without_empty(inputs, roles, spec, used is not None)
    others = [labels, *(roles.sources[role] for role in ("weight", "offset") if role in roles.sources)]
    inputs, spellings, merges = with_spellings(inputs, roles, others, vectors.get("weight"))
    training = TrainingSet(
        inputs=inputs,
        formula=roles.formula,
        y=y,
        positive=positive,
        negative=negative,
        weight=vectors.get("weight"),
        offset=vectors.get("offset"),
        group=_codes(vectors.get("validation.group")),
        order=vectors.get("validation.order_by"),
        cluster=_codes(vectors.get("cluster")),
        file=replace(roles.file, spellings=spellings),
        ignored=roles.ignored,
        dropped=selection.dropped,
        warnings=notes
        + ignored_notes(roles.ignored)
        + gap_notes(selection.gap_words, roles.file.missing_values)
        + merges,
    )
    return with_weight_type(training, spec.weight_type)


def _add_vector(roles: Roles, role: str, name: str, values: object, rows: int) -> None:
    if values is None:
        return
    if role in roles.sources:
        raise InputError(f"Send {name} or {role}, not both.")
    roles.sources[role] = Source.of(values, name)
    check_length(name, len(roles.sources[role].values), rows)


def _read_role(role: str, source: Source, selection: _Selection) -> Floats:
    if role in ("weight", "offset"):
        if source.facts.problem and source.facts.type == "number":
            raise InputError(source.facts.problem)
        values = source.numbers().astype(float, copy=False)
    elif role == "validation.order_by":
        values = _sort_key(typed(source))
    else:
        values = _level_numbers(source)
    if not all_finite(values):
        complaint = f'and every row needs its {role}: fill it in, or set missing to "drop".'
        selection.settle_gaps(source, np.isnan(values), complaint)
        selection.note_gaps(source)
    if role == "weight":
        selection.drop(check_weights(source, values) == 0, "zero_weight")
    return values


def _level_numbers(source: Source) -> Floats:
    if source.facts.integer:
        return source.numbers()
    column = source.as_written().category()
    return np.where(_gaps(column), np.nan, column.codes)


def _sort_key(source: Source) -> Floats:
    if source.facts.type == "date":
        return source.dates(source.facts.found_date_format).values
    if source.facts.type == "number":
        return source.numbers()
    # Text sorts by time only where it starts with the year, as 2024-01 and 2024Q1 do.
    levels = source.category().levels
    if len(set(map(len, levels))) == 1 and all(level[:4].isdigit() for level in levels):
        return _level_numbers(source)
    raise InputError(
        f"{source.title} is validation.order_by, so it must hold numbers or dates like 2024-01-31."
    )


def _codes(values: Floats | None) -> Ints | None:
    if values is None:
        return None
    if values.min() < 0 or values.max() > 4 * len(values):
        return np.unique(values, return_inverse=True)[1]
    whole = values.astype(np.intp)
    codes: Ints = (np.cumsum(np.bincount(whole) > 0) - 1)[whole]
    return codes


def _gaps(column: Column) -> Bools:
    if isinstance(column, CategoryColumn):
        gaps: Bools = column.codes == len(column.levels)
        return gaps
    if isinstance(column, NumberColumn):
        return np.isnan(column.values)
    return column.gaps


def _without_empty(inputs: Inputs, roles: Roles, spec: Spec, thinned: bool) -> Inputs:
    """Drops the levels, and the columns, that have no value in the rows in use."""
    if isinstance(inputs, Matrix):
        return inputs
    sources = {column.name: source for source, column in roles.with_gaps}
    columns = []
    for column in inputs:
        if isinstance(column, CategoryColumn):
            unchecked = thinned or (column.name in sources and sources[column.name].facts.encoded)
            column = _used_levels(column) if unchecked else column
            empty = not column.levels
        else:
            empty = column.name in sources and bool(_gaps(column.take(slice(1)))[0] and _gaps(column).all())
        if not empty:
            columns.append(column)
        elif roles.formula and column.name in roles.formula.named:
            raise InputError(f"Column {quoted(column.name)} has no values: remove it from the formula.")
        elif spec.features is None:
            roles.ignored[column.name] = "it has no values"
        else:
            raise InputError(f"Column {quoted(column.name)} has no values: remove it from features.")
    return columns


def _used_levels(column: CategoryColumn) -> CategoryColumn:
    used = np.bincount(column.codes, minlength=len(column.levels) + 1) > 0
    if used[:-1].all():
        return column
    used[-1] = True
    levels = [level for level, keep in zip(column.levels, used, strict=False) if keep]
    return CategoryColumn(column.name, (np.cumsum(used, dtype=np.int32) - 1)[column.codes], levels)
