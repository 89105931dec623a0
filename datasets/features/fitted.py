"""The featurizer of batch training, which has a column for each term of a vocabulary."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lassoflow.datasets.features.base import ColumnIndices, Featurizer, FeaturizerManifest
from lassoflow.datasets.features.cells import Cells, Distinct
from lassoflow.datasets.features.definitions import DEFINITIONS_FILE, Definitions
from lassoflow.datasets.features.family import CsrRows, Family, Terms, one_each, side_by_side
from lassoflow.datasets.features.hashing import KeyTable
from lassoflow.datasets.features.names import NAMES_FILE, Names, recovered
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.operands import are_masked
from lassoflow.datasets.features.planner import AnyFamily
from lassoflow.datasets.features.quantities import (
    KEYS_A_COLUMN,
    Quantities,
    Quantity,
    key_operands,
)
from lassoflow.datasets.features.rules import Rule, Rules
from lassoflow.datasets.features.scanning import Scanner, grams_by_length, is_scannable
from lassoflow.datasets.features.shifts import Shiftable

VOCABULARY_FILE = "vocabulary.parquet"


class Group(NamedTuple):
    """Families that are computed as one, by their positions: all numbers, all rules, or any other.

    Each of several members has `width` of the group's keys.
    """

    family: Family
    members: np.ndarray
    width: int = 1

    def keys(self, positions: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """The group's keys for those of the families at `positions`."""
        return keys + np.searchsorted(self.members, positions).astype(np.uint64) * self.width

    def owners(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reverse of `keys`."""
        if len(self.members) == 1:
            return np.full(len(keys), self.members[0]), keys
        return self.members[keys // self.width], keys % self.width


def grouped(families: Sequence[AnyFamily]) -> list[Group]:
    """The families with all numeric columns as one group and all rules as another, for speed."""
    numeric = {at: family for at, family in enumerate(families) if type(family) is Quantity}
    rules = {at: family for at, family in enumerate(families) if type(family) is Rule}
    groups = [
        Group(family, np.array([at], np.int32))
        for at, family in enumerate(families)
        if at not in numeric and at not in rules
    ]
    if numeric:
        together = Quantities(members=tuple(numeric.values()))
        groups.insert(min(numeric), Group(together, np.array([*numeric], np.int32), KEYS_A_COLUMN))
    if rules:
        groups.append(Group(Rules(members=tuple(rules.values())), np.array([*rules], np.int32)))
    return groups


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
    """A family's terms in a batch, and the entry of each in the vocabulary, or -1.

    Where the family has `distinct` values, the terms are theirs, and not those of the rows.
    """

    family: Family
    terms: Terms
    entries: np.ndarray
    distinct: Distinct | None

    @classmethod
    def of(
        cls, family: Family, table: KeyTable, cells: Cells, *, learning: bool = False
    ) -> "Match":
        distinct = family.distinct(cells)
        terms = family.terms(distinct.cells if distinct else cells, learning=learning)
        return cls(family, terms, table.find(terms.keys), distinct)

    def rows(self) -> CsrRows:
        if not self.distinct:
            return CsrRows(self.terms.indptr, self.entries, self.terms.values)
        codes = self.distinct.codes
        return CsrRows(one_each(len(codes)), self.entries.take(codes), None)

    def unseen(self) -> tuple[int, int]:
        if not self.distinct:
            return int(np.count_nonzero(self.entries < 0)), len(self.entries)
        return int(self.distinct.counts[self.entries < 0].sum()), len(self.distinct.codes)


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

    def matches(self, cells: Cells) -> Iterator[Match]:
        """Each family's terms that a model may learn from, looked up in the vocabulary."""
        return (Match.of(family, table, cells, learning=True) for family, table in self._groups)

    def place(self, match: Match) -> CsrRows:
        """A family's terms as weighted rows of the matrix."""
        return self._weighted(match.family, match.rows())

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

    def _rows(self, cells: Cells) -> CsrRows:
        parts = []
        for family, table in self._groups:
            if scanners := self.scanners.get(family.title):
                parts += [self._weighted(family, scanner.rows(cells)) for scanner in scanners]
            else:
                parts.append(self.place(Match.of(family, table, cells)))
        return side_by_side(parts, cells.n_rows)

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

    def signs(self) -> np.ndarray | None:
        owners, keys, _ = (part[: self.n_features] for part in self.vocabulary)
        signs = np.array([f.sign if isinstance(f, Rule) else 0 for f in self.families], np.int8)
        signs = signs[owners]
        for at, family in enumerate(self.families):
            if isinstance(family, Quantity) and family.column.monotone:
                signs[owners == at] = family.signs(keys[owners == at])
        return signs if signs.any() else None

    def definitions(self, columns: ColumnIndices | None = None) -> Definitions:
        wanted = self._checked(columns)
        stored = Definitions.from_parquet(self._definitions, None if columns is None else wanted)
        return stored.at(wanted).replaced(family=self.vocabulary.family[wanted])

    def stored_definitions(self) -> Iterator[Definitions]:
        """Those of all columns, a bounded number at a time, in any order and with no `family`."""
        return Definitions.in_pieces(self._definitions)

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

        Trees take an absent value for a missing one; the indicator tells that from a zero. A
        number that may be cut only at its given edges keeps its steps. A rule's numbers come too,
        and take its place unless it tests something else.
        """
        rules = {at: family for at, family in enumerate(self.families) if isinstance(family, Rule)}
        known = {family.title for family in self.families if isinstance(family, Quantity)}
        tested = (c.field.binned for rule in rules.values() for c in rule.checks if c.is_free)
        added = {number.name: number for number in tested if number and number.name not in known}
        families = [*self.families, *map(Quantity.over_range, added.values())]
        numeric = {
            at: family.raw()
            for at, family in enumerate(families)
            if isinstance(family, Quantity) and (family.scaled or not family.has_given_edges)
        }
        if not numeric:
            return self
        entries = [(at, key) for at, family in numeric.items() for key in family.unbinned_keys]
        owners, keys = np.transpose(entries)
        raw = Vocabulary(
            owners.astype(np.int32), keys.astype(np.uint64), np.ones(len(keys), np.float32)
        )
        replaced = [*numeric, *(at for at, rule in rules.items() if rule.is_free)]
        others = np.flatnonzero(~np.isin(self.vocabulary.family, replaced))
        numbers = Definitions.of(np.arange(len(raw.key)), key_operands(raw.key))
        kept = self.definitions(others[others < self.n_features])
        definitions = Definitions.joined([numbers, kept])
        vocabulary = map(np.concatenate, zip(raw, self.vocabulary.take(others), strict=True))
        return type(self)(
            [numeric.get(i, family) for i, family in enumerate(families)],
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
