"""Whether callers of one version can be moved to another without noticing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from logitd.platform.problems import shorten
from logitfit.formula.syntax import number_text
from logitfit.formula.transforms import outside_domain
from logitfit.inputs.schema import CategoryFeature, Feature, NumberFeature, Schema, VectorFeature
from logitfit.model.records import Equation
from logitfit.terms.bases.smooth import CommonValues
from logitfit.terms.piecewise import NumberAxis
from logitfit.values.levels import TRUTHS, is_number
from logitfit.values.matching import Matcher

# At and between the ends of every function's domain.
_PROBES = np.array([-2, -1, -0.5, 0, 0.25, 0.5, 1, 2])


def differences(old: Equation, new: Equation) -> Iterator[str]:
    """Each way in which `new` would refuse, misread or answer differently a row that `old` takes."""
    for role, was, now in (
        ("positive", old.positive, new.positive),
        ("negative", old.negative, new.negative),
    ):
        if was != now or isinstance(was, bool) != isinstance(now, bool):
            yield f"its {role} label is {shorten(repr(now))}, not {shorten(repr(was))}"
    if old.scorecard and old.scorecard != new.scorecard:
        yield "its points are on another scale" if new.scorecard else "it gives no points"
    if old.schema.offset != new.schema.offset:
        was, now = (shorten(model.schema.offset or "none") for model in (old, new))
        yield f"its offset column is {now}, not {was}"
    if lost := sorted(set(old.schema.missing_values) - set(new.schema.missing_values)):
        yield f"it would not read {_some(lost)} as a gap"
    if old.schema.default_missing != new.schema.default_missing:
        yield "it differs on whether NA and the like are gaps"
    if old.unknown not in ("error", new.unknown):
        yield f"its default for unknown is {new.unknown}, not {old.unknown}"
    before, after = ({feature.name: feature for feature in model.schema.features} for model in (old, new))
    if added := [name for name in after if name not in before]:
        yield f"it also needs {_some(added)}"
    if removed := [name for name in before if name not in after]:
        yield f"it does not use {_some(removed)}"
    if (
        not added
        and not removed
        and list(before) != list(after)
        and all(map(_fits_a_matrix, before.values()))
    ):
        yield "its features are in another order, so `X` would bind to the wrong ones"
    yield from _domain_differences(_number_axes(old), _number_axes(new), before.keys() & after.keys())
    for name, feature in before.items():
        if name in after:
            yield from _feature_differences(feature, after[name], new)
            if name in old.schema.spellings or name in new.schema.spellings:
                yield from _spelling_differences(name, old.schema, new.schema)


def _number_axes(model: Equation) -> dict[str, set[NumberAxis]]:
    """Of the terms that can have functions or special codes."""
    found = defaultdict[str, set[NumberAxis]](set)
    for term, placed in model.encoding.products:
        for feature, basis in zip(placed.features, term.bases, strict=True):
            if not isinstance(basis, CommonValues) and isinstance(
                axis := basis.pieces(feature).axis, NumberAxis
            ):
                found[feature.name].add(axis)
    return found


def _domain_differences(
    old: dict[str, set[NumberAxis]], new: dict[str, set[NumberAxis]], names: set[str]
) -> Iterator[str]:
    for name in sorted(names & (old.keys() | new.keys())):
        was, now = ({code for axis in axes[name] for code in axis.special} for axes in (old, new))
        if lost := sorted(was - now):
            yield f"it would not take {_some(map(number_text, lost))} in {_some([name])} for a special code"
        was_refused, is_refused = (
            {value for axis in axes[name] for value in _PROBES[outside_domain(_PROBES, axis.transforms, ())]}
            for axes in (old, new)
        )
        if lost := sorted(is_refused - was_refused):
            yield f"it would refuse values such as {lost[-1]:g} in {_some([name])}"


def _spelling_differences(column: str, old: Schema, new: Schema) -> Iterator[str]:
    name, was, now = _some([column]), old.spelling(column), new.spelling(column)
    if lost := sorted(set(was.missing_values) - set(new.marks(column))):
        yield f"it would not read {_some(lost)} in {name} as a gap"
    # A model of format 1 has no ranges, and did not note its unit.
    if (was.unit != now.unit and column in old.ranges) or (
        was.currency and now.currency not in (None, was.currency)
    ):
        yield f"it has {name} in another unit"
    if was.decimal and now.decimal != was.decimal and (now.decimal or was.decimal == "," or was.grouped):
        yield f"it spells the numbers in {name} differently"
    if was.variants and not now.any_case:
        yield f"it would not take {_some(was.variants)} in {name} for another level's spelling"


def _feature_differences(old: Feature, new: Feature, model: Equation) -> Iterator[str]:
    name, averages = (
        _some([old.name]),
        model.unknown == "average" or (isinstance(new, CategoryFeature) and new.takes_unseen),
    )
    if old.type != new.type:
        yield f"it reads {name} as a {new.type}, not a {old.type}"
    elif isinstance(old, CategoryFeature):
        if isinstance(new, CategoryFeature) and not averages:
            codes = Matcher(new.levels, model.schema.spelling(new.name)).codes(old.levels, unseen=-1)
            if lost := [level for level, code in zip(old.levels, codes, strict=True) if code < 0]:
                yield f"it would refuse {_some(lost)} in {name}"
            elif old.takes_unseen:
                yield f"it would refuse new levels in {name}"
    elif (
        isinstance(old, VectorFeature) and isinstance(new, VectorFeature) and len(old.means) != len(new.means)
    ):
        yield f"it takes lists of {len(new.means):,} in {name}, not of {len(old.means):,}"
    elif (
        isinstance(old, NumberFeature)
        and isinstance(new, NumberFeature)
        and old.date_format not in (None, new.date_format)
    ):
        yield f"it spells the dates in {name} differently"
    if old.missing_share and not new.missing_share and not averages:
        yield f"it would refuse gaps in {name}"


def _fits_a_matrix(feature: Feature) -> bool:
    if not isinstance(feature, CategoryFeature):
        return isinstance(feature, NumberFeature)
    return any(is_number(level) or level in TRUTHS.values() for level in feature.levels)


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    shown = ", ".join(repr(shorten(name, 40)) for name in listed[:4])
    return shown if len(listed) <= 4 else f"{shown} and {len(listed) - 4} more"
