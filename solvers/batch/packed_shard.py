"""A shard's chosen columns, renumbered from 0 and in float32, as the fused pass reads them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lassoflow.solvers.batch import row_kernels
from lassoflow.solvers.batch.fused_pass import PackedBlock, fused_pass, lane_array
from lassoflow.solvers.csr import frozen

# Gives an uninitialised array of a length and dtype, on the heap or mapped from disk.
Allocate = Callable[[int, Any], np.ndarray]

# A view converts this many entries at a time, which stay in the cache for the pass.
_VIEW_ENTRIES = 1 << 18
# A copy stops once it fills this share of its room.
_FULL = 0.98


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
        if lasting and has_values and _is_dense(indices, np.diff(indptr)[weights != 0]):
            # Rows of no weight were left empty, and now go altogether.
            weights, indptr = weights[weights != 0], np.unique(indptr)
            return PackedBlock(frozen(indptr), frozen(indices), frozen(values), weights, True)
        if lasting and len(indices) < row_kernels.SHORT_ROW * len(weights):
            weights = weights.copy()
            row_kernels.sort_rows_by_length(indptr, indices, values, weights)
        kept_values = frozen(values) if has_values else None
        return PackedBlock(frozen(indptr), frozen(indices), kept_values, weights)


@dataclass(frozen=True)
class PackedShard:
    """Rows in `blocks`, and `unconverted` rows, which each pass converts as it reads them.

    A view has only the latter. Its copies take about `room` bytes at most, and leave the rest so.
    """

    n_features: int
    allocate: Allocate
    blocks: Sequence[PackedBlock] = ()
    unconverted: Sequence[PackedBlock] = ()
    conversion: Conversion | None = None
    room: float = math.inf

    def copied(self) -> "PackedShard":
        if self.conversion is None:
            return self
        blocks, rest, spent = list(self.blocks), list(self.unconverted), 0
        while rest and spent < _FULL * self.room:
            # Pieces are as large as surely fit: malloc would keep small ones after they are freed.
            piece, *rest[:1] = _split(rest[0], (self.room - spent) / 8)
            blocks.append(copy := self.conversion.copy(piece, self.allocate, lasting=True))
            spent += copy.indices.nbytes * (1 if copy.values is None else 2)
        if rest:
            return replace(self, blocks=blocks, unconverted=rest, room=0)
        return PackedShard(self.n_features, self.allocate, blocks)

    def restrict(self, columns: np.ndarray) -> "PackedShard":
        """Of a view, or of a whole copy."""
        if self.conversion is None:
            rows, conversion = self.blocks, Conversion(positions(columns, self.n_features))
        else:
            assert not self.blocks
            rows, conversion = self.unconverted, self.conversion.then(columns, self.n_features)
        return PackedShard(len(columns), self.allocate, (), rows, conversion, self.room).copied()

    def evaluate(self, W: np.ndarray, curvature: bool) -> tuple[np.ndarray, np.ndarray]:
        out = lane_array(self.n_features, W.shape[1])
        return fused_pass(self._converted(), W, out, curvature), out

    def _converted(self) -> Iterator[PackedBlock]:
        yield from self.blocks
        rest = list(self.unconverted)
        while rest:
            assert self.conversion is not None
            piece, *rest[:1] = _split(rest[0], _VIEW_ENTRIES)
            yield self.conversion.copy(piece, np.empty, lasting=False)


def _is_dense(indices: np.ndarray, lengths: np.ndarray) -> bool:
    """Whether rows of these lengths are long, and all hold the same columns."""
    length = lengths.max(initial=0)
    if length < row_kernels.SHORT_ROW or lengths.min() < length:
        return False
    rows = indices.reshape(-1, length)
    return bool((rows[-1] == rows[0]).all() and (rows.min(axis=0) == rows.max(axis=0)).all())


def _split(block: PackedBlock, n_entries: float) -> list[PackedBlock]:
    """The first rows, with about so many entries, then any others. They share its arrays."""
    indptr, weights = block.indptr, block.signed_weights
    if indptr[-1] - indptr[0] <= n_entries:
        return [block]
    cut = np.searchsorted(indptr, indptr[0] + math.ceil(n_entries))
    halves = (indptr[: cut + 1], weights[:cut]), (indptr[cut:], weights[cut:])
    return [PackedBlock(at, block.indices, block.values, own) for at, own in halves if len(own)]


def positions(columns: np.ndarray, n_features: int) -> np.ndarray:
    position = np.full(n_features, -1, np.int32)
    position[columns] = np.arange(len(columns), dtype=np.int32)
    return position
