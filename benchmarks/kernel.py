"""The fused pass on one thread: against scipy, and at ten times the rows. Also start-up time."""

import subprocess
import sys
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from benchmarks.support import datasets
from benchmarks.support.measuring import best_seconds
from benchmarks.support.race import Ratio, geometric_mean
from benchmarks.support.tables import header, row
from lassoflow.solvers.rows.packed import lane_array
from lassoflow.solvers.rows.rowblocks import array_row_blocks

LANES, ROUNDS = 16, 7
SMALL = "[[1, 0], [0, 2], [3, 1], [1, 4]], [0, 1, 0, 1]"
SMALL_FITS = {
    "`logistic_path`": f"from lassoflow.solvers import logistic_path as f; f({SMALL}, [10])",
    "`L1LogisticRegression`": (
        f"from lassoflow.solvers import L1LogisticRegression as M; M(10).fit({SMALL})"
    ),
    "scikit-learn's `LogisticRegression`": (
        f"from sklearn.linear_model import LogisticRegression as M; M(C=10).fit({SMALL})"
    ),
}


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


def in_new_process(program: str) -> Callable[[], object]:
    return lambda: subprocess.run([sys.executable, "-c", program], check=True)


def main() -> None:
    header("Data", "Non-zeros", "16-lane pass", "scipy ÷ ours", "Ten times the rows")
    ratios, growths = [], []
    for name in filter(datasets.available().__contains__, datasets.WIDE):
        data = datasets.load(name)
        passes = fused_pass(data.X, data.y), fused_pass(data.X[::10], data.y[::10])
        seconds, tenth, peer = best_seconds(*passes, scipy_products(data.X), rounds=ROUNDS)
        ratios.append(Ratio(peer / seconds))
        growths.append(Ratio(seconds / tenth))
        row(name, f"{data.X.nnz:,}", f"{seconds * 1000:.0f} ms", ratios[-1], growths[-1])
    row("geometric mean", "", "", geometric_mean(ratios), geometric_mean(growths))
    header("A new process imports it and fits a small problem", "Seconds")
    times = best_seconds(*map(in_new_process, SMALL_FITS.values()), rounds=3)
    for name, seconds in zip(SMALL_FITS, times, strict=True):
        row(name, f"{seconds:.1f}")


if __name__ == "__main__":
    main()
