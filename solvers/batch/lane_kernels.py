"""The vector work of one lane's L-BFGS, in float32 over its working set."""

from typing import Any

import numpy as np
from numba import float32, njit, uint64

_REORDER = {"reassoc", "contract", "nsz"}
_ZERO: Any = np.float32(0)  # to numba a float32, which mypy would not let stand for a float


@njit(inline="always")
def _subgradient(weight: float, gradient: float, l1: float) -> float:
    """The subgradient of least norm."""
    if weight > _ZERO:
        return gradient + l1
    if weight < _ZERO:
        return gradient - l1
    return gradient - min(max(gradient, -l1), l1)


@njit(nogil=True, cache=True)
def subgradient(weights: np.ndarray, gradient: np.ndarray, l1: np.ndarray) -> np.ndarray:
    out = np.empty_like(weights)
    for j in range(len(out)):
        out[j] = _subgradient(weights[j], gradient[j], l1[j])
    return out


@njit(nogil=True, cache=True, fastmath=_REORDER)
def lbfgs_direction(
    weights: np.ndarray,
    slope: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    newest_first: np.ndarray,
    scale: np.ndarray,
    shared: np.ndarray,
    gamma: float,
    project: bool,
    out: np.ndarray,
) -> float:
    """The two-loop recursion on the free weights, from a first inverse Hessian.

    That is gamma times the inverse of diag(1/scale) + shared·sharedᵀ; `shared` may be empty.
    Returns the gamma used, which the newest pair with positive curvature replaces.
    """
    size = len(out)
    free = np.empty(size, np.float32)
    for j in range(size):
        is_free = (weights[j] != _ZERO) | (slope[j] != _ZERO) | (not project)
        free[j] = float32(1) if is_free else _ZERO
        out[j] = -slope[j]
    alphas, curvatures = np.zeros(len(newest_first)), np.zeros(len(newest_first))
    scaled = False
    for age, slot in enumerate(newest_first):
        step, change = steps[slot], changes[slot]
        curvature, along, norm = _ZERO, _ZERO, _ZERO
        for j in range(size):
            free_change = change[j] * free[j]
            curvature += step[j] * free_change
            along += step[j] * out[j]
            norm += free_change * scale[j] * free_change
        if not (curvature > 1e-8 * norm > 0):
            continue
        if not scaled:
            overlap, weight = _overlap(change, free, scale, shared)
            gamma, scaled = curvature / max(norm - overlap * weight, 1e-5 * norm), True
        alphas[age], curvatures[age] = along / curvature, curvature
        alpha = float32(alphas[age])
        for j in range(size):
            out[j] -= alpha * change[j] * free[j]
    weight = _overlap(out, free, scale, shared)[1]
    for j in range(len(shared)):
        out[j] -= weight * shared[j] * free[j]
    for j in range(size):
        out[j] *= float32(gamma) * scale[j]
    for age in range(len(newest_first) - 1, -1, -1):
        if curvatures[age] > 0:
            step, change = steps[newest_first[age]], changes[newest_first[age]]
            along = _ZERO
            for j in range(size):
                along += change[j] * out[j]
            correction = float32(alphas[age] - along / curvatures[age])
            for j in range(size):
                out[j] += correction * step[j] * free[j]
    return gamma


@njit(nogil=True, cache=True, fastmath=_REORDER)
def _overlap(
    vector: np.ndarray, free: np.ndarray, scale: np.ndarray, shared: np.ndarray
) -> tuple[float, float]:
    """The two scalars of the Sherman–Morrison formula."""
    overlap, norm = _ZERO, float32(1)
    for j in range(len(shared)):
        scaled = shared[j] * free[j] * scale[j]
        overlap += scaled * vector[j]
        norm += scaled * shared[j]
    return overlap, overlap / norm


@njit(nogil=True, cache=True, fastmath=_REORDER)
def take_step(
    weights: np.ndarray,
    slope: np.ndarray,
    direction: np.ndarray,
    length: float,
    l1: np.ndarray,
    project: bool,
    trial: np.ndarray,
) -> float:
    """Fill `trial`, and return the change in the objective that `slope` predicts for it.

    Under projection a penalised weight stops at zero, and leaves zero only downhill.
    """
    predicted = _ZERO
    for j in range(len(trial)):
        moved = weights[j] + float32(length) * direction[j]
        side = weights[j] if weights[j] != _ZERO else -slope[j]
        blocked = ((moved > _ZERO) != (side > _ZERO)) & (l1[j] > _ZERO) & project
        trial[j] = _ZERO if blocked else moved
        predicted += slope[j] * (trial[j] - weights[j])
    return predicted


@njit(nogil=True, cache=True, fastmath=_REORDER)
def offer(
    trial: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    means: np.ndarray,
    slots: np.ndarray,
    W: np.ndarray,
    lane: int,
) -> float:
    """Write a centred point into a lane of W, and return its penalty."""
    penalty, shift = 0.0, 0.0
    for j in range(len(trial)):
        weight = np.float64(trial[j])
        penalty += l1[j] * abs(weight) + 0.5 * l2[j] * weight * weight
        shift += means[j] * weight
    for j in range(len(trial)):
        W[uint64(slots[j]), lane] = trial[j]
    W[-1, lane] -= shift
    return penalty


@njit(nogil=True, cache=True, fastmath=_REORDER)
def smooth_gradient(
    weights: np.ndarray,
    l2: np.ndarray,
    means: np.ndarray,
    slots: np.ndarray,
    G: np.ndarray,
    lane: int,
) -> np.ndarray:
    """A lane's gradient of loss and L2 penalty, for centred features."""
    out = np.empty_like(weights)
    for j in range(len(out)):
        out[j] = G[uint64(slots[j]), lane]
    by_intercept = G[-1, lane]
    for j in range(len(out)):
        out[j] += l2[j] * weights[j] - means[j] * by_intercept
    return out


@njit(nogil=True, cache=True, fastmath=_REORDER)
def absolute_dot(left: np.ndarray, right: np.ndarray) -> float:
    total = _ZERO
    for j in range(len(left)):
        total += abs(left[j] * right[j])
    return total


@njit(nogil=True, cache=True)
def steep_lanes(
    G: np.ndarray, means: np.ndarray, factors: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """For each feature, a bit for each lane whose centred gradient passes its bound."""
    out = np.empty(len(G), np.uint16)
    by_intercept = G[-1].copy()
    for j in range(len(G)):
        bits = 0
        for lane in range(len(bounds)):
            steep = abs(G[j, lane] - means[j] * by_intercept[lane]) >= bounds[lane] * factors[j]
            bits |= steep << lane
        out[j] = bits
    return out


@njit(nogil=True, cache=True, error_model="numpy")
def damped_inverse(diagonal: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Adding the slope bounds the step of a feature whose rows have lost their curvature."""
    out = np.empty_like(diagonal)
    for j in range(len(out)):
        out[j] = float32(1) / (diagonal[j] + abs(slope[j]))
    return out


@njit(nogil=True, cache=True)
def regroup(table: np.ndarray, source: np.ndarray) -> np.ndarray:
    """table[:, source], with zeros where the source is −1."""
    out = np.empty((len(table), len(source)), np.float32)
    for row in range(len(table)):
        for j, origin in enumerate(source):
            out[row, j] = table[row, uint64(origin)] if origin >= 0 else _ZERO
    return out


@njit(nogil=True, cache=True, fastmath=_REORDER)
def recentre(
    shift: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
) -> None:
    """Change variables, in place, for means that grow by `shift`."""
    for row in range(-1, len(steps)):
        point, slope = (weights, gradient) if row < 0 else (steps[row], changes[row])
        moved, by_intercept = 0.0, slope[-1]
        for j in range(len(shift)):
            moved += np.float64(shift[j]) * point[j]
            slope[j] -= shift[j] * by_intercept
        point[-1] += moved
