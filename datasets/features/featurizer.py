"""Featurizers, which turn raw rows into a sparse matrix by a vocabulary or by hashing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy.sparse as sp

from lassoflow.configs.features import FeaturesConfig
from lassoflow.core.errors import InputError
from lassoflow.core.storage import Content, Manifest
from lassoflow.datasets.features.cells import Cells, even_slices
from lassoflow.datasets.features.definitions import DEFINITIONS_FILE, Definitions, whole_names
from lassoflow.datasets.features.family import CsrRows, Family, Terms, side_by_side, to_scipy
from lassoflow.datasets.features.hashing import KeyTable, buckets_of
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.datasets.features.names import NAMES_FILE, Names, recovered
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.operands import Condition, Operands, are_masked
from lassoflow.datasets.features.plan import plan_stream
from lassoflow.datasets.features.planner import AnyFamily, Families
from lassoflow.datasets.features.quantities import (
    KEYS_A_COLUMN,
    MISSING_KEY,
    VALUE_KEY,
    Quantities,
    Quantity,
    key_operands,
)
from lassoflow.datasets.features.scanning import ByteGram, Scanner, grams_by_length, is_scannable
from lassoflow.datasets.features.shifts import Shiftable

ColumnIndices = Sequence[int] | np.ndarray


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
    """The families with all numeric columns as one group, which spares a loop over them."""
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
    >>> red.conditions()
    [(Condition(column='colour', test='equals', value='red', part=None, masked=False),)]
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
    def definitions(self, columns: ColumnIndices | None = None) -> Definitions:
        """The stored definitions of all columns, or of the given ones in their order."""

    def conditions(self, columns: ColumnIndices | None = None) -> list[tuple[Condition, ...]]:
        """What each feature tests, by raw column: one condition, or one for each field of a cross.

        A bucket has those of the term that it is named after, and none if it has no name.
        """
        return self.definitions(columns).conditions(self.families)

    def names(self, columns: ColumnIndices | None = None) -> list[str]:
        """Readable names of all columns, or of the given ones in their order."""
        found = self.definitions(columns)
        named = zip(found.names(self.families).to_pylist(), found.columns.tolist(), strict=True)
        return [name or f"bucket {column}" for name, column in named]

    def operands(self) -> Iterator[tuple[AnyFamily, np.ndarray, Operands]]:
        """Each family, with those of its columns whose operands are known, and the operands."""
        for at, columns, operands in self.definitions().by_family():
            yield self.families[at], columns, operands

    def byte_grams(self, names: Collection[str]) -> dict[str, ByteGram]:
        """Those of the named features that are byte n-grams and are not masked."""
        found: dict[str, ByteGram] = {}
        has_bytes = any(isinstance(f, Ngrams) and f.unit == "bytes" for f in self.families)
        for family, _, operands in self.operands() if has_bytes else ():
            if isinstance(family, Ngrams) and family.unit == "bytes":
                grams = operands[0].filter(pc.invert(are_masked(operands[0])))
                spelt = whole_names(family.name_parts([grams]))
                wanted = pc.is_in(spelt, pa.array(names, spelt.type))
                pairs = zip(spelt.filter(wanted), grams.filter(wanted), strict=True)
                found |= {name.as_py(): ByteGram(family, gram.as_py()) for name, gram in pairs}
        return found

    @abstractmethod
    def select(self, columns: ColumnIndices) -> Self:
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

    def _checked(self, columns: ColumnIndices, *, distinct: bool = False) -> np.ndarray:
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
        self,
        families: Sequence[AnyFamily],
        vocabulary: Vocabulary,
        n_features: int,
        definitions: pa.Buffer,
    ) -> None:
        used = np.bincount(vocabulary.family, minlength=len(families)) > 0
        self.families = tuple(family for family, kept in zip(families, used, strict=True) if kept)
        renumbered = (np.cumsum(used, dtype=np.int32) - 1)[vocabulary.family]
        self.vocabulary = vocabulary._replace(family=renumbered)
        self.n_features = n_features
        self._definitions = definitions  # a Parquet file, of which only a part is read at a time

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if old := vars(self).pop("_names", None):
            self._definitions = _from_names(old, self.families, self.vocabulary)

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
            group_keys = keys
            if len(group.members) > 1:
                group_keys = keys.copy()
                group_keys[entries] = group.keys(owners[entries], keys[entries])
            tables.append((group.family, KeyTable(group_keys, entries)))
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
        """The scanners that find byte n-grams without hashing, by their family's title."""
        found = {}
        for at, family in enumerate(self.families):
            if isinstance(family, Ngrams) and is_scannable(family):
                entries = np.flatnonzero(self.vocabulary.family == at)
                for _, rows, (grams,) in self.definitions(entries).by_family():
                    if len(rows) == len(entries) and not are_masked(grams).true_count:
                        by_length = grams_by_length(grams, entries)
                        found[family.title] = [Scanner(family, group) for group in by_length]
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
        """The numbers of terms without a feature, and of all terms, by their family's title."""
        return {m.family.title: m.unseen() for m in self.matches(batch) if m.family.open_ended}

    def definitions(self, columns: ColumnIndices | None = None) -> Definitions:
        wanted = np.arange(self.n_features) if columns is None else self._checked(columns)
        stored = Definitions.from_parquet(self._definitions, None if columns is None else wanted)
        return stored.at(wanted).replaced(family=self.vocabulary.family[wanted])

    def select(self, columns: ColumnIndices) -> Self:
        chosen = self._checked(columns, distinct=True)
        entries = np.concatenate([chosen, self._needed_for_lengths(chosen)])
        definitions = _in_order(self.definitions(chosen))
        return type(self)(self.families, self.vocabulary.take(entries), len(chosen), definitions)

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
        numbers = Definitions.of(np.arange(len(raw.key)), key_operands(raw.key))
        kept = self.definitions(others[others < self.n_features])
        definitions = Definitions.joined([numbers, kept])
        vocabulary = map(np.concatenate, zip(raw, self.vocabulary.take(others), strict=True))
        return type(self)(
            [numeric.get(i, family) for i, family in enumerate(self.families)],
            Vocabulary(*vocabulary),
            len(definitions.table),
            _in_order(definitions),
        )

    def save(self, folder: Path) -> None:
        files = {VOCABULARY_FILE: self.vocabulary.to_parquet(), DEFINITIONS_FILE: self._definitions}
        FeaturizerManifest(families=self.families, n_features=self.n_features).write(folder, files)

    @classmethod
    def open(cls, folder: Path) -> Self:
        manifest = FeaturizerManifest.read(folder)
        vocabulary = Vocabulary.from_parquet(manifest.file(folder, VOCABULARY_FILE))
        if NAMES_FILE in manifest.checksums:
            names = Names(manifest.file(folder, NAMES_FILE))
            definitions = _from_names(names, manifest.families, vocabulary)
        else:
            definitions = manifest.file(folder, DEFINITIONS_FILE)
        return cls(manifest.families, vocabulary, manifest.n_features, definitions)


def _in_order(definitions: Definitions) -> pa.Buffer:
    """The file for a vocabulary whose columns are these rows."""
    columns = np.arange(len(definitions.table))
    return definitions.replaced(column=columns, family=None).to_parquet(level=9)


def _from_names(old: Names, families: Sequence[AnyFamily], vocabulary: Vocabulary) -> pa.Buffer:
    return recovered(old.table, families, vocabulary.key).replaced(family=None).to_parquet()


class StreamFeaturizer(Featurizer):
    """A `Featurizer` that hashes every term into 2**bits columns, so a new value has one too.

    Hashing forgets the terms, so the caller gathers their definitions from rows as they pass.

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
            yield family, terms, buckets_of(terms.keys, self.bits, family.title)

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

    def definitions(self, columns: ColumnIndices | None = None) -> Definitions:
        wanted = np.arange(self.n_features) if columns is None else self._checked(columns)
        return self._definitions.at(self._buckets_of(wanted))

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
