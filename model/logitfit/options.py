"""What a caller can ask of a fit. A combination that is impossible on any data is refused here."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

from logitfit.base.record import Label, Record
from logitfit.data import Vector
from logitfit.errors import InputError
from logitfit.formula.expansion import Outline, outline

MAX_FOLDS, MAX_SPECIAL_CODES = 100, 50

WeightType = Literal["frequency", "sampling"]
Direction = Literal["increasing", "decreasing"]
Unknown = Literal["error", "average", "null"]


def _require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


@dataclass(frozen=True, kw_only=True)
class Start(Record):
    """Starting coefficients, in the units of the data."""

    beta: list[float]
    alpha: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Hyperparameters(Record):
    """The objective is the weighted mean log loss plus penalty·(l1_ratio·‖β‖₁ + (1 − l1_ratio)/2·‖β‖²)."""

    estimator: Literal["auto", "mle", "firth", "ols"] = "auto"
    """`auto` gives a finite model for any table; `mle` fails where no estimate exists; `ols` is linear."""
    penalty: float | Literal["cv"] = 0.0
    """The penalty's strength, or `cv` to choose it by held-out log loss. The intercept is never penalised."""
    l1_ratio: float = 0.0
    """0 is ridge, 1 is the lasso, and anything between is an elastic net."""
    standardize: bool = True
    """Whether the penalty and `gd` act on standardised columns. Results are always in the data's units."""
    fit_intercept: bool = True
    solver: Literal["auto", "newton", "lbfgs", "gd"] = "auto"
    tol: float | None = None
    """The largest distance from the optimum that counts as converged, in standardised units."""
    max_iter: int | None = None
    """A fit that has not converged after this many iterations fails."""
    learning_rate: float | None = None
    """`gd` only (default 0.1). Giving it implies `gd`."""
    epochs: int | None = None
    """`gd` only (default 1000). Giving it implies `gd`."""
    batch_size: int | None = None
    """`gd` only (default: all rows). Giving it implies `gd`."""
    init: Literal["zeros", "random", "ols"] | Start = "zeros"
    seed: int = 0
    """Seeds random starts, mini-batches and folds."""
    class_weight: Literal["balanced"] | dict[str, float] | None = None
    """`balanced`, or a weight for each label. It acts on the fit, not on the metrics."""
    bounds: dict[str, tuple[float | None, float | None]] = field(default_factory=dict)
    """The lowest and highest coefficient of a feature or term, such as `{"income": [null, 0]}`."""
    unpenalized: list[str] = field(default_factory=list)
    """Features left out of the penalty."""
    covariance: Literal["model", "robust", "cluster", "none"] = "model"
    """How standard errors are computed. Penalised fits have none."""
    cluster: str | None = None
    """The column whose values are the clusters. Giving it implies `covariance: "cluster"`."""

    def __post_init__(self) -> None:
        self._check_ranges()
        self._check_solver()
        self._check_estimator()

    @property
    def penalized(self) -> bool:
        return self.penalty != 0

    @property
    def uses_gd(self) -> bool:
        return self.solver == "gd" or (self.learning_rate, self.epochs, self.batch_size) != (None, None, None)

    def in_force(self) -> Hyperparameters:
        """These options with all that they imply spelt out."""
        full = replace(self, covariance="cluster") if self.cluster and self.covariance == "model" else self
        tol = self.tol or 1e-6
        if self.uses_gd:
            rate = self.learning_rate or 0.1
            return replace(full, solver="gd", learning_rate=rate, epochs=self.epochs or 1000, tol=tol)
        return replace(full, tol=tol, max_iter=self.max_iter or (200 if self.solver == "newton" else 10_000))

    def _check_ranges(self) -> None:
        _require(self.penalty == "cv" or self.penalty >= 0, 'penalty must be 0 or more, or "cv".')
        _require(0 <= self.l1_ratio <= 1, "l1_ratio must be between 0 (ridge) and 1 (lasso).")
        _require(0 <= self.seed < 2**32, "seed must be between 0 and 4294967295.")
        for name in ("tol", "max_iter", "learning_rate", "epochs", "batch_size"):
            value = getattr(self, name)
            _require(value is None or value > 0, f"{name} must be above 0.")
        for name in ("max_iter", "epochs", "batch_size"):
            _require((getattr(self, name) or 0) < 2**31, f"{name} must be below 2147483648.")
        if isinstance(self.class_weight, dict):
            _require(all(w > 0 for w in self.class_weight.values()), "Each class_weight must be above 0.")
        for name, (low, high) in self.bounds.items():
            ordered = low is None or high is None or low <= high
            _require(ordered, f"The lower bound of {name[:80]!r} is above its upper bound: swap them.")

    def _check_solver(self) -> None:
        if not self.uses_gd:
            return
        _require(
            self.solver in ("auto", "gd"),
            f"learning_rate, epochs and batch_size belong to gd, not {self.solver}: drop them or the solver.",
        )
        _require(self.max_iter is None, "gd takes exactly `epochs` steps: send epochs instead of max_iter.")
        _require(self.penalty != "cv", 'gd cannot choose a penalty: send a number, or use solver "auto".')
        _require(
            self.estimator in ("auto", "mle"),
            f'gd descends the log loss, so it cannot fit estimator "{self.estimator}": use solver "auto".',
        )

    def _check_estimator(self) -> None:
        _require(
            self.estimator == "auto" or not self.penalized,
            f'estimator "{self.estimator}" takes no penalty: drop the penalty, or use estimator "auto".',
        )
        _require(
            self.estimator not in ("firth", "ols") or not self.bounds,
            f'estimator "{self.estimator}" takes no bounds: drop the bounds, or use estimator "auto".',
        )
        _require(
            self.penalized or self.l1_ratio == 0,
            'l1_ratio does nothing without a penalty: add a penalty (a number or "cv"), or drop l1_ratio.',
        )
        _require(
            self.covariance != "cluster" or self.cluster,
            'covariance "cluster" needs `cluster`, the column that holds the clusters.',
        )
        _require(
            not self.cluster or self.covariance in ("model", "cluster"),
            f'`cluster` conflicts with covariance "{self.covariance}": drop one of them.',
        )
        _require(
            not self.penalized or (self.covariance in ("model", "none") and not self.cluster),
            "A penalised fit has no standard errors: drop the penalty, or covariance and cluster.",
        )


@dataclass(frozen=True, kw_only=True)
class Validation(Record):
    """Held-out scoring, stratified by label. The saved model is still fitted on all rows."""

    folds: int | None = None
    fraction: float | None = None
    """The share of rows to hold out, instead of folds."""
    group: str | None = None
    """A column whose groups are kept whole."""
    order_by: str | None = None
    """A column of times: the latest rows are held out (an expanding window, with folds)."""

    def __post_init__(self) -> None:
        _require(
            (self.folds is None) != (self.fraction is None), "validation needs folds or fraction, not both."
        )
        _require(self.folds is None or 2 <= self.folds <= MAX_FOLDS, f"folds must be from 2 to {MAX_FOLDS}.")
        _require(self.fraction is None or 0 < self.fraction < 1, "fraction must be above 0 and below 1.")
        _require(not (self.group and self.order_by), "validation takes group or order_by, not both.")


@dataclass(frozen=True, kw_only=True)
class Costs(Record):
    """Picks the threshold with the lowest total cost."""

    false_positive_cost: float
    false_negative_cost: float

    def __post_init__(self) -> None:
        _require(min(self.false_positive_cost, self.false_negative_cost) > 0, "Both costs must be above 0.")


@dataclass(frozen=True, kw_only=True)
class Scorecard(Record):
    """So many `points` at `odds` to 1 against the positive label, and `pdo` more as those odds double."""

    points: float = 600.0
    odds: float = 50.0
    pdo: float = 20.0

    def __post_init__(self) -> None:
        _require(
            1e-9 <= self.odds <= 1e9 and 0 < self.pdo <= 1e9, "odds and pdo must be above 0, and at most 1e9."
        )
        _require(abs(self.points) <= 1e9, "points must be within ±1e9.")

    def points_for(self, margins: Vector) -> Vector:
        return self.points - self.pdo / math.log(2) * (margins + math.log(self.odds))


@dataclass(frozen=True, kw_only=True)
class Spec(Record):
    """Everything about a fit but its data."""

    target: str | None = None
    """The column that holds the labels."""
    positive: Label | None = None
    """The label whose probability is given. Implied for 0/1, -1/1, true/false, yes/no and y/n."""
    formula: str | None = None
    """The terms in R's notation, as in `y ~ ns(age, 3) + plan * region`, or `auto` or `scorecard`."""
    special: dict[str, list[float]] = field(default_factory=dict)
    """Codes by column, such as 98 for "refused". Each gets a term of its own, and stays off the slope."""
    monotone: dict[str, Direction] = field(default_factory=dict)
    """Columns whose effect may only rise, or only fall."""
    scorecard: Scorecard | None = None
    """A scale of points, which `/predict` then adds."""
    features: list[str] | None = None
    """The columns to use. Default: all that have no other role, except dates and identifiers."""
    exclude: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    """Number-like columns to treat as categories."""
    reference: dict[str, Label] = field(default_factory=dict)
    """The level of each category that the others are compared with. Default: the first in sorted order."""
    weight: str | None = None
    """The column that holds each row's weight."""
    weight_type: WeightType | None = None
    """`frequency`: weight 3 is three equal rows. `sampling`, the default for fractions: errors are robust."""
    offset: str | None = None
    """A column added to the log-odds, here and at scoring."""
    missing: Literal["indicator", "drop", "error"] = "indicator"
    """`indicator` fills a number with its mean and adds a 0/1 term, and gives a category a last level."""
    unknown: Unknown | None = None
    """The model's default for an unseen level or an unexpected gap: `error`, but see `s()`."""
    validation: Validation | None = None
    threshold: float | Literal["f1", "youden"] | Costs = 0.5
    """A label is positive above this probability. Tuned on held-out scores where there are any."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """`auto` uses the accelerator unless the job is too small to gain; `gpu` fails if there is none."""
    hyperparameters: Hyperparameters = field(default_factory=Hyperparameters)

    def __post_init__(self) -> None:
        _require(self.features is None or not self.exclude, "Send features or exclude, not both.")
        if isinstance(self.threshold, int | float):
            _require(0 <= self.threshold <= 1, "threshold must be between 0 and 1.")
        _require(
            all(len(codes) <= MAX_SPECIAL_CODES for codes in self.special.values()),
            f"special takes at most {MAX_SPECIAL_CODES} codes for a column.",
        )
        _require(
            not self.monotone or self.hyperparameters.estimator in ("auto", "mle"),
            f'estimator "{self.hyperparameters.estimator}" cannot keep an effect monotone: use "auto".',
        )
        _require(
            not self.scorecard or self.hyperparameters.estimator != "ols",
            'scorecard scales log-odds, and estimator "ols" has none: drop one of them.',
        )
        if self.formula is not None:
            self._follow(outline(self.formula))

    def _follow(self, formula: Outline) -> None:
        """Fills in the fields that the formula stands for."""
        _require(
            formula.has_dot or (self.features is None and not self.exclude),
            "The formula names its columns: drop features and exclude, which only say what `.` stands for.",
        )
        for name, named in (("target", formula.target), ("offset", formula.offset)):
            if named is not None:
                _require(getattr(self, name) in (None, named), f"The formula has another {name}: drop one.")
                object.__setattr__(self, name, named)
        if not formula.has_intercept:
            object.__setattr__(self, "hyperparameters", replace(self.hyperparameters, fit_intercept=False))
