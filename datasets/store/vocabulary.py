"""Learns the vocabulary of the training rows, in memory that does not grow with the rows.

First each block writes its distinct keys and their row counts to disk, sorted. These runs are
merged into the vocabulary one range of keys at a time, so rare keys never meet in memory.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lassoflow.configs.features import MOST_FEATURES
from lassoflow.core.errors import InputError
from lassoflow.core.storage import mapped, remove, write_checked
from lassoflow.datasets.engines.engine import Engine
from lassoflow.datasets.features.cells import Cells, even_slices
from lassoflow.datasets.features.family import Family
from lassoflow.datasets.features.fitted import FittedFeaturizer, Vocabulary, grouped
from lassoflow.datasets.features.hashing import ranked
from lassoflow.datasets.features.planner import AnyFamily
from lassoflow.datasets.ingestion.parts import Ingested, Part

RANGE_KEYS = 1 << 19
_PROBES_A_RANGE = 256
_MERGES_A_FAMILY = 16  # each may give back `max_features` keys
_DENSE = 4  # keys below this many times their number are counted by index
_SPARSE_BLOCKS_A_TASK = 8  # their ids recur so much that it pays to add them up before writing

# The keys from the first up to the second, or to the end.
KeyRange = tuple[np.uint64, np.uint64 | None]
_ALL_KEYS: KeyRange = np.uint64(0), None
# The home of a key that an earlier vocabulary had, and an entry whose count no block's can beat.
_KNOWN = -1
_KNOWN_ENTRY = 1 << 62 | _KNOWN & 0xFFFFFFFF


class Tally(NamedTuple):
    """Rising keys, how many rows hold each, and the block that holds it most often."""

    keys: np.ndarray
    counts: np.ndarray
    homes: np.ndarray

    @classmethod
    def join(cls, tallies: Sequence["Tally"]) -> "Tally":
        empty = cls(np.empty(0, np.uint64), np.empty(0, np.int64), np.empty(0, np.int32))
        return cls(*map(np.concatenate, zip(empty, *tallies, strict=True)))

    def take(self, chosen: np.ndarray) -> "Tally":
        return Tally(*(array[chosen] for array in self))

    def top(self, k: int) -> "Tally":
        """Ties go to the smaller key, so the result does not depend on the blocks."""
        return self.take(np.sort(np.argsort(-self.counts, kind="stable")[:k]))


class SortedRun(NamedTuple):
    """Where a file holds one family's keys, followed by each one's `count << 32 | home`."""

    path: Path
    start: int
    size: int

    def read(self) -> np.ndarray:
        """Of shape (2, size)."""
        pairs = np.frombuffer(mapped(self.path), np.uint64, 2 * self.size, 16 * self.start)
        return pairs.reshape(2, self.size)

    def within(self, low: np.uint64, high: np.uint64 | None) -> np.ndarray:
        """A copy, so that the file need not stay mapped."""
        keys = (pairs := self.read())[0]
        end = self.size if high is None else keys.searchsorted(high)
        return pairs[:, keys.searchsorted(low) : end].copy()


class DenseCounts:
    """Adds up several blocks' counts of keys that are small enough to serve as indices."""

    def __init__(self) -> None:
        self._counts, self._busiest = np.zeros((2, 0), np.int64)

    def add(self, keys: np.ndarray, block: int) -> None:
        counts = np.bincount(keys.view(np.int64), minlength=len(self._counts))
        if more := len(counts) - len(self._counts):
            self._counts, self._busiest = np.pad([self._counts, self._busiest], ((0, 0), (0, more)))
        self._counts += counts
        counts <<= 32
        counts |= block
        np.maximum(self._busiest, counts, out=self._busiest)

    def run(self) -> tuple[np.ndarray, np.ndarray]:
        keys = np.flatnonzero(self._counts > 0)
        return keys, self._counts[keys] << 32 | self._busiest[keys] & 0xFFFFFFFF


def learn_vocabulary(
    ingested: Ingested,
    parts: Sequence[Part],
    scratch: Path,
    engine: Engine,
    known: FittedFeaturizer | None = None,
) -> tuple[Vocabulary, Tally]:
    """The parts' keys, and those that are `known`, which keep their places at the front.

    That needs families that `keep_all`.
    """
    groups = grouped(ingested.families)
    families = [group.family for group in groups]
    step = _SPARSE_BLOCKS_A_TASK if ingested.layout.is_sparse else 1
    calls = [
        (ingested.folder, parts[first : first + step], first, families, scratch / "keys")
        for first in range(0, len(parts), step)
    ]
    counted = engine.map_blocks(count_parts, calls)
    if known:
        counted.append(_known_runs(known, ingested.families, scratch / "keys"))
    found = zip(*counted, strict=True)
    tallies = _merged(families, [[*chain(*runs)] for runs in found], engine)
    remove(scratch / "keys")
    _check_size(sum(len(tally.keys) for tally in tallies))
    owners = [np.empty(0, np.int32)]
    for at, group in enumerate(groups):
        positions, keys = group.owners(tallies[at].keys)
        owners.append(positions)
        tallies[at] = tallies[at]._replace(keys=keys)
    tally, family = Tally.join(tallies), np.concatenate(owners)
    ranks = family + (tally.homes != _KNOWN) * np.int32(len(ingested.families))
    if (ranks[1:] < ranks[:-1]).any():
        tally, family = tally.take(order := np.argsort(ranks, kind="stable")), family[order]
    weighted = np.array([f.uses_idf for f in ingested.families], bool)[family]
    idf = np.ones(len(family), np.float32)
    idf[weighted] += np.log((1 + sum(part.rows for part in parts)) / (1 + tally.counts[weighted]))
    return Vocabulary(family, tally.keys, idf), tally


def keep_all(families: Iterable[Family]) -> bool:
    """Whether a row's features and their values are the same, whatever other rows are learned."""
    return all(f.min_count <= 1 and f.max_features is None and not f.uses_idf for f in families)


def _known_runs(
    known: FittedFeaturizer, families: Sequence[AnyFamily], scratch: Path
) -> list[list[SortedRun]]:
    positions = {family.title: at for at, family in enumerate(families)}
    owners = np.array([positions[f.title] for f in known.families], int)[known.vocabulary.family]
    runs = []
    for at, group in enumerate(grouped(families)):
        own = slice(*owners.searchsorted([group.members[0], group.members[-1] + 1]))
        is_member = np.isin(owners[own], group.members)
        keys = group.keys(owners[own][is_member], known.vocabulary.key[own][is_member])
        write_checked(scratch / f"known-{at}", keys.data, np.full(len(keys), _KNOWN_ENTRY).data)
        runs.append([SortedRun(scratch / f"known-{at}", 0, len(keys))] if len(keys) else [])
    return runs


def count_parts(
    folder: Path, parts: Sequence[Part], first: int, families: Sequence[Family], scratch: Path
) -> list[list[SortedRun]]:
    """Each family's runs, from the blocks that are numbered from `first` on."""
    runs: list[list[SortedRun]] = [[] for _ in families]
    dense = defaultdict[int, DenseCounts](DenseCounts)

    def write(path: Path, found: dict[int, tuple[np.ndarray, np.ndarray]]) -> None:
        start = 0
        for at, (keys, _) in found.items():
            runs[at].append(SortedRun(path, start, len(keys)))
            start += len(keys)
        if found:
            write_checked(path, *(array.data for run in found.values() for array in run))

    for block, part in enumerate(parts, first):
        cells, found = Cells(part.read_narrow(folder)), {}
        for at, family in enumerate(families):
            distinct = family.distinct(cells)
            terms = family.terms(distinct.cells if distinct else cells, learning=True)
            keys = terms.keys if terms.values is None else terms.keys[terms.values != 0]
            if not distinct and keys.max(initial=0) < _DENSE * len(keys):
                dense[at].add(keys, block)
            elif len(keys):
                firsts, ranks = ranked(keys)
                counts = np.bincount(ranks, distinct and distinct.counts).astype(np.int64)
                found[at] = keys.take(firsts), counts << 32 | block
        write(scratch / f"sorted-{block}", found)
    write(scratch / f"dense-{first}", {at: counts.run() for at, counts in dense.items()})
    return runs


def _merged(
    families: Sequence[Family], runs_by_family: Iterable[Sequence[SortedRun]], engine: Engine
) -> list[Tally]:
    """Each family's vocabulary. A large one is merged by several tasks, a stretch of keys each."""
    calls, n_calls = [], []
    for family, runs in zip(families, runs_by_family, strict=True):
        shares = even_slices(len(ranges := _ranges(runs)), _MERGES_A_FAMILY)
        calls += [(family, runs, ranges[start : start + size]) for start, size in shares]
        n_calls.append(len(shares))
    tallies = iter(engine.map_blocks(merge_runs, calls))
    return [_limited(f, [*islice(tallies, n)]) for f, n in zip(families, n_calls, strict=True)]


def _ranges(runs: Sequence[SortedRun]) -> list[KeyRange]:
    """Ranges that each hold about RANGE_KEYS of the runs' entries."""
    stride = RANGE_KEYS // _PROBES_A_RANGE
    probes = [run.read()[0][stride::stride].copy() for run in runs if run.size > stride]
    if not probes:
        return [_ALL_KEYS]
    # Every range visits every run, so thousands of runs need longer ranges.
    step = max(_PROBES_A_RANGE, len(runs))
    limits = np.unique(np.sort(np.concatenate(probes))[step::step])
    return list(zip([np.uint64(0), *limits], [*limits, None], strict=True))


def merge_runs(family: Family, runs: Sequence[SortedRun], ranges: Sequence[KeyRange]) -> Tally:
    kept: list[Tally] = []
    for ends in ranges:
        pieces = [np.empty((2, 0), np.uint64), *(run.within(*ends) for run in runs)]
        tally = _summed(*np.concatenate(pieces, axis=1))
        kept.append(tally.take(np.flatnonzero(tally.counts >= family.min_count)))
        if family.max_features is not None:
            kept = [_limited(family, kept)]
        _check_size(sum(len(tally.keys) for tally in kept))
    return Tally.join(kept)


def _limited(family: Family, tallies: Sequence[Tally]) -> Tally:
    tally = Tally.join(tallies)
    return tally if family.max_features is None else tally.top(family.max_features)


def _summed(keys: np.ndarray, entries: np.ndarray) -> Tally:
    (firsts, ranks), entries = ranked(keys), entries.view(np.int64)
    np.maximum.at(busiest := np.zeros(len(firsts), np.int64), ranks, entries)
    counts = np.bincount(ranks, entries >> 32).astype(np.int64)
    return Tally(keys.take(firsts), counts, busiest.astype(np.int32))


def _check_size(n_features: int) -> None:
    if n_features > MOST_FEATURES:
        raise InputError(
            f"the data has more than {MOST_FEATURES:,} features; raise features.min_count or "
            "set features.hashing"
        )
