"""One read of the rows that serves every lane: losses, and gradients or Hessian diagonals.

W has one row for each feature, a last row of intercepts, and one column for each lane.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numba import float32, int32, njit, uint64

from lassoflow.solvers.batch.simd import load, multiply_add, prefetch, splat, store

WIDTHS = (1, 2, 4, 8, 16)
_CACHE_LINE = 64
_TILE_ROWS = 64
# Prefetching pays only once W has outgrown the core's own cache.
_PREFETCH_AHEAD, _CACHED_BYTES = 144, 1 << 20
# Columns come most frequent first. Sums for the first few move to float64 every so many rows.
_FREQUENT_COLUMNS = 512
_FOLD_ROWS = 16384

_EXP_SERIES = tuple(np.float32(np.log(2) ** k / np.prod(range(1, k + 1))) for k in range(7, -1, -1))
_ATANH_SERIES = tuple(np.float32(2 / k) for k in range(13, 0, -2))


@dataclass(frozen=True)
class PackedBlock:
    """Rows as the pass reads them; see `CsrBlock`. A row's weight carries its label's sign."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray | None
    signed_weights: np.ndarray


def lane_array(n_features: int, n_lanes: int) -> np.ndarray:
    """A zero W for at least `n_lanes` lanes, none of whose rows straddles a cache line."""
    width = next(width for width in WIDTHS if width >= n_lanes)
    size = (n_features + 1) * width
    padded = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -padded.ctypes.data % _CACHE_LINE // 4
    return padded[start : start + size].reshape(-1, width)


def fused_pass(
    blocks: Iterable[PackedBlock], W: np.ndarray, out: np.ndarray, curvature: bool = False
) -> np.ndarray:
    """Each lane's summed loss. `out`, all zeros, receives the gradient or Hessian's diagonal."""
    lanes = (0,) * W.shape[1]
    frequent = out[:_FREQUENT_COLUMNS]
    folded = np.zeros(frequent.shape)
    sums = np.zeros((2, _TILE_ROWS * len(lanes)))
    for block in blocks:
        for start in range(0, len(block.signed_weights), _FOLD_ROWS):
            _pass_rows(
                block.indptr[start : start + _FOLD_ROWS + 1],
                block.indices,
                block.values,
                block.signed_weights[start : start + _FOLD_ROWS],
                W,
                out,
                sums,
                curvature,
                lanes,
            )
            folded += frequent
            frequent.fill(0)
    frequent[:] = folded
    losses, out[-1] = sums.reshape(2, _TILE_ROWS, -1).sum(axis=1)
    return losses


@njit(nogil=True, cache=True)
def _pass_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray | None,
    signed_weights: np.ndarray,
    W: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
    curvature: bool,
    lanes: tuple[int, ...],
) -> None:
    width = len(lanes)
    # As rows of one array, these made the pass three times slower.
    scores = np.empty(_TILE_ROWS * width, np.float32)
    weights = np.empty(_TILE_ROWS * width, np.float32)
    spare = np.empty(_TILE_ROWS * width, np.float32)
    intercepts = load(W, W.size - width, lanes)
    one = splat(1.0, lanes)
    reach = _PREFETCH_AHEAD if W.nbytes > _CACHED_BYTES else 0
    for first in range(0, len(signed_weights), _TILE_ROWS):
        n_rows = min(_TILE_ROWS, len(signed_weights) - first)
        ahead = uint64(min(reach, len(indices) - indptr[first + n_rows]))
        for row in range(n_rows):
            # Two running sums take turns, so that neither waits for its last addition.
            even, odd = intercepts, splat(0.0, lanes)
            for k in range(uint64(indptr[first + row]), uint64(indptr[first + row + 1])):
                if width >= 4 and ahead:
                    prefetch(W, indices[k + ahead] * width)
                x = one if values is None else splat(values[k], lanes)
                even, odd = odd, multiply_add(x, load(W, indices[k] * width, lanes), even)
            store(scores, row * width, multiply_add(one, even, odd))
            store(weights, row * width, splat(signed_weights[first + row], lanes))
        _logistic(scores, weights, spare, n_rows * width, curvature, sums[0], sums[1])
        for row in range(n_rows):
            derivative = load(scores, row * width, lanes)
            for k in range(uint64(indptr[first + row]), uint64(indptr[first + row + 1])):
                if width >= 4 and ahead:
                    prefetch(out, indices[k + ahead] * width)
                if values is None:
                    x = one
                else:
                    x = splat(values[k] * values[k] if curvature else values[k], lanes)
                at = indices[k] * width
                store(out, at, multiply_add(x, derivative, load(out, at, lanes)))


@njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
def _logistic(
    scores: np.ndarray,
    signed_weights: np.ndarray,
    spare: np.ndarray,
    count: int,
    curvature: bool,
    losses: np.ndarray,
    derivatives: np.ndarray,
) -> None:
    """Replace scores by the loss's first or second derivative, and add both to running sums.

    One loop would be a long chain of dependent steps, in vectors that its float64 sums halve.
    """
    zero, one = float32(0), float32(1)
    for k in range(count):
        spare[k] = _exp_of_minus(abs(scores[k]))
    for k in range(count):
        weight, tail = signed_weights[k], spare[k]
        margin = scores[k] if weight > zero else -scores[k]
        large = one / (one + tail)
        small = tail * large
        slope = -weight * (small if margin > zero else large)
        scores[k] = abs(weight) * small * large if curvature else slope
        spare[k] = abs(weight) * (_log1p(tail) + (zero if margin > zero else -margin))
    for k in range(count):
        derivatives[k] += scores[k]
        losses[k] += spare[k]


@njit(inline="always")
def _exp_of_minus(x: float) -> float:
    """exp(−x) for x ≥ 0, floored at e⁻⁴⁰ so that no later product is a slow subnormal."""
    exponent = (x if x < float32(40) else float32(40)) * float32(-1.4426950408889634)
    whole = int32(exponent - float32(0.5))
    fraction = exponent - float32(whole)
    power = float32(0)
    for coefficient in _EXP_SERIES:
        power = power * fraction + coefficient
    return power * np.int32((whole + 127) << 23).view(np.float32)


@njit(inline="always")
def _log1p(x: float) -> float:
    """log(1 + x) for x in [0, 1], as 2·atanh(x / (2 + x))."""
    ratio = x / (float32(2) + x)
    series = float32(0)
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return ratio * series
