"""The elastic-net penalty, in LIBLINEAR's and scikit-learn's parametrisation."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from lassoflow.core.errors import InputError


@dataclass(frozen=True)
class Penalty:
    """(l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖²) / C, added to the summed loss."""

    C: float
    l1_ratio: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.C, Real) or not 0 < self.C < np.inf:
            raise InputError(f"C must be a positive, finite number, not {self.C!r}")
        if not isinstance(self.l1_ratio, Real) or not 0 <= self.l1_ratio <= 1:
            raise InputError(f"l1_ratio must be between 0 and 1, not {self.l1_ratio!r}")

    @property
    def l1(self) -> float:
        return self.l1_ratio / self.C

    @property
    def l2(self) -> float:
        return (1 - self.l1_ratio) / self.C

    def value(self, weights: np.ndarray, factors: np.ndarray | float = 1.0) -> float:
        """The penalty of `weights`, each scaled by its factor."""
        return float(np.sum(factors * (self.l1 * np.abs(weights) + self.l2 / 2 * weights**2)))
