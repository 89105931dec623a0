"""Ingests a file, and gives a block store's rows in memory, as the peers take them."""

from pathlib import Path

import scipy.sparse as sp

from lassoflow.configs.data import DataConfig, SplitConfig
from lassoflow.configs.features import FeaturesConfig
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.ingestion.ingest import Ingestion
from lassoflow.datasets.ingestion.parts import Ingested
from lassoflow.datasets.source import open_data
from lassoflow.datasets.store.blocks import BlockStore


def ingest(
    data: DataConfig,
    features: FeaturesConfig,
    split: SplitConfig,
    seed: int,
    folder: Path,
    n_jobs: int | None = None,
) -> Ingested:
    with open_data(data) as opened:
        return Ingestion(opened, features, split, seed, ThreadEngine(n_jobs)).write(folder)


def matrix_of(store: BlockStore, split: str) -> sp.csr_matrix:
    blocks = [block.to_scipy(store.n_features) for block in store.load(split)]
    return sp.vstack(blocks, format="csr").sorted_indices()
