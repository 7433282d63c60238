"""A model as one SQL expression over the raw columns: the probability, or NULL for a row it cannot score."""

from collections.abc import Mapping
from dataclasses import replace

from logitfit.base.wording import quoted
from logitfit.errors import InputError
from logitfit.exports.dialects import DIALECTS, Dialect, DialectName, literal
from logitfit.exports.spellings import (
    are_truths,
    effect_by_number,
    effect_by_text,
    gap_effect,
    unknown_effect,
)
from logitfit.inputs.schema import CategoryFeature, NumberFeature, Schema
from logitfit.model.records import Equation
from logitfit.terms.expressions import Lookup, Slope
from logitfit.values.units import percent_ranges

MAX_FEATURES = 5000
# A sum is as deep as it is long, and databases limit an expression's depth (SQLite and DuckDB to 1,000).
_LONGEST_SUM = 64
# exp overflows a little past this, which is an error in PostgreSQL.
_LARGEST_MARGIN = 700


def to_sql(model: Equation, dialect_name: DialectName = "sqlite") -> str:
    dialect, schema = DIALECTS[dialect_name], model.schema
    _check(schema, dialect)
    parts = []
    for feature, expression in model.encoding.lower_by_input(model.beta):
        match feature, expression:
            case CategoryFeature(), Lookup():
                parts.append(_category(dialect, model, feature, expression))
            case NumberFeature(), Slope():
                parts.append(_number(dialect, model, feature, expression))
    # Added in the order that scoring adds them, so that both round alike.
    shift = literal(model.alpha)
    if schema.offset is not None:
        offset = NumberFeature(name=schema.offset, mean=0)
        shift = f"({_number(dialect, replace(model, unknown='error'), offset, Slope(slope=1.0))} + {shift})"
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


def _number(dialect: Dialect, model: Equation, feature: NumberFeature, effect: Slope) -> str:
    schema, name, column = model.schema, feature.name, dialect.name(feature.name)
    readable, value = dialect.days(column) if feature.type == "date" else dialect.number(column)
    product, known_gap = dialect.product(effect.slope, value), gap_effect(model, effect)
    gap = "NULL" if known_gap is None else literal(known_gap)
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
        numbers = _choose(value, {literal(number): result for number, result in by_number.items()})
        otherwise = f"CASE WHEN {readable} AND NOT {is_code} THEN {numbers} END"
    if (unknown := unknown_effect(model, effect)) is not None:
        otherwise = f"coalesce({otherwise}, {literal(unknown)})"
    return _choose(text, {dialect.string(key): result for key, result in by_text.items()}, otherwise)


def _choose(subject: str, results: Mapping[str, float], otherwise: str = "NULL") -> str:
    cases = " ".join(f"WHEN {key} THEN {literal(result)}" for key, result in results.items())
    return (
        f"CASE {subject} {cases} END"
        if otherwise == "NULL"
        else f"CASE {subject} {cases} ELSE {otherwise} END"
    )
