"""A formula's variables: each is a column, with any functions that are applied to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from logitfit.base.wording import quoted
from logitfit.errors import InputError
from logitfit.formula.syntax import Node, Place, Syntax, name_of, number_text
from logitfit.formula.transforms import MAX_TRANSFORMS, Transform, labelled

Shape = Literal["plain", "poly", "ns", "cut", "s", "values", "bins", "text"]
SHRUNKEN = ("s", "values", "bins")
MAX_DEGREE = 10
_MOST = {"poly": MAX_DEGREE, "ns": 50, "cut": 100}
# Each function's arguments after the column, and an example.
_FUNCTIONS: dict[str, tuple[tuple[str, ...], str]] = {
    "log": ((), "log(x)"),
    "log1p": ((), "log1p(x)"),
    "sqrt": ((), "sqrt(x)"),
    "I": ((), "I(x^2)"),
    "clip": (("low", "high"), "clip(x, 0, 10)"),
    "factor": ((), "factor(x)"),
    "C": ((), "C(x)"),
    "cut": (("breaks",), "cut(x, c(1, 5))"),
    "poly": (("degree",), "poly(x, 2)"),
    "ns": (("df",), "ns(x, 3)"),
    "s": ((), "s(x) or s(a, b)"),
    "values": ((), "values(x)"),
    "bins": ((), "bins(x)"),
    "text": ((), "text(x)"),
}


@dataclass(frozen=True)
class Variable:
    column: str
    transforms: tuple[Transform, ...] = ()
    shape: Shape = "plain"
    arguments: tuple[float, ...] = ()
    is_factor: bool = False
    """Only while a formula is multiplied out, after which the column is a category."""
    place: Place | None = field(default=None, compare=False)
    """None if `.` stands for it."""

    def label(self, spell: Callable[[str], str] = str) -> str:
        inner, arguments = labelled(spell(self.column), self.transforms), map(number_text, self.arguments)
        if self.shape == "cut":
            return f"cut({inner}, c({', '.join(arguments)}))"
        return inner if self.shape == "plain" else f"{self.shape}({', '.join([inner, *arguments])})"

    def error(self, complaint: str) -> InputError:
        return self.place.error(complaint) if self.place else InputError(f"In the formula: {complaint}")

    @property
    def needs_numbers(self) -> bool:
        return bool(self.transforms) or self.shape in (*_MOST, "values")


@dataclass(frozen=True)
class VariableReader:
    syntax: Syntax
    column_named: Callable[[str, Place], str]
    """Gives a column's own spelling of a name, or raises."""

    def variables(self, node: Node) -> list[Variable]:
        """One, or the two of `s(a, b)`."""
        if node.data == "call" and node.children[0] == "s":
            if len(arguments := _arguments(node)) > 2:
                raise self._misuse(node)
            return [replace(self._inner(each), shape="s") for each in arguments]
        return [self._variable(node)]

    def number(self, node: Any) -> float:
        if node.data == "sum" and len(node.children) == 2:
            return self.number(node.children[1]) * (-1 if node.children[0] == "-" else 1)
        if node.data == "name" and name_of(node) in ("Inf", "inf"):
            return math.inf
        if node.data != "number":
            raise self.syntax.place(node).error("a number is needed here.")
        return float(node.children[0])

    def _variable(self, node: Node) -> Variable:
        place = self.syntax.place(node)
        if node.data == "name":
            return Variable(self.column_named(name_of(node), place), place=place)
        if node.data == "keyword":
            raise place.error(f"this function has no argument {quoted(str(node.children[0]))}.")
        if node.data != "call":
            raise place.error("a column's name is needed here. The only arithmetic is a power, as in I(x^2).")
        if (function := str(node.children[0])) == "offset":
            raise place.error("an offset can only be added, as a term by itself.")
        if function not in _FUNCTIONS:
            raise place.error(f"there is no function {quoted(function)}. There are {', '.join(_FUNCTIONS)}.")
        first, *rest = self._bound(node, _FUNCTIONS[function][0])
        if function == "I":
            return self._power(first) if first.data == "power" else self._inner(first)
        inner = self._inner(first)
        if function in ("factor", "C"):
            if inner.transforms:
                raise self._misuse(node)
            return replace(inner, is_factor=True)
        if function in ("values", "text") and inner.transforms:
            raise self._misuse(node)
        if function in _MOST or function in (*SHRUNKEN, "text"):
            return replace(inner, shape=function, arguments=self._shape_arguments(function, *rest))  # type: ignore[arg-type]
        ends = tuple(min(max(self.number(each), -1e300), 1e300) for each in rest)
        if ends and ends[0] >= ends[1]:
            raise place.error("the low end must be below the high one.")
        return self._then(inner, Transform(function, ends), place)  # type: ignore[arg-type]

    def _inner(self, node: Node) -> Variable:
        if (variable := self._variable(node)).shape != "plain":
            raise self.syntax.place(node).error(f"{variable.shape}() cannot stand inside another function.")
        return variable

    def _power(self, node: Any) -> Variable:
        base, *sign, exponent = node.children
        power, place = self.number(exponent) * (-1 if sign else 1), self.syntax.place(exponent)
        if not 0.01 <= abs(power) <= 20:
            raise place.error("a power must be from 0.01 to 20, or the negative of one.")
        return self._then(self._inner(base), Transform("power", (power,)), place)

    def _then(self, variable: Variable, transform: Transform, place: Place) -> Variable:
        if len(variable.transforms) == MAX_TRANSFORMS:
            raise place.error(f"a column can pass through at most {MAX_TRANSFORMS} such functions.")
        return replace(variable, transforms=(*variable.transforms, transform))

    def _shape_arguments(self, function: str, node: Node | None = None) -> tuple[float, ...]:
        if node is None:
            return ()
        place, most = self.syntax.place(node), _MOST[function]
        if function != "cut":
            if (count := self.number(node)) not in range(1, most + 1):
                raise place.error(f"this must be a whole number from 1 to {most}.")
            return (count,)
        is_list = node.data == "list" or (node.data == "call" and node.children[0] == "c")
        edges = sorted(set(filter(math.isfinite, map(self.number, _arguments(node) if is_list else []))))
        if not 0 < len(edges) <= most:
            raise place.error(f"cut needs a list of 1 to {most} points, as in c(1, 5).")
        return tuple(edges)

    def _bound(self, node: Node, names: tuple[str, ...]) -> list[Any]:
        """The column, and then the other arguments in order, however they were given."""
        arguments = _arguments(node)
        named = {str(each.children[0]): each.children[1] for each in arguments if each.data == "keyword"}
        unnamed = [each for each in arguments if each.data != "keyword"]
        if len(arguments) != 1 + len(names) or len(unnamed) + len(named.keys() & names) != len(arguments):
            raise self._misuse(node)
        return [named[name] if name in named else unnamed.pop(0) for name in ("", *names)]

    def _misuse(self, node: Node) -> InputError:
        return self.syntax.place(node).error(f"write it as in {_FUNCTIONS[str(node.children[0])][1]}.")


def _arguments(node: Any) -> list[Any]:
    found: list[Any] = node.children[-1].children
    return found
