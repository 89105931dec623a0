"""Sparse rows as they come, and the fused pass on them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numba import njit, uint64

from lassoflow.solvers.loss import apply_logistic
from lassoflow.solvers.rows.kernels.simd import load, prefetch, splat, store

_LOSS_ROWS = 64
# Prefetching pays only once W has outgrown the core's own cache.
_PREFETCH_AHEAD, _CACHED_BYTES = 96, 2 << 20


@dataclass(frozen=True)
class SparseRows:
    """As `CsrBlock`, but `indptr` may start anywhere, and a weight carries its label's sign."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray | None
    signed_weights: np.ndarray

    @property
    def n_entries(self) -> int:
        return int(self.indptr[-1] - self.indptr[0])

    def split(self, n_entries: float, n_rows: float = math.inf) -> list["SparseRows"]:
        """The first rows, with about so many entries, then any others. They share the arrays."""
        indptr, weights = self.indptr, self.signed_weights
        cut = int(min(len(weights), n_rows))
        if indptr[cut] - indptr[0] > n_entries:
            cut = int(np.searchsorted(indptr, indptr[0] + math.ceil(n_entries)))
        if cut == len(weights):
            return [self]
        halves = (indptr[: cut + 1], weights[:cut]), (indptr[cut:], weights[cut:])
        return [replace(self, indptr=at, signed_weights=own) for at, own in halves]

    def pieces(self, n_entries: int, n_rows: float = math.inf) -> Iterator["SparseRows"]:
        rest = [self]
        while rest:
            piece, *rest = rest[0].split(n_entries, n_rows)
            yield piece


@njit(nogil=True, cache=True)
def pass_rows(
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
    scores = np.empty(_LOSS_ROWS * width, np.float32)
    weights = np.empty(_LOSS_ROWS * width, np.float32)
    intercepts = load(W, W.size - width, lanes)
    reach = _PREFETCH_AHEAD if W.nbytes > _CACHED_BYTES else 0
    # Unsigned positions spare each access a test for a negative one.
    for first in range(0, len(signed_weights), _LOSS_ROWS):
        bounds, signed = indptr[first : first + _LOSS_ROWS + 1], signed_weights[first:]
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
