"""The rows that one thread or worker holds, and the serial work it does on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.batch import row_kernels
from lassoflow.solvers.batch.column_stats import N_SUMS, add_column_sums
from lassoflow.solvers.batch.crew import ByRow
from lassoflow.solvers.batch.fused_pass import PackedBlock, fused_pass, lane_array
from lassoflow.solvers.csr import CsrBlock

# Gives an uninitialised array of a length and dtype, on the heap or mapped from disk.
Allocate = Callable[[int, Any], np.ndarray]


@dataclass(frozen=True)
class Columns:
    """Chosen columns in column-major order; `values` is None when every one is 1."""

    indptr: np.ndarray
    rows: np.ndarray
    values: np.ndarray | None


class Shard:
    """Consecutive blocks of the user's matrix, which begin at row `first_row`."""

    def __init__(
        self, blocks: Sequence[CsrBlock], n_features: int, first_row: int, allocate: Allocate
    ) -> None:
        self.blocks = [_read_only(block) for block in blocks]
        self.n_features = n_features
        self.first_row = first_row
        self.allocate = allocate

    def _numbered(self) -> Iterator[tuple[int, CsrBlock]]:
        first_row = self.first_row
        for block in self.blocks:
            yield first_row, block
            first_row += block.n_rows

    def signed_weights(self) -> np.ndarray:
        return np.concatenate([_signed_weights(block) for block in self.blocks])

    def column_sums(self) -> np.ndarray:
        sums = np.zeros((self.n_features, N_SUMS))
        for first_row, block in self._numbered():
            add_column_sums(*_arrays(block), block.weights, first_row, sums)
        return sums

    def correlations(self, by_row: ByRow) -> np.ndarray:
        out = np.zeros(self.n_features)
        for first_row, block in self._numbered():
            row_kernels.add_correlations(*_arrays(block), by_row.of(first_row, block.n_rows), out)
        return out

    def margins(self, coefs: sp.csr_matrix, intercepts: np.ndarray) -> np.ndarray:
        return margins(self.blocks, coefs, intercepts)

    def pack(self, columns: np.ndarray, offsets: np.ndarray) -> "PackedShard":
        blocks = [
            PackedBlock(*_arrays(block), _signed_weights(block).astype(np.float32))
            for block in self.blocks
        ]
        packed = PackedShard(blocks, self.n_features, self.allocate).restrict(columns)
        if offsets.any():
            for at, block in enumerate(packed.blocks):
                values = self.allocate(len(block.indices), np.float32)
                unshifted = 1 if block.values is None else block.values
                np.subtract(unshifted, offsets[block.indices], out=values)
                packed.blocks[at] = replace(block, values=_frozen(values))
        return packed

    def fetch(self, columns: np.ndarray) -> Columns:
        position = _positions(columns, self.n_features)
        counts = np.zeros(len(columns) + 1, np.int64)
        for block in self.blocks:
            row_kernels.count_columns(block.indptr, block.indices, block.weights, position, counts)
        indptr = np.concatenate([[0], np.cumsum(counts[:-1])])
        dtypes = [block.values.dtype for block in self.blocks if block.values is not None]
        rows = np.empty(indptr[-1], np.uint32)
        values = np.ones(indptr[-1] if dtypes else 0, np.result_type(np.float32, *dtypes))
        ends = indptr[:-1].copy()
        for first_row, block in self._numbered():
            row_kernels.transpose_columns(
                *_arrays(block), block.weights, position, first_row, ends, rows, values
            )
        return Columns(indptr, rows, values if dtypes else None)


class PackedShard:
    """A shard's float32 copy of some columns, renumbered from 0, for the fused pass."""

    def __init__(self, blocks: list[PackedBlock], n_features: int, allocate: Allocate) -> None:
        self.blocks = blocks
        self.n_features = n_features
        self.allocate = allocate

    def restrict(self, columns: np.ndarray) -> "PackedShard":
        position = _positions(columns, self.n_features)
        blocks = [self._copy(block, position) for block in self.blocks]
        return PackedShard(blocks, len(columns), self.allocate)

    def _copy(self, block: PackedBlock, position: np.ndarray) -> PackedBlock:
        # Sized for every entry, which saves a counting pass: pages never written cost nothing.
        room = len(block.indices) + 1
        indptr = np.empty_like(block.indptr)
        indices = self.allocate(room, np.int32)
        values = self.allocate(0 if block.values is None else room, np.float32)
        row_kernels.copy_columns(*_arrays(block), position, indptr, indices, values)
        kept_values = None if block.values is None else _frozen(values[: indptr[-1]])
        return PackedBlock(
            _frozen(indptr), _frozen(indices[: indptr[-1]]), kept_values, block.signed_weights
        )

    def evaluate(self, W: np.ndarray, curvature: bool) -> tuple[np.ndarray, np.ndarray]:
        out = lane_array(self.n_features, W.shape[1])
        return fused_pass(self.blocks, W, out, curvature), out


def margins(blocks: Sequence[CsrBlock], coefs: sp.spmatrix, intercepts: Any) -> np.ndarray:
    """X·coefsᵀ + intercepts in float64: a row for each row, a column for each model."""
    coefs = sp.csr_matrix(coefs)
    used, compact = np.unique(coefs.indices, return_inverse=True)
    W = sp.csr_matrix((coefs.data, compact, coefs.indptr), (coefs.shape[0], len(used)), np.float64)
    position, dense = _positions(used, coefs.shape[1]), W.T.toarray(order="C")
    out = np.full((sum(block.n_rows for block in blocks), coefs.shape[0]), intercepts, np.float64)
    first_row = 0
    for block in map(_read_only, blocks):
        row_kernels.add_margins(*_arrays(block), position, dense, out[first_row:][: block.n_rows])
        first_row += block.n_rows
    return out


def _positions(columns: np.ndarray, n_features: int) -> np.ndarray:
    position = np.full(n_features, -1, np.int32)
    position[columns] = np.arange(len(columns), dtype=np.int32)
    return position


def _arrays(block: CsrBlock | PackedBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    return block.indptr, block.indices, block.values


def _signed_weights(block: CsrBlock) -> np.ndarray:
    return np.where(block.labels == 1, block.weights, -block.weights)


def _frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. numba compiles again for each mix of writable and read-only arrays."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.flags.writeable = False
    return view


def _read_only(block: CsrBlock) -> CsrBlock:
    values = None if block.values is None else _frozen(block.values)
    return CsrBlock(
        _frozen(block.indptr), _frozen(block.indices), values, block.labels, _frozen(block.weights)
    )
