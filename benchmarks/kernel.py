"""The fused pass on one thread: against scipy, and at ten times the rows. Also start-up time."""

import subprocess
import sys
import time
from collections.abc import Callable
from timeit import timeit

import numpy as np
import scipy.sparse as sp

from benchmarks import datasets
from benchmarks.path_report import header, row
from benchmarks.race import Ratio, geometric_mean
from lassoflow.solvers.batch.fused_pass import lane_array
from lassoflow.solvers.batch.rowblocks import array_row_blocks

SETS = ("synthetic-clicks", "synthetic-long-rows", "flights", "imdb", "urls")
LANES, ROUNDS = 16, 7
SMALL_FIT = """
from lassoflow.solvers import L1LogisticRegression
L1LogisticRegression(10).fit([[1, 0], [0, 2], [3, 1], [1, 4]], [0, 1, 0, 1])
"""


def best_seconds(*works: Callable[[], object]) -> np.ndarray:
    """They take turns, so that a busy spell on the machine falls on all alike."""
    return np.min([[timeit(work, number=1) for work in works] for _ in range(ROUNDS)], axis=0)


def fused_pass(X: sp.csr_matrix, y: np.ndarray) -> Callable[[], object]:
    """Over every column that is not empty, most frequent first, as a search lays them out."""
    counts = np.bincount(X.indices)
    columns = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    with array_row_blocks(X, y.astype(np.int32), np.ones(len(y)), n_jobs=1) as rows:
        packed = rows.pack(columns, np.zeros(len(columns), np.float32), 1)
        W = lane_array(len(columns), LANES)
        W[:] = np.random.default_rng(0).standard_normal(W.shape, np.float32) / 10
        return lambda: packed.gradient(W)


def scipy_products(X: sp.csr_matrix) -> Callable[[], object]:
    """The two products alone, in float32, with no loss between them."""
    X = X.astype(np.float32)
    W = np.random.default_rng(0).standard_normal((X.shape[1], LANES), np.float32)
    return lambda: X.T @ (X @ W)


def start_seconds() -> float:
    times = []
    for _ in range(3):  # the first may compile
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", SMALL_FIT], check=True)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    header("Data", "Non-zeros", "16-lane pass", "scipy ÷ ours", "Ten times the rows")
    ratios, growths = [], []
    for name in filter(datasets.available().__contains__, SETS):
        data = datasets.load(name)
        passes = fused_pass(data.X, data.y), fused_pass(data.X[::10], data.y[::10])
        seconds, tenth, peer = best_seconds(*passes, scipy_products(data.X))
        ratios.append(Ratio(peer / seconds))
        growths.append(Ratio(seconds / tenth))
        row(name, f"{data.X.nnz:,}", f"{seconds * 1000:.0f} ms", ratios[-1], growths[-1])
    row("geometric mean", "", "", geometric_mean(ratios), geometric_mean(growths))
    print(f"\nA new process imports lassoflow and fits a small problem in {start_seconds():.1f} s")


if __name__ == "__main__":
    main()
