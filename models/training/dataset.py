"""A run's rows: as they were read, and as a sparse matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from lassoflow.core.cache import Output
from lassoflow.datasets import BlockStore, Ingested
from lassoflow.models.curve import Scored
from lassoflow.models.model import Model
from lassoflow.models.training.folding import Folding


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
    """The block store, and the raw rows that it was built from."""

    rows: Rows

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

    def score(self, model: Model, split: str) -> Scored:
        """A split's rows under a model: from the raw rows, by the code that serves it."""
        parts = [model.batch_proba(batch) for batch in self.ingested.batches(split)]
        probabilities = np.concatenate([np.empty((0, len(model.classes))), *parts])
        return Scored(
            self.store.labels(split), probabilities, self.store.weights(split), model.threshold
        )
