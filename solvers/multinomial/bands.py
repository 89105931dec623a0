"""Products with the softmax loss's Hessian, in float32 and on threads.

A frequent feature has weights for most classes, so one read of its column serves a band of them.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from lassoflow.core.kernels import kernel
from lassoflow.solvers.multinomial.kernels import BlockColumns
from lassoflow.solvers.multinomial.packed import BAND, LANES
from lassoflow.solvers.multinomial.problem import BlockProblem
from lassoflow.solvers.rows.kernels.simd import load, splat, store
from lassoflow.solvers.rows.packed import aligned_zeros

PIECES = 2  # of a band's features; fixed, so that the sums do not depend on the threads


class _Piece(NamedTuple):
    """Some features of a band: their weights' positions in the system, and places in `vectors`."""

    band: int
    features: np.ndarray
    positions: np.ndarray
    places: np.ndarray
    vectors: np.ndarray  # (features, BAND), flat
    scores: np.ndarray  # (rows, BAND), flat


class BandedHessian:
    """The Hessian in the weights with these keys, at these (K, rows) probabilities."""

    def __init__(self, problem: BlockProblem, keys: np.ndarray, probabilities: np.ndarray) -> None:
        self._problem, (n_classes, n_rows) = problem, probabilities.shape
        n_bands = -(-n_classes // BAND)
        padded = np.zeros((n_bands * BAND, n_rows), np.float32)
        padded[:n_classes] = probabilities
        # So small a probability adds nothing, and its products would be slow subnormal numbers.
        padded[padded < 1e-15] = 0
        self._probabilities = padded.reshape(n_bands, BAND, n_rows).transpose(0, 2, 1).copy()
        # Aligned, so that no row's vector straddles two cache lines.
        scores = aligned_zeros(n_bands * PIECES * n_rows, BAND, np.float32)
        self._scores = scores.reshape(n_bands, PIECES, n_rows, BAND)
        self._products = aligned_zeros(n_bands * n_rows, BAND, np.float32).reshape(
            self._probabilities.shape
        )
        columns, classes = np.divmod(keys, n_classes)
        bands, lengths = classes // BAND, np.diff(problem.columns.indptr)
        self._pieces = []
        for band in range(n_bands):
            positions = np.flatnonzero(bands == band)
            is_first = np.diff(columns[positions], prepend=-1) > 0
            work = np.cumsum(lengths[columns[positions]] * is_first)
            shares = (work - 1) * PIECES // work.max(initial=1)
            for at in np.unique(shares):
                share, firsts = positions[shares == at], is_first[shares == at]
                places = (np.cumsum(firsts) - 1) * BAND + classes[share] % BAND
                features, scores = columns[share[firsts]], self._scores[band, at].ravel()
                vectors = np.empty(len(features) * BAND, np.float32)
                self._pieces.append(_Piece(band, features, share, places, vectors, scores))

    def times(self, vector: np.ndarray) -> np.ndarray:
        columns, product = self._problem.columns, np.empty_like(vector)
        size = np.abs(vector).max() or 1.0  # so that float32 can hold it

        def spread(piece: _Piece) -> None:
            piece.vectors.fill(0)
            piece.vectors[piece.places] = vector[piece.positions] / size
            _scores_of(columns, piece.features, piece.vectors, piece.scores)

        def gather(piece: _Piece) -> None:
            _sums_of(columns, piece.features, products[piece.band].ravel(), piece.vectors)
            product[piece.positions] = piece.vectors[piece.places]

        self._problem.rows.run(spread, self._pieces)
        products = self._scores.sum(axis=1, out=self._products)
        _apply_hessians(products, self._probabilities, columns.row_weights)
        self._problem.rows.run(gather, self._pieces)
        return product * size


@kernel()
def _scores_of(
    columns: BlockColumns, features: np.ndarray, vectors: np.ndarray, out: np.ndarray
) -> None:
    indptr, rows, values = columns.indptr, columns.rows, columns.values
    out[:] = 0
    for at, j in enumerate(features):
        weights = load(vectors, at * BAND, LANES)
        for t in range(uint64(indptr[j]), uint64(indptr[j + 1])):
            place = rows[t] * BAND
            store(out, place, load(out, place, LANES) + weights * float32(values[t]))


@kernel()
def _sums_of(
    columns: BlockColumns, features: np.ndarray, terms: np.ndarray, out: np.ndarray
) -> None:
    indptr, rows, values = columns.indptr, columns.rows, columns.values
    for at, j in enumerate(features):
        even = odd = splat(0.0, LANES)  # they take turns, so that neither waits for its last sum
        for t in range(uint64(indptr[j]), uint64(indptr[j + 1])):
            even, odd = odd, even + load(terms, rows[t] * BAND, LANES) * float32(values[t])
        store(out, at * BAND, even + odd)


@kernel()
def _apply_hessians(scores: np.ndarray, probabilities: np.ndarray, row_weights: np.ndarray) -> None:
    """Multiplies each row's scores by its loss's Hessian, weight · (diag(p) - p pᵀ)."""
    for row in range(scores.shape[1]):
        mean = total = 0.0
        for band in range(len(scores)):
            for lane in range(BAND):
                mean += np.float64(scores[band, row, lane]) * probabilities[band, row, lane]
                total += probabilities[band, row, lane]
        mean /= total  # else rounding gives curvature to a row that is all but decided
        for band in range(len(scores)):
            for lane in range(BAND):
                scale = row_weights[row] * probabilities[band, row, lane]
                scores[band, row, lane] = scale * (scores[band, row, lane] - mean)
