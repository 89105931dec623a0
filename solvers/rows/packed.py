"""A shard's chosen columns in float32, and the fused pass: one read of them for every lane.

W has one row for each feature, a last row of intercepts, and one column for each lane.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from lassoflow.solvers.interface import MOST_LANES
from lassoflow.solvers.losses.fused import STRIDE
from lassoflow.solvers.losses.interface import Loss
from lassoflow.solvers.rows.csr import Allocate, frozen
from lassoflow.solvers.rows.kernels import products
from lassoflow.solvers.rows.kernels.row_major import (
    DenseRows,
    SparseRows,
    is_dense,
    pass_dense_rows,
    pass_rows,
)
from lassoflow.solvers.rows.kernels.tiles import TILE_ENTRIES, TILE_ROWS, Tiles, pass_tiles

WIDTHS = (1, 2, 4, 8, MOST_LANES)
_CACHE_LINE = 64
# Columns come most frequent first. Sums for the first few move to float64 every so often.
FREQUENT_COLUMNS = 512
_FOLD_ROWS, _FOLD_TILES = 16384, 32

PackedBlock = Tiles | DenseRows | SparseRows
# So many entries, once converted, stay in the cache for whatever reads them next.
_CACHED_ENTRIES = 1 << 18


def lane_array(n_features: int, n_lanes: int) -> np.ndarray:
    """A zero W for at least `n_lanes` lanes, none of whose rows straddles a cache line."""
    width = next(width for width in WIDTHS if width >= n_lanes)
    return aligned_zeros(n_features + 1, width, np.float32)


def aligned_zeros(n_rows: int, width: int, dtype: type = np.float64) -> np.ndarray:
    """A matrix that starts where a cache line does."""
    padded: np.ndarray = np.zeros(n_rows * width + _CACHE_LINE, dtype)
    start = -padded.__array_interface__["data"][0] % _CACHE_LINE // padded.itemsize
    return padded[start : start + n_rows * width].reshape(n_rows, width)


def fused_pass(
    blocks: Iterable[PackedBlock], loss: Loss, W: np.ndarray, out: np.ndarray, curvature: bool
) -> np.ndarray:
    """Each lane's summed loss. `out`, all zeros, receives the gradient or Hessian's diagonal."""
    lanes = (0,) * W.shape[1]
    frequent = out[:FREQUENT_COLUMNS]
    folded = np.zeros(frequent.shape)
    sums = np.zeros((2, STRIDE))
    for block in blocks:
        for run in _kernels(block, len(lanes)):
            run(loss, W, out, sums, curvature, lanes)
            folded += frequent
            frequent.fill(0)
    frequent[:] = folded
    losses, out[-1] = sums.reshape(2, -1, len(lanes)).sum(axis=1)
    return losses


def _kernels(block: PackedBlock, width: int) -> Iterator[Callable[..., None]]:
    """The block's kernel, bound to each stretch of rows between two folds."""
    responses = block.responses
    if isinstance(block, Tiles):
        scores = aligned_zeros(min(TILE_ROWS, len(responses)) + STRIDE, width, np.float32).ravel()
        every = range(len(block.firsts) - 1)
        for first in every[::_FOLD_TILES]:
            yield partial(pass_tiles, block, every[first:][:_FOLD_TILES], scores)
        return
    for first in range(0, len(responses), _FOLD_ROWS):
        span = slice(first, first + _FOLD_ROWS)
        if isinstance(block, DenseRows):
            yield partial(pass_dense_rows, block.columns, block.values[span], responses[span])
        else:
            indptr = block.indptr[first : first + _FOLD_ROWS + 1]
            yield partial(pass_rows, indptr, block.indices, block.values, responses[span])


@dataclass(frozen=True)
class Conversion:
    """Where each column goes, or −1, and what is subtracted from it there."""

    position: np.ndarray
    centres: np.ndarray | None
    n_features: int
    allocate: Allocate

    def then(self, columns: np.ndarray) -> "Conversion":
        # One place more, so that −1 leads to −1.
        position = positions(columns, self.n_features + 1).take(self.position)
        centres = None if self.centres is None else np.append(self.centres[columns], 0)
        return Conversion(position, centres, len(columns), self.allocate)

    def __call__(self, rows: SparseRows) -> SparseRows:
        """Rows of no weight come out empty."""
        # Sized for every entry, which saves a counting pass: pages never written cost nothing.
        room = rows.n_entries + 1
        indptr, indices = np.empty_like(rows.indptr), np.empty(room, np.int32)
        has_values = rows.values is not None or self.centres is not None
        values = np.empty(room * has_values, np.float32)
        source = rows.indptr, rows.indices, rows.values, rows.responses
        products.copy_columns(*source, self.position, self.centres, indptr, indices, values)
        indices, values = indices[: indptr[-1]], values[: indptr[-1]]
        kept_values = frozen(values) if has_values else None
        return SparseRows(frozen(indptr), frozen(indices), kept_values, rows.responses)

    def copy(self, rows: SparseRows, room: float) -> tuple[DenseRows | Tiles, list[SparseRows]]:
        """The rows that fill `room` bytes, in the layout quickest to read; and any others."""
        if is_dense(rows, self.position):
            rows, *rest = rows.split(room / np.float32().nbytes)
            pieces = map(self, rows.pieces(_CACHED_ENTRIES))
            return DenseRows.from_rows(rows, pieces, self.position, self.allocate), rest
        tiles = self.tiles(rows, room)
        return tiles, rows.split(math.inf, len(tiles.responses))[1:]

    def tiles(self, rows: SparseRows, room: float) -> Tiles:
        pieces = map(self, rows.pieces(TILE_ENTRIES, TILE_ROWS))
        return Tiles.from_rows(rows, pieces, self._counts, self.allocate, room)

    @cached_property
    def _counts(self) -> np.ndarray:
        """Shared by the blocks, since clearing so many would take longer than packing one."""
        return np.zeros(self.n_features, np.uint32)


@dataclass(frozen=True)
class PackedShard:
    """`copies` of rows, and the rows that found no room, which each pass converts anew."""

    n_features: int
    allocate: Allocate
    copies: Sequence[DenseRows | Tiles]
    uncopied: Sequence[SparseRows] = ()
    conversion: Conversion | None = None

    @classmethod
    def of(cls, blocks: Iterable[SparseRows], conversion: Conversion, room: float) -> "PackedShard":
        """The copies stop once they pass `room` bytes."""
        copies, rest = [], list(blocks)
        while rest and room > 0:
            copy, rest[:1] = conversion.copy(rest[0], room)
            copies.append(copy)
            room -= copy.nbytes
        kept = conversion if rest else None
        return cls(conversion.n_features, conversion.allocate, copies, rest, kept)

    def restrict(self, columns: np.ndarray) -> "PackedShard":
        position = positions(columns, self.n_features)
        copies = [copy.restrict(position, self.allocate) for copy in self.copies]
        conversion = self.conversion and self.conversion.then(columns)
        return PackedShard(len(columns), self.allocate, copies, self.uncopied, conversion)

    def evaluate(self, loss: Loss, W: np.ndarray, curvature: bool) -> tuple[np.ndarray, np.ndarray]:
        out = lane_array(self.n_features, W.shape[1])
        return fused_pass(self._blocks(), loss, W, out, curvature), out

    def _blocks(self) -> Iterator[PackedBlock]:
        yield from self.copies
        for rows in self.uncopied:
            assert self.conversion is not None
            yield from map(self.conversion, rows.pieces(_CACHED_ENTRIES))


def positions(columns: np.ndarray, n_features: int) -> np.ndarray:
    position = np.full(n_features, -1, np.int32)
    position[columns] = np.arange(len(columns), dtype=np.int32)
    return position
