"""Build small stores from tables and text, and read features back by name."""

import csv
import itertools

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from lassoflow.configs.data import DataConfig, SplitConfig
from lassoflow.configs.features import FeaturesConfig
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.ingestion.ingest import Ingestion
from lassoflow.datasets.source import open_data
from lassoflow.datasets.store.build import build_store

NO_SPLIT = {"validation": 0, "test": 0}


def ingest(data, features, split, seed, folder, n_jobs=None):
    with open_data(data) as opened:
        return Ingestion(opened, features, split, seed, ThreadEngine(n_jobs)).write(folder)


class Workshop:
    """Gives each file and stage its own place under one folder."""

    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count()

    def path(self, suffix=""):
        return self.folder / f"{next(self._numbers)}{suffix}"

    def file(self, content, suffix=".csv"):
        """Text as it is, or a dict of columns as CSV."""
        path = self.path(suffix)
        with path.open("w", encoding="utf-8", newline="") as file:
            if isinstance(content, str):
                file.write(content)
            else:
                csv.writer(file).writerows([list(content), *zip(*content.values(), strict=True)])
        return path

    def ingest(self, content, features=None, split=None, seed=0, n_jobs=2, **data):
        path = self.file(content) if isinstance(content, dict) else content
        return ingest(
            DataConfig(path=path, **data),
            FeaturesConfig(**features or {}),
            SplitConfig(**split or {}),
            seed,
            self.path(),
            n_jobs=n_jobs,
        )

    def build(self, ingested, n_jobs=2):
        return build_store(ingested, self.path(), engine=ThreadEngine(n_jobs))

    def store(self, content, features=None, split=NO_SPLIT, **data):
        return self.build(self.ingest(content, features, split, **data))


def matrix_of(store, split, columns=None):
    """A split in memory, with sorted indices: all columns, or the given ones in that order."""
    empty = sp.csr_matrix((0, store.n_features), dtype=np.float32)
    blocks = [block.to_scipy(store.n_features) for block in store.load(split)]
    matrix = sp.vstack([empty, *blocks], format="csr")
    return (matrix if columns is None else matrix[:, columns]).sorted_indices()


def named_rows(featurizer, rows):
    """Each row of a matrix, or of a dict of raw columns, as {feature name: value}."""
    matrix = featurizer.transform(pa.table(rows)) if isinstance(rows, dict) else rows
    return [
        dict(zip(featurizer.names(row.indices), row.data.tolist(), strict=True)) for row in matrix
    ]


def column(ingested, split, name):
    return [cell for batch in ingested.batches(split) for cell in batch[name].to_pylist()]


def alternating(n_rows):
    return [row % 2 for row in range(n_rows)]


def same_matrix(a, b):
    return a.shape == b.shape and (a != b).nnz == 0
