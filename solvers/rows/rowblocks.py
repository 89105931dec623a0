"""The solvers' only view of the training data."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numba import njit

from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.column_stats import N_SUMS, ColumnStats
from lassoflow.solvers.rows.csr import CsrBlock
from lassoflow.solvers.rows.executor import ByRow, Crew, LocalCrew, Map, count_threads, thread_map
from lassoflow.solvers.rows.kernels.tiles import Allocate
from lassoflow.solvers.rows.packed import PackedShard
from lassoflow.solvers.rows.shard import Columns, Shard

DEFAULT_MEMORY_BUDGET = 4 << 30
# Below this many non-zeros each, threads cost more than they save.
_NNZ_PER_THREAD = 500_000
# A large matrix in memory has no disk to spill to, so its copy stays under half its own 12 bytes.
LARGE_ENTRIES, COPY_BYTES_PER_ENTRY = 1 << 25, 4.7
_BYTES_PER_FETCHED_ENTRY = 12
# The squares of a column that is smaller than this could all underflow.
_NEGLIGIBLE = 1e-100
_LEAST_CHUNK = 1 << 18
# A chunk of columns is held twice while it is fetched, so larger copies are made in sixths.
_ENTRIES_PER_CHUNK = 1 << 23


@dataclass(frozen=True)
class PackedRows:
    """Chosen columns of every row, laid out for the fused pass."""

    crew: Crew
    n_features: int

    def gradient(self, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each lane's summed loss, and its gradient in W's shape."""
        return self.crew.total(PackedShard.evaluate, W, False)

    def curvature(self, W: np.ndarray) -> np.ndarray:
        """The diagonal of each lane's Hessian, in W's shape."""
        return self.crew.total(PackedShard.evaluate, W, True)[1]

    def restrict(self, columns: np.ndarray) -> "PackedRows":
        return PackedRows(self.crew.derive(PackedShard.restrict, columns), len(columns))


@dataclass(frozen=True)
class RowBlocks:
    """Two-class rows, in shards that a crew works on.

    `run` spreads the solvers' own work over local threads, `allocate` gives room for a copy of
    columns, and `memory_budget` bounds the buffers whose size depends on the features.
    """

    crew: Crew
    n_features: int
    run: Map
    allocate: Allocate = np.empty
    memory_budget: int = DEFAULT_MEMORY_BUDGET
    _known_stats: list[ColumnStats] = field(default_factory=list, init=False, repr=False)

    @cached_property
    def signed_weights(self) -> np.ndarray:
        """Each row's weight, negated in the negative class."""
        return np.concatenate(self.crew.collect(Shard.signed_weights))

    @property
    def n_rows(self) -> int:
        return len(self.signed_weights)

    @cached_property
    def class_totals(self) -> tuple[float, float]:
        """The weight of the negative and of the positive class."""
        signed = self.signed_weights
        return -float(signed[signed < 0].sum()), float(signed[signed > 0].sum())

    def stats(self, penalty: Penalty, factors: np.ndarray | None) -> ColumnStats:
        """Of at least the columns whose gradient could pass their penalty.

        A first, cheap read finds those. On wide data under a strong penalty they are few.
        """
        floor = max(penalty.l1 * (1 if factors is None else factors.min(initial=1)), _NEGLIGIBLE)
        if not self._known_stats or self._known_stats[0].floor > floor:
            self._known_stats.clear()
            columns = np.flatnonzero(self._within_budget(8).total(Shard.absolute_sums) > floor)
            # Past the budget, the sums take several reads.
            fitting = self.memory_budget // (8 * N_SUMS * (self.crew.n_buffers + 1))
            chunk = max(fitting, _LEAST_CHUNK)
            starts, crew = range(0, len(columns), chunk), self._within_budget(4)
            sums = (crew.total(Shard.column_sums, columns[start:][:chunk]) for start in starts)
            self._known_stats.append(ColumnStats.from_sums(floor, columns, sums, self.run))
        return self._known_stats[0]

    def correlations(self, by_row: np.ndarray) -> np.ndarray:
        """Xᵀ·by_row over all columns, in float64."""
        return self._within_budget(8).total(Shard.correlations, ByRow(by_row))

    def margins(self, coefs: sp.csr_matrix, intercepts: np.ndarray) -> np.ndarray:
        return np.concatenate(self.crew.collect(Shard.margins, coefs, intercepts))

    def pack(self, columns: np.ndarray, offsets: np.ndarray, n_buffers: int) -> PackedRows:
        """A float32 copy of the columns, less their offsets."""
        crew = self.crew.limited(n_buffers).derive(Shard.pack, columns, offsets)
        return PackedRows(crew, len(columns))

    def fetch(self, columns: np.ndarray, counts: np.ndarray) -> Columns:
        """A column-major copy of sorted, non-empty columns, made in chunks that fit the budget."""
        indptr = np.concatenate([[0], np.cumsum(counts)])
        affordable = max(1, self.memory_budget // (2 * _BYTES_PER_FETCHED_ENTRY))
        chunk_of = indptr[:-1] // min(affordable, max(indptr[-1] // 6 + 1, _ENTRIES_PER_CHUNK))
        rows, values = self.allocate(indptr[-1], np.uint32), None
        for chunk in np.split(np.arange(len(columns)), np.flatnonzero(np.diff(chunk_of)) + 1):
            ends = indptr[chunk]
            for piece in self.crew.collect(Shard.fetch, columns[chunk]):
                _append(piece.indptr, piece.rows, ends, rows)
                if piece.values is not None:
                    if values is None:
                        values = self.allocate(indptr[-1], piece.values.dtype)
                        values.fill(1)
                    _append(piece.indptr, piece.values, ends, values)
                ends += np.diff(piece.indptr)
        return Columns(indptr, rows, values)

    def _within_budget(self, bytes_per_feature: int) -> Crew:
        return self.crew.limited(self.memory_budget // (bytes_per_feature * self.n_features + 1))


@njit(nogil=True, cache=True)
def _append(indptr: np.ndarray, entries: np.ndarray, ends: np.ndarray, out: np.ndarray) -> None:
    for column, end in enumerate(ends):
        for k in range(indptr[column + 1] - indptr[column]):
            out[end + k] = entries[indptr[column] + k]


def local_crew(
    blocks: Sequence[CsrBlock],
    n_features: int,
    n_threads: int,
    run: Map,
    allocate: Allocate,
    copy_bytes_per_entry: float = math.inf,
) -> LocalCrew:
    """Deal the rows, in order, into one shard of about equal work for each thread."""
    total = sum(block.nnz + block.n_rows for block in blocks)
    n_shards = max(1, min(n_threads, total // _NNZ_PER_THREAD))
    dealt: list[list[CsrBlock]] = [[] for _ in range(n_shards)]
    done = 0
    for block in blocks:
        work_before = done + block.indptr[:-1] + np.arange(block.n_rows)
        edges = np.searchsorted(work_before, np.arange(n_shards + 1) * (total / n_shards))
        for pieces, start, stop in zip(dealt, edges, edges[1:], strict=False):
            if stop > start:
                pieces.append(block.slice_rows(start, stop))
        done += block.nnz + block.n_rows
    shards, first_row = [], 0
    for pieces in filter(None, dealt):
        shards.append(Shard(pieces, n_features, first_row, allocate, copy_bytes_per_entry))
        first_row += sum(piece.n_rows for piece in pieces)
    return LocalCrew(shards, run, len(shards))


@contextmanager
def array_row_blocks(
    X: sp.csr_matrix,
    labels: np.ndarray,
    weights: np.ndarray,
    n_jobs: int | None = None,
    memory_budget: int = DEFAULT_MEMORY_BUDGET,
) -> Iterator[RowBlocks]:
    """A checked matrix in memory, with labels 0 and 1, as row blocks."""
    block = CsrBlock.from_scipy(X, labels, weights)
    n_threads = min(count_threads(n_jobs), max(1, X.nnz // _NNZ_PER_THREAD))
    bytes_per_entry = COPY_BYTES_PER_ENTRY if X.nnz > LARGE_ENTRIES else math.inf
    with thread_map(n_threads) as run:
        crew = local_crew([block], X.shape[1], n_threads, run, np.empty, bytes_per_entry)
        yield RowBlocks(crew, X.shape[1], run, memory_budget=memory_budget)
