"""Makes a formula's terms from the training rows. Each fold of a validation does so afresh."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.base.memory import reserve
from logitfit.base.threads import map_large
from logitfit.base.wording import counted, quoted
from logitfit.data import Floats, Matrix
from logitfit.errors import InputError
from logitfit.formula.expansion import Formula, Product
from logitfit.formula.variables import SHRUNKEN, Variable
from logitfit.inputs.learn import learn_schema
from logitfit.inputs.schema import CategoryFeature, NumberFeature, Schema, TextFeature, VectorFeature
from logitfit.inputs.selection import recode
from logitfit.options import Spec
from logitfit.terms.bases.curves import Line, NaturalSpline, Polynomial
from logitfit.terms.bases.smooth import Bins, Hats
from logitfit.terms.bases.steps import Cut, Levels, Marks
from logitfit.terms.category import CategoryTerm
from logitfit.terms.encoding import Encoding, StoredTerm
from logitfit.terms.number import NumberTerm
from logitfit.terms.product import MOST_COEFFICIENTS, ProductTerm, StoredBasis
from logitfit.terms.shapes import Shapes
from logitfit.terms.text import MOST_SHRUNKEN_WORDS, MOST_WORDS, TextTerm
from logitfit.terms.vector import VectorTerm
from logitfit.values.columns import TrainingSet

MAX_PRODUCT_COLUMNS = 20_000
_PAIR_WIDTH = 8


def learn_encoding(training: TrainingSet, spec: Spec, in_fold: bool = False) -> Encoding:
    if training.formula is None:
        return Encoding.plain(learn_schema(training, spec, in_fold))
    # Here it is a term, and not a category, that stands in for an intercept.
    with_intercept = replace(spec.hyperparameters, fit_intercept=True)
    schema = learn_schema(training, replace(spec, formula=None, hyperparameters=with_intercept), in_fold)
    learner = Learner(training, spec, schema, in_fold)
    terms = learner.terms([term for term in training.formula.terms if learner.has_columns(term)])
    if not (encoding := Encoding(schema, terms)).shrunken:
        return encoding
    unshrunken = {name for term in terms if not term.is_shrunken for name in term.inputs or ()}
    for feature in schema.features:
        if isinstance(feature, CategoryFeature) and feature.name not in unshrunken:
            feature.reference, feature.takes_unseen = None, spec.unknown is None
    return encoding


@dataclass
class Learner:
    training: TrainingSet
    spec: Spec
    schema: Schema
    in_fold: bool = False
    """A fold may lack values that all the rows have."""
    _bases: dict[tuple[Variable, bool], StoredBasis] = field(default_factory=dict)

    def __post_init__(self) -> None:
        inputs, weight = recode(self.schema, self.training.inputs), self.training.weight
        assert not isinstance(inputs, Matrix)
        self.features: dict[str, Any] = {feature.name: feature for feature in self.schema.features}
        self.columns: dict[str, Any] = {column.name: column for column in inputs}
        self.shapes = Shapes(self.training, self.spec, self.features, self.columns)
        rows = len(self.training)
        self.shares: Floats = np.broadcast_to(1 / rows, rows) if weight is None else weight / weight.sum()

    @property
    def _formula(self) -> Formula:
        assert self.training.formula
        return self.training.formula

    def has_columns(self, term: Product) -> bool:
        """`.` may have stood for a column that was then left out."""
        return all(variable.column in self.features for variable in term)

    def terms(self, products: list[Product]) -> list[StoredTerm]:
        if (count := sum(len(each) > 1 or each[0] != Variable(each[0].column) for each in products)) > (
            MAX_HESSIAN_TERMS
        ):
            raise _too_many(f"{count:,} interactions and functions", MAX_HESSIAN_TERMS)
        terms = list(
            self._with_marks([self._term(*each) for each in self._coded(_with_main_shapes(products))])
        )
        return self.with_means([term for term in terms if self._width(term)])

    def _coded(self, products: list[Product]) -> Iterator[tuple[Product, list[bool]]]:
        """Whether each factor drops a level: by R's rule, if an earlier term covers the rest of its own."""
        covered, needs_intercept = {frozenset[Variable]()}, not self.spec.hyperparameters.fit_intercept
        for term in products:
            drops = [frozenset(term) - {variable} in covered for variable in term]
            for place, variable in enumerate(term):
                if needs_intercept and self._is_factor(variable):
                    drops[place], needs_intercept = False, False
            yield term, drops
            covered.update(
                frozenset(some) for size in range(len(term)) for some in combinations(term, size + 1)
            )

    def _is_factor(self, variable: Variable) -> bool:
        if variable.shape == "cut":
            return variable.column not in self.spec.monotone
        return variable.shape == "plain" and isinstance(self.features[variable.column], CategoryFeature)

    def _term(self, product: Product, drops: list[bool]) -> StoredTerm:
        names = [variable.column for variable in product]
        for variable in product:
            self._check(variable, product)
        if isinstance(feature := self.features[names[0]], TextFeature):
            most = (
                MOST_SHRUNKEN_WORDS // len(self._formula.texts) if self._formula.is_shrunken else MOST_WORDS
            )
            rows = self.shares * self.training.sample_size
            return TextTerm.learn(self.columns[feature.name], rows.round(9), most, self._formula.is_shrunken)
        if isinstance(feature, VectorFeature):
            return VectorTerm(inputs=(feature.name,), shrunken=self._formula.is_shrunken)
        if len(product) > 1 and product[0].shape == "s":
            return ProductTerm(inputs=names, bases=[self.shapes.side(each, _PAIR_WIDTH) for each in product])
        if product == (Variable(name := names[0]),) and not self.spec.special.get(name):
            if not self._is_factor(product[0]):
                return NumberTerm(inputs=(name,))
            if drops[0]:
                return CategoryTerm(inputs=(name,))
        return ProductTerm(
            inputs=names, bases=[self._basis(*each) for each in zip(product, drops, strict=True)]
        )

    def _check(self, variable: Variable, product: Product) -> None:
        name, is_category = (
            quoted(variable.column),
            isinstance(self.features[variable.column], CategoryFeature),
        )
        kind = self.features[variable.column].type
        alone = Variable(variable.column, shape="text" if kind == "text" else "plain")
        if kind in ("text", "vector") and product != (alone,):
            held = "words" if kind == "text" else "lists"
            raise variable.error(f"{name} holds {held}, and can only be the term {alone.label()}.")
        if is_category and variable.needs_numbers:
            raise variable.error(f"{variable.label()} needs numbers, and {name} is a category.")
        is_pair = len({each.column for each in product}) == 2 and [each.shape for each in product] == [
            "s",
            "s",
        ]
        if variable.shape in SHRUNKEN and len(product) > 1 and not is_pair:
            raise variable.error(
                f"{variable.label()} cannot be crossed. For a pair of columns, write s(a, b)."
            )
        if variable.column in self.spec.monotone:
            rises = all(transform.never_falls for transform in variable.transforms)
            if len(product) > 1 or variable.shape in ("poly", "ns", "values") or not rises:
                term = ":".join(each.label() for each in product)
                raise variable.error(f"{name} must be monotone, but {term} can turn. Use s() or cut().")

    def _basis(self, variable: Variable, drops: bool) -> StoredBasis:
        key = variable, drops and self._is_factor(variable)
        if key not in self._bases:
            self._bases[key] = self._new_basis(*key)
        return self._bases[key]

    def _new_basis(self, variable: Variable, drops: bool) -> StoredBasis:
        name, options = variable.column, self.spec.hyperparameters
        if variable.shape in SHRUNKEN:
            return self.shapes.main(variable)
        if isinstance(feature := self.features[name], CategoryFeature):
            return Levels(reference=feature.reference if drops else None)
        common: dict[str, Any] = {
            "transforms": list(variable.transforms),
            "special": self.shapes.special(variable),
        }
        if variable.shape == "plain":
            return Line(**common)
        if variable.shape == "cut":
            drops &= not options.penalized or name in options.unpenalized
            coding: Any = "steps" if name in self.spec.monotone else "contrasts" if drops else "all"
            return Cut(edges=list(variable.arguments), coding=coding, **common)
        _, values = self.shapes.ordinary(variable, self.columns[name].values)
        count = int(variable.arguments[0])
        if not any(len(np.unique(some)) > count for some in (values[:1000], values)):
            if not self.in_fold:
                raise variable.error(
                    f"{variable.label()} needs more than {counted(count, 'distinct value')}."
                )
            if (count := len(np.unique(values)) - 1) < 1:
                return Line(**common)
        return replace(
            (Polynomial if variable.shape == "poly" else NaturalSpline).learn(values, count), **common
        )

    def _with_marks(self, terms: list[StoredTerm]) -> Iterator[StoredTerm]:
        """Gaps and special codes get their 0/1 columns once, after the first term of their input."""
        marked = {
            term.inputs[0]
            for term in terms
            if isinstance(term, NumberTerm)
            or (isinstance(term, ProductTerm) and isinstance(term.bases[0], Hats | Bins))
        }
        for term in terms:
            yield term
            for name in term.inputs or ():
                if name not in marked and isinstance(self.features[name], NumberFeature):
                    marked.add(name)
                    yield ProductTerm(
                        inputs=[name], bases=[Marks(special=self.shapes.special(Variable(name)))]
                    )

    def _features_of(self, term: StoredTerm) -> list[Any]:
        return [self.features[name] for name in term.inputs or ()]

    def _width(self, term: StoredTerm) -> int:
        return math.prod(term.widths(self._features_of(term))) if isinstance(term, ProductTerm) else 1

    def with_means(self, terms: list[StoredTerm]) -> list[StoredTerm]:
        products = [(term, self._features_of(term)) for term in terms if isinstance(term, ProductTerm)]
        if (width := sum(self._width(term) for term, _ in products)) > MAX_PRODUCT_COLUMNS:
            raise _too_many(f"{width:,} terms of interactions and functions", MAX_PRODUCT_COLUMNS)
        if (pieces := sum(term.coefficient_count(own) for term, own in products)) > MOST_COEFFICIENTS:
            raise _too_many(f"{pieces:,} combinations of levels, ranges and powers", MOST_COEFFICIENTS)
        rows = len(self.training)
        reserve(
            rows * sum(term.row_bytes(own) for term, own in products), f"A formula on {counted(rows, 'row')}"
        )

        def with_means(term: StoredTerm) -> StoredTerm:
            if not isinstance(term, ProductTerm):
                return term
            return term.with_means(
                self._features_of(term), [self.columns[name] for name in term.inputs], self.shares
            )

        return map_large(with_means, terms, 10 * rows * len(products))


def _with_main_shapes(products: list[Product]) -> list[Product]:
    """A pair holds no main effect, so a column that has no term of its own gets a shape."""
    alone = {term[0].column for term in products if len(term) == 1}
    paired = (each for term in products for each in term if each.shape == "s" and each.column not in alone)
    return sorted([*products, *((each,) for each in dict.fromkeys(paired))], key=len)


def _too_many(found: str, limit: int) -> InputError:
    return InputError(
        f"The formula makes {found}, and the limit is {limit:,}: use or cross fewer columns, or group levels."
    )
