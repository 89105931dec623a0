"""What a fitted model leaves unexplained, by which new features are judged without a refit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lassoflow.datasets.targets.interface import Target

_SHRINKAGE, _SHRINKING_ROWS = 4.0, 8


@dataclass(frozen=True)
class Residuals:
    """Rows under a model. It was fitted on the first `n_fitted`, and the others are held out.

    `margins` are a solver's, with a column for each of many classes. `weights` has mean 1.
    """

    target: Target
    labels: np.ndarray
    weights: np.ndarray
    margins: np.ndarray
    n_fitted: int

    @cached_property
    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """(margins, rows): how fast a row's loss falls as its margin rises, and its curvature."""
        return self._unscaled[0] / self.dispersion, self._unscaled[1] / self.dispersion

    @cached_property
    def _unscaled(self) -> tuple[np.ndarray, np.ndarray]:
        return self.target.residuals(self.labels, self.margins, self.weights)

    @cached_property
    def dispersion(self) -> float:
        return self.target.dispersion(*self._unscaled)

    @cached_property
    def shrinkage(self) -> float:
        """What is added to a cell's curvature, so that a few rows move it little."""
        return max(_SHRINKAGE, _SHRINKING_ROWS * float(self.derivatives[1].mean()))

    def sums(self, cells: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The slope and curvature of each of `size` cells, given the cells of the first rows."""
        slopes, curvatures = (
            np.array([np.bincount(cells, values[: len(cells)], size) for values in by_margin])
            for by_margin in self.derivatives
        )
        return slopes, curvatures

    def moved(self, steps: np.ndarray) -> "Residuals":
        """With `steps` (margins, rows) added to the margins."""
        return replace(self, margins=self.margins + steps.T)
