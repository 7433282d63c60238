"""The grammar of a formula."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate

from lark import Lark, Token, Tree, UnexpectedInput

from logitfit.base.wording import quoted
from logitfit.errors import InputError

RECIPES = ("auto", "scorecard")
MAX_LENGTH, MAX_DEPTH = 50_000, 20
_NAME = r"(?:[^\W\d]|\.(?=[^\W\d]))[\w.]*"
_GRAMMAR = rf"""
    start: [sum] "~" sum | sum
    ?sum: (MINUS | PLUS)? product ((PLUS | MINUS) MINUS? product)*
    ?product: interaction ((STAR | SLASH) interaction)*
    ?interaction: power (":" power)*
    ?power: atom ("^" MINUS? atom)?
    ?atom: NUMBER -> number
        | NAME -> name
        | QUOTED -> name
        | DOT -> dot
        | NAME "(" arguments ")" -> call
        | "[" arguments "]" -> list
        | "(" sum ")"
    arguments: argument ("," argument)*
    ?argument: sum | NAME "=" sum -> keyword
    PLUS: "+"
    MINUS: "-"
    STAR: "*"
    SLASH: "/"
    DOT: "."
    NUMBER.2: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
    NAME: /{_NAME}/
    QUOTED: /`(\\.|[^`\\])+`/
    %ignore /\s+/
"""

Node = Tree[Token]


@dataclass(frozen=True)
class Place:
    text: str = ""
    index: int = 0

    def error(self, complaint: str) -> InputError:
        rest = self.text[self.index :]
        where = f"character {self.index + 1:,}, {quoted(rest[:20] + '…' * bool(rest[20:]))}"
        return InputError(f"In the formula, at {where if rest.strip() else 'its end'}: {complaint}")


@dataclass(frozen=True)
class Syntax:
    text: str
    left: Node | None
    right: Node

    def place(self, node: Node) -> Place:
        first = next(node.scan_values(lambda value: isinstance(value, Token)))
        return Place(self.text, first.start_pos or 0)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic")


@lru_cache(maxsize=8)
def parse(text: str) -> Syntax:
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
    try:
        tokens = list(_parser().lex(text))
        depths = accumulate((token in ("(", "[")) - (token in (")", "]")) for token in tokens)
        if deep := next(
            (each for each, depth in zip(tokens, depths, strict=True) if depth > MAX_DEPTH), None
        ):
            raise Place(text, deep.start_pos or 0).error(
                f"it is nested past the limit of {MAX_DEPTH} levels."
            )
        *left, right = _parser().parse(text).children
    except UnexpectedInput as error:
        if getattr(getattr(error, "token", None), "type", "") == "$END":
            raise Place(text, len(text)).error("a term or a closing bracket is missing.") from None
        complaint = "this cannot stand here. Put a name with spaces or symbols in `backticks`."
        raise Place(text, error.pos_in_stream or 0).error(complaint) from None
    return Syntax(text, left[0] if left else None, right)  # type: ignore[arg-type]


def name_of(node: Node) -> str:
    token = str(node.children[0])
    return re.sub(r"\\(.)", r"\1", token[1:-1]) if token.startswith("`") else token


def written(name: str) -> str:
    """As a formula must spell it."""
    return (
        name
        if re.fullmatch(_NAME, name) and name not in RECIPES
        else "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"
    )


def number_text(number: float) -> str:
    return repr(number + 0.0).removesuffix(".0")
