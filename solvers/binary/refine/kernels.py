"""Loops over column-major data, in float64, for refinement and its certificate.

They work on a quadratic model of the loss. For each row, `gradients` is the model's derivative by
the margin and `hessians` its second derivative. The intercept is kept at its optimum
throughout: moving it adds shift·hessians to the gradients, which the loops leave to the caller.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, uint64

from lassoflow.core.kernels import kernel
from lassoflow.solvers.rows.kernels.simd import REORDER

_OVER_RELAXATION = 1.5


class QuadraticModel(NamedTuple):
    """The loss to second order. `couplings` is each column's second derivative with the intercept.

    `diagonal` is its own once the intercept has followed, and `inverse_total` the intercept's step.
    """

    gradients: np.ndarray
    hessians: np.ndarray
    couplings: np.ndarray
    diagonal: np.ndarray
    inverse_total: float

    def settle_intercept(self, gradients: np.ndarray) -> None:
        """Move the intercept to its optimum, where the gradients sum to zero."""
        gradients -= gradients.sum() * self.inverse_total * self.hessians


@njit(inline="always")
def _dot(
    indptr: np.ndarray, rows: np.ndarray, values: np.ndarray | None, j: int, by_row: np.ndarray
) -> float:
    total = 0.0
    for k in range(uint64(indptr[j]), uint64(indptr[j + 1])):
        total += by_row[rows[k]] * _value(values, k)
    return total


@kernel()
def _value(values: np.ndarray | None, k: int) -> float:
    return 1.0 if values is None else np.float64(values[k])


@njit(inline="always")
def _move(
    indptr: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray | None,
    j: int,
    step: float,
    hessians: np.ndarray,
    gradients: np.ndarray,
) -> None:
    for k in range(uint64(indptr[j]), uint64(indptr[j + 1])):
        gradients[rows[k]] += step * _value(values, k) * hessians[rows[k]]


@kernel(fastmath=REORDER)
def column_dots(
    indptr: np.ndarray, rows: np.ndarray, values: np.ndarray | None, by_row: np.ndarray
) -> np.ndarray:
    """Xᵀ·by_row."""
    out = np.empty(len(indptr) - 1)
    for j in range(len(out)):
        out[j] = _dot(indptr, rows, values, j, by_row)
    return out


@kernel(fastmath=REORDER)
def column_moments(
    indptr: np.ndarray, rows: np.ndarray, values: np.ndarray | None, by_row: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Σ by_row·x and Σ by_row·x² for each column."""
    firsts, seconds = np.empty(len(indptr) - 1), np.empty(len(indptr) - 1)
    for j in range(len(firsts)):
        first, second = 0.0, 0.0
        for k in range(uint64(indptr[j]), uint64(indptr[j + 1])):
            term = by_row[rows[k]] * _value(values, k)
            first += term
            second += term * _value(values, k)
        firsts[j], seconds[j] = first, second
    return firsts, seconds


@kernel(fastmath=REORDER)
def add_product(
    indptr: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray | None,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """out += X·weights."""
    for j, weight in enumerate(weights):
        if weight != 0:
            for k in range(uint64(indptr[j]), uint64(indptr[j + 1])):
                out[rows[k]] += weight * _value(values, k)


@kernel(fastmath=REORDER)
def descent_sweep(
    indptr: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray | None,
    model: QuadraticModel,
    order: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    signs: np.ndarray | None,
    weights: np.ndarray,
    last_weights: np.ndarray,
    gradients: np.ndarray,
    correlations: np.ndarray,
) -> tuple[float, float, float]:
    """Minimise over each weight in turn, noting its gradient.

    Returns the shift, the model's decrease, and how far the steps agree with the movement since
    `last_weights`; below zero, momentum has overshot.
    """
    _, hessians, couplings, diagonal, inverse_total = model
    shift, decrease, agreement = 0.0, 0.0, 0.0
    for j in order:
        correlations[j] = _dot(indptr, rows, values, j, gradients) + shift * couplings[j]
        pull = diagonal[j] * weights[j] - correlations[j]
        best = (pull - min(max(pull, -l1[j]), l1[j])) / (diagonal[j] + l2[j])
        if signs is not None:
            best = 0.0 if signs[j] * best < 0 else best
        step = best - weights[j]
        if step != 0:
            weights[j] = best
            _move(indptr, rows, values, j, step, hessians, gradients)
            shift -= step * couplings[j] * inverse_total
            decrease += 0.5 * (diagonal[j] + l2[j]) * step * step
            agreement += (diagonal[j] + l2[j]) * step * (best - last_weights[j])
    return shift, decrease, agreement


@kernel()
def extrapolate(current: np.ndarray, last: np.ndarray, momentum: float) -> None:
    """Carry `current` on in its direction from `last`, which becomes the old `current`."""
    for i, value in enumerate(current):
        current[i] += momentum * (value - last[i])
        last[i] = value


@kernel(fastmath=REORDER)
def repair_sweep(
    indptr: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray | None,
    model: QuadraticModel,
    order: np.ndarray,
    bounds: np.ndarray,
    signs: np.ndarray | None,
    fixed: np.ndarray,
    gradients: np.ndarray,
    correlations: np.ndarray,
) -> float:
    """Push each gradient that passes its bound back inside, noting it. Returns the shift.

    A column's gradient is its product with `gradients`, plus its entry in `fixed`.
    """
    (_, hessians, couplings, diagonal, inverse_total), shift = model, 0.0
    for j in order:
        correlations[j] = _dot(indptr, rows, values, j, gradients) + shift * couplings[j]
        correlations[j] += fixed[j]
        excess = correlations[j] - min(max(correlations[j], -bounds[j]), bounds[j])
        if signs is not None:
            excess = 0.0 if signs[j] * excess > 0 else excess
        if excess != 0:
            # Overshooting lands inside the bound, and so settles sooner; but not past its middle.
            push = np.copysign(min(_OVER_RELAXATION * abs(excess), abs(correlations[j])), excess)
            step = -push / diagonal[j]
            _move(indptr, rows, values, j, step, hessians, gradients)
            shift -= step * couplings[j] * inverse_total
    return shift
