"""Multinomial L1 against SAGA, on one thread: `python -m benchmarks.multinomial`.

Our time is a whole fit, certified to within 0.1% of the optimum. SAGA is rerun with twice the
epochs until it gets as near, and is charged only for its longest run that did not. The ratio is
therefore a lower bound.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import logsumexp
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.support.places import PUBLIC
from lassoflow.solvers import BlockProximalClassifier, multinomial_path

DISTANCE = 1e-3
REQUIRED_RATIO = 5
PATIENCE = 10  # give SAGA up once an unfinished run takes this many times our time


def cases(folder: Path, quick: bool) -> Iterator[tuple[str, sp.csr_matrix, np.ndarray, float]]:
    """Name, X, labels and C. Rows of unit length, as tf-idf gives, are SAGA's best case."""
    counts, labels = load_svmlight_file(folder / "news20-sample" / "news20-multiclass.gz")
    counts = sp.csr_matrix((counts.data, counts.indices, counts.indptr))  # SAGA needs int32
    yield "news20 sample, counts", counts, labels, 1.0
    yield "news20 sample, tf-idf", TfidfTransformer().fit_transform(counts), labels, 10.0
    if not quick:
        posts = pd.read_parquet(folder / "20news" / "train.parquet")
        X = TfidfVectorizer().fit_transform(posts["text"])
        for C in (1.0, 10.0):
            yield "20 Newsgroups, tf-idf", X, posts["label"].to_numpy(), C


def timed_fit(model: Any, X: sp.csr_matrix, codes: np.ndarray) -> tuple[float, float]:
    """CPU seconds, and the objective worked out from the coefficients."""
    start = time.process_time()
    model.fit(X, codes)
    seconds = time.process_time() - start
    scores = X @ model.coef_.T + model.intercept_
    loss = np.sum(logsumexp(scores, axis=1) - scores[np.arange(len(codes)), codes])
    return seconds, loss + np.abs(model.coef_).sum() / model.C


def against_saga(name: str, X: sp.csr_matrix, codes: np.ndarray, C: float) -> float:
    ours, objective = timed_fit(BlockProximalClassifier(C=C, tol=DISTANCE), X, codes)
    print(f"{name}, C = {C:g}: ours {ours:.2f} s", flush=True)
    charged, epochs = 0.0, 1
    while charged < PATIENCE * ours:
        saga = LogisticRegression(
            C=C, l1_ratio=1, solver="saga", tol=0, max_iter=epochs, random_state=0
        )
        seconds, reached = timed_fit(saga, X, codes)
        excess = reached / objective - 1
        print(f"  SAGA, {epochs} epochs: {seconds:.2f} s, objective {excess:+.2%}", flush=True)
        if excess <= DISTANCE:
            break
        charged, epochs = seconds, 2 * epochs
    print(f"  at least {charged / ours:.1f}x SAGA")
    return charged / ours


def time_path(name: str, X: sp.csr_matrix, codes: np.ndarray) -> None:
    start = time.process_time()
    path = multinomial_path(X, codes, np.geomspace(0.01, 100, 16))
    seconds = time.process_time() - start
    print(f"{name}: 16 values of C in {seconds:.1f} s, up to {len(path[-1].support):,} features")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the 2,000-row sample")
    parser.add_argument("--data", type=Path, default=PUBLIC)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")
    BlockProximalClassifier().fit(np.eye(3), range(3))  # compiles
    ratios = []
    with threadpool_limits(1):
        for name, X, labels, C in cases(options.data, options.quick):
            codes = np.unique(labels, return_inverse=True)[1]
            ratios.append(against_saga(name, X, codes, C))
        time_path(name, X, codes)
    if min(ratios) < REQUIRED_RATIO:
        raise SystemExit(f"missed: {REQUIRED_RATIO}x SAGA")


if __name__ == "__main__":
    main()
