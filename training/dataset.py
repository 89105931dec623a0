"""A run's rows: as they were read, and as a sparse matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar, cast

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from lassoflow.configs.schema import ComputeConfig
from lassoflow.core.cache import Output
from lassoflow.datasets.encoding import decoded
from lassoflow.datasets.engines.engine import Engine, ThreadEngine
from lassoflow.datasets.features.fitted import FittedFeaturizer
from lassoflow.datasets.features.hashing import KeyTable
from lassoflow.datasets.ingestion.parts import Ingested, Part
from lassoflow.datasets.ingestion.sparse_lists import widened
from lassoflow.datasets.sampling import joined_table
from lassoflow.datasets.store.blocks import BlockFile, BlockStore
from lassoflow.datasets.targets.interface import Target
from lassoflow.models.model import Model
from lassoflow.solvers.evaluation.folds import units_of
from lassoflow.training.curve import Scored
from lassoflow.training.lessons import Lessons
from lassoflow.training.schemes import Scheme

_SAMPLE_ROWS = 10_000
T = TypeVar("T")
Piece = TypeVar("Piece", Part, BlockFile)


@dataclass(frozen=True)
class IngestedRows(Output):
    """The ingested rows, the fingerprint of their files, and how they are to be validated."""

    fingerprint: str
    scheme: Scheme

    @cached_property
    def ingested(self) -> Ingested:
        """With the target that the scheme has, which may have been the rows' rival."""
        return Ingested.open(self.folder).model_copy(update={"target": self.scheme.target})


@dataclass(frozen=True)
class Dataset(Output):
    """The block store, the raw rows that it was built from, and where the work on both is done."""

    rows: IngestedRows
    engine: Engine = field(default_factory=ThreadEngine)
    compute: ComputeConfig = field(default_factory=ComputeConfig)
    lessons: Lessons | None = None  # if the model learns from a teacher

    @cached_property
    def store(self) -> BlockStore:
        return BlockStore.open(self.folder)

    @property
    def ingested(self) -> Ingested:
        return self.rows.ingested

    @property
    def target(self) -> Target:
        return self.ingested.target

    @property
    def scheme(self) -> Scheme:
        return self.rows.scheme

    def units(self, split: str) -> np.ndarray | None:
        """The independent unit of each of a split's rows, or None if each row is its own."""
        if split not in self._units:
            self._units[split] = units_of(self.ingested.places(split))
        return self._units[split]

    @cached_property
    def _units(self) -> dict[str, np.ndarray | None]:
        return {}

    def constant(self, splits: Sequence[str]) -> np.ndarray:
        """The prediction of the model without features that these splits give."""
        return self.target.constant(self.store.labels(*splits), self.store.weights(*splits))

    def sample(self) -> pa.Table:
        """Some raw training rows."""
        return self._sample

    @cached_property
    def _sample(self) -> pa.Table:
        return decoded(next(self.ingested.batches("train", encoded=True))[:_SAMPLE_ROWS])

    def held_out(self, split: str, columns: Sequence[str]) -> pa.Table:
        """These raw columns of a split's rows or, in its place, of those that folds hold out."""
        splits, rows = self.scheme.held_out(split)
        batches = (batch for name in splits for batch in self.ingested.batches(name, encoded=True))
        table = joined_table([batch.select(columns) for batch in batches])
        return table if rows is None else table.take(rows)

    def map_batches(
        self, function: Callable[[pa.Table], T], split: str, marks: np.ndarray | None = None
    ) -> list[T]:
        """`function` of each batch of a split's raw rows, or of the marked ones.

        Their columns may be encoded, so it should read them through `Cells`.
        """
        folder, calls = self.ingested.folder, with_marks(self.ingested.parts[split], marks)

        def work(part: Part, keep: np.ndarray) -> T:
            batch = widened(part.read_narrow(folder))
            return function(batch if keep.all() else batch.filter(pa.array(keep)))

        return self.engine.map_blocks(work, [(part, keep) for part, keep in calls if keep.any()])

    def marks_at(self, splits: Sequence[str], positions: np.ndarray) -> dict[str, np.ndarray]:
        """By split, marks of the rows at these positions, which run on from split to split."""
        counts = [self.ingested.n_rows(split) for split in splits]
        (marks := np.zeros(sum(counts), bool))[positions] = True
        return dict(zip(splits, np.split(marks, np.cumsum(counts)), strict=False))

    def score(self, model: Model, split: str, marks: np.ndarray | None = None) -> Scored:
        """A split's raw rows, or the marked ones, under a model, by the code that serves it."""
        parts = self.map_batches(model.batch_predictions, split, marks)
        return self._scored(model, parts, split, marks)

    def score_own(self, model: Model, split: str, marks: np.ndarray | None = None) -> Scored:
        """As `score`, for a model that was fitted on this matrix, which then has its features."""
        if model.trees and model.tree_featurizer is not model.featurizer:  # they read raw numbers
            return self.score(model, split, marks)
        store, own = self.store, np.arange(model.nnz)
        columns = same_features(cast(FittedFeaturizer, model.featurizer), own, store.featurizer)
        assert (columns >= 0).all()
        (places := np.full(store.n_features, -1, np.int32))[columns] = own

        def predict(file: BlockFile, keep: np.ndarray) -> np.ndarray:
            X = file.read(store.folder, check=True).to_scipy(store.n_features)
            features = _renumbered(X if keep.all() else X[keep], places, model.nnz)
            margins = features @ model.weights.T + model.intercepts
            margins = model.trees.margins(features, margins) if model.trees else margins
            return model.target.inverse_link(margins)

        calls = [(f, keep) for f, keep in with_marks(store.blocks[split], marks) if keep.any()]
        parts = ThreadEngine(self.compute.n_jobs).map_blocks(predict, calls)
        return self._scored(model, parts, split, marks)

    def _scored(
        self, model: Model, parts: list[np.ndarray], split: str, marks: np.ndarray | None
    ) -> Scored:
        predictions = np.concatenate([model.target.no_predictions(), *parts])
        rows = slice(None) if marks is None else marks
        labels, weights = self.store.labels(split)[rows], self.store.weights(split)[rows]
        units = None if (every := self.units(split)) is None else every[rows]
        return Scored(model.target, labels, predictions, weights, model.threshold, units)


def with_marks(pieces: Sequence[Piece], marks: np.ndarray | None) -> list[tuple[Piece, np.ndarray]]:
    """A split's parts or blocks, each with its own share of the marks. None marks every row."""
    ends = np.cumsum([piece.rows for piece in pieces], dtype=int)
    marks = np.ones(ends[-1] if pieces else 0, bool) if marks is None else marks
    return list(zip(pieces, np.split(marks, ends), strict=False))


def _renumbered(X: sp.csr_matrix, places: np.ndarray, width: int) -> sp.csr_matrix:
    """With each column at its place, or left out if that is -1."""
    kept = np.flatnonzero((columns := places.take(X.indices)) >= 0)
    entries = X.data.take(kept), columns.take(kept), np.searchsorted(kept, X.indptr)
    return sp.csr_matrix(entries, (X.shape[0], width))


def same_features(old: FittedFeaturizer, columns: np.ndarray, new: FittedFeaturizer) -> np.ndarray:
    """Where the `new` featurizer has these columns of the `old`; or -1.

    It has the same families in the same order, and maybe others between them.
    """
    later = enumerate(new.families)
    owners = np.array([next((k for k, f in later if f == own), -1) for own in old.families], int)

    def keys(key: np.ndarray, owner: np.ndarray) -> np.ndarray:
        return key ^ (owner.astype(np.uint64) << np.uint64(44))

    wanted = keys(old.vocabulary.key[columns], owners[old.vocabulary.family[columns]])
    family, key, _ = (array[: new.n_features] for array in new.vocabulary)
    found = KeyTable(wanted, np.arange(len(columns))).find(keys(key, family))
    places = np.full(len(columns), -1)
    places[found[found >= 0]] = np.flatnonzero(found >= 0)
    return places
