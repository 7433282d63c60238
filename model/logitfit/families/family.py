"""What the rest of the library asks of a family."""

from abc import ABC, abstractmethod

from logitfit.data import Floats, Vector


class Family(ABC):
    """The loss and its derivatives are by row, and serve NumPy arrays and compiled passes alike."""

    is_logistic: bool
    """Whether a margin is a log-odds, and the loss a negative log-likelihood."""

    @abstractmethod
    def loss(self, margins: Vector, y: Vector) -> Vector: ...

    @abstractmethod
    def slope(self, margins: Vector, y: Vector) -> Vector:
        """The loss's first derivative in the margin."""

    @abstractmethod
    def curvature(self, margins: Vector) -> Vector:
        """Its second."""

    @abstractmethod
    def probabilities(self, margins: Floats) -> Floats:
        """The inverse of the link."""

    @abstractmethod
    def null_margin(self, rate: float) -> float:
        """The margin that fits this base rate."""

    def __repr__(self) -> str:
        """The same in every process, since it names compiled programs."""
        return type(self).__name__
