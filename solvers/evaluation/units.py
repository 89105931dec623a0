"""Standard errors from rows that vary together: those of a day, a group or a set of copies."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtrit


def size_of(vector: np.ndarray) -> float:
    """Its Euclidean length, even if its entries' squares would overflow."""
    with np.errstate(over="ignore"):
        if 1e-100 < (size := float(np.linalg.norm(vector))) < 1e100:
            return size
    largest = float(np.abs(vector).max(initial=0))
    return largest * float(np.linalg.norm(vector / largest)) if largest else 0.0


@dataclass(frozen=True)
class Units:
    """`of_row` numbers each row's independent unit, and `shares` holds each one's share."""

    of_row: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, of_row: np.ndarray, weights: np.ndarray | None) -> "Units | None":
        """None if one unit has all the weight, which says nothing of how units differ."""
        totals = np.bincount(of_row, weights)
        is_spread = totals.max(initial=0) < (1 - 1e-6) * totals.sum()
        return cls(of_row, totals / totals.sum()) if is_spread else None

    @property
    def count(self) -> float:
        """The number of equal units that would say as much as these."""
        return float(1 / (self.shares @ self.shares))

    def error(self, influence: np.ndarray) -> float:
        """A unit pulls the value towards itself by its share, so its sum is scaled up for that."""
        sums = np.bincount(self.of_row, influence)
        return size_of(sums / np.sqrt(1 - self.shares))

    def student(self, standard_errors: float) -> float:
        """The multiple of `error` that is as sure as so many exactly known standard errors."""
        return -float(stdtrit(max(self.count - 1, 1), ndtr(-standard_errors)))
