"""A model's terms side by side. Training, scoring and exports all take their columns from here."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from logitfit.base.threads import map_large
from logitfit.data import Bools, Floats
from logitfit.inputs.schema import CategoryFeature, Feature, Schema
from logitfit.inputs.selection import pick_columns
from logitfit.terms.blocks import Block, Blocks
from logitfit.terms.category import CategoryTerm
from logitfit.terms.expressions import Expression, Lookup, Slope, Slopes, Weighted
from logitfit.terms.matrix import MatrixTerm
from logitfit.terms.number import NumberTerm
from logitfit.terms.piecewise import Piecewise
from logitfit.terms.product import ProductTerm
from logitfit.terms.term import Term
from logitfit.terms.text import TextTerm
from logitfit.terms.vector import VectorTerm
from logitfit.values.columns import Inputs

INTERCEPT = "(intercept)"

StoredTerm = NumberTerm | CategoryTerm | MatrixTerm | ProductTerm | TextTerm | VectorTerm

_PLAIN: dict[str, type[NumberTerm | CategoryTerm | VectorTerm]] = {
    "category": CategoryTerm,
    "vector": VectorTerm,
}


def plain_terms(schema: Schema) -> list[StoredTerm]:
    """Each input as it is."""
    if MatrixTerm().takes(schema.features):
        return [MatrixTerm()]
    return [_PLAIN.get(feature.type, NumberTerm)(inputs=(feature.name,)) for feature in schema.features]


class Placed(NamedTuple):
    term: Term
    places: Sequence[int]
    """Of its inputs in the schema."""
    features: Sequence[Feature]
    span: slice
    """Of its coefficients in beta."""


class Encoding:
    def __init__(self, schema: Schema, terms: list[StoredTerm]) -> None:
        self.schema, self.terms, self.placed = schema, terms, list[Placed]()
        features, means = schema.features, list[float]()
        named = any(term.inputs for term in terms)
        place_of = {feature.name: place for place, feature in enumerate(features if named else ())}
        for term in list[Term](terms):
            places = range(len(features)) if term.inputs is None else [place_of[name] for name in term.inputs]
            own, start = (
                features if term.inputs is None else [features[place] for place in places],
                len(means),
            )
            means += term.means(own)
            self.placed.append(Placed(term, places, own, slice(start, len(means))))
        self.means: Floats = np.array(means, dtype=float)
        """Of each coefficient's column, over the training rows."""

    @staticmethod
    def plain(schema: Schema) -> Encoding:
        return Encoding(schema, plain_terms(schema))

    def __len__(self) -> int:
        """The number of coefficients, the intercept aside."""
        return len(self.means)

    @cached_property
    def names(self) -> list[str]:
        return [name for each in self.placed for name in each.term.names(each.features)]

    def made_from(self, inputs: Collection[str]) -> Bools:
        """For each coefficient, whether it has no input but these."""
        found = np.zeros(len(self), bool)
        for term, _, features, span in self.placed:
            among = [feature.name in inputs for feature in features]
            found[span] = among if term.inputs is None else all(among)
        return found

    @cached_property
    def products(self) -> list[tuple[ProductTerm, Placed]]:
        return [(each.term, each) for each in self.placed if isinstance(each.term, ProductTerm)]

    @cached_property
    def shrunken(self) -> list[Placed]:
        return [each for each in self.placed if each.term.is_shrunken]

    @property
    def is_plain(self) -> bool:
        """Whether each feature is the input of one term, which is no product."""
        is_matrix = any(term.inputs is None for term in self.terms)
        return not self.products and (is_matrix or len(self.terms) == len(self.schema.features))

    @cached_property
    def texts(self) -> list[Placed]:
        return [each for each in self.placed if isinstance(each.term, TextTerm)]

    @property
    def piece_count(self) -> int:
        """Of the coefficients that its products lower to."""
        return sum(term.coefficient_count(placed.features) for term, placed in self.products)

    def categories(self) -> Iterator[tuple[CategoryFeature, slice]]:
        """The inputs whose coefficients are one for each level."""
        for term, _, features, span in self.placed:
            if isinstance(term, CategoryTerm) and isinstance(features[0], CategoryFeature):
                yield features[0], span

    def encode(self, inputs: Inputs, rows: int) -> Blocks:
        """`inputs` are in the schema's order, with its codes for levels."""

        def encode(placed: Placed) -> Iterable[Block]:
            term, places, features, span = placed
            values = inputs if term.inputs is None else pick_columns(self.schema, inputs, places)
            return list(term.encode(features, values, span.start + 1))

        by_term = map_large(encode, self.placed, 10 * rows * len(self.products))
        return Blocks.of(rows, 1 + len(self), chain.from_iterable(by_term))

    def lower(self, beta: Sequence[float]) -> Iterator[tuple[Sequence[int], Expression]]:
        """What each term adds to a margin, with the places of its inputs."""
        coefficients = np.array(beta, dtype=float)
        for term, places, features, span in self.placed:
            with np.errstate(over="ignore"):
                expression = term.lower(features, coefficients[span], self.means[span])
            yield places, expression

    def lower_by_input(
        self, beta: Sequence[float]
    ) -> Iterator[tuple[list[Feature], Slope | Lookup | Piecewise | Weighted]]:
        """With a matrix's term taken apart."""
        for places, expression in self.lower(beta):
            if isinstance(expression, Slopes):
                for place, slope, average in zip(
                    places, expression.slopes.tolist(), expression.averages.tolist(), strict=True
                ):
                    yield [self.schema.features[place]], Slope(slope=slope, average=average)
            else:
                yield [self.schema.features[place] for place in places], expression
