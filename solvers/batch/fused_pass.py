"""One read of the rows that serves every lane: losses, and gradients or Hessian diagonals.

W has one row for each feature, a last row of intercepts, and one column for each lane.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from lassoflow.solvers.batch.dense_pass import DenseRows, pass_dense_rows
from lassoflow.solvers.batch.logistic import STRIDE
from lassoflow.solvers.batch.row_pass import SparseRows, pass_rows
from lassoflow.solvers.batch.tile_pass import pass_tiles
from lassoflow.solvers.batch.tiles import TILE_ROWS, Tiles

WIDTHS = (1, 2, 4, 8, 16)
_CACHE_LINE = 64
# Columns come most frequent first. Sums for the first few move to float64 every so often.
_FREQUENT_COLUMNS = 512
_FOLD_ROWS, _FOLD_TILES = 16384, 32

Block = Tiles | DenseRows | SparseRows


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
    blocks: Iterable[Block], W: np.ndarray, out: np.ndarray, curvature: bool = False
) -> np.ndarray:
    """Each lane's summed loss. `out`, all zeros, receives the gradient or Hessian's diagonal."""
    lanes = (0,) * W.shape[1]
    frequent = out[:_FREQUENT_COLUMNS]
    folded = np.zeros(frequent.shape)
    sums = np.zeros((2, STRIDE))
    for block in blocks:
        for kernel in _kernels(block, len(lanes)):
            kernel(W, out, sums, curvature, lanes)
            folded += frequent
            frequent.fill(0)
    frequent[:] = folded
    losses, out[-1] = sums.reshape(2, -1, len(lanes)).sum(axis=1)
    return losses


def _kernels(block: Block, width: int) -> Iterator[Callable[..., None]]:
    """The block's kernel, bound to each stretch of rows between two folds."""
    weights = block.signed_weights
    if isinstance(block, Tiles):
        scores = aligned_zeros(min(TILE_ROWS, len(weights)) + STRIDE, width, np.float32).ravel()
        for first in range(0, len(block.firsts) - 1, _FOLD_TILES):
            firsts = block.firsts[first : first + _FOLD_TILES + 1]
            yield partial(pass_tiles, firsts, block.runs, block.rows, block.values, weights, scores)
        return
    for first in range(0, len(weights), _FOLD_ROWS):
        own = slice(first, first + _FOLD_ROWS)
        if isinstance(block, DenseRows):
            yield partial(pass_dense_rows, block.columns, block.values[own], weights[own])
        else:
            indptr = block.indptr[first : first + _FOLD_ROWS + 1]
            yield partial(pass_rows, indptr, block.indices, block.values, weights[own])
