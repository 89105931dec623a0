"""The heap of a cluster's driver and workers: `python -m benchmarks.cluster_memory`."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

from distributed import Client

from benchmarks.cluster import ROW_LENGTH, both_engines, two_workers
from lassoflow.datasets.engines.scratch import Scratch
from lassoflow.solvers.binary.solver import BinarySolver
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.rowblocks import RowBlocks

C, BUDGET = 0.05, 10_000_000


def fit(rows: RowBlocks) -> None:
    """One C. A small budget keeps the fetched columns, which go to disk, out of the figures."""
    on_disk = Scratch(Path(rows.allocate.folder), 0)
    rows = replace(rows, allocate=on_disk, memory_budget=BUDGET)
    solver = BinarySolver(rows, SolverSettings())
    solver.refine(Penalty(C), solver.path(Penalty(C), [C])[0].weights)


def peak_heaps(address: str, n_rows: int, n_features: int) -> tuple[int, int]:
    """The most that the driver, and that a worker, has allocated at once."""
    with (
        both_engines(address, n_rows * ROW_LENGTH, n_features) as (_, rows),
        Client(address, set_as_default=False) as client,
    ):
        client.run(tracemalloc.start)
        tracemalloc.start()
        fit(rows)
        driver = tracemalloc.get_traced_memory()[1]
        worker = max(peak for _, peak in client.run(tracemalloc.get_traced_memory).values())
        client.run(tracemalloc.stop)
        tracemalloc.stop()
    return driver, worker


def main() -> None:
    with two_workers() as address:
        with both_engines(address, 1_000_000, 1000) as (_, rows):
            fit(rows)  # compiles the kernels
        driver, worker = (peak / 2_000_000 for peak in peak_heaps(address, 200_000, 2_000_000))
        print(f"200,000 rows, 2M features: driver {driver:.0f}, worker {worker:.0f} B a feature")
        driver, _ = peak_heaps(address, 500_000, 1000)
        print(f"500,000 rows, 1,000 features: driver {driver / 500_000:.0f} B a row")


if __name__ == "__main__":
    main()
