"""What a term asks of a basis."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from logitfit.base.record import Record
from logitfit.data import Bools, Floats, Ints, Vector
from logitfit.formula.syntax import number_text
from logitfit.formula.transforms import ARGUMENT_COUNTS, MAX_TRANSFORMS, Transform, labelled
from logitfit.inputs.schema import MISSING, Feature, NumberFeature
from logitfit.terms.piecewise import Axis, Located, NumberAxis, horner


class Entries(NamedTuple):
    """The same number of them for each row, which is the last axis. A column may recur."""

    columns: Ints
    values: Floats

    def means(self, shares: Floats, width: int) -> Floats:
        return np.bincount(self.columns.ravel(), (self.values * shares).ravel(), width).astype(float)

    def constants(self, rows: Bools, width: int) -> Floats:
        """The value of each column that has only one in these rows, and otherwise 0."""
        columns, values = self.columns[:, rows], self.values[:, rows]
        first = np.bincount(columns[:, 0], values[:, 0], width)
        return np.where(np.bincount(columns[values == first[columns]], None, width) == rows.sum(), first, 0)


class Pieces(NamedTuple):
    """A basis's columns, as a polynomial for each cell."""

    axis: Axis
    columns: Ints
    """By entry and cell."""
    coefficients: Floats
    """By power, entry and cell."""
    averaged: Bools
    """The cells that training could say nothing of. There each column is at its mean."""
    means: Floats

    def entries(self, located: Located) -> Entries:
        cells, positions = located
        with np.errstate(over="ignore", invalid="ignore"):
            values = horner(self.coefficients.take(cells, axis=2), [positions])
        found = Entries(np.asarray(self.columns.take(cells, axis=1)), values)
        if len(self.means) and (averaged := self.averaged.take(cells)).any():
            more = self.at_means(averaged)
            return Entries(np.vstack([found.columns, more.columns]), np.vstack([values, more.values]))
        return found

    def at_means(self, where: Vector) -> Entries:
        """And 0 in the other rows."""
        every = np.arange(len(self.means))[:, None].repeat(len(where), axis=1)
        return Entries(every, np.outer(self.means, where))

    def combine(self, beta: Floats) -> Floats:
        """Replaces the first axis, which is by column, with two last ones: by power and by cell."""
        found: Floats = np.einsum("pec,ec...->...pc", self.coefficients, beta[self.columns])
        found[..., 0, self.averaged] = np.einsum("k,k...->...", self.means, beta)[..., None]
        return found


@dataclass(frozen=True, kw_only=True)
class Basis(Record, ABC):
    means: list[float] = field(default_factory=list)
    """Of its columns, over the training rows."""
    averaged_share: float = 0.0
    """Of the training rows, where gaps or special codes put its columns at their means."""

    is_smooth: ClassVar[bool] = False

    @abstractmethod
    def takes(self, feature: Feature) -> bool:
        """Whether it is well formed, and reads such a feature."""

    @abstractmethod
    def label(self, feature: Any) -> str: ...

    def heading(self, feature: Any) -> str:
        """For all its columns together."""
        return self.label(feature)

    @abstractmethod
    def suffixes(self, feature: Any) -> list[str]:
        """One for each column, to tell them apart."""

    @abstractmethod
    def new_pieces(self, feature: Any) -> Pieces: ...

    def pieces(self, feature: Feature) -> Pieces:
        """A basis belongs to one feature, so they are worked out once."""
        if "_pieces" not in vars(self):
            vars(self)["_pieces"] = self.new_pieces(feature)
        found: Pieces = vars(self)["_pieces"]
        return found

    def with_means(self, feature: Feature, column: Any, shares: Floats) -> Self:
        pieces = self.pieces(feature)
        located = pieces.axis.locate(column)
        averaged, width = np.asarray(pieces.averaged.take(located[0])), len(self.suffixes(feature))
        entries, shares = pieces._replace(means=np.zeros(0)).entries(located), shares * ~averaged
        means = entries.means(shares / (shares.sum() or 1), width)
        if 0 < averaged.sum() < len(averaged):
            # A filled constant must stay one, or the fit would take the mean's rounding for a signal.
            means = np.where(constants := entries.constants(~averaged, width), constants, means)
        basis = replace(self, means=means.tolist(), averaged_share=float(averaged.mean()))
        vars(basis)["_pieces"] = pieces._replace(means=means)
        return basis


class Intervals(NamedTuple):
    """A number's columns, gaps and special codes aside."""

    edges: list[float]
    origins: list[float]
    scale: float
    coefficients: Floats
    """By power, column and interval."""


@dataclass(frozen=True, kw_only=True)
class NumberBasis(Basis):
    transforms: list[Transform] = field(default_factory=list)
    special: list[float] = field(default_factory=list)

    has_marks: ClassVar[bool] = False
    """Whether gaps and special codes have columns of their own here."""

    @abstractmethod
    def intervals(self) -> Intervals: ...

    @abstractmethod
    def own_suffixes(self) -> list[str]: ...

    def takes(self, feature: Feature) -> bool:
        counts = (len(each.arguments) == ARGUMENT_COUNTS[each.function] for each in self.transforms)
        is_sound = len(self.transforms) <= MAX_TRANSFORMS and all(counts) and are_rising(self.special, 0)
        return isinstance(feature, NumberFeature) and is_sound

    def label(self, feature: NumberFeature) -> str:
        return labelled(feature.name, self.transforms)

    def suffixes(self, feature: NumberFeature) -> list[str]:
        marks = [*map(number_text, self.special), *[MISSING] * bool(feature.missing_share)]
        return self.own_suffixes() + marks * self.has_marks

    def new_pieces(self, feature: NumberFeature) -> Pieces:
        edges, origins, scale, own = self.intervals()
        powers, width, intervals = own.shape
        axis = NumberAxis((*self.transforms,), (*edges,), (*origins,), scale, (*self.special,), powers - 1)
        marks = np.arange(len(self.suffixes(feature)) - width)
        every = np.zeros((powers, width + len(marks), axis.cells))
        every[:, :width, :intervals], every[0, width + marks, intervals + marks] = own, 1
        # Each cell lists first the columns that are not 0 there.
        is_used = every.any(axis=0)
        columns = np.argsort(~is_used, axis=0, kind="stable")[: max(1, is_used.sum(axis=0).max())]
        averaged = np.arange(axis.cells) >= intervals + len(marks)
        return Pieces(
            axis, columns, np.take_along_axis(every, columns[None], 1), averaged, np.array(self.means)
        )


def are_rising(values: list[float], least: int, most: int = 200) -> bool:
    return least <= len(values) <= most and all(low < high for low, high in pairwise(values))
