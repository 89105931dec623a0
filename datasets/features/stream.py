"""The featurizer for online learning: hashed, with nothing fitted."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from lassoflow.configs.features import FeaturesConfig
from lassoflow.core.storage import Content
from lassoflow.datasets.features.bucket_names import BucketNames
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.featurizer import (
    AnyFamily,
    Columns,
    Featurizer,
    FeaturizerManifest,
)
from lassoflow.datasets.features.hashing import KeyTable
from lassoflow.datasets.features.names import NAMES_FILE
from lassoflow.datasets.features.plan import plan_stream
from lassoflow.datasets.features.terms import Placed, Terms, side_by_side

DEFAULT_BITS = 22
BUCKETS_FILE = "buckets.bin"

Hashed = tuple[AnyFamily, Terms, np.ndarray]


class StreamFeaturizer(Featurizer):
    """All features share 2**bits columns, so a value never seen before has one too.

    Hashing forgets names, so the caller gathers them with `names_at` from rows as they pass.
    """

    def __init__(
        self,
        families: Sequence[AnyFamily],
        bits: int,
        buckets: np.ndarray | None = None,
        names: BucketNames | None = None,
    ) -> None:
        self.families = tuple(families)
        self.bits = bits
        self._buckets = buckets  # of a selection, in column order
        self._names = names or BucketNames.joined()
        self.n_features = 1 << bits if buckets is None else len(buckets)

    @classmethod
    def for_rows(
        cls,
        batch: pa.Table,
        config: FeaturesConfig,
        warn: Callable[[str], object] | None = None,
        labels: np.ndarray | None = None,
    ) -> Self:
        """Settle the kinds of the columns from a first batch, telling `warn` of each doubt.

        With the rows' class codes, a column that gives the label away is caught too.
        """
        plan = plan_stream(batch, config, labels)
        if warn is not None:
            for warning in plan.warnings:
                warn(warning)
        return cls(plan.families, config.hashing or DEFAULT_BITS)

    @property
    def buckets(self) -> np.ndarray:
        """Each column's bucket."""
        return self._buckets_of(np.arange(self.n_features))

    @cached_property
    def _table(self) -> KeyTable | None:
        return (
            None if self._buckets is None else KeyTable(self._buckets, np.arange(self.n_features))
        )

    def hashed(self, batch: pa.Table) -> Iterator[Hashed]:
        """Each family's terms with their buckets, from which `place` makes the rows."""
        cells = Cells(batch)
        for family in self.families:
            terms = family.terms(cells)
            yield family, terms, terms.buckets(self.bits, family.title)

    def _buckets_of(self, columns: np.ndarray) -> np.ndarray:
        return columns.astype(np.uint64) if self._buckets is None else self._buckets[columns]

    def _rows(self, batch: pa.Table) -> Placed:
        return self.place(self.hashed(batch), batch.num_rows)

    def place(self, hashed: Iterable[Hashed], n_rows: int) -> Placed:
        parts = []
        for family, terms, buckets in hashed:
            placed = Placed(terms.indptr, buckets.view(np.int64), terms.values)
            if family.normalize:
                placed = placed.normalized()
            if self._table is not None:
                placed = placed._replace(columns=self._table.find(buckets))
            parts.append(placed)
        return (parts[0] if len(parts) == 1 else side_by_side(parts, n_rows)).summed()

    def names(self, columns: Columns | None = None) -> list[str]:
        wanted = np.arange(self.n_features) if columns is None else self._checked(columns)
        return self._names.find(self._buckets_of(wanted))

    def select(self, columns: Columns) -> Self:
        buckets = self._buckets_of(self._checked(columns, distinct=True))
        return type(self)(self.families, self.bits, buckets, self._names.only(buckets))

    def save(self, folder: Path) -> None:
        files: dict[str, Content] = {NAMES_FILE: self._names.to_parquet()}
        if self._buckets is not None:
            files[BUCKETS_FILE] = self._buckets.astype("<u4").tobytes()
        FeaturizerManifest(
            families=self.families, n_features=self.n_features, stream_bits=self.bits
        ).write(folder, files)

    @classmethod
    def open(cls, folder: Path) -> Self:
        manifest = FeaturizerManifest.read(folder)
        assert manifest.stream_bits is not None
        buckets = None
        if BUCKETS_FILE in manifest.checksums:
            buckets = np.frombuffer(manifest.file(folder, BUCKETS_FILE), "<u4").astype(np.uint64)
        names = BucketNames.from_parquet(manifest.file(folder, NAMES_FILE))
        return cls(manifest.families, manifest.stream_bits, buckets, names)


def names_at(terms: Terms, buckets: np.ndarray, places: np.ndarray) -> BucketNames:
    """The buckets at `places` among the terms, each under the name of its first term there."""
    distinct, firsts = np.unique(buckets[places], return_index=True)
    return BucketNames.of(distinct, terms.name(places[firsts]).cast(pa.large_string()))
