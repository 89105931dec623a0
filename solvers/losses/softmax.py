"""The softmax loss's step in a fused pass. It couples the classes' scores, so it is no `Loss`."""

import math

import numpy as np
from numba import float32, uint64

from lassoflow.core.kernels import kernel
from lassoflow.solvers.losses.fused import LANES, STRIDE, exp_of_minus
from lassoflow.solvers.rows.kernels.simd import REORDER, absolute, load, store


@kernel(error_model="numpy", fastmath=REORDER)
def apply_softmax(
    scores: np.ndarray, responses: np.ndarray, curvature: bool, sums: np.ndarray
) -> float:
    """Replace scores by the loss's first or second derivative. Returns the summed loss.

    `sums` has a place for each class, in rows of some width. Each row of `scores` holds those
    classes' scores, for one row of the data after another, and a multiple of STRIDE in all.
    """
    (n_bands, width), loss = sums.shape, 0.0
    for row in range(len(responses)):
        at, top = uint64(row * width), scores[0, row * width]
        for band in range(n_bands):
            for lane in range(uint64(width)):
                top = max(top, scores[band, at + lane])
        for band in range(n_bands):
            for lane in range(uint64(width)):
                scores[band, at + lane] = top - scores[band, at + lane]
        band, lane = divmod(int(responses[row].label), width)
        loss += responses[row].weight * np.float64(scores[band, row * width + lane])
    for band_scores in scores:
        for k in range(0, len(responses) * width, STRIDE):
            store(band_scores, k, exp_of_minus(absolute(load(band_scores, k, LANES))))
    for row in range(len(responses)):
        at, weight = uint64(row * width), responses[row].weight
        label = int(responses[row].label)
        true_band, true_at = label // width, row * width + label % width
        # Summed apart, the other classes' share keeps its digits where it is tiny.
        true, others = scores[true_band, true_at], float32(0)
        scores[true_band, true_at] = 0
        for band in range(n_bands):
            for lane in range(uint64(width)):
                others += scores[band, at + lane]
        loss += weight * math.log(np.float64(true) + others)
        scale = float32(1) / (true + others)
        for band in range(n_bands):
            for lane in range(uint64(width)):
                probability = scores[band, at + lane] * scale
                rest = max(float32(1) - probability, float32(1e-7)) if curvature else float32(1)
                scores[band, at + lane] = weight * probability * rest
        scores[true_band, true_at] = weight * others * scale * (true * scale if curvature else -1)
        for band in range(n_bands):
            for lane in range(uint64(width)):
                sums[band, lane] += scores[band, at + lane]
    return loss
