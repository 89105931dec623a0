"""The benchmarks' data: public sets, and seeded synthetic ones. Matrices are cached on disk."""

import gzip
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize

from benchmarks.support import number_sets
from benchmarks.support.places import FLIGHTS, PUBLIC, WORK
from benchmarks.support.stores import ingest, matrix_of
from lassoflow.configs import load_config
from lassoflow.datasets import read_svmlight
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.store.build import build_store

TEST_SHARE = 0.1

Matrix = tuple[sp.csr_matrix, np.ndarray]


@dataclass(frozen=True)
class Dataset:
    """Float64 matrices, with labels of 0 and 1 or else numbers. `file` holds the training rows."""

    name: str
    file: Path
    X: sp.csr_matrix
    y: np.ndarray
    X_test: sp.csr_matrix
    y_test: np.ndarray
    family: str = "logistic"

    @property
    def is_wide(self) -> bool:
        return self.X.shape[1] > self.X.shape[0]

    def __str__(self) -> str:
        return f"{self.name}: {self.X.shape[0]:,} × {self.X.shape[1]:,}, {self.X.nnz:,} non-zeros"


def flights() -> Matrix:
    config = load_config(FLIGHTS)
    with tempfile.TemporaryDirectory() as folder:
        rows, blocks = Path(folder, "rows"), Path(folder, "blocks")
        rows.mkdir(), blocks.mkdir()
        ingested = ingest(
            config.data, config.features, config.split, config.seed, rows, n_jobs=None
        )
        store = build_store(ingested, blocks, engine=ThreadEngine())
        return matrix_of(store, "train"), np.array(store.labels("train"))


def imdb() -> Matrix:
    reviews = pd.read_parquet(PUBLIC / "imdb" / "train.parquet")
    return TfidfVectorizer(ngram_range=(1, 2)).fit_transform(reviews["text"]), reviews["label"]


def urls() -> Matrix:
    with gzip.open(PUBLIC / "phishing-urls" / "urls.tsv.gz", "rt") as lines:
        labels, texts = zip(*(line.rstrip("\n").split("\t", 1) for line in lines), strict=True)
    ngrams = CountVectorizer(analyzer="char", ngram_range=(3, 4), binary=True)
    return ngrams.fit_transform(texts), np.array(labels)


def _zipf(rng: np.random.Generator, levels: int, size: int, exponent: float = 1.0) -> np.ndarray:
    shares = np.cumsum(np.arange(1.0, levels + 1) ** -exponent)
    return np.searchsorted(shares, rng.random(size) * shares[-1]).astype(np.int32)


def _labels(
    rng: np.random.Generator, X: sp.csr_matrix, spread: float, bias: float, useful: float = 0.05
) -> np.ndarray:
    """Drawn from a logistic model in which a `useful` share of the features matter."""
    margins = X @ (rng.standard_normal(X.shape[1]) * (rng.random(X.shape[1]) < useful))
    margins = (margins - margins.mean()) / margins.std() * spread + bias
    return rng.random(len(margins)) < expit(margins)


def clicks(n_rows: int = 2_300_000) -> Matrix:
    """Twelve one-hot Zipf fields, and three that mostly follow one of them."""
    rng = np.random.default_rng(0)
    sizes = [8, 24, 50, 200, 1000, 5000, 20_000, 50_000, 100_000, 300_000, 600_000, 1_000_000]
    fields = [_zipf(rng, levels, n_rows) for levels in sizes]
    for parent, levels in [(6, 500), (8, 3000), (10, 30_000)]:
        follows = rng.random(n_rows) < 0.9
        fields.append(np.where(follows, fields[parent] % levels, _zipf(rng, levels, n_rows)))
        sizes.append(levels)
    indices = (np.column_stack(fields) + np.cumsum([0, *sizes[:-1]])).ravel()
    indptr = np.arange(0, len(indices) + 1, len(sizes))
    X = sp.csr_matrix((np.ones(len(indices)), indices, indptr), (n_rows, sum(sizes)))
    return X, _labels(rng, X, spread=1.5, bias=-2)


def long_rows(n_rows: int = 55_000, words: int = 600, n_features: int = 300_000) -> Matrix:
    """Zipf words, weighted by rarity, in rows of unit length."""
    rng = np.random.default_rng(0)
    indices = _zipf(rng, n_features, n_rows * words)
    X = sp.csr_matrix((np.log(2.0 + indices), indices, np.arange(0, len(indices) + 1, words)))
    X.sum_duplicates()
    X = normalize(X)
    return X, _labels(rng, X, spread=4, bias=0)


def counts(n_rows: int, words: int = 50, n_features: int = 500_000) -> Matrix:
    """Counts of Zipf words. The more rows, the more of the words a model can use."""
    rng = np.random.default_rng(0)
    indices = _zipf(rng, n_features, n_rows * words)
    X = sp.csr_matrix((np.ones(len(indices)), indices, np.arange(0, len(indices) + 1, words)))
    X.sum_duplicates()
    return X, _labels(rng, X, spread=4, bias=0, useful=0.5)


def dense() -> Matrix:
    """6,000 training rows of 5,000 standardised columns, which share 20 hidden factors."""
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((6666, 20)) @ rng.standard_normal((20, 5000)) / np.sqrt(20)
    X = sp.csr_matrix(0.6 * factors + 0.8 * rng.standard_normal(factors.shape))
    return X, _labels(rng, X, spread=4, bias=0)


def _svmlight(name: str) -> Callable[[], Matrix]:
    return lambda: read_svmlight(PUBLIC / name)


RECIPES: dict[str, Callable[[], Matrix]] = {
    "flights": flights,
    "imdb": imdb,
    "urls": urls,
    "a9a": _svmlight("a9a/a9a.gz"),
    "w8a": _svmlight("w8a/w8a.gz"),
    "rcv1-sample": _svmlight("rcv1-sample/train.svm.gz"),
    "synthetic-clicks": clicks,
    "synthetic-long-rows": long_rows,
    "synthetic-dense": dense,
}
WIDE = ("synthetic-clicks", "synthetic-long-rows", "flights", "imdb", "urls")


# Too large to race on: for the benchmarks of memory and of scaling.
LARGE: dict[str, Callable[[], Matrix]] = {"synthetic-long-rows-large": lambda: long_rows(265_000)}


def available() -> list[str]:
    """The sets of `RECIPES`, less the public ones if their folder is absent."""
    own = ("flights", "synthetic")
    return [name for name in RECIPES if PUBLIC.exists() or name.startswith(own)]


def load(name: str) -> Dataset:
    """A set of `RECIPES`, or the path of any svmlight file."""
    if name in RECIPES | LARGE:
        key, recipe = name, (RECIPES | LARGE)[name]
    else:
        status = Path(name).stat()
        key = f"{Path(name).name}-{status.st_size}-{status.st_mtime_ns}"
        name, recipe = Path(name).name, _svmlight(str(Path(name).resolve()))

    def coded() -> Matrix:
        X, labels = recipe()
        return X, np.unique(labels, return_inverse=True)[1]

    return _cached(name, key, coded)


def load_numbers(name: str, family: str) -> Dataset:
    """A set of `number_sets`, with its labels for a family."""

    def recipe() -> Matrix:
        X, labels = (number_sets.WIDE | number_sets.NARROW)[name]()
        return X, np.asarray(labels[family], np.float64)

    return replace(_cached(f"{name}-{family}", f"{name}-{family}", recipe), family=family)


def _cached(name: str, key: str, recipe: Callable[[], Matrix]) -> Dataset:
    train, test = WORK / f"{key}.train.npz", WORK / f"{key}.test.npz"
    if not test.exists():
        WORK.mkdir(exist_ok=True)
        X, y = recipe()
        held_out = np.random.default_rng(0).permutation(len(y)) < int(TEST_SHARE * len(y))
        for file, rows in ((train, ~held_out), (test, held_out)):
            part = sp.csr_matrix(X[rows], dtype=np.float64)
            part.sum_duplicates()
            arrays = {name: getattr(part, name) for name in ("data", "indices", "indptr", "shape")}
            np.savez(file, format="csr", y=y[rows], **arrays)
    return Dataset(
        name, train, sp.load_npz(train), np.load(train)["y"], sp.load_npz(test), np.load(test)["y"]
    )
