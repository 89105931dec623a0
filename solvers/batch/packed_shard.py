"""A shard's chosen columns, renumbered from 0 and in float32, as the fused pass reads them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lassoflow.solvers.batch import row_kernels
from lassoflow.solvers.batch.dense_pass import DenseRows, is_dense
from lassoflow.solvers.batch.fused_pass import Block, fused_pass, lane_array
from lassoflow.solvers.batch.row_pass import SparseRows
from lassoflow.solvers.batch.tiles import TILE_ENTRIES, TILE_ROWS, Allocate, Tiles
from lassoflow.solvers.csr import frozen

# So many entries, once converted, stay in the cache for whatever reads them next.
_CACHED_ENTRIES = 1 << 18


@dataclass(frozen=True)
class Conversion:
    """Where each column goes, or −1, and what is subtracted from it there."""

    position: np.ndarray
    offsets: np.ndarray | None

    def then(self, columns: np.ndarray, n_features: int) -> "Conversion":
        # One place more, so that −1 leads to −1.
        position = positions(columns, n_features + 1)[self.position]
        return Conversion(position, None if self.offsets is None else self.offsets[columns])

    def __call__(self, rows: SparseRows) -> SparseRows:
        """Rows of no weight come out empty."""
        # Sized for every entry, which saves a counting pass: pages never written cost nothing.
        room = rows.n_entries + 1
        indptr, indices = np.empty_like(rows.indptr), np.empty(room, np.int32)
        has_values = rows.values is not None or self.offsets is not None
        values = np.empty(room * has_values, np.float32)
        source = rows.indptr, rows.indices, rows.values, rows.signed_weights
        row_kernels.copy_columns(*source, self.position, indptr, indices, values)
        indices, values = indices[: indptr[-1]], values[: indptr[-1]]
        if self.offsets is not None:
            np.subtract(1 if rows.values is None else values, self.offsets[indices], out=values)
        kept_values = frozen(values) if has_values else None
        return SparseRows(frozen(indptr), frozen(indices), kept_values, rows.signed_weights)

    def copy(
        self, rows: SparseRows, n_features: int, allocate: Allocate, room: float
    ) -> tuple[DenseRows | Tiles, list[SparseRows]]:
        """The rows that fill `room` bytes, in the layout quickest to read; and any others."""
        if is_dense(rows, self.position):
            rows, *rest = rows.split(room / np.float32().nbytes)
            pieces = map(self, rows.pieces(_CACHED_ENTRIES))
            return DenseRows.from_rows(rows, pieces, self.position, allocate), rest
        pieces = map(self, rows.pieces(TILE_ENTRIES, TILE_ROWS))
        tiles = Tiles.from_rows(rows, pieces, n_features, allocate, room)
        return tiles, rows.split(math.inf, len(tiles.signed_weights))[1:]


@dataclass(frozen=True)
class PackedShard:
    """`copies` of rows, and the rows that found no room, which each pass converts anew."""

    n_features: int
    allocate: Allocate
    copies: Sequence[DenseRows | Tiles]
    uncopied: Sequence[SparseRows] = ()
    conversion: Conversion | None = None

    @classmethod
    def of(
        cls,
        blocks: Sequence[SparseRows],
        conversion: Conversion,
        n_features: int,
        allocate: Allocate,
        room: float,
    ) -> "PackedShard":
        """The copies stop once they pass `room` bytes."""
        copies, rest = [], list(blocks)
        while rest and room > 0:
            copy, rest[:1] = conversion.copy(rest[0], n_features, allocate, room)
            copies.append(copy)
            room -= copy.nbytes
        return cls(n_features, allocate, copies, rest, conversion if rest else None)

    def restrict(self, columns: np.ndarray) -> "PackedShard":
        position = positions(columns, self.n_features)
        copies = [copy.restrict(position, self.allocate) for copy in self.copies]
        conversion = self.conversion and self.conversion.then(columns, self.n_features)
        return PackedShard(len(columns), self.allocate, copies, self.uncopied, conversion)

    def evaluate(self, W: np.ndarray, curvature: bool) -> tuple[np.ndarray, np.ndarray]:
        out = lane_array(self.n_features, W.shape[1])
        return fused_pass(self._blocks(), W, out, curvature), out

    def _blocks(self) -> Iterator[Block]:
        yield from self.copies
        for rows in self.uncopied:
            assert self.conversion is not None
            yield from map(self.conversion, rows.pieces(_CACHED_ENTRIES))


def positions(columns: np.ndarray, n_features: int) -> np.ndarray:
    position = np.full(n_features, -1, np.int32)
    position[columns] = np.arange(len(columns), dtype=np.int32)
    return position
