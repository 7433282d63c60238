"""Which of a caller's columns are features, and which have another role."""

from dataclasses import dataclass, field

import pyarrow as pa
from scipy.sparse import csr_array

from logitfit.data import Matrix
from logitfit.errors import InputError, TooLargeError
from logitfit.features.columns import CategoryColumn, Column, Inputs, NumberColumn
from logitfit.features.guess import COUNTER, typed
from logitfit.features.levels import level_text
from logitfit.features.source import Source, Sources, no_such_column
from logitfit.features.vectors import check_matrix
from logitfit.features.wording import listed, quoted
from logitfit.options import Spec
from logitfit.tables.limits import Limits
from logitfit.threads import map_large

# These order or group the rows, so the caller may want them as features too.
_SHAREABLE = ("validation.group", "validation.order_by", "cluster")


@dataclass
class Roles:
    inputs: Inputs
    sources: dict[str, Source] = field(default_factory=dict)
    """The columns that are not features, by role."""
    with_gaps: list[tuple[Source, Column]] = field(default_factory=list)
    """The features that may have gaps."""
    ignored: dict[str, str] = field(default_factory=dict)
    missing_values: list[str] = field(default_factory=list)


def _role_names(spec: Spec) -> dict[str, str]:
    names = {"target": spec.target, "weight": spec.weight, "offset": spec.offset}
    if spec.validation:
        names |= {"validation.group": spec.validation.group, "validation.order_by": spec.validation.order_by}
    names["cluster"] = spec.hyperparameters.cluster
    return {role: name for role, name in names.items() if name is not None}


def _candidates(columns: "Sources | _MatrixColumns", spec: Spec) -> tuple[dict[str, int], list[int]]:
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
    roles = Roles([], {role: columns.at(index) for role, index in places.items()})
    sources = dict(
        zip(
            candidates,
            map_large(lambda index: typed(columns.at(index)), candidates, table.num_rows * len(candidates)),
            strict=True,
        )
    )
    if guess and spec.features is None:
        for index, source in list(sources.items()):
            reason = source.facts.ignored
            if reason and index not in categorical and not (reason == COUNTER and len(candidates) == 1):
                roles.ignored[source.name] = reason
                del sources[index]
    features: list[Column] = []
    for index, source in sources.items():
        features.append(column := _feature(source, index in categorical, limits))
        if source.facts.has_gaps:
            roles.with_gaps.append((source, column))
    if not features and spec.features != [] and roles.ignored:
        raise InputError(
            f"No feature is left once dates, identifiers and empty columns ({listed(list(roles.ignored))}) "
            "are left out: name the columns to use in features."
        )
    roles.inputs = features
    marks = {mark for source in sources.values() for mark in source.facts.missing_values}
    roles.missing_values = sorted(set(map(level_text, marks)))
    return roles


def _feature(source: Source, categorical: bool, limits: Limits) -> Column:
    facts = source.facts
    if categorical or facts.type in ("category", "text"):
        return _category(source, limits)
    if facts.problem:
        raise InputError(facts.problem)
    if facts.type == "date":
        return source.dates()
    return source.column or NumberColumn(source.name, source.numbers(), known_total=facts.total)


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
        raise InputError("A sparse matrix holds only numbers: give each level a 0/1 column, or send a table.")
    return pa.table([pa.array(column) for column in matrix.values.T], names=list(matrix.column_names))


def matrix_column(matrix: Matrix, index: int, name: str) -> Source:
    values = matrix.values
    column = values[:, [index]].toarray().ravel() if isinstance(values, csr_array) else values[:, index]
    return Source(name, pa.array(column))


def matrix_roles(matrix: Matrix, spec: Spec, limits: Limits) -> Roles:
    check_matrix(matrix)
    if spec.categorical:
        return table_roles(matrix_table(matrix), spec, limits, guess=False)
    if spec.features is None and not spec.exclude and not _role_names(spec):
        return Roles(matrix)
    columns = _MatrixColumns(matrix)
    places, chosen = _candidates(columns, spec)
    sources = {role: matrix_column(matrix, index, columns.names[index]) for role, index in places.items()}
    return Roles(Matrix(matrix.values[:, chosen], [columns.names[index] for index in chosen]), sources)
