"""Half the squared error, for labels that are any numbers."""

from typing import Any

import numpy as np

from lassoflow.core.kernels import kernel
from lassoflow.solvers.losses.interface import Loss, Responses, Units


@kernel(inline="always")
def _fused(labels: Any, weights: Any, scores: Any, curvature: bool) -> tuple[Any, Any]:
    errors = scores - labels
    return 0.5 * errors * errors, weights if curvature else weights * errors


class Squared(Loss):
    """(score − label)²/2. Its gradient has no bound, so every column is a candidate."""

    link = "identity"
    fused = staticmethod(_fused)

    def values(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return (scores - labels) ** 2 / 2

    def gradients(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return scores - labels

    def hessians(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.ones_like(scores)

    def duals(self, labels: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        return -gradients * (labels + gradients / 2)

    def gradient_range(self, labels: np.ndarray) -> tuple[float, float]:
        return -np.inf, np.inf

    def inverse_link(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def scores_of(self, expected: np.ndarray) -> np.ndarray:
        return expected

    def null_intercept(self, responses: Responses) -> float:
        labels, weights, offsets = responses
        targets = labels - offsets
        # Measured from one of them, so that equal targets give exactly their own value.
        origin = targets[np.argmax(weights)]
        return float(origin + np.average(targets - origin, weights=weights))

    def units(self, responses: Responses, fit_intercept: bool) -> Units:
        """The errors of the model without features get a root mean square of 1."""
        labels, weights, offsets = responses
        centre = self.null_intercept(responses) if fit_intercept else 0.0
        variance = float(np.average((labels - offsets - centre) ** 2, weights=weights)) or 1.0
        return Units(centre, variance**0.5, variance)

    def standardised(self, responses: Responses, units: Units) -> Responses:
        labels, weights, offsets = responses
        # A row without weight took no part in the units, and its label could overflow in them.
        targets = np.where(weights > 0, labels - offsets - units.centre, 0)
        return Responses(targets / units.margin, weights, 0.0)


SQUARED = Squared()
