"""A model as one SQL expression over the raw columns: the probability, or NULL for a row it cannot score."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce

from logitfit.base.wording import quoted
from logitfit.data import Floats
from logitfit.errors import InputError
from logitfit.exports.dialects import DIALECTS, Dialect, DialectName, literal
from logitfit.exports.spellings import (
    are_truths,
    codes_of,
    effect_by_number,
    effect_by_text,
    gap_effect,
    refuse_text,
    takes_gaps,
    unseen_effect,
)
from logitfit.formula.transforms import Transform
from logitfit.inputs.schema import CategoryFeature, Feature, NumberFeature, Schema, VectorFeature
from logitfit.model.records import Equation
from logitfit.terms.expressions import Lookup, Slope, Weighted
from logitfit.terms.piecewise import Axis, NumberAxis, Piecewise
from logitfit.values.units import percent_ranges

MAX_FEATURES, MAX_PIECES = 5000, 50_000
# A sum is as deep as it is long, and databases limit an expression's depth (SQLite and DuckDB to 1,000).
_LONGEST_SUM = 64
# exp overflows a little past this, which is an error in PostgreSQL.
_LARGEST_MARGIN = 700


def to_sql(model: Equation, dialect_name: DialectName = "sqlite") -> str:
    dialect, schema = DIALECTS[dialect_name], model.schema
    refuse_text(model, "SQL")
    _check(schema, dialect)
    if (pieces := model.encoding.piece_count) > MAX_PIECES:
        raise InputError(
            f"A SQL export spells out at most {MAX_PIECES:,} combinations of levels, ranges and powers, and "
            f"this model's formula has {pieces:,}. Export it as ONNX or JSON."
        )
    parts = []
    for features, expression in model.encoding.lower_by_input(model.beta):
        match features, expression:
            case [CategoryFeature() as feature], Lookup():
                parts.append(_category(dialect, model, feature, expression))
            case [NumberFeature() as feature], Slope():
                parts.append(_slope(dialect, model, feature, expression))
            case [VectorFeature() as feature], Weighted():
                parts.append(_vector(dialect, model, feature, expression))
            case _, Piecewise():
                parts.append(_piecewise(dialect, model, features, expression.axes, expression.table))
    # Added in the order that scoring adds them, so that both round alike.
    shift = literal(model.alpha)
    if schema.offset is not None:
        offset = NumberFeature(name=schema.offset, mean=0)
        shift = f"({_slope(dialect, replace(model, unknown='error'), offset, Slope(slope=1.0))} + {shift})"
    margin = _sum([*parts, shift])
    if not model.is_logistic:
        return f"abs({dialect.clip(margin, 0, 1)})\n"
    return f"(1 / (1 + exp(0 - {dialect.clip(margin, -_LARGEST_MARGIN, _LARGEST_MARGIN)})))\n"


def _check(schema: Schema, dialect: Dialect) -> None:
    if len(schema.features) > MAX_FEATURES:
        raise InputError(
            f"A SQL export reads at most {MAX_FEATURES:,} columns, and this model has "
            f"{len(schema.features):,}. Export it as JSON."
        )
    names = [feature.name for feature in schema.features] + ([schema.offset] if schema.offset else [])
    if any("\0" in mark for name in names for mark in schema.marks(name)):
        raise InputError("One of the model's missing_values holds a NUL character, which SQL text cannot.")
    seen: dict[bytes, str] = {}
    for name in names:
        if not name or "\0" in name:
            raise InputError(f"SQL cannot name the column {quoted(name)}. Rename it and train again.")
        if (twin := seen.setdefault(dialect.identity(name), name)) != name:
            raise InputError(
                f"{dialect.title} cannot tell the columns {quoted(twin)} and {quoted(name)} apart. "
                "Rename one and train again."
            )


def _sum(parts: list[str]) -> str:
    if len(parts) > _LONGEST_SUM:
        return _sum(
            [_sum(parts[start : start + _LONGEST_SUM]) for start in range(0, len(parts), _LONGEST_SUM)]
        )
    return "(\n    " + "\n  + ".join(parts) + "\n)"


def _slope(dialect: Dialect, model: Equation, feature: NumberFeature, effect: Slope) -> str:
    gap = gap_effect(model, effect)
    return _number(
        dialect, model, feature, partial(dialect.product, effect.slope), None if gap is None else literal(gap)
    )


def _vector(dialect: Dialect, model: Equation, feature: VectorFeature, effect: Weighted) -> str:
    column, gap = dialect.name(feature.name), gap_effect(model, effect)
    products = [
        dialect.product(weight, dialect.item(column, place))
        for place, weight in enumerate(effect.weights.tolist())
    ]
    known = f"WHEN {dialect.length(column)} = {len(products)} THEN {_sum(products)}"
    return (
        f"CASE {known} END" if gap is None else f"CASE WHEN {column} IS NULL THEN {literal(gap)} {known} END"
    )


def _piecewise(
    dialect: Dialect, model: Equation, features: list[Feature], axes: list[Axis], table: Floats
) -> str:
    """The first input picks a polynomial, whose coefficients are such expressions of the other inputs."""
    if not axes:
        return literal(float(table))
    feature, axis = features[0], axes[0]

    def coefficient(power: int, cell: int) -> str:
        return _piecewise(dialect, model, features[1:], axes[1:], table[power].take(cell, axis=len(axes) - 1))

    if isinstance(feature, CategoryFeature):
        cells = {literal(cell): coefficient(0, cell) for cell in range(axis.cells)}
        return _choose(_category(dialect, model, feature, codes_of(feature)), cells)
    assert isinstance(feature, NumberFeature) and isinstance(axis, NumberAxis)

    def polynomial(value: str, cell: int) -> str:
        position = dialect.tamed(f"(({value} - {literal(axis.origins[cell])}) / {literal(axis.scale)})")
        powers = [power for power in range(len(table)) if table[power].take(cell, axis=len(axes) - 1).any()]
        total, *lower = (coefficient(power, cell) for power in range(max(powers, default=0), -1, -1))
        return reduce(lambda total, each: f"({total} * {position} + {each})", lower, total)

    def known(raw: str) -> str:
        value = reduce(lambda inner, transform: _transformed(transform, inner), axis.transforms, raw)
        tests = [f"{raw} = {literal(code)}" for code in axis.special]
        results = [coefficient(0, len(axis.origins) + place) for place in range(len(tests))]
        tests += [*(f"{value} <= {literal(edge)}" for edge in axis.edges), f"{value} IS NOT NULL"]
        results += [polynomial(value, cell) for cell in range(len(axis.origins))]
        cases = (f"WHEN {test} THEN {result}" for test, result in zip(tests, results, strict=True))
        return f"CASE {' '.join(cases)} END"

    return _number(dialect, model, feature, known, coefficient(0, -1) if takes_gaps(model, feature) else None)


def _transformed(transform: Transform, value: str) -> str:
    """NULL outside the function's domain, where some databases would fail the whole query."""
    match transform.function, transform.arguments:
        case "clip", ends:
            low, high = map(literal, ends)
            return f"CASE WHEN {value} < {low} THEN {low} WHEN {value} > {high} THEN {high} ELSE {value} END"
        case "power", [power]:
            # Beyond these sizes it would overflow or vanish.
            tiny, huge = (literal(10 ** (end / max(abs(power), 1))) for end in (-300, 300))
            domain = f"{value} >= 0" if power % 1 else "1 = 1"
            small = f"WHEN abs({value}) < {tiny} AND {domain} THEN {'0e0' if power > 0 else 'NULL'}"
            other = f"WHEN abs({value}) < {huge} AND {domain} THEN power({value}, {literal(power)})"
            return f"CASE {small} {other} END"
        case "sqrt", _:
            return f"CASE WHEN {value} >= 0 THEN sqrt({value}) END"
    value = f"(1 + {value})" if transform.function == "log1p" else value
    return f"CASE WHEN {value} > 0 THEN ln({value}) END"


def _number(
    dialect: Dialect,
    model: Equation,
    feature: NumberFeature,
    effect: Callable[[str], str],
    known_gap: str | None,
) -> str:
    """`effect` is given the column as a finite number."""
    schema, name, column = model.schema, feature.name, dialect.name(feature.name)
    readable, value = dialect.days(column) if feature.type == "date" else dialect.number(column)
    product, gap = effect(value), known_gap or "NULL"
    if schema.spelling(name).unit == "percent" and name in schema.ranges:
        usual, unsigned = (" AND ".join(map(literal, ends)) for ends in percent_ranges(schema.ranges[name]))
        product = f"CASE WHEN {value} BETWEEN {usual} OR {value} NOT BETWEEN {unsigned} THEN {product} END"
    if schema.gap_numbers(name) and feature.type == "number":
        marks = ", ".join(map(literal, schema.gap_numbers(name)))
        product = f"CASE WHEN {value} IN ({marks}) THEN {gap} ELSE {product} END"
    cases = [f"WHEN {readable} THEN {product}"]
    if known_gap is not None or schema.marks(name):
        words = ", ".join(map(dialect.string, schema.gap_texts(name)))
        # A date such as 9999-12-31 may itself be the mark for a gap.
        cases.insert(
            0 if feature.type == "date" else 1, f"WHEN {dialect.text(column)} IN ({words}) THEN {gap}"
        )
    return f"CASE {' '.join(cases)} END"


def _category(dialect: Dialect, model: Equation, feature: CategoryFeature, effect: Lookup) -> str:
    column = dialect.name(feature.name)
    text, by_text = dialect.text(column), effect_by_text(feature, effect, model)
    if any("\0" in level for level in by_text):
        raise InputError(f"A level of {quoted(feature.name)} holds a NUL character, which SQL text cannot.")
    otherwise = "NULL"
    by_number = effect_by_number(by_text, model.schema.spelling(feature.name).codes)
    # PostgreSQL cannot even plan the cast of a boolean to a number.
    if by_number and not are_truths(feature):
        # 2.0 and 2.00 are the level 2, while 02 is a code of its own.
        readable, value = dialect.number(column)
        is_code = f"substr(ltrim({text}, '+-'), 1, 2) BETWEEN '00' AND '09'"
        numbers = _choose(value, {literal(number): literal(result) for number, result in by_number.items()})
        otherwise = f"CASE WHEN {readable} AND NOT {is_code} THEN {numbers} END"
    if (unknown := unseen_effect(model, feature, effect)) is not None:
        otherwise = f"coalesce({otherwise}, {literal(unknown)})"
    return _choose(text, {dialect.string(key): literal(result) for key, result in by_text.items()}, otherwise)


def _choose(subject: str, results: Mapping[str, str], otherwise: str = "NULL") -> str:
    cases = " ".join(f"WHEN {key} THEN {result}" for key, result in results.items())
    return (
        f"CASE {subject} {cases} END"
        if otherwise == "NULL"
        else f"CASE {subject} {cases} ELSE {otherwise} END"
    )
