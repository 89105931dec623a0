"""A run's rows: as they were read, and as a sparse matrix."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa

from lassoflow.core.cache import Output
from lassoflow.datasets import BlockStore, Ingested
from lassoflow.datasets.engines.engine import Engine, ThreadEngine
from lassoflow.datasets.ingestion.parts import Part
from lassoflow.models.model import Model
from lassoflow.training.curve import Scored
from lassoflow.training.folding import Folding

T = TypeVar("T")


@dataclass(frozen=True)
class Rows(Output):
    """The ingested rows, the fingerprint of their files and, for small data, their folds."""

    fingerprint: str
    folding: Folding | None = None

    @cached_property
    def ingested(self) -> Ingested:
        return Ingested.open(self.folder)

    @property
    def training(self) -> tuple[str, ...]:
        """The splits that the model learns from."""
        return self.folding.splits if self.folding else ("train",)


@dataclass(frozen=True)
class Dataset(Output):
    """The block store, the raw rows that it was built from, and where both are scored."""

    rows: Rows
    engine: Engine = field(default_factory=ThreadEngine)

    @cached_property
    def store(self) -> BlockStore:
        return BlockStore.open(self.folder)

    @property
    def ingested(self) -> Ingested:
        return self.rows.ingested

    @cached_property
    def can_validate(self) -> bool:
        labels, weights = self.store.labels("validation"), self.store.weights("validation")
        return bool(self.rows.folding) or len(np.unique(labels[weights > 0])) > 1

    def sample(self) -> pa.Table:
        """Some raw training rows."""
        return next(self.ingested.batches("train"))

    def map_batches(
        self, function: Callable[[pa.Table], T], split: str, marks: np.ndarray | None = None
    ) -> list[T]:
        """`function` of each batch of a split's raw rows, or of the marked ones."""
        folder, parts = self.ingested.folder, self.ingested.parts[split]
        ends = np.cumsum([part.rows for part in parts], dtype=int)
        marks = np.ones(ends[-1] if parts else 0, bool) if marks is None else marks
        calls = [
            (p, own) for p, own in zip(parts, np.split(marks, ends), strict=False) if own.any()
        ]

        def work(part: Part, own: np.ndarray) -> T:
            batch = part.read(folder)
            return function(batch if own.all() else batch.filter(pa.array(own)))

        return self.engine.map_blocks(work, calls)

    def score(self, model: Model, split: str) -> Scored:
        """A split's rows under a model: from the raw rows, by the code that serves it."""
        parts = self.map_batches(model.batch_proba, split)
        probabilities = np.concatenate([np.empty((0, len(model.classes))), *parts])
        return Scored(
            self.store.labels(split), probabilities, self.store.weights(split), model.threshold
        )
