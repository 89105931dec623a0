"""Turns ingested rows into the block store, in memory that does not grow with the rows.

First each block writes its distinct keys and their row counts to disk, sorted. These runs are
merged into the vocabulary one range of keys at a time, so rare keys never meet in memory. Then
each block is written as CSR.
"""

import re
import shutil
import threading
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lassoflow.configs.features import MOST_FEATURES
from lassoflow.core.errors import InputError
from lassoflow.core.storage import filling, mapped, remove, write_checked
from lassoflow.datasets.engines.engine import Engine, ThreadEngine
from lassoflow.datasets.features.cells import Cells, even_slices
from lassoflow.datasets.features.definitions import Definitions, write_definitions
from lassoflow.datasets.features.family import Family, side_by_side
from lassoflow.datasets.features.featurizer import FittedFeaturizer, Match, Vocabulary, grouped
from lassoflow.datasets.features.hashing import commonest_in_groups
from lassoflow.datasets.features.masking import with_masks
from lassoflow.datasets.ingestion.parts import Ingested, Part
from lassoflow.datasets.labels import LabelRule
from lassoflow.datasets.sampling import row_weights
from lassoflow.datasets.store.blocks import FEATURIZER_FOLDER, BlockFile, BlockStore, StoreManifest
from lassoflow.datasets.strings import joined
from lassoflow.solvers.rows.csr import CsrBlock

RANGE_KEYS = 1 << 19
_PROBES_A_RANGE = 256
_MERGES_A_FAMILY = 16  # each may give back `max_features` keys
_DENSE = 4  # keys below this many times their number are counted by index
_SPARSE_BLOCKS_A_TASK = 8  # their ids recur so much that it pays to add them up before writing

# The keys from the first up to the second, or to the end.
KeyRange = tuple[np.uint64, np.uint64 | None]
_ALL_KEYS: KeyRange = np.uint64(0), None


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
    ingested: Ingested, parts: Sequence[Part], scratch: Path, engine: Engine
) -> tuple[Vocabulary, Tally]:
    groups = grouped(ingested.families)
    families = [group.family for group in groups]
    step = _SPARSE_BLOCKS_A_TASK if ingested.layout.is_sparse else 1
    calls = [
        (ingested.folder, parts[first : first + step], first, families, scratch / "keys")
        for first in range(0, len(parts), step)
    ]
    found = zip(*engine.map_blocks(count_parts, calls), strict=True)
    tallies = _merged(families, [[*chain(*runs)] for runs in found], engine)
    remove(scratch / "keys")
    _check_size(sum(len(tally.keys) for tally in tallies))
    owners = [np.empty(0, np.int32)]
    for at, group in enumerate(groups):
        positions, keys = group.owners(tallies[at].keys)
        owners.append(positions)
        tallies[at] = tallies[at]._replace(keys=keys)
    tally, family = Tally.join(tallies), np.concatenate(owners)
    if (family[1:] < family[:-1]).any():
        tally, family = tally.take(order := np.argsort(family, kind="stable")), family[order]
    weighted = np.array([f.uses_idf for f in ingested.families], bool)[family]
    idf = np.ones(len(family), np.float32)
    idf[weighted] += np.log((1 + sum(part.rows for part in parts)) / (1 + tally.counts[weighted]))
    return Vocabulary(family, tally.keys, idf), tally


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
            terms = family.terms(cells)
            keys = terms.keys if terms.values is None else terms.keys[terms.values != 0]
            if keys.max(initial=0) < _DENSE * len(keys):
                dense[at].add(keys, block)
            elif len(keys):
                keys, counts = np.unique(keys, return_counts=True)
                found[at] = keys, counts.astype(np.int64, copy=False) << 32 | block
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


def merge_runs(
    family: Family, runs: Sequence[SortedRun], ranges: Sequence[KeyRange] = (_ALL_KEYS,)
) -> Tally:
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
    if not len(keys):
        return Tally.join([])
    order = np.argsort(keys, kind="stable")  # merges the runs
    keys, entries = keys[order], entries[order].view(np.int64)
    firsts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    homes = np.maximum.reduceat(entries, firsts).astype(np.int32)
    return Tally(keys[firsts], np.add.reduceat(entries >> 32, firsts), homes)


def _check_size(n_features: int) -> None:
    if n_features > MOST_FEATURES:
        raise InputError(
            f"the data has more than {MOST_FEATURES:,} features; raise features.min_count or "
            "set features.hashing"
        )


_HOMES_FILE = "homes.bin"
_PUNCTUATION = re.compile(r"[=:\[&.]")  # what features' names put after a column's


@dataclass(frozen=True)
class Job:
    """What every block of one build shares."""

    rows: Path
    store: Path
    scratch: Path
    label_rule: LabelRule
    mask_personal: bool


class Built(NamedTuple):
    block: BlockFile
    definitions: Part | None
    unseen: Counter[str]
    terms: Counter[str]


def build_store(
    ingested: Ingested,
    folder: Path,
    *,
    n_jobs: int | None = None,
    engine: Engine | None = None,
    training: Sequence[str] = ("train",),
    mask_personal: bool = True,
) -> BlockStore:
    """Learn the features from the training rows, and write every split as CSR blocks.

    Parameters
    ----------
    ingested : the result of an `Ingestion`.
    folder : an empty or new folder for the store.
    n_jobs : threads; by default, one for each core.
    engine : where to work instead. A cluster's workers must see both folders at the same paths.
    training : the splits whose rows count as training rows.
    mask_personal : as the setting `features.mask_personal`.

    Examples
    --------
    >>> from lassoflow.configs import load_config
    >>> from lassoflow.datasets.ingestion.ingest import Ingestion
    >>> from lassoflow.datasets.source import open_data
    >>> _ = Path("rows.csv").write_text("label,shop\\n" + "yes,north\\nno,south\\n" * 50)
    >>> config = load_config(data="rows.csv")
    >>> with open_data(config.data) as data:
    ...     rows = Ingestion(data, config.features, config.split, 0).write("rows")
    >>> store = build_store(rows, "store")
    >>> store.n_features, store.featurizer.names(), store.classes
    (2, ['shop=north', 'shop=south'], ['no', 'yes'])
    """
    engine = engine or ThreadEngine(n_jobs)
    with filling(folder) as folder:
        scratch = folder / f"scratch-{uuid.uuid4().hex}"
        job = Job(ingested.folder, folder, scratch, ingested.label_rule, mask_personal)
        learned = [part for split in training for part in ingested.parts[split]]
        _save_vocabulary(ingested, learned, scratch, engine)
        homes = {part: home for home, part in enumerate(learned)}
        calls = [
            (job, split, i, part, homes.get(part))
            for split, parts in ingested.parts.items()
            for i, part in enumerate(parts)
        ]
        try:
            results = engine.map_blocks(build_block, calls)
            featurizer = _featurizer(scratch)
        finally:
            _loaded.pop(scratch, None)
        featurizer = _defined(
            featurizer, [r.definitions for r in results if r.definitions], scratch
        )
        featurizer.save(folder / FEATURIZER_FOLDER)
        shutil.rmtree(scratch)
        built: dict[str, list[Built]] = {split: [] for split in ingested.parts}
        for (_, split, *_), result in zip(calls, results, strict=True):
            built[split].append(result)
        blocks = {split: [result.block for result in built[split]] for split in built}
        StoreManifest(
            n_features=featurizer.n_features,
            classes=list(ingested.label_rule.classes),
            blocks=blocks,
            summary=_summary(featurizer, built),
            warnings=_warnings(ingested, featurizer),
        ).write(folder)
    return BlockStore.open(folder)


def _save_vocabulary(
    ingested: Ingested, parts: Sequence[Part], scratch: Path, engine: Engine
) -> None:
    vocabulary, tally = learn_vocabulary(ingested, parts, scratch, engine)
    write_checked(scratch / _HOMES_FILE, tally.homes.data)
    undefined = Definitions.joined().to_parquet()
    featurizer = FittedFeaturizer(ingested.families, vocabulary, len(tally.keys), undefined)
    if not isinstance(engine, ThreadEngine):  # other processes load it from there
        featurizer.save(scratch)
    _loaded[scratch] = featurizer


_loaded: dict[Path, FittedFeaturizer] = {}
_loading = threading.Lock()


def _featurizer(scratch: Path) -> FittedFeaturizer:
    """Loaded once in each process. A worker forgets those of builds that have ended."""
    with _loading:
        for ended in [path for path in list(_loaded) if not path.exists()]:
            _loaded.pop(ended, None)
        if scratch not in _loaded:
            _loaded[scratch] = FittedFeaturizer.open(scratch)
        return _loaded[scratch]


def build_block(job: Job, split: str, index: int, part: Part, home: int | None) -> Built:
    """Write one block. A training block, numbered `home`, defines the features it holds most."""
    featurizer, table = _featurizer(job.scratch), part.read_narrow(job.rows)
    homes = np.frombuffer(mapped(job.scratch / _HOMES_FILE), np.int32)
    placed, defined, unseen, terms = [], [], Counter[str](), Counter[str]()
    cells = Cells(table)
    for match in featurizer.matches(table):
        placed.append(featurizer.place(match))
        if match.family.open_ended:
            unseen[match.family.title], terms[match.family.title] = match.unseen()
        if home is not None:
            if job.mask_personal:
                match = match._replace(terms=with_masks(match.family, match.terms, cells))
            at_home = (match.entries >= 0) & (homes.take(match.entries) == home)
            defined.append(_definitions(match, at_home).table)
    rows = side_by_side(placed, table.num_rows)
    block = CsrBlock(*rows, job.label_rule.encode(table), row_weights(table))
    return Built(
        BlockFile.write(job.store, f"{split}-{index:05}.csr", block),
        Part.write(job.scratch, f"defined-{home}", pa.concat_tables(defined)) if defined else None,
        unseen,
        terms,
    )


def _definitions(match: Match, wanted: np.ndarray) -> Definitions:
    """A bucket is defined by the commonest of the terms that share it."""
    terms, positions = match.terms, np.flatnonzero(wanted)
    keys = terms.keys if terms.unhashed is None else terms.unhashed
    positions = positions[commonest_in_groups(match.entries[positions], keys[positions])]
    return Definitions.of(match.entries[positions], terms.operands(positions))


def _defined(featurizer: FittedFeaturizer, parts: list[Part], scratch: Path) -> FittedFeaturizer:
    """The featurizer with the definitions that the blocks wrote."""
    tables: Iterable[pa.Table] = (part.read(scratch) for part in parts)
    if _PUNCTUATION.search(" ".join(featurizer.input_columns)):
        tables = [_told_apart(Definitions.joined(map(Definitions, tables)), featurizer).table]
    write_definitions(tables, file := scratch / "definitions")
    families, vocabulary = featurizer.families, featurizer.vocabulary
    return FittedFeaturizer(families, vocabulary, featurizer.n_features, mapped(file))


def _told_apart(definitions: Definitions, featurizer: FittedFeaturizer) -> Definitions:
    """Where two features are spelt alike, as `a=b=c` may be, each names its column too."""
    families, owners = featurizer.families, featurizer.vocabulary.family[definitions.columns]
    names = definitions.replaced(family=owners).names(families)
    codes = names.dictionary_encode().indices.to_numpy()
    shared = np.bincount(codes)[codes] > 1
    titles = pa.array([family.title for family in families], names.type).take(owners[shared])
    longer = joined(names.filter(shared), " (of ", titles, ")")
    return definitions.replaced(name=longer.take(pa.array(shared.cumsum() - 1, mask=~shared)))


def _summary(featurizer: FittedFeaturizer, built: dict[str, list[Built]]) -> dict[str, Any]:
    splits = {}
    for split, results in built.items():
        unseen = sum((result.unseen for result in results), Counter[str]())
        terms = sum((result.terms for result in results), Counter[str]())
        splits[split] = {
            "rows": sum(result.block.rows for result in results),
            "nnz": sum(result.block.nnz for result in results),
            "blocks": len(results),
            "unseen": {title: unseen[title] / count for title, count in terms.items()},
        }
    sizes = np.bincount(featurizer.vocabulary.family).tolist()
    return {
        "features": featurizer.n_features,
        "rows": sum(split["rows"] for split in splits.values()),
        "nnz": sum(split["nnz"] for split in splits.values()),
        "splits": splits,
        "families": {f.title: size for f, size in zip(featurizer.families, sizes, strict=True)},
    }


def _warnings(ingested: Ingested, featurizer: FittedFeaturizer) -> list[str]:
    if not featurizer.n_features:
        return ["the training rows give no features: each is constant, ignored or too rare"]
    used = {family.title for family in featurizer.families}
    return [
        f"{family.title!r} gives no features: no value occurs in {family.min_count} training rows"
        for family in ingested.families
        if family.title not in used and family.min_count > 1
    ]
