"""The logistic loss: its value and derivatives, the bound on its slope, and its dual.

A row's *signed weight* is its weight, negated in the negative class. Another loss would have to
replace all of this together: screening rests on the bound, and the certificate on both it and the
dual.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float32, njit, uint64
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import entr, expit

from lassoflow.core.kernels import kernel
from lassoflow.solvers.rows.kernels.simd import (
    REORDER,
    absolute,
    load,
    low_bits_as_exponent,
    splat,
    store,
    where_less,
)

# No row's slope passes this times its weight, with two classes or more. So a column's gradient
# never passes SLOPE_BOUND·Σ weight·|x|, and a column is skipped if that is below its penalty.
SLOPE_BOUND = 1.0
# Wider than any register, so that several chains of dependent steps are under way at once.
STRIDE = 32
_LANES = (0,) * STRIDE
# exp is floored at e⁻⁴⁰, so that no later product is a slow subnormal.
_LARGEST_EXPONENT = 40.0
_LOG2_E = float(np.log2(np.e))
# Adding it rounds a float32 to an integer k, and leaves k + 127 in the lowest bits.
_ROUNDER = 1.5 * 2**23 + 127


def logistic_loss(signed_weights: np.ndarray, margins: np.ndarray) -> float:
    """The weighted sum over the rows."""
    agreement = np.sign(signed_weights) * margins
    losses = np.log1p(np.exp(-np.abs(agreement))) - np.minimum(agreement, 0)
    return float(np.sum(np.abs(signed_weights) * losses))


def logistic_slopes(signed_weights: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """The loss's derivative by each row's margin."""
    return -signed_weights * expit(-np.sign(signed_weights) * margins)


def logistic_curvatures(margins: np.ndarray) -> np.ndarray:
    """The second derivative, for rows of weight 1."""
    tails = expit(-np.abs(margins))
    return tails * (1 - tails)


def logistic_dual(signed_weights: np.ndarray, slopes: np.ndarray) -> float:
    """Minus the loss's convex conjugate: the least that loss − slopes·margins can be."""
    q = dual_probabilities(signed_weights, slopes)
    return float(np.sum(np.abs(signed_weights) * (entr(q) + entr(1 - q))))


def dual_probabilities(signed_weights: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Each row's chance of its wrong class, as its slope implies, clipped to the dual's domain."""
    q = np.divide(-slopes, signed_weights, out=np.zeros_like(slopes), where=signed_weights != 0)
    return np.clip(q, 0, SLOPE_BOUND)


@kernel(error_model="numpy")
def loss_and_error(margin: float, label: int) -> tuple[float, float]:
    """One row's loss, and its derivative p − y."""
    against = -margin if label else margin
    odds = math.exp(-abs(margin))
    miss = (1.0 if against > 0 else odds) / (1 + odds)
    return max(against, 0.0) + math.log1p(odds), -miss if label else miss


def _fitted(function: Callable[..., Any], degree: int, domain: tuple[float, float]) -> tuple:
    """A polynomial's coefficients, the highest first."""
    series = Chebyshev.interpolate(function, degree, domain).convert(kind=Polynomial)
    return tuple(series.coef[::-1].tolist())


_EXP2 = _fitted(np.exp2, 6, (-0.5, 0.5))
_LOG1P_OVER_X = _fitted(lambda x: np.log1p(x) / x, 9, (0, 1))


@kernel()
def apply_logistic(
    scores: np.ndarray, signed_weights: np.ndarray, count: int, curvature: bool, sums: np.ndarray
) -> None:
    """Replace scores by the loss's first or second derivative.

    The rows of `sums` gather the losses and those derivatives, by position modulo STRIDE. The
    arrays hold a multiple of it, and at least two; `signed_weights` is overwritten.
    """
    for k in range(count, count + -count % STRIDE):
        scores[k] = signed_weights[k] = 0
    losses, derivatives = splat(0.0, _LANES), splat(0.0, _LANES)
    for at in range(0, count, STRIDE):
        score, signed = load(scores, at, _LANES), load(signed_weights, at, _LANES)
        weight, error = absolute(signed), where_less(signed, 0.0, score, 0.0 - score)
        tail = _exp_of_minus(absolute(score))
        large = 1.0 / (1.0 + tail)
        small = tail * large
        if curvature:
            derivative = weight * small * large
        else:
            derivative = (0.0 - signed) * where_less(error, 0.0, small, large)
        loss = tail * _polynomial(_LOG1P_OVER_X, tail) + where_less(error, 0.0, 0.0, error)
        store(scores, at, derivative)
        losses, derivatives = losses + weight * loss, derivatives + derivative
    store(signed_weights, 0, losses)
    store(signed_weights, STRIDE, derivatives)
    for k in range(STRIDE):
        sums[0, k] += signed_weights[k]
        sums[1, k] += signed_weights[STRIDE + k]


@kernel(error_model="numpy", fastmath=REORDER)
def apply_softmax(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, curvature: bool, sums: np.ndarray
) -> float:
    """The same for many classes. Returns the summed loss, and takes the weights' sizes only.

    `sums` has a place for each class, in rows of some width. Each row of `scores` holds those
    classes' scores, for one row of the data after another, and a multiple of STRIDE in all.
    """
    (n_bands, width), loss = sums.shape, 0.0
    for row in range(len(labels)):
        at, top = uint64(row * width), scores[0, row * width]
        for band in range(n_bands):
            for lane in range(uint64(width)):
                top = max(top, scores[band, at + lane])
        for band in range(n_bands):
            for lane in range(uint64(width)):
                scores[band, at + lane] = top - scores[band, at + lane]
        band, lane = divmod(labels[row], width)
        loss += abs(weights[row]) * np.float64(scores[band, row * width + lane])
    for own in scores:
        for k in range(0, len(labels) * width, STRIDE):
            store(own, k, _exp_of_minus(absolute(load(own, k, _LANES))))
    for row in range(len(labels)):
        at, weight = uint64(row * width), abs(weights[row])
        true_band, true_at = labels[row] // width, row * width + labels[row] % width
        # Summed apart, the other classes' share keeps its digits where it is tiny.
        true, others = scores[true_band, true_at], float32(0)
        scores[true_band, true_at] = 0
        for band in range(n_bands):
            for lane in range(uint64(width)):
                others += scores[band, at + lane]
        loss += weight * math.log(np.float64(true) + others)
        scale = float32(1) / (true + others)
        for band in range(n_bands):
            for lane in range(uint64(width)):
                chance = scores[band, at + lane] * scale
                bend = max(float32(1) - chance, float32(1e-7)) if curvature else float32(1)
                scores[band, at + lane] = weight * chance * bend
        scores[true_band, true_at] = weight * others * scale * (true * scale if curvature else -1)
        for band in range(n_bands):
            for lane in range(uint64(width)):
                sums[band, lane] += scores[band, at + lane]
    return loss


@njit(inline="always")
def _polynomial(coefficients: tuple, x: Any) -> Any:
    total = splat(coefficients[0], _LANES)
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@njit(inline="always")
def _exp_of_minus(x: Any) -> Any:
    exponent = where_less(x, _LARGEST_EXPONENT, x, _LARGEST_EXPONENT) * -_LOG2_E
    rounded = exponent + _ROUNDER
    return _polynomial(_EXP2, exponent - (rounded - _ROUNDER)) * low_bits_as_exponent(rounded)
