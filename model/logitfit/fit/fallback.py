"""What the default does where the weak prior would overfit, because many terms are separated."""

from dataclasses import replace

from logitfit.base.wording import listed
from logitfit.fit.estimators.estimate import Estimate
from logitfit.fit.feasibility import as_ridge
from logitfit.fit.setup import Setup
from logitfit.formula.expansion import Formula
from logitfit.formula.variables import Variable
from logitfit.options import Spec
from logitfit.values.columns import TrainingSet

MOST_SEPARATED = 10


def fallback(setup: Setup, estimate: Estimate) -> tuple[TrainingSet, Spec] | None:
    """The request to fit instead. Options that name terms, or ask for robust errors, keep the prior."""
    training, spec, options, separated = setup.training, setup.spec, setup.options, estimate.separated
    if estimate.estimator != "weak_prior" or separated is None or separated.sum() <= MOST_SEPARATED:
        return None
    if spec.formula is not None or options.uses_gd or spec.hyperparameters.bounds or options.init != "zeros":
        return None
    by_category = {
        feature.name: int(separated[1:][span].sum()) for feature, span in setup.encoding.categories()
    }
    start = f"{separated.sum():,} terms are separated, too many for a weak prior, so"
    if separated.sum() - sum(by_category.values()) > MOST_SEPARATED:
        if options.covariance in ("robust", "cluster"):
            return None
        return replace(training, warnings=[*training.warnings, f"{start} this is a ridge."]), as_ridge(spec)
    if not options.fit_intercept or spec.hyperparameters.solver != "auto":
        return None
    shrunken = [name for name, count in by_category.items() if count]
    terms = [
        (Variable(each.name, shape="s" if each.name in shrunken else "plain"),)
        for each in setup.encoding.schema.features
    ]
    note = f"{start} the levels of {listed(shrunken)} are shrunk towards their average, as by s()."
    return replace(training, formula=Formula(list(terms)), warnings=[*training.warnings, note]), spec
