"""The typical size of a label that is a number, period by period, and whether it has moved.

It is the mean size for a unit of exposure, once each period's largest labels are capped. So one
huge claim hardly moves it, and a change of unit moves it in full.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from lassoflow.training.curve import as_text

_UNCAPPED_SHARE = 0.9  # of the labels that are not 0
_FEWEST_ROWS = 10
_LEAST_VARIATION = 0.05
_LARGEST_ERROR = 0.6  # beyond it, the total rests on one or two labels, which may be of any size


def capped(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """With none larger in size than most of those that have weight and are not 0."""
    sizes = np.abs(values[(weights > 0) & (values != 0)])
    cap = np.quantile(sizes, _UNCAPPED_SHARE, method="lower") if len(sizes) else 0.0
    return np.clip(values, -cap, cap)


class Sizes(NamedTuple):
    """Sums over some rows, so that those of periods add up. A row's weight is in its amounts.

    Attributes
    ----------
    total, exposure : of the capped sizes, and of the exposures.
    squares, products, exposure_squares : the second moments of those two.
    """

    rows: float
    non_zero: float
    total: float
    exposure: float
    squares: float
    products: float
    exposure_squares: float

    @classmethod
    def of(cls, labels: np.ndarray, weights: np.ndarray) -> Self:
        sizes = weights * np.abs(capped(labels["value"], weights))
        exposures = weights * labels["exposure"]
        sums = weights > 0, sizes > 0, sizes, exposures, sizes**2, sizes * exposures, exposures**2
        return cls(*(float(part.sum()) for part in sums))

    @property
    def typical(self) -> float:
        return self.total / self.exposure

    @property
    def error(self) -> float:
        """The standard error of `typical`, as a share of it."""
        if not self.total:
            return 0.0
        own = self.squares / self.total**2 + self.exposure_squares / self.exposure**2
        return math.sqrt(max(own - 2 * self.products / (self.total * self.exposure), 0))

    @property
    def variation(self) -> float:
        """How far rows differ, as a share of `typical`, up to 1."""
        return float(np.clip(self.error * math.sqrt(self.rows), _LEAST_VARIATION, 1))

    def log_typical(self, usual: "Sizes") -> float:
        """Rows that are all 0 count as if they held half of a usual label."""
        return math.log((self.total or usual.total / usual.non_zero / 2) / self.exposure)


def sizes_by_period(
    labels: np.ndarray, weights: np.ndarray, periods: np.ndarray, count: int
) -> np.ndarray:
    """A row of `Sizes` for each of so many periods."""
    ends = np.bincount(periods, minlength=count).cumsum()[:-1]
    parts = np.split(np.argsort(periods, kind="stable"), ends)
    return np.array([Sizes.of(labels[rows], weights[rows]) for rows in parts])


def log_sizes(periods: np.ndarray) -> np.ndarray:
    """The logarithm of the typical size, in each period that has enough rows to show it."""
    whole, parts = Sizes(*periods.sum(axis=0)), (Sizes(*period) for period in periods)
    return np.array([p.log_typical(whole) for p in parts if p.rows >= _FEWEST_ROWS and whole.total])


def change_in_size(now: Sizes, usual: Sizes, standard_errors: float) -> float:
    """In the logarithm of the typical size; or 0 if chance could give it."""
    if min(now.rows, usual.rows) < _FEWEST_ROWS or not usual.total or now.error > _LARGEST_ERROR:
        return 0.0
    expected = max(now.non_zero, usual.non_zero * now.exposure / usual.exposure)
    error = max(now.error, usual.error * math.sqrt(usual.non_zero / expected))
    change = abs(now.log_typical(usual) - usual.log_typical(usual))
    return change if change > standard_errors * math.hypot(error, usual.error) else 0.0


def describe_sizes(now: Sizes, usual: Sizes, exposure: str | None) -> str:
    unit = f" for a unit of {exposure!r}" if exposure else ""
    found, was = as_text(now.typical), as_text(usual.typical)
    return f"the label's typical size is {found}{unit}, against a usual {was}"
