"""All that the solvers know about a loss.

A row's *margin* is x·w + b, and its *score* is that plus the row's offset.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from lassoflow.solvers.interface import Weights
from lassoflow.solvers.losses.fused import numba_type
from lassoflow.solvers.penalty import Penalty


class Responses(NamedTuple):
    """Each row's label, weight and offset. `offsets` is the number 0 if the rows have none."""

    labels: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray | float


@dataclass(frozen=True)
class Units:
    """The solvers work on (margin − `centre`)/`margin`, and on the objective over `objective`.

    Under a log link, the labels are divided by `label`.
    """

    centre: float = 0.0
    margin: float = 1.0
    objective: float = 1.0
    label: float = 1.0

    def standard_penalty(self, penalty: Penalty) -> Penalty:
        l1, l2 = penalty.l1_ratio / self.margin, 1 - penalty.l1_ratio
        C = penalty.C * self.objective / self.margin**2 / (l1 + l2)
        return replace(penalty, C=C, l1_ratio=l1 / (l1 + l2))

    def standard_weights(self, weights: Weights) -> Weights:
        return weights[0] / self.margin, self.standard_margins(weights[1])

    def users_weights(self, weights: Weights) -> Weights:
        return weights[0] * self.margin, self.users_margins(weights[1])

    def users_margins(self, margins: np.ndarray) -> np.ndarray:
        return margins * self.margin + self.centre

    def standard_margins(self, margins: np.ndarray) -> np.ndarray:
        return (margins - self.centre) / self.margin


@dataclass(frozen=True)
class Loss(ABC):
    """Half the deviance of a row, which is convex in its score.

    Methods that take `labels` give a value for each row, as if its weight were 1.

    Attributes
    ----------
    has_classes : whether the labels are the class codes 0 and 1, rather than numbers.
    link : the name of the function that gives the score from the expected label.
    gradient_bound : no gradient is larger, so a column's is at most this times Σ weight·|x|.
        Columns that cannot reach their penalty are skipped. It may be infinite.
    worst_start : a start whose loss is over this many times that of the model without features
        gives way to that model. It is infinite if the solvers recover from any start.
    fused : a kernel of float32 vectors, `(labels, weights, scores, curvature)`. It returns the
        losses, and the weights times the gradients or, if `curvature`, the Hessians.
    """

    has_classes: ClassVar[bool] = False
    link: ClassVar[Literal["identity", "log", "logit"]]
    gradient_bound: ClassVar[float] = np.inf
    worst_start: ClassVar[float] = np.inf
    fused: ClassVar[Callable[..., Any]]
    _numba_type_ = property(numba_type)

    @abstractmethod
    def values(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The loss."""

    @abstractmethod
    def gradients(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Its first derivative by the score."""

    @abstractmethod
    def hessians(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Its second derivative."""

    @abstractmethod
    def duals(self, labels: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """The least that loss − gradient·score can be, which is minus the convex conjugate."""

    @abstractmethod
    def gradient_range(self, labels: np.ndarray) -> tuple[Any, Any]:
        """The lowest and the highest gradient at which the dual is finite. 0 lies between."""

    @abstractmethod
    def inverse_link(self, scores: np.ndarray) -> np.ndarray:
        """The expected label."""

    @abstractmethod
    def scores_of(self, expected: np.ndarray) -> np.ndarray:
        """The link itself: the score at which each of these labels is expected."""

    @property
    def domain(self) -> str:
        """The labels that it takes, in words that end "where ... is expected"."""
        return "a number"

    def refuses(self, labels: np.ndarray) -> np.ndarray:
        """Marks the numbers that are outside its domain."""
        return np.zeros(len(labels), bool)

    @abstractmethod
    def null_intercept(self, responses: Responses) -> float:
        """The best intercept of the model without features."""

    def units(self, responses: Responses, fit_intercept: bool) -> Units:
        """Units in which margins are of size 1, as float32 and the search's step limits need."""
        return Units()

    def standardised(self, responses: Responses, units: Units) -> Responses:
        """The same problem in those units, with the same weights. Other methods see only these."""
        return responses

    def for_passes(self, responses: Responses) -> Responses:
        """Standardised responses in the form that `fused` reads, for the same sum of losses."""
        return responses
