"""The stages that turn files into split rows, and those into a sparse matrix."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from lassoflow import datasets
from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError, log
from lassoflow.core.home import home
from lassoflow.datasets import BlockStore, Ingested
from lassoflow.datasets.demo import located
from lassoflow.datasets.engines.engine import configured_cluster
from lassoflow.datasets.tracing import sources_of, tracing_cells
from lassoflow.tasks.stage import Output, Run, stage

if TYPE_CHECKING:
    from lassoflow.solvers.batch import RowBlocks

MANY_CLASSES, FEW_ROWS_PER_CLASS = 20, 10


@dataclass(frozen=True)
class Rows(Output):
    fingerprint: str


@dataclass(frozen=True)
class Dataset(Output):
    """The block store, and the raw rows that it was built from."""

    rows: Rows

    @cached_property
    def store(self) -> BlockStore:
        return BlockStore.open(self.folder)

    @cached_property
    def ingested(self) -> Ingested:
        return Ingested.open(self.rows.folder)

    @cached_property
    def can_validate(self) -> bool:
        labels, weights = self.store.labels("validation"), self.store.weights("validation")
        return len(np.unique(labels[weights > 0])) > 1


def ingest_into(folder: Path, config: Config) -> None:
    datasets.ingest(
        located(config.data),
        config.features,
        config.split,
        config.seed,
        folder,
        n_jobs=config.compute.n_jobs,
    )


@stage("ingest", "reading and splitting the rows")
def ingest(run: Run) -> Rows:
    config = run.config
    fingerprint = datasets.data_fingerprint(located(config.data))
    inputs = [fingerprint, config.data, config.features, config.split, config.seed]
    output = run.output("ingest", inputs, lambda folder: ingest_into(folder, config))
    rows = Ingested.open(output.folder)
    run.warn(*rows.warnings)
    if skipped := rows.summary["skipped_rows"]:
        run.warn(f"skipped {skipped:,} malformed rows; see {', '.join(map(str, rows.rejects))}")
    return Rows(output.folder, output.key, fingerprint)


@stage("build", "building the sparse matrix")
def build(run: Run, rows: Rows) -> Dataset:
    def write(folder: Path) -> None:
        sources = sources_of(located(run.config.data))
        with configured_cluster(shared=folder.parent), tracing_cells(sources):
            ingested = Ingested.open(rows.folder)
            datasets.build_store(ingested, folder, n_jobs=run.config.compute.n_jobs)

    output = run.output("build", [rows.key], write)
    data = Dataset(output.folder, output.key, rows)
    run.warn(*data.store.warnings)
    n_rows = len(data.store.labels("train"))
    n_classes = len(data.store.classes)
    if n_classes > MANY_CLASSES and n_rows < FEW_ROWS_PER_CLASS * n_classes:
        run.warn(
            f"the label has {n_classes:,} classes in {n_rows:,} training rows; if it is a "
            "quantity, set data.threshold to cut it in two"
        )
    log.info(f"build: {n_rows:,} training rows, {data.store.n_features:,} features")
    return data


def class_weights(config: Config, store: BlockStore) -> np.ndarray | None:
    """The weight of each class code in training."""
    setting = config.search.class_weight
    if setting is None:
        return None
    if setting == "balanced":
        totals = np.bincount(store.labels("train"), store.weights("train"), len(store.classes))
        return totals.sum() / (len(totals) * np.where(totals > 0, totals, totals.sum()))
    weights = np.ones(len(store.classes))
    for label, weight in setting.items():
        if label not in store.classes:
            known = ", ".join(store.classes)
            raise InputError(f"search.class_weight names {label!r}, but the labels are {known}")
        weights[store.classes.index(label)] = weight
    return weights


@contextmanager
def training_rows(config: Config, store: BlockStore, splits: list[str]) -> Iterator["RowBlocks"]:
    """The row blocks that the solvers see."""
    from lassoflow.datasets.engines.engine import open_row_blocks

    (home() / "scratch").mkdir(parents=True, exist_ok=True)
    with (
        configured_cluster(shared=store.folder.parent),
        TemporaryDirectory(dir=home() / "scratch") as scratch,
        open_row_blocks(
            store,
            splits,
            class_weights=class_weights(config, store),
            n_jobs=config.compute.n_jobs,
            memory_budget=config.compute.memory_budget,
            scratch=Path(scratch),
        ) as rows,
    ):
        yield rows
