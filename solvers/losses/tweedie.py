"""The Tweedie losses under a log link: Poisson at the power 1, gamma at 2, and all between.

With a = power − 1, b = 2 − power and r = score − log(label), the loss of a positive label is
label^b·(E(b·r)/b + E(−a·r)/a), where E(x) = eˣ − 1 − x. That of a zero is exp(b·score)/b.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from scipy.special import entr, exprel, logsumexp

from lassoflow.core.errors import InputError
from lassoflow.core.kernels import kernel
from lassoflow.solvers.losses.fused import LOG2_E, ROUNDER, fitted_polynomial, polynomial
from lassoflow.solvers.losses.interface import Loss, Responses, Units
from lassoflow.solvers.rows.kernels.simd import absolute, is_zero, low_bits_as_exponent, where_less

# Exponents are capped where even the square of the result is finite in float64.
LARGEST_EXPONENT = 300.0
_LARGEST_SCORE = 1e20
# In float32 the cap leaves room for sums, and the floor keeps products from being subnormal.
_FUSED_CAP, _FUSED_FLOOR = 60.0, -40.0
_LOG_2 = math.log(2)
_EXCESS_OVER_SQUARE = fitted_polynomial(
    lambda x: sum(x**k / math.factorial(k + 2) for k in range(12)), 4, (-0.35, 0.35)
)
# In the passes, a standardised label counts as zero if its power b is below this.
_NEGLIGIBLE = 1e-12
_MOST_NEWTON_STEPS = 100


@njit(inline="always")
def _exponentials(x: Any) -> tuple[Any, Any, Any]:
    """eˣ, eˣ − 1 and eˣ − 1 − x, each of which keeps its digits where it is small."""
    capped = where_less(x, _FUSED_FLOOR, _FUSED_FLOOR, where_less(x, _FUSED_CAP, x, _FUSED_CAP))
    rounded = capped * LOG2_E + ROUNDER
    scale, rest = low_bits_as_exponent(rounded), capped - (rounded - ROUNDER) * _LOG_2
    linear, curved = scale * rest, scale * rest * rest * polynomial(_EXCESS_OVER_SQUARE, rest)
    rise, base = linear + curved, scale - 1.0
    return scale + rise, base + rise, (base + (linear - x)) + curved


@kernel(inline="always")
def _fused(labels: Any, weights: Any, scores: Any, curvature: bool) -> tuple[Any, Any]:
    """It reads `Tweedie.for_passes`: a label is b, or −b for a zero, and a score is r."""
    b = absolute(labels)
    a = where_less(labels, 0.0, 0.0, 1.0 - b)
    grown, rise, excess = _exponentials(b * scores)
    losses = where_less(labels, 0.0, grown, excess) / (b + 1e-30)
    derivatives = b * grown if curvature else where_less(labels, 0.0, grown, rise)
    if not is_zero(a):
        grown, rise, excess = _exponentials((0.0 - a) * scores)
        losses = losses + excess / (a + 1e-30)
        derivatives = derivatives + a * grown if curvature else derivatives - rise
    return losses, weights * derivatives


def _exp(exponents: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(exponents, -LARGEST_EXPONENT, LARGEST_EXPONENT))


def _logs(labels: np.ndarray) -> np.ndarray:
    """The logarithms, with 0 for a label of zero."""
    return np.log(np.where(labels > 0, labels, 1), dtype=np.float64)


def _bounded(scores: np.ndarray) -> np.ndarray:
    return np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE, dtype=np.float64)


@dataclass(frozen=True)
class Tweedie(Loss):
    """Half the deviance of labels whose variance grows as this power of their mean, from 1 to 2."""

    power: float
    link = "log"
    worst_start = 2.0  # each step takes only about 1 off an exponent that is far too large
    fused = staticmethod(_fused)

    @property
    def _exponents(self) -> tuple[float, float]:
        return self.power - 1, 2 - self.power

    def values(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        (a, b), logs, scores = self._exponents, _logs(labels), _bounded(scores)
        r = scores - logs
        # Each term is measured from its larger end, so it neither overflows nor loses its digits.
        rising = _exp(b * np.maximum(scores, logs)) * exprel(-b * np.abs(r))
        falling = _exp(logs - a * np.minimum(scores, logs)) * exprel(-a * np.abs(r))
        return np.where(labels > 0, np.abs(r * (rising - falling)), _exp(b * scores) / (b or 1))

    def _terms(self, labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """exp(b·score) and label·exp(−a·score)."""
        (a, b), scores = self._exponents, _bounded(scores)
        falling = _exp(_logs(labels) - a * scores) * (labels > 0) if a else labels
        return _exp(b * scores), falling

    def gradients(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        rising, falling = self._terms(labels, scores)
        return rising - falling

    def hessians(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        (a, b), (rising, falling) = self._exponents, self._terms(labels, scores)
        return b * rising + a * falling

    def duals(self, labels: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        # Dividing by a row's weight may have rounded its gradient past the end of the range.
        (a, b), gradients = self._exponents, np.clip(gradients, *self.gradient_range(labels))
        if not a:
            return entr(labels + gradients) - entr(labels) + gradients
        if not b:
            return entr(1 - gradients) - gradients * (1 + _logs(labels))
        duals, positive = (entr(gradients) + gradients) / b, labels > 0
        duals[positive] = self._numerical_duals(labels[positive], gradients[positive])
        return duals

    def _numerical_duals(self, labels: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """The value near the minimum, less the most that the rest of the way could take off.

        The third derivative is never larger than the second, h. So where the slope e is smaller
        than h, the minimum lies at most e²/h below.
        """
        scores = self._scores_at(labels, gradients)
        slopes = np.abs(self.gradients(labels, scores) - gradients)
        steps = slopes / self.hessians(labels, scores)
        rest = np.where(steps < 1, slopes * np.minimum(steps, 1), np.inf)
        return self.values(labels, scores) - gradients * scores - rest

    def _scores_at(self, labels: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """The scores at which positive labels have these gradients.

        |r| solves near·|r| = log(|gradient|/label^b + exp(−far·|r|)), where near and far are a and
        b in some order. The sides' difference is concave, so Newton's steps rise to the root.
        """
        (a, b), logs = self._exponents, np.log(labels)
        near, far = np.where(gradients > 0, b, a), np.where(gradients > 0, a, b)
        sizes = np.log(np.maximum(np.abs(gradients), 1e-300)) - b * logs
        r = np.maximum(sizes, 0) / near
        for _ in range(_MOST_NEWTON_STEPS):
            total = np.logaddexp(sizes, -far * r)
            step = (total - near * r) / (near + far * np.exp(-far * r - total))
            r += step
            if np.all(step <= 1e-6):
                break
        return logs + np.sign(gradients) * r

    def gradient_range(self, labels: np.ndarray) -> tuple[Any, Any]:
        a, b = self._exponents
        return np.where(labels > 0, -np.inf, 0) if a else -labels, np.inf if b else 1.0

    def inverse_link(self, scores: np.ndarray) -> np.ndarray:
        return _exp(_bounded(scores))

    def scores_of(self, expected: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(expected, math.exp(-LARGEST_EXPONENT), dtype=np.float64))

    @property
    def domain(self) -> str:
        return "a number above 0" if self.power == 2 else "a number of 0 or more"

    def refuses(self, labels: np.ndarray) -> np.ndarray:
        return labels <= 0 if self.power == 2 else labels < 0

    def null_intercept(self, responses: Responses) -> float:
        (a, b), (labels, weights, offsets) = self._exponents, responses
        log_mean = math.log(_mean(responses))
        if not np.any(offsets):
            return log_mean
        shares = weights * labels / np.sum(weights * labels)
        falling = logsumexp(-a * offsets, b=shares)
        return float(log_mean + falling - logsumexp(b * offsets, b=weights / weights.sum()))

    def units(self, responses: Responses, fit_intercept: bool) -> Units:
        """The labels get a mean of 1."""
        mean = _mean(responses)
        centre = self.null_intercept(responses) if fit_intercept else 0.0
        return Units(centre, 1.0, mean ** (2 - self.power), mean)

    def standardised(self, responses: Responses, units: Units) -> Responses:
        labels, weights, offsets = responses
        # A row without weight took no part in the units, and its label could overflow in them.
        labels = np.where(weights > 0, np.asarray(labels, np.float64), units.label) / units.label
        return Responses(labels, weights, offsets + (units.centre - math.log(units.label)))

    def for_passes(self, responses: Responses) -> Responses:
        """A label moves into its row's weight and offset, and the power takes its place.

        So one compiled kernel serves every power, and it needs no logarithm.
        """
        (labels, weights, offsets), b = responses, 2 - self.power
        sizes = labels**b
        counts = sizes > _NEGLIGIBLE
        return Responses(
            np.where(counts, b, -b),
            weights * np.where(counts, sizes, 1),
            offsets - _logs(labels * counts),
        )


def _mean(responses: Responses) -> float:
    if not (mean := float(np.average(responses.labels, weights=responses.weights))):
        raise InputError("every label to learn from is zero; training needs one above zero")
    return mean
