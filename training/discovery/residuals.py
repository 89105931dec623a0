"""What a fitted model leaves unexplained, by which new features are judged without a refit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lassoflow.solvers.evaluation.metrics import to_probabilities

SHRINKAGE = 4.0  # added to a cell's curvature, so that a few rows move it little


@dataclass(frozen=True)
class Residuals:
    """Rows under a model. It was fitted on the first `n_fitted`, and the others are held out.

    `margins` has one column for two classes, and else one for each. `weights` has mean 1.
    """

    codes: np.ndarray
    weights: np.ndarray
    margins: np.ndarray
    n_fitted: int

    @cached_property
    def _probabilities(self) -> np.ndarray:
        return to_probabilities(self.margins)[:, -self.margins.shape[1] :].T.copy()

    @cached_property
    def slopes(self) -> np.ndarray:
        """(margins, rows): how fast each row's loss falls as its margin rises."""
        classes = np.arange(len(self._probabilities)) + (len(self._probabilities) == 1)
        return self.weights * ((self.codes == classes[:, None]) - self._probabilities)

    @cached_property
    def curvatures(self) -> np.ndarray:
        return self.weights * self._probabilities * (1 - self._probabilities)

    def sums(self, cells: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The slope and curvature of each of `size` cells, given the cells of the first rows."""
        slopes, curvatures = (
            np.array([np.bincount(cells, values[: len(cells)], size) for values in by_class])
            for by_class in (self.slopes, self.curvatures)
        )
        return slopes, curvatures

    def moved(self, steps: np.ndarray) -> "Residuals":
        """With `steps` (margins, rows) added to the margins."""
        return replace(self, margins=self.margins + steps.T)
