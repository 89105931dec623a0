"""Stands a few made-up rows in for many, which the squared error cannot tell apart."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.linalg import helmert

from lassoflow.solvers.losses.interface import Loss
from lassoflow.solvers.rows.arrays import ArrayRows

_PRODUCTS_AN_ENTRY = 1000  # in a dense product, which take about as long as a path's passes
_CELLS_AT_ONCE = 1 << 18
_ROUNDING = 1e-13
_JITTER = 1e-10  # lets dependent columns through Cholesky's method


def condensed(rows: ArrayRows, loss: Loss) -> ArrayRows:
    """Rows on which every model has the same summed loss: d + 2 of them, where that saves time.

    The squared error depends only on the means and covariances of the features and the label.
    """
    (height, width), nnz = rows.X.shape, rows.X.nnz
    is_narrow = 2 * (width + 2) ** 2 <= nnz and height * width**2 <= _PRODUCTS_AN_ENTRY * nnz
    if loss.link != "identity" or not is_narrow:
        return rows
    labels = rows.codes if rows.offsets is None else rows.codes - rows.offsets
    total = rows.weights.sum()
    shares = rows.weights / total
    means = np.append(rows.X.T @ shares, labels @ shares)
    covariances, step = np.zeros((width + 1, width + 1)), _CELLS_AT_ONCE // width + width
    for start in range(0, height, step):
        span = slice(start, start + step)
        cells = np.column_stack([rows.X[span].toarray(), labels[span]])
        cells -= means
        cells *= np.sqrt(shares[span, None])
        covariances += cells.T @ cells
    scales = np.sqrt(covariances.diagonal())
    divisors, count = np.where(scales > 0, scales, 1), width + 2
    correlations = covariances / divisors / divisors[:, None] + _JITTER * np.eye(width + 1)
    # Helmert's vectors are orthonormal and each sums to 0, so the means stay where they are.
    cells = means + count**0.5 * helmert(count).T @ np.linalg.cholesky(correlations).T * scales
    # Identical columns must stay so to the last digit, for L1 to keep only one of them.
    are_copies = (correlations > 1 - _ROUNDING) & (means[:, None] == means)
    are_copies &= np.isclose(scales[:, None], scales, rtol=_ROUNDING, atol=0)
    cells = cells[:, (are_copies | np.eye(width + 1, dtype=bool)).argmax(axis=0)]
    X, weights = sp.csr_matrix(cells[:, :-1]), np.full(count, total / count)
    return replace(rows, X=X, codes=cells[:, -1].copy(), weights=weights, offsets=None)
