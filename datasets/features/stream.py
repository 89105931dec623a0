"""The featurizer of online learning, which hashes terms into a fixed number of columns."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from lassoflow.configs.features import FeaturesConfig
from lassoflow.core.errors import Warn, log
from lassoflow.core.storage import Content, Manifest
from lassoflow.datasets.features.base import ColumnIndices, Featurizer, FeaturizerManifest
from lassoflow.datasets.features.cells import Batch, Cells
from lassoflow.datasets.features.definitions import DEFINITIONS_FILE, Definitions
from lassoflow.datasets.features.family import CsrRows, Terms, side_by_side
from lassoflow.datasets.features.hashing import KeyTable, buckets_of
from lassoflow.datasets.features.names import NAMES_FILE, Names, recovered
from lassoflow.datasets.features.plan import plan_stream
from lassoflow.datasets.features.planner import AnyFamily

DEFAULT_BITS = 22
BUCKETS_FILE = "buckets.bin"

Hashed = tuple[AnyFamily, Terms, np.ndarray]


class StreamFeaturizer(Featurizer):
    """A `Featurizer` that hashes every term into 2**bits columns, so a new value has one too.

    Hashing forgets the terms, so the caller gathers their definitions from rows as they pass.
    """

    def __init__(
        self,
        families: Sequence[AnyFamily],
        bits: int,
        buckets: np.ndarray | None = None,
        definitions: Definitions | None = None,
    ) -> None:
        self.families = tuple(families)
        self.bits = bits
        self._buckets = buckets  # of a selection, in column order
        self._definitions = definitions or Definitions.joined()  # by bucket
        self.n_features = 1 << bits if buckets is None else len(buckets)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if old := vars(self).pop("_names", None):
            self._definitions = recovered(old.table, self.families, bits=self.bits)

    @classmethod
    def for_rows(
        cls,
        batch: pa.Table,
        config: FeaturesConfig,
        warn: Warn = log.warning,
        labels: np.ndarray | None = None,
    ) -> Self:
        """Settle the kinds of the columns from a first batch, telling `warn` of each doubt.

        With the rows' class codes, what gives the label away is left out.
        """
        plan = plan_stream(batch, config, labels)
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

    def hashed(self, batch: Batch, *, learning: bool = False) -> Iterator[Hashed]:
        """Each family's terms with their buckets, from which `place` makes the rows."""
        cells = Cells.of(batch)
        for family in self.families:
            terms = family.terms(cells, learning=learning)
            yield family, terms, buckets_of(terms.keys, self.bits, family.title)

    def _buckets_of(self, columns: np.ndarray) -> np.ndarray:
        return columns.astype(np.uint64) if self._buckets is None else self._buckets[columns]

    def _rows(self, cells: Cells) -> CsrRows:
        return self.place(self.hashed(cells), cells.n_rows)

    def place(self, hashed: Iterable[Hashed], n_rows: int) -> CsrRows:
        parts = []
        for family, terms, buckets in hashed:
            placed = CsrRows(terms.indptr, buckets.view(np.int64), terms.values)
            if family.normalize:
                placed = placed.normalized()
            if self._table is not None:
                placed = placed._replace(columns=self._table.find(buckets))
            parts.append(placed)
        return (parts[0] if len(parts) == 1 else side_by_side(parts, n_rows)).summed()

    def definitions(self, columns: ColumnIndices | None = None) -> Definitions:
        return self._definitions.at(self._buckets_of(self._checked(columns)))

    def select(self, columns: ColumnIndices) -> Self:
        buckets = self._buckets_of(self._checked(columns, distinct=True))
        return type(self)(self.families, self.bits, buckets, self._definitions.at(buckets))

    def save(self, folder: Path) -> None:
        files: dict[str, Content] = {DEFINITIONS_FILE: self._definitions.to_parquet()}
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
        families, bits = manifest.families, manifest.stream_bits
        return cls(
            families, bits, buckets, read_bucket_definitions(manifest, folder, families, bits)
        )


def read_bucket_definitions(
    manifest: Manifest, folder: Path, families: Sequence[AnyFamily], bits: int
) -> Definitions:
    """The definitions of a stream's buckets, from a folder that any release wrote."""
    if NAMES_FILE in manifest.checksums:
        return recovered(Names(manifest.file(folder, NAMES_FILE)).table, families, bits=bits)
    return Definitions.from_parquet(manifest.file(folder, DEFINITIONS_FILE))


def definitions_at(
    terms: Terms, buckets: np.ndarray, places: np.ndarray, family: int
) -> Definitions:
    """The buckets at `places` among a family's terms, each defined by its first term there."""
    distinct, firsts = np.unique(buckets[places], return_index=True)
    return Definitions.of(distinct, terms.operands(places[firsts]), family)
