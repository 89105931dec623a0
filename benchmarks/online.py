"""The online learners against their peers: `python -m benchmarks.online`.

Lazy SGD meets dense updates and scikit-learn on one thread. FTRL meets Vowpal Wabbit on a file.
"""

import argparse
import math
import time
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from numba import njit
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss

from benchmarks.support.measuring import best_seconds
from benchmarks.support.vowpal import against_vowpal_wabbit
from lassoflow.solvers import FTRLClassifier, LazySGDClassifier

WIDTH, ROW_LENGTH = 260_941, 88
ETA, L1, L2 = 0.02, 1e-5, 1e-5
DENSE_ROWS = 1000
REPEATS = 5
REQUIRED_DENSE_RATIO = 50


def make_rows(n_rows: int, width: int) -> tuple[sp.csr_matrix, np.ndarray]:
    """Rows like text: word frequencies follow Zipf's law, and words lie in random columns."""
    random = np.random.default_rng(0)
    ranks = np.sort((width - ROW_LENGTH) ** random.random((n_rows, ROW_LENGTH)), axis=1)
    distinct = ranks.astype(np.int32) + np.arange(ROW_LENGTH, dtype=np.int32)
    columns = np.sort(random.permutation(width).astype(np.int32)[distinct], axis=1).ravel()
    indptr = np.arange(0, len(columns) + 1, ROW_LENGTH, dtype=np.int32)
    X = sp.csr_matrix((random.random(len(columns)), columns, indptr), (n_rows, width))
    scores = X @ random.normal(0, 0.5, width)
    return X, (scores - scores.mean() + random.logistic(size=n_rows) > 0).astype(np.int32)


@njit(fastmath=True)
def dense_sgd(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, y: np.ndarray, w: np.ndarray
) -> None:
    """The same steps, with sparse predictions and a vectorised shrink of every weight."""
    intercept = 0.0
    for i in range(len(y)):
        margin = intercept
        for t in range(indptr[i], indptr[i + 1]):
            margin += w[indices[t]] * values[t]
        move = ETA * (1 / (1 + math.exp(-margin)) - y[i])
        for t in range(indptr[i], indptr[i + 1]):
            w[indices[t]] -= move * values[t]
        intercept -= move
        for j in range(len(w)):
            shrunk = (1 - ETA * L2) * w[j]
            w[j] = shrunk - min(max(shrunk, -ETA * L1), ETA * L1)


def least_seconds(run: Callable[[], object]) -> float:
    return best_seconds(run, rounds=REPEATS, clock=time.process_time)[0]


def lazy_model() -> LazySGDClassifier:
    return LazySGDClassifier(l1=L1, l2=L2, eta0=ETA)


def against_dense(n_rows: int, width: int) -> float:
    X, y = make_rows(n_rows, width)
    sample, labels = X[:DENSE_ROWS], y[:DENSE_ROWS]

    def run_dense() -> np.ndarray:
        w = np.zeros(width)
        dense_sgd(sample.indptr, sample.indices, sample.data, labels, w)
        return w

    np.testing.assert_allclose(lazy_model().fit(sample, labels).coef_[0], run_dense(), atol=1e-9)
    dense = least_seconds(run_dense) / DENSE_ROWS
    lazy = least_seconds(lambda: lazy_model().fit(X, y)) / n_rows
    print(
        f"d = {width:9,}: lazy {lazy * 1e6:.2f} µs a row, dense {dense * 1e6:.1f} µs, "
        f"{dense / lazy:.0f}x",
        flush=True,
    )
    return dense / lazy


def against_scikit_learn(n_rows: int) -> float:
    X, y = make_rows(n_rows + 10_000, WIDTH)
    train, test = (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])
    peer = SGDClassifier(
        "log_loss", penalty="elasticnet", alpha=L1 + L2, l1_ratio=L1 / (L1 + L2),
        learning_rate="constant", eta0=ETA, max_iter=1, tol=None, shuffle=False,
    )  # fmt: skip
    seconds = {}
    for name, model in {
        "SGDClassifier": peer,
        "lazy": lazy_model(),
        "FTRL": FTRLClassifier(),
    }.items():
        seconds[name] = least_seconds(lambda model=model: model.fit(*train))
        print(
            f"{name:13} {seconds[name] / n_rows * 1e6:.2f} µs a row, "
            f"{seconds['SGDClassifier'] / seconds[name]:.1f}x, "
            f"test log loss {log_loss(test[1], model.predict_proba(test[0])):.4f}"
        )
    return seconds["SGDClassifier"] / seconds["lazy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a quarter of the rows")
    parser.add_argument("--only", choices=["lazy", "ftrl"])
    options, targets = parser.parse_args(), {}
    n_rows = 50_000 if options.quick else 200_000
    if options.only != "ftrl":
        narrow, stated, wide = (against_dense(n_rows, d) for d in (WIDTH // 8, WIDTH, WIDTH * 8))
        targets |= {
            f"{REQUIRED_DENSE_RATIO}x the dense update": stated >= REQUIRED_DENSE_RATIO,
            "a ratio that grows with d": narrow < stated < wide,
            "no slower than SGDClassifier": against_scikit_learn(n_rows) >= 1,
        }
    if options.only != "lazy":
        targets |= against_vowpal_wabbit(*make_rows(3 * n_rows, WIDTH))
    if missed := [target for target, met in targets.items() if not met]:
        raise SystemExit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
