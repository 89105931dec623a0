"""One read of the rows that serves every lane: losses, and gradients or Hessian diagonals.

W has one row for each feature, a last row of intercepts, and one column for each lane.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numba import njit, uint64

from lassoflow.solvers.batch.dense_pass import GROUP, pass_dense_rows
from lassoflow.solvers.batch.logistic import STRIDE, apply_logistic
from lassoflow.solvers.batch.simd import load, prefetch, splat, store

WIDTHS = (1, 2, 4, 8, 16)
_CACHE_LINE = 64
_TILE_ROWS = 64
# Prefetching pays only once W has outgrown the core's own cache.
_PREFETCH_AHEAD, _CACHED_BYTES = 96, 2 << 20
# Columns come most frequent first. Sums for the first few move to float64 every so many rows.
_FREQUENT_COLUMNS = 512
_FOLD_ROWS = 16384


@dataclass(frozen=True)
class PackedBlock:
    """Rows as the pass reads them; see `CsrBlock`. A row's weight carries its label's sign.

    In a `dense` block, every row holds the same columns in the same order.
    """

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray | None
    signed_weights: np.ndarray
    dense: bool = False


def lane_array(n_features: int, n_lanes: int) -> np.ndarray:
    """A zero W for at least `n_lanes` lanes, none of whose rows straddles a cache line."""
    width = next(width for width in WIDTHS if width >= n_lanes)
    return aligned_zeros(n_features + 1, width, np.float32)


def aligned_zeros(n_rows: int, width: int, dtype: type = np.float64) -> np.ndarray:
    """A matrix that starts where a cache line does."""
    padded: np.ndarray = np.zeros(n_rows * width + _CACHE_LINE, dtype)
    start = -padded.__array_interface__["data"][0] % _CACHE_LINE // padded.itemsize
    return padded[start : start + n_rows * width].reshape(n_rows, width)


def fused_pass(
    blocks: Iterable[PackedBlock], W: np.ndarray, out: np.ndarray, curvature: bool = False
) -> np.ndarray:
    """Each lane's summed loss. `out`, all zeros, receives the gradient or Hessian's diagonal."""
    lanes = (0,) * W.shape[1]
    frequent = out[:_FREQUENT_COLUMNS]
    folded = np.zeros(frequent.shape)
    sums = np.zeros((2, STRIDE))
    shared = W, out, sums, curvature, lanes
    for block in blocks:
        for start in range(0, len(block.signed_weights), _FOLD_ROWS):
            indptr = block.indptr[start : start + _FOLD_ROWS + 1]
            weights = block.signed_weights[start : start + _FOLD_ROWS]
            if block.dense and block.values is not None:
                n_rows, length = len(weights) // GROUP * GROUP, block.indptr[1]
                rows = block.values.reshape(-1, length)[start:][:n_rows]
                pass_dense_rows(block.indices[:length], rows, weights, *shared)
                indptr, weights = indptr[n_rows:], weights[n_rows:]
            _pass_rows(indptr, block.indices, block.values, weights, *shared)
            folded += frequent
            frequent.fill(0)
    frequent[:] = folded
    losses, out[-1] = sums.reshape(2, -1, len(lanes)).sum(axis=1)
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
    # Keep these apart: as rows of one array they make the pass three times slower.
    scores = np.empty(_TILE_ROWS * width, np.float32)
    weights = np.empty(_TILE_ROWS * width, np.float32)
    intercepts = load(W, W.size - width, lanes)
    reach = _PREFETCH_AHEAD if W.nbytes > _CACHED_BYTES else 0
    # Unsigned positions spare each access a test for a negative one.
    for first in range(0, len(signed_weights), _TILE_ROWS):
        bounds, signed = indptr[first : first + _TILE_ROWS + 1], signed_weights[first:]
        n_rows, ahead = uint64(len(bounds) - 1), uint64(min(reach, len(indices) - bounds[-1]))
        for row in range(n_rows):
            # Two running sums take turns, so that neither waits for its last addition.
            even, odd = intercepts, splat(0.0, lanes)
            for k in range(uint64(bounds[row]), uint64(bounds[row + uint64(1)])):
                if ahead:
                    prefetch(W, indices[k + ahead] * width)
                term = load(W, indices[k] * width, lanes)
                even, odd = odd, even + (term if values is None else term * values[k])
            store(scores, row * width, even + odd)
            store(weights, row * width, splat(signed[row], lanes))
        apply_logistic(scores, weights, (len(bounds) - 1) * width, curvature, sums)
        for row in range(n_rows):
            derivative = load(scores, row * width, lanes)
            for k in range(uint64(bounds[row]), uint64(bounds[row + uint64(1)])):
                if ahead:
                    prefetch(out, indices[k + ahead] * width)
                if values is None:
                    term = derivative
                else:
                    term = derivative * (values[k] * values[k] if curvature else values[k])
                at = indices[k] * width
                store(out, at, load(out, at, lanes) + term)
