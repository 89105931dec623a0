"""The logistic loss, for labels of 0 and 1. All but its dual also take probabilities."""

import math
from typing import Any

import numpy as np
from scipy.special import entr, expit, logit

from lassoflow.core.kernels import kernel
from lassoflow.solvers.losses.fused import exp_of_minus, fitted_polynomial, polynomial
from lassoflow.solvers.losses.interface import Loss, Responses
from lassoflow.solvers.rows.kernels.simd import absolute, where_less

_LOG1P_OVER_X = fitted_polynomial(lambda x: np.log1p(x) / x, 9, (0, 1))


@kernel(inline="always")
def _fused(labels: Any, weights: Any, scores: Any, curvature: bool) -> tuple[Any, Any]:
    odds = exp_of_minus(absolute(scores))
    large = 1.0 / (1.0 + odds)
    small = odds * large
    against = where_less(scores, 0.0, labels, 1.0 - labels)  # the share of the unlikely class
    losses = odds * polynomial(_LOG1P_OVER_X, odds) + against * absolute(scores)
    signed = where_less(scores, 0.0, 0.0 - weights, weights)
    return losses, weights * small * large if curvature else signed * (against - small)


class Logistic(Loss):
    """log(1 + exp(∓score)), with the minus for the label 1."""

    has_classes = True
    link = "logit"
    gradient_bound = 1.0
    fused = staticmethod(_fused)

    def values(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.log1p(np.exp(-np.abs(scores))) + np.abs(scores) * _against(labels, scores)

    def gradients(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.where(scores < 0, -1, 1) * (_against(labels, scores) - expit(-np.abs(scores)))

    def hessians(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        tails = expit(-np.abs(scores))
        return tails * (1 - tails)

    def duals(self, labels: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        errors = np.abs(gradients)
        return entr(errors) + entr(1 - errors)

    def gradient_range(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return -labels, 1 - labels

    def inverse_link(self, scores: np.ndarray) -> np.ndarray:
        return expit(scores)

    def scores_of(self, expected: np.ndarray) -> np.ndarray:
        return logit(expected)

    def null_intercept(self, responses: Responses) -> float:
        labels, weights, offsets = responses
        log_odds = float(np.log(np.sum(weights * labels) / np.sum(weights * (1 - labels))))
        if not np.any(offsets):
            return log_odds
        from scipy.optimize import brentq  # loads slowly

        ends = log_odds - np.max(offsets) - 1, log_odds - np.min(offsets) + 1
        return brentq(lambda b: weights @ self.gradients(labels, b + offsets), *ends, maxiter=500)


LOGISTIC = Logistic()


def _against(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The label's share of the class that the score finds less likely."""
    return np.where(scores < 0, labels, 1 - labels)


@kernel(error_model="numpy")
def loss_and_error(margin: float, label: int) -> tuple[float, float]:
    """One row's loss, and its derivative p − y."""
    against = -margin if label else margin
    odds = math.exp(-abs(margin))
    miss = (1.0 if against > 0 else odds) / (1 + odds)
    return max(against, 0.0) + math.log1p(odds), -miss if label else miss
