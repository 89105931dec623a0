"""The fused pass on rows that all hold the same columns, which then share each read of W."""

import numpy as np
from numba import njit, uint64

from lassoflow.solvers.batch.logistic import STRIDE, apply_logistic
from lassoflow.solvers.batch.simd import load, splat, store

GROUP = 4


@njit(nogil=True, cache=True)
def pass_dense_rows(
    columns: np.ndarray,
    rows: np.ndarray,
    signed_weights: np.ndarray,
    W: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
    curvature: bool,
    lanes: tuple[int, ...],
) -> None:
    """The number of `rows` is a multiple of GROUP."""
    width = len(lanes)
    scores = np.empty(GROUP * STRIDE, np.float32)
    weights = np.empty(GROUP * STRIDE, np.float32)
    for first in range(0, len(rows), GROUP):
        x0, x1, x2, x3 = rows[first], rows[first + 1], rows[first + 2], rows[first + 3]
        s0 = s1 = s2 = s3 = load(W, W.size - width, lanes)
        for k in range(uint64(len(columns))):
            w = load(W, columns[k] * width, lanes)
            s0, s1, s2, s3 = s0 + w * x0[k], s1 + w * x1[k], s2 + w * x2[k], s3 + w * x3[k]
        for row, score in enumerate((s0, s1, s2, s3)):
            store(scores, row * width, score)
            store(weights, row * width, splat(signed_weights[first + row], lanes))
        apply_logistic(scores, weights, GROUP * width, curvature, sums)
        d0, d1 = load(scores, 0, lanes), load(scores, width, lanes)
        d2, d3 = load(scores, 2 * width, lanes), load(scores, 3 * width, lanes)
        for k in range(uint64(len(columns))):
            v0, v1, v2, v3, at = x0[k], x1[k], x2[k], x3[k], columns[k] * width
            if curvature:
                v0, v1, v2, v3 = v0 * v0, v1 * v1, v2 * v2, v3 * v3
            store(out, at, load(out, at, lanes) + d0 * v0 + d1 * v1 + d2 * v2 + d3 * v3)
