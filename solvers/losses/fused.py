"""The loss's step in a fused pass, on float32 vectors, and the functions that its kernels share."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import NativeValue, models, overload, register_model, unbox
from numpy.polynomial import Chebyshev, Polynomial

from lassoflow.core.kernels import kernel
from lassoflow.solvers.rows.csr import Allocate
from lassoflow.solvers.rows.kernels.simd import (
    add_to_doubles,
    load,
    load_records,
    low_bits_as_exponent,
    splat,
    store,
    where_less,
)

# Wider than any register, so that several chains of dependent steps are under way at once.
STRIDE = 32
LANES = (0,) * STRIDE
RESPONSE = np.dtype([("label", "f4"), ("weight", "f4"), ("offset", "f4")], align=True)
_POSITIONS = np.arange(STRIDE, dtype=np.float32)
_SUMMED_IN_FLOAT32 = 1024
# exp is floored at e⁻⁴⁰, so that no later product is a slow subnormal.
_LARGEST_EXPONENT = 40.0
LOG2_E = float(np.log2(np.e))
# Adding it rounds a float32 to an integer k, and leaves k + 127 in the lowest bits.
ROUNDER = 1.5 * 2**23 + 127


class _LossType(types.Opaque):
    """Each class of loss is a type, so numba compiles and caches passes only for those in use."""


register_model(_LossType)(models.OpaqueModel)
unbox(_LossType)(lambda kind, loss, context: NativeValue(loss))
_KERNELS: dict[_LossType, Callable[..., Any]] = {}


@cache
def numba_type(loss: Any) -> _LossType:
    # A kernel's name holds a hash of its source, so an edit to it makes a new type.
    kind = _LossType(f"{type(loss).__name__} {loss.fused.__qualname__}")
    _KERNELS[kind] = loss.fused
    return kind


def _fused(loss: Any, *vectors: Any) -> Any:
    return loss.fused(*vectors)


@overload(_fused, strict=False, jit_options={"forceinline": True})
def _compiled_fused(loss: Any, labels: Any, weights: Any, scores: Any, curvature: Any) -> Any:
    fused = _KERNELS[loss]
    return lambda loss, labels, weights, scores, curvature: fused(
        labels, weights, scores, curvature
    )


def empty_responses(n_rows: int, allocate: Allocate = np.empty) -> np.ndarray:
    """Zeroed records. Spare ones follow them, since `apply_loss` reads whole vectors."""
    (records := allocate(n_rows + STRIDE, RESPONSE)).view(np.uint8).fill(0)
    return records[:n_rows]


@kernel()
def apply_loss(
    loss: Any,
    responses: np.ndarray,
    scores: np.ndarray,
    width: int,
    curvature: bool,
    sums: np.ndarray,
) -> None:
    """Replace the margins, `width` for each row, by the loss's first or second derivative.

    `scores` has room for a multiple of STRIDE. The two rows of `sums` gather the losses and
    those derivatives, by position modulo STRIDE.
    """
    count, row, rows_per_vector = len(responses) * width, 0, STRIDE // width
    for k in range(count, count + -count % STRIDE):
        scores[k] = 0
    for first in range(0, count, _SUMMED_IN_FLOAT32):
        losses = derivatives = splat(0.0, LANES)
        for at in range(first, min(first + _SUMMED_IN_FLOAT32, count), STRIDE):
            labels, weights, offsets = load_records(responses, row, width, LANES)
            weights = where_less(load(_POSITIONS, 0, LANES), count - at, weights, 0.0)
            shifted = load(scores, at, LANES) + offsets
            values, derivative = _fused(loss, labels, weights, shifted, curvature)
            store(scores, at, derivative)
            losses, derivatives = losses + weights * values, derivatives + derivative
            row += rows_per_vector
        add_to_doubles(sums, 0, losses)
        add_to_doubles(sums, STRIDE, derivatives)


def fitted_polynomial(function: Callable[..., Any], degree: int, domain: tuple) -> tuple:
    """The coefficients of a polynomial that is close to a function, the highest first."""
    series = Chebyshev.interpolate(function, degree, domain).convert(kind=Polynomial)
    return tuple(series.coef[::-1].tolist())


_EXP2 = fitted_polynomial(np.exp2, 6, (-0.5, 0.5))


@njit(inline="always")
def polynomial(coefficients: tuple, x: Any) -> Any:
    total = splat(coefficients[0], LANES)
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@njit(inline="always")
def exp_of_minus(x: Any) -> Any:
    exponent = where_less(x, _LARGEST_EXPONENT, x, _LARGEST_EXPONENT) * -LOG2_E
    rounded = exponent + ROUNDER
    return polynomial(_EXP2, exponent - (rounded - ROUNDER)) * low_bits_as_exponent(rounded)
