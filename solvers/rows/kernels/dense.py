"""Rows that all hold the same columns, and the fused pass on them: they share each read of W."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numba import njit, uint64

from lassoflow.solvers.loss import STRIDE, apply_logistic
from lassoflow.solvers.rows.kernels.simd import load, splat, store
from lassoflow.solvers.rows.kernels.sparse import SparseRows
from lassoflow.solvers.rows.kernels.tiles import Allocate

GROUP = 4
_FEWEST_COLUMNS = 64


def is_dense(rows: SparseRows, position: np.ndarray) -> bool:
    """Whether the rows hold the same columns in the same order, and many have a `position`."""
    lengths = np.diff(rows.indptr)
    if rows.values is None or not len(lengths) or lengths.min() < lengths.max():
        return False
    columns = rows.indices[rows.indptr[0] : rows.indptr[-1]].reshape(len(lengths), lengths[0])
    return bool(
        np.count_nonzero(position[columns[0]] >= 0) >= _FEWEST_COLUMNS
        and np.array_equal(columns[0], columns[-1])
        and np.array_equal(columns.min(axis=0), columns.max(axis=0))
    )


@dataclass(frozen=True)
class DenseRows:
    """The rows that have weight, and then empty ones up to a multiple of GROUP."""

    columns: np.ndarray
    values: np.ndarray
    signed_weights: np.ndarray

    @classmethod
    def from_rows(
        cls,
        source: SparseRows,
        pieces: Iterable[SparseRows],
        position: np.ndarray,
        allocate: Allocate,
    ) -> "DenseRows":
        """`pieces` are the rows of `source`, with their columns moved to `position`."""
        columns = position[source.indices[source.indptr[0] : source.indptr[1]]]
        columns, weights = columns[columns >= 0], source.signed_weights[source.signed_weights != 0]
        weights = np.pad(weights, (0, -len(weights) % GROUP))
        values, filled = allocate(len(weights) * len(columns), np.float32), 0
        for piece in pieces:
            values[filled : filled + piece.n_entries] = piece.values
            filled += piece.n_entries
        values[filled:] = 0
        return cls(columns, values.reshape(len(weights), len(columns)), weights)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def restrict(self, position: np.ndarray, allocate: Allocate) -> "DenseRows":
        """Renumber the columns, and drop those that go to −1."""
        kept = np.flatnonzero(position[self.columns] >= 0)
        shape = len(self.values), len(kept)
        values = allocate(shape[0] * shape[1], np.float32).reshape(shape)
        self.values.take(kept, axis=1, out=values, mode="clip")  # the default would buffer `out`
        return DenseRows(position[self.columns[kept]], values, self.signed_weights)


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
