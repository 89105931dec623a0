"""The rows that one thread or worker holds, and the serial work it does on them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.losses.fused import empty_responses
from lassoflow.solvers.losses.interface import Loss, Responses, Units
from lassoflow.solvers.rows.column_stats import N_SUMS, add_column_sums
from lassoflow.solvers.rows.csr import Allocate, CsrBlock, frozen
from lassoflow.solvers.rows.executor import ByRow
from lassoflow.solvers.rows.kernels import products
from lassoflow.solvers.rows.kernels.row_major import SparseRows
from lassoflow.solvers.rows.packed import Conversion, PackedShard, aligned_zeros, positions


@dataclass(frozen=True)
class Columns:
    """Chosen columns in column-major order; `values` is None when every one is 1."""

    indptr: np.ndarray
    rows: np.ndarray
    values: np.ndarray | None


@dataclass
class Shard:
    """Consecutive blocks of the user's matrix, which begin at row `first_row`.

    `copy_bytes_per_entry` bounds what `pack` copies. A view has only the columns that are `shown`,
    of the `n_features` that the blocks have.
    """

    blocks: Sequence[CsrBlock]
    n_features: int
    first_row: int
    allocate: Allocate
    copy_bytes_per_entry: float = math.inf
    shown: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.blocks = [_read_only(block) for block in self.blocks]

    def _numbered(self) -> Iterator[tuple[int, CsrBlock]]:
        first_row = self.first_row
        for block in self.blocks:
            yield first_row, block
            first_row += block.n_rows

    def _stored(self, columns: np.ndarray) -> np.ndarray:
        return columns if self.shown is None else self.shown[columns]

    def _positions(self, columns: np.ndarray) -> np.ndarray:
        return positions(self._stored(columns), self.n_features)

    def work(self) -> np.ndarray:
        """Its non-zeros and its rows."""
        return np.array([sum(block.nnz + block.n_rows for block in self.blocks)])

    def contents(self) -> Sequence[CsrBlock]:
        """Its blocks, with no columns but its own."""
        return (self if self.shown is None else self.restrict(np.arange(len(self.shown)))).blocks

    def responses(self) -> list[Responses]:
        return [*map(_responses, self.blocks)]

    def column_sums(self, columns: np.ndarray) -> np.ndarray:
        position, sums = self._positions(columns), aligned_zeros(len(columns), N_SUMS)
        for first_row, block in self._numbered():
            add_column_sums(*_arrays(block), block.weights, first_row, position, sums)
        return sums

    def correlations(self, by_row: ByRow, absolute: bool, squared: bool) -> np.ndarray:
        out = np.zeros(self.n_features)
        for first_row, block in self._numbered():
            factors = frozen(by_row.of(first_row, block.n_rows))
            products.add_correlations(*_arrays(block), factors, absolute, squared, out)
        return out if self.shown is None else out[self.shown]

    def products(self, columns: np.ndarray, by_row: ByRow, squared: bool) -> np.ndarray:
        position = self._positions(columns)
        out = np.zeros((len(columns), by_row.values.shape[1]))
        for first_row, block in self._numbered():
            factors = frozen(by_row.of(first_row, block.n_rows))
            products.add_products(*_arrays(block), position, factors, squared, out)
        return out

    def gram(self, by_row: ByRow) -> np.ndarray:
        if self.shown is not None:
            return self.restrict(np.arange(len(self.shown))).gram(by_row)
        out = np.zeros((self.n_features, self.n_features))
        for first_row, block in self._numbered():
            X = block.to_scipy(self.n_features)
            out += (X.T @ (sp.diags(by_row.of(first_row, block.n_rows)) @ X)).toarray()
        return out

    def restrict(self, columns: np.ndarray) -> "Shard":
        position, blocks = self._positions(columns), []
        for block in self.blocks:
            room = products.count_kept(block.indices, position) + 1
            indptr, indices = np.empty_like(block.indptr), self.allocate(room, np.int32)
            values = None if block.values is None else self.allocate(room, block.values.dtype)
            products.keep_columns(*_arrays(block), position, indptr, indices, values)
            values = None if values is None else values[:-1]
            blocks.append(replace(block, indptr=indptr, indices=indices[:-1], values=values))
        return replace(self, blocks=blocks, n_features=len(columns), shown=None)

    def view(self, columns: np.ndarray) -> "Shard":
        """As `restrict`, but it copies nothing."""
        return replace(self, shown=self._stored(columns))

    def labelled_by(self, coef: sp.csr_matrix, intercept: np.ndarray, loss: Loss) -> "Shard":
        scores, blocks = self.margins(coef, intercept)[:, 0], []
        for first_row, block in self._numbered():
            own = scores[first_row - self.first_row :][: block.n_rows] + _responses(block).offsets
            blocks.append(replace(block, labels=loss.inverse_link(own)))
        return replace(self, blocks=blocks)

    def marked(self, marks: ByRow) -> Sequence[CsrBlock]:
        """A copy of the marked rows."""
        blocks = []
        for first_row, block in self._numbered():
            if len(kept := np.flatnonzero(marks.of(first_row, block.n_rows))):
                starts = block.indptr[kept]
                indptr = np.append(0, np.cumsum(lengths := block.indptr[kept + 1] - starts))
                entries = np.arange(indptr[-1]) + (starts - indptr[:-1]).repeat(lengths)
                blocks.append(
                    CsrBlock(
                        indptr,
                        self._copied(block.indices, entries),
                        None if block.values is None else self._copied(block.values, entries),
                        block.labels[kept],
                        block.weights[kept],
                        None if block.offsets is None else block.offsets[kept],
                    )
                )
        return replace(self, blocks=blocks).contents()

    def _copied(self, array: np.ndarray, places: np.ndarray) -> np.ndarray:
        return array.take(places, out=self.allocate(len(places), array.dtype), mode="clip")

    def margins(self, coefs: sp.csr_matrix, intercepts: np.ndarray) -> np.ndarray:
        entries = coefs.data, self._stored(coefs.indices), coefs.indptr
        stored = sp.csr_matrix(entries, (coefs.shape[0], self.n_features))
        return margins(self.blocks, stored, intercepts)

    def sparse_rows(self, loss: Loss, units: Units) -> Iterator[SparseRows]:
        for block in self.blocks:
            records = empty_responses(block.n_rows, self.allocate)
            standard = loss.for_passes(loss.standardised(_responses(block), units))
            records["label"], records["weight"], records["offset"] = standard
            yield SparseRows(*_arrays(block), records)

    def conversion(self, columns: np.ndarray, centres: np.ndarray) -> Conversion:
        position, shifts = self._positions(columns), centres if centres.any() else None
        return Conversion(position, shifts, len(columns), self.allocate)

    def pack(
        self, columns: np.ndarray, centres: np.ndarray, loss: Loss, units: Units
    ) -> PackedShard:
        room = self.copy_bytes_per_entry * max(1, sum(block.nnz for block in self.blocks))
        return PackedShard.of(
            self.sparse_rows(loss, units), self.conversion(columns, centres), room
        )

    def counts(self, columns: np.ndarray) -> np.ndarray:
        position, counts = self._positions(columns), np.zeros(len(columns) + 1, np.int64)
        for block in self.blocks:
            products.count_columns(block.indptr, block.indices, block.weights, position, counts)
        return counts[:-1]

    def fetch(self, columns: np.ndarray) -> Columns:
        position = self._positions(columns)
        indptr = np.concatenate([[0], np.cumsum(self.counts(columns))])
        dtypes = [block.values.dtype for block in self.blocks if block.values is not None]
        rows = np.empty(indptr[-1], np.uint32)
        values = np.ones(indptr[-1] if dtypes else 0, np.result_type(np.float32, *dtypes))
        ends = indptr[:-1].copy()
        for first_row, block in self._numbered():
            products.transpose_columns(
                *_arrays(block), block.weights, position, first_row, ends, rows, values
            )
        return Columns(indptr, rows, values if dtypes else None)


def margins(blocks: Sequence[CsrBlock], coefs: sp.spmatrix, intercepts: Any) -> np.ndarray:
    """X·coefsᵀ + intercepts in float64: a row for each row, a column for each model."""
    coefs = sp.csr_matrix(coefs)
    (is_used := np.zeros(coefs.shape[1], bool))[coefs.indices] = True
    position = positions(used := np.flatnonzero(is_used), coefs.shape[1])
    entries, shape = (
        (coefs.data, position[coefs.indices], coefs.indptr),
        (coefs.shape[0], len(used) + 1),
    )
    dense = sp.csr_matrix(entries, shape, np.float64).T.toarray(order="C")
    out = np.full((sum(block.n_rows for block in blocks), coefs.shape[0]), intercepts, np.float64)
    first_row = 0
    for block in map(_read_only, blocks):
        products.add_margins(*_arrays(block), position, dense, out[first_row:][: block.n_rows])
        first_row += block.n_rows
    return out


def _arrays(block: CsrBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    return block.indptr, block.indices, block.values


def _responses(block: CsrBlock) -> Responses:
    return Responses(block.labels, block.weights, 0.0 if block.offsets is None else block.offsets)


def _read_only(block: CsrBlock) -> CsrBlock:
    values = None if block.values is None else frozen(block.values)
    indptr, indices, weights = map(frozen, (block.indptr, block.indices, block.weights))
    return CsrBlock(indptr, indices, values, block.labels, weights, block.offsets)
