"""The vector work of one lane apart from its direction, in float32 over its working set."""

from typing import Any

import numpy as np
from numba import float32, njit, uint64

from lassoflow.solvers.batch.simd import REORDER

_ZERO: Any = np.float32(0)  # to numba a float32, which mypy would not let stand for a float


@njit(inline="always")
def _subgradient(weight: float, gradient: float, l1: float) -> float:
    """The subgradient of least norm."""
    if weight > _ZERO:
        return gradient + l1
    if weight < _ZERO:
        return gradient - l1
    return gradient - min(max(gradient, -l1), l1)


@njit(nogil=True, cache=True, fastmath=REORDER)
def subgradient(
    weights: np.ndarray, gradient: np.ndarray, l1: np.ndarray
) -> tuple[np.ndarray, float]:
    """The slope, and Σ|weight·slope|."""
    slope, residual = np.empty_like(weights), _ZERO
    for j in range(len(slope)):
        slope[j] = _subgradient(weights[j], gradient[j], l1[j])
        residual += abs(weights[j] * slope[j])
    return slope, residual


@njit(nogil=True, cache=True, fastmath=REORDER)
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


@njit(nogil=True, cache=True, fastmath=REORDER)
def penalty_and_shift(
    weights: np.ndarray, l1: np.ndarray, l2: np.ndarray, means: np.ndarray
) -> tuple[float, float]:
    """A centred point's penalty, and how much of its last weight is not the intercept."""
    penalty, shift = 0.0, 0.0
    for j in range(len(weights)):
        weight = np.float64(weights[j])
        penalty += l1[j] * abs(weight) + 0.5 * l2[j] * weight * weight
        shift += means[j] * weight
    return penalty, shift


@njit(nogil=True, cache=True, fastmath=REORDER)
def smooth_gradient(
    gradient: np.ndarray, weights: np.ndarray, l2: np.ndarray, means: np.ndarray
) -> None:
    """Turn the loss's gradient into that of loss and L2 penalty, for centred features."""
    by_intercept = gradient[-1]
    for j in range(len(gradient)):
        gradient[j] += l2[j] * weights[j] - means[j] * by_intercept


@njit(nogil=True, cache=True)
def steep_features(
    G: np.ndarray, means: np.ndarray, factors: np.ndarray, bounds: np.ndarray, start: int, stop: int
) -> tuple[np.ndarray, np.ndarray]:
    """The features whose centred gradient reaches some lane's bound, with a bit for each such."""
    features, lanes = np.empty(stop - start, np.int32), np.empty(stop - start, np.uint16)
    by_intercept, count = G[-1].copy(), uint64(0)
    for j in range(uint64(start), uint64(stop)):
        bits = 0
        for lane in range(len(bounds)):
            flat = abs(G[j, lane] - means[j] * by_intercept[lane]) < bounds[lane] * factors[j]
            bits |= (not flat) << lane
        features[count], lanes[count] = j, bits
        count += uint64(bits != 0)
    return features[:count], lanes[:count]


@njit(nogil=True, cache=True)
def join_steep(
    members: np.ndarray, weights: np.ndarray, steep: np.ndarray, lanes: np.ndarray, column: int
) -> tuple[np.ndarray, np.ndarray]:
    """A lane's support and its steep features, and the place of each among `members`, or −1.

    Both lists rise, and end with the intercept, which has no bound and so is always steep.
    """
    room = len(members) + len(steep)
    joined, source = np.empty(room, np.int32), np.empty(room, np.int32)
    old = new = count = uint64(0)
    while old < uint64(len(members)):
        feature = min(members[old], steep[new])
        is_old, is_new = members[old] == feature, steep[new] == feature
        joined[count], source[count] = feature, np.int32(old) if is_old else np.int32(-1)
        wanted = (is_old & (weights[old] != _ZERO)) | (is_new & (lanes[new] >> column & 1 == 1))
        old, new, count = old + uint64(is_old), new + uint64(is_new), count + uint64(wanted)
    return joined[:count].copy(), source[:count]


@njit(nogil=True, cache=True)
def regroup(table: np.ndarray, source: np.ndarray) -> np.ndarray:
    """table[:, source], with zeros where the source is −1."""
    out = np.empty((len(table), len(source)), np.float32)
    for row in range(len(table)):
        old, new = table[row], out[row]
        for j in range(uint64(len(source))):
            new[j] = old[uint64(max(source[j], 0))] * float32(source[j] >= 0)
    return out


@njit(nogil=True, cache=True, fastmath=REORDER)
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
