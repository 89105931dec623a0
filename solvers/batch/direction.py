"""The L-BFGS direction of one lane, in float32 over its working set.

A large lane's history outgrows the cache, so the two-loop recursion is rearranged to read it
only twice: its inner products are gathered a block at a time, and the loops run on those.
"""

import numpy as np
from numba import float32, njit, uint64

from lassoflow.solvers.batch.simd import REORDER

_BLOCK = 1024

_helper = njit(nogil=True, error_model="numpy", fastmath=REORDER)


@njit(nogil=True, cache=True, error_model="numpy", fastmath=REORDER)
def lbfgs_direction(
    weights: np.ndarray,
    slope: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    newest_first: np.ndarray,
    diagonal: np.ndarray,
    shared: np.ndarray,
    gamma: float,
    project: bool,
    may_enter: bool,
    out: np.ndarray,
) -> float:
    """Fill `out` on the free weights. Under projection a zero is free only if it `may_enter`.

    The first inverse Hessian is gamma times the inverse of diag(diagonal) + shared·sharedᵀ, and
    `shared` may be empty. Returns the gamma used, which the newest pair with positive curvature
    replaces.
    """
    size, ages = len(out), len(newest_first)
    free, scale = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    masked, scaled = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    pairs, by_age = np.zeros((ages, ages)), np.zeros((6, ages))
    along, norms, overlaps = by_age[0], by_age[1], by_age[2]
    alphas, answers, corrections = by_age[3], by_age[4], by_age[5]

    shared_norm = 1.0
    for at in range(0, size, _BLOCK):
        block = slice(at, at + _BLOCK)
        _describe(weights[block], slope[block], diagonal[block], project, may_enter, free, scale)
        _multiply(shared[block], scale, scaled)
        shared_norm += _dot(shared[block], scaled)
        _multiply(slope[block], free, out[block])
        for age in range(ages):
            change = changes[newest_first[age]][block]
            along[age] -= _dot(steps[newest_first[age]][block], out[block])
            _multiply(change, free, masked)
            for older in range(age, ages):
                pairs[older, age] += _dot(steps[newest_first[older]][block], masked)
            _multiply(change, scale, scaled)
            norms[age] += _dot(change, scaled)
            overlaps[age] += _dot(shared[block], scaled)

    has_gamma = False
    for age in range(ages):
        if not (pairs[age, age] > 1e-8 * norms[age] > 0):
            pairs[age, age] = 0
            continue
        if not has_gamma:
            norm = max(norms[age] - overlaps[age] ** 2 / shared_norm, 1e-5 * norms[age])
            gamma, has_gamma = pairs[age, age] / norm, True
        for newer in range(age):
            along[age] -= alphas[newer] * pairs[age, newer]
        alphas[age] = along[age] / pairs[age, age]

    shared_weight = 0.0
    for at in range(0, size, _BLOCK):
        block, n = slice(at, at + _BLOCK), min(_BLOCK, size - at)
        _describe(weights[block], slope[block], diagonal[block], project, may_enter, free, scale)
        _clear(masked)
        _add(-1.0, slope[block], masked)
        for age in range(ages):
            _add(-alphas[age], changes[newest_first[age]][block], masked)
        _multiply(masked[:n], scale, out[block])
        shared_weight += _dot(shared[block], out[block]) / shared_norm
        for age in range(ages):
            answers[age] += _dot(changes[newest_first[age]][block], out[block])

    for age in range(ages - 1, -1, -1):
        if pairs[age, age] > 0:
            answer = gamma * (answers[age] - shared_weight * overlaps[age])
            for older in range(age + 1, ages):
                answer += corrections[older] * pairs[older, age]
            corrections[age] = alphas[age] - answer / pairs[age, age]

    for at in range(0, size, _BLOCK):
        block, n = slice(at, at + _BLOCK), min(_BLOCK, size - at)
        _describe(weights[block], slope[block], diagonal[block], project, may_enter, free, scale)
        _clear(masked)
        _add(gamma, out[block], masked)
        _multiply(shared[block], scale, scaled)
        _add(-gamma * shared_weight, scaled[: len(shared[block])], masked)
        for age in range(ages):
            _add(corrections[age], steps[newest_first[age]][block], masked)
        _multiply(masked[:n], free, out[block])
    return gamma


@_helper
def _describe(
    weights: np.ndarray,
    slope: np.ndarray,
    diagonal: np.ndarray,
    project: bool,
    may_enter: bool,
    free: np.ndarray,
    scale: np.ndarray,
) -> None:
    """Mark the free weights with 1, and give their entries of the inverse diagonal.

    Adding the slope bounds the step of a feature whose rows have lost their curvature.
    """
    zero, damping = float32(0), float32(project)
    for j in range(uint64(len(weights))):
        is_free = (weights[j] != zero) | ((slope[j] != zero) & may_enter) | (not project)
        free[j] = float32(1) if is_free else zero
    for j in range(uint64(len(weights))):
        scale[j] = free[j] / (diagonal[j] + damping * abs(slope[j]))


# Each of these goes as far as its first array does.


@_helper
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = float32(0)
    for j in range(uint64(len(left))):
        total += left[j] * right[j]
    return total


@_helper
def _multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for j in range(uint64(len(left))):
        out[j] = left[j] * right[j]


@_helper
def _add(factor: float, vector: np.ndarray, out: np.ndarray) -> None:
    for j in range(uint64(len(vector))):
        out[j] += float32(factor) * vector[j]


@_helper
def _clear(vector: np.ndarray) -> None:
    for j in range(uint64(len(vector))):
        vector[j] = 0
