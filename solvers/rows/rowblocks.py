"""The solvers' only view of their training rows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from lassoflow.core.kernels import kernel
from lassoflow.solvers.interface import DEFAULT_MEMORY_BUDGET
from lassoflow.solvers.losses.interface import Loss, Responses, Units
from lassoflow.solvers.losses.logistic import LOGISTIC
from lassoflow.solvers.losses.summed import SummedLoss
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.column_stats import N_SUMS, ColumnStats
from lassoflow.solvers.rows.csr import Allocate, CsrBlock
from lassoflow.solvers.rows.executor import (
    ByRow,
    Executor,
    LocalExecutor,
    Map,
    count_threads,
    thread_map,
)
from lassoflow.solvers.rows.packed import positions
from lassoflow.solvers.rows.packing import PackedRows, PackedShards, Packing
from lassoflow.solvers.rows.shard import Columns, Shard

# Below this many non-zeros each, threads cost more than they save.
_NNZ_PER_THREAD = 500_000
# A large matrix in memory has no disk to spill to, so its copy stays under half its own 12 bytes.
LARGE_ENTRIES, COPY_BYTES_PER_ENTRY = 1 << 25, 4.7
_BYTES_PER_FETCHED_ENTRY = 12
# A pass over so few entries takes less time here than a cluster takes to schedule one.
NEARBY_WORK = 10_000_000
# Rows are tall from so many entries, and so many for each column. A read then outweighs all else.
TALL_ENTRIES, _TALL_ENTRIES_A_COLUMN = 1 << 24, 20
_SEED = 7_919  # made-up data often follows the draws of a small seed
_LARGEST_SAMPLE = 0.6  # as a share of the rows; a larger one saves less than its copy costs
# The squares of a column that is smaller than this could all underflow.
_NEGLIGIBLE = 1e-100
_LEAST_CHUNK = 1 << 18
# A chunk of columns is held twice while it is fetched, so larger copies are made in sixths.
_ENTRIES_PER_CHUNK = 1 << 23


@dataclass(frozen=True)
class RowBlocks:
    """Labelled rows, in shards that an executor works on.

    `run` spreads the solvers' own work over local threads, `allocate` gives room for a copy of
    the data, and `memory_budget` bounds the buffers whose size depends on the features. Passes,
    `summed_loss` and the penalty of `stats` are in `units`. Many classes keep the default `loss`,
    whose gradient bound holds for the softmax too.
    """

    executor: Executor
    n_features: int
    run: Map
    allocate: Allocate = np.empty
    memory_budget: int = DEFAULT_MEMORY_BUDGET
    loss: Loss = LOGISTIC
    units: Units = field(default_factory=Units)
    _known_stats: list[ColumnStats] = field(default_factory=list, init=False, repr=False)
    _packing: list[Packing] = field(default_factory=list, init=False, repr=False)

    def under(self, loss: Loss, fit_intercept: bool) -> "RowBlocks":
        """The same rows under another loss, in the units that it chooses."""
        return replace(self, loss=loss, units=loss.units(self._collect_responses(), fit_intercept))

    @cached_property
    def responses(self) -> Responses:
        return self.loss.standardised(self._collect_responses(), self.units)

    def _collect_responses(self) -> Responses:
        by_block = [part for parts in self.executor.collect(Shard.responses) for part in parts]
        labels, weights, offsets = zip(*by_block, strict=True)
        joined = self._joined(offsets) if any(map(np.ndim, offsets)) else 0.0
        return Responses(self._joined(labels), self._joined(weights), joined)

    def _joined(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(parts, out=self.allocate(sum(map(len, parts)), parts[0].dtype))

    @property
    def summed_loss(self) -> SummedLoss:
        return SummedLoss(self.loss, *self.responses, self.run)

    @cached_property
    def null_intercept(self) -> float:
        return self.loss.null_intercept(self.responses)

    @cached_property
    def _null_losses(self) -> list[float]:
        """Those of the model without features: with no intercept, and with its best."""
        return [self.summed_loss.value(np.full(self.n_rows, b)) for b in (0, self.null_intercept)]

    def is_hopeless(self, loss: float, fit_intercept: bool) -> bool:
        """Whether a start with this summed loss should give way to the model without features."""
        worst = self.loss.worst_start
        return worst < np.inf and not loss <= worst * self._null_losses[int(fit_intercept)]

    @property
    def n_rows(self) -> int:
        return len(self.responses.labels)

    @cached_property
    def _work(self) -> int:
        return int(self.executor.total(Shard.work)[0])

    @property
    def is_tall(self) -> bool:
        return self._work >= max(TALL_ENTRIES, _TALL_ENTRIES_A_COLUMN * self.n_features)

    @cached_property
    def absolute_sums(self) -> np.ndarray:
        """Σ weight·|x| of each column."""
        return self.correlations(self.responses.weights, absolute=True)

    def stats(self, penalty: Penalty) -> ColumnStats:
        """Statistics of at least the columns whose gradient could pass their penalty.

        A first, cheap read finds those. On wide data under a strong penalty they are few.
        """
        least_factor = 1 if penalty.factors is None else penalty.factors.min(initial=1)
        floor = max(penalty.l1 * least_factor / self.loss.gradient_bound, _NEGLIGIBLE)
        if not self._known_stats or self._known_stats[0].floor > floor:
            self._known_stats.clear()
            self._known_stats.append(self._measure(floor))
        return self._known_stats[0]

    def _measure(self, floor: float) -> ColumnStats:
        columns = np.flatnonzero(self.absolute_sums > floor)
        # Past the budget, the sums take several reads.
        fitting = self.memory_budget // (8 * N_SUMS * (self.executor.n_buffers + 1))
        chunk = max(fitting, _LEAST_CHUNK)
        starts, executor = range(0, len(columns), chunk), self._within_budget(4)
        sums = (executor.total(Shard.column_sums, columns[start:][:chunk]) for start in starts)
        weights = self.responses.weights
        weights = weights if weights.all() else weights[weights != 0]
        stats = ColumnStats.from_sums(floor, weights, columns, sums, self.run)

        def read(entries: np.ndarray) -> np.ndarray:
            values = self.fetch(columns[entries], stats.counts[entries]).values
            return np.ones(len(entries) * len(weights)) if values is None else values

        stats.correct(read, weights)
        return stats

    def correlations(
        self, by_row: np.ndarray, *, absolute: bool = False, squared: bool = False
    ) -> np.ndarray:
        """Xᵀ·by_row over all columns, in float64; or the same for the entries' sizes or squares."""
        return self._within_budget(8).total(Shard.correlations, ByRow(by_row), absolute, squared)

    def products(
        self, columns: np.ndarray, by_row: np.ndarray, *, squared: bool = False
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """X[:, columns]ᵀ·by_row for a matrix `by_row`, in spans of them that fit the budget."""
        fitting = self.memory_budget // (by_row[0].nbytes * (self.executor.n_buffers + 1))
        chunk, sent = max(fitting, _LEAST_CHUNK // by_row.shape[1]), ByRow(by_row)
        for start in range(0, max(len(columns), 1), chunk):
            span = slice(start, start + chunk)
            yield span, self.executor.total(Shard.products, columns[span], sent, squared)

    def gram(self, by_row: np.ndarray) -> np.ndarray:
        """Xᵀ·diag(by_row)·X, which is dense, and so for few columns only."""
        return self.executor.total(Shard.gram, ByRow(by_row))

    def restrict(self, columns: np.ndarray) -> "RowBlocks":
        """Only these columns, renumbered from 0.

        It is a copy, unless the columns have most entries of tall rows and are packed already.
        """
        known = [stats.only(columns) for stats in self._known_stats]
        is_packed = any(packing.holds(columns) for packing in self._packing)
        if is_packed and self.is_tall and known and 2 * known[0].counts.sum() > self._work:
            executor = self.executor.derive(Shard.view, columns)
            packed = [held._replace(position=held.position[columns]) for held in self._packing]
        else:
            self.unpack()
            executor, packed = self.executor.derive(Shard.restrict, columns), []
            is_far = not isinstance(executor, LocalExecutor)
            if is_far and executor.total(Shard.work) <= NEARBY_WORK:
                executor = self._nearby(executor.collect(Shard.contents), len(columns))
        narrower = replace(self, executor=executor, n_features=len(columns))
        narrower._known_stats.extend(known)
        narrower._packing.extend(packed)
        vars(narrower)["responses"] = self.responses  # the rows are the same
        return narrower

    def sample(self, n_rows: float) -> "RowBlocks":
        """A copy of a random share of the rows, which says as much as `n_rows` of equal weight.

        It gives them all instead if that would save little, lose a class, or be too much to bring
        from a cluster.
        """
        labels, weights, _ = self.responses
        share = n_rows * float(weights @ weights / weights.sum() ** 2)
        is_near = isinstance(self.executor, LocalExecutor) or share * self._work <= NEARBY_WORK
        if share > _LARGEST_SAMPLE or not is_near:
            return self
        marks = np.random.default_rng(_SEED).random(len(weights), np.float32) < share
        if self.loss.has_classes and labels.dtype.kind == "i":
            kept = np.bincount(labels[marks], weights[marks])
            if np.count_nonzero(kept) < np.count_nonzero(np.bincount(labels, weights)):
                return self
        return self.marked(marks)

    def marked(self, marks: np.ndarray) -> "RowBlocks":
        """A copy of the marked rows, in this process."""
        pieces = self.executor.collect(Shard.marked, ByRow(marks))
        return replace(self, executor=self._nearby(pieces, self.n_features))

    def labelled_by(self, coef: sp.csr_matrix, intercept: np.ndarray) -> "RowBlocks":
        """The same rows, with a model's expected labels in place of their own."""
        executor = self.executor.derive(Shard.labelled_by, coef, intercept, self.loss)
        return replace(self, executor=executor)

    def _nearby(self, pieces: Iterable[Sequence[CsrBlock]], n_features: int) -> LocalExecutor:
        shards, first_row = [], 0
        for blocks in filter(None, pieces):
            shards.append(Shard(blocks, n_features, first_row, self.allocate))
            first_row += sum(block.n_rows for block in blocks)
        return LocalExecutor(shards, self.run, len(shards))

    def margins(self, coefs: sp.csr_matrix, intercepts: np.ndarray) -> np.ndarray:
        return np.concatenate(self.executor.collect(Shard.margins, coefs, intercepts))

    def pack(self, columns: np.ndarray, centres: np.ndarray, n_buffers: int) -> PackedRows:
        """A float32 copy of the columns, less their centres. It is kept to serve later calls."""
        if not any(packing.holds(columns, centres) for packing in self._packing):
            self.unpack()
            executor = self.executor.derive(Shard.pack, columns, centres, self.loss, self.units)
            packed = PackedShards(executor, len(columns), self.loss)
            self._packing.append(Packing(packed, positions(columns, self.n_features), centres))
        return self._packing[0].of(columns, n_buffers)

    @property
    def is_packed(self) -> bool:
        return bool(self._packing)

    def unpack(self) -> None:
        """Give up the packed copy, to make room."""
        self._packing.clear()

    def counts(self, columns: np.ndarray) -> np.ndarray:
        """Each column's entries in the rows that have weight."""
        return self.executor.total(Shard.counts, columns)

    def fetch(self, columns: np.ndarray, counts: np.ndarray) -> Columns:
        """A column-major copy of sorted, non-empty columns, made in chunks that fit the budget."""
        indptr = np.concatenate([[0], np.cumsum(counts)])
        affordable = max(1, self.memory_budget // (2 * _BYTES_PER_FETCHED_ENTRY))
        chunk_of = indptr[:-1] // min(affordable, max(indptr[-1] // 6 + 1, _ENTRIES_PER_CHUNK))
        rows, values = self.allocate(indptr[-1], np.uint32), None
        for chunk in np.split(np.arange(len(columns)), np.flatnonzero(np.diff(chunk_of)) + 1):
            ends = indptr[chunk]
            for piece in self.executor.collect(Shard.fetch, columns[chunk]):
                _append(piece.indptr, piece.rows, ends, rows)
                if piece.values is not None:
                    if values is None:
                        values = self.allocate(indptr[-1], piece.values.dtype)
                        values.fill(1)
                    _append(piece.indptr, piece.values, ends, values)
                ends += np.diff(piece.indptr)
        return Columns(indptr, rows, values)

    def _within_budget(self, bytes_per_feature: int) -> Executor:
        return self.executor.limited(
            self.memory_budget // (bytes_per_feature * self.n_features + 1)
        )


@kernel()
def _append(indptr: np.ndarray, entries: np.ndarray, ends: np.ndarray, out: np.ndarray) -> None:
    for column, end in enumerate(ends):
        for k in range(indptr[column + 1] - indptr[column]):
            out[end + k] = entries[indptr[column] + k]


class LazyBlock(NamedTuple):
    """A block's size, and how to load it wherever it is needed."""

    n_rows: int
    nnz: int
    load: Callable[[], CsrBlock]


def load_shards(
    blocks: Sequence[LazyBlock],
    n_features: int,
    parts: range,
    n_parts: int,
    run: Map,
    allocate: Allocate,
    copy_bytes_per_entry: float = math.inf,
) -> tuple[LocalExecutor, range]:
    """Cut the rows into `n_parts` of equal work, and load `parts` of them as a shard each.

    A row's work is its non-zeros plus one. Also returns the numbers of the rows that were loaded.
    """
    total = sum(block.nnz + block.n_rows for block in blocks)

    def load(part: int) -> tuple[list[CsrBlock], range]:
        lowest, beyond = total * part // n_parts, total * (part + 1) // n_parts
        pieces, first_row, done = [], 0, 0
        for lazy in blocks:
            if done + lazy.nnz + lazy.n_rows <= lowest:
                first_row += lazy.n_rows
            elif done < beyond:
                block = lazy.load()
                work_before = done + block.indptr[:-1] + np.arange(block.n_rows)
                start, stop = np.searchsorted(work_before, [lowest, beyond]).tolist()
                first_row += start
                if stop > start:
                    pieces.append(block.slice_rows(start, stop))
            done += lazy.nnz + lazy.n_rows
        return pieces, range(first_row, first_row + sum(piece.n_rows for piece in pieces))

    loaded = run(load, parts)
    shards = [
        Shard(pieces, n_features, rows.start, allocate, copy_bytes_per_entry)
        for pieces, rows in loaded
        if rows
    ]
    return LocalExecutor(shards, run, len(shards)), range(loaded[0][1].start, loaded[-1][1].stop)


@contextmanager
def local_row_blocks(
    blocks: Sequence[LazyBlock],
    n_features: int,
    n_jobs: int | None,
    memory_budget: int,
    allocate: Allocate = np.empty,
    copy_bytes_per_entry: float = math.inf,
) -> Iterator[RowBlocks]:
    """Row blocks in this process, with a shard for each thread that is worth starting."""
    count = min(count_threads(n_jobs), max(1, sum(b.nnz for b in blocks) // _NNZ_PER_THREAD))
    with thread_map(count) as run:
        executor, _ = load_shards(
            blocks, n_features, range(count), count, run, allocate, copy_bytes_per_entry
        )
        yield RowBlocks(executor, n_features, run, allocate, memory_budget)


def array_row_blocks(
    X: sp.csr_matrix,
    labels: np.ndarray,
    weights: np.ndarray,
    n_jobs: int | None = None,
    memory_budget: int = DEFAULT_MEMORY_BUDGET,
    offsets: np.ndarray | None = None,
) -> AbstractContextManager[RowBlocks]:
    """A checked matrix in memory, with its labels, as row blocks."""
    block = CsrBlock.from_scipy(X, labels, weights, offsets)
    bytes_per_entry = COPY_BYTES_PER_ENTRY if X.nnz > LARGE_ENTRIES else math.inf
    lazy = LazyBlock(block.n_rows, block.nnz, lambda: block)
    return local_row_blocks([lazy], X.shape[1], n_jobs, memory_budget, np.empty, bytes_per_entry)


class TrainingRows(Protocol):
    """Labelled, weighted rows, wherever they are kept."""

    @property
    def n_classes(self) -> int: ...

    def row_blocks(self, memory_budget: int) -> AbstractContextManager[RowBlocks]: ...
