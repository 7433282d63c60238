"""A model as an ONNX graph over the raw columns: the probability, or NaN for a row it cannot score."""

import itertools
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from logitfit.data import Floats
from logitfit.errors import InputError
from logitfit.exports.spellings import (
    codes_of,
    effect_by_number,
    effect_by_text,
    gap_effect,
    refuse_text,
    takes_gaps,
    unseen_effect,
)
from logitfit.formula.transforms import Transform
from logitfit.inputs.schema import CategoryFeature, Feature, NumberFeature, VectorFeature
from logitfit.model.records import Equation
from logitfit.terms.expressions import Lookup, Slope, Weighted
from logitfit.terms.matrix import MatrixTerm
from logitfit.terms.piecewise import NumberAxis, Piecewise
from logitfit.values.dates import parse_dates
from logitfit.values.units import percent_ranges

MAX_INPUTS = 5000
OUTPUT = "probability"
_ML = "ai.onnx.ml"
_MEANINGS = {
    "number": "NaN is a gap.",
    "date": "Days since 1970-01-01 UTC. NaN is a gap.",
    "vector": "A row of NaN is a gap.",
    "category": "The level's text, with no spaces around it. An empty string is a gap.",
}


class _Graph:
    """Collects nodes under names that no column has: ONNX keeps all values in one namespace."""

    def __init__(self, columns: set[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: dict[str, ValueInfoProto] = {}
        self._columns = columns
        self._names = (name for index in itertools.count() if (name := f"_{index}") not in columns)

    def input(self, column: str, kind: int, meaning: str, *width: int) -> str:
        name = column
        while name in ("", OUTPUT) or (name != column and name in self._columns):
            name += "_"
        self.inputs[name] = helper.make_tensor_value_info(name, kind, ["rows", *width], meaning)
        return name

    def constant(self, value: Any, dtype: type = np.float64) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), next(self._names)))
        return str(self.constants[-1].name)

    def apply(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or next(self._names)
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output


def to_onnx(model: Equation, title: str) -> bytes:
    """One input for each column, or one matrix `X` for a model of unnamed numbers."""
    refuse_text(model, "ONNX")
    schema = model.schema
    if not model.beta and schema.offset is None:
        raise InputError(
            "This model is a constant, and an ONNX graph needs an input. Export it as SQL or JSON."
        )
    unnamed = schema.offset is None and all(
        feature.type == "number" and not feature.missing_share and feature.name == f"x{index}"
        for index, feature in enumerate(schema.features)
    )
    # A table may call its columns x0, x1, … too, but it names a target.
    if unnamed and schema.target is None and MatrixTerm() in model.terms and not schema.has_gap_numbers:
        graph = _Graph(set())
        total = _matrix_sum(graph, model.beta)
    else:
        graph = _Graph({feature.name for feature in schema.features} | {schema.offset or OUTPUT})
        total = _column_sum(graph, model)
    shift = graph.constant(model.alpha)
    if schema.offset is not None:
        offset = NumberFeature(name=schema.offset, mean=0)
        shift = graph.apply(
            "Add", _slope(graph, replace(model, unknown="error"), offset, Slope(slope=1.0)), shift
        )
    _probability(graph, graph.apply("Add", total, shift), not model.is_logistic)

    output = helper.make_tensor_value_info(OUTPUT, TensorProto.DOUBLE, ["rows"])
    exported = helper.make_model(
        helper.make_graph(graph.nodes, title, list(graph.inputs.values()), [output], graph.constants),
        producer_name="logitd",
        ir_version=8,
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_ML, 3)],
    )
    labels = {"positive": model.positive, "negative": model.negative, "threshold": model.threshold}
    helper.set_model_props(exported, {name: str(value) for name, value in labels.items()})
    return bytes(exported.SerializeToString())


def _matrix_sum(graph: _Graph, beta: list[float]) -> str:
    matrix = graph.input("X", TensorProto.DOUBLE, "A row for each example.", len(beta))
    return graph.apply("MatMul", _finite(graph, matrix), graph.constant(beta))


def _column_sum(graph: _Graph, model: Equation) -> str:
    if len(model.schema.features) > MAX_INPUTS:
        raise InputError(
            f"An ONNX export reads at most {MAX_INPUTS:,} named columns, and this model has "
            f"{len(model.schema.features):,}. Export it as JSON."
        )
    total = graph.constant(0.0)
    for features, expression in model.encoding.lower_by_input(model.beta):
        match features, expression:
            case [CategoryFeature() as feature], Lookup():
                effect = _category(graph, model, feature, expression)
            case [NumberFeature() as feature], Slope():
                effect = _slope(graph, model, feature, expression)
            case [VectorFeature() as feature], Weighted():
                effect = _vector(graph, model, feature, expression)
            case _, Piecewise():
                effect = _piecewise(graph, model, features, expression)
        total = graph.apply("Add", total, effect)
    return total


def _finite(graph: _Graph, values: str) -> str:
    """The values with NaN for infinity, since infinity less itself is NaN."""
    return graph.apply("Add", values, graph.apply("Sub", values, values))


def _with_gaps(graph: _Graph, values: str, marks: list[float]) -> str:
    for mark in marks:
        is_gap = graph.apply("Equal", values, graph.constant(mark))
        values = graph.apply("Where", is_gap, graph.constant(np.nan), values)
    return values


def _number(graph: _Graph, model: Equation, feature: NumberFeature) -> tuple[str, str]:
    """Which rows are gaps, and the values, with NaN for those and for any that cannot be scored."""
    schema, spelling = model.schema, model.schema.spelling(feature.name)
    values = graph.input(feature.name, TensorProto.DOUBLE, _MEANINGS[feature.type])
    marks = schema.gap_numbers(feature.name)
    if feature.type == "date":
        days = parse_dates(
            pa.array(schema.marks(feature.name), pa.string()), feature.date_format, spelling.last_year
        ).days
        marks = days[~np.isnan(days)].tolist()
    values = _with_gaps(graph, values, marks)
    known = _finite(graph, values)
    if spelling.unit == "percent" and feature.name in schema.ranges:
        usual, unsigned = (
            _within(graph, values, *ends) for ends in percent_ranges(schema.ranges[feature.name])
        )
        lacks_sign = graph.apply("And", unsigned, graph.apply("Not", usual))
        known = graph.apply("Where", lacks_sign, graph.constant(np.nan), known)
    return graph.apply("IsNaN", values), known


def _slope(graph: _Graph, model: Equation, feature: NumberFeature, effect: Slope) -> str:
    is_gap, values = _number(graph, model, feature)
    product, gap = graph.apply("Mul", values, graph.constant(effect.slope)), gap_effect(model, effect)
    return product if gap is None else graph.apply("Where", is_gap, graph.constant(gap), product)


def _vector(graph: _Graph, model: Equation, feature: VectorFeature, effect: Weighted) -> str:
    width = len(effect.weights)
    values = graph.input(feature.name, TensorProto.DOUBLE, _MEANINGS[feature.type], width)
    total = graph.apply("MatMul", _finite(graph, values), graph.constant(effect.weights))
    if (gap := gap_effect(model, effect)) is None:
        return total
    are_nan = graph.apply("Cast", graph.apply("IsNaN", values), to=TensorProto.DOUBLE)
    is_gap = graph.apply(
        "Equal", graph.apply("MatMul", are_nan, graph.constant(np.ones(width))), graph.constant(width)
    )
    return graph.apply("Where", is_gap, graph.constant(gap), total)


def _piecewise(graph: _Graph, model: Equation, features: list[Feature], effect: Piecewise) -> str:
    """Cells are counted in doubles, so that NaN can stand for a row that has none."""
    cell, positions = graph.constant(0.0), []
    for feature, axis in zip(features, effect.axes, strict=True):
        if isinstance(feature, CategoryFeature):
            own, position = _category(graph, model, feature, codes_of(feature)), ""
        else:
            assert isinstance(feature, NumberFeature) and isinstance(axis, NumberAxis)
            own, position = _located(graph, model, feature, axis)
        cell = graph.apply("Add", graph.apply("Mul", cell, graph.constant(axis.cells)), own)
        positions.append(position)
    table = effect.table.reshape(*effect.table.shape[: len(positions)], -1)
    # One more cell holds NaN.
    cell = graph.apply("Where", graph.apply("IsNaN", cell), graph.constant(table.shape[-1]), cell)
    cell = graph.apply("Cast", cell, to=TensorProto.INT64)

    def polynomial(table: Floats, positions: list[str]) -> str:
        if not positions:
            return graph.apply("Gather", graph.constant(np.append(table, np.nan)), cell)
        total, *lower = (polynomial(each, positions[1:]) for each in table[::-1])
        for each in lower:
            total = graph.apply("Add", graph.apply("Mul", total, positions[0]), each)
        return total

    return polynomial(table, positions)


def _located(graph: _Graph, model: Equation, feature: NumberFeature, axis: NumberAxis) -> tuple[str, str]:
    """Each value's cell and position."""
    is_gap, raw = _number(graph, model, feature)
    values = reduce(lambda inner, transform: _transformed(graph, transform, inner), axis.transforms, raw)
    cell, origin = graph.apply("Sub", values, values), graph.constant(axis.origins[0])
    for number, edge in enumerate(axis.edges, 1):
        is_above = graph.apply("Greater", values, graph.constant(edge))
        cell = graph.apply("Where", is_above, graph.constant(number), cell)
        origin = graph.apply("Where", is_above, graph.constant(axis.origins[number]), origin)
    position = graph.apply("Div", graph.apply("Sub", values, origin), graph.constant(axis.scale))
    marks = [graph.apply("Equal", raw, graph.constant(code)) for code in axis.special]
    for number, is_marked in enumerate(marks + [is_gap] * takes_gaps(model, feature), len(axis.origins)):
        cell = graph.apply("Where", is_marked, graph.constant(number), cell)
        position = graph.apply("Where", is_marked, graph.constant(0.0), position)
    return cell, position


def _transformed(graph: _Graph, transform: Transform, values: str) -> str:
    arguments = list(map(graph.constant, transform.arguments))
    if transform.function == "clip":
        return _clipped(graph, values, *arguments)
    if transform.function == "log1p":
        values = graph.apply("Add", values, graph.constant(1.0))
    operator = {"power": "Pow", "sqrt": "Sqrt"}.get(transform.function, "Log")
    return _finite(graph, graph.apply(operator, values, *arguments))


def _clipped(graph: _Graph, values: str, low: str, high: str, output: str = "") -> str:
    """Runtimes differ on what Clip makes of NaN; a comparison with it is false everywhere."""
    raised = graph.apply("Where", graph.apply("Less", values, low), low, values)
    return graph.apply("Where", graph.apply("Greater", raised, high), high, raised, output=output)


def _within(graph: _Graph, values: str, low: float, high: float) -> str:
    above = graph.apply("GreaterOrEqual", values, graph.constant(low))
    return graph.apply("And", above, graph.apply("LessOrEqual", values, graph.constant(high)))


def _category(graph: _Graph, model: Equation, feature: CategoryFeature, effect: Lookup) -> str:
    by_text = effect_by_text(feature, effect, model)
    for number, result in effect_by_number(by_text, model.schema.spelling(feature.name).codes).items():
        by_text.setdefault(repr(number), result)
    unknown = unseen_effect(model, feature, effect)
    # LabelEncoder's own values are float32, so it gives a place in a table of doubles.
    places = graph.apply(
        "LabelEncoder",
        graph.input(feature.name, TensorProto.STRING, _MEANINGS[feature.type]),
        domain=_ML,
        keys_strings=list(by_text),
        values_int64s=list(range(len(by_text))),
        default_int64=len(by_text),
    )
    return graph.apply(
        "Gather", graph.constant([*by_text.values(), np.nan if unknown is None else unknown]), places
    )


def _probability(graph: _Graph, margin: str, linear: bool) -> None:
    one = graph.constant(1.0)
    if linear:
        _clipped(graph, margin, graph.constant(0.0), one, OUTPUT)
    else:
        odds_against = graph.apply("Exp", graph.apply("Neg", margin))
        graph.apply("Div", one, graph.apply("Add", one, odds_against), output=OUTPUT)
