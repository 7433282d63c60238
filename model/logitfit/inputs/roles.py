"""Which of a caller's columns are features, and which have another role."""

from dataclasses import dataclass, field

import pyarrow as pa
from scipy.sparse import csr_array

from logitfit.base.limits import Limits
from logitfit.base.memory import reserve
from logitfit.base.threads import map_large
from logitfit.base.wording import counted, listed, quoted
from logitfit.data import Matrix
from logitfit.errors import InputError, TooLargeError
from logitfit.formula.expansion import Formula
from logitfit.inputs.formula import bind_formula, has_formula, with_whole_columns
from logitfit.inputs.sizes import inputs_bytes, typing_bytes
from logitfit.inputs.sources import Sources, no_such_column
from logitfit.inputs.vectors import check_matrix
from logitfit.options import Spec
from logitfit.values.arrays import is_text, value_type
from logitfit.values.columns import CategoryColumn, Column, FileHabits, Inputs, NumberColumn
from logitfit.values.conversion import require_text
from logitfit.values.facts import NO_FACTS
from logitfit.values.guess import COUNTER, typed
from logitfit.values.keys import misspelt
from logitfit.values.levels import value_text
from logitfit.values.lists import vector_column
from logitfit.values.numbers import matches
from logitfit.values.source import Source
from logitfit.values.syntax import unsigned_number
from logitfit.values.words import text_column

# These order or group the rows, so the caller may want them as features too.
_SHAREABLE = ("validation.group", "validation.order_by", "cluster")
# A matrix column's name and place, as Python objects.
_NAME_BYTES = 200


@dataclass
class Roles:
    inputs: Inputs
    sources: dict[str, Source] = field(default_factory=dict)
    """The columns that are not features, by role."""
    with_gaps: list[tuple[Source, Column]] = field(default_factory=list)
    """The features that may have gaps."""
    ignored: dict[str, str] = field(default_factory=dict)
    features: dict[str, Source] = field(default_factory=dict)
    named_categories: set[str] = field(default_factory=set)
    """Those whose levels the caller has vouched for, by naming them in `categorical` or `types`."""
    file: FileHabits = field(default_factory=FileHabits)
    formula: Formula | None = None


def preparing(rows: int, columns: int) -> str:
    return f"Preparing {counted(rows, 'row')} of {counted(columns, 'column')}"


def _role_names(spec: Spec) -> dict[str, str]:
    names = {"target": spec.target, "weight": spec.weight, "offset": spec.offset}
    if spec.validation:
        names |= {"validation.group": spec.validation.group, "validation.order_by": spec.validation.order_by}
    names["cluster"] = spec.hyperparameters.cluster
    return {role: name for role, name in names.items() if name is not None}


def _candidates(columns: Sources | _MatrixColumns, spec: Spec) -> tuple[dict[str, int], list[int]]:
    """The place of each role's column, and of each possible feature, in the order of the columns."""
    roles = {role: columns.index(name, f"named as {role}") for role, name in _role_names(spec).items()}
    owner: dict[int, str] = {}
    for role, index in roles.items():
        if role not in _SHAREABLE and owner.setdefault(index, role) != role:
            name = quoted(columns.names[index])
            raise InputError(f"Column {name} is both {owner[index]} and {role}: give it one role.")
    if spec.features is None:
        taken = {*roles.values(), *(columns.index(name, "named in exclude") for name in spec.exclude)}
        return roles, [index for index in range(len(columns.names)) if index not in taken]
    chosen = sorted({columns.index(name, "named in features") for name in spec.features})
    for index in chosen:
        if owner.get(index) in ("target", "weight"):
            name = quoted(columns.names[index])
            raise InputError(f"Column {name} is the {owner[index]}: remove it from features.")
    return roles, chosen


def table_roles(table: pa.Table, spec: Spec, limits: Limits, guess: bool = True) -> Roles:
    """Without `guess`, no column is left out as an identifier."""
    columns = Sources(table)
    places, candidates = _candidates(columns, spec)
    categorical = {columns.index(name, "named in categorical") for name in spec.categorical}
    if formula := bind_formula(columns, spec, candidates, places):
        candidates = sorted(columns.index(name, "in the formula") for name in formula.columns)
        categorical |= {columns.index(name, "in the formula") for name in formula.factors}
    named = formula.named if formula else frozenset()
    size = typing_bytes(
        table, candidates, with_ignored=spec.features is not None or bool(categorical or named)
    )
    size += typing_bytes(table, [*places.values()]) + 8 * table.num_rows * len(categorical)
    reserve(size, preparing(table.num_rows, len(candidates)))
    roles = Roles([], {role: columns.at(index) for role, index in places.items()}, formula=formula)
    sources = dict(
        zip(
            candidates,
            map_large(lambda index: typed(columns.at(index)), candidates, table.num_rows * len(candidates)),
            strict=True,
        )
    )
    if formula:
        roles.formula = formula = with_whole_columns(formula, list(sources.values()))
        named, used = formula.named, formula.columns
        sources = {index: source for index, source in sources.items() if source.name in used}
    texts = formula.texts if formula else frozenset()
    if guess and spec.features is None:
        for index, source in list(sources.items()):
            reason = source.name not in named and source.facts.ignored
            if reason and index not in categorical and not (reason == COUNTER and len(candidates) == 1):
                roles.ignored[source.name] = reason
                del sources[index]
    features: list[Column] = []
    for index, source in sources.items():
        if source.name in texts:
            features.append(words := text_column(source))
            if words.gaps.any():
                roles.with_gaps.append((source, words))
            roles.features[source.name] = source
            continue
        if index in categorical or source.facts.stated:
            roles.named_categories.add(source.name)
        if index in categorical and source.facts.type == "number":
            if (
                formula
                and (bare := formula.also_bare.get(source.name))
                and source.name not in spec.categorical
            ):
                raise bare.error(f"{quoted(source.name)} is a factor elsewhere, and cannot be a number too.")
            source = _as_levels(source)
        features.append(column := _feature(source, index in categorical, limits))
        roles.features[source.name] = source
        if source.facts.has_gaps:
            roles.with_gaps.append((source, column))
    if not features and spec.features != [] and roles.ignored:
        raise InputError(
            f"No feature is left once dates, identifiers and empty columns ({listed(list(roles.ignored))}) "
            "are left out: name the columns to use in features."
        )
    roles.inputs = features
    others = [name for index, name in enumerate(columns.names) if index not in sources]
    _check_keys(columns, roles, spec)
    facts = next(iter([*sources.values(), *roles.sources.values()])).facts if sources or places else NO_FACTS
    roles.file = FileHabits(
        missing_values=sorted(set(map(value_text, facts.missing_values))),
        default_missing=facts.default_missing is not False,
        decimal=facts.decimal,
        date_format=facts.date_format,
        other_columns=others,
    )
    return roles


def _check_keys(columns: Sources, roles: Roles, spec: Spec) -> None:
    """In training any key could be a column, so only a rare one that stands in for a common one is a slip."""
    named = {*spec.exclude, *(spec.features or ()), *(source.name for source in roles.sources.values())}
    named |= roles.formula.named if roles.formula else set()
    for source in roles.features.values():
        for key, row in source.facts.slips:
            has_name, has_key = (
                ~each.values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
                for each in (source, columns.get(key, "a key"))
            )
            is_rare = has_key.mean() <= 0.1 and has_name.mean() > 0.5
            if key not in named and is_rare and not (has_name & has_key).any():
                raise misspelt(source.name, key, row, " If both are columns, name them in features.")


def _as_levels(source: Source) -> Source:
    """A number's own text, since 250.1 and 250.10 may be two codes. 1,5 and 10% are levels by their value."""
    require_text(source)
    written = source.as_written()
    if source.written is None or not is_text(value_type(source.written.type)):
        return source
    texts = written.distinct[0].filter(written.present)
    is_plain = matches(texts, rf"^\s*[+-]?{unsigned_number()}\s*$").all()
    return written if is_plain and not source.facts.spelling.grouped else source


def _feature(source: Source, categorical: bool, limits: Limits) -> Column:
    facts = source.facts
    if categorical or facts.type in ("category", "text"):
        return _category(source, limits)
    if facts.problem:
        raise InputError(facts.problem)
    if facts.type == "vector":
        limits.check_shape(0, (column := vector_column(source)).values.shape[1])
        return column
    if facts.type == "date":
        return source.dates(facts.found_date_format)
    return source.column or NumberColumn(
        source.name, source.numbers(), known_total=facts.total, known_range=facts.range
    )


def _category(source: Source, limits: Limits) -> CategoryColumn:
    # Spellings merge and gaps are no level, so the quick count is only a first test.
    if len(source.distinct[0]) <= 2 * limits.levels + len(source.facts.gap_texts):
        column = source.category()
        if len(column.levels) <= limits.levels:
            return column
    raise TooLargeError(
        f"{source.title} has more than the limit of {limits.levels:,} levels: group the rare ones, "
        "or exclude it."
    )


class _MatrixColumns:
    def __init__(self, matrix: Matrix) -> None:
        self.names = matrix.column_names
        self._places = {name: index for index, name in enumerate(self.names)}

    def index(self, name: str, role: str) -> int:
        if name not in self._places:
            raise no_such_column(name, role, self.names)
        return self._places[name]


def matrix_table(matrix: Matrix) -> pa.Table:
    if isinstance(matrix.values, csr_array):
        raise InputError(
            "A sparse matrix holds only numbers, as they are. For categories or a formula, send a table."
        )
    return pa.table([pa.array(column) for column in matrix.values.T], names=list(matrix.column_names))


def matrix_column(matrix: Matrix, index: int, name: str) -> Source:
    values = matrix.values
    column = values[:, [index]].toarray().ravel() if isinstance(values, csr_array) else values[:, index]
    return Source(name, pa.array(column))


def matrix_roles(matrix: Matrix, spec: Spec, limits: Limits) -> Roles:
    check_matrix(matrix)
    if spec.features is None and not (
        spec.exclude or spec.categorical or has_formula(spec) or _role_names(spec)
    ):
        return Roles(matrix)
    rows, width = matrix.values.shape
    reserve(inputs_bytes(matrix) + width * _NAME_BYTES, preparing(rows, width))
    if spec.categorical or has_formula(spec):
        return table_roles(matrix_table(matrix), spec, limits, guess=False)
    columns = _MatrixColumns(matrix)
    places, chosen = _candidates(columns, spec)
    sources = {role: matrix_column(matrix, index, columns.names[index]) for role, index in places.items()}
    return Roles(Matrix(matrix.values[:, chosen], [columns.names[index] for index in chosen]), sources)
