"""Would the fused pass speed up a multiclass search? `python -m benchmarks.multiclass_search`.

A fused search needs a lane for each class and C. Its stand-in here is the real fused search, run
once for each class against the rest: as many lanes, with no softmax to couple them, and each free
to end alone on its own working set. Both sides get one thread and the values of C that the
pipeline solves before it stops.
"""

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer
from threadpoolctl import threadpool_limits

from benchmarks.support.datasets import flights
from benchmarks.support.places import PUBLIC
from lassoflow.configs.schema import SearchConfig
from lassoflow.datasets import read_svmlight
from lassoflow.solvers import logistic_path
from lassoflow.solvers.multinomial import MultinomialProblem, multinomial_path


def cases() -> Iterator[tuple[str, sp.csr_matrix, np.ndarray, float]]:
    """Name, X, labels and the largest C."""
    yield "news20 sample", *read_svmlight(PUBLIC / "news20-sample" / "news20-multiclass.gz"), 100
    words = CountVectorizer(ngram_range=(1, 2), min_df=2, binary=True, dtype=np.float32)
    posts = pd.read_parquet(PUBLIC / "20news" / "train.parquet")
    yield "20 Newsgroups", words.fit_transform(posts["text"]), posts["label"].to_numpy(), 3
    X, late = flights()
    halves = np.random.default_rng(0).integers(2, size=len(late))
    yield "flights, the punctual ones halved at random", X, np.where(late, 2, halves), 1


def seconds(X: sp.csr_matrix, codes: np.ndarray, Cs: np.ndarray) -> tuple[float, float]:
    """CPU time of the block solver, and of the fused search."""
    started = time.process_time()
    multinomial_path(MultinomialProblem(X, codes), Cs)
    between = time.process_time()
    for code in np.unique(codes):
        logistic_path(X, codes == code, Cs, n_jobs=1)
    return between - started, time.process_time() - between


def main() -> None:
    grid = SearchConfig().grid()
    with threadpool_limits(1):
        for name, X, labels, largest_C in cases():
            codes, Cs = np.unique(labels, return_inverse=True)[1], grid[grid <= largest_C]
            seconds(X[:300], codes[:300], Cs)  # compiles
            block, fused = seconds(X, codes, Cs)
            print(
                f"{name}: {codes.max() + 1} classes, {X.nnz:,} non-zeros, {len(Cs)} values of C: "
                f"block {block:.1f} s, fused {fused:.1f} s, ratio {block / fused:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
