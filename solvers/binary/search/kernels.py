"""The lanes' vector work in float32: on one's working set, and into and out of the shared W."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numba import float32, njit, uint64

from lassoflow.core.kernels import kernel
from lassoflow.solvers.rows.executor import Map, over_ranges, serial_map
from lassoflow.solvers.rows.kernels.simd import REORDER
from lassoflow.solvers.rows.packed import WIDTHS

_ZERO: Any = np.float32(0)  # to numba a float32, which mypy would not let stand for a float
_CHUNK = 1024

_helper = njit(nogil=True, error_model="numpy", fastmath=REORDER)


@njit(inline="always")
def _subgradient(weight: float, gradient: float, l1: float) -> float:
    """The subgradient of least norm."""
    if weight > _ZERO:
        return gradient + l1
    if weight < _ZERO:
        return gradient - l1
    return gradient - min(max(gradient, -l1), l1)


@kernel(fastmath=REORDER)
def subgradient(
    weights: np.ndarray, gradient: np.ndarray, l1: np.ndarray, signs: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """The slope, and Σ|weight·slope|. A zero that is pushed against its sign has no slope."""
    slope, residual = np.empty_like(weights), _ZERO
    for j in range(len(slope)):
        slope[j] = _subgradient(weights[j], gradient[j], l1[j])
        if signs is not None:
            is_held = (weights[j] == _ZERO) & (signs[j] * slope[j] > _ZERO)
            slope[j] = _ZERO if is_held else slope[j]
        residual += abs(weights[j] * slope[j])
    return slope, residual


@kernel(fastmath=REORDER)
def take_step(
    weights: np.ndarray,
    slope: np.ndarray,
    direction: np.ndarray,
    length: float,
    l1: np.ndarray,
    signs: np.ndarray | None,
    project: bool,
    trial: np.ndarray,
) -> float:
    """Fill `trial`, and return the change in the objective that `slope` predicts for it.

    Under projection a penalised weight stops at zero, and leaves zero only downhill. A weight
    with a sign always stops there.
    """
    predicted = _ZERO
    for j in range(len(trial)):
        moved = weights[j] + float32(length) * direction[j]
        side = weights[j] if weights[j] != _ZERO else -slope[j]
        blocked = ((moved > _ZERO) != (side > _ZERO)) & (l1[j] > _ZERO) & project
        if signs is not None:
            blocked |= signs[j] * moved < _ZERO
        trial[j] = _ZERO if blocked else moved
        predicted += slope[j] * (trial[j] - weights[j])
    return predicted


@kernel(fastmath=REORDER)
def penalty_and_shifts(
    weights: np.ndarray, l1: np.ndarray, l2: np.ndarray, means: np.ndarray, ends: np.ndarray
) -> tuple[float, np.ndarray]:
    """A centred point's penalty, and how much of each part's last weight is not its intercept."""
    penalty, shifts, start = 0.0, np.empty(len(ends)), 0
    for part, end in enumerate(ends):
        shift = 0.0
        for j in range(uint64(start), uint64(end)):
            weight = np.float64(weights[j])
            penalty += l1[j] * abs(weight) + 0.5 * l2[j] * weight * weight
            shift += means[j] * weight
        shifts[part], start = shift, end
    return penalty, shifts


@kernel(fastmath=REORDER)
def smooth_gradient(
    gradient: np.ndarray, weights: np.ndarray, l2: np.ndarray, means: np.ndarray, ends: np.ndarray
) -> None:
    """Turn the loss's gradient into that of loss and L2 penalty, for centred features."""
    start = 0
    for end in ends:
        by_intercept = gradient[end - 1]
        for j in range(uint64(start), uint64(end)):
            gradient[j] += l2[j] * weights[j] - means[j] * by_intercept
        start = end


@kernel()
def steep_features(
    G: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    signs: np.ndarray | None,
    bounds: np.ndarray,
    start: int,
    stop: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The features whose centred gradient reaches some lane's bound, with a bit for each such."""
    features, lanes = np.empty(stop - start, np.int32), np.empty(stop - start, np.uint16)
    by_intercept, count = G[-1].copy(), uint64(0)
    for j in range(uint64(start), uint64(stop)):
        bits = 0
        for lane in range(len(bounds)):
            gradient = G[j, lane] - means[j] * by_intercept[lane]
            flat = abs(gradient) < bounds[lane] * factors[j]
            if signs is not None:
                flat |= signs[j] * gradient > _ZERO
            bits |= (not flat) << lane
        features[count], lanes[count] = j, bits
        count += uint64(bits != 0)
    return features[:count], lanes[:count]


@kernel()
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


@kernel()
def regroup(table: np.ndarray, source: np.ndarray) -> np.ndarray:
    """table[:, source], with zeros where the source is −1."""
    out = np.empty((len(table), len(source)), np.float32)
    for row in range(len(table)):
        old, new = table[row], out[row]
        for j in range(uint64(len(source))):
            new[j] = old[uint64(max(source[j], 0))] * float32(source[j] >= 0)
    return out


@kernel(fastmath=REORDER)
def recentre(
    shift: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Change variables, in place, for means that grow by `shift`."""
    for row in range(-1, len(steps)):
        point, slope = (weights, gradient) if row < 0 else (steps[row], changes[row])
        start = 0
        for end in ends:
            moved, by_intercept = 0.0, slope[end - 1]
            for j in range(uint64(start), uint64(end)):
                moved += np.float64(shift[j]) * point[j]
                slope[j] -= shift[j] * by_intercept
            point[end - 1] += moved
            start = end


@kernel(error_model="numpy", fastmath=REORDER)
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
    replaces. A large history outgrows the cache, so the two-loop recursion is rearranged to read
    it only twice: its inner products are gathered a chunk at a time, and the loops run on those.
    """
    size, ages = len(out), len(newest_first)
    free, scale = np.empty(_CHUNK, np.float32), np.empty(_CHUNK, np.float32)
    masked, scaled = np.empty(_CHUNK, np.float32), np.empty(_CHUNK, np.float32)
    pairs, by_age = np.zeros((ages, ages)), np.zeros((6, ages))
    along, norms, overlaps = by_age[0], by_age[1], by_age[2]
    alphas, answers, corrections = by_age[3], by_age[4], by_age[5]

    shared_norm = 1.0
    for at in range(0, size, _CHUNK):
        chunk = slice(at, at + _CHUNK)
        _describe(weights[chunk], slope[chunk], diagonal[chunk], project, may_enter, free, scale)
        _multiply(shared[chunk], scale, scaled)
        shared_norm += _dot(shared[chunk], scaled)
        _multiply(slope[chunk], free, out[chunk])
        for age in range(ages):
            change = changes[newest_first[age]][chunk]
            along[age] -= _dot(steps[newest_first[age]][chunk], out[chunk])
            _multiply(change, free, masked)
            for older in range(age, ages):
                pairs[older, age] += _dot(steps[newest_first[older]][chunk], masked)
            _multiply(change, scale, scaled)
            norms[age] += _dot(change, scaled)
            overlaps[age] += _dot(shared[chunk], scaled)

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
    for at in range(0, size, _CHUNK):
        chunk, n = slice(at, at + _CHUNK), min(_CHUNK, size - at)
        _describe(weights[chunk], slope[chunk], diagonal[chunk], project, may_enter, free, scale)
        _clear(masked)
        _add(-1.0, slope[chunk], masked)
        for age in range(ages):
            _add(-alphas[age], changes[newest_first[age]][chunk], masked)
        _multiply(masked[:n], scale, out[chunk])
        shared_weight += _dot(shared[chunk], out[chunk]) / shared_norm
        for age in range(ages):
            answers[age] += _dot(changes[newest_first[age]][chunk], out[chunk])

    for age in range(ages - 1, -1, -1):
        if pairs[age, age] > 0:
            answer = gamma * (answers[age] - shared_weight * overlaps[age])
            for older in range(age + 1, ages):
                answer += corrections[older] * pairs[older, age]
            corrections[age] = alphas[age] - answer / pairs[age, age]

    for at in range(0, size, _CHUNK):
        chunk, n = slice(at, at + _CHUNK), min(_CHUNK, size - at)
        _describe(weights[chunk], slope[chunk], diagonal[chunk], project, may_enter, free, scale)
        _clear(masked)
        _add(gamma, out[chunk], masked)
        _multiply(shared[chunk], scale, scaled)
        _add(-gamma * shared_weight, scaled[: len(shared[chunk])], masked)
        for age in range(ages):
            _add(corrections[age], steps[newest_first[age]][chunk], masked)
        _multiply(masked[:n], free, out[chunk])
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


_CACHED_ROWS = 1024
_NO_SLOTS, _NO_VALUES = np.empty(0, np.int32), np.empty(0, np.float32)


class LaneView(Protocol):
    """What an exchange needs of a lane: its column and sorted rows in W, and its next point.

    `shifts[0]` is what centring the features has added to the point's intercept.
    """

    column: int
    slots: np.ndarray
    proposed: np.ndarray
    shifts: np.ndarray


def write_lanes(W: np.ndarray, lanes: Sequence[LaneView], run: Map = serial_map) -> None:
    if W.shape[1] == 1:
        W[:, 0][lanes[0].slots.astype(np.intp)] = lanes[0].proposed
    else:
        _exchange_all(W, lanes, [lane.proposed for lane in lanes], True, run)
    for lane in lanes:
        W[-1, lane.column] = float(lane.proposed[-1]) - lane.shifts[0]


def read_lanes(G: np.ndarray, lanes: Sequence[LaneView], run: Map = serial_map) -> list[np.ndarray]:
    if G.shape[1] == 1:
        return [G[:, 0].take(lanes[0].slots)]
    found = [np.empty(len(lane.slots), np.float32) for lane in lanes]
    _exchange_all(G, lanes, found, False, run)
    return found


def _exchange_all(
    matrix: np.ndarray, lanes: Sequence[LaneView], vectors: list[np.ndarray], write: bool, run: Map
) -> None:
    """Copy the lanes' compact vectors into W, or out of a matrix of its shape.

    Lane by lane, each would drag the whole matrix through the cache for one float a line, and
    threads would fight over those lines. So all lanes take their turn on one run of rows at a time.
    """
    # Tuples of one length, so that the kernel is compiled once.
    slots, values = [_NO_SLOTS] * WIDTHS[-1], [_NO_VALUES] * WIDTHS[-1]
    for lane, vector in zip(lanes, vectors, strict=True):
        slots[lane.column], values[lane.column] = lane.slots, vector
    arguments = matrix, tuple(slots), tuple(values), write
    over_ranges(run, len(matrix), lambda start, stop: _exchange(*arguments, start, stop))


@kernel()
def _exchange(
    matrix: np.ndarray,
    slots: tuple[np.ndarray, ...],
    values: tuple[np.ndarray, ...],
    write: bool,
    start: int,
    stop: int,
) -> None:
    done = np.zeros(matrix.shape[1], np.uint64)
    for lane in range(len(done)):
        done[lane] = _count_below(slots[lane], start)
    for first in range(start, stop, _CACHED_ROWS):
        beyond = min(first + _CACHED_ROWS, stop)
        for lane in range(len(done)):
            rows, vector, k = slots[lane], values[lane], done[lane]
            while k < uint64(len(rows)) and rows[k] < beyond:
                if write:
                    matrix[uint64(rows[k]), uint64(lane)] = vector[k]
                else:
                    vector[k] = matrix[uint64(rows[k]), uint64(lane)]
                k += uint64(1)
            done[lane] = k


@njit(inline="always")
def _count_below(rising: np.ndarray, limit: int) -> int:
    """`np.searchsorted`, which takes numba seconds to compile."""
    low, high = 0, len(rising)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rising[middle] < limit else (low, middle)
    return low
