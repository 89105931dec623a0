"""Rows stored one after another, sparse or all with the same columns, and their fused passes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numba import uint64

from lassoflow.core.kernels import kernel
from lassoflow.solvers.losses.fused import STRIDE, apply_loss, empty_responses
from lassoflow.solvers.losses.interface import Loss
from lassoflow.solvers.rows.csr import Allocate
from lassoflow.solvers.rows.kernels.simd import load, prefetch, splat, store

_LOSS_ROWS = 64
# Prefetching pays only once W has outgrown the core's own cache.
_PREFETCH_AHEAD, _CACHED_BYTES = 96, 2 << 20


@dataclass(frozen=True)
class SparseRows:
    """As `CsrBlock`, but `indptr` may start anywhere, and each row has a `RESPONSE` record."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray | None
    responses: np.ndarray

    @property
    def n_entries(self) -> int:
        return int(self.indptr[-1] - self.indptr[0])

    def split(self, n_entries: float, n_rows: float = math.inf) -> list["SparseRows"]:
        """The first rows, with about so many entries, then any others. They share the arrays."""
        indptr, responses = self.indptr, self.responses
        cut = int(min(len(responses), n_rows))
        if indptr[cut] - indptr[0] > n_entries:
            cut = int(np.searchsorted(indptr, indptr[0] + math.ceil(n_entries)))
        if cut == len(responses):
            return [self]
        halves = (indptr[: cut + 1], responses[:cut]), (indptr[cut:], responses[cut:])
        return [replace(self, indptr=at, responses=half) for at, half in halves]

    def pieces(self, n_entries: int, n_rows: float = math.inf) -> Iterator["SparseRows"]:
        rest = [self]
        while rest:
            piece, *rest = rest[0].split(n_entries, n_rows)
            yield piece


@kernel()
def pass_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray | None,
    responses: np.ndarray,
    loss: Loss,
    W: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
    curvature: bool,
    lanes: tuple[int, ...],
) -> None:
    width = len(lanes)
    scores = np.empty(_LOSS_ROWS * width, np.float32)
    intercepts = load(W, W.size - width, lanes)
    reach = _PREFETCH_AHEAD if W.nbytes > _CACHED_BYTES else 0
    # Unsigned positions spare each access a test for a negative one.
    for first in range(0, len(responses), _LOSS_ROWS):
        bounds = indptr[first : first + _LOSS_ROWS + 1]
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
        # The cast spares numba from compiling the loss for each width.
        apply_loss(
            loss, responses[first : first + _LOSS_ROWS], scores, np.intp(width), curvature, sums
        )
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
    responses: np.ndarray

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
        columns, weighted = columns[columns >= 0], source.responses[source.responses["weight"] != 0]
        responses = empty_responses(len(weighted) + -len(weighted) % GROUP)
        responses[: len(weighted)] = weighted
        values, filled = allocate(len(responses) * len(columns), np.float32), 0
        for piece in pieces:
            values[filled : filled + piece.n_entries] = piece.values
            filled += piece.n_entries
        values[filled:] = 0
        return cls(columns, values.reshape(len(responses), len(columns)), responses)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def restrict(self, position: np.ndarray, allocate: Allocate) -> "DenseRows":
        """Renumber the columns, and drop those that go to −1."""
        kept = np.flatnonzero(position[self.columns] >= 0)
        shape = len(self.values), len(kept)
        values = allocate(shape[0] * shape[1], np.float32).reshape(shape)
        self.values.take(kept, axis=1, out=values, mode="clip")  # the default would buffer `out`
        return DenseRows(position[self.columns[kept]], values, self.responses)


@kernel()
def pass_dense_rows(
    columns: np.ndarray,
    rows: np.ndarray,
    responses: np.ndarray,
    loss: Loss,
    W: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
    curvature: bool,
    lanes: tuple[int, ...],
) -> None:
    width = len(lanes)
    scores = np.empty(GROUP * STRIDE, np.float32)
    for first in range(0, len(rows), GROUP):
        x0, x1, x2, x3 = rows[first], rows[first + 1], rows[first + 2], rows[first + 3]
        s0 = s1 = s2 = s3 = load(W, W.size - width, lanes)
        for k in range(uint64(len(columns))):
            w = load(W, columns[k] * width, lanes)
            s0, s1, s2, s3 = s0 + w * x0[k], s1 + w * x1[k], s2 + w * x2[k], s3 + w * x3[k]
        for row, score in enumerate((s0, s1, s2, s3)):
            store(scores, row * width, score)
        apply_loss(loss, responses[first : first + GROUP], scores, np.intp(width), curvature, sums)
        d0, d1 = load(scores, 0, lanes), load(scores, width, lanes)
        d2, d3 = load(scores, 2 * width, lanes), load(scores, 3 * width, lanes)
        for k in range(uint64(len(columns))):
            v0, v1, v2, v3, at = x0[k], x1[k], x2[k], x3[k], columns[k] * width
            if curvature:
                v0, v1, v2, v3 = v0 * v0, v1 * v1, v2 * v2, v3 * v3
            store(out, at, load(out, at, lanes) + d0 * v0 + d1 * v1 + d2 * v2 + d3 * v3)
