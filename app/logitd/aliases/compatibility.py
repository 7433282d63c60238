"""Whether callers of one version can be moved to another without noticing."""

from collections.abc import Iterable, Iterator

from logitd.problems import shorten
from logitfit.features.schema import CategoryFeature, Feature, NumberFeature
from logitfit.model import Equation


def differences(old: Equation, new: Equation) -> Iterator[str]:
    """Each way in which `new` would refuse, misread or answer differently a row that `old` takes."""
    for role, was, now in (
        ("positive", old.positive, new.positive),
        ("negative", old.negative, new.negative),
    ):
        if was != now or isinstance(was, bool) != isinstance(now, bool):
            yield f"its {role} label is {shorten(repr(now))}, not {shorten(repr(was))}"
    if old.schema.offset != new.schema.offset:
        was, now = (shorten(model.schema.offset or "none") for model in (old, new))
        yield f"its offset column is {now}, not {was}"
    if lost := sorted(set(old.schema.missing_values) - set(new.schema.missing_values)):
        yield f"it would not read {_some(lost)} as a gap"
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
    for name, feature in before.items():
        if name in after:
            yield from _feature_differences(feature, after[name])


def _feature_differences(old: Feature, new: Feature) -> Iterator[str]:
    name = _some([old.name])
    if old.type != new.type:
        yield f"it reads {name} as a {new.type}, not a {old.type}"
    elif isinstance(old, CategoryFeature):
        if isinstance(new, CategoryFeature) and (lost := sorted(set(old.levels) - set(new.levels))):
            yield f"it would refuse {_some(lost)} in {name}"
    elif isinstance(new, NumberFeature) and old.date_format not in (None, new.date_format):
        yield f"it spells the dates in {name} differently"
    if old.missing_share and not new.missing_share:
        yield f"it would refuse gaps in {name}"


def _fits_a_matrix(feature: Feature) -> bool:
    if isinstance(feature, NumberFeature):
        return True
    return any(level.lstrip("-").replace(".", "", 1).isdigit() for level in feature.levels)


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    shown = ", ".join(repr(shorten(name, 40)) for name in listed[:4])
    return shown if len(listed) <= 4 else f"{shown} and {len(listed) - 4} more"
