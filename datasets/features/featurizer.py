"""Featurizers, which turn raw rows into a sparse matrix by a vocabulary or by hashing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp

from lassoflow.configs.features import FeaturesConfig
from lassoflow.core.errors import InputError
from lassoflow.core.storage import Content, Manifest
from lassoflow.datasets.features.cells import Cells, even_slices
from lassoflow.datasets.features.family import CsrRows, Family, Terms, side_by_side, to_scipy
from lassoflow.datasets.features.hashing import KeyTable
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.datasets.features.names import NAMES_FILE, BucketNames, Names
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.plan import plan_stream
from lassoflow.datasets.features.planner import AnyFamily, Families
from lassoflow.datasets.features.quantities import (
    KEYS_A_COLUMN,
    MISSING_KEY,
    VALUE_KEY,
    Quantities,
    Quantity,
)
from lassoflow.datasets.features.scanning import Scanner, grams_named, is_scannable
from lassoflow.datasets.features.shifts import Shiftable

Columns = Sequence[int] | np.ndarray


# Working memory is some tens of bytes a term.
TERMS_AT_ONCE = 1_500_000
VOCABULARY_FILE = "vocabulary.parquet"
DEFAULT_BITS = 22
BUCKETS_FILE = "buckets.bin"

Hashed = tuple[AnyFamily, Terms, np.ndarray]


def expected_terms(families: Sequence[AnyFamily], batch: pa.Table) -> int:
    cells = Cells(batch)
    return sum(family.expected_terms(cells) for family in families)


class Group(NamedTuple):
    """Families that are computed as one, by their positions: all numeric columns, or any other."""

    family: Family
    members: np.ndarray

    def keys(self, positions: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The group's keys for those of the families at `positions`."""
        return keys + np.searchsorted(self.members, positions).astype(np.uint64) * KEYS_A_COLUMN

    def owners(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reverse of `keys`."""
        if len(self.members) == 1:
            return np.full(len(keys), self.members[0]), keys
        return self.members[keys // KEYS_A_COLUMN], keys % KEYS_A_COLUMN


def grouped(families: Sequence[AnyFamily]) -> list[Group]:
    """So that a wide table does not pay Python for each of its columns in each block."""
    numeric = {at: family for at, family in enumerate(families) if type(family) is Quantity}
    groups = [
        Group(family, np.array([at], np.int32))
        for at, family in enumerate(families)
        if at not in numeric
    ]
    if numeric:
        together = Quantities(members=tuple(numeric.values()))
        groups.insert(min(numeric), Group(together, np.array(list(numeric), np.int32)))
    return groups


class FeaturizerManifest(Manifest):
    FILE = "featurizer.json"

    families: Families
    n_features: int
    stream_bits: int | None = None


class Featurizer(ABC):
    """Turns raw rows into a sparse matrix, the same way in training and serving.

    A model's `featurizer` computes its selected features, and a store's computes all of them.

    Attributes
    ----------
    n_features : the matrix's width.

    Examples
    --------
    >>> from lassoflow.models import load_model
    >>> featurizer = load_model("model").featurizer
    >>> red = featurizer.select([featurizer.names().index("colour=red")])
    >>> red.transform(pa.table({"colour": ["red", "blue"]})).toarray().tolist()
    [[1.0], [0.0]]
    """

    families: tuple[AnyFamily, ...]
    n_features: int

    @cached_property
    def input_columns(self) -> dict[str, str]:
        """The kind of each column that `transform` reads."""
        kinds: dict[str, str] = {}
        for family in self.families:
            for name, kind in family.inputs.items():
                kinds.setdefault(name, kind)
        return kinds

    @property
    def first_id(self) -> int:
        """The id of a matrix's first column: 0 if the sparse training data counted from 0."""
        return next((f.first_id for f in self.families if isinstance(f, SparseIds)), 1)

    def transform(self, batch: pa.Table) -> sp.csr_matrix:
        """A float32 matrix (rows, features) with no stored zeros, and its columns unsorted."""
        slices = even_slices(
            batch.num_rows, 1 + expected_terms(self.families, batch) // TERMS_AT_ONCE
        )
        pieces = [to_scipy(self._rows(batch.slice(*rows)), self.n_features) for rows in slices]
        return pieces[0] if len(pieces) == 1 else sp.vstack(pieces, format="csr")

    @abstractmethod
    def _rows(self, batch: pa.Table) -> CsrRows: ...

    @abstractmethod
    def names(self, columns: Columns | None = None) -> list[str]:
        """Readable names of all columns, or of the given ones in their order."""

    @abstractmethod
    def select(self, columns: Columns) -> Self:
        """A featurizer that computes only these columns, in this order."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write it into a folder, from which `load` reads it."""

    def for_trees(self) -> Self:
        """The features as trees want them: a number's raw value in place of its bins."""
        return self

    @staticmethod
    def load(folder: Path) -> "Featurizer":
        """The featurizer, of either kind, that `save` wrote in `folder`."""
        fitted = FeaturizerManifest.read(folder).stream_bits is None
        return (FittedFeaturizer if fitted else StreamFeaturizer).open(Path(folder))

    def _checked(self, columns: Columns, *, distinct: bool = False) -> np.ndarray:
        chosen = np.asarray(columns)
        if chosen.size and not (
            chosen.dtype.kind in "iu" and chosen.min() >= 0 and chosen.max() < self.n_features
        ):
            raise InputError(f"columns must be integers from 0 to {self.n_features - 1}")
        if distinct and len(np.unique(chosen)) < len(chosen):
            raise InputError("a column is selected twice")
        return chosen.astype(np.int64)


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

    family: Family
    terms: Terms
    entries: np.ndarray

    @classmethod
    def of(cls, family: Family, table: KeyTable, cells: Cells) -> "Match":
        return cls(family, terms := family.terms(cells), table.find(terms.keys))

    def unseen(self) -> tuple[int, int]:
        return int(np.count_nonzero(self.entries < 0)), len(self.entries)


class FittedFeaturizer(Featurizer):
    """A `Featurizer` with a column for each term of a vocabulary learned from training rows."""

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
    def _groups(self) -> list[tuple[Family, KeyTable]]:
        groups, group_of = grouped(self.families), np.empty(len(self.families), np.int32)
        for at, group in enumerate(groups):
            group_of[group.members] = at
        owners, keys = self.vocabulary.family, self.vocabulary.key
        order = np.argsort(group_of[owners], kind="stable")
        members = np.split(order, np.cumsum(np.bincount(group_of[owners])))[:-1]
        tables = []
        for group, entries in zip(groups, members, strict=True):
            own = keys
            if len(group.members) > 1:
                own = keys.copy()
                own[entries] = group.keys(owners[entries], keys[entries])
            tables.append((group.family, KeyTable(own, entries)))
        return tables

    def matches(self, batch: pa.Table) -> Iterator[Match]:
        """Each family's terms in the batch, looked up in the vocabulary."""
        cells = Cells(batch)
        return (Match.of(family, table, cells) for family, table in self._groups)

    def place(self, match: Match) -> CsrRows:
        """A family's terms as weighted rows of the matrix."""
        family, terms, entries = match
        return self._weighted(family, CsrRows(terms.indptr, entries, terms.values))

    def _weighted(self, family: Family, found: CsrRows) -> CsrRows:
        _, entries, values = found
        if family.uses_idf:
            values = self.vocabulary.idf[entries] * (1 if values is None else values)
        placed = found._replace(values=values)
        if not family.normalize:
            return placed
        return placed.normalized()._replace(
            columns=np.where(entries < self.n_features, entries, -1)
        )

    def _rows(self, batch: pa.Table) -> CsrRows:
        cells, parts = Cells(batch), []
        for family, table in self._groups:
            if scanners := self.scanners.get(family.title):
                parts += [self._weighted(family, scanner.rows(cells)) for scanner in scanners]
            else:
                parts.append(self.place(Match.of(family, table, cells)))
        return side_by_side(parts, batch.num_rows)

    @cached_property
    def scanners(self) -> dict[str, list[Scanner]]:
        """By a family's title, those that find its byte n-grams without hashing."""
        found = {}
        for at, family in enumerate(self.families):
            if isinstance(family, Ngrams) and is_scannable(family):
                entries = np.flatnonzero(self.vocabulary.family == at)
                grams = grams_named(self.names(entries), self.vocabulary.key[entries], entries)
                found[family.title] = [Scanner(family, own) for own in grams or []]
        return found

    def offsets(self) -> np.ndarray:
        """What is subtracted from each feature of a vector or of sparse rows; mostly 0."""
        offsets = {
            (at, shift.key): shift.offset
            for at, family in enumerate(self.families)
            if isinstance(family, Shiftable) and family.bits is None
            for shift in family.shifts
        }
        owners, keys, _ = (part[: self.n_features].tolist() for part in self.vocabulary)
        return np.array([offsets.get(entry, 0.0) for entry in zip(owners, keys, strict=True)])

    def unseen(self, batch: pa.Table) -> dict[str, tuple[int, int]]:
        """By column, cross or kind of n-gram: the terms that have no feature, and all terms."""
        return {m.family.title: m.unseen() for m in self.matches(batch) if m.family.open_ended}

    def named(self, names: Names) -> Self:
        """The same featurizer with other names."""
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
        if not numeric:
            return self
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


class StreamFeaturizer(Featurizer):
    """A `Featurizer` that hashes every term into 2**bits columns, so a new value has one too.

    Hashing forgets names, so the caller gathers them with `names_at` from rows as they pass.

    Examples
    --------
    >>> rows = pa.table({"colour": ["red", "blue"]})
    >>> StreamFeaturizer.for_rows(rows, FeaturesConfig(hashing=10)).transform(rows).shape
    (2, 1024)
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

    def _rows(self, batch: pa.Table) -> CsrRows:
        return self.place(self.hashed(batch), batch.num_rows)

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
