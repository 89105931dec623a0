"""The penalty on the weights, in LIBLINEAR's and scikit-learn's parametrisation."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Literal

import numpy as np

from lassoflow.core.errors import InputError

PenaltyName = Literal["l1", "elasticnet", "l2", "l0"]


@dataclass(frozen=True)
class Penalty:
    """Σ factor·(l1_ratio·|w| + (1 − l1_ratio)/2·w²) / C, added to the summed loss.

    Parameters
    ----------
    C : the inverse of the penalty's strength.
    l1_ratio : 1 for L1, 0 for squared L2, between for elastic net.
    factors : shape (features,). Each feature's multiplier, where 0 leaves it unpenalised.
    signs : shape (features,). 1 allows a weight no negative value, -1 no positive one, and 0 any.
    is_l0 : use the number of non-zero weights over C instead, which is not convex.

    Examples
    --------
    >>> penalty = Penalty(C=2.0, l1_ratio=0.5)
    >>> penalty.l1, penalty.l2, penalty.value(np.array([2.0, 0.0]))
    (0.25, 0.25, 1.0)
    """

    C: float
    l1_ratio: float = 1.0
    factors: np.ndarray | None = field(default=None, compare=False, repr=False)
    is_l0: bool = False
    signs: np.ndarray | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.C, Real) or not 0 < self.C < np.inf:
            raise InputError(f"C must be a positive, finite number, not {self.C!r}")
        if not isinstance(self.l1_ratio, Real) or not 0 <= self.l1_ratio <= 1:
            raise InputError(f"l1_ratio must be between 0 and 1, not {self.l1_ratio!r}")

    @classmethod
    def named(
        cls,
        name: str,
        C: float,
        l1_ratio: float,
        factors: np.ndarray | None = None,
        signs: np.ndarray | None = None,
    ) -> "Penalty":
        """The penalty "l1", "l2", "l0" or "elasticnet". Only the last reads `l1_ratio`."""
        ratios = {"l1": 1.0, "l2": 0.0, "elasticnet": l1_ratio, "l0": 1.0}
        if name not in ratios:
            raise InputError(f"penalty must be 'l1', 'l2', 'elasticnet' or 'l0', not {name!r}")
        return cls(C, ratios[name], factors, name == "l0", signs)

    def at(self, C: float) -> "Penalty":
        """The same penalty at another C."""
        return replace(self, C=C)

    def along(self, Cs: Iterable[float]) -> list["Penalty"]:
        """The same penalty at each C of a grid."""
        if not (penalties := [self.at(float(C)) for C in Cs]):
            raise InputError("Cs is empty; give at least one value of C")
        return penalties

    def only(self, columns: np.ndarray) -> "Penalty":
        """The same penalty on only these features, renumbered from 0."""
        factors = None if self.factors is None else self.factors[columns]
        return replace(self, factors=factors, signs=self.signs_of(columns))

    @property
    def l0(self) -> float:
        return self.is_l0 / self.C

    @property
    def l1(self) -> float:
        return 0.0 if self.is_l0 else self.l1_ratio / self.C

    @property
    def l2(self) -> float:
        return 0.0 if self.is_l0 else (1 - self.l1_ratio) / self.C

    def factors_of(self, columns: np.ndarray) -> np.ndarray:
        return np.broadcast_to(1.0, len(columns)) if self.factors is None else self.factors[columns]

    def signs_of(self, columns: np.ndarray) -> np.ndarray | None:
        return None if self.signs is None else self.signs[columns]

    def value(self, weights: np.ndarray, factors: np.ndarray | float = 1.0) -> float:
        """The convex penalty of some weights, given their own factors."""
        return float(np.sum(factors * (self.l1 * np.abs(weights) + self.l2 / 2 * weights**2)))


def within_signs(weights: np.ndarray, signs: np.ndarray | None) -> np.ndarray:
    """The weights, with 0 for each that its sign forbids."""
    return weights if signs is None else np.where(signs * weights < 0, 0, weights)


def steepness(gradients: np.ndarray, signs: np.ndarray | None) -> np.ndarray:
    """How fast the loss falls as each weight leaves zero, in a direction that its sign allows."""
    return np.abs(gradients if signs is None else within_signs(-gradients, signs))
