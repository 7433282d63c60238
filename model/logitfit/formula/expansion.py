"""Multiplies a formula out into its terms, as R's `terms` does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from logitfit.formula.syntax import RECIPES, Node, Place, Syntax, name_of, parse
from logitfit.formula.variables import SHRUNKEN, Shape, Variable, VariableReader

MAX_ORDER = 6
# Repeats count too, so that no formula is slow to refuse.
_MOST_TERMS_BUILT = 100_000

type Product = tuple[Variable, ...]
type _Terms = dict[frozenset[Variable], None]


class Outline(NamedTuple):
    """What a formula says that does not depend on the data."""

    target: str | None
    offset: str | None
    has_intercept: bool
    has_dot: bool


@dataclass(frozen=True)
class Formula:
    terms: list[Product]
    """Main effects, then pairs, and so on. In each, variables stand in the order of their first use."""
    factors: frozenset[str] = frozenset()
    named: frozenset[str] = frozenset()
    """The columns that it uses by name, and not only through `.`."""
    recipe: str | None = None
    """`auto` or `scorecard`, whose terms here are only those to start from."""
    also_bare: dict[str, Variable] = field(default_factory=dict)
    """The factors that it also uses without `factor()`."""

    @property
    def columns(self) -> set[str]:
        return {variable.column for term in self.terms for variable in term}

    @property
    def is_shrunken(self) -> bool:
        return bool(self.recipe) or any(
            variable.shape in SHRUNKEN for term in self.terms for variable in term
        )

    @property
    def texts(self) -> frozenset[str]:
        return frozenset(
            variable.column for term in self.terms for variable in term if variable.shape == "text"
        )


def outline(text: str) -> Outline:
    syntax = parse(text)
    if syntax.left is not None and syntax.left.data != "name":
        raise syntax.place(syntax.left).error("the left side must be the name of the target's column.")
    expansion = _Expansion(syntax, lambda name, _: name, [])
    if not (recipe := _recipe(syntax)):
        expansion.terms(syntax.right, is_top=True)
    target = None if syntax.left is None else name_of(syntax.left)
    return Outline(target, expansion.offset, expansion.has_intercept, expansion.has_dot or bool(recipe))


def expand(text: str, column_named: Callable[[str, Place], str], dot: Sequence[str]) -> Formula:
    """`dot` is the columns that `.` stands for."""
    syntax = parse(text)
    if recipe := _recipe(syntax):
        shape: Shape = "s" if recipe == "auto" else "bins"
        return Formula([(Variable(column, shape=shape),) for column in dot], recipe=recipe)
    expansion = _Expansion(syntax, column_named, dot)
    found = expansion.terms(syntax.right, is_top=True)
    kept = {variable for term in found for variable in term}
    factors = frozenset(variable.column for variable in kept if variable.is_factor)
    both = {
        each.column: each
        for each in expansion.named
        if each in kept and not each.is_factor and each.column in factors
    }
    plain = {each: replace(each, is_factor=False) for each in expansion.variables}
    first = dict[Variable, Variable]()
    for variable in plain.values():
        first.setdefault(variable, variable)
    order = {variable: place for place, variable in enumerate(first)}
    merged = dict.fromkeys(frozenset(first[plain[each]] for each in term) for term in found)
    terms = [tuple(sorted(term, key=order.__getitem__)) for term in sorted(merged, key=len)]
    # `.` does not stand for a column that is read as words.
    texts = Formula(terms).texts
    terms = [term for term in terms if all(each.place or each.column not in texts for each in term)]
    used = Formula(terms).columns
    return Formula(
        terms, factors & used, frozenset(each.column for each in expansion.named) & used, also_bare=both
    )


def _recipe(syntax: Syntax) -> str | None:
    word = syntax.right.children[0]
    return str(word) if syntax.right.data == "name" and word in RECIPES else None


@dataclass
class _Expansion:
    syntax: Syntax
    column_named: Callable[[str, Place], str]
    dot: Sequence[str]
    variables: dict[Variable, Variable] = field(default_factory=dict)
    """Each as it was first written."""
    named: dict[Variable, None] = field(default_factory=dict)
    offset: str | None = None
    has_intercept: bool = True
    has_dot: bool = False
    built: int = 0

    def terms(self, node: Any, is_top: bool = False) -> _Terms:
        """Only in the outermost sum can the intercept and an offset stand."""
        if node.data == "sum" or is_top:
            return self._sum(node.children if node.data == "sum" else [node], is_top)
        if node.data == "product":
            found = self.terms(node.children[0])
            for operator, each in zip(node.children[1::2], node.children[2::2], strict=True):
                right = self.terms(each)
                if operator == "*":
                    found = found | right | self._cross(found, right, each)
                else:
                    found = found | self._cross({frozenset().union(*found): None}, right, each)
            return found
        if node.data == "interaction":
            found = self.terms(node.children[0])
            for each in node.children[1:]:
                found = self._cross(found, self.terms(each), each)
            return found
        if node.data == "power":
            return self._power(node)
        if node.data == "dot":
            self.has_dot = True
            self._count(len(self.dot), node)
            return {self._term([Variable(column)]): None for column in self.dot}
        variables = VariableReader(self.syntax, self.column_named).variables(node)
        self.named |= dict.fromkeys(variables)
        return {self._term(variables): None}

    def _term(self, variables: list[Variable]) -> frozenset[Variable]:
        return frozenset(self.variables.setdefault(variable, variable) for variable in variables)

    def _sum(self, children: list[Any], is_top: bool) -> _Terms:
        found: _Terms = {}
        adds, is_signed = True, False
        for child in children:
            if isinstance(child, str):
                adds, is_signed = (child == "+") == (adds or not is_signed), True
                continue
            is_signed = False
            if is_top and child.data == "number" and float(child.children[0]) in (0, 1):
                self.has_intercept = adds == bool(float(child.children[0]))
            elif is_top and adds and child.data == "call" and child.children[0] == "offset":
                self._note_offset(child)
            elif adds:
                found.update(self.terms(child))
            else:
                for term in self.terms(child):
                    found.pop(term, None)
                    # `.` gives a factor's column bare.
                    bare = frozenset(replace(each, is_factor=False) for each in term)
                    if not any(each in self.named for each in bare - term):
                        found.pop(bare, None)
        return found

    def _note_offset(self, node: Any) -> None:
        arguments = node.children[1].children
        if self.offset is not None or [each.data for each in arguments] != ["name"]:
            raise self.syntax.place(node).error("there can be one offset, and it must be a column's name.")
        self.offset = name_of(arguments[0])

    def _power(self, node: Any) -> _Terms:
        base, *sign, exponent = node.children
        if sign or exponent.data != "number" or float(exponent.children[0]) not in range(1, MAX_ORDER + 1):
            complaint = f"interactions go up to an order from 1 to {MAX_ORDER}. For a power, write I(x^2)."
            raise self.syntax.place(exponent).error(complaint)
        if base.data in ("name", "call"):
            # R would drop the power without a word.
            raise self.syntax.place(base).error(
                "^ crosses terms, as in (a + b)^2. For a power, write I(x^2)."
            )
        found = once = self.terms(base)
        for _ in range(int(float(exponent.children[0])) - 1):
            found = self._cross(found, once, exponent)
        return found

    def _cross(self, left: _Terms, right: _Terms, node: Node) -> _Terms:
        self._count(len(left) * len(right), node)
        found = {one | other: None for one in left for other in right}
        if max(map(len, found), default=0) > MAX_ORDER:
            raise self.syntax.place(node).error(f"an interaction can have at most {MAX_ORDER} variables.")
        return found

    def _count(self, terms: int, node: Node) -> None:
        self.built += terms
        if self.built > _MOST_TERMS_BUILT:
            complaint = f"this multiplies out to more than the limit of {_MOST_TERMS_BUILT:,} terms."
            raise self.syntax.place(node).error(complaint)
