"""A shard's chosen columns, renumbered from 0 and in float32, as the fused pass reads them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from lassoflow.solvers.batch import row_kernels
from lassoflow.solvers.batch.fused_pass import PackedBlock, fused_pass, lane_array

# Gives an uninitialised array of a length and dtype, on the heap or mapped from disk.
Allocate = Callable[[int, Any], np.ndarray]

# A view converts this many entries at a time, which stay in the cache for the pass.
_VIEW_ENTRIES = 1 << 18


@dataclass(frozen=True)
class Conversion:
    """Where each column goes, or −1, and what is subtracted from it there."""

    position: np.ndarray
    offsets: np.ndarray | None = None

    def then(self, columns: np.ndarray, n_features: int) -> "Conversion":
        # One place more, so that −1 leads to −1.
        position = positions(columns, n_features + 1)[self.position]
        return Conversion(position, None if self.offsets is None else self.offsets[columns])

    def copy(self, block: PackedBlock, allocate: Allocate, *, lasting: bool) -> PackedBlock:
        """A `lasting` copy is read many times, so it may reorder its rows for speed."""
        # Sized for every entry, which saves a counting pass: pages never written cost nothing.
        room = int(block.indptr[-1] - block.indptr[0]) + 1
        indptr, indices = np.empty_like(block.indptr), allocate(room, np.int32)
        has_values = block.values is not None or self.offsets is not None
        values = allocate(room * has_values, np.float32)
        source = block.indptr, block.indices, block.values, block.signed_weights
        row_kernels.copy_columns(*source, self.position, indptr, indices, values)
        indices, values = indices[: indptr[-1]], values[: indptr[-1]]
        if self.offsets is not None:
            np.subtract(1 if block.values is None else values, self.offsets[indices], out=values)
        weights = block.signed_weights
        if lasting and len(indices) < row_kernels.SHORT_ROW * len(weights):
            weights = weights.copy()
            row_kernels.sort_rows_by_length(indptr, indices, values, weights)
        kept_values = frozen(values) if has_values else None
        return PackedBlock(frozen(indptr), frozen(indices), kept_values, weights)


@dataclass(frozen=True)
class PackedShard:
    """A copy or, with a `pending` conversion, a view that converts the rows as it reads them."""

    blocks: Sequence[PackedBlock]
    n_features: int
    allocate: Allocate
    pending: Conversion | None = None

    def copied(self) -> "PackedShard":
        if self.pending is None:
            return self
        blocks = [self.pending.copy(block, self.allocate, lasting=True) for block in self.blocks]
        return PackedShard(blocks, self.n_features, self.allocate)

    def restrict(self, columns: np.ndarray) -> "PackedShard":
        if self.pending is None:
            pending = Conversion(positions(columns, self.n_features))
        else:
            pending = self.pending.then(columns, self.n_features)
        return replace(self, n_features=len(columns), pending=pending).copied()

    def evaluate(self, W: np.ndarray, curvature: bool) -> tuple[np.ndarray, np.ndarray]:
        out = lane_array(self.n_features, W.shape[1])
        return fused_pass(self._converted(), W, out, curvature), out

    def _converted(self) -> Iterator[PackedBlock]:
        if self.pending is None:
            yield from self.blocks
            return
        for block in self.blocks:
            starts = np.searchsorted(block.indptr, np.arange(1, block.indptr[-1], _VIEW_ENTRIES))
            for start, stop in pairwise(np.unique([0, *starts[1:], len(block.signed_weights)])):
                indptr, weights = block.indptr[start : stop + 1], block.signed_weights[start:stop]
                rows = PackedBlock(indptr, block.indices, block.values, weights)
                yield self.pending.copy(rows, np.empty, lasting=False)


def positions(columns: np.ndarray, n_features: int) -> np.ndarray:
    position = np.full(n_features, -1, np.int32)
    position[columns] = np.arange(len(columns), dtype=np.int32)
    return position


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. numba compiles again for each mix of writable and read-only arrays."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.flags.writeable = False
    return view
