"""Two single-thread Dask workers against two threads: `python -m benchmarks.cluster`."""

import argparse
import logging
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import psutil
from distributed import LocalCluster

from benchmarks.support.wide_rows import wide_rows
from lassoflow.datasets.engines.cluster import ClusterEngine
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.store.blocks import BlockFile, BlockStore
from lassoflow.datasets.store.rows import StoredRows
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.solvers.binary.solver import BinarySolver
from lassoflow.solvers.interface import SolutionPath, SolverSettings
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.csr import CsrBlock
from lassoflow.solvers.rows.packed import lane_array
from lassoflow.solvers.rows.rowblocks import PackedRows, RowBlocks

MOST_RATIO = 1.3
ROW_LENGTH, LANES, REPEATS = 50, 16, 9
CS = np.geomspace(0.001, 0.1, LANES)


def write_store(folder: Path, nnz: int, n_features: int) -> BlockStore:
    """Every value is 1, which makes the quickest pass and so the hardest ratio."""
    files = []
    for columns, labels in wide_rows(nnz // ROW_LENGTH, ROW_LENGTH, n_features):
        indptr = np.arange(len(labels) + 1) * ROW_LENGTH
        block = CsrBlock(indptr, columns.ravel(), None, labels, np.ones(len(labels)))
        files.append(BlockFile.write(folder, f"{len(files)}.csr", block))
    BlockStore(
        n_features=n_features,
        target=ClassTarget(classes=("0", "1")),
        blocks={"train": files},
        summary={},
        warnings=[],
    ).write(folder)
    return BlockStore.open(folder)


@contextmanager
def two_workers() -> Iterator[str]:
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        silence_logs=logging.ERROR,
    ) as cluster:
        yield cluster.scheduler_address


@contextmanager
def both_engines(address: str, nnz: int, n_features: int) -> Iterator[list[RowBlocks]]:
    """The same store under threads and under the workers."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = write_store(folder, nnz, n_features)
        engines = ThreadEngine(2), ClusterEngine(address, folder, 2)
        yield [stack.enter_context(StoredRows(store, ["train"], e).row_blocks()) for e in engines]


def packed_whole(rows: RowBlocks) -> PackedRows:
    return rows.pack(np.arange(rows.n_features), np.zeros(rows.n_features, np.float32), 2)


def dense_weights(n_features: int, lanes: int) -> np.ndarray:
    W = lane_array(n_features, lanes)
    W[:] = np.random.default_rng(0).normal(scale=0.05, size=W.shape)
    return W


@cache
def worker_processes() -> list[psutil.Process]:
    return psutil.Process().children()


def clocks() -> np.ndarray:
    """Wall time, and the CPU time of this process, which holds the scheduler, and its workers."""
    workers = sum(sum(child.cpu_times()[:2]) for child in worker_processes())
    return np.array([time.perf_counter(), time.process_time() + workers])


def timed(work: Callable, *args: object) -> tuple[np.ndarray, object]:
    started = clocks()
    result = work(*args)
    return clocks() - started, result


def compared(threads: np.ndarray, workers: np.ndarray) -> str:
    return "; ".join(
        f"{clock} {ours:.3f} s against {theirs:.3f} s, {ours / theirs:.2f}×"
        for clock, ours, theirs in zip(("wall", "CPU"), workers, threads, strict=True)
    )


def race_passes(executors: list[RowBlocks], lanes: int) -> float:
    """Medians of passes run in turn, after one that warms up."""
    packed, W = list(map(packed_whole, executors)), dense_weights(executors[0].n_features, lanes)
    ours, theirs = (rows.gradient(W)[1] for rows in packed)
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(ours).max())
    seconds = [[timed(rows.gradient, W)[0] for rows in packed] for _ in range(REPEATS)]
    threads, workers = np.median(seconds, axis=0)
    print(f"  pass, {lanes:2} lanes: {compared(threads, workers)}")
    return workers[0] / threads[0]


def search(rows: RowBlocks) -> SolutionPath:
    return BinarySolver(rows, SolverSettings(interpolate=False)).path(Penalty(1.0), CS)


def race_searches(executors: list[RowBlocks]) -> None:
    (threads, path), (workers, other) = (timed(search, r) for r in executors)
    np.testing.assert_allclose(path.objectives, other.objectives, rtol=1e-3)
    print(f"  whole search:   {compared(threads, workers)}; {other.passes} passes")


def show_traffic(rows: RowBlocks) -> None:
    """By the system's count, which includes all other loopback traffic."""

    def sent() -> int:
        devices = psutil.net_io_counters(pernic=True)
        return sum(devices[name].bytes_sent for name in ("lo", "lo0") if name in devices)

    packed, W = packed_whole(rows), dense_weights(rows.n_features, LANES)
    before = sent()
    packed.gradient(W)
    moved = sent() - before
    print(f"  {rows.n_rows:9,} rows: {moved:,} bytes a pass, {moved / W.nbytes:.2f} times W")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nnz", type=int, default=100_000_000)
    parser.add_argument("--features", type=int, nargs="+", default=[100_000, 1_000_000])
    options = parser.parse_args()
    ratios = []
    with two_workers() as address:
        with both_engines(address, options.nnz // 100, 10_000) as executors:
            for rows in executors:
                search(rows)  # every process compiles its kernels
        for n_features in options.features:
            print(f"{options.nnz:,} non-zeros, {n_features:,} features, no weight zero")
            with both_engines(address, options.nnz, n_features) as executors:
                ratios += [race_passes(executors, lanes) for lanes in (LANES, 1)]
                if n_features == options.features[0]:
                    race_searches(executors)
        print(f"traffic, {options.features[0]:,} features, {LANES} lanes, 2 workers")
        for nnz in (options.nnz // 100, options.nnz // 10, options.nnz):
            with both_engines(address, nnz, options.features[0]) as (_, rows):
                show_traffic(rows)
    if max(ratios) > MOST_RATIO:
        sys.exit(f"a pass on workers took {max(ratios):.2f}× the threads' time, over {MOST_RATIO}×")


if __name__ == "__main__":
    main()
