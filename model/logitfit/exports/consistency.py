"""Checks that the parts of a model from outside agree, as a fitted model's do by construction."""

import math
from collections.abc import Iterable, Sequence, Sized
from itertools import pairwise

import numpy as np

from logitfit.base.wording import quoted
from logitfit.errors import InputError
from logitfit.inputs.schema import MISSING, CategoryFeature, Feature, Schema
from logitfit.model.metrics import Distribution, Metrics
from logitfit.model.records import Model
from logitfit.terms.matrix import MatrixTerm
from logitfit.terms.product import MOST_COEFFICIENTS, ProductTerm
from logitfit.values.levels import level_text, value_text

_LARGEST = 1e300
_LARGEST_COUNT = 2**63
_ROUNDING = 1e-6
_MOST_POINTS = 10_000
_MOST_EDGES = 100


def check_equation(model: Model) -> None:
    """Raises InputError, naming the first field that is wrong. So does `check_findings`."""
    _check_schema(model.schema)
    _check_terms(model)
    _check_estimates(model)


def check_findings(model: Model) -> None:
    """Of all that the fit found beside its equation."""
    _check_covariance(model)
    _check_profile(model)
    _check_record(model)
    for name, metrics in vars(model.metrics).items() if model.metrics else ():
        if metrics is not None:
            _check_metrics(metrics, f"metrics.{name}")


def _require(condition: object, place: str, rule: str) -> None:
    if not condition:
        raise InputError(f"This is not a model as logitd exports it: {place} must {rule}. Export it again.")


def _are_shares(values: Iterable[float | None]) -> bool:
    return all(value is None or 0 <= value <= 1 + _ROUNDING for value in values)


def _are_parts(shares: Sequence[float]) -> bool:
    return _are_shares(shares) and abs(math.fsum(shares) - 1) < _ROUNDING


def _are_distinct(names: Sequence[str]) -> bool:
    return len(set(names)) == len(names)


def _are_counts(*counts: int) -> bool:
    return all(0 <= count < _LARGEST_COUNT for count in counts)


def _check_schema(schema: Schema) -> None:
    names = [feature.name for feature in schema.features]
    _require(_are_distinct(names), "schema.features", "have distinct names")
    _require(schema.target not in names, "schema.target", "not be a feature")
    categories = {feature.name for feature in schema.features if feature.type == "category"}
    _require(
        categories.isdisjoint([schema.offset, schema.weight]), "an offset or weight", "not be a category"
    )
    ordered = all(low <= high for low, high in schema.ranges.values())
    _require(ordered, "schema.ranges", "each run from low to high")
    years = all(100 <= spelling.last_year <= 9999 for spelling in schema.spellings.values())
    _require(years, "schema.spellings", "each have a last_year from 100 to 9999")
    for feature in schema.features:
        if feature.missing_share or isinstance(feature, CategoryFeature):
            _check_feature(feature, f"feature {quoted(feature.name)}")


def _check_feature(feature: Feature, place: str) -> None:
    _require(_are_shares([feature.missing_share]), place, "have a missing_share from 0 to 1")
    if isinstance(feature, CategoryFeature):
        levels = feature.levels
        _require(levels or feature.missing_share, place, "have a level")
        _require(_are_distinct(levels), place, "have distinct levels")
        _require(all(level_text(level) == level for level in levels), place, "spell its levels canonically")
        _require(len(feature.shares) == len(levels), place, "have one share for each level")
        _require(_are_parts([*feature.shares, feature.missing_share]), place, "have shares that add up to 1")
        references = [None, *levels, *([MISSING] if feature.missing_share else [])]
        _require(feature.reference in references, place, "have one of its levels as its reference")


def _check_terms(model: Model) -> None:
    by_name, plain = {feature.name: feature for feature in model.schema.features}, list[str]()
    for term in model.terms:
        names = by_name if term.inputs is None else term.inputs
        plain += () if isinstance(term, ProductTerm) else names
        _require(by_name.keys() >= set(names), "terms", "have only features as their inputs")
        _require(term.takes([by_name[name] for name in names]), "each of terms", "be of its input's kind")
    wide = {name for name, feature in by_name.items() if feature.type in ("text", "vector")}
    _require(wide.issubset(plain), "terms", "use each text and each list")
    products = model.encoding.products
    is_whole = plain == list(by_name)
    if products or model.formula is not None:
        is_whole = _are_distinct(plain) and MatrixTerm() not in model.terms
    _require(is_whole, "terms", "use each feature once, in order")
    pieces = model.encoding.piece_count
    _require(pieces <= MOST_COEFFICIENTS, "terms", f"have at most {MOST_COEFFICIENTS:,} pieces in all")
    _require((model.estimator == "ols") != model.is_logistic, "family", 'be "linear" for "ols" alone')


def _check_estimates(model: Model) -> None:
    means = model.encoding.means
    _require(len(model.beta) == len(means), "beta", f"have one number for each of the {len(means):,} terms")
    estimates = [model.alpha, *model.beta]
    with np.errstate(over="ignore"):
        size = np.sum(np.abs(estimates) * np.maximum(np.abs([1.0, *means]), 1))
    _require(size < _LARGEST, "alpha, beta and the means", "give a finite score")
    _require(_are_shares([model.threshold]), "threshold", "be from 0 to 1")
    labels = (model.positive, model.negative)
    whole = all(-_LARGEST_COUNT <= label < _LARGEST_COUNT for label in labels if isinstance(label, int))
    _require(whole and _are_distinct(list(map(value_text, labels))), "positive and negative", "be two labels")


def _check_covariance(model: Model) -> None:
    if covariance := model.covariance:
        estimates = [model.alpha, *model.beta]
        errors, width = covariance.std_errors, len(estimates)
        _require(len(errors) == width, "covariance.std_errors", f"have {width:,} entries")
        entries = width * (width + 1) // 2
        _require(len(covariance.centred) == entries, "covariance.centred", f"have {entries:,} entries")
        pairs = zip(estimates, errors, strict=True)
        sound = all(not error or abs(estimate) / _LARGEST < error < _LARGEST for estimate, error in pairs)
        _require(sound, "covariance.std_errors", "be positive and give finite statistics")


def _check_profile(model: Model) -> None:
    profile, features = model.profile, {feature.name: feature for feature in model.schema.features}
    if profile.score:
        _require(profile.score.edges is not None, "profile.score", "have edges")
        _check_bins(profile.score, "profile.score")
    _require(_are_distinct([bins.name for bins in profile.features]), "profile.features", "be distinct")
    for bins in profile.features:
        place, feature = f"the profile of {quoted(bins.name)}", features.get(bins.name)
        _require(feature, place, "be of a feature")
        if isinstance(feature, CategoryFeature):
            known = bins.levels is not None and set(bins.levels) <= set(feature.levels)
            _require(known and _are_distinct(bins.levels or []), place, "list levels of that feature")
        else:
            _require(bins.edges is not None, place, "have edges")
        _check_bins(bins, place)


def _check_bins(bins: Distribution, place: str) -> None:
    _require((bins.edges is None) != (bins.levels is None), place, "have either edges or levels")
    edges = bins.edges or []
    rising = len(edges) <= _MOST_EDGES and all(low < high for low, high in pairwise(edges))
    _require(rising, place, f"have at most {_MOST_EDGES} edges, in rising order")
    count = len(bins.levels or edges) + 2
    lists: list[Sized] = [
        bins.shares,
        bins.observed,
        bins.fitted,
        *([] if bins.means is None else [bins.means]),
    ]
    _require(all(len(values) == count for values in lists), place, f"have {count} entries in each list")
    _require(_are_parts(bins.shares), place, "have shares that add up to 1")
    _require(_are_shares(bins.observed + bins.fitted), place, "have rates from 0 to 1")


def _check_metrics(metrics: Metrics, place: str) -> None:
    rates = [metrics.base_rate, metrics.accuracy, metrics.auc, metrics.average_precision, metrics.ks]
    rates += [
        rate for group in metrics.calibration for rate in (group.share, group.predicted, group.observed)
    ]
    lists: list[Sized] = [metrics.calibration]
    if curves := metrics.curves:
        points = [curves.thresholds, curves.false_positive_rate, curves.true_positive_rate, curves.precision]
        histograms = [curves.positive_histogram, curves.negative_histogram]
        for group in (points, histograms):
            _require(len(set(map(len, group))) == 1, f"{place}.curves", "have lists of equal length")
        rates += [rate for values in points + histograms for rate in values]
        lists += [curves.thresholds, curves.positive_histogram]
    _require(max(map(len, lists)) <= _MOST_POINTS, place, f"have at most {_MOST_POINTS:,} points on a curve")
    _require(_are_shares([*rates, metrics.brier]), place, "have rates from 0 to 1")
    _require(_are_counts(metrics.rows), f"{place}.rows", "be a count")


def _check_record(model: Model) -> None:
    data, found, statistics = model.data, model.diagnostics, model.statistics
    tests = [
        *statistics.wald.values(),
        *([statistics.likelihood_ratio] if statistics.likelihood_ratio else []),
    ]
    counts = [data.rows, data.rows_used, data.positives, *data.rows_dropped.values(), model.profile.rows]
    counts += [model.iterations, found.rows_outside_unit_interval or 0, *(test.df for test in tests)]
    counts += [step.iteration for step in model.history]
    _require(_are_counts(*counts), "each count of rows, iterations or degrees of freedom", "be 0 or more")
    _require(len(model.history) <= _MOST_POINTS, "history", f"have at most {_MOST_POINTS:,} steps")
    if named := {*found.aliased, *found.separated, *found.at_bound}:
        _require(named <= set(model.encoding.names), "diagnostics", "name only the model's terms")
    if path := model.path:
        lengths = {len(path.penalties), len(path.log_loss), len(path.std_error), len(path.nonzero)}
        _require(len(lengths) == 1 and path.penalties, "path", "have lists of equal length")
        _require(len(path.penalties) <= _MOST_POINTS, "path", f"have at most {_MOST_POINTS:,} penalties")
        _require(
            all(0 < value < _LARGEST for value in [*path.penalties, path.chosen]),
            "path",
            "have penalties above 0",
        )
        sound = all(0 <= value < _LARGEST for value in path.log_loss + path.std_error)
        _require(sound and _are_counts(*path.nonzero), "path", "have losses and counts of 0 or more")
