"""Learn the vocabulary from the training rows, in memory that does not grow with them.

Each block writes its distinct keys and their row counts to disk, sorted. The runs are then
merged one range of keys at a time, so rare keys and all but the top k never meet in memory.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lassoflow.configs.features import MOST_FEATURES
from lassoflow.core.errors import InputError
from lassoflow.core.storage import mapped, write_checked
from lassoflow.datasets.engines.engine import Engine
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.featurizer import Vocabulary
from lassoflow.datasets.features.plan import AnyFamily
from lassoflow.datasets.ingestion.parts import Ingested, Part

RANGE_KEYS = 1 << 19
_PROBES_A_RANGE = 256


class SortedRun(NamedTuple):
    """Where a block's file holds one family's keys, followed by their counts."""

    path: Path
    start: int
    size: int

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        pairs = np.frombuffer(mapped(self.path), np.uint64, 2 * self.size, 16 * self.start)
        return pairs[: self.size], pairs[self.size :].view(np.int64)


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


def learn_vocabulary(ingested: Ingested, scratch: Path, engine: Engine) -> tuple[Vocabulary, Tally]:
    families, parts = ingested.families, ingested.parts["train"]
    calls = [
        (ingested.folder, part, families, scratch / f"keys-{i}") for i, part in enumerate(parts)
    ]
    runs_by_family = zip(*engine.map_blocks(count_part, calls), strict=True)
    tallies = engine.map_blocks(merge_runs, list(zip(families, runs_by_family, strict=True)))
    for *_, path in calls:
        path.unlink()
    sizes = [len(tally.keys) for tally in tallies]
    _check_size(sum(sizes))
    tally = Tally.join(tallies)
    family = np.repeat(np.arange(len(families), dtype=np.int32), sizes)
    weighted = np.array([f.weighting == "tfidf" for f in families], bool)[family]
    idf = np.ones(len(family), np.float32)
    idf[weighted] += np.log((1 + sum(part.rows for part in parts)) / (1 + tally.counts[weighted]))
    return Vocabulary(family, tally.keys, idf), tally


def count_part(
    folder: Path, part: Part, families: Sequence[AnyFamily], path: Path
) -> list[SortedRun]:
    cells = Cells(part.read(folder))
    runs, chunks, start = [], [], 0
    for family in families:
        terms = family.terms(cells)
        stored = terms.keys if terms.values is None else terms.keys[terms.values != 0]
        keys, counts = np.unique(stored, return_counts=True)
        chunks += [keys.data, counts.astype(np.int64, copy=False).data]
        runs.append(SortedRun(path, start, len(keys)))
        start += len(keys)
    write_checked(path, *chunks)
    return runs


def merge_runs(family: AnyFamily, runs: Sequence[SortedRun]) -> Tally:
    kept: list[Tally] = []
    for tally in _ranges(runs):
        kept.append(tally.take(np.flatnonzero(tally.counts >= family.min_count)))
        if family.max_features is not None:
            kept = [Tally.join(kept).top(family.max_features)]
        _check_size(sum(len(tally.keys) for tally in kept))
    return Tally.join(kept)


def _ranges(runs: Sequence[SortedRun]) -> Iterator[Tally]:
    """The merged runs, about RANGE_KEYS entries at a time."""
    filled = {block: run for block, run in enumerate(runs) if run.size}
    if not filled:
        return
    stride = RANGE_KEYS // _PROBES_A_RANGE
    probes = np.concatenate([run.read()[0][stride::stride].copy() for run in filled.values()])
    # Every range visits every run, so thousands of runs need longer ranges.
    step = max(_PROBES_A_RANGE, len(filled))
    limits = np.unique(np.sort(probes)[step::step])
    starts = dict.fromkeys(filled, 0)
    for limit in [*limits, None]:
        pieces = []
        for block, run in filled.items():
            keys, counts = run.read()
            span = slice(starts[block], run.size if limit is None else keys.searchsorted(limit))
            homes = np.full(span.stop - span.start, block, np.int32)
            pieces.append(Tally(keys[span].copy(), counts[span].copy(), homes))
            starts[block] = span.stop
        if len((joined := Tally.join(pieces)).keys):
            yield _summed(joined)


def _summed(entries: Tally) -> Tally:
    keys, counts, homes = entries.take(np.argsort(entries.keys, kind="stable"))  # merges the runs
    firsts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    busiest = np.maximum.reduceat(counts << 32 | homes, firsts)
    return Tally(keys[firsts], np.add.reduceat(counts, firsts), busiest.astype(np.int32))


def _check_size(n_features: int) -> None:
    if n_features > MOST_FEATURES:
        raise InputError(
            f"the data has more than {MOST_FEATURES:,} features; raise features.min_count or "
            "set features.hashing"
        )
