"""The featurizer whose vocabulary was learned from training rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.featurizer import (
    AnyFamily,
    Columns,
    Featurizer,
    FeaturizerManifest,
)
from lassoflow.datasets.features.hashing import KeyTable
from lassoflow.datasets.features.names import NAMES_FILE, Names
from lassoflow.datasets.features.quantities import MISSING_KEY, VALUE_KEY, Quantity
from lassoflow.datasets.features.terms import Placed, Terms, side_by_side

VOCABULARY_FILE = "vocabulary.parquet"


class Vocabulary(NamedTuple):
    """One entry for each feature, in column order.

    Entries past the last column are the rest of a family that is normalised: they count
    towards a row's length and nothing else.
    """

    family: np.ndarray  # int32
    key: np.ndarray  # uint64
    idf: np.ndarray  # float32

    def take(self, entries: np.ndarray) -> "Vocabulary":
        return Vocabulary(*(array[entries] for array in self))

    def to_parquet(self) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        table = pa.table(self._asdict())
        pq.write_table(
            table,
            sink,
            compression="zstd",
            use_dictionary=False,
            column_encoding=dict.fromkeys(["family", "key"], "DELTA_BINARY_PACKED"),
            write_statistics=False,
        )
        return sink.getvalue()

    @classmethod
    def from_parquet(cls, content: pa.Buffer) -> "Vocabulary":
        table = pq.ParquetFile(pa.BufferReader(content)).read()
        return cls(*(table[field].to_numpy() for field in cls._fields))


class Match(NamedTuple):
    """A family's terms in a batch, and the entry of each in the vocabulary, or -1."""

    family: AnyFamily
    terms: Terms
    entries: np.ndarray

    def unseen(self) -> tuple[int, int]:
        return int(np.count_nonzero(self.entries < 0)), len(self.entries)


class FittedFeaturizer(Featurizer):
    def __init__(
        self, families: Sequence[AnyFamily], vocabulary: Vocabulary, n_features: int, names: Names
    ) -> None:
        used = np.bincount(vocabulary.family, minlength=len(families)) > 0
        self.families = tuple(family for family, kept in zip(families, used, strict=True) if kept)
        renumbered = (np.cumsum(used, dtype=np.int32) - 1)[vocabulary.family]
        self.vocabulary = vocabulary._replace(family=renumbered)
        self.n_features = n_features
        self._names = names

    @cached_property
    def _tables(self) -> list[KeyTable]:
        order = np.argsort(self.vocabulary.family, kind="stable")
        members = np.split(order, np.cumsum(np.bincount(self.vocabulary.family)))[:-1]
        return [KeyTable(self.vocabulary.key, entries) for entries in members]

    def matches(self, batch: pa.Table) -> Iterator[Match]:
        cells = Cells(batch)
        for family, table in zip(self.families, self._tables, strict=True):
            terms = family.terms(cells)
            yield Match(family, terms, table.find(terms.keys))

    def place(self, match: Match) -> Placed:
        family, terms, entries = match
        values = terms.values
        if family.weighting == "tfidf":
            values = self.vocabulary.idf[entries] * (1 if values is None else values)
        placed = Placed(terms.indptr, entries, values)
        if not family.normalize:
            return placed
        return placed.normalized()._replace(
            columns=np.where(entries < self.n_features, entries, -1)
        )

    def _rows(self, batch: pa.Table) -> Placed:
        parts = [self.place(match) for match in self.matches(batch)]
        return side_by_side(parts, batch.num_rows)

    def unseen(self, batch: pa.Table) -> dict[str, tuple[int, int]]:
        """By column, cross or kind of n-gram: the terms that have no feature, and all terms."""
        return {m.family.title: m.unseen() for m in self.matches(batch) if m.family.open_ended}

    def named(self, names: Names) -> Self:
        return type(self)(self.families, self.vocabulary, self.n_features, names)

    def names(self, columns: Columns | None = None) -> list[str]:
        wanted = np.arange(self.n_features) if columns is None else self._checked(columns)
        found = self._names.find(None if columns is None else wanted)
        return [found[column] for column in wanted.tolist()]

    def select(self, columns: Columns) -> Self:
        chosen = self._checked(columns, distinct=True)
        entries = np.concatenate([chosen, self._needed_for_lengths(chosen)])
        names = Names.of(np.arange(len(chosen)), self.names(chosen))
        return type(self)(self.families, self.vocabulary.take(entries), len(chosen), names)

    def _needed_for_lengths(self, chosen: np.ndarray) -> np.ndarray:
        used = np.unique(self.vocabulary.family[chosen])
        normalized = [index for index in used if self.families[index].normalize]
        needed = np.isin(self.vocabulary.family, normalized)
        needed[chosen] = False
        return np.flatnonzero(needed)

    def for_trees(self) -> Self:
        """Each numeric column becomes its raw value and an indicator for missing, at the front.

        Trees take an absent value for a missing one; the indicator tells that from a zero.
        """
        numeric = {i: f.raw() for i, f in enumerate(self.families) if isinstance(f, Quantity)}
        keys = (VALUE_KEY, MISSING_KEY)
        raw = Vocabulary(
            np.repeat(np.array(list(numeric), np.int32), len(keys)),
            np.tile(np.array(keys, np.uint64), len(numeric)),
            np.ones(len(keys) * len(numeric), np.float32),
        )
        others = np.flatnonzero(~np.isin(self.vocabulary.family, list(numeric)))
        names = [family.key_names()[key] for family in numeric.values() for key in keys]
        names += self.names(others[others < self.n_features])
        vocabulary = map(np.concatenate, zip(raw, self.vocabulary.take(others), strict=True))
        return type(self)(
            [numeric.get(i, family) for i, family in enumerate(self.families)],
            Vocabulary(*vocabulary),
            len(names),
            Names.of(np.arange(len(names)), names),
        )

    def save(self, folder: Path) -> None:
        files = {VOCABULARY_FILE: self.vocabulary.to_parquet(), NAMES_FILE: self._names.content}
        FeaturizerManifest(families=self.families, n_features=self.n_features).write(folder, files)

    @classmethod
    def open(cls, folder: Path) -> Self:
        manifest = FeaturizerManifest.read(folder)
        vocabulary = Vocabulary.from_parquet(manifest.file(folder, VOCABULARY_FILE))
        names = Names(manifest.file(folder, NAMES_FILE))
        return cls(manifest.families, vocabulary, manifest.n_features, names)
