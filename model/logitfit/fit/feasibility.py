"""Refuses what cannot be fitted on this data, without fitting it. Nothing here imports JAX."""

from collections import Counter
from dataclasses import replace

import numpy as np

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.base.memory import reserve
from logitfit.base.wording import counted, listed, quoted
from logitfit.data import Matrix
from logitfit.errors import InputError
from logitfit.fit.folds import Splits, splits
from logitfit.options import Hyperparameters, Spec, Start, Validation
from logitfit.terms.encoding import INTERCEPT, Encoding
from logitfit.terms.learning import learn_encoding
from logitfit.values.columns import CategoryColumn, Column, TextColumn, TrainingSet
from logitfit.values.levels import value_text

_PENALTY_FOLDS = 5
_LARGEST_OFFSET = 10_000
_MOST_COUNTS_SHUFFLED = 50_000_000
# A term's feature, name and mean are Python objects. A row has a share of the weight, or a fold.
_TERM_BYTES, _ROW_BYTES = 270, 24


def check(training: TrainingSet, spec: Spec) -> Encoding:
    """Raises InputError, or else gives the encoding that a fit will use."""
    _reserve(training, spec)
    options, encoding = spec.hyperparameters, _encoding(training, spec)
    _check_names(encoding, options)
    if encoding.shrunken:
        _check_shrunken(options, len(encoding))
    else:
        _check_width(training, spec, len(encoding))
    class_weights(training, options)
    if training.offset is not None and (largest := np.abs(training.offset).max()) > _LARGEST_OFFSET:
        raise InputError(
            f"The offset {quoted(spec.offset)} reaches {largest:.3g}, but it is added to the log-odds and "
            f"must stay within ±{_LARGEST_OFFSET:,}: send its logarithm, or make it a feature."
        )
    if training.cluster is not None and training.cluster.min() == training.cluster.max():
        raise InputError(
            f"The column {quoted(options.cluster)} has one cluster only: use a column with more."
        )
    if (
        training.has_counts
        and in_batches(training, options)
        and training.observations() > _MOST_COUNTS_SHUFFLED
    ):
        raise InputError(
            f"Mini-batches shuffle the {training.total_weight:,.0f} rows that these counts stand for, and "
            f'the limit is {_MOST_COUNTS_SHUFFLED:,}: drop batch_size, or set weight_type to "sampling".'
        )
    if spec.validation:
        splits(training, spec.validation, options.seed)
    if options.penalty == "cv":
        penalty_folds(training, spec)
    return encoding


def _reserve(training: TrainingSet, spec: Spec) -> None:
    inputs, rows = training.inputs, len(training)
    terms = inputs.values.shape[1] if isinstance(inputs, Matrix) else sum(map(_width, inputs))
    folds = bool(spec.validation) or spec.hyperparameters.penalty == "cv"
    # Counts are dealt to the folds one by one, up to a point.
    dealt = min(training.observations(), max(2**22, rows * _PENALTY_FOLDS)) if folds else 0
    size = terms * _TERM_BYTES + max(rows, dealt) * _ROW_BYTES
    reserve(size, f"Checking {counted(rows, 'row')} of {counted(terms, 'term')}")


def _width(column: Column) -> int:
    match column:
        case CategoryColumn(levels=names) | TextColumn(words=names):
            return len(names)
        case _:
            return column.values[:1].size


def _encoding(training: TrainingSet, spec: Spec) -> Encoding:
    """The ridge that `auto` turns to is a penalty like any other, so under it every level has a term."""
    options = spec.hyperparameters
    if has_plain_text(training) and not options.penalized:
        if (
            options.estimator != "auto"
            or options.uses_gd
            or options.cluster
            or options.covariance == "robust"
        ):
            raise InputError(
                "text() needs a penalty: send one, and ask for no other estimator or standard errors."
            )
        return learn_encoding(training, as_ridge(spec))
    encoding = learn_encoding(training, spec)
    may_turn = options.estimator == "auto" and not (options.penalized or options.uses_gd or encoding.shrunken)
    if may_turn and not isinstance(training.inputs, Matrix) and is_wide(training, len(encoding)):
        return learn_encoding(training, as_ridge(spec))
    return encoding


def as_ridge(spec: Spec) -> Spec:
    """The request that `auto` makes of a wide table."""
    options = replace(spec.hyperparameters, penalty="cv", covariance="none", cluster=None)
    return replace(spec, hyperparameters=options)


def is_wide(training: TrainingSet, terms: int) -> bool:
    """Whether `auto` must turn to a ridge."""
    return has_plain_text(training) or terms > min(
        max(len(training), training.sample_size), MAX_HESSIAN_TERMS
    )


def has_plain_text(training: TrainingSet) -> bool:
    return bool(training.formula and training.formula.texts and not training.formula.is_shrunken)


def in_batches(training: TrainingSet, options: Hyperparameters) -> bool:
    return options.batch_size is not None and options.batch_size < training.observations()


def penalty_folds(training: TrainingSet, spec: Spec) -> Splits:
    """The folds that choose a penalty. They keep to the groups or the times of `validation`."""
    asked = spec.validation or Validation(folds=_PENALTY_FOLDS)
    most = min(asked.folds or _PENALTY_FOLDS, *map(training.observations, (training.y, ~training.y)))
    for folds in range(max(2, most), 1, -1):
        try:
            return splits(
                training,
                Validation(folds=folds, group=asked.group, order_by=asked.order_by),
                spec.hyperparameters.seed,
            )
        except InputError as error:
            cause = error
    raise InputError(f'penalty "cv" cannot split these rows; send a number instead. {cause}')


def class_weights(training: TrainingSet, options: Hyperparameters) -> tuple[float, float] | None:
    """The weights of the negative label and of the positive one."""
    if options.class_weight is None:
        return None
    if options.class_weight == "balanced":
        share = float(np.average(training.y, weights=training.weight))
        return 0.5 / (1 - share), 0.5 / share
    labels, weights = [value_text(training.negative), value_text(training.positive)], [1.0, 1.0]
    folded = [label.casefold() for label in labels]
    for key, weight in options.class_weight.items():
        text = value_text(key)
        if text.casefold() not in folded:
            raise InputError(f"class_weight names {quoted(key)}, but the labels are {listed(labels)}.")
        weights[labels.index(text) if text in labels else folded.index(text.casefold())] = weight
    return weights[0], weights[1]


def _check_names(encoding: Encoding, options: Hyperparameters) -> None:
    if len({INTERCEPT, *encoding.names}) <= len(encoding.names):
        repeated = Counter([INTERCEPT, *encoding.names]).most_common(1)[0][0]
        raise InputError(f"Two terms would both be named {quoted(repeated)}: rename that column or level.")
    if not (options.unpenalized or options.bounds):
        return
    features = {feature.name for feature in encoding.schema.features}
    for option, names, known in [
        ("unpenalized", options.unpenalized, features),
        (
            "bounds",
            options.bounds,
            {*encoding.names, *(feature.name for feature, _ in encoding.categories())},
        ),
    ]:
        if unknown := [name for name in names if name not in known]:
            if unknown[0] in features:
                raise InputError(
                    f"bounds names {quoted(unknown[0])}, which is no term: use monotone, or a term's name."
                )
            some = listed([feature.name for feature in encoding.schema.features])
            raise InputError(
                f"{option} names {quoted(unknown[0])}, which is not a feature. The features are {some}."
            )
    if encoding.made_from(set(options.unpenalized)).sum() > MAX_HESSIAN_TERMS:
        raise InputError(f"At most {MAX_HESSIAN_TERMS} terms can be unpenalized: name fewer features.")


def _check_shrunken(options: Hyperparameters, terms: int) -> None:
    for option, is_ruled_out in [
        (f'estimator "{options.estimator}"', options.estimator != "auto"),
        ('penalty "cv"', options.penalty == "cv"),
        ("a chosen solver", options.uses_gd or options.solver != "auto"),
        ("init", options.init != "zeros"),
        ("a model with no intercept", not options.fit_intercept),
    ]:
        if is_ruled_out:
            raise InputError(
                f"s() and bins() estimate their own shrinkage, which rules out {option}: drop it."
            )
    if terms > MAX_HESSIAN_TERMS:
        raise InputError(
            f"A model with s() or bins() takes at most {MAX_HESSIAN_TERMS:,} terms, and this one has "
            f"{terms:,}: use fewer features."
        )


def _check_width(training: TrainingSet, spec: Spec, terms: int) -> None:
    options = spec.hyperparameters
    if isinstance(options.init, Start) and len(options.init.beta) != terms:
        raise InputError(
            f"init has {len(options.init.beta)} values in beta, but the model has {terms} terms."
        )
    if isinstance(options.init, Start) and options.init.alpha and not options.fit_intercept:
        raise InputError("init has an alpha, but fit_intercept is false: drop one of them.")
    if terms > MAX_HESSIAN_TERMS:
        for option, needs_hessian in [
            ("estimator", options.estimator != "auto"),
            ("solver", options.solver == "newton"),
            ("init", options.init == "ols"),
        ]:
            if needs_hessian:
                raise InputError(
                    f'{option} "{getattr(options, option)}" takes at most {MAX_HESSIAN_TERMS} terms, '
                    f"and this model has {terms}: leave {option} out, or use fewer features."
                )
    wants_errors = options.cluster or options.covariance == "robust"
    if wants_errors and options.estimator == "auto" and is_wide(training, terms):
        raise InputError(
            f"{terms} terms for {len(training)} rows need a penalty, which rules out standard errors: "
            "use fewer features, or drop covariance and cluster."
        )
