"""Binds a formula to a table's columns, and checks their values against it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from logitfit.base.wording import listed, quoted
from logitfit.data import Bools
from logitfit.errors import InputError
from logitfit.formula.expansion import Formula, Product, expand
from logitfit.formula.syntax import Place
from logitfit.formula.transforms import domain_complaint, outside_domain
from logitfit.formula.variables import Variable
from logitfit.inputs.sources import Sources
from logitfit.options import Spec
from logitfit.values.columns import Column, NumberColumn
from logitfit.values.source import Source
from logitfit.values.words import is_prose


def has_formula(spec: Spec) -> bool:
    """`special` and `monotone` imply the formula `.`."""
    return spec.formula is not None or bool(spec.special or spec.monotone)


def bind_formula(
    columns: Sources, spec: Spec, dot: Sequence[int], roles: Mapping[str, int]
) -> Formula | None:
    def column_named(name: str, place: Place) -> str:
        if (index := columns.position(name)) is None:
            raise place.error(f"the data has no column {quoted(name)}. It has {listed(columns.names, 20)}.")
        for role in ("target", "weight"):
            if roles.get(role) == index:
                raise place.error(f"{quoted(name)} is the {role}, and cannot be a feature too.")
        return str(columns.names[index])

    if not has_formula(spec):
        return None
    return expand(spec.formula or ".", column_named, [columns.names[index] for index in dot])


def with_whole_columns(formula: Formula, sources: Sequence[Source]) -> Formula:
    """A list has no shape and no bins, and `auto` reads prose as words. A scorecard can hold neither."""
    if not formula.recipe:
        return formula
    whole = {each.name: Variable(each.name) for each in sources if each.facts.type == "vector"}
    if formula.recipe == "scorecard":
        return replace(formula, terms=[term for term in formula.terms if term[0].column not in whole])
    prose = {each.name: Variable(each.name, shape="text") for each in sources if is_prose(each)}
    whole |= prose
    terms: list[Product] = [(whole.get(variable.column, variable),) for (variable,) in formula.terms]
    return replace(formula, terms=terms, named=frozenset(prose))


def check_values(
    formula: Formula, spec: Spec, inputs: Sequence[Column], sources: Mapping[str, Source], used: Bools | None
) -> None:
    numbers = {column.name: column.values for column in inputs if isinstance(column, NumberColumn)}
    for option, names in (("special", spec.special), ("monotone", spec.monotone)):
        if strays := [name for name in names if name not in numbers]:
            known = f"Those are {listed(list(numbers))}." if numbers else "There are none."
            raise InputError(f"{option} names {quoted(strays[0])}, which is not a numeric feature. {known}")
    chains = {(each.column, each.transforms): None for term in formula.terms for each in term}
    for name, transforms in chains:
        if transforms and name in numbers:
            outside = outside_domain(numbers[name], transforms, spec.special.get(name, ()))
            if (outside := outside if used is None else outside & used).any():
                remedy = "correct it, list it in special, or change the formula."
                raise sources[name].error(outside, f"{domain_complaint(name, transforms)}: {remedy}")
